"""Stage 5: captions for the test split, or failing that the validation split."""

from functools import cached_property
from typing import Any

from videoprose.common.errors import UserError
from videoprose.common.files import digest, write_text
from videoprose.models.bundle import Bundle
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.stage import KeyedStage
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.inputs.manifest import Video
from videoprose.pipeline.outputs.writers import WRITERS
from videoprose.pipeline.settings import Config
from videoprose.pipeline.stages.features import Features
from videoprose.pipeline.stages.raw_videos import RawVideos
from videoprose.pipeline.stages.train import Train
from videoprose.pipeline.steps.describing import Describing
from videoprose.pipeline.steps.troubles import list_troubles


class Captions(KeyedStage):
    name, number, version = "captions", 5, 2

    def __init__(self, config: Config, raw_videos: RawVideos, features: Features, train: Train) -> None:
        super().__init__(config, train)
        self._raw_videos, self._features, self._train = raw_videos, features, train

    def inputs(self) -> dict[str, Any]:
        return {
            "the model": Bundle.read(self._train.bundle).weights_checksum,
            "captions": self.config.captions.model_dump(),
            "the videos": digest([[video.id, video.fingerprint] for video in self._features.usable_videos(self.split)]),
        }

    def outputs(self) -> list[str]:
        return [*WRITERS, "failures.jsonl"]

    @cached_property
    def split(self) -> str:
        return "test" if any(video.split == "test" for video in self._raw_videos.videos) else "val"

    @property
    def videos(self) -> list[Video]:
        """With those that gave no features, which count as missing."""
        return [video for video in self._raw_videos.videos if video.split == self.split]

    def publish(self) -> None:
        self._train.publish()  # so that `pipeline caption` uses the model, and the decoding, that were scored
        super().publish()

    def work(self, executor: Executor, policy: Policy) -> str:
        step = self.step
        if not step.items:
            raise UserError(
                f"No usable video is in the test or val split, so there is nothing to score. The model is in "
                f"{self._train.folder / 'model'}. Add videos, or hold some out with a split column or --splits."
            )
        step.run(executor, policy)
        list_troubles(self.home / "failures.jsonl", step.failures(), "got no caption")
        captions = step.captions()
        for name, render in WRITERS.items():
            write_text(self.home / name, render(captions))
        return f"{len(captions)} {self.split} videos"

    @cached_property
    def step(self) -> Describing:
        videos, reader = self._features.usable_videos(self.split), self._features.reader
        return Describing(self.folder / "journals", videos, self._train.bundle, reader, self.config.captions)
