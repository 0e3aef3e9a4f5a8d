"""Scoring a candidate sentence by the frames and by the model's other answers, and how likely it is to be true.

Nothing here depends on another segment. Importing this loads no torch.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from statistics import fmean
from typing import NamedTuple

import numpy as np

from videoprose.common.arrays import Vectors
from videoprose.models.text.clauses import shorter_forms
from videoprose.models.text.prose import content_stems

HINTS = 3
# In cosines. Chosen on 149 validation and training clips of MSR-VTT, by CIDEr and by what the sentences invent.
VOTE_WEIGHT, LENGTH_PENALTY = 0.2, 0.005
RARE_SHARE, NO_SUPPORT = 0.1, 0.01  # a phrase goes if fewer sentences have its words, and it adds less to the cosine
REFERENCE_SPREAD = 0.04  # a reference that is so much better supported than another counts e times as much
HEARD_WEIGHT = 0.1  # of one that reports speech, which no frame can teach
_HEARD = re.compile(r"\b(?:(?:talk|speak|tell)\w* (?:\w+ ){0,3}about|discuss|explain|describ|narrat|says?\b)", re.I)
# A logistic regression on `Candidate.features`, fitted to 851 model-labelled candidates of the small model.
CONFIDENCE_WEIGHTS = (-0.2, 12.5, 3.9, -0.08, -0.16)
USUAL_LIKELIHOOD = -1.2  # for a server that gives none


@cache
def concepts() -> list[str]:
    """Return the everyday people, things, places and actions that hints are chosen from."""
    return re.split(r", |\n", (files(__package__) / "concepts.txt").read_text("utf-8").strip())


class Evidence:
    """What an image-text model makes of one segment's frames."""

    def __init__(self, picture: Vectors, concept_vectors: Vectors, embed: Callable[[Sequence[str]], Vectors]) -> None:
        cosines = concept_vectors @ picture
        self.hints = [concepts()[at] for at in np.argsort(-cosines)[:HINTS]]
        # Some pictures lie nearer to all text than others do, which their best concept shows.
        self._picture, self._centre, self._embed = picture, cosines.max(), embed

    def supports(self, sentences: Sequence[str]) -> list[float]:
        """Return how well each sentence matches the frames. Above 0 is better than any single concept does."""
        return (self._embed(sentences) @ self._picture - self._centre).tolist() if sentences else []


class Candidate(NamedTuple):
    sentence: str
    others: Sequence[str]  # what else the model wrote of the segment, without hints
    agreement: float  # with those
    likelihood: float  # the mean log-probability of its tokens
    support: float = 0

    @property
    def score(self) -> float:
        votes = self.agreement + word_overlap(self.sentence, self.others)
        return self.support + VOTE_WEIGHT * votes - LENGTH_PENALTY * len(content_stems(self.sentence))

    @property
    def features(self) -> tuple[float, ...]:
        return (
            1,
            self.support,
            word_overlap(self.sentence, self.others),
            self.likelihood,
            len(content_stems(self.sentence)),
        )

    @property
    def confidence(self) -> float:
        return 1 / (1 + math.exp(-np.dot(self.features, CONFIDENCE_WEIGHTS)))

    def without_unsupported_phrase(self, evidence: Evidence) -> "Candidate":
        """Drop the longest phrase that neither the other answers nor the frames support, if there is one."""
        unvoted = [
            rest for rest, phrase in shorter_forms(self.sentence) if word_overlap(phrase, self.others) <= RARE_SHARE
        ]
        supported = zip(unvoted, evidence.supports(unvoted), strict=True)
        needless = [(rest, support) for rest, support in supported if support >= self.support - NO_SUPPORT]
        sentence, support = min(needless, key=lambda pair: len(pair[0]), default=(self.sentence, self.support))
        return self._replace(sentence=sentence, support=support)


def word_overlap(text: str, others: Sequence[str]) -> float:
    """Return the share of the other sentences that have a content word of this text, averaged over its words."""
    theirs = list(map(content_stems, others))
    return fmean([word in each for word in content_stems(text) for each in theirs] or [1])


def reference_weights(references: Sequence[str], supports: Sequence[float], hears: bool) -> list[float]:
    """Weigh references for fine-tuning by how well the frames support them. The weights have a mean of 1.

    An image-text model takes "talking about cars" for a car, so references that report speech are found by their words.
    """
    odds = np.exp((np.array(supports) - max(supports)) / REFERENCE_SPREAD)
    odds *= [HEARD_WEIGHT if not hears and _HEARD.search(each) else 1 for each in references]
    weights: list[float] = (odds / odds.mean()).tolist()
    return weights
