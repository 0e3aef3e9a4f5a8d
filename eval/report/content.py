"""What a report holds. A place in a video is a share of its length, from 0 to 1."""

import json
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

STRIP = [(number + 0.5) / 8 for number in range(8)]  # the places of the thumbnails on a card's timeline
OPEN_REFERENCES = 2  # a card folds the others away
EVEN_FRAMES = 4  # shared among a video's sentences, if its model was shown no frames of its own
LOW_CONFIDENCE = 0.5  # below this, a sentence is likelier to be wrong than right
ROUNDING = 1e-6  # of places

TripletWord = tuple[int, int, str]  # its start and end in the text, and "subject", "verb" or "object"
Stretch = Sequence[float]  # the places of a start and an end


class Piece(NamedTuple):
    """A word of a sentence, or the text between two words."""

    text: str
    is_unsupported: bool = False
    role: str = ""  # in the sentence's triplet


class Fact(NamedTuple):
    """An answer, a field or a count that is shown under a sentence."""

    name: str
    value: str
    probability: float | None = None  # of yes
    search_text: str = ""  # the words by which search finds it


@dataclass(frozen=True)
class Card:
    """One video."""

    id: str
    sentences: Sequence[tuple[str, Stretch]]
    duration: float | None = None
    references: Sequence[str] = ()
    cider: float | None = None
    insight_json: str = "{}"  # see models/insight.py; only those of the videos that are shown are parsed
    thumbnails: Mapping[float, str] = field(default_factory=dict)  # data URLs by place, for the timeline
    frames: Mapping[float, str] = field(default_factory=dict)  # larger ones, of the sentences and of SFG's picks
    confidences: Sequence[float | None] = ()  # the model's, in each sentence
    provenance: str = ""  # where a person has corrected it
    authors: Sequence[str] = ()  # of each sentence, likewise
    speech: Sequence[tuple[str, float]] = ()  # what is said, and the place where it starts
    screen_text: Sequence[tuple[str, float]] = ()  # likewise
    facts: Sequence[Sequence[Fact]] = ()  # of each sentence
    factuality: float | None = None
    unsupported: Sequence[Sequence[str]] = ()  # the words of each sentence that the references don't support
    paragraph: str = ""  # or a long video's summary; empty where it is just the sentences
    triplets: Mapping[str, Sequence[TripletWord]] = field(default_factory=dict)  # by the text that they are in
    file: str = ""
    start: float = 0  # a player's time at the first frame, in seconds
    camera: str = ""
    clock_times: Sequence[str] = ()  # the wall-clock time at which each sentence starts, if that is known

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
    def picks(self) -> list[float]:
        """The places of the frames that SFG's anchors picked last."""
        return [anchor["picks"][-1] for anchor in self.insight.get("anchors", ())]

    def frame_places(self, most_per_sentence: int | None = None) -> list[float]:
        """Return the places of the frames to show: those that the model saw for each sentence, or else even ones."""
        seen, places = sorted(self.insight.get("seen", ())), set(self.picks)
        even_count = 1 if seen else max(1, EVEN_FRAMES // max(1, len(self.sentences)))
        for _, stretch in self.sentences:
            own = _within(stretch, seen) or _evenly_spaced(stretch, even_count)
            places.update(_thinned(own, most_per_sentence))
        return sorted(places)

    def pictures_of(self, stretch: Stretch) -> list[tuple[float, str]]:
        """Return a sentence's frames with their places. One whose times were corrected may have only a thumbnail."""
        own = _within(stretch, self._sentence_frame_places)
        if own:
            return [(place, self.frames[place]) for place in own]
        others = {**self.thumbnails, **self.frames}
        return [(place, others[place]) for place in _thinned(_within(stretch, sorted(others)), 1)]

    @cached_property
    def _sentence_frame_places(self) -> list[float]:
        return sorted(self.frames.keys() - set(self.picks))


def _within(stretch: Stretch, ascending: Sequence[float]) -> list[float]:
    """Return the places inside a stretch. One on the boundary between two stretches belongs to the later."""
    start, end = stretch[0] - ROUNDING, stretch[1] - ROUNDING
    if stretch[1] >= 1 - ROUNDING or end <= start + ROUNDING:
        end += 2 * ROUNDING
    return list(ascending[bisect_left(ascending, start) : bisect_left(ascending, end)])


def _evenly_spaced(stretch: Stretch, count: int) -> list[float]:
    start, length = stretch[0], stretch[1] - stretch[0]
    return [round(min(1, max(0, start + length * (number + 0.5) / count)), 6) for number in range(count)]


def _thinned(places: Sequence[float], most: int | None) -> list[float]:
    if most is None or len(places) <= most:
        return list(places)
    return [places[int((number + 0.5) * len(places) / most)] for number in range(most)]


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
    sampling: str = ""  # tells which videos and frames are shown
