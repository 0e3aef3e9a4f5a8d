"""A folder that `caption` or `run` wrote: its captions as corrected, and where its videos lie."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from videoprose.common.errors import UserError
from videoprose.common.files import digest
from videoprose.pipeline import last_run, migrations
from videoprose.pipeline.common_settings import CommonSettings, shared_folder
from videoprose.pipeline.config import build_config
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.inputs.source import Cache, file_stamp
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.outputs import corrections, places
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER, CaptionFolder
from videoprose.pipeline.outputs.places import Places
from videoprose.pipeline.outputs.versions import LISTING
from videoprose.pipeline.outputs.writers import WRITERS
from videoprose.pipeline.stages.probing import Probing

CAPTIONS_STAGE, VIDEOS_STAGE = "05_captions", "01_raw_videos"
STORE_SETTINGS = {"cache.frame_gigabytes", "report.thumbnails"}
MOST_WATCHED = 5000  # subtitle files; to look at more would slow every query


class BusyError(UserError):
    """Another command has the folder."""


class Library:
    def __init__(self, out: Path) -> None:
        out = out.parent if out.name == CAPTIONS_STAGE else out
        self._of_run = (out / CAPTIONS_STAGE).is_dir() and not (out / WORK_FOLDER).is_dir()
        self.path = out / CAPTIONS_STAGE if self._of_run else out
        self.work = self.path / WORK_FOLDER
        self._run = out if self._of_run else self.work  # which holds the last run's settings
        self._shared = shared_folder(self._run)
        if not (self._run.is_dir() and any(map(Path.exists, self._main_files()))):
            raise UserError(
                f"{out} holds no captions that videoprose wrote. "
                "Name the --out folder of `pipeline caption` or `pipeline run`."
            )
        migrations.on_opening(self._run)
        self._read: tuple[str, CaptionFolder, dict[str, Caption]] | None = None

    def stamp(self) -> str:
        """Cheap, and changes when the captions do."""
        side_files = chain(_files_in(self.path / "subtitles"), _files_in(self.path / "transcripts"))
        watched = sorted(islice(side_files, MOST_WATCHED))
        return digest([file_stamp(path) for path in (*map(str, self._main_files()), *watched)])

    def read(self) -> tuple[str, dict[str, Caption]]:
        """A stamp and the captions that it stands for, with any edits to the files taken in."""
        if self._read is None or self._read[0] != self.stamp():
            folder = CaptionFolder(self.path, self._of_run, drops_index=False)
            try:
                with self._locked():
                    folder.write()
                    self._read = self.stamp(), folder, folder.captions()
            except BusyError:  # that run takes them in when it ends
                self._read = self.stamp(), folder, folder.captions()
        return self._read[0], self._read[2]

    def correct(self, video: str, old: Sentence | None, new: Sentence | None) -> Caption:
        with self._changing() as (folder, captions):
            captions[video] = folder.correct(video, old, new)
            return captions[video]

    def write_files(self) -> None:
        """Shows corrections in the table, the JSON and the subtitles."""
        with self._changing() as (folder, _):
            folder.write()
            self._read = "", folder, folder.captions()

    def addresses(self) -> list[str]:
        """Of the videos of the last run."""
        last = last_run.LastRun.read(self._run)
        if not self._of_run:
            return list(last.videos)
        return [str(last.inputs["videos"])] if "videos" in last.inputs and not last.inputs["imported_features"] else []

    def places(self, cache: Cache) -> Places:
        return Places(self.work, cache)

    def frame_store(self, config: CommonSettings) -> FrameStore:
        """Of the size that the folder's own settings give it."""
        last = last_run.LastRun.read(self._run)
        settings = last.in_file | last.settings
        sized = build_config({key: settings[key] for key in settings.keys() & STORE_SETTINGS})
        return replace(sized.frame_store(self._shared), deadline=config.features.decode_deadline)

    def corrections_stamp(self) -> str:
        return corrections.journal_digest(self.work)[:16]

    def addresses_stamp(self) -> str:
        return file_stamp(self._run / last_run.FILE) + file_stamp(self.work / places.FILE)

    def probing(self, videos: dict[str, Video], journal: Path, deadline: float) -> Probing:
        """It opens only the files that have changed since the run probed them."""
        step = Probing(journal, videos, deadline)
        for path in self._shared.glob(f"{VIDEOS_STAGE}/journal-*.jsonl" if self._of_run else "probes.jsonl"):
            step.journal.records = Journal(path).records | step.journal.records
        return step

    def _main_files(self) -> list[Path]:
        return [*(self.path / name for name in WRITERS), self.work / LISTING, self.work / corrections.FILE]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(only_run_in(self._shared))
            except UserError as error:
                if not isinstance(error.__cause__, TimeoutError):
                    raise
                raise BusyError(f"A run is working in {self.path}. Try again when it has ended.") from error
            yield

    @contextmanager
    def _changing(self) -> Iterator[tuple[CaptionFolder, dict[str, Caption]]]:
        """What was read stays good across our own changes, so that each needn't read the folder again."""
        self.read()
        assert self._read
        stamp, folder, captions = self._read
        with self._locked():
            if stamp != self.stamp():
                raise BusyError(f"{self.path} has just changed. Try again.")
            try:
                yield folder, captions
            finally:
                self._read = self.stamp(), *self._read[1:]


def _files_in(folder: str | Path) -> Iterator[str]:
    """Unlike os.walk, it doesn't list a whole folder before it gives the first."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            yield from _files_in(entry.path) if entry.is_dir(follow_symlinks=False) else [entry.path]
