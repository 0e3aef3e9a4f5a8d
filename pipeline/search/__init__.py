"""Finding moments in a folder of captions, by their pictures and their words. Importing this loads nothing heavy."""

from dataclasses import dataclass

DEFAULT_MODEL = "google/siglip-base-patch16-224"
SEARCH_BY = ("both", "pictures", "words")
MOST_HITS = 1000
# By model, the cosine under which a picture is unlikely to show the query. benchmarks/search_floor.py sets it.
FLOORS = {DEFAULT_MODEL: 0.045}
# The same for a query that is a picture, whose cosines are far higher. benchmarks/picture_floor.py sets it.
PICTURE_FLOORS = {DEFAULT_MODEL: 0.8}


@dataclass(frozen=True)
class Hit:
    video: str  # its id
    timestamp: tuple[float, float] | None  # seconds on a player's clock; None where features have no times
    score: float  # higher is better, among the hits of one query
    sentence: str
    speech: str = ""  # what is said meanwhile
    is_weak: bool = False  # neither its pictures nor its words match well
    screen_text: str = ""
    camera: str = ""
    clock_time: str = ""  # of its start, in ISO 8601
    path: str | None = None  # of the video's file, or its address in a bucket. None if the file is gone
