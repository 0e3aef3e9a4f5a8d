"""Scores of predictions against references, all ×100."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import BleuScorer
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from videoprose.common.errors import UserError, examples
from videoprose.eval import java
from videoprose.eval.diversity import diversity, repetition
from videoprose.eval.protocols import PROTOCOLS, letters_only

FORMAT_VERSION = 1
BOOTSTRAP_DRAWS = 2000
OVERLAP_METRICS = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr")
DIVERSITY_METRICS: dict[str, Callable[[Sequence[str]], float]] = {
    "R@4": repetition,
    "Div-1": partial(diversity, size=1),
    "Div-2": partial(diversity, size=2),
}
MEANS_OVER_VIDEOS = ("ROUGE-L", "CIDEr", *DIVERSITY_METRICS)  # BLEU and METEOR pool their counts instead

Texts = Mapping[str, Sequence[str]]  # by video: the sentences of its prediction, or its references


@dataclass
class Result:
    protocol: str
    videos: int
    missing: int  # videos without a prediction, which score as empty
    scores: dict[str, float | None]
    intervals: dict[str, list[float]] = field(default_factory=dict)  # 95%
    unavailable: dict[str, str] = field(default_factory=dict)  # why a score is None
    per_video: dict[str, dict[str, float]] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **vars(self)}

    def add(self, metric: str, overall: float, videos: Sequence[str], each: Sequence[float]) -> None:
        self.scores[metric] = round(100 * float(overall), 4)
        for video, value in zip(videos, each, strict=True):
            self.per_video.setdefault(video, {})[metric] = round(100 * float(value), 4)
        if metric in MEANS_OVER_VIDEOS and len(each) > 1:
            self.intervals[metric] = bootstrap_interval([100 * value for value in each])


def score(predictions: Texts, references: Texts, protocol: str) -> Result:
    """Every video of `references` is scored. Predictions for other videos are not looked at."""
    videos = sorted(references)
    if not videos:
        raise UserError("There are no references to score against. Give at least one video a caption.")
    predicted = [video for video in videos if any(map(str.strip, predictions.get(video, ())))]
    scores = dict.fromkeys([*OVERLAP_METRICS, *DIVERSITY_METRICS])
    result = Result(protocol, len(videos), len(videos) - len(predicted), scores)
    try:
        _add_overlap(result, videos, *_tokenize(videos, predictions, references, protocol))
    except java.JavaUnavailableError as error:
        reason = f"the {protocol} protocol's tokenizer {error}, or use the paragraph protocol"
        result.unavailable |= dict.fromkeys(OVERLAP_METRICS, reason)
    worded = [video for video in predicted if letters_only(" ".join(predictions[video]))]
    for metric, measure in DIVERSITY_METRICS.items():
        if each := [measure(predictions[video]) for video in worded]:
            result.add(metric, sum(each) / len(each), worded, each)
        else:
            result.unavailable[metric] = "no prediction has a word"
    return result


def bootstrap_interval(values: Sequence[Any], statistic: Callable[[Any], Any] = np.mean) -> list[float]:
    """The 95% percentile interval of a statistic, from resampling the videos' values. The seed is fixed."""
    rng, array = np.random.default_rng(0), np.asarray(values)
    drawn = [statistic(rng.choice(array, len(array))) for _ in range(BOOTSTRAP_DRAWS)]
    return [round(float(bound), 4) for bound in np.percentile(drawn, [2.5, 97.5])]


def _bleu_interval(videos: Sequence[Mapping[str, Any]]) -> list[float]:
    """From each video's lengths and n-gram counts, as pycocoevalcap keeps them."""

    def counts(video: Mapping[str, Any]) -> list[int]:
        nearest = min(video["reflen"], key=lambda length: (abs(length - video["testlen"]), length))
        return [video["testlen"], nearest, *video["correct"], *video["guess"]]

    def bleu(drawn: Any) -> float:
        (length, reference), correct, guessed = np.split(drawn.sum(0), [2, 6])
        return float(100 * np.prod(correct / guessed.clip(1)) ** 0.25 * np.exp(min(0, 1 - reference / max(length, 1))))

    return bootstrap_interval(list(map(counts, videos)), bleu)


def _tokenize(videos: list[str], predictions: Texts, references: Texts, protocol: str) -> tuple[Texts, Texts]:
    texts = [text for video in videos for text in (" ".join(predictions.get(video, ())), *references[video])]
    tokenized = (" ".join(words) for words in PROTOCOLS[protocol](texts))
    ours, theirs = {}, {}
    for video in videos:
        ours[video] = [next(tokenized)]
        theirs[video] = [text for _ in references[video] if (text := next(tokenized))]
    if wordless := [video for video in videos if not theirs[video]]:
        raise UserError(
            f"{len(wordless)} videos have no reference with a word in it: {examples(wordless)}. "
            "Give them a caption, or leave them out."
        )
    return ours, theirs


def _add_overlap(result: Result, videos: list[str], ours: Texts, theirs: Texts) -> None:
    bleu = BleuScorer(n=4)
    for video in videos:
        bleu += (ours[video][0], theirs[video])
    for order, (overall, each) in enumerate(zip(*bleu.compute_score(option="closest"), strict=True), 1):
        result.add(f"BLEU-{order}", overall, videos, each)
    if len(videos) > 1:
        result.intervals["BLEU-4"] = _bleu_interval(bleu.ctest)
    try:
        overall, each = java.meteor([ours[video][0] for video in videos], [theirs[video] for video in videos])
        result.add("METEOR", overall, videos, each)
    except java.JavaUnavailableError as error:
        result.unavailable["METEOR"] = str(error)
    overall, each = Rouge().compute_score(theirs, ours)
    result.add("ROUGE-L", overall, videos, each)
    if len(videos) == 1:
        result.unavailable["CIDEr"] = "it weighs words by their rarity across videos, so it needs at least two videos"
    else:
        overall, each = Cider().compute_score(theirs, ours)
        result.add("CIDEr", overall, videos, each)
