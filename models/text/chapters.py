"""Where a long video turns to something else, and what to call each part. All the words are the video's own."""

import textwrap
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from videoprose.models.scenes import Scenes
from videoprose.models.text.prose import content_stems

LONG_SECONDS = 600  # a shorter video needs none
# An hour then comes to about 180 words, which is a minute's reading.
MINUTES_PER_CHAPTER, FEWEST, MOST = 4, 3, 12
TITLE_CHARACTERS, SUMMARY_WORDS = 60, 60
TURN_PRICE = 1.5  # in cohesion. To part sentences that have nothing in common gains 1
SHORTEST_SECONDS = 10  # video sites take no shorter chapter
MOST_TITLE_CARDS = 30  # an hour. More are a style, and no structure
MOST_PLACES, MOST_WORDS = 240, 2000  # that are weighed

Cue = tuple[str, float, float]


class Chapter(NamedTuple):
    title: str
    start: float
    end: float


def chapters(
    span: tuple[float, float],
    sentences: Sequence[Cue],
    speech: Sequence[Cue],
    texts: Sequence[Cue],
    cards: Sequence[Cue],
) -> list[Chapter]:
    """At its title `cards` if it has some, and otherwise where the words of the rest change. `texts` are on screen."""
    if not 2 <= len(cards) <= MOST_TITLE_CARDS * max(1, (span[1] - span[0]) / 3600):
        cards = []
    starts = [span[0]]
    for start in [start for _, start, _ in cards] or _turns(span, sentences, [*sentences, *speech, *texts]):
        if starts[-1] + SHORTEST_SECONDS <= start <= span[1] - SHORTEST_SECONDS:
            starts.append(start)
    found: list[Chapter] = []
    for start, end in zip(starts, [*starts[1:], span[1]], strict=True):
        opening = _within(cards, start, start + SHORTEST_SECONDS)
        pages = [text for text in _within(texts, start, end) if text.count("\n") > 1]  # slides, and not signs
        words = next((each.partition("\n")[0] for each in opening or pages), None)
        words = words or typical(_within(sentences, start, end) or _within(speech, start, end)).removesuffix(".")
        title = textwrap.shorten(words, TITLE_CHARACTERS, placeholder="…").strip("…") or words[:TITLE_CHARACTERS]
        if found and title in ("", found[-1].title):
            found[-1] = found[-1]._replace(end=end)
        elif title:
            found.append(Chapter(title, start if found else span[0], end))
    return found


def gist(parts: Sequence[Chapter], cues: Sequence[Cue]) -> list[str]:
    """The typical cue of each of the longest chapters, in order, as far as a summary has room."""
    chosen: dict[str, float] = {}
    for _, start, end in sorted(parts, key=lambda each: each.start - each.end):
        text = typical(_within(cues, start, end))
        if text and len(" ".join([*chosen, text]).split()) <= SUMMARY_WORDS:
            chosen.setdefault(text, start)
    return sorted(chosen, key=chosen.__getitem__)


def typical(texts: Sequence[str]) -> str:
    """The one whose words the others share most."""
    stems = list(map(content_stems, texts))
    uses = Counter(stem for each in stems for stem in each)
    merits = [sum(uses[stem] - 1 for stem in each) / (len(each) + 2) for each in stems]
    return texts[merits.index(max(merits))] if texts else ""


def _turns(span: tuple[float, float], sentences: Sequence[Cue], cues: Sequence[Cue]) -> list[float]:
    places = sorted({start for _, start, _ in sentences})
    places = places[:: -(-len(places) // MOST_PLACES) or 1]
    count = min(max(round((span[1] - span[0]) / 60 / MINUTES_PER_CHAPTER), FEWEST), MOST)
    if len(places) <= count:
        return places[1:]
    stems: list[set[str]] = [set() for _ in places]
    for text, start, end in cues:
        stems[max(0, bisect_right(places, (start + end) / 2) - 1)] |= content_stems(text)
    uses = Counter(stem for each in stems for stem in sorted(each)).most_common(MOST_WORDS)
    rows = np.array([[np.log(len(places) / count) * (stem in each) for stem, count in uses] for each in stems])
    scenes = Scenes(rows.astype(np.float32))
    (natural,) = scenes.natural_counts((TURN_PRICE,), count)
    return [places[edge] for edge in scenes.edges(max(natural, count // 2, FEWEST))[1:-1]]


def _within(cues: Sequence[Cue], start: float, end: float) -> list[str]:
    return [text for text, first, _ in cues if start <= first < end]
