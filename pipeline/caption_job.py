"""One `caption` command on one folder: the work around `flows.caption_flow`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from videoprose.common.files import replacing_folder
from videoprose.common.wording import plural
from videoprose.pipeline import driver, migrations
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.engine.stage import FAILURES, WARNINGS, Stage, State, read_marker
from videoprose.pipeline.families import load_family
from videoprose.pipeline.families.base import BUNDLE, Family
from videoprose.pipeline.flows import caption_flow
from videoprose.pipeline.inputs.sources import source_at
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER, CaptionFolder
from videoprose.pipeline.outputs.writers import REPORT
from videoprose.pipeline.prefetch import process_in_batches
from videoprose.pipeline.settings.last_run import LastRun
from videoprose.pipeline.settings.model_choice import ModelChoice, as_last_used, files_of
from videoprose.pipeline.stages import raw_videos
from videoprose.pipeline.stages.layout import caption_stages
from videoprose.pipeline.up_to_date import FIRST_VIDEOS, FileSignatures, Finished


class CaptionJob:
    def __init__(
        self, executor: Executor, choice: ModelChoice, addresses: Sequence[str], check_model: Callable[[], None]
    ) -> None:
        self.executor, self.config, self.addresses = executor, choice.config, addresses
        self.work = self.config.out / WORK_FOLDER
        self._choice, self._check_model = choice, check_model
        self._bundle_files = choice.trained.files if choice.trained else {}

    def update_folder(
        self, force: bool, retry_failed: bool, prune: bool, beside: str | None, limit: int | None
    ) -> list[Caption]:
        """Caption the videos, and add them to the folder. Returns their captions, as people have corrected them."""
        signatures = FileSignatures(self.work, self.config, self.addresses)
        if limit is not None and not (force or retry_failed or prune or beside):
            unchanged = self._captions_if_up_to_date(signatures, limit)
            if unchanged is not None:
                return unchanged

        listed = self.list_videos()
        with only_run_in(self.work):
            folder = CaptionFolder(self.config.out)
            family = self.prepare_family(listed, self.work / BUNDLE)
            self.remember_settings()
            force_id = driver.force_id(force, self._inputs())
            run = self.new_run(tracks_stages=True, retry_failed=retry_failed, force_id=force_id)
            run, videos = self._run_flow(run, family, listed, folder, prune)
            failures = run.failures()
            if beside:
                folder.write_beside(videos, beside)
            captioned = [video.id for video in videos if video.id not in failures]
            signatures.record(run.states(), failures, captioned, folder.catalog.edition)
            return _corrected(folder, captioned[:limit], failures)

    def caption_unpublished(self, listed: Sequence[Video]) -> list[Caption]:
        """Caption the videos for a caller that wants no folder."""
        family = self.prepare_family(listed, self.work / BUNDLE)
        run = self.new_run()
        self._caption_remote_batches(run, family, listed)
        return with_failures(caption_flow(run, family, listed).captions, run.failures())

    def stream(self, batch_size: int, publishes: bool) -> Iterator[Caption]:
        """Yield the captions of one batch of videos after another, and then write the folder if there is one."""
        listed = self.list_videos()
        with only_run_in(self.work):
            folder = CaptionFolder(self.config.out) if publishes else None
            family, run = self.prepare_family(listed, self.work / BUNDLE), self.new_run(tracks_stages=True)
            self.remember_settings()
            if folder:
                folder.write()  # which takes in any edits
            for first in range(0, len(listed), batch_size):
                of_batch = run.untracked()
                captions = caption_flow(of_batch, family, listed[first : first + batch_size]).captions
                if folder:
                    captions = [folder.as_corrected(caption) for caption in captions]
                yield from with_failures(captions, of_batch.failures())
            if folder:
                self._run_flow(run, family, listed, folder, prune=False)

    def list_videos(self) -> list[Video]:
        """Check the model and the inputs, and return the videos. Nothing has been written by then."""
        self.check_model()
        return raw_videos.list_videos(self.config, self.addresses)

    def check_model(self) -> None:
        """Refuse a model that is damaged, or that can't read this kind of input."""
        self._check_model()
        self._choice.check_inputs(self.config.imported_features)

    def prepare_family(self, listed: Sequence[Video], bundle_copy: Path) -> Family:
        """Make the remaining checks, and return the family to caption with.

        A bundle is copied first, so that retraining it meanwhile changes nothing.
        """
        driver.check_stages(caption_stages(self.work), load_family(self.config, None))
        if files_of(bundle_copy) != self._bundle_files:
            with replacing_folder(bundle_copy) as fresh:
                for name, data in self._bundle_files.items():
                    (fresh / name).write_bytes(data)
        family = load_family(self.config, bundle_copy if self._bundle_files else None)
        driver.check_cluster(self.executor, self.config, self._inputs(), self.work)
        if not self.config.imported_features:
            migrations.before_probing(self.executor, self.config, self.work / raw_videos.PROBES, lambda: listed)
        migrations.before_captioning(self.executor, family, self.work)
        return family

    def new_run(self, tracks_stages: bool = False, retry_failed: bool = False, force_id: str | None = None) -> Run:
        share = self.config.max_failure_share
        stages = caption_stages(self.work)
        return Run(
            self.executor, stages, tracks_stages, force_id=force_id, retry_failed=retry_failed, max_failure_share=share
        )

    def remember_settings(self) -> None:
        """Record the settings and the addresses for the next command. A job without inputs keeps the last addresses."""
        addresses = self.addresses if self._inputs() else LastRun.read(self.work).videos
        replace(self._choice.to_remember, videos=addresses).write(self.work)

    def _captions_if_up_to_date(self, signatures: FileSignatures, limit: int) -> list[Caption] | None:
        """Return the first captions if no file has changed since the last command, which saves running the flow."""
        if limit > FIRST_VIDEOS or files_of(self.work / BUNDLE) != self._bundle_files:
            return None
        finished = signatures.recall()
        if not finished:
            return None
        with only_run_in(self.work):
            folder = CaptionFolder(self.config.out)
            if not _is_up_to_date(folder, finished):
                return None
            finished.announce()
            self.remember_settings()
            return _corrected(folder, finished.videos[:limit], finished.failures)

    def _run_flow(
        self, run: Run, family: Family, listed: Sequence[Video], folder: CaptionFolder, prune: bool
    ) -> tuple[Run, Sequence[Video]]:
        """Execute the flow, and return its run and its readable videos.

        If it is interrupted while captioning, the videos that it has finished are published.
        """
        try:
            self._caption_remote_batches(run, family, listed)
            ended, result = driver.execute(run, family, lambda each: caption_flow(each, family, listed, folder, prune))
        except BaseException:
            if "captions" in run.entered and run.entered["captions"].state.kind != "done":
                caption_flow(run.without_computing(), family, listed, folder)
            raise
        assert result
        return ended, result.videos

    def _caption_remote_batches(self, run: Run, family: Family, listed: Sequence[Video]) -> None:
        """Take a large bucket's videos through the flow in batches, so that none is downloaded twice."""
        probes = self.work / raw_videos.PROBES
        process_in_batches(run, self.config, probes, listed, lambda each, batch: caption_flow(each, family, batch))

    def _inputs(self) -> list[str | Path]:
        return [*self.addresses, *self.config.imported_features]


def with_failures(captions: Sequence[Caption], failures: Mapping[str, str]) -> list[Caption]:
    """Return the captions by id, each with its `failure` if it has one, and an empty one for each other failure."""
    by_id = {video: Caption(video) for video in failures} | {caption.id: caption for caption in captions}
    return [replace(by_id[video], failure=failures.get(video)) for video in sorted(by_id)]


def caption_status(out: Path) -> dict[str, State]:
    """Return what the last `caption` into this folder would find if it were run again."""
    work = out / WORK_FOLDER
    migrations.on_opening(work)
    last, stages = LastRun.read(work), caption_stages(work)
    if read_marker(work / "report") and not (work / "raw_videos").exists():  # a live folder completes no other stage
        added = plural(CaptionFolder(out).catalog.count(), "video")
        return {stage.name: State("partial", f"{added} so far, added by --watch or serve") for stage in stages}
    folder = CaptionFolder(out)
    in_all = plural(folder.catalog.count(), "video")
    log.info("These stages count only the videos that the last command named. The folder has captions for %s.", in_all)
    if not (last.videos and all(source_at(address).exists() for address in last.videos)):
        log.info("Some of the last command's videos can't be found, so this is the state in which it left the folder.")
        return {stage.name: _as_left(stage, last) for stage in stages}
    choice = as_last_used(out)
    finished = FileSignatures(work, choice.config, last.videos, is_quick=True).recall()
    if finished and finished.edition != folder.catalog.edition:
        return finished.states | {"report": State("stale", "the captions changed")}
    if finished:
        return finished.states
    family, listed = load_family(choice.config, choice.bundle), raw_videos.list_videos(choice.config, last.videos)
    migrations.before_captioning(None, family, work)
    run = Run(None, stages, tracks_stages=True)
    run.execute(partial(caption_flow, family=family, listed=listed, folder=folder))
    return run.states()


def _is_up_to_date(folder: CaptionFolder, finished: Finished) -> bool:
    folder.write()
    has_report = all((folder.path / name).exists() for name in (REPORT, FAILURES, WARNINGS))
    return has_report and folder.catalog.edition == finished.edition


def _corrected(folder: CaptionFolder, videos: Sequence[str], failures: Mapping[str, str]) -> list[Caption]:
    with folder.catalog.connected():
        captions = [folder.catalog.corrected(video) or Caption(video) for video in {*videos, *failures}]
    return with_failures(captions, failures)


def _as_left(stage: Stage, last: LastRun) -> State:
    marker = read_marker(stage.folder)
    if marker:
        return State("done", marker["summary"])
    return State(*last.states.get(stage.name, ["not started"]))  # type: ignore[arg-type]
