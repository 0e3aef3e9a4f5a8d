"""One ranking from two.

Scores are added, rather than ranks: SigLIP's cosine and BM25 both grow as the log-odds of a match, and ranks would
let a caption that shares one common word count for as much as the very picture that was asked for.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import median

import regex  # type: ignore[import-untyped]

from videoprose.common.spans import Cue
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.outputs.database import as_text
from videoprose.pipeline.outputs.moment_index import matched_words, searchable
from videoprose.pipeline.outputs.moments import Moment
from videoprose.pipeline.search import Hit
from videoprose.pipeline.search.pictures import Cosines

CANDIDATES = 200  # from each side
WORD_WEIGHT = 0.004  # cosine for each point of BM25; 0.003 to 0.005 did best on validation clips
# A name that is spoken, or that a person wrote in, doesn't show in the frames. Having all of the query's words is worth
# about what parts a matching picture from an unrelated one.
EVERY_WORD_BONUS = 0.1
# Left out of a query, or every caption would match it.
_FUNCTION_WORD = regex.compile(
    "an?|and|are|as|at|be|being|by|for|from|his|her|in|into|is|its?|of|on|or|some|that|the|their|there|this|to"
    "|was|were|while|with"
)
_OF_PEOPLE = regex.compile(
    "(?:wo)?m[ae]n|people|child(?:ren)?|lad(?:y|ies)|(?:person|boy|girl|guy|kid|adult|human)s?|(?:some|any)(?:one|body)"
    "|one|two|three|four|several|many|group|young|old"
)
WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+")
_POSSESSIVE = regex.compile(r"(?<=\w)['’ʼ]s\b")
_AMONG = "IN (SELECT value FROM json_each(?))"

Scores = dict[int, float]  # by a moment's number in the catalog
Only = Collection[int] | None  # the moments that may be found, unless all may


def by_words(catalog: Catalog, query: str, top: int, only: Only = None) -> list[Hit]:
    hits = best(catalog, bm25_scores(catalog, query, "OR", max(top, CANDIDATES), only), top)
    return at_spoken_words(catalog, query, hits)


def by_pictures(catalog: Catalog, cosines: Cosines, top: int, floor: float, only: Only = None) -> list[Hit]:
    alike = nearest(catalog, cosines, max(top, CANDIDATES), only)
    return best(catalog, alike, top, {moment for moment, cosine in alike.items() if cosine < floor})


def by_both(catalog: Catalog, query: str, cosines: Cosines, top: int, floor: float, only: Only = None) -> list[Hit]:
    """Rank by pictures and words together. Each side's candidates are scored by the other too."""
    count = max(top, CANDIDATES)
    scores, weak = scores_by_both(catalog, query, cosines, floor, only, count, count)
    return at_spoken_words(catalog, query, best(catalog, scores, top, weak))


def scores_by_both(
    catalog: Catalog, query: str, cosines: Cosines, floor: float, only: Only, picture_count: int, word_count: int
) -> tuple[Scores, set[int]]:
    """Score this many candidates from each side. Returns the scores, and the moments that are weak."""
    alike = nearest(catalog, cosines, picture_count, only)
    with_every_word = bm25_scores(catalog, query, "AND", word_count, only, alike)
    bm25 = bm25_scores(catalog, query, "OR", word_count, only, alike) | with_every_word
    pictures = dict(
        catalog.rows(f"SELECT id, picture FROM moments WHERE id {_AMONG} AND picture NOT NULL", json.dumps([*bm25]))
    )
    known = cosines.of(list(pictures.values()))
    alike |= {moment: known[key] for moment, key in pictures.items() if key in known}
    unseen = median(alike.values() or [0])  # for a moment that has no picture

    def score(moment: int) -> float:
        bonus = EVERY_WORD_BONUS if moment in with_every_word else 0
        return alike.get(moment, unseen) + WORD_WEIGHT * bm25.get(moment, 0) + bonus

    weak = {moment for moment, cosine in alike.items() if cosine < floor and moment not in with_every_word}
    return {moment: score(moment) for moment in {*alike, *bm25}}, weak


def names_only_people(query: str) -> bool:
    """Whether a query is such as "a man". Its cosine is low even with a picture of one, so no floor applies to it."""
    return all(map(_OF_PEOPLE.fullmatch, words_of(query)))


def at_spoken_words(catalog: Catalog, query: str, hits: Sequence[Hit]) -> list[Hit]:
    """Give each hit that was found by what is said the times at which that is said, in place of its sentence's."""
    words = words_of(query)

    @lru_cache(8)
    def speech_of(video: str) -> Sequence[Cue]:
        caption = catalog.corrected(video)
        return (caption and caption.speech) or ()

    def moved(hit: Hit) -> Hit:
        if not (hit.speech and hit.timestamp):
            return hit
        in_sentence, in_speech = matched_words(words, [hit.sentence, hit.speech])
        if in_speech <= in_sentence:
            return hit
        start, end = hit.timestamp
        cues = [cue for cue in speech_of(hit.video) if start <= (cue[1] + cue[2]) / 2 < end]
        if not cues:
            return hit
        counts = matched_words(words, [text for text, _, _ in cues])
        return _with_clock_time(catalog, replace(hit, timestamp=cues[counts.index(max(counts))][1:]))

    return list(map(moved, hits))


def words_of(query: str) -> list[str]:
    """Return the words that a query looks for. "Amelia's" looks for Amelia."""
    words = dict.fromkeys(WORD.findall(_POSSESSIVE.sub("", searchable(query).lower())))
    return [word for word in words if not _FUNCTION_WORD.fullmatch(word)]


def bm25_scores(
    catalog: Catalog, query: str, operator: str, count: int, only: Only, also: Collection[int] = ()
) -> Scores:
    """Return the BM25 scores of the best moments, and of those among `also` that match."""
    match = f" {operator} ".join(f'"{word}"' for word in words_of(query))
    if not match:
        return {}
    # The + has it test each match against the list, and not search once for each of the list.
    ranked = f"""SELECT rowid AS id, -bm25(words) AS score FROM words WHERE words MATCH ?
        AND (? OR +rowid {_AMONG}) ORDER BY rowid {_AMONG} DESC, 2 DESC LIMIT ?"""
    allowed = only is None, json.dumps(list(only or ()))
    # As one row, since fetching each gives up the GIL, which a server's other threads are slow to give back.
    in_one_row = f"SELECT json_group_array(json_array(id, score)) FROM ({ranked})"
    ((scores,),) = catalog.rows(in_one_row, match, *allowed, json.dumps([*also]), count + len(also))
    return dict(json.loads(scores))


def nearest(catalog: Catalog, cosines: Cosines, count: int, only: Only) -> Scores:
    """Return the cosines of the moments whose pictures are nearest to the query."""
    found: Scores = {}
    for some in cosines.best(count):  # of which any may no longer be a moment's
        showing = catalog.rows(f"SELECT id, picture FROM moments WHERE picture {_AMONG}", json.dumps([*some]))
        found |= {moment: some[key] for moment, key in showing if only is None or moment in only}
        if len(found) >= (count if only is None else min(count, len(only))):
            break
    return found


def best(catalog: Catalog, scores: Mapping[int, float], top: int, weak: Collection[int] = ()) -> list[Hit]:
    """Return the moments with the highest scores as hits, with the `weak` ones last."""
    rows = catalog.rows(f"SELECT id, video, moment FROM moments WHERE id {_AMONG}", json.dumps([*scores]))
    rows.sort(key=lambda row: (row[0] in weak, -scores[row[0]], *row[1:]))
    hits = []
    for number, video, record in rows[:top]:
        moment, score = Moment.from_record(json.loads(record)), round(scores[number], 4)
        about = moment.label, moment.speech, number in weak, moment.screen_text
        hits.append(Hit(as_text(video), moment.timestamp, score, *about))
    with catalog.connected():
        return [_with_clock_time(catalog, hit) for hit in hits]


def _with_clock_time(catalog: Catalog, hit: Hit) -> Hit:
    camera, start = catalog.moments.camera_and_start(hit.video)
    time = start.after(hit.timestamp[0]).isoformat(timespec="seconds") if start and hit.timestamp else ""
    return replace(hit, camera=camera, clock_time=time)
