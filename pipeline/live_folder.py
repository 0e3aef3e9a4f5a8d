"""`LiveFolder`: a folder of captions that stays open, and takes videos one after another."""

import os
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path

from videoprose.common.errors import UserError, VideoError
from videoprose.common.memory import release_freed_memory
from videoprose.extract.video import Pixels
from videoprose.models.objects.findings import VideoObjects
from videoprose.pipeline.caption_job import CaptionJob
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.failures import read_reasons, write_reasons
from videoprose.pipeline.engine.indexed_journal import IndexedJournal
from videoprose.pipeline.engine.journal import Journal, Record, append
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.engine.stage import FAILURES, WARNINGS
from videoprose.pipeline.families.base import BUNDLE, Family
from videoprose.pipeline.flows import caption_flow, report_flow
from videoprose.pipeline.inputs.frames import ChosenFrames, FrameReader
from videoprose.pipeline.inputs.source import Folder
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.clock_times import ClockAnnouncer
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.video_registry import VideoRegistry
from videoprose.pipeline.stages.layout import caption_stages

UNREPORTED = "unreported.jsonl"  # in the work folder: what the report is yet to be told of each added video
VIDEOS_PER_RELEASE = 25  # of freed memory, which goes through all of PyTorch's objects
SECONDS_BETWEEN_WRITES = 5
SHARE_OF_TIME_WRITING = 0.05  # at most, so that a large folder's files are written less often


class LiveFolder:
    """Adding a video costs the same however many the folder has. `Captioner.open_folder` gives one.

    `add` writes only the journals and the catalog, which search and the viewer read. The tables, the subtitles and the
    report follow a little later, from another thread.
    """

    def __init__(self, job: CaptionJob, turn: AbstractContextManager[object]) -> None:
        """`turn` is held while the job's executor is in use."""
        self.folder, self.config = CaptionFolder(job.config.out), job.config
        self._job, self._turn = job, turn
        self._family = job.prepare_family([], job.work / BUNDLE)
        self._journals: dict[Path, Journal] = {}
        self._clock_announcer = ClockAnnouncer(job.config.clock)
        self.registry = VideoRegistry(job.work, job.config.video_cache, IndexedJournal)
        self._writer = _FileWriter(self._family, job.work)
        self._added_since_release = 0
        self._latest_objects: Mapping[str, VideoObjects] = {}  # of the last addition's videos
        job.remember_settings()

    @classmethod
    @contextmanager
    def open(cls, job: CaptionJob, turn: AbstractContextManager[object]) -> Iterator["LiveFolder"]:
        """Lock the folder for a `with` block, at whose end its files are up to date."""
        with only_run_in(job.work):
            with turn:
                live = cls(job, turn)
            with live._writer.running():
                yield live

    def add(
        self, paths: Sequence[str | PathLike[str]], root: str | PathLike[str] | None = None, retry_failed: bool = False
    ) -> list[Caption]:
        """Caption these files, and return a caption for each, in order. One that failed has its `failure` set.

        A video's id is its path below `root`, or else its name. A file that was overwritten with another recording
        gets a new id, and the earlier caption stays. Raises UserError for trouble that is no video's fault.
        """
        videos = [_video_at(Path(path), root) for path in paths]
        with self._turn:
            run = self._new_run(retry_failed)
            written = caption_flow(run, self._family, _with_distinct_ids(videos), self.folder, recordings=self.registry)
            self._clock_announcer.announce(written.videos)
            self._latest_objects = written.objects
            ids, failures = [self.registry.id_at(video) or video.id for video in videos], run.failures()
            warnings = {name: text for stage in run.entered.values() for name, text in stage.warnings.items()}
            for text in dict.fromkeys(warnings.values()):  # without the name, so that a watcher shows it only once
                log.warning("A video %s. %s lists each such video.", text, self.config.out / WARNINGS)
            insights = {caption.id: caption.insight for caption in written.captions}
            self._writer.note(
                {
                    name: {"failure": failures.get(name), "warning": warnings.get(name), "insight": insights.get(name)}
                    for name in ids
                }
            )
            with self.folder.catalog.connected():
                captions = [self.folder.catalog.corrected(name) or Caption(name) for name in ids]
        self._added_since_release += len(videos)
        if self._added_since_release >= VIDEOS_PER_RELEASE:
            self._added_since_release = 0
            release_freed_memory()
        return [replace(caption, failure=failures.get(caption.id)) for caption in captions]

    def version_of(self, path: Path, root: Path) -> str | None:
        """Return the version of the caption that the folder has for a file, if it has one."""
        name = self.registry.id_at(_video_at(path, root))
        caption = self.folder.catalog.corrected(name) if name else None
        return caption.version if caption else None

    def frame_of(self, caption: Caption, sentence: Sentence, labels: Collection[str]) -> Pixels | None:
        """Return a frame of a sentence that has just been added, or None if it can't be had.

        It is the one in which the detector best saw objects with these labels, or else the middle one of those that
        the model was shown.
        """
        video, backend, store = (
            self.registry.get(caption.id),
            self._family.backend,
            self.config.frame_store(self._job.work),
        )
        if video is None:
            return None
        start, end = (time - caption.start for time in sentence.span)
        objects = self._latest_objects.get(caption.id)
        seconds = objects.clearest_time((start, end), labels) if objects else None
        if seconds is None:
            with self._turn:
                times = ChosenFrames(store, self._new_run().journal).between(video, start, end) or [(start + end) / 2]
            seconds = times[len(times) // 2]
        with suppress(VideoError), closing(FrameReader(backend.frame_store(store) if backend else store)) as reader:
            return reader.frames(video, [seconds])[0]
        return None

    def warm_up(self, path: Path, scratch: Path) -> None:
        """Load the models, by captioning a file whose results go to a scratch folder. Nothing is sent to a server."""
        run = Run(self._job.executor, caption_stages(scratch), last="features" if self.config.endpoint else None)
        with self._turn:
            run.execute(lambda each: caption_flow(each, self._family, [_video_at(path, None)]))

    def _new_run(self, retry_failed: bool = False) -> Run:
        executor, stages = self._job.executor, caption_stages(self._job.work)
        return Run(executor, stages, retry_failed=retry_failed, journals=self._journals, open_journal=IndexedJournal)


class _FileWriter:
    """Writes what holds every video of the folder, for many additions at once."""

    def __init__(self, family: Family, work: Path) -> None:
        self._family, self._work = family, work
        self._is_due, self._stopping, self._lock = threading.Event(), threading.Event(), threading.Lock()
        if (work / UNREPORTED).exists():  # the last process was killed
            self._is_due.set()

    def note(self, records: Mapping[str, Record]) -> None:
        """Have these videos reported on."""
        with self._lock:
            append(self._work / UNREPORTED, records)
            self._is_due.set()

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._write_until_stopped, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            thread.join()
            self._write_if_due()

    def _write_until_stopped(self) -> None:
        pause = 1.0
        while not self._stopping.wait(pause):
            started = time.monotonic()
            if self._write_if_due():
                pause = max(SECONDS_BETWEEN_WRITES, (time.monotonic() - started) / SHARE_OF_TIME_WRITING)
            else:
                pause = 1

    def _write_if_due(self) -> bool:
        if not self._is_due.is_set():
            return False
        try:
            self._write()
        except Exception as error:  # whatever it was, the thread must live to try again
            self._is_due.set()
            log.warning("The captions are kept, but the files in %s are out of date. %s", self._work.parent, error)
        return True

    def _write(self) -> None:
        config, notes = self._family.config, self._work / UNREPORTED
        with self._lock:
            self._is_due.clear()
            records = Journal(notes).records
        folder = CaptionFolder(config.out)
        folder.write()
        report = replace(caption_stages(self._work)[-1], needs=())
        _update_reasons(report.folder / FAILURES, {name: record["failure"] for name, record in records.items()})
        _update_reasons(report.folder / WARNINGS, {name: record["warning"] for name, record in records.items()})
        added = [Caption(name, insight=record["insight"]) for name, record in records.items() if record["insight"]]
        # An executor of its own decodes the thumbnails, so that captioning needn't wait for them.
        with Executor(config.model_copy(update={"executor": "local", "ray_address": None})) as executor:
            report_flow(Run(executor, [report], tracks_stages=True), self._family, folder, added)
        with self._lock:
            journal = Journal(notes)
            since = [name for name, record in journal.records.items() if record != records.get(name)]
            journal.keep_only(since, at_once=True)
            if not (since or self._is_due.is_set()):
                notes.unlink(missing_ok=True)


def _update_reasons(path: Path, changes: Mapping[str, str | None]) -> None:
    """Change some of the reasons in a list of failures or warnings. None removes one."""
    listed: dict[str, str] = {}
    with suppress(UserError, ValueError, KeyError):  # missing or damaged
        listed = read_reasons(path)
    write_reasons(path, {name: reason for name, reason in {**listed, **changes}.items() if reason})


def _video_at(path: Path, root: str | PathLike[str] | None) -> Video:
    path = path.absolute()
    folder = path.parent if root is None else Path(root).absolute()
    if not path.is_relative_to(folder):
        raise UserError(f"{path} is not inside {folder}. Name a folder that holds it.")
    file = path.relative_to(folder).as_posix()
    return Video(os.path.splitext(file)[0], file=file, source=Folder(str(folder)))  # noqa: PTH122 - an id, not a path


def _with_distinct_ids(videos: Sequence[Video]) -> list[Video]:
    """Return each file once. Those that would share an id keep their extensions, and then get a number."""
    files = {video.address: video for video in videos}.values()
    stems, names = Counter(video.id for video in files), Counter[str]()
    distinct = []
    for video in files:
        name = video.id if stems[video.id] == 1 else str(video.file)
        names[name] += 1
        distinct.append(replace(video, id=name if names[name] == 1 else f"{name}-{names[name]}"))
    return distinct
