"""Negative videos for SGN's contrastive attention loss."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np


class NegativeSampler:
    """Draws another video whose captions share no word with the given one, or as few as any video's do."""

    def __init__(self, captions: Iterable[tuple[int, Iterable[int]]], video_count: int, stopwords: set[int]) -> None:
        videos_with: dict[int, set[int]] = defaultdict(set)
        for video, words in captions:
            for word in set(words) - stopwords:
                videos_with[word].add(video)
        self._videos_with = {word: np.array(sorted(videos)) for word, videos in videos_with.items()}
        self._video_count = video_count

    def draw(self, video: int, words: Iterable[int], rng: np.random.Generator) -> int:
        overlap = np.zeros(self._video_count, np.int32)
        for word in self._videos_with.keys() & words:
            overlap[self._videos_with[word]] += 1
        overlap[video] = np.iinfo(np.int32).max
        return int(rng.choice(np.flatnonzero(overlap == overlap.min())))
