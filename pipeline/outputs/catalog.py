"""What a folder holds: its captions, their corrections, every version that its files have shown, and their words.

The truth is in three journals, whose last record for each name is indexed here under a kind.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from videoprose.common.errors import check_format_version
from videoprose.common.files import encoded
from videoprose.eval.protocols import space_characters
from videoprose.extract.video import Cue
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.inputs.values import TEXT
from videoprose.pipeline.outputs import corrections, places
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.conditions import Condition, Field, check_values_occur, parse_conditions
from videoprose.pipeline.outputs.corrections import Conflict, Correction, Edit
from videoprose.pipeline.outputs.database import JournalIndex, as_blob, as_text
from videoprose.pipeline.outputs.facts import (
    DUPLICATES,
    MEASURES,
    OF_EVERY_SENTENCE,
    PROBABILITY,
    Facts,
    columns_of,
    facts_of,
    field_type,
)
from videoprose.pipeline.outputs.moments import moments_of

FORMAT_VERSION = 3  # of a caption folder
FILE, PUBLISHED, CORRECTIONS = "catalog.sqlite", "published.jsonl", "corrections.jsonl"
# The kinds. Those of the first line are in PUBLISHED, where a key is a kind, a / and a name.
FORMAT, VERSION, LISTED, EXPORTED, OWN = "format", "version", "listed", "exported", "own"
CORRECTION, PLACE = "correction", "place"
WHOLE = "/"  # in place of an id, for the files that hold every video
NO_CONFIDENCE = 2  # which comes after every other


class Catalog(JournalIndex):
    format_version, journals = 1, (PUBLISHED, CORRECTIONS, places.FILE)
    # `changed` videos wait to be shown anew, and `due` ones to be exported. `files` has the stamp and the version of
    # each export that is known to be as it should be.
    schema = """
        CREATE TABLE records (kind, name, owner, record, UNIQUE (kind, name));
        CREATE INDEX by_owner ON records (owner, kind) WHERE owner IS NOT NULL;
        CREATE TABLE shown (video PRIMARY KEY, version) WITHOUT ROWID;
        CREATE TABLE edition (digest);
        INSERT INTO edition VALUES (0);
        CREATE TABLE changed (video PRIMARY KEY) WITHOUT ROWID;
        CREATE TABLE due (turn INTEGER PRIMARY KEY AUTOINCREMENT, video UNIQUE);
        CREATE TABLE files (name PRIMARY KEY, video, stamp, version) WITHOUT ROWID;
        CREATE TABLE moments (id INTEGER PRIMARY KEY, video, picture, doubt, moment, facts);
        CREATE INDEX of_video ON moments (video);
        CREATE INDEX of_picture ON moments (picture) WHERE picture IS NOT NULL;
        CREATE INDEX to_review ON moments (doubt) WHERE doubt IS NOT NULL;
        CREATE TABLE observed (video, name, PRIMARY KEY (video, name)) WITHOUT ROWID;
        CREATE VIRTUAL TABLE words USING fts5 (text, tokenize = "porter unicode61 categories 'L* N* M* Co'")
    """

    def __init__(self, work: Path) -> None:
        super().__init__(work / FILE)

    @property
    def edition(self) -> str:
        """Changes when any caption does."""
        return f"{self.rows('SELECT digest FROM edition')[0][0]:x}"

    def count(self) -> int:
        return int(self.rows("SELECT count(*) FROM shown")[0][0])

    def get(self, kind: str, name: str) -> Record:
        found = self.rows("SELECT record FROM records WHERE kind = ? AND name = ?", kind, as_blob(name))
        return dict(json.loads(found[0][0])) if found else {}

    def every(self, kind: str) -> Iterator[tuple[str, Record]]:
        for batch in self.paged(f"SELECT name, record FROM records WHERE kind = '{kind}' AND name > ? ORDER BY 1", b""):
            yield from ((as_text(name), json.loads(record)) for name, record in batch)

    def version(self, key: str | None) -> Caption | None:
        return Caption.from_record(record) if key and (record := self.get(VERSION, key)) else None

    def versions(self, video: str, file: str = "") -> dict[str, Caption]:
        """By key, the newest first: those that we wrote, and those that a person saved in this file."""
        query = "SELECT name, record FROM records WHERE owner = ? AND kind = ? ORDER BY rowid DESC"
        records = {as_text(key): json.loads(record) for key, record in self.rows(query, as_blob(video), VERSION)}
        return {key: Caption.from_record(each) for key, each in records.items() if each.get("saved_in", file) == file}

    def said(self, video: str) -> Caption | None:
        """The model's caption, if the folder lists the video."""
        return self.version(self.get(LISTED, video).get("version"))

    def shown(self, video: str) -> Caption | None:
        said = self.said(video)
        return correction.apply(said) if said and (correction := self.correction(said.content)) else said

    def captions(self, kind: str = LISTED) -> Iterator[Caption]:
        """By id: as they are, or as they were last EXPORTED."""
        query = f"""SELECT r.name, v.record, c.record FROM records r
            JOIN records v ON v.kind = '{VERSION}' AND v.name = CAST(json_extract(r.record, '$.version') AS BLOB)
            LEFT JOIN records c ON c.kind = '{CORRECTION}' AND c.name = r.owner
            WHERE r.kind = '{kind}' AND r.name > ? ORDER BY r.name"""
        for _, version, correction in (row for batch in self.paged(query, b"") for row in batch):
            caption = Caption.from_record(json.loads(version))
            yield Correction.from_record(json.loads(correction)).apply(caption) if correction else caption

    def correction(self, content: str) -> Correction | None:
        return Correction.from_record(record) if (record := self.get(CORRECTION, content)) else None

    def corrections(self) -> Iterator[tuple[Correction, list[str]]]:
        """Each with the videos that have its content."""
        return ((Correction.from_record(each), self.having(content)) for content, each in self.every(CORRECTION))

    def observed_columns(self) -> list[str]:
        """Of measures, and then of answers."""
        names = {as_text(name) for (name,) in self.rows("SELECT DISTINCT name FROM observed")}
        measures = [name for name in (*MEASURES, DUPLICATES) if name in names]
        return measures + sorted(names.difference(measures))

    def content_of(self, video: str) -> str | None:
        """Return the name under which a listed video's edits are kept."""
        return self.get(LISTED, video).get("content")

    def conditions(self, texts: Iterable[str], also_known: Iterable[str] = ()) -> list[Condition]:
        """Parse the texts of `--where` by this folder's fields. Raises UsageError for one that can't be meant."""
        names = [*OF_EVERY_SENTENCE, *also_known, *self.observed_columns()]
        fields = {name: Field(field_type(name)) for name in names if name != DUPLICATES}
        for name in self.get(OWN, "").get("columns", ()):
            fields[f"your {name}" if name in OF_EVERY_SENTENCE else name] = Field(TEXT, is_users=True)
        conditions = parse_conditions(texts, fields)
        check_values_occur(conditions, (facts for _, facts in self._facts()))
        return conditions

    def meeting(self, conditions: Sequence[Condition]) -> dict[int, float]:
        """The numbers of those moments, each with the chance of the yeses that are asked for, or else 1."""
        asked = [each.name.removesuffix(PROBABILITY) + PROBABILITY for each in conditions if each.value != "no"]
        return {
            number: math.prod(float(facts.get(name, 1)) for name in asked)
            for number, facts in self._facts()
            if all(each.holds(facts) for each in conditions)
        }

    def _facts(self) -> Iterator[tuple[int, Facts]]:
        for batch in self.paged("SELECT id, facts FROM moments WHERE facts NOT NULL AND id > ? ORDER BY 1", 0):
            yield from ((number, json.loads(facts)) for number, facts in batch)

    def having(self, content: str) -> list[str]:
        found = self.rows("SELECT name FROM records WHERE owner = ? AND kind = ?", as_blob(content), LISTED)
        return [as_text(name) for (name,) in found]

    def publish(self, records: Mapping[tuple[str, str], Record]) -> None:
        """By kind and name. An empty one removes its name, and one that is there already is left out."""
        with self.transaction():
            held = {name: self.get(*name) for name in records}
            new = {name: each for name, each in records.items() if json.loads(json.dumps(each)) != held[name]}
            first = {(FORMAT, ""): {"format_version": FORMAT_VERSION}} if new and not self.get(FORMAT, "") else {}
            self.append(PUBLISHED, {"/".join(name): each for name, each in (first | new).items()})

    def add(self, captions: Iterable[Caption]) -> list[tuple[str, str]]:
        """As their models wrote them. Returns the ids that had other content, with that."""
        records, replaced = dict[tuple[str, str], Record](), []
        with self.transaction():
            for caption in captions:
                listed, before = {"version": caption.version, "content": caption.content}, self.get(LISTED, caption.id)
                if listed != before:
                    records |= {(VERSION, listed["version"]): caption.record(), (LISTED, caption.id): listed}
                if before and before["content"] != caption.content:
                    replaced.append((caption.id, before["content"]))
            self.publish(records)
        return replaced

    def correct(
        self, base: Caption, edits: Iterable[Edit] = (), speech: tuple[Cue, ...] | None = None, paragraph: str = ""
    ) -> list[Conflict]:
        """Records what a person changed in the version `base`. It counts for that content, whatever its id is now."""
        with self.transaction():
            before = self.correction(base.content) or Correction(base.id)
            said = next(filter(None, map(self.said, self.having(base.content))), None)
            said = said or (replace(base, timed_sentences=before.said, start=before.clock) if before.said else base)
            after, conflicts = before.edited(said, base, edits)
            if speech not in (None, after.speech):
                after = replace(after, speech=speech, paragraph="", revision=before.revision + 1)
            if paragraph not in ("", after.paragraph):
                after = replace(after, paragraph=paragraph, revision=before.revision + 1)
            self.append(CORRECTIONS, {base.content: after.record()} if after != before else {})
        return conflicts

    def make_due(self, video: str) -> None:
        """Its files are to be looked at, and written where they differ."""
        self.rows("INSERT OR REPLACE INTO due (video) VALUES (?)", as_blob(video), writes=True)

    def index(self, journal: str, records: Iterable[tuple[str, Record]]) -> None:
        for key, record in records:
            kind, name = (
                key.split("/", 1) if journal == PUBLISHED else (CORRECTION if journal == CORRECTIONS else PLACE, key)
            )
            if kind in (FORMAT, CORRECTION):
                newest = FORMAT_VERSION if kind == FORMAT else corrections.FORMAT_VERSION
                check_format_version(record.get("format_version"), newest, self.path.with_name(journal))
                if record["format_version"] < newest:  # its migration has added a newer one
                    continue
            self._note(kind, name, record)

    def indexed(self) -> None:
        for batch in self.paged("SELECT video FROM changed WHERE video > ? ORDER BY 1", b""):
            for (video,) in batch:
                self._show(video)
        self.rows("DELETE FROM changed")

    def _note(self, kind: str, name: str, record: Record) -> None:
        blob, owner = as_blob(name), record.get({VERSION: "id", LISTED: "content"}.get(kind, ""))
        if kind == EXPORTED:
            self._note_files(name, record)
        if record:
            row = kind, blob, owner and as_blob(owner), json.dumps(record, separators=(",", ":"))
            self.rows("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", *row)
        else:
            self.rows("DELETE FROM records WHERE kind = ? AND name = ?", kind, blob)
        for video in self.having(name) if kind == CORRECTION else [name] * (kind == LISTED):
            self.rows("INSERT OR IGNORE INTO changed VALUES (?)", as_blob(video))
        if kind == OWN:
            self.make_due(WHOLE)

    def _note_files(self, video: str, record: Record) -> None:
        before, files = self.get(EXPORTED, video), record.get("files", {})
        for name in before.get("files", {}).keys() - files.keys():
            self.rows("DELETE FROM files WHERE name = ?", as_blob(name))
        for name in files:
            self.rows("INSERT OR IGNORE INTO files (name, video) VALUES (?, ?)", as_blob(name), as_blob(video))
        if record.get("version") != before.get("version"):
            self.make_due(WHOLE)

    def _show(self, video: bytes) -> None:
        caption, before = (
            self.shown(as_text(video)),
            self.rows("DELETE FROM shown WHERE video = ? RETURNING version", video),
        )
        versions = [caption.version] if caption else []
        for version in (*versions, *(each for (each,) in before)):  # exclusive or, which SQLite lacks
            self.rows("UPDATE edition SET digest = (digest | ?1) - (digest & ?1)", int(version, 16))
        for (number,) in self.rows("DELETE FROM moments WHERE video = ? RETURNING id", video):
            self.rows("DELETE FROM words WHERE rowid = ?", number)
        self.rows("DELETE FROM observed WHERE video = ?", video)
        self.make_due(as_text(video))
        if caption is None:
            return
        self.rows("INSERT INTO shown VALUES (?, ?)", video, *versions)
        for name in columns_of(caption):
            self.rows("INSERT INTO observed VALUES (?, ?)", video, as_blob(name))
        for timestamp, sentence, speech, segment, screen_text in moments_of(caption):
            text, doubt = '"{}"'.format(speech or screen_text.partition("\n")[0]), None
            if sentence:
                text, confidence = sentence.text, NO_CONFIDENCE if sentence.confidence is None else sentence.confidence
                doubt = None if sentence.is_reviewed else confidence
            moment = json.dumps([timestamp, text, speech, sentence and sentence.key, screen_text])
            row = video, segment and segment.key, doubt, moment, sentence and json.dumps(facts_of(caption, sentence))
            ((number,),) = self.rows("INSERT INTO moments VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id", *row)
            words = searchable(f"{text if sentence else ''} {speech} {screen_text}")
            self.rows("INSERT INTO words (rowid, text) VALUES (?, ?)", number, words)


def searchable(text: str) -> str:
    return space_characters(encoded(text).decode())
