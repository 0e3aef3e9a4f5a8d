"""One video's caption, whichever model wrote it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from videoprose.models.insight import Stretch
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.inputs.tables import MODEL_LABELLED
from videoprose.pipeline.inputs.video import Video

CORRECTED = "corrected by a person"  # how the provenance of a corrected caption starts
OLDER = "; older: a later run failed on this video"  # and how that of an older one ends


class Sentence(NamedTuple):
    text: str
    start: float  # seconds on a player's clock, or shares of a video whose duration is unknown
    end: float
    author: str = PERSON  # or a model's name


@dataclass(frozen=True)
class Caption:
    id: str
    sentences: tuple[str, ...] = ()
    duration: float | None = None  # seconds; None where features have no times
    failure: str | None = None  # why there are no sentences
    stretches: tuple[Stretch, ...] = ()  # each sentence's start and end, as shares of the video
    model: str = ""  # which wrote it
    file: str | None = None  # the video's path inside its folder
    insight: str = field(default="{}", repr=False, compare=False)  # models/insight.py, as JSON: a tenth of the memory
    fingerprint: str | None = None  # of the video's content, by which its corrections are kept
    confidences: tuple[float | None, ...] = ()  # the model's, in each sentence
    start: float = 0  # a player's clock at the first frame
    speech: tuple[tuple[str, float, float], ...] | None = None  # what is said, with start and end on a player's clock
    language: str | None = None  # of the speech
    authors: tuple[str, ...] = ()  # of each sentence, once a person has corrected any
    correction: str = ""  # what its provenance then says
    columns: tuple[tuple[str, str], ...] = ()  # its cells in columns that a person added to the table
    older: bool = field(default=False, repr=False)  # it is kept from before a run that failed on the video

    @classmethod
    def from_record(cls, record: Record, video: Video, model: str) -> Self:
        stretches = tuple(map(tuple, record["stretches"]))
        said = (tuple(record["sentences"]), video.duration, None, stretches)
        return cls(
            video.id,
            *said,
            model,
            video.file,
            record["insight"],
            video.fingerprint,
            start=video.info.start if video.info else 0,
        )

    @property
    def text(self) -> str:
        return " ".join(self.sentences)

    @property
    def provenance(self) -> str:
        return (self.correction or f"{MODEL_LABELLED} by {self.model}") + OLDER * self.older

    @property
    def timestamps(self) -> list[tuple[float, float]] | None:
        """Each sentence's start and end in seconds, on a player's clock."""
        if self.duration is None:
            return None
        last = self.start + self.duration  # which rounding must not pass, though a person's sentence may
        return [
            (each.start, each.end if each.author == PERSON else min(each.end, last)) for each in self.timed_sentences
        ]

    @property
    def timed_sentences(self) -> list[Sentence]:
        count, length = len(self.sentences), self.duration or 1
        said = zip(
            self.sentences, self.stretches or [(0, 1)] * count, self.authors or [self.model] * count, strict=True
        )
        return [
            Sentence(text, round(self.start + start * length, 3), round(self.start + end * length, 3), author)
            for text, (start, end), author in said
        ]

    def with_sentences(self, sentences: Sequence[Sentence]) -> Self:
        """Those that it has already keep their confidence."""
        length, known = self.duration or 1, dict(zip(self.timed_sentences, self.confidences, strict=False))
        return replace(
            self,
            sentences=tuple(each.text for each in sentences),
            stretches=tuple(
                ((each.start - self.start) / length, (each.end - self.start) / length) for each in sentences
            ),
            confidences=tuple(map(known.get, sentences)) if known else (),
            authors=tuple(each.author for each in sentences),
        )
