"""What a captioner can tell of how it came to a caption. It is plain JSON, and importing this loads no torch.

VideoRegistry in a video are shares of its length, from 0 to 1, since imported features have no times.
"""

from typing import Any, TypedDict

Stretch = tuple[float, float]

GROUPS_PER_WORD = 2


class Anchor(TypedDict):
    start: float  # the frame that it started from
    picks: list[float]  # the frame that it absorbed in each block


class SemanticGroup(TypedDict):
    """Weights are whole percentages."""

    weight: int  # in the decoder's attention
    words: list[int]  # of each word so far in its phrase
    frames: list[int]  # of each frame


class WordChoice(TypedDict):
    word: str
    groups: list[SemanticGroup]  # the heaviest few


def word_choice(word: str, *columns: list[Any]) -> WordChoice:
    """`columns` are the weights, the words and the frames of all the groups."""
    heaviest = sorted(zip(*columns, strict=True), reverse=True)[:GROUPS_PER_WORD]
    groups = [SemanticGroup(weight=weight, words=words, frames=frames) for weight, words, frames in heaviest]
    return WordChoice(word=word, groups=groups)


class Insight(TypedDict, total=False):
    rows: int  # that the model was given
    kept: list[float]  # SFG: the frames left after clip-level grouping
    anchors: list[Anchor]  # SFG
    steps: list[WordChoice]  # SGN
    seen: list[float]  # a pretrained model: the frames that it was shown
