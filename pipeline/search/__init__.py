"""Finding moments in a folder of captions, by their pictures and their words. Importing this loads nothing heavy."""

from dataclasses import dataclass

DEFAULT_MODEL = "google/siglip-base-patch16-224"
SEARCH_BY = ("both", "pictures", "words")
MOST_HITS = 1000


@dataclass(frozen=True)
class Hit:
    video: str  # its id
    timestamp: tuple[float, float] | None  # seconds on a player's clock; None where features have no times
    score: float  # higher is better, among the hits of one query
    sentence: str
    speech: str = ""  # what is said meanwhile
