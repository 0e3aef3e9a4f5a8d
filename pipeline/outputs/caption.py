"""One video's caption, whichever model wrote it."""

from dataclasses import dataclass, field
from typing import Self

from videoprose.models.insight import Insight, Stretch
from videoprose.pipeline.journal import Record


@dataclass(frozen=True)
class Caption:
    id: str
    sentences: tuple[str, ...] = ()
    duration: float | None = None  # seconds; None where features have no times
    failure: str | None = None  # why there are no sentences
    stretches: tuple[Stretch, ...] = ()  # each sentence's start and end, as shares of the video
    model: str = ""  # which wrote it
    insight: Insight = field(default_factory=Insight, repr=False, compare=False)

    @classmethod
    def from_record(cls, record: Record, video: str, duration: float | None, model: str) -> Self:
        stretches = tuple(map(tuple, record["stretches"]))
        return cls(video, tuple(record["sentences"]), duration, None, stretches, model, record["insight"])

    @property
    def text(self) -> str:
        return " ".join(self.sentences)

    @property
    def timestamps(self) -> list[tuple[float, float]] | None:
        """Each sentence's start and end in seconds."""
        if (duration := self.duration) is None:
            return None
        stretches = self.stretches or [(0, 1)] * len(self.sentences)
        return [(round(start * duration, 3), min(round(end * duration, 3), duration)) for start, end in stretches]
