"""Every setting of a run, as one typed tree."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import Field
from pydantic.fields import FieldInfo

from videoprose.common.settings import Settings
from videoprose.eval.settings import EvaluateSettings, ReportSettings
from videoprose.extract.settings import FeatureSettings
from videoprose.models.settings import (
    DecodingSettings,
    PretrainedSettings,
    SFGSettings,
    SGNSettings,
    TrainSettings,
    TripletSettings,
)


class Config(Settings):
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
    model: Literal["sfg", "sgn"] = "sfg"
    """sfg writes a paragraph for an untrimmed video, and sgn a sentence for a clip."""
    executor: Literal["auto", "ray", "local"] = "auto"
    """Where per-video work runs. auto starts Ray when there is more than a handful to do."""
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
    sfg: SFGSettings = SFGSettings()
    sgn: SGNSettings = SGNSettings()
    train: TrainSettings = TrainSettings()
    captions: DecodingSettings = DecodingSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    report: ReportSettings = ReportSettings()
    pretrained: PretrainedSettings = PretrainedSettings()

    @property
    def has_inputs(self) -> bool:
        return bool(self.imported_features or self.videos.exists()) and all(map(Path.exists, self.annotations))


MODEL_NAMES: tuple[str, ...] = get_args(Config.model_fields["model"].annotation)

# Where a captioner's defaults differ from those of the classes, which are SFG's.
MODEL_DEFAULTS: dict[str, dict[str, Any]] = {
    "sgn": {
        "train.epochs": 6,
        "train.batch_size": 64,
        "train.learning_rate": 4e-3,
        "train.max_words": 20,
        "train.validation.consensus_samples": 256,
        "train.validation.beam_width": 5,
        "train.validation.length_penalty": 1.6,
        "train.validation.max_words": 20,
        "captions.consensus_samples": 512,
        "captions.beam_width": 5,
        "captions.length_penalty": 1.6,
        "captions.max_words": 20,
        "evaluate.protocol": "coco",
    },
}


def _leaves(group: type[Settings], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in group.model_fields.items():
        if isinstance(field.default, Settings):
            yield from _leaves(type(field.default), f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", field


FIELDS = dict(_leaves(Config))  # by dotted key


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *groups, name = key.split(".")
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
        branch[name] = value
    return tree
