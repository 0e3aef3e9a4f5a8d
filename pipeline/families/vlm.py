"""A pretrained vision-language model, shown a few frames of each segment: as published, or with adapters on top."""

import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from videoprose.common.devices import Hardware, choose_device
from videoprose.common.errors import UsageError
from videoprose.common.files import content_digest, digest, replacing_folder, write_json_lines
from videoprose.common.hub import known_revision
from videoprose.models.bundle import DESCRIPTION, Bundle
from videoprose.models.pretrained.base_model import (
    base_folder,
    check_revision,
    check_room,
    is_smolvlm,
    largest_size,
    precision_on,
    takes_tiles,
)
from videoprose.models.pretrained.model import Example
from videoprose.models.pretrained.writer import Writer
from videoprose.models.settings import PICTURE_PROMPT, SIZES, PretrainedSettings
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.families.base import BUNDLE, LOG, Corpus, Describer, Family
from videoprose.pipeline.families.carried import CarriedCaptions
from videoprose.pipeline.families.cutting import cut_unless_clips, cutting_inputs
from videoprose.pipeline.families.follow_ups import is_small, only_english
from videoprose.pipeline.families.matching import folder_of_model, grounding_inputs
from videoprose.pipeline.families.vlm_examples import (
    Examples,
    aligned,
    gather_examples,
    needs_cutting,
    settled,
    weighted,
    with_clips,
)
from videoprose.pipeline.families.vlm_steps import Loader, LocalHost, LocalNarration, training_frames
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.settings.keys import keyed

VERSION = 3  # raised when what is stored would be wrong for the same inputs
WRITING = {"prompt", "max_tokens", "samples", "frames_per_picture", "precision"}
UNUSED_IN_TUNING = """min_steps_per_epoch patience optimizer max_words word_vectors label_smoothing weight_averaging
    temporal_dropout mixed_precision validation.search validation.fluency validation.beam_width
    validation.length_penalty validation.block_ngrams validation.max_words"""


class VisionLanguage(Family):
    purpose = "fine-tunes a pretrained vision-language model"
    group, settings = "pretrained", PretrainedSettings
    defaults: ClassVar = {
        "features.motion": None,  # appearance alone finds the events nearly as well, for a third of the cost
        "train.epochs": 2,
        "train.batch_size": 2,
        "train.learning_rate": 1e-3,
        "train.validation.consensus_samples": 12,
    }
    needs_bundle = reads_rows = False
    seconds_per_segment: ClassVar[float] = 4.0  # of one core, with the default model as it was published
    ignores = ("triplets.*", "captions.*", *(f"train.{name}" for name in UNUSED_IN_TUNING.split()))
    own: PretrainedSettings
    _settled: PretrainedSettings  # by the training captions
    _examples: Examples
    _training: list[Example]

    def __init__(self, config: CommonSettings, bundle: Path | None = None) -> None:
        super().__init__(config, bundle)
        if config.language and self.own.samples is None:  # the model that would choose among them reads English
            self.own = self.own.model_copy(update={"samples": 1})

    @classmethod
    def claim(cls, name: str, chosen: Mapping[str, Any]) -> dict[str, Any] | None:
        path = Path(name)
        # "artifacts/model" has the form of a hub name too, but beside a folder artifacts it is a mistyped path.
        on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not path.parent.exists()
        in_folder = (path / "config.json").is_file() and not (path / DESCRIPTION).exists()
        known = name if on_hub or in_folder else SIZES.get(name.lower())
        return {"pretrained.model": known} if known else None

    def first_choice(self, hardware: Callable[[], Hardware], trains: bool) -> dict[str, Any]:
        if "model" in self.own.model_fields_set or self.own.revision:
            return {}
        size = largest_size(found := hardware(), trains and self.config.train.epochs > 0)
        why = f"the largest that fits the {found.name}" if found.kind == "cuda" else "the default without a CUDA GPU"
        others = " or ".join(each for each in SIZES if each != size)
        log.info("Using the %s model, %s: %s. --model takes %s, or any hub name.", size, SIZES[size], why, others)
        return {"pretrained.model": SIZES[size]}

    def check_training(self) -> None:
        if self.config.imported_features:
            raise UsageError(f"{self.config.model} looks at frames, so it needs --videos in place of --features.")
        if self.config.train.start_from:
            raise UsageError(f"train.start_from is for SFG and SGN. {self.config.model} starts from pretrained.model.")

    def fetch(self) -> None:
        self.check_model(None)

    def check_model(self, bundle: Path | None) -> None:
        from videoprose.models.pretrained.loading import check_model

        if bundle is not None and Path(self.own.model).is_absolute() and not Path(self.own.model).is_dir():
            raise UsageError(
                f"{bundle} was trained on top of {self.own.model}. "
                "Say where that model is now: --set pretrained.model=FOLDER."
            )
        check_model(self.own)
        check_revision(self.own)
        if bundle is not None:
            Bundle.read(bundle).load_weights(bundle)

    def check_language(self) -> None:
        if self.config.language and is_smolvlm(base_folder(self.own)):
            raise only_english(self.author, self.config.language)

    def check_new_model(self) -> None:
        if self.own.samples != 1 and (self.own.prompt == PICTURE_PROMPT or _if_tuned(self.bundle)):
            folder_of_model(self.config.grounding.model)

    def to_cut(self, videos: Sequence[Video]) -> list[Video]:
        trains = self.config.train.epochs
        settings = with_clips([video for video in videos if trains and video.split == "train"], self.own)
        return [video for video in videos if (trains or video.split != "train") and needs_cutting(video, settings)]

    def prepare(self, corpus: Corpus) -> Generator[Step[Any], None, Corpus]:
        is_plain = self.config == self.config.without_requests()  # or they need their segments
        yield (carried := CarriedCaptions(self.carried_journal(corpus.folder), corpus.videos if is_plain else ()))
        captioned = carried.captions(self.author)
        wanted = [video for video in corpus.videos if video.id not in captioned and video.split != "train"]
        trains = self.config.train.epochs and corpus.split("train")
        self._settled = (yield from settled(corpus, self.own)) if trains else self.own
        segments = yield from cut_unless_clips(corpus, wanted, self._settled)
        corpus = replace(corpus, segments=segments | dict.fromkeys(captioned, ()), captioned=captioned)
        if trains:
            self._examples = yield from gather_examples(corpus, self._settled)
        return corpus

    def prepare_training(self, corpus: Corpus) -> Iterator[Step[Any]]:
        if self.config.train.epochs:
            journal = corpus.folder / "alignment" / f"{digest(self.caption_inputs(None))}.jsonl"
            loader = self._loader(training_frames(corpus), self._settled)
            said = self._examples.timed | (yield from aligned(self._examples.untimed, loader, journal))
            self._training = yield from weighted(said, loader, corpus.folder / "supports")

    def settled_on(self, hardware: Callable[[], Hardware]) -> dict[str, str]:
        check_room(found := hardware(), self.own)
        return {"precision": precision_on(found, self.own)}

    def carried_journal(self, folder: Path) -> Path:
        return folder / "carried" / f"{digest([self.feature_inputs(), self.caption_inputs(self.bundle)])}.jsonl"

    def feature_inputs(self) -> dict[str, Any]:
        return {"pretrained": cutting_inputs(self.own) | self.own.model_dump(include={"clip_seconds"})}

    def training_inputs(self, corpus: Corpus) -> dict[str, Any]:
        used = self.own.model_dump(exclude={"model", "revision", "samples"}, exclude_defaults=True)
        times = digest({video.id: video.events for video in corpus.split("train") if video.events})
        return {
            "pretrained": {**used, **self._identity()},
            "train": keyed("train", self.config.train.model_copy(update={"processes": None})),
            "the captions' times": times,
            **grounding_inputs(self.config),
            **({"the speech": digest(dict(corpus.transcripts))} if corpus.speech_in_segments else {}),
        }

    def caption_inputs(self, bundle: Path | None) -> dict[str, Any]:
        tuned = _if_tuned(bundle)
        whole = {"answers": "whole"} if self.own.prompt != PICTURE_PROMPT and not tuned else {}
        untiled = self.own.model_dump(include={"tiles"}, exclude_defaults=True)
        return {
            "the model": bundle and Bundle.read(bundle).weights_checksum,
            "pretrained": {**self.own.model_dump(include=WRITING), **self._identity(), **whole, **untiled},
            **grounding_inputs(self.config),
        }

    def train(self, corpus: Corpus, run: Path) -> str:
        if self.config.train.epochs:
            from videoprose.pipeline.families.vlm_training import train_adapters

            return train_adapters(
                self, self._loader(training_frames(corpus), self._settled), self._training, corpus, run
            )
        with replacing_folder(run / BUNDLE) as folder:
            self.bundle_of(corpus, {}, settings=self._loader(corpus.frames, self.own).settings.model_dump()).write(
                folder, {}
            )
        write_json_lines(run / LOG, [])
        return f"{self.author}, as it was published"

    def load(self, bundle: Path | None, corpus: Corpus, journals: Path) -> Describer:
        loader = replace(self._loader(corpus.frames, self.own), bundle=(tuned := _if_tuned(bundle)))
        journal = journals / f"{digest(self.caption_inputs(tuned))}.jsonl"
        identity = self._identity() | self.own.model_dump(include={"precision", "tiles", "frames_per_picture"})
        small = is_smolvlm(folder) if (folder := Path(self.own.model)).is_dir() else is_small(self.author)
        # Adapters have learned to caption whatever they are asked.
        host = LocalHost(identity, self.own.max_tokens, small, replace(loader, bundle=None))
        author = f"{self.author}, fine-tuned" if tuned else self.author
        return LocalNarration(journal, corpus, author, host, self.config, loader)

    def export(self, bundle: Path, out: Path) -> str:
        from videoprose.models.pretrained.adapters import merge_adapters, read_adapters
        from videoprose.models.pretrained.loading import load_module, load_processor

        if not _if_tuned(bundle):
            raise UsageError(f"{bundle} has no adapters: it is {self.author}, as it was published.")
        module = load_module(own := self.own, "auto", choose_device("cpu"))
        merge_adapters(module, read_adapters(Bundle.read(bundle), bundle)[0])
        with replacing_folder(out) as folder:
            module.save_pretrained(folder)
            load_processor(base_folder(own), own.model).save_pretrained(folder)
        how = (
            f"tiled {own.frames_per_picture} to a square picture" if takes_tiles(own) else "as a video if it takes one"
        )
        return (
            f"Wrote {out}. Show it a segment's {own.frames_per_event} frames, {how}, and ask: {Writer.of(own).prompt}"
        )

    def _loader(self, frames: FrameStore, settings: PretrainedSettings) -> Loader:
        return Loader(settings.model_copy(update={"revision": self.revision}), frames, self.config.grounding.model)

    def _identity(self) -> dict[str, Any]:
        return {"model": self.author, "revision": self.revision, "version": VERSION}

    @property
    def author(self) -> str:
        return Path(self.own.model).name if Path(self.own.model).is_dir() else self.own.model

    @cached_property
    def revision(self) -> str | None:
        model = self.own.model
        return content_digest(Path(model)) if Path(model).is_dir() else self.own.revision or known_revision(model)


def _if_tuned(bundle: Path | None) -> Path | None:
    return bundle if bundle and Bundle.read(bundle).training.get("epochs") else None
