"""What a captioner looked at to write a caption, as plain JSON for the report. Importing this loads no torch.

Positions in a video are fractions of its length, from 0 to 1, since imported features have no times.
"""

from typing import TypedDict

Stretch = tuple[float, float]

GROUPS_PER_WORD = 2


class Anchor(TypedDict):
    start: float  # the frame that it started from
    picks: list[float]  # the frame that it picked in each block


class SemanticGroup(TypedDict):
    """Weights are whole percentages."""

    weight: int  # in the decoder's attention
    words: list[int]  # of each word so far in its phrase
    frames: list[int]  # of each frame


class WordChoice(TypedDict):
    word: str
    groups: list[SemanticGroup]  # the heaviest few


def word_choice(word: str, weights: list[int], words: list[list[int]], frames: list[list[int]]) -> WordChoice:
    """Keep the heaviest of the semantic groups behind a word. The three lists have an entry for each group."""
    heaviest = sorted(zip(weights, words, frames, strict=True), reverse=True)[:GROUPS_PER_WORD]
    groups = [SemanticGroup(weight=group[0], words=group[1], frames=group[2]) for group in heaviest]
    return WordChoice(word=word, groups=groups)


class Insight(TypedDict, total=False):
    rows: int  # how many frames the model was given
    kept: list[float]  # SFG: the frames left after clip-level grouping
    anchors: list[Anchor]  # SFG
    steps: list[WordChoice]  # SGN
    seen: list[float]  # a pretrained model: the frames that it was shown
