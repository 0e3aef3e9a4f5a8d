"""What a report holds, and which videos it shows."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from videoprose.common.wording import plural

STRIP = [(number + 0.5) / 8 for number in range(8)]  # places in a video are shares of its length
SHARE_KEPT_FOR_THE_WORST = 0.25
OPEN_REFERENCES = 2  # a card folds the others away

TripletWord = tuple[int, int, str]  # its start and end in the text, and "subject", "verb" or "object"


class Piece(NamedTuple):
    """A word of a sentence, or the text between two words."""

    text: str
    is_unsupported: bool = False
    role: str = ""  # in the sentence's triplet


@dataclass(frozen=True)
class Card:
    id: str
    sentences: Sequence[tuple[str, Sequence[float]]]  # each with its start and end
    duration: float | None = None
    references: Sequence[str] = ()
    cider: float | None = None
    insight_json: str = "{}"  # see models/insight.py; only those of the videos that are shown are parsed
    pictures: Mapping[float, str] = field(default_factory=dict)  # data: addresses, by place
    confidences: Sequence[float | None] = ()  # the model's, in each sentence
    provenance: str = ""  # where a person has corrected it
    authors: Sequence[str] = ()  # of each sentence, likewise
    speech: Sequence[tuple[str, float]] = ()  # what is said, and the place where it starts
    factuality: float | None = None
    unsupported: Sequence[Sequence[str]] = ()  # the words of each sentence that the references don't bear out
    paragraph: str = ""  # or a long video's summary; empty where it is just the sentences
    triplets: Mapping[str, Sequence[TripletWord]] = field(default_factory=dict)  # by the text that they are in

    @property
    def open_references(self) -> Sequence[str]:
        return self.references[:OPEN_REFERENCES]

    def pieces(self, text: str, sentence: int | None = None) -> list[Piece]:
        """Split a reference, or the text of the sentence with that index, into the pieces that are marked alike."""
        unsupported: Sequence[str] = ()
        if sentence is not None and sentence < len(self.unsupported):
            unsupported = self.unsupported[sentence]
        triplet_words = self.triplets.get(text, ())
        if not (unsupported or triplet_words):
            return [Piece(text)]
        pieces = []
        for match in re.finditer(r"[^\W\d_]+|[\W\d_]+", text):
            roles = (role for start, end, role in triplet_words if start <= match.start() < end)
            pieces.append(Piece(match[0], match[0].lower() in unsupported, next(roles, "")))
        return pieces

    @cached_property
    def insight(self) -> dict[str, Any]:
        return dict(json.loads(self.insight_json))

    @property
    def least_confidence(self) -> float | None:
        return min((each for each in self.confidences if each is not None), default=None)

    @property
    def singled_out(self) -> list[float]:
        """The frames that SFG's anchors picked last, or that a pretrained model was shown."""
        picked = [anchor["picks"][-1] for anchor in self.insight.get("anchors", ())]
        return (picked or self.insight.get("seen", []))[:16]

    def pictured_places(self) -> list[float]:
        return sorted({*STRIP, *self.singled_out})

    def sentence_places(self) -> list[float]:
        """Choose a frame for each sentence that has no picture: one that the model was shown, or else its middle."""
        usual, seen = self.pictured_places(), self.insight.get("seen", [])
        lacking = (stretch for _, stretch in self.sentences if _within(stretch, usual) is None)
        return sorted({_within(each, seen) or round(min(1, max(0, sum(each) / 2)), 6) for each in lacking})

    def picture_of(self, stretch: Sequence[float]) -> float | None:
        return _within(stretch, self.pictures)


def _within(stretch: Sequence[float], places: Iterable[float]) -> float | None:
    """Return the position inside the span that is nearest to its middle, or None."""
    inside = (each for each in places if stretch[0] - 1e-6 <= each <= stretch[1] + 1e-6)
    return min(inside, key=lambda each: abs(2 * each - sum(stretch)), default=None)


@dataclass(frozen=True)
class Report:
    model: str
    cards: Sequence[Card]
    seconds: Mapping[str, float]  # by stage
    failures: Mapping[str, str]  # by video
    warnings: Mapping[str, str]
    metrics: Mapping[str, Any] | None = None  # as in metrics.json
    epochs: Sequence[Mapping[str, Any]] = ()  # as in log.jsonl
    notes: Sequence[str] = ()
    sampling: str = ""


def sample(cards: Sequence[Card], most: int) -> tuple[list[Card], str]:
    """Return at most this many cards, the best or most confident first, and a sentence that says which."""
    ranked = sorted(cards, key=_rank)
    if len(ranked) <= most:
        return ranked, f"{plural(len(ranked), 'video is', 'videos are')} shown."
    measures = {"CIDEr": ranked[0].cider, "confidence": ranked[-1].least_confidence}
    measure = next((name for name, value in measures.items() if value is not None), None)
    worst = int(most * SHARE_KEPT_FOR_THE_WORST) if measure else 0
    rest, spread = len(ranked) - worst, most - worst
    chosen = [ranked[number * rest // spread] for number in range(spread)] + ranked[rest:]
    which = f"the {worst} with the lowest {measure}, and {spread} evenly by rank from the others" if worst else "evenly"
    return chosen, f"{most:,} of {len(ranked):,} are shown, and searched: {which}. captions.csv has them all."


def _rank(card: Card) -> tuple[float, float, str]:
    return -(card.cider or 0), -(1 if card.least_confidence is None else card.least_confidence), card.id
