"""The catalog's tables for search and review: a row for each moment, with its words and its facts."""

import json
import math
import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from datetime import date, datetime
from typing import NamedTuple

from videoprose.common.files import encoded
from videoprose.eval.protocols import space_characters
from videoprose.models.objects.detections import GROUPS
from videoprose.pipeline.inputs.clock import ClockStart, zone_named
from videoprose.pipeline.inputs.values import NO
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.conditions import Condition
from videoprose.pipeline.outputs.database import JournalIndex, as_blob, as_text
from videoprose.pipeline.outputs.facts import (
    DUPLICATES,
    MEASURES,
    OF_THE_RECORDING,
    PROBABILITY,
    Facts,
    columns_of,
    facts_of,
    is_object_field,
    with_edited_facts,
)
from videoprose.pipeline.outputs.moments import Moment, moments_of

NO_CONFIDENCE = 2  # which comes after every other in the order of review
TOUCHING_SECONDS = 0.01  # spans that overlap by less only touch
TOKENIZER = "porter unicode61 categories 'L* N* M* Co'"

# `picture` is the key of a moment's embedding. `review_order` is the confidence of a sentence that is left to review.
# `recordings` has the videos whose camera or clock time is known.
SCHEMA = f"""
    CREATE TABLE moments (id INTEGER PRIMARY KEY, video, key, picture, review_order, moment, facts);
    CREATE INDEX of_video ON moments (video, key);
    CREATE INDEX of_picture ON moments (picture) WHERE picture IS NOT NULL;
    CREATE INDEX to_review ON moments (review_order) WHERE review_order IS NOT NULL;
    CREATE TABLE observed (video, name, PRIMARY KEY (video, name)) WITHOUT ROWID;
    CREATE TABLE recordings (video PRIMARY KEY, camera, start, zone, duration) WITHOUT ROWID;
    CREATE INDEX by_start ON recordings (start) WHERE start IS NOT NULL;
    CREATE VIRTUAL TABLE words USING fts5 (text, tokenize = "{TOKENIZER}")
"""

_Row = tuple[str | None, str | None, float | None, str, str | None]  # of `moments`, from `key` on


class IndexedRecording(NamedTuple):
    video: str
    camera: str
    start: str  # in ISO 8601
    duration: float


class MomentIndex:
    def __init__(self, database: JournalIndex) -> None:
        self._database = database

    def sentence(self, video: str, key: str) -> Sentence | None:
        """Look up one row of a video, without reading the others."""
        found = self._database.rows("SELECT moment FROM moments WHERE video = ? AND key = ?", as_blob(video), key)
        return Moment.from_record(json.loads(found[0][0])).sentence if found else None

    def observed_columns(self) -> list[str]:
        """List the columns that any video adds to the table, in the table's order, which ends with the questions."""
        names = {as_text(name) for (name,) in self._database.rows("SELECT DISTINCT name FROM observed")}
        measures = [name for name in (*OF_THE_RECORDING, *MEASURES, DUPLICATES, *GROUPS) if name in names]
        measures += sorted(filter(is_object_field, names.difference(measures)))
        return measures + sorted(names.difference(measures))

    def has_column(self, video: str, name: str) -> bool:
        """Whether a video has this measure, or answers to this question."""
        query = "SELECT 1 FROM observed WHERE video = ? AND name = ?"
        return bool(self._database.rows(query, as_blob(video), as_blob(name)))

    def cameras(self) -> list[str]:
        names = (as_text(name) for (name,) in self._database.rows("SELECT DISTINCT camera FROM recordings ORDER BY 1"))
        return list(filter(None, names))

    def has_clock_times(self) -> bool:
        return bool(self._database.rows("SELECT 1 FROM recordings WHERE start NOT NULL LIMIT 1"))

    def count_with_clock_time(self) -> int:
        return int(self._database.rows("SELECT count(*) FROM recordings WHERE start NOT NULL")[0][0])

    def days(self) -> dict[str, int]:
        """Return how many recordings start on each day, such as "2026-12-30", in order."""
        query = "SELECT substr(start, 1, 10), count(*) FROM recordings WHERE start NOT NULL GROUP BY 1 ORDER BY 1"
        return dict(self._database.rows(query))

    def recordings_on(self, day: str) -> list[IndexedRecording]:
        """List the recordings that start on a day, in order."""
        query = "SELECT video, camera, start, duration FROM recordings WHERE start > ? AND start < ? ORDER BY 3, 1"
        found = self._database.rows(query, day, f"{day}U")  # a T follows the day
        return [IndexedRecording(as_text(video), as_text(camera), *rest) for video, camera, *rest in found]

    def recordings(self) -> Iterator[Caption]:
        """Yield a caption for each video that has only its camera and its times, without reading the real one."""
        query = """SELECT video, videos.start, videos.duration, camera, recordings.start, zone
            FROM videos LEFT JOIN recordings USING (video) WHERE video > ? ORDER BY 1"""
        for batch in self._database.paged(query, b""):
            for video, start, duration, camera, time, zone in batch:
                clock_start = ClockStart(time, "", zone) if time else None
                yield Caption(
                    as_text(video), (), duration, start, camera=as_text(camera or b""), clock_start=clock_start
                )

    def camera_and_start(self, video: str) -> tuple[str, ClockStart | None]:
        found = self._database.rows("SELECT camera, start, zone FROM recordings WHERE video = ?", as_blob(video))
        camera, time, zone = found[0] if found else (b"", None, "")
        return as_text(camera), ClockStart(time, "", zone) if time else None

    def today(self) -> date:
        """Return the date in the time zone of the latest recording, or without one in this machine's."""
        found = self._database.rows("SELECT zone FROM recordings WHERE start NOT NULL ORDER BY start DESC LIMIT 1")
        return datetime.now(zone_named(found[0][0]) if found and found[0][0] else None).date()

    def facts(self) -> Iterator[tuple[int, Facts]]:
        """Yield the id and the facts of each moment that has a sentence."""
        for batch in self._database.paged(
            "SELECT id, facts FROM moments WHERE facts NOT NULL AND id > ? ORDER BY 1", 0
        ):
            yield from ((number, json.loads(facts)) for number, facts in batch)

    def meeting(self, conditions: Sequence[Condition]) -> dict[int, float]:
        """Find the moments that meet the conditions. Returns, by id, the probability of the yeses that they ask for."""
        asked = [each.name.removesuffix(PROBABILITY) + PROBABILITY for each in conditions if each.value != NO]
        return {
            number: math.prod(float(facts.get(name, 1)) for name in asked)
            for number, facts in self.facts()
            if all(each.holds(facts) for each in conditions)
        }

    def cues_within(self, moments: Collection[int]) -> set[int]:
        """Find the moments of speech or on-screen text alone that overlap any of these moments."""
        columns = "id, video, json_extract(moment, '$[0][0]'), json_extract(moment, '$[0][1]')"
        among = "id IN (SELECT value FROM json_each(?))"
        spans = defaultdict(list)
        for _, video, start, end in self._database.rows(
            f"SELECT {columns} FROM moments WHERE {among} ORDER BY 3", json.dumps([*moments])
        ):
            spans[video].append((start, end))
        found = set()
        for video, own in spans.items():
            cues = self._database.rows(f"SELECT {columns} FROM moments WHERE video = ? AND key IS NULL", video)
            for number, _, start, end in cues:
                begun = bisect_left(own, end - TOUCHING_SECONDS, key=lambda span: span[0])
                if begun and own[begun - 1][1] > start + TOUCHING_SECONDS:
                    found.add(number)
        return found

    def replace_video(self, video: str, caption: Caption | None) -> None:
        """Index a video's caption in place of its last. Only the rows that differ are written."""
        rows, blob = self._database.rows, as_blob(video)
        wanted = {_row(each, caption): each for each in moments_of(caption)} if caption else {}
        for number, *row in rows(
            "SELECT id, key, picture, review_order, moment, facts FROM moments WHERE video = ?", blob
        ):
            if wanted.pop(tuple(row), None) is None:
                rows("DELETE FROM moments WHERE id = ?", number)
                rows("DELETE FROM words WHERE rowid = ?", number)
        for new_row, moment in wanted.items():
            ((number,),) = rows("INSERT INTO moments VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING id", blob, *new_row)
            rows("INSERT INTO words (rowid, text) VALUES (?, ?)", number, searchable(moment.words))
        rows("DELETE FROM observed WHERE video = ?", blob)
        for name in columns_of(caption) if caption else ():
            rows("INSERT INTO observed VALUES (?, ?)", blob, as_blob(name))
        rows("DELETE FROM recordings WHERE video = ?", blob)
        if caption and (caption.camera or caption.clock_start):
            start, zone = (caption.clock_start.time, caption.clock_start.zone) if caption.clock_start else (None, "")
            recording = as_blob(caption.camera), start, zone, caption.duration
            rows("INSERT INTO recordings VALUES (?, ?, ?, ?, ?)", blob, *recording)

    def replace_sentence(self, video: str, sentence: Sentence) -> None:
        """Index one row anew, in which a person has set something other than its times."""
        rows = self._database.rows
        query = "SELECT id, moment, facts FROM moments WHERE video = ? AND key = ?"
        ((number, record, facts),) = rows(query, as_blob(video), sentence.key)
        before = Moment.from_record(json.loads(record))
        moment = before._replace(sentence=sentence)
        facts = _as_json(with_edited_facts(json.loads(facts), sentence))
        update = "UPDATE moments SET review_order = ?, moment = ?, facts = ? WHERE id = ?"
        rows(update, _review_order(sentence), _as_json(moment.record()), facts, number)
        if moment.words != before.words:
            rows("UPDATE words SET text = ? WHERE rowid = ?", searchable(moment.words), number)


def searchable(text: str) -> str:
    """Prepare text for the word index, with spaces between the characters of scripts that have none."""
    return space_characters(encoded(text).decode())


def matched_words(words: Sequence[str], texts: Sequence[str]) -> list[int]:
    """Return how many of these words each text has, by the same stemming as the word index."""
    counts = [0] * len(texts)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f'CREATE VIRTUAL TABLE texts USING fts5 (text, tokenize = "{TOKENIZER}")')
        database.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", enumerate(map(searchable, texts)))
        for word in words:
            for (number,) in database.execute("SELECT rowid FROM texts WHERE texts MATCH ?", [f'"{word}"']):
                counts[number] += 1
    return counts


def _row(moment: Moment, caption: Caption) -> _Row:
    picture, record = moment.segment.key if moment.segment else None, _as_json(moment.record())
    if moment.sentence is None:
        return None, picture, None, record, None
    facts = _as_json(facts_of(caption, moment.sentence))
    return moment.sentence.key, picture, _review_order(moment.sentence), record, facts


def _review_order(sentence: Sentence) -> float | None:
    if sentence.is_reviewed or sentence.rejected:
        return None
    return NO_CONFIDENCE if sentence.confidence is None else sentence.confidence


def _as_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True)
