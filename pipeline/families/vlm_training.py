"""Examples and a validation scorer go to the tuner, and a bundle of adapters comes out."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean

from videoprose.common.devices import choose_device
from videoprose.common.errors import UserError
from videoprose.common.files import replacing_folder
from videoprose.eval.cider import Cider
from videoprose.eval.protocols import letters_only
from videoprose.models.pretrained.adapters import bundled
from videoprose.models.pretrained.base_model import base_folder
from videoprose.models.pretrained.consensus import Rarity
from videoprose.models.pretrained.launch import tune
from videoprose.models.pretrained.tuning import Example, Tuning, best_adapters
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.families.base import BUNDLE, CHECKPOINT, Corpus, Family
from videoprose.pipeline.families.training_log import TrainingLog, with_score
from videoprose.pipeline.families.vlm_examples import Examples


def train_adapters(family: Family, examples: Examples, corpus: Corpus, run: Path) -> str:
    """Carries on from a checkpoint if there is one. Returns a summary."""
    tuning = _tuning(family, examples, corpus, run / CHECKPOINT)
    _train(tuning, run)
    adapters, ended = best_adapters(tuning.checkpoint)
    weights, ngrams = bundled(adapters, tuning.rarity)
    with replacing_folder(run / BUNDLE) as folder:
        bundle = family.bundle_of(corpus, weights, settings=tuning.pretrained.model_dump(), vocabulary=ngrams)
        bundle.write(folder, weights)
    kept = f"epoch {ended.best_epoch} of {len(ended.history)} kept"
    return f"{len(tuning.training)} segments, {kept}{with_score(ended.history[ended.best_epoch - 1])}"


def _tuning(family: Family, examples: Examples, corpus: Corpus, checkpoint: Path) -> Tuning:
    settings, pretrained = family.config.train, examples.model.settings
    if not examples.said:
        raise UserError("No sentence of the train split has a segment to go with it: are the videos blank?")
    if len(videos := corpus.split("val")) < 2:
        log.warning("CIDEr needs two validation videos, and there are %d. The last epoch will be kept.", len(videos))
        videos = []
    held_out = [corpus.segments[video.id] for video in videos]
    few = len(videos) <= settings.consensus_validation_videos
    return Tuning(
        folder=base_folder(pretrained),
        pretrained=pretrained,
        settings=settings,
        training=[Example(examples.shown[segment], sentences) for segment, sentences in examples.said.items()],
        validation=[examples.shown[segment] for segments in held_out for segment in segments],
        validation_samples=settings.validation.consensus_samples if few else 1,
        rarity=Rarity.of(list(examples.said.values())),
        score=partial(_cider, [video.captions for video in videos], list(map(len, held_out))),
        checkpoint=checkpoint,
        device=choose_device(family.config.device).type,
    )


def _cider(references: Sequence[Sequence[str]], segment_counts: Sequence[int], sentences: list[str]) -> float:
    """Over letters only, whatever the protocol, so that training needs no Java."""
    cider, left = Cider([list(map(letters_only, captions)) for captions in references]), iter(sentences)
    paragraphs = (" ".join(islice(left, count)) for count in segment_counts)
    return fmean(cider.score(number, letters_only(text)) for number, text in enumerate(paragraphs))


def _train(tuning: Tuning, run: Path) -> None:
    with closing(tune(tuning)) as steps:
        resumed = next(steps)
        with TrainingLog(
            run, resumed.history, resumed.steps, tuning.settings.epochs * tuning.steps_per_epoch
        ) as record:
            for state in steps:
                record.step({"loss": state.last_loss})
                if state.steps % tuning.steps_per_epoch == 0:
                    record.epoch(state.history)
