"""Every moment that a search finds, in order, so that they can be counted and paged through.

`SearchIndex.search` scores a few hundred candidates. This scores all that match, so its time grows with their number.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Self

from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.search import Hit, ranking
from videoprose.pipeline.search.pictures import Cosines
from videoprose.pipeline.search.ranking import Only

EVERY_MOMENT = 2**40  # as a limit on their number


class Matches:
    def __init__(
        self, catalog: Catalog, query: str, scores: Mapping[int, float], weak: Collection[int], listed: Iterable[int]
    ) -> None:
        """`listed` are the moments to list, in the order that settles ties."""
        self._catalog, self._query, self._scores, self._weak = catalog, query, scores, weak
        self._order = sorted(listed, key=lambda moment: (moment in weak, -scores[moment]))

    @classmethod
    def meeting(cls, catalog: Catalog, scores: Mapping[int, float]) -> Self:
        """List the moments that meet some conditions. Those that score the same go by video and time."""
        query = """SELECT id FROM moments WHERE id IN (SELECT value FROM json_each(?))
            ORDER BY video, json_extract(moment, '$[0][0]')"""
        return cls(catalog, "", scores, (), [moment for (moment,) in catalog.rows(query, json.dumps([*scores]))])

    @classmethod
    def by_words(cls, catalog: Catalog, query: str, only: Only) -> Self:
        scores = ranking.bm25_scores(catalog, query, "OR", EVERY_MOMENT, only)
        return cls(catalog, query, scores, (), sorted(scores))

    @classmethod
    def by_both(cls, catalog: Catalog, query: str, cosines: Cosines, floor: float, only: Only, with_weak: bool) -> Self:
        """Rank by pictures and words, or with an empty query by the pictures alone."""
        picture_count = max(ranking.CANDIDATES, cosines.count_from(-1 if with_weak else floor))
        scores, weak = ranking.scores_by_both(catalog, query, cosines, floor, only, picture_count, EVERY_MOMENT)
        return cls(catalog, query, scores, weak, sorted(scores if with_weak else scores.keys() - weak))

    def __len__(self) -> int:
        return len(self._order)

    def hits(self, first: int, count: int) -> dict[int, Hit]:
        """Return `count` hits from place `first` on, by their moments' ids. One that has gone meanwhile is left out."""
        found = {}
        with self._catalog.connected():
            for moment in self._order[first : first + count]:
                for hit in ranking.best(self._catalog, {moment: self._scores[moment]}, 1, self._weak):
                    found[moment] = hit
            return dict(zip(found, ranking.at_spoken_words(self._catalog, self._query, [*found.values()]), strict=True))
