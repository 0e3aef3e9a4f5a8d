"""Where a long video turns to something else, and what to call each part. All the words are the video's own."""

import textwrap
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from videoprose.common.spans import Cue, Span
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
RARE_SHARE = 0.05  # a word is rare if at most this share of the sentences has it
MOST_UNUSUAL = 3  # sentences, which get chapters of their own


class Chapter(NamedTuple):
    title: str
    start: float
    end: float


def chapters(
    span: Span,
    sentences: Sequence[Cue],
    speech: Sequence[Cue],
    texts: Sequence[Cue],
    cards: Sequence[Cue],
) -> list[Chapter]:
    """Divide a video at its title `cards` if it has some, and otherwise where its words change.

    `texts` are those on screen. Without cards, each unusual sentence starts a chapter and names it.
    """
    if not 2 <= len(cards) <= MOST_TITLE_CARDS * max(1, (span[1] - span[0]) / 3600):
        cards = []
    events = [] if cards else unusual(sentences)
    turns = [start for _, start, _ in cards] or _turns(span, sentences, [*sentences, *speech, *texts])
    starts = _starts(span, turns, events)
    found: list[Chapter] = []
    for start, end in zip(starts, [*starts[1:], span[1]], strict=True):
        opening = _within(cards, start, start + SHORTEST_SECONDS)
        slides = [text for text in _within(texts, start, end) if text.count("\n") > 1]  # and not signs
        if opening or slides:
            words = (opening or slides)[0].partition("\n")[0]
        else:
            words = typical(
                _within(events, start, end) or _within(sentences, start, end) or _within(speech, start, end)
            )
            words = words.removesuffix(".")
        title = textwrap.shorten(words, TITLE_CHARACTERS, placeholder="…").strip("…") or words[:TITLE_CHARACTERS]
        if found and title in ("", found[-1].title):
            found[-1] = found[-1]._replace(end=end)
        elif title:
            found.append(Chapter(title, start if found else span[0], end))
    return found


def gist(parts: Sequence[Chapter], cues: Sequence[Cue], first: Sequence[Cue] = ()) -> list[Cue]:
    """Choose a summary's cues: those to take `first`, and then the typical one of each of the longest chapters."""
    longest_first = sorted(parts, key=lambda each: each.start - each.end)
    typical_cues = [(typical(_within(cues, start, end)), start, start) for _, start, end in longest_first]
    chosen: dict[str, Cue] = {}
    for cue in [*first, *typical_cues]:
        if cue[0] and len(" ".join([*chosen, cue[0]]).split()) <= SUMMARY_WORDS:
            chosen.setdefault(cue[0], cue)
    return sorted(chosen.values(), key=lambda cue: cue[1])


def unusual(sentences: Sequence[Cue]) -> list[Cue]:
    """Return the sentences that break a routine, the strangest first: those with over twice the usual rare words."""
    stems = [content_stems(text) for text, _, _ in sentences]
    uses = Counter(stem for each in stems for stem in each)
    most_uses = max(1, RARE_SHARE * len(sentences))
    rare = [{stem for stem in each if uses[stem] <= most_uses} for each in stems]
    usual = median(map(len, rare)) if rare else 0
    found: list[Cue] = []
    mentioned: set[str] = set()
    for sentence, words in sorted(zip(sentences, rare, strict=True), key=lambda pair: -len(pair[1])):
        if len(words - mentioned) > 2 * usual and len(found) < MOST_UNUSUAL:
            found.append(sentence)
            mentioned |= words
    return found


def typical(texts: Sequence[str]) -> str:
    """Return the text whose words the others share most."""
    stems = list(map(content_stems, texts))
    uses = Counter(stem for each in stems for stem in each)
    scores = [sum(uses[stem] - 1 for stem in each) / (len(each) + 2) for each in stems]
    return texts[scores.index(max(scores))] if texts else ""


def _starts(span: Span, turns: Sequence[float], events: Sequence[Cue]) -> list[float]:
    """Return the chapters' starts. Of two that are too near to each other, an unusual event's is kept."""
    latest = span[1] - SHORTEST_SECONDS
    event_starts = [min(start, latest) for _, start, _ in events]
    event_ends = [max(end, start + SHORTEST_SECONDS) for _, start, end in events]
    starts = [span[0]]
    for start in [*event_starts, *event_ends, *turns]:
        if start <= latest and all(abs(start - other) >= SHORTEST_SECONDS for other in starts):
            starts.append(start)
    return sorted(starts)


def _turns(span: Span, sentences: Sequence[Cue], cues: Sequence[Cue]) -> list[float]:
    """Return the starts of the sentences at which the words of the `cues` change most."""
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
