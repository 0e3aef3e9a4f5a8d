"""One video's caption, whichever model wrote it."""

from dataclasses import dataclass, field
from typing import Self

from videoprose.models.insight import Stretch
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.inputs.video import Video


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

    @classmethod
    def from_record(cls, record: Record, video: Video, model: str) -> Self:
        stretches = tuple(map(tuple, record["stretches"]))
        said = (tuple(record["sentences"]), video.duration, None, stretches)
        return cls(video.id, *said, model, video.file, record["insight"], video.fingerprint)

    @property
    def text(self) -> str:
        return " ".join(self.sentences)

    @property
    def timestamps(self) -> list[tuple[float, float]] | None:
        """Each sentence's start and end in seconds, on a player's clock."""
        if (duration := self.duration) is None:
            return None
        stretches = self.stretches or [(0, 1)] * len(self.sentences)
        first, last = self.start, self.start + duration
        return [
            (round(first + start * duration, 3), min(round(first + end * duration, 3), last))
            for start, end in stretches
        ]
