"""Stage 2: appearance and motion rows for every video of the manifest."""

from functools import cached_property
from typing import Any

from videoprose.common.errors import UsageError, UserError
from videoprose.common.files import digest
from videoprose.extract.settings import Recipe
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.stage import Stage
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.footage import Footage
from videoprose.pipeline.inputs.manifest import Video
from videoprose.pipeline.settings import Config
from videoprose.pipeline.stages.raw_videos import RawVideos
from videoprose.pipeline.steps.extraction import Extraction, fetch_backbones
from videoprose.pipeline.steps.troubles import causes, list_troubles


class Features(Stage):
    """Imported features were checked with the manifest, and are read where they lie, so they leave nothing to do."""

    name, number = "features", 2

    def __init__(self, config: Config, raw_videos: RawVideos) -> None:
        super().__init__(config, raw_videos)
        self._raw_videos = raw_videos

    @cached_property
    def recipes(self) -> list[Recipe]:
        return [] if self.config.imported_features else self.config.features.recipes()

    def recipe_inputs(self) -> dict[str, Any]:
        return {recipe.stream: recipe.model_dump(exclude={"stream"}) for recipe in self.recipes}

    def inputs(self) -> dict[str, Any]:
        videos = [[video.id, video.fingerprint] for video in self._raw_videos.videos]
        return {**self.recipe_inputs(), "the videos": digest(videos)}

    def outputs(self) -> list[str]:
        return ["failures.jsonl", "warnings.jsonl"]

    def check(self) -> None:
        store = self.config.features.store or self.folder
        if new := [recipe for recipe in self.recipes if not (store / recipe.key).exists()]:
            fetch_backbones(self.config.features, new)

    def work(self, executor: Executor, policy: Policy) -> str:
        if not self.config.videos.is_dir() and self.step.pending(policy):
            raise UserError(f"{self.config.videos} does not exist. Name the folder of videos with --videos.")
        try:
            self.step.run(executor, policy)
        finally:
            list_troubles(self.folder / "failures.jsonl", self.failures(), "gave no features")
            list_troubles(self.folder / "warnings.jsonl", self.step.warnings(), "can be read only in part")
        if not (usable := self.usable_videos()):
            raise UserError(f"No video gave features.\n{causes(self.failures())}")
        made_by = " and ".join(recipe.backbone for recipe in self.recipes) or "imported"
        return f"{len(usable)} videos, {made_by}"

    def usable_videos(self, split: str | None = None) -> list[Video]:
        failed = self.failures()
        return [video for video in self._raw_videos.videos if video.id not in failed and split in (None, video.split)]

    @cached_property
    def reader(self) -> FeatureReader:
        return FeatureReader(self.step.stores, self.config.imported_features)

    @cached_property
    def step(self) -> Extraction:
        videos, folder = self._raw_videos.videos, self.config.videos.absolute()
        if any(len(video.imported_as) != len(self.config.imported_features) for video in videos):
            raise UsageError(
                f"The manifest in {self._raw_videos.folder} was made with other --features. "
                "Pass the same ones, or run from raw_videos."
            )
        footage = {
            video.id: Footage(folder / video.file, video.fingerprint, video.info)
            for video in videos
            if video.file is not None and video.info is not None
        }
        return Extraction(self.folder, footage, self.config.features, self.recipes)
