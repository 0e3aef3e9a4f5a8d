"""One decode for both: the survey of a video that is to be cut, and its rows."""

from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from videoprose.common.errors import VideoError
from videoprose.extract.extractor import Alongside
from videoprose.extract.settings import FeatureSettings
from videoprose.extract.store import StreamStore
from videoprose.models.signals import THUMBNAIL_SIDE
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.executors.job import Job, Resources
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.families.cutting import Samples, Survey, SurveyWorker, survey_parts
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.stages.extraction import Extraction, ExtractWorker, Task


class FirstPass(Survey):
    """The survey of those videos that lack rows too. It only spares work: the steps after it do what it leaves."""

    def __init__(self, folder: Path, videos: Iterable[Video], deadline: float, extraction: Extraction) -> None:
        self._videos = {
            each.fingerprint: each.unlabelled() for each in videos if extraction.is_pending(each.fingerprint)
        }
        super().__init__(folder, self._videos.values(), deadline)
        self._extraction = extraction

    def plan(self, pending: dict[str, Segment]) -> tuple[Job, dict[str, Task]]:
        lacking = {video: self._extraction.lacking(video) for video in {part.video for part in pending.values()}}
        tasks = {key: Task(part.video, lacking[part.video], surveyed=part) for key, part in pending.items()}
        is_short = len(tasks) <= 16 and sum((part.end or 0) - part.start for part in pending.values()) < 600
        return self._extraction.job(tasks.values(), len(tasks) if is_short else 2, FirstPassWorker), tasks

    def run(self, executor: Executor, policy: Policy) -> None:
        super().run(executor, policy)
        for video in self._videos.values():
            self._extraction.settle(video, [Task(video, (), surveyed=part) for part in survey_parts(video)])


class FirstPassWorker(ExtractWorker):
    def __init__(self, settings: FeatureSettings, stores: Sequence[StreamStore], resources: Resources) -> None:
        super().__init__(settings, stores, resources)
        self._deadline = settings.decode_deadline

    def process(self, item: Task) -> Record:
        part, info = item.surveyed, item.video.info
        assert part
        assert info
        is_last = part == survey_parts(item.video)[-1]
        rows = self.extractor.rows_between(info, part.start, info.duration if is_last else part.end or 0)
        if item.lacking and rows.start < rows.stop:
            with suppress(VideoError):  # it may be a backbone's, which the survey's journal must not remember
                seen = Samples(part)
                self.write_rows(item, rows, Alongside(seen.times, THUMBNAIL_SIDE, seen.take))
                return seen.record()
        with closing(SurveyWorker(self._deadline, Resources("cpu", 1))) as alone:
            return alone.process(part)
