"""A family is a kind of captioner. A new one must write `train` and `caption`; the other methods have defaults."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from videoprose.common.files import replacing_folder
from videoprose.common.settings import Settings
from videoprose.models.bundle import Bundle
from videoprose.pipeline.backends.base import Backend
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.settings.keys import keyed

# In a training run's folder.
CHECKPOINT, LOG, CURVES, BUNDLE = "checkpoint.safetensors", "log.jsonl", "tensorboard", "model"


@dataclass(frozen=True)
class ModelType:
    """A value of the setting `model`: its family, and what the settings and the flows must know of it."""

    family: type["Family"]
    purpose: str  # follows its name in the help
    group: str  # the name of its own group of settings
    settings: type[Settings]
    defaults: Mapping[str, Any] = field(default_factory=dict)  # by dotted key, where they differ from the common ones
    ignores: tuple[str, ...] = ()  # patterns of the common settings that it has no use for, which are then refused
    needs_bundle: bool = True  # False if it can caption untrained
    needs_triplets: bool = False
    reads_features: bool = True  # False if it needs features only to cut videos
    training_gigabytes: float | None = None  # of a worker that trains it for `ablate`; None is the whole machine


class Family(ABC):
    """An instance serves one command."""

    backend: Backend | None = None  # a vision-language model, which can also answer questions and draft paragraphs

    def __init__(self, model_type: ModelType, config: CommonSettings, bundle: Path | None) -> None:
        """`bundle` is None before training, and for a model that needs none."""
        self.model_type, self.config, self.bundle = model_type, config, bundle
        self.settings: Any = getattr(config, model_type.group)
        self.author = config.model.upper()  # of its captions, as provenance names it

    @abstractmethod
    def train(self, run: Run, corpus: Corpus, folder: Path) -> str:
        """Train, call `write_bundle`, leave a line for each epoch in `folder / LOG`, and return a summary.

        What it needs to carry on after a kill goes in `folder / CHECKPOINT`.
        """

    @abstractmethod
    def caption(self, run: Run, corpus: Corpus, journals: Path) -> list[Caption]:
        """Return the captions of the corpus. Name the journal in `journals` by `digest(self.caption_key())`."""

    def segment(self, run: Run, corpus: Corpus) -> Corpus:
        """Return the corpus with each video's segments. By default a video is one segment."""
        return corpus

    def videos_to_cut(self, videos: Sequence[Video]) -> list[Video]:
        """Return those that `segment` is sure to cut into events, which saves decoding them twice."""
        return []

    def check(self, stage: str, is_first_use: bool) -> None:  # noqa: B027 - a family may need nothing
        """Refuse now, before hours of other work, what would fail in the stage "train" or "captions".

        Downloads and other costly checks are made only on a folder's first use of the model.
        """

    # Its parts of the stages' keys: all that the results of `segment`, `train` and `caption` depend on.

    def segment_key(self) -> dict[str, Any]:
        return {}

    def training_key(self, corpus: Corpus) -> dict[str, Any]:
        group = self.model_type.group
        return {group: keyed(group, self.settings), "train": keyed("train", self.config.train)}

    def caption_key(self) -> dict[str, Any]:
        group = self.model_type.group
        checksum = Bundle.read(self.bundle).weights_checksum if self.bundle else None
        return {"the model": checksum, group: keyed(group, self.settings)}


def write_bundle(family: Family, corpus: Corpus, folder: Path, weights: dict[str, Any], **fields: Any) -> None:
    """Write `folder / BUNDLE`, with all that captioning needs to make the same features. `fields` are a `Bundle`'s."""
    from videoprose.models.tensor_files import checksum

    config, reader = family.config, corpus.feature_reader()
    local_weights = {recipe.stream: config.features.weights_of(recipe.stream) for recipe in reader.recipes}
    training = config.train.model_dump(mode="json", exclude={"start_from"})  # a path on this machine
    if reader.file_names:
        training["imported_streams"] = reader.file_names
    usual: dict[str, Any] = {
        "model": config.model,
        "settings": family.settings.model_dump(mode="json"),
        "stream_widths": [],
        "recipes": [recipe.identity() for recipe in reader.recipes],
        "backbone_weights": {stream: str(path.absolute()) for stream, path in local_weights.items() if path},
        "training": training | durations_of(corpus.split("train")),
        "vocabulary": [],
    }
    with replacing_folder(folder / BUNDLE) as fresh:
        Bundle(**usual | fields, weights_checksum=checksum(weights)).write(fresh, weights)


def durations_of(videos: Sequence[Video]) -> dict[str, float]:
    """Return the median and the longest duration, as a bundle records them."""
    durations = [video.duration for video in videos if video.duration]
    return {"usual_seconds": statistics.median(durations), "longest_seconds": max(durations)} if durations else {}
