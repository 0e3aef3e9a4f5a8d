"""One video's caption, whichever model wrote it."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, Self

from videoprose.common.files import digest
from videoprose.common.spans import Cue, Span
from videoprose.models.insight import Stretch
from videoprose.models.objects.findings import VideoObjects
from videoprose.models.objects.tracking import TrackSummary
from videoprose.models.objects.zones import zones_digest
from videoprose.models.text.paragraphs import PAUSE_SECONDS, built_paragraph, plain_paragraph
from videoprose.models.text.visits import NOTHING_HAPPENS, visits_of, visits_paragraph
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.inputs.clock import ClockStart
from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.inputs.tables import CHECKED, CORRECTED, MODEL_LABELLED
from videoprose.pipeline.inputs.values import NO, REJECTED, YES, Value
from videoprose.pipeline.inputs.video import ScreenText, Segment, Shot, Video, content_of

OLDER = "; older: a later run failed on this video"  # ends the provenance of such a caption

AS_WRITTEN, BUILT, UNLINKED = "", "built", "counted"  # how sentences become a paragraph: see `Caption.paragraph`
# The tracks: the parts of a caption that a person can edit.
SENTENCES, SPEECH, SCREEN_TEXT, PARAGRAPH = "sentences", "speech", "screen_text", "paragraph"

QuestionResult = tuple[str, str, float | None]  # a question, its answer, and the probability of yes


class Sentence(NamedTuple):
    """Words for a span of a video. Cues of speech and of on-screen text are edited in this form too."""

    text: str
    start: float  # seconds on a player's clock, or shares of a video whose duration is unknown
    end: float
    author: str = PERSON  # of its words; or a model's name
    confidence: float | None = None  # the model's
    checked: bool = False  # whether a person has found it right
    cells: tuple[tuple[str, str], ...] = ()  # what a person typed under questions and in their own columns, sorted
    key: str = ""  # stays the same through every edit
    rejected: bool = False  # whether a person has found it wrong

    @classmethod
    def from_record(cls, record: Sequence[Any]) -> Self:
        return cls(*map(as_tuples, record))

    def record(self) -> tuple[Any, ...]:
        """Return it as it is stored. `rejected` is left off where it is false, which keeps versions' digests stable."""
        return tuple(self) if self.rejected else self[:-1]

    @property
    def span(self) -> Span:
        return self.start, self.end

    @property
    def cue(self) -> Cue:
        return self.text, self.start, self.end

    @property
    def review(self) -> str:
        """The value of its column `checked`."""
        if self.rejected:
            return REJECTED
        return YES if self.checked else NO

    @property
    def is_reviewed(self) -> bool:
        """Whether a person has written or confirmed it."""
        return not self.rejected and (self.checked or self.author == PERSON)

    def with_review(self, review: Value) -> Self:
        return self._replace(checked=review == YES, rejected=review == REJECTED)

    def with_key(self, clock: float, taken: Container[str]) -> Self:
        """Give it a key made from its words and times, so that it gets the same one whenever it is written again."""
        identity = self.text, round(self.start - clock, 3), round(self.end - clock, 3)
        keys = (digest([*identity, number])[:8] for number in count())
        return self._replace(key=next(key for key in keys if key not in taken))

    def shifted(self, seconds: float) -> Self:
        return self._replace(start=round(self.start + seconds, 3), end=round(self.end + seconds, 3))


class Observation(NamedTuple):
    """A segment's answers, measures and counts. They are kept by time, and hold for whichever sentences cover it."""

    start: float
    end: float
    answers: tuple[QuestionResult, ...] = ()
    measures: tuple[tuple[str, float | str], ...] = ()
    signature: str = ""  # by which duplicates are found. Only clips, of --shots or --segments, have one
    objects: tuple[tuple[str, float], ...] = ()  # how many of each group, and the seconds in each zone

    def record(self) -> tuple[Any, ...]:
        """Return it as it is stored. `objects` is left off where it is empty, which keeps versions' digests stable."""
        return tuple(self) if self.objects else self[:-1]


class Conflict(NamedTuple):
    """Two people's versions of one sentence or cue. Both stand until one is removed."""

    track: str
    first: Sentence
    second: Sentence


def _unstored(default: Any) -> Any:
    return field(default=default, repr=False, compare=False, metadata={"stored": False})


@dataclass(frozen=True)
class Caption:
    id: str
    timed_sentences: tuple[Sentence, ...] = ()  # without those that a person rejected
    duration: float | None = None  # seconds; None where features have no times
    start: float = 0  # a player's clock at the first frame
    model: str = ""  # which wrote it
    file: str | None = None  # the video's path inside its folder
    fingerprint: str | None = None  # of the video's file
    speech: tuple[Cue, ...] | None = None  # what is said, on a player's clock
    language: str | None = None  # of the speech
    screen_text: tuple[ScreenText, ...] | None = None
    observations: tuple[Observation, ...] = ()
    style: str = AS_WRITTEN
    object_tracks: tuple[TrackSummary, ...] | None = None  # of people, vehicles and animals, on a still camera
    zones_digest: str = ""  # of the zones, in shares of its picture, in which seconds were counted
    draft: tuple[str, str] | None = None  # a digest of the words that a model made a paragraph of, and that paragraph
    pictures: str = ""  # a digest of the video's pictures alone, which a remux doesn't change
    camera: str = ""  # the name of the one that recorded it
    clock_start: ClockStart | None = None  # when it was recorded, if its name or its metadata says
    older: bool = False  # it is kept from before a run that failed on the video
    failure: str | None = field(default=None, metadata={"stored": False})  # why there are no sentences
    insight: str = _unstored("{}")  # models/insight.py, as JSON, which takes a tenth of the memory
    version: str = _unstored("")  # its name in a folder's catalog
    # The rest come from people's edits: see `apply_edits`.
    revision: int = 0  # how often they have saved any
    correction: str = ""  # its provenance, where their edits show in its sentences
    written_paragraph: str = ""
    edited_tracks: Mapping[str, tuple[Sentence, ...]] | None = _unstored(None)  # with their keys and rejected rows
    conflicts: tuple[Conflict, ...] = _unstored(())
    left_over: frozenset[str] = _unstored(frozenset())  # the keys of rows for whose span the model has no sentence

    @classmethod
    def for_video(cls, video: Video, model: str, insight: str = "{}") -> Self:
        """Return a caption of this video that has no sentences yet."""
        start, pictures = (video.info.start, video.info.pictures) if video.info else (0, "")
        return cls(
            video.id,
            (),
            video.duration,
            start,
            model,
            video.file,
            video.fingerprint,
            pictures=pictures,
            insight=insight,
        )

    @classmethod
    def from_record(cls, record: Record) -> Self:
        values = {name: as_tuples(value) for name, value in record.items() if name in _STORED}
        for name, kind in _ROW_TYPES.items():
            if name in values:
                values[name] = tuple(kind(*each) for each in values[name])
        if "clock_start" in values:
            values["clock_start"] = ClockStart(*values["clock_start"])
        return cls(**values)

    def record(self) -> Record:
        """Return it as it is stored: the fields that are not at their defaults."""
        record = {name: getattr(self, name) for name, default in _STORED.items() if getattr(self, name) != default}
        if self.timed_sentences:
            record["timed_sentences"] = [each.record() for each in self.timed_sentences]
        if self.observations:
            record["observations"] = [each.record() for each in self.observations]
        return record

    def with_sentences(
        self, texts: Sequence[str], stretches: Sequence[Stretch] = (), confidences: Sequence[float | None] = ()
    ) -> Self:
        """Return it with its model's sentences. `stretches` are shares of the video; without any, equal ones."""
        by_key: dict[str, Sentence] = {}
        for at, text in enumerate(texts):
            shares = stretches[at] if stretches else (at / len(texts), (at + 1) / len(texts))
            start, end = map(self.clock, shares)
            sentence = Sentence(text, start, end, self.model, confidences[at] if confidences else None)
            sentence = sentence.with_key(self.start, by_key)
            by_key[sentence.key] = sentence
        return replace(self, timed_sentences=tuple(by_key.values()))

    def with_measures(self, shots: Sequence[Shot], spans: Sequence[Span] = ()) -> Self:
        """Return it with the measures of these shots. `spans` are what they were measured for, if not their own."""
        paired = zip(spans or map(self._span_of, shots), shots, strict=False)
        found = [Observation(*span, (), tuple(shot.measures.items()), shot.signature) for span, shot in paired]
        return self._with_observations(found, "measures", "signature") if found else self

    def with_answers(self, answers: Mapping[Segment, Sequence[QuestionResult]]) -> Self:
        """Return it with the model's answers for these segments, after any that it has."""
        found = []
        for segment, results in answers.items():
            span = self._span_of(segment)
            earlier = self._observation_by_span.get(span, Observation(*span)).answers
            found.append(Observation(*span, (*earlier, *results)))
        return self._with_observations(found, "answers") if found else self

    def with_objects(self, objects: VideoObjects, segments: Sequence[Span]) -> Self:
        """Return it with the video's tracks and these segments' counts. Their times are from the first frame."""
        found = [Observation(*self._on_clock(span), objects=tuple(objects.fields(span).items())) for span in segments]
        observed = self._with_observations(found, "objects")
        return replace(observed, object_tracks=objects.summaries(self.start), zones_digest=zones_digest(objects.zones))

    def with_draft(self, paragraph: str) -> Self:
        """Return it with the paragraph that a model wrote from its sentences."""
        return replace(self, draft=(self._words_digest, paragraph)) if paragraph else self

    def clock(self, share: float) -> float:
        """Convert a share of the video to seconds on a player's clock."""
        return round(self.start + share * (self.duration or 1), 3)

    def clock_time(self, seconds: float) -> datetime | None:
        """Convert seconds on a player's clock to the wall-clock time. It has an offset only if that is known."""
        return self.clock_start.after(seconds) if self.clock_start else None

    def clock_text(self, seconds: float) -> str:
        """Return `clock_time` in ISO 8601, to the second, or "" if there is none."""
        time = self.clock_time(seconds)
        return time.isoformat(timespec="seconds") if time else ""

    @property
    def rows(self) -> tuple[Sentence, ...]:
        """Its sentences as the table and the viewer list them: with the rejected ones."""
        return self.track(SENTENCES)

    def has_edited(self, track: str) -> bool:
        return track in (self.edited_tracks or ())

    def track(self, name: str) -> tuple[Sentence, ...]:
        """Return the rows of one of its tracks, each with its key."""
        if name == PARAGRAPH:
            author = PERSON if self.written_paragraph else self.model
            return (Sentence(self.paragraph, self.start, self.start, author, key=PARAGRAPH),)
        if self.edited_tracks and name in self.edited_tracks:
            return self.edited_tracks[name]
        if name == SENTENCES:
            return self.timed_sentences
        by_key: dict[str, Sentence] = {}
        for text, start, end, *_ in (self.speech if name == SPEECH else self.screen_text) or ():
            cue = Sentence(text, start, end, self.model).with_key(self.start, by_key)
            by_key[cue.key] = cue
        return tuple(by_key.values())

    def observed(self, sentence: Sentence, part: str) -> list[Observation]:
        """Return the observations of a sentence's span that have this `part`: "answers", "measures" or "objects".

        The one that overlaps it most comes first. Any other counts if half of it lies inside the sentence. There are
        none unless they cover half of the sentence, since they would tell mostly of other footage.
        """
        own = self._observation_by_span.get(sentence.span)
        if own and getattr(own, part):
            return [own]
        if part not in self._observed_parts:
            return []
        overlaps = [
            (overlap_seconds(each[:2], sentence.span), each) for each in self.observations if getattr(each, part)
        ]
        if 2 * sum(seconds for seconds, _ in overlaps if seconds > 0) < sentence.end - sentence.start:
            return []
        ranked = sorted((pair for pair in overlaps if pair[0] > 0), key=lambda pair: -pair[0])
        return [each for at, (seconds, each) in enumerate(ranked) if at == 0 or 2 * seconds >= each.end - each.start]

    @cached_property
    def questions(self) -> set[str]:
        """The questions that were asked of any of its segments."""
        return {question for each in self.observations for question, _, _ in each.answers}

    def is_clip(self, sentence: Sentence) -> bool:
        """Whether the sentence's span was cut by --shots or --segments."""
        observation = self._observation_by_span.get(sentence.span)
        return bool(observation and observation.signature)

    @cached_property
    def paragraph(self) -> str:
        """A person's if there is one. A model's draft holds until any of the words that it was made from change."""
        if self.written_paragraph:
            return self.written_paragraph
        if self.draft and self.draft[0] == self._words_digest:
            return self.draft[1]
        cues = [each.cue for each in self.timed_sentences]
        if self.is_told_from_tracks:
            if not (cues or self.observations):
                return NOTHING_HAPPENS
            return visits_paragraph(self.object_tracks or (), cues, (self.start, self.end))
        if self.style == BUILT:
            return built_paragraph(cues)
        return plain_paragraph(cues) if self.style == UNLINKED else self.text

    @property
    def is_told_from_tracks(self) -> bool:
        """Whether it is of a still camera at which someone comes or goes, or that has idle time."""
        if self.object_tracks is None or self.style != BUILT:
            return False
        described_seconds = sum(each.end - each.start for each in self.observations)
        has_idle_time = described_seconds < self.end - self.start - PAUSE_SECONDS
        return has_idle_time or bool(visits_of(self.object_tracks, (self.start, self.end)))

    @property
    def content(self) -> str:
        """A name for the video's bytes, or its id where it has none."""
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
        """Each sentence's start and end in seconds, on a player's clock."""
        return None if self.duration is None else [self.timestamp_of(each) for each in self.timed_sentences]

    def timestamp_of(self, sentence: Sentence) -> Span:
        """Return its span, with an end that rounding has taken past the video's put back."""
        return sentence.start, self.end if 0 < sentence.end - self.end < 0.001 else sentence.end

    @property
    def stretches(self) -> list[Stretch]:
        """Each sentence's start and end, as shares of the video."""
        length = self.duration or 1
        return [((each.start - self.start) / length, (each.end - self.start) / length) for each in self.timed_sentences]

    @property
    def provenance(self) -> str:
        return (self.correction or f"{MODEL_LABELLED} by {self.model}") + (OLDER if self.older else "")

    def provenance_of(self, sentence: Sentence) -> str:
        if sentence.author == PERSON:
            return CORRECTED
        labelled = f"{CHECKED}; written" if sentence.checked else MODEL_LABELLED
        return f"{labelled} by {sentence.author}" + (OLDER if self.older else "")

    @property
    def _words_digest(self) -> str:
        return digest([self.sentences, self.speech])

    @cached_property
    def _observation_by_span(self) -> dict[Span, Observation]:
        return {(each.start, each.end): each for each in self.observations}

    @cached_property
    def _observed_parts(self) -> set[str]:
        parts = ("answers", "measures", "objects")
        return {part for each in self.observations for part in parts if getattr(each, part)}

    def _span_of(self, segment: Segment | Shot) -> Span:
        return self._on_clock((segment.start, segment.end or 0))

    def _on_clock(self, span: Span) -> Span:
        start, end = (round(time / (self.duration or 1), 9) for time in span)
        return self.clock(start), self.clock(end)

    def _with_observations(self, found: Iterable[Observation], *names: str) -> Self:
        """Add these observations. Where a span has one already, only the fields in `names` are replaced."""
        by_span = dict(self._observation_by_span)
        for new in found:
            span = new.start, new.end
            by_span[span] = by_span.get(span, new)._replace(**{name: getattr(new, name) for name in names})
        return replace(self, observations=tuple(by_span[span] for span in sorted(by_span)))


_ROW_TYPES = {
    "timed_sentences": Sentence,
    "screen_text": ScreenText,
    "observations": Observation,
    "object_tracks": TrackSummary,
}
_STORED = {each.name: each.default for each in fields(Caption) if each.metadata.get("stored", True)}


def overlap_seconds(first: Span, second: Span) -> float:
    """Return how long two spans overlap. Below 0, it is the gap between them."""
    return min(first[1], second[1]) - max(first[0], second[0])


def as_tuples(value: Any) -> Any:
    """Turn the lists of parsed JSON into tuples, at any depth."""
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value
