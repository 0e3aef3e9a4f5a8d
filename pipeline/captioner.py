"""Captioning new videos, with a trained bundle or with a pretrained vision-language model."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

from videoprose.eval.report.content import Report
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.lock import only_run_in
from videoprose.pipeline.engine.step import Policy, Step
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.footage import Footage
from videoprose.pipeline.inputs.scan import VideoFile, find_videos
from videoprose.pipeline.model_choice import choose_model
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER, CaptionFolder
from videoprose.pipeline.outputs.reporting import REPORT, card_for, write_report
from videoprose.pipeline.settings import Config
from videoprose.pipeline.steps.cutting import Cutting
from videoprose.pipeline.steps.describing import Describing
from videoprose.pipeline.steps.extraction import Extraction
from videoprose.pipeline.steps.narrating import Narrating
from videoprose.pipeline.steps.probing import Probing
from videoprose.pipeline.steps.troubles import list_troubles
from videoprose.pipeline.stopwatch import Stopwatch

AnyPath = str | PathLike[str]
AnyStep = TypeVar("AnyStep", bound=Step[Any])


class Captioner:
    """
    >>> for caption in Captioner.load("artifacts/04_train/model").caption(["new_videos"]):
    ...     print(caption.id, caption.failure or caption.text)
    """

    def __init__(self, bundle: Path | None, config: Config) -> None:
        self._bundle, self._config = bundle, config

    @classmethod
    def load(cls, bundle: AnyPath | None = None, settings: Mapping[str, Any] | None = None) -> Self:
        """`bundle` may also name a pretrained model, on the hub or in a folder. None is the default one.

        `settings` are as in pipeline.yaml, such as {"executor": "local", "captions.beam_width": 5}.
        """
        return cls(*choose_model(None if bundle is None else os.fspath(bundle), settings or {}))

    def caption(
        self, paths: AnyPath | Iterable[AnyPath], out: AnyPath | None = None, retry_failed: bool = False
    ) -> list[Caption]:
        """A caption for each video in these files and folders, by id. An unreadable one has its `failure` set.

        With `out`, the captions, subtitles and report are also written there, and a later call repeats no work.
        """
        given = [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
        files, config = find_videos(given), self._config
        with ExitStack() as stack:
            path = Path(out if out is not None else stack.enter_context(tempfile.TemporaryDirectory()))
            stack.enter_context(only_run_in(path / WORK_FOLDER))
            folder, executor = CaptionFolder(path), stack.enter_context(Executor(config))
            executor.check_nodes(reads=[self._bundle or Path(config.pretrained.model), *given], out=folder.work)
            policy = Policy(retry_failed, config.max_failure_share)
            return _Batch(files, folder, config, executor, policy, publishes=out is not None).caption(self._bundle)


class _Batch:
    """One call's videos, on their way through the steps."""

    def __init__(
        self,
        files: dict[str, VideoFile],
        folder: CaptionFolder,
        config: Config,
        executor: Executor,
        policy: Policy,
        publishes: bool,
    ) -> None:
        self._files, self._folder, self._config = files, folder, config
        self._executor, self._policy, self._publishes = executor, policy, publishes
        self._stopwatch = Stopwatch(folder.work / "seconds.jsonl")
        self._footage: dict[str, Footage] = {}
        self._failures: dict[str, str] = {}
        self._warnings: dict[str, str] = {}
        self._seconds: dict[str, float] = {}

    def caption(self, bundle: Path | None) -> list[Caption]:
        config, work, deadline = self._config, self._folder.work, self._config.features.decode_deadline
        probed = self._run("probing", Probing(work / "probes.jsonl", self._files, deadline)).videos()
        self._footage = {
            video.id: Footage(self._files[video.id].path, video.fingerprint, video.info)
            for video in probed
            if video.info
        }
        extraction = Extraction(work / "features", self._footage, config.features, config.features.recipes())
        extracted, self._warnings = self._run("features", extraction).results(), extraction.warnings()
        videos, reader = [video for video in probed if video.id in extracted], FeatureReader(extraction.stores)
        writing: Describing | Narrating
        if bundle is None:
            events = self._run("events", Cutting(work / "events", videos, reader, config.pretrained)).events()
            writing = Narrating(work / "captions", self._footage, events, config.pretrained, deadline)
        else:
            writing = Describing(work / "captions", videos, bundle, reader, config.captions)
        try:
            self._run("captions", writing)
        finally:  # an interrupted command leaves what it has finished where it can be read
            captions = {each.id: replace(each, file=self._files[each.id].name) for each in writing.captions()}
            if self._publishes:
                self._folder.write(list(captions.values()))
        if self._publishes:
            self._report(list(captions.values()))
        return [captions.get(name) or Caption(name, failure=self._failures[name]) for name in self._files]

    def _report(self, captions: list[Caption]) -> None:
        folder = self._folder
        list_troubles(folder.path / "failures.jsonl", self._failures, "got no caption")
        list_troubles(folder.path / "warnings.jsonl", self._warnings, "can be read only in part")
        if captions:
            cards = list(map(card_for, captions))
            report = Report(captions[0].model, cards, self._seconds, self._failures, self._warnings)
            write_report(folder.path / REPORT, report, self._footage, folder.work, self._config, self._executor)

    def _run(self, label: str, step: AnyStep) -> AnyStep:
        name = f"{label} {step.journal.path.stem}"  # other settings have another journal, and another time
        with self._stopwatch.running(name):
            step.run(self._executor, self._policy)
        self._seconds[label] = self._stopwatch.seconds(name)
        self._failures |= step.failures()
        return step
