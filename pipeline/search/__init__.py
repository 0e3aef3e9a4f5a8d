"""Finding moments in a folder of captions, by their pictures and their words. Importing this loads nothing heavy."""

from dataclasses import dataclass

DEFAULT_MODEL = "google/siglip-base-patch16-224"
SEARCH_BY = ("both", "pictures", "words")
MOST_HITS = 1000
# By model, the cosine under which a picture is unlikely to show the query. benchmarks/search_floor.py sets it.
FLOORS = {DEFAULT_MODEL: 0.045}


@dataclass(frozen=True)
class Hit:
    video: str  # its id
    timestamp: tuple[float, float] | None  # seconds on a player's clock; None where features have no times
    score: float  # higher is better, among the hits of one query
    sentence: str
    speech: str = ""  # what is said meanwhile
    is_weak: bool = False  # neither its pictures nor its words match well
    screen_text: str = ""
