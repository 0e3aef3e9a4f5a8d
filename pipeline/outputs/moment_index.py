"""The catalog's tables for search and review: a row for each moment, with its words and its facts."""

import json
import math
from collections.abc import Iterator, Sequence

from videoprose.common.files import encoded
from videoprose.eval.protocols import space_characters
from videoprose.pipeline.inputs.values import NO
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.conditions import Condition
from videoprose.pipeline.outputs.database import JournalIndex, as_blob, as_text
from videoprose.pipeline.outputs.facts import (
    DUPLICATES,
    MEASURES,
    PROBABILITY,
    Facts,
    columns_of,
    facts_of,
    with_edited_facts,
)
from videoprose.pipeline.outputs.moments import Moment, moments_of

NO_CONFIDENCE = 2  # which comes after every other in the order of review

# `picture` is the key of a moment's embedding. `review_order` is the confidence of a sentence that is left to review.
SCHEMA = """
    CREATE TABLE moments (id INTEGER PRIMARY KEY, video, key, picture, review_order, moment, facts);
    CREATE INDEX of_video ON moments (video, key);
    CREATE INDEX of_picture ON moments (picture) WHERE picture IS NOT NULL;
    CREATE INDEX to_review ON moments (review_order) WHERE review_order IS NOT NULL;
    CREATE TABLE observed (video, name, PRIMARY KEY (video, name)) WITHOUT ROWID;
    CREATE VIRTUAL TABLE words USING fts5 (text, tokenize = "porter unicode61 categories 'L* N* M* Co'")
"""

_Row = tuple[str | None, str | None, float | None, str, str | None]  # of `moments`, from `key` on


class MomentIndex:
    def __init__(self, database: JournalIndex) -> None:
        self._database = database

    def sentence(self, video: str, key: str) -> Sentence | None:
        """Look up one row of a video, without reading the others."""
        found = self._database.rows("SELECT moment FROM moments WHERE video = ? AND key = ?", as_blob(video), key)
        return Moment.from_record(json.loads(found[0][0])).sentence if found else None

    def observed_columns(self) -> list[str]:
        """List the columns that any video adds to the table: the measures, and then the questions."""
        names = {as_text(name) for (name,) in self._database.rows("SELECT DISTINCT name FROM observed")}
        measures = [name for name in (*MEASURES, DUPLICATES) if name in names]
        return measures + sorted(names.difference(measures))

    def has_column(self, video: str, name: str) -> bool:
        """Whether a video has this measure, or answers to this question."""
        query = "SELECT 1 FROM observed WHERE video = ? AND name = ?"
        return bool(self._database.rows(query, as_blob(video), as_blob(name)))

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
