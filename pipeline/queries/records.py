"""The records that other programs are given. A field's docstring is its description in their schemas."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, field_validator

from videoprose.common.files import digest, encoded
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.facts import corrected_answers, objects_of

Review = Literal["unreviewed", "confirmed", "rejected"]


class Record(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, json_schema_serialization_defaults_required=True)

    @field_validator("*", mode="before")
    @classmethod
    def _as_unicode(cls, value: Any) -> Any:
        return as_unicode(value)


class Page(Record):
    total: int
    """How many there are in all, on this page and the others."""
    next_offset: int | None
    """The `offset` of the next page, or null on the last."""


class Answer(Record):
    answer: str
    """Such as yes, no or a number. `unsure` means that the model could not tell, and is neither yes nor no."""
    probability: float | None
    """Of yes. It is null for other kinds of question, and for an answer that a person typed."""


class TimedText(Record):
    text: str
    """The words."""
    start: float | None
    """Seconds on a player's clock. It is null for features that have no times."""
    end: float | None
    """Seconds on a player's clock."""
    clock_time: str | None
    """The wall-clock time of `start` in ISO 8601, with an offset only if that is known. null without a source."""

    @classmethod
    def from_cue(cls, caption: Caption, text: str, start: float, end: float) -> "TimedText":
        return TimedText(text=text, start=start, end=end, clock_time=caption.clock_text(start) or None)


class Event(TimedText):
    """A sentence about a span of a video."""

    video: str
    """The video's id."""
    camera: str | None
    """The name of the camera that recorded it."""
    review: Review
    """`unreviewed` is a model's, and may be wrong. A person wrote or checked one that is `confirmed`."""
    confidence: float | None
    """The model's, from 0 to 1. It ranks sentences for review, and is not the chance that one is true."""
    answers: dict[str, Answer]
    """By question."""
    objects: dict[str, float]
    """The most people, vehicles and animals in view at once, and seconds in zones. Don't add them up over events."""
    in_conflict: bool
    """Whether two people corrected it differently, so that both of their versions are listed."""

    @classmethod
    def of(cls, caption: Caption, sentence: Sentence, **others: Any) -> Self:
        start, end = (None, None) if caption.duration is None else caption.timestamp_of(sentence)
        answers = corrected_answers(caption, sentence)
        return cls(
            text=sentence.text,
            start=start,
            end=end,
            clock_time=caption.clock_text(sentence.start) or None,
            video=caption.id,
            camera=caption.camera or None,
            review=review_of(sentence),
            confidence=sentence.confidence,
            answers={name: Answer(answer=each.text, probability=each.probability) for name, each in answers.items()},
            objects=objects_of(caption, sentence),
            in_conflict=any(sentence.key in (each.first.key, each.second.key) for each in caption.conflicts),
            **others,
        )


class EditableSentence(Event):
    """A sentence about a span of a video, with what a correction must name."""

    key: str
    """Its name within the video, which stays the same through every correction."""
    version: str
    """Changes with every correction. Send it back with yours, so that nobody else's is overwritten."""

    @classmethod
    def of(cls, caption: Caption, sentence: Sentence, **others: Any) -> Self:
        return super().of(caption, sentence, key=sentence.key, version=version_of(sentence), **others)


class VideoRecord(Record):
    video: str
    """Its id."""
    camera: str | None
    """The name of the camera that recorded it."""
    duration: float | None
    """In seconds. It is null for features that have no times."""
    clock_time: str | None
    """When the recording starts, in ISO 8601, with an offset only if that is known. null without a source."""
    clock_source: str | None
    """Where that time came from, and any reason to doubt it."""
    provenance: str
    """Which model wrote its sentences, and whether a person has corrected them."""

    @classmethod
    def of(cls, caption: Caption, **others: Any) -> Self:
        start = caption.clock_start
        return cls(
            video=caption.id,
            camera=caption.camera or None,
            duration=caption.duration,
            clock_time=start.time if start else None,
            clock_source=start.described_source if start else None,
            provenance=caption.provenance,
            **others,
        )


class VideoPage(Page):
    videos: list[VideoRecord]
    """In the order of their ids."""


class SearchHit(Record):
    video: str
    """The video's id."""
    path: str | None
    """Where its file is. null if that is gone."""
    camera: str | None
    """The name of the camera that recorded it."""
    start: float | None
    """Seconds on a player's clock. It is null for features that have no times."""
    end: float | None
    """Seconds on a player's clock."""
    clock_time: str | None
    """The wall-clock time of `start`, in ISO 8601. null without a source."""
    text: str | None
    """The moment's sentence. It is null if a person rejected that, and the moment was found by something else."""
    speech: str | None
    """What is said meanwhile."""
    screen_text: str | None
    """What is written on the screen."""
    score: float
    """Higher is better. Scores compare only within one search."""
    weak: bool
    """Whether neither its pictures nor its words match well, so that it probably shows something else."""
    missing_words: list[str]
    """The words of the query that its sentence, speech and on-screen text all lack."""


class SearchResults(Page):
    hits: list[SearchHit]
    """The best first. A hit may match only in part, so `total` is no count of what was looked for."""
    searched_pictures: bool
    """Whether what is seen was searched, as well as what is written and said."""
    notes: list[str]
    """What the search left out."""


def as_unicode(value: Any) -> Any:
    """Escape the bytes of a file name that isn't UTF-8, as the folder's own JSON does."""
    if isinstance(value, str):
        return encoded(value).decode()
    if isinstance(value, list):
        return [as_unicode(each) for each in value]
    if isinstance(value, dict):
        return {as_unicode(name): as_unicode(each) for name, each in value.items()}
    return value


def review_of(sentence: Sentence) -> Review:
    if sentence.rejected:
        return "rejected"
    return "confirmed" if sentence.is_reviewed else "unreviewed"


def version_of(sentence: Sentence) -> str:
    return digest([sentence.text, float(sentence.start), float(sentence.end), sentence.review, sentence.cells])


def next_offset(total: int, offset: int, limit: int) -> int | None:
    return offset + limit if offset + limit < total else None
