"""A page of search results, with what the search could not see."""

from collections.abc import Sequence
from functools import lru_cache

from videoprose.common.wording import plural
from videoprose.pipeline.outputs.moment_index import matched_words
from videoprose.pipeline.outputs.moments import REJECTED_LABEL
from videoprose.pipeline.queries.records import SearchHit, SearchResults, next_offset
from videoprose.pipeline.search import Hit
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.search.ranking import words_of
from videoprose.pipeline.summary.period import count_untimed


def search(
    index: SearchIndex, query: str, where: Sequence[str], words_only: bool, include_weak: bool, offset: int, limit: int
) -> SearchResults:
    matches = index.matches(query, where, include_weak, words_only)
    wants_pictures = bool(query.strip()) and not words_only
    searched_pictures = wants_pictures and index.has_pictures()

    notes = []
    catalog = index.library.folder.catalog
    conditions = catalog.conditions(where)
    if any(each.clock_range for each in conditions):
        untimed = count_untimed(catalog, conditions)
        if untimed:
            notes.append(f"{plural(untimed, 'video was', 'videos were')} not searched, for lack of a clock time.")
    if searched_pictures:
        if not include_weak:
            notes.append("Moments that match poorly are left out. `include_weak` lists them.")
        unindexed = _count_unindexed(index, catalog.edition, len(index.pictures))
        if unindexed:
            notes.append(f"{plural(unindexed, 'moment')} can be found only by words, until the pictures are indexed.")
    elif wants_pictures:
        notes.append("No pictures are indexed, so only words were searched. A caption leaves out much that is in view.")
    return SearchResults(
        total=len(matches),
        next_offset=next_offset(len(matches), offset, limit),
        hits=_records(index.with_paths(list(matches.hits(offset, limit).values())), words_of(query)),
        searched_pictures=searched_pictures,
        notes=notes,
    )


def _records(hits: Sequence[Hit], words: Sequence[str]) -> list[SearchHit]:
    sentences = [None if hit.sentence.startswith(REJECTED_LABEL) else hit.sentence for hit in hits]
    texts = [f"{sentence or ''} {hit.speech} {hit.screen_text}" for sentence, hit in zip(sentences, hits, strict=True)]
    has_word = {word: matched_words([word], texts) for word in words}
    return [
        SearchHit(
            video=hit.video,
            path=hit.path,
            camera=hit.camera or None,
            start=hit.timestamp[0] if hit.timestamp else None,
            end=hit.timestamp[1] if hit.timestamp else None,
            clock_time=hit.clock_time or None,
            text=sentences[number],
            speech=hit.speech or None,
            screen_text=hit.screen_text or None,
            score=hit.score,
            weak=hit.is_weak,
            missing_words=[word for word in words if not has_word[word][number]],
        )
        for number, hit in enumerate(hits)
    ]


@lru_cache(1)
def _count_unindexed(index: SearchIndex, _edition: str, _pictures: int) -> int:
    """Count the moments whose pictures are not embedded. The last two arguments only key the cache."""
    keys = [key for (key,) in index.library.folder.catalog.rows("SELECT picture FROM moments WHERE picture NOT NULL")]
    return len(index.pictures.lacks(keys))
