"""Negative videos for SGN's contrastive attention loss."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

MOST_CACHED_CANDIDATES = 20_000_000  # 160 MB


class NegativeSampler:
    """Draws videos whose captions share no word with the given text, or else as few words as any video's do."""

    def __init__(self, captions: Iterable[tuple[int, Iterable[int]]], video_count: int, stopwords: set[int]) -> None:
        """`captions` are pairs of a video's number and the words of one of its captions."""
        self._words_of: dict[int, set[int]] = defaultdict(set)
        for video, words in captions:
            self._words_of[video] |= set(words) - stopwords
        videos_with: dict[int, list[int]] = defaultdict(list)
        for video, words in self._words_of.items():
            for word in words:
                videos_with[word].append(video)
        self._videos_with = {word: np.array(videos) for word, videos in videos_with.items()}
        self._video_count = video_count
        self._candidates_of: dict[int, NDArray[np.intp]] = {}
        self._cached = 0

    def draw(self, video: int, words: Iterable[int] | None, rng: np.random.Generator) -> int:
        """Draw a negative for `video` that avoids `words`, or with None, the words of all of that video's captions."""
        candidates = self._for_video(video) if words is None else self._candidates(video, words)
        return int(rng.choice(candidates))

    def _for_video(self, video: int) -> NDArray[np.intp]:
        if video in self._candidates_of:
            return self._candidates_of[video]
        candidates = self._candidates(video, self._words_of[video])
        if self._cached < MOST_CACHED_CANDIDATES:
            self._candidates_of[video] = candidates
            self._cached += len(candidates)
        return candidates

    def _candidates(self, video: int, words: Iterable[int]) -> NDArray[np.intp]:
        overlap = np.zeros(self._video_count, np.int32)
        for word in self._videos_with.keys() & words:
            overlap[self._videos_with[word]] += 1
        overlap[video] = np.iinfo(np.int32).max
        return np.flatnonzero(overlap == overlap.min())
