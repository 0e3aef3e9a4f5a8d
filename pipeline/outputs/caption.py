"""One video's caption, whichever model wrote it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, Self

from videoprose.common.files import digest
from videoprose.extract.video import Cue
from videoprose.models.insight import Stretch
from videoprose.models.text.paragraphs import PAUSE_SECONDS, Event, built_paragraph, counted_paragraph
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.inputs.tables import CHECKED, CORRECTED, MODEL_LABELLED
from videoprose.pipeline.inputs.values import REJECTED
from videoprose.pipeline.inputs.video import ScreenText, Segment, Shot, Video, content_of

OLDER = "; older: a later run failed on this video"  # and how that of an older caption ends

AS_WRITTEN, BUILT, COUNTED = "", "built", "counted"  # how sentences become a paragraph: see `Caption.paragraph`

Span = tuple[float, float]
Answer = tuple[str, str, float | None]  # a question, its answer, and the probability of yes


class Sentence(NamedTuple):
    text: str
    start: float  # seconds on a player's clock, or shares of a video whose duration is unknown
    end: float
    author: str = PERSON  # of its words; or a model's name
    confidence: float | None = None  # the model's
    checked: bool = False  # whether a person has found it right
    cells: tuple[tuple[str, str], ...] = ()  # in columns that a person added to the table, sorted
    key: str = ""  # stays the same through every edit

    @classmethod
    def from_record(cls, record: Sequence[Any]) -> Self:
        return cls._make(map(as_tuples, record))

    @property
    def rejected(self) -> bool:
        return ("checked", REJECTED) in self.cells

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


class Observation(NamedTuple):
    """Of a segment. It is kept by time, so that it holds for whichever sentences people make of that stretch."""

    start: float
    end: float
    answers: tuple[Answer, ...] = ()
    measures: tuple[tuple[str, float | str], ...] = ()
    signature: str = ""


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
    screen_text: tuple[ScreenText, ...] | None = None
    observations: tuple[Observation, ...] = ()
    style: str = AS_WRITTEN
    unbroken: tuple[float, ...] = ()  # the times at which one sentence gives way to the next inside a shot
    draft: tuple[str, str] | None = None  # a digest of the words that a model made a paragraph of, and that paragraph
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
        for name, kind in (("screen_text", ScreenText), ("observations", Observation)):
            frozen |= {name: tuple(kind(*each) for each in frozen[name])} if name in frozen else {}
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
            start, end = map(self.clock, shares)
            sentence = Sentence(text, start, end, self.model, confidences[at] if confidences else None)
            sentence = sentence.keyed(self.start, keyed)
            keyed[sentence.key] = sentence
        return replace(self, timed_sentences=tuple(keyed.values()))

    def measured(self, shots: Sequence[Shot], spans: Sequence[Span] = ()) -> Self:
        """`spans` are those that the shots were measured for, unless they are the shots' own."""
        paired = zip(spans or map(self._span_of, shots), shots, strict=False)
        found = [Observation(*span, (), tuple(each.measures.items()), each.signature) for span, each in paired]
        return self._observing(found, "measures", "signature") if found else self

    def answered(self, answers: Mapping[Segment, Sequence[Answer]]) -> Self:
        found = [Observation(*self._span_of(segment), tuple(some)) for segment, some in answers.items()]
        return self._observing(found, "answers") if found else self

    def drafted(self, paragraph: str) -> Self:
        return replace(self, draft=(self._drafted_from, paragraph)) if paragraph else self

    def clock(self, share: float) -> float:
        return round(self.start + share * (self.duration or 1), 3)

    def observed(self, sentence: Sentence, part: str) -> list[Observation]:
        """Those of its stretch that have this `part`, the most shared first."""
        if (own := self._by_span.get(sentence.span)) and getattr(own, part):
            return [own]
        having = (each for each in self.observations if getattr(each, part)) if part in self._parts else ()
        shared = ((min(each.end, sentence.end) - max(each.start, sentence.start), each) for each in having)
        ranked = sorted(((seconds, each) for seconds, each in shared if seconds > 0), key=lambda pair: -pair[0])
        return [each for at, (seconds, each) in enumerate(ranked) if not at or 2 * seconds >= each.end - each.start]

    @property
    def paragraph(self) -> str:
        """A model's draft holds until a person changes any of the words that it was made from."""
        if self.draft and self.draft[0] == self._drafted_from:
            return self.draft[1]
        if self.style != BUILT:
            return counted_paragraph(self.sentences) if self.style == COUNTED else self.text
        ends = (self.end, *(each.end for each in self.timed_sentences))
        return built_paragraph(
            [
                Event(
                    each.text,
                    each.start == end and end in self.unbroken,
                    each.start > end + PAUSE_SECONDS,
                    each.is_reviewed,
                )
                for each, end in zip(self.timed_sentences, ends, strict=False)
            ]
        )

    @property
    def is_measured(self) -> bool:
        return all(each.span in self._by_span and self._by_span[each.span].measures for each in self.timed_sentences)

    @property
    def _drafted_from(self) -> str:
        return digest([self.sentences, self.speech])

    @cached_property
    def _by_span(self) -> dict[Span, Observation]:
        return {(each.start, each.end): each for each in self.observations}

    @cached_property
    def _parts(self) -> set[str]:
        return {part for each in self.observations for part in ("answers", "measures") if getattr(each, part)}

    def _span_of(self, segment: Segment | Shot) -> Span:
        start, end = (round(time / (self.duration or 1), 9) for time in (segment.start, segment.end or 0))
        return self.clock(start), self.clock(end)

    def _observing(self, found: Iterable[Observation], *names: str) -> Self:
        by_span = dict(self._by_span)
        for new in found:
            span = new.start, new.end
            by_span[span] = by_span.get(span, new)._replace(**{name: getattr(new, name) for name in names})
        return replace(self, observations=tuple(by_span[span] for span in sorted(by_span)))

    @property
    def version(self) -> str:
        return digest(self.record())[:12]

    @property
    def content(self) -> str:
        return content_of(self.fingerprint) if self.fingerprint else self.id

    @property
    def rows(self) -> tuple[Sentence, ...]:
        return self.timed_sentences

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
