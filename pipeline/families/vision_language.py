"""A pretrained vision-language model, shown a few frames of each segment. Its backend is local or served."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from videoprose.common.errors import UsageError
from videoprose.common.files import digest, write_json_lines
from videoprose.common.wording import plural
from videoprose.models.bundle import DESCRIPTION
from videoprose.models.pretrained.base_model import with_model_defaults
from videoprose.models.pretrained.precision import can_run, check_memory, precision_on, warn_of_slow_kernels
from videoprose.models.served import ServedSettings
from videoprose.models.settings import SIZES, PretrainedSettings
from videoprose.pipeline.backends import image_text
from videoprose.pipeline.backends.local import LocalBackend
from videoprose.pipeline.backends.served import ServedBackend
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.families.base import LOG, Family, ModelType, write_bundle
from videoprose.pipeline.families.fine_tuning_examples import (
    fit_segmentation,
    gather_examples,
    needs_cutting,
    with_clip_length,
)
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.captioning import caption_segments, captioning_op
from videoprose.pipeline.ops.segmentation import cut_unless_clips
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.settings.keys import ResolvedNames, keyed


class VisionLanguage(Family):
    backend: LocalBackend | ServedBackend

    def __init__(self, model_type: ModelType, config: CommonSettings, bundle: Path | None) -> None:
        super().__init__(model_type, config, bundle)
        if isinstance(self.settings, ServedSettings):
            self.backend = ServedBackend(self.settings, config)
        else:
            self.settings = with_model_defaults(self.settings)
            if config.language and self.settings.samples is None:  # the model that chooses among them reads English
                self.settings = self.settings.model_copy(update={"samples": 1})
            self.backend = LocalBackend(self.settings, config, bundle)
        self.author = self.backend.author
        self._fine_tunes = isinstance(self.backend, LocalBackend) and config.train.epochs > 0

    def caption(self, run: Run, corpus: Corpus, journals: Path) -> list[Caption]:
        return caption_segments(run, corpus, self.backend, journals)

    def segment(self, run: Run, corpus: Corpus) -> Corpus:
        settings, trains = self.backend.segmentation, self._fine_tunes and bool(corpus.split("train"))
        if trains:
            settings = fit_segmentation(run, corpus, settings)
        to_caption = [video for video in corpus.videos if video.split != "train"]
        segments = cut_unless_clips(run, corpus, to_caption, settings)
        corpus = replace(corpus, segments=segments).without({video.id for video in to_caption} - segments.keys())
        if trains:
            gather_examples(run, corpus, settings)  # now, so that training can run where the videos aren't
        return corpus

    def videos_to_cut(self, videos: Sequence[Video]) -> list[Video]:
        training = [video for video in videos if video.split == "train" and self._fine_tunes]
        settings = with_clip_length(training, self.backend.segmentation)
        used = (video for video in videos if self._fine_tunes or video.split != "train")
        return [video for video in used if needs_cutting(video, settings)]

    def train(self, run: Run, corpus: Corpus, folder: Path) -> str:
        if self._fine_tunes:
            from videoprose.pipeline.families.fine_tuning import fine_tune

            return fine_tune(run, self, corpus, folder)
        write_bundle(self, corpus, folder, {}, settings=self.backend.bundle_settings())
        write_json_lines(folder / LOG, [])
        return f"{self.author}, as it {'was published' if isinstance(self.backend, LocalBackend) else 'is served'}"

    def check(self, stage: str, is_first_use: bool) -> None:
        config = self.config
        if stage == "captions":
            self.backend.check(config.language, is_first_use)
        elif config.imported_features:
            raise UsageError(f"The {config.model} model looks at frames, so it needs --videos in place of --features.")
        elif config.train.start_from:
            raise UsageError(f"train.start_from is for SFG and SGN, and not for the {config.model} model. Remove it.")
        elif is_first_use or isinstance(self.backend, ServedBackend):
            self.backend.check_model()

    def segment_key(self) -> dict[str, Any]:
        return self.backend.segmentation_key()

    def training_key(self, corpus: Corpus) -> dict[str, Any]:
        if isinstance(self.backend, ServedBackend):
            return {"served": self.backend.bundle_settings()}
        chosen = self.settings.model_dump(exclude={"model", "revision", "samples"}, exclude_defaults=True)
        key = {
            "pretrained": chosen | self.backend.identity(),
            "train": keyed("train", self.config.train.model_copy(update={"processes": None})),
            "the captions' times": digest({video.id: video.events for video in corpus.split("train") if video.events}),
            **image_text.cache_key(self.config),
        }
        if self.config.speech.in_prompt:
            key["the speech"] = digest(dict(corpus.transcripts))
        return key

    def caption_key(self) -> dict[str, Any]:
        return self.backend.caption_key()


_UNUSED_IN_FINE_TUNING = """min_steps_per_epoch patience optimizer max_words word_vectors label_smoothing
    weight_averaging temporal_dropout mixed_precision fast_cpu validation.search validation.fluency
    validation.beam_width validation.length_penalty validation.block_ngrams validation.whole_sentences
    validation.max_words"""

LOCAL = ModelType(
    VisionLanguage,
    "runs or fine-tunes a pretrained vision-language model",
    "pretrained",
    PretrainedSettings,
    defaults={
        "features.motion": None,  # appearance alone finds the events nearly as well, for a third of the cost
        "train.epochs": 2,
        "train.batch_size": 2,
        "train.learning_rate": 1e-3,
        "train.validation.consensus_samples": 12,
    },
    ignores=("triplets.*", "captions.*", *(f"train.{name}" for name in _UNUSED_IN_FINE_TUNING.split())),
    needs_bundle=False,
    reads_features=False,
)
SERVED = ModelType(
    VisionLanguage,
    "asks a model on a server",
    "served",
    ServedSettings,
    defaults={"features.motion": None},
    ignores=("train.*", "triplets.*", "captions.*"),
    needs_bundle=False,
    reads_features=False,
)


def settings_for_model(name: str, chosen: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the settings that `--model NAME` stands for, if it names a served or a published model."""
    if chosen.get("served.endpoint"):
        return {"served.model": name, "model": "served"}
    path = Path(name)
    # "artifacts/model" has the form of a hub name too, but beside a folder artifacts it is a mistyped path.
    on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not path.parent.exists()
    in_folder = (path / "config.json").is_file() and not (path / DESCRIPTION).exists()
    known = name if on_hub or in_folder else SIZES.get(name.lower())
    return {"pretrained.model": known, "model": "vlm"} if known else None


def resolve_precision(run: Run, family: Family, corpus: Corpus, folder: Path, journals: Path) -> Family:
    """Return the family with the precision that `auto` stands for, which its cache keys then hold.

    `folder` records it, and keeps it on any device that can run it, unless the command is forced. It is looked at only
    when there is something to caption, so that captions which were finished on a GPU stay valid on any machine.
    """
    if not isinstance(family.backend, LocalBackend):
        return family
    names, name = ResolvedNames(folder), digest(family.caption_key())
    before = family.backend.with_settings(**names.last(name))
    segments = corpus.all_segments()
    pending = run.pending(captioning_op(corpus, before, journals), segments)
    backend = before
    if run.executor and run.computes and (pending or run.force_id):
        hardware = run.executor.hardware()
        check_memory(hardware, family.settings)
        warn_of_slow_kernels(hardware, family.settings)
        precision, earlier = precision_on(hardware, family.settings), names.last(name).get("precision")
        if earlier and not run.force_id and can_run(hardware, family.settings, earlier):
            precision = earlier
        names.record(name, precision=precision)
        backend = family.backend.with_settings(precision=precision)
        lost = len(run.pending(captioning_op(corpus, backend, journals), segments)) - len(pending)
        if earlier and lost > 0 and not run.force_id:
            log.warning(
                "This device can't run the folder's precision, %s, so %s captioned again in %s. To keep the existing "
                "captions, press Ctrl-C. Then continue on the machine that wrote them, or name only the new videos.",
                *(earlier, plural(lost, "finished segment is", "finished segments are"), precision),
            )
    resolved = copy.copy(family)
    resolved.backend = backend
    return resolved
