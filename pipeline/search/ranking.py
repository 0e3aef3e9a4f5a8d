"""One ranking from two.

Scores are added, rather than ranks: SigLIP's cosine and BM25 both grow as the log-odds of a match, and ranks would
let a caption that shares one common word count for as much as the very picture that was asked for.
"""

import json
from collections.abc import Iterable
from statistics import median

import numpy as np
from numpy.typing import NDArray

from videoprose.pipeline.search import Hit
from videoprose.pipeline.search.tables import PictureTable, Row, WordTable

CANDIDATES = 200  # from each side
WORD_WEIGHT = 0.004  # cosine for each point of BM25; 0.003 to 0.005 did best on validation clips
# A name that is spoken, or that a person wrote in, doesn't show in the frames. Having all of the query's words is worth
# about what parts a matching picture from an unrelated one.
EVERY_WORD_BONUS = 0.1


def by_words(words: WordTable, query: str, top: int) -> list[Hit]:
    return _best(words.matching(query, max(top, CANDIDATES)).items(), top)


def by_pictures(words: WordTable, pictures: PictureTable, vector: NDArray[np.float32], top: int) -> list[Hit]:
    cosines = pictures.nearest(vector, max(top, CANDIDATES))
    return _best(((row, cosines[row.picture]) for row in words.showing(cosines)), top)


def by_both(words: WordTable, pictures: PictureTable, query: str, vector: NDArray[np.float32], top: int) -> list[Hit]:
    count = max(top, CANDIDATES)
    cosines = pictures.nearest(vector, count)
    alike = words.showing(cosines)
    # Each side's candidates are scored by the other too. Thousands of captions may match as well as the best's does.
    whole, bm25 = (
        words.matching(query, count, every_word) | words.matching(query, max(count, len(alike)), every_word, cosines)
        for every_word in (True, False)
    )
    bm25 |= whole
    cosines |= pictures.cosines(vector, {row.picture for row in bm25} - cosines.keys())
    unseen = median(cosines.values())  # for a moment that has no picture

    def score(row: Row) -> float:
        return cosines.get(row.picture, unseen) + WORD_WEIGHT * bm25.get(row, 0) + EVERY_WORD_BONUS * (row in whole)

    return _best(((row, score(row)) for row in {*alike, *bm25}), top)


def _best(scores: Iterable[tuple[Row, float]], top: int) -> list[Hit]:
    hits = []
    for row, score in sorted(scores, key=lambda pair: (-pair[1], pair[0]))[:top]:
        video, timestamp, sentence, speech = json.loads(row.moment)
        hits.append(Hit(video, timestamp and tuple(timestamp), round(score, 4), sentence, speech))
    return hits
