"""One video's caption, whichever model wrote it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import count
from typing import Any, NamedTuple, Self

from videoprose.common.files import digest
from videoprose.extract.video import Cue
from videoprose.models.insight import Stretch
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.inputs.tables import MODEL_LABELLED
from videoprose.pipeline.inputs.video import Video, content_of

CORRECTED, CHECKED = "corrected by a person", "checked by a person"  # how a provenance starts, if not MODEL_LABELLED
OLDER = "; older: a later run failed on this video"  # and how that of an older caption ends

Span = tuple[float, float]


class Sentence(NamedTuple):
    text: str
    start: float  # seconds on a player's clock, or shares of a video whose duration is unknown
    end: float
    author: str = PERSON  # of its words; or a model's name
    confidence: float | None = None  # the model's
    checked: bool = False  # whether a person has found it right
    cells: tuple[tuple[str, str], ...] = ()  # in columns that a person added to the table, sorted
    key: str = ""  # stays the same through every edit

    @property
    def span(self) -> Span:
        return self.start, self.end

    @property
    def is_reviewed(self) -> bool:
        return self.checked or self.author == PERSON

    def keyed(self, clock: float, taken: Collection[str]) -> Self:
        """By its first words and times, so that it has the same key whenever it is written again."""
        said = self.text, round(self.start - clock, 3), round(self.end - clock, 3)
        keys = (digest([*said, number])[:8] for number in count())
        return self._replace(key=next(key for key in keys if key not in taken))

    def moved(self, seconds: float) -> Self:
        return self._replace(start=round(self.start + seconds, 3), end=round(self.end + seconds, 3))


@dataclass(frozen=True)
class Caption:
    id: str
    timed_sentences: tuple[Sentence, ...] = ()
    duration: float | None = None  # seconds; None where features have no times
    start: float = 0  # a player's clock at the first frame
    model: str = ""  # which wrote it
    file: str | None = None  # the video's path inside its folder
    fingerprint: str | None = None  # of the video's content, by which its corrections are kept
    speech: tuple[Cue, ...] | None = None  # what is said, on a player's clock
    language: str | None = None  # of the speech
    revision: int = 0  # how often people have changed it
    correction: str = ""  # its provenance, where their changes still show in its sentences
    older: bool = False  # it is kept from before a run that failed on the video
    failure: str | None = None  # why there are no sentences
    insight: str = field(default="{}", repr=False, compare=False)  # models/insight.py, as JSON: a tenth of the memory

    @classmethod
    def of(cls, video: Video, model: str, insight: str = "{}") -> Self:
        start = video.info.start if video.info else 0
        return cls(video.id, (), video.duration, start, model, video.file, video.fingerprint, insight=insight)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        frozen = {
            name: as_tuples(value) for name, value in record.items() if name in _STORED and name != "timed_sentences"
        }
        return cls(**frozen, timed_sentences=sentences_from(record.get("timed_sentences", ())))

    def record(self) -> Record:
        return {name: value for name, default in _STORED.items() if (value := getattr(self, name)) != default}

    def saying(
        self, texts: Sequence[str], stretches: Sequence[Stretch] = (), confidences: Sequence[float | None] = ()
    ) -> Self:
        """With its model's sentences. `stretches` are shares of the video, and equal ones if there are none."""
        keyed: dict[str, Sentence] = {}
        for at, text in enumerate(texts):
            shares = stretches[at] if stretches else (at / len(texts), (at + 1) / len(texts))
            start, end = (round(self.start + share * (self.duration or 1), 3) for share in shares)
            sentence = Sentence(text, start, end, self.model, confidences[at] if confidences else None)
            sentence = sentence.keyed(self.start, keyed)
            keyed[sentence.key] = sentence
        return replace(self, timed_sentences=tuple(keyed.values()))

    @property
    def version(self) -> str:
        return digest(self.record())[:12]

    @property
    def content(self) -> str:
        return content_of(self.fingerprint) if self.fingerprint else self.id

    @property
    def sentences(self) -> tuple[str, ...]:
        return tuple(each.text for each in self.timed_sentences)

    @property
    def text(self) -> str:
        return " ".join(self.sentences)

    @property
    def end(self) -> float:
        return self.start + (self.duration or 1)

    @property
    def timestamps(self) -> list[Span] | None:
        """Each sentence's start and end in seconds, on a player's clock. Rounding takes none past the video's end."""
        if self.duration is None:
            return None
        return [(start, self.end if 0 < end - self.end < 0.001 else end) for _, start, end, *_ in self.timed_sentences]

    @property
    def stretches(self) -> list[Stretch]:
        """The same, as shares of the video."""
        length = self.duration or 1
        return [((each.start - self.start) / length, (each.end - self.start) / length) for each in self.timed_sentences]

    @property
    def provenance(self) -> str:
        return (self.correction or f"{MODEL_LABELLED} by {self.model}") + OLDER * self.older

    def provenance_of(self, sentence: Sentence) -> str:
        if sentence.author == PERSON:
            return CORRECTED
        labelled = f"{CHECKED}; written" if sentence.checked else MODEL_LABELLED
        return f"{labelled} by {sentence.author}" + OLDER * self.older


_STORED = {each.name: each.default for each in fields(Caption) if each.name not in ("insight", "failure")}


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def sentences_from(records: Iterable[Sequence[Any]]) -> tuple[Sentence, ...]:
    return tuple(Sentence._make((*each[:6], as_tuples(each[6]), each[7])) for each in records)
