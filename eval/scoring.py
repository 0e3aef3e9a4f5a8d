"""Scores of predictions against references, all ×100."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import BleuScorer
from pycocoevalcap.rouge.rouge import Rouge

from videoprose.common.errors import UserError, examples
from videoprose.common.wording import plural
from videoprose.eval import java, pooled
from videoprose.eval.cider import Cider
from videoprose.eval.diversity import diversity, repetition
from videoprose.eval.embedding_cache import trim_cache
from videoprose.eval.protocols import (
    BY_CHARACTER,
    PROTOCOLS,
    is_unspaced,
    letters_only,
    looks_english,
    space_characters,
)
from videoprose.eval.timed import THRESHOLDS, Events, Timed, challenge, covered, soda_c

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
BOOTSTRAP_DRAWS = 2000
OVERLAP_METRICS = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr")
DIVERSITY_METRICS: dict[str, Callable[[Sequence[str]], float]] = {
    "R@4": repetition,
    "Div-1": partial(diversity, size=1),
    "Div-2": partial(diversity, size=2),
}
FACTUALITY = "Factuality"
TIMED_METRICS = ("SODA_c", "Event-recall", "Event-precision", "Event-METEOR", "Event-CIDEr")
MEANS_OVER_VIDEOS = ("ROUGE-L", "CIDEr", FACTUALITY, *DIVERSITY_METRICS, *TIMED_METRICS)  # BLEU and METEOR pool counts

Texts = Mapping[str, Sequence[str]]  # by video: the sentences of its prediction, or its references
Tokenize = Callable[[Sequence[str]], list[str]]  # gives each text's words, joined by spaces


@dataclass
class Result:
    protocol: str
    videos: int
    missing: int  # videos without a prediction, which score as empty
    scores: dict[str, float | None]
    intervals: dict[str, list[float]] = field(default_factory=dict)  # 95%
    unavailable: dict[str, str] = field(default_factory=dict)  # why a score is None
    per_video: dict[str, dict[str, float]] = field(default_factory=dict)
    by_overlap: dict[str, dict[str, float]] = field(default_factory=dict)  # timed scores, at each threshold of IoU
    warnings: list[str] = field(default_factory=list)
    counts: dict[str, dict[str, str]] = field(default_factory=dict)  # what BLEU and METEOR pool, by video
    unsupported: dict[str, list[list[str]]] = field(default_factory=dict)  # Factuality's words, by video and sentence

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **vars(self)}

    def add(self, metric: str, overall: float, videos: Sequence[str], each: Sequence[float]) -> None:
        self.scores[metric] = round(100 * float(overall), 4)
        for video, value in zip(videos, each, strict=True):
            self.per_video.setdefault(video, {})[metric] = round(100 * float(value), 4)
        if metric in MEANS_OVER_VIDEOS and len(each) > 1:
            self.intervals[metric] = bootstrap_interval([100 * value for value in each])

    def add_by_overlap(self, metric: str, videos: Sequence[str], each: Sequence[pooled.Counts]) -> None:
        """Record a metric from each video's scores at the IoU thresholds, which are ×100."""
        table = np.array(each)
        self.add(metric, table.mean() / 100, videos, list(table.mean(1) / 100))
        self.by_overlap[metric] = dict(zip(map(str, THRESHOLDS), table.mean(0).round(4).tolist(), strict=True))

    def add_counts(self, kind: str, videos: Sequence[str], each: Iterable[Iterable[float]]) -> None:
        self.counts[kind] = {
            video: " ".join(str(int(count)) for count in counts) for video, counts in zip(videos, each, strict=True)
        }


def score(
    predictions: Texts,
    references: Texts,
    protocol: str,
    timed: Timed | None = None,
    text_encoder: str | None = None,
    with_meteor: bool = True,
) -> Result:
    """Score the predictions for every video of `references`. Predictions for other videos are ignored."""
    videos = sorted(references)
    if not videos:
        raise UserError("There are no references to score against. Give at least one video a caption.")
    predicted = [video for video in videos if any(map(str.strip, predictions.get(video, ())))]
    all_references = [text for video in videos for text in references[video]]
    by_character = is_unspaced(all_references)
    scores = dict.fromkeys([*OVERLAP_METRICS, *DIVERSITY_METRICS])
    result = Result(protocol + BY_CHARACTER * by_character, len(videos), len(videos) - len(predicted), scores)

    def tokenize(protocol: str, texts: Sequence[str]) -> list[str]:
        spaced = list(map(space_characters, texts)) if by_character else texts
        return [" ".join(words) for words in PROTOCOLS[protocol](spaced)]

    with java.Meteor(enabled=with_meteor) as meteor:
        try:
            tokenized = _tokenize(videos, predictions, references, partial(tokenize, protocol))
            _add_overlap(result, videos, *tokenized, meteor)
        except java.JavaUnavailableError as error:
            reason = f"the {protocol} protocol's tokenizer {error}, or use the paragraph protocol"
            result.unavailable |= dict.fromkeys(OVERLAP_METRICS, reason)
        if timed and timed.predictions and any(timed.references.values()):
            _add_timed(result, timed, partial(tokenize, "coco"), meteor)
    if result.scores["METEOR"] is not None and not looks_english(all_references):
        result.warnings.append(
            "The references don't look like English, so ignore METEOR and the scores that are built on it: it uses "
            "English stems, synonyms and weights."
        )
    for warning in result.warnings:
        log.warning(warning)
    worded = [video for video in predicted if letters_only(" ".join(predictions[video]))]
    for metric, measure in DIVERSITY_METRICS.items():
        each = [measure(predictions[video]) for video in worded]
        if each:
            result.add(metric, sum(each) / len(each), worded, each)
        else:
            result.unavailable[metric] = "no prediction has a word"
    if text_encoder is not None:
        result.scores[FACTUALITY] = None
        if by_character or not looks_english(all_references):
            result.unavailable[FACTUALITY] = "the references don't look like English"
        else:
            _add_factuality(result, {video: predictions[video] for video in worded}, references, text_encoder)
    return result


def bootstrap_interval(values: Sequence[Any], statistic: Callable[[Any], Any] = np.mean) -> list[float]:
    """Return the 95% percentile interval of a statistic, by resampling the videos' values with a fixed seed."""
    rng, array = np.random.default_rng(0), np.asarray(values)
    drawn = [statistic(array[rng.integers(len(array), size=len(array))]) for _ in range(BOOTSTRAP_DRAWS)]
    return [round(float(bound), 4) for bound in np.percentile(drawn, [2.5, 97.5])]


def _tokenize(videos: list[str], predictions: Texts, references: Texts, tokenize: Tokenize) -> tuple[Texts, Texts]:
    texts = [text for video in videos for text in (" ".join(predictions.get(video, ())), *references[video])]
    tokenized = iter(tokenize(texts))
    ours, theirs = {}, {}
    for video in videos:
        ours[video] = [next(tokenized)]
        texts = [next(tokenized) for _ in references[video]]
        theirs[video] = [text for text in texts if text]
    wordless = [video for video in videos if not theirs[video]]
    if wordless:
        raise UserError(
            f"{plural(len(wordless), 'video has', 'videos have')} no reference with a word in it: "
            f"{examples(wordless)}. Give them a caption, or leave them out."
        )
    return ours, theirs


def _add_overlap(result: Result, videos: list[str], ours: Texts, theirs: Texts, meteor: java.Meteor) -> None:
    bleu = BleuScorer(n=4)
    for video in videos:
        bleu += (ours[video][0], theirs[video])
    for order, (overall, each) in enumerate(zip(*bleu.compute_score(option="closest"), strict=True), 1):
        result.add(f"BLEU-{order}", overall, videos, each)
    counts = list(map(pooled.bleu_counts, bleu.ctest))
    result.add_counts("BLEU", videos, counts)
    if len(videos) > 1:
        result.intervals["BLEU-4"] = bootstrap_interval(counts, lambda drawn: pooled.bleu(drawn.sum(0)))
    try:
        statistics = [meteor.statistics(ours[video][0], theirs[video]) for video in videos]
        overall, each = meteor.scores(statistics)
        result.add("METEOR", overall, videos, each)
        result.add_counts("METEOR", videos, map(pooled.meteor_counts, statistics))
    except java.JavaUnavailableError as error:
        result.unavailable["METEOR"] = str(error)
    overall, each = Rouge().compute_score(theirs, ours)
    result.add("ROUGE-L", overall, videos, each)
    if len(videos) == 1:
        result.unavailable["CIDEr"] = "it weighs words by their rarity across videos, so it needs at least two videos"
    else:
        cider = Cider([[text.split() for text in theirs[video]] for video in videos])
        each = [cider.score(number, ours[video][0].split()) / 100 for number, video in enumerate(videos)]
        result.add("CIDEr", sum(each) / len(each), videos, each)


def _add_factuality(result: Result, predictions: Texts, references: Texts, text_encoder: str) -> None:
    from videoprose.eval.factuality import UNSUPPORTED_BELOW, load_scorer

    try:
        scorer = load_scorer(text_encoder)
    except UserError as error:  # the papers' metrics need no model
        result.unavailable[FACTUALITY] = " ".join(str(error).split()).removesuffix(".")
        return
    supports = {}
    for video, sentences in predictions.items():
        words = scorer.score_words(sentences, references[video])
        if words:
            supports[video] = sum(word.support for word in words) / len(words)
        weak = [word for word in words if word.support < UNSUPPORTED_BELOW]
        if weak:
            result.unsupported[video] = [
                [each.text for each in weak if each.sentence == at] for at in range(len(sentences))
            ]
    trim_cache()
    if supports:
        result.add(FACTUALITY, sum(supports.values()) / len(supports), list(supports), list(supports.values()))
    else:
        result.unavailable[FACTUALITY] = "no prediction has a content word"


def _add_timed(result: Result, timed: Timed, tokenize: Tokenize, meteor: java.Meteor) -> None:
    videos = sorted(video for video, references in timed.references.items() if references)
    if len(videos) < result.videos:
        result.warnings.append(
            f"Timed scores cover only the {plural(len(videos), 'video')} whose references have times."
        )
    result.scores |= dict.fromkeys(TIMED_METRICS)
    pairs = [(timed.predictions.get(video, ()), timed.references[video]) for video in videos]
    recalls = [np.max([covered(events, ours) for events in theirs], 0) for ours, theirs in pairs]
    precisions = [np.max([covered(ours, events) for events in theirs], 0) for ours, theirs in pairs]
    result.add_by_overlap("Event-recall", videos, recalls)
    result.add_by_overlap("Event-precision", videos, precisions)
    try:
        texts = sorted({text for ours, theirs in pairs for *_, text in chain(ours, *theirs)})
        words = dict(zip(texts, tokenize(texts), strict=True))

        def tokenized(events: Events) -> Events:
            return [(start, end, words[text]) for start, end, text in events]

        pairs = [(tokenized(ours), list(map(tokenized, theirs))) for ours, theirs in pairs]
        counts = cache(lambda text, reference: pooled.meteor_counts(meteor.statistics(text, [reference])))
        soda = [float(np.mean([soda_c(ours, events, counts) for events in theirs])) / 100 for ours, theirs in pairs]
        challenged = [challenge(ours, list(chain(*theirs)), counts) for ours, theirs in pairs]
    except java.JavaUnavailableError as error:
        result.unavailable |= {metric: str(error) for metric in TIMED_METRICS if result.scores[metric] is None}
        return
    result.add("SODA_c", sum(soda) / len(soda), videos, soda)
    for row, metric in enumerate(("Event-METEOR", "Event-CIDEr")):
        result.add_by_overlap(metric, videos, [scores[row] for scores in challenged])
