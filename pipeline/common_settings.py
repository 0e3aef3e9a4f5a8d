"""The settings that every family of models shares. `Config` adds each family's own."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from videoprose.common.settings import Settings
from videoprose.eval.settings import EvaluateSettings, ReportSettings
from videoprose.extract.settings import FeatureSettings
from videoprose.models.settings import DecodingSettings, TrainSettings, TripletSettings
from videoprose.pipeline.inputs.sources import source_at


class CommonSettings(Settings):
    videos: Path = Path("raw_videos")
    """The folder of videos, searched at any depth."""
    imported_features: tuple[Path, ...] = ()
    """Features made elsewhere, in place of videos: for each stream a .h5, a folder of .npy, or a path with {id}."""
    annotations: tuple[Path, ...] = (Path("captions.csv"),)
    """A table of video, caption and optionally split, or a benchmark's own files."""
    splits: Path | None = None
    """A table of video and split. It overrides the annotations."""
    draw_splits: bool = True
    """Draw missing splits from a hash of each id. When false, a missing split is an error."""
    out: Path = Path("artifacts")
    """Where the stages write."""
    model: str = "sfg"
    executor: Literal["auto", "ray", "local"] = "auto"
    """Where per-video work runs. auto starts Ray when there is enough to do."""
    ray_address: str | None = None
    """A running Ray cluster to do that work on: its head's host:port, or auto. null starts Ray on this machine."""
    workers: int | None = Field(None, ge=1)
    """Ray workers. null is one per core as far as memory allows, or one per GPU for work that needs no decoding."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """auto uses CUDA when it is there."""
    max_failure_share: float = Field(0.5, gt=0, le=1)
    """Stop early once clearly more than this share of the videos fails. 1 never stops."""
    features: FeatureSettings = FeatureSettings()
    triplets: TripletSettings = TripletSettings()
    train: TrainSettings = TrainSettings()
    captions: DecodingSettings = DecodingSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    report: ReportSettings = ReportSettings()

    @property
    def has_inputs(self) -> bool:
        return bool(self.imported_features or source_at(self.videos).exists()) and all(
            map(Path.exists, self.annotations)
        )
