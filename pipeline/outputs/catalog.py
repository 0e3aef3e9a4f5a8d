"""What a folder holds: its models' captions, people's edits, and every version that its files have shown.

The truth is in three journals. This is their index.

    published.jsonl     records, each under a kind and a name. The last for a name holds
    corrections.jsonl   a line for each save of edits. It can't be made again, so published.jsonl has a copy
    places.jsonl        where each video lies
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from videoprose.common.errors import UsageError, check_format_version
from videoprose.common.files import digest
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.inputs.values import TEXT as TEXT_TYPE
from videoprose.pipeline.outputs import moment_index, video_registry
from videoprose.pipeline.outputs.caption import SENTENCES, Caption, Sentence, as_tuples
from videoprose.pipeline.outputs.conditions import Condition, Field, check_values_occur, parse_conditions
from videoprose.pipeline.outputs.database import JournalIndex, as_blob, as_text
from videoprose.pipeline.outputs.edits import CELL, PREDICTED, REVIEW, TEXT, Edit, EditedSpan, apply_edits, fold
from videoprose.pipeline.outputs.facts import (
    CAMERA_NAME,
    DUPLICATES,
    OF_EVERY_SENTENCE,
    SOURCE_MEASURES,
    VIDEO,
    Facts,
    field_type,
    is_computed,
)
from videoprose.pipeline.outputs.merge import Change, CurrentState, Merge
from videoprose.pipeline.outputs.moment_index import MomentIndex

FORMAT_VERSION = 4  # of a caption folder
EDITS_FORMAT_VERSION = 3  # of a line of CORRECTIONS
FILE, PUBLISHED, CORRECTIONS = "catalog.sqlite", "published.jsonl", "corrections.jsonl"
FORMAT_FILE = "format.json"  # tells a folder of this format at a glance. A migration writes it last

# The kinds of record, and what each is named by. A "content" is the name under which a video's edits are kept.
FORMAT = "format"
VERSION = "version"  # by a digest: a model's caption; or the name of one, and how many saves of edits lie over it
LISTED = "listed"  # by video: the version of its model's caption, and its content
EXPORTED = "exported"  # by video: the version that its files show, and their digests
OWN = "own"  # the columns that people added to the table, and their rows that belong to no video
SAVED = "saved"  # by a file and a version: what the last save of that file changed in it
LACKING = "lacking"  # by file: the rows whose earlier edits a save lacked, until a command has stopped for them
PICTURES = "pictures"  # by the digest of a video's pictures: the first content that had them
ALIAS = "alias"  # by a file's digest: the content that has the same pictures
REDACTED = "redacted"  # words that must stay out of the folder
CLOCK = "clock"  # by a folder of videos: the settings by which its captions got their clock times
EDITS = "edits"  # by content: the copy of a line of CORRECTIONS
PLACE = "place"  # by video: a line of places.jsonl

WHOLE = "/"  # in place of an id, for the files that hold every video
SAME_DURATION = 0.25  # seconds. A remux may add a frame, but one that changes the speed moves every span


class Catalog(JournalIndex):
    format_version, journals = 3, (PUBLISHED, CORRECTIONS, video_registry.FILE)
    # `videos` has each listed video as it is indexed: its version, and what an edit needs to know without reading it.
    # `changed` videos wait to be indexed anew, and `due` ones for their files to be written.
    # `files` has the signature and the version of each output that is known to be as it should be.
    schema = f"""
        CREATE TABLE records (kind, name, owner, record, UNIQUE (kind, name));
        CREATE INDEX by_owner ON records (owner, kind) WHERE owner IS NOT NULL;
        CREATE TABLE edits (content, revision, number, video, key, edit, PRIMARY KEY (content, revision, number))
            WITHOUT ROWID;
        CREATE INDEX of_row ON edits (content, key);
        CREATE TABLE typed_columns (name, content, UNIQUE (name, content));
        CREATE TABLE videos (video PRIMARY KEY, version, revision, start, duration, conflicts) WITHOUT ROWID;
        CREATE INDEX in_conflict ON videos (video) WHERE conflicts;
        CREATE TABLE edition (digest);
        INSERT INTO edition VALUES (0);
        CREATE TABLE changed (video PRIMARY KEY) WITHOUT ROWID;
        CREATE TABLE due (turn INTEGER PRIMARY KEY AUTOINCREMENT, video UNIQUE);
        CREATE TABLE files (name PRIMARY KEY, video, signature, version) WITHOUT ROWID;
        {moment_index.SCHEMA}
    """

    def __init__(self, work: Path, read_only: bool = False) -> None:
        super().__init__(work / FILE, read_only)
        self.moments = MomentIndex(self)

    # Records.

    def get(self, kind: str, name: str) -> Record:
        found = self.rows("SELECT record FROM records WHERE kind = ? AND name = ?", kind, as_blob(name))
        return dict(json.loads(found[0][0])) if found else {}

    def every(self, kind: str) -> Iterator[tuple[str, Record]]:
        for batch in self.paged(f"SELECT name, record FROM records WHERE kind = '{kind}' AND name > ? ORDER BY 1", b""):
            yield from ((as_text(name), json.loads(record)) for name, record in batch)

    def publish(self, records: Mapping[tuple[str, str], Record]) -> None:
        """Store records, by kind and name. An empty one removes its name, and one that is there already is left out."""
        with self.transaction():
            new = {name: each for name, each in records.items() if json.loads(json.dumps(each)) != self.get(*name)}
            if new and self.get(FORMAT, "").get("format_version") != FORMAT_VERSION:
                new = {(FORMAT, ""): {"format_version": FORMAT_VERSION}} | new
            self.append(PUBLISHED, {"/".join(name): each for name, each in new.items()})

    # Captions.

    @property
    def edition(self) -> str:
        """A digest that changes when any caption does."""
        return f"{self.rows('SELECT digest FROM edition')[0][0]:x}"

    def count(self) -> int:
        return int(self.rows("SELECT count(*) FROM videos")[0][0])

    def videos(self) -> Iterator[str]:
        for batch in self.paged("SELECT video FROM videos WHERE video > ? ORDER BY 1", b""):
            yield from (as_text(video) for (video,) in batch)

    def predicted(self, video: str) -> Caption | None:
        """Return the model's caption, if the folder lists the video."""
        return self.version(self.get(LISTED, video).get("version"))

    def corrected(self, video: str) -> Caption | None:
        """Return the caption with people's edits, if the folder lists the video."""
        listed = self.get(LISTED, video)
        predicted = self.version(listed.get("version"))
        return predicted and self._at_revision(predicted, listed["content"], self.revision(listed["content"]))

    def with_edits(self, predicted: Caption) -> Caption:
        """Return any model's caption with people's edits."""
        content = self._link_pictures(predicted, {})
        return self._at_revision(predicted, content, self.revision(content))

    def blank(self, video: str) -> Caption | None:
        """Return a caption with only the video's id and times, which takes no longer for a long video."""
        found = self.rows("SELECT start, duration FROM videos WHERE video = ?", as_blob(video))
        return Caption(video, start=found[0][0], duration=found[0][1]) if found else None

    def captions(self) -> Iterator[Caption]:
        """Yield every listed video's caption, with people's edits, by id."""
        for key, record, content, revision in self._versions_of_kind(LISTED):
            yield self._at_revision(self._from_record(key, record), as_text(content), revision or 0)

    def exported_captions(self) -> Iterator[Caption]:
        """Yield every caption as its own files show it, by id."""
        return (self._from_record(key, record) for key, record, _, _ in self._versions_of_kind(EXPORTED))

    def version(self, key: str | None) -> Caption | None:
        record = self.get(VERSION, key) if key else None
        return self._from_record(key, record) if key and record else None

    def versions(self, video: str) -> Iterator[Caption]:
        """Yield every version that the video's id has had, the newest first."""
        query = "SELECT name FROM records WHERE owner = ? AND kind = ? ORDER BY rowid DESC"
        keys = [as_text(key) for (key,) in self.rows(query, as_blob(video), VERSION)]
        return (version for version in map(self.version, keys) if version)

    def version_record(self, caption: Caption) -> Record:
        """Return the record from which `version` can make an edited caption from `corrected` again."""
        listed = self.get(LISTED, caption.id)
        return {
            "id": caption.id,
            "predicted": listed["version"],
            "content": listed["content"],
            "revision": caption.revision,
        }

    def add(self, captions: Iterable[Caption]) -> list[tuple[str, str]]:
        """List captions as their models wrote them. Returns the ids that had another content before, with that."""
        records: dict[tuple[str, str], Record] = {}
        replaced = []
        with self.transaction():
            for caption in captions:
                listed = {"version": version_key(caption), "content": self._link_pictures(caption, records)}
                before = self.get(LISTED, caption.id)
                if listed != before:
                    records |= {(VERSION, listed["version"]): caption.record(), (LISTED, caption.id): listed}
                if before and before["content"] != listed["content"]:
                    replaced.append((caption.id, before["content"]))
            self.publish(records)
        return replaced

    def content_of(self, video: str) -> str | None:
        """Return the name under which a listed video's edits are kept."""
        return self.get(LISTED, video).get("content")

    def content_for(self, caption: Caption) -> str:
        """Return the name under which edits to this caption are kept, whether or not it is still listed."""
        return str(self.get(ALIAS, caption.content).get("content", caption.content))

    def videos_with(self, content: str) -> list[str]:
        found = self.rows("SELECT name FROM records WHERE owner = ? AND kind = ?", as_blob(content), LISTED)
        return [as_text(name) for (name,) in found]

    # Edits.

    def revision(self, content: str) -> int:
        """Return how often edits have been saved for this content."""
        return int(self.rows("SELECT max(revision) FROM edits WHERE content = ?", as_blob(content))[0][0] or 0)

    def edits(self, content: str, revision: int | None = None, key: str | None = None) -> list[Edit]:
        """Return a content's edits in their order: all of them, those up to a revision, or those of one row."""
        if key is not None:
            query = "SELECT edit FROM edits INDEXED BY of_row WHERE content = ? AND key = ? ORDER BY revision, number"
            found = self.rows(query, as_blob(content), key)
        else:
            query = """SELECT edit FROM edits WHERE content = ? AND revision <= coalesce(?, revision)
                ORDER BY revision, number"""
            found = self.rows(query, as_blob(content), revision)
        return [Edit(*as_tuples(json.loads(edit))) for (edit,) in found]

    def edited_contents(self) -> Iterator[tuple[str, str]]:
        """Yield each content that has ever been edited, with the id that its video had then."""
        query = "SELECT content, video, max(revision) FROM edits WHERE content > ? GROUP BY 1 ORDER BY 1"
        return ((as_text(content), as_text(video)) for batch in self.paged(query, b"") for content, video, _ in batch)

    def edited_contents_without_pictures(self) -> list[str]:
        """List the edited contents whose pictures have no digest."""
        query = "SELECT 1 FROM records WHERE owner = ? AND kind = ?"
        with self.connected():
            return [each for each, _ in self.edited_contents() if not self.rows(query, as_blob(each), PICTURES)]

    def edited_spans(self, content: str) -> list[EditedSpan]:
        """Return the spans that still hold something of a person's."""
        return [each for each in fold(self.edits(content)) if not each.is_undone]

    def videos_in_conflict(self) -> list[str]:
        return [as_text(video) for (video,) in self.rows("SELECT video FROM videos WHERE conflicts ORDER BY 1")]

    def merge(self, content: str, clock: float, changes: Iterable[Change]) -> tuple[Merge, list[str]]:
        """Merge changes whose times are on a player's clock, which shows `clock` at the first frame. It saves nothing.

        Also returns the key of the row that each change goes to.
        """
        merge = Merge(_StoredState(self, content))
        return merge, [merge.add(each.shifted(-clock)) for each in changes]

    def save(self, content: str, video: str, edits: Sequence[Edit], revision: int | None = None) -> None:
        """Append one save's edits. They count for that content, whatever its id is then."""
        if edits:
            with self.transaction():
                revision = revision or self.revision(content) + 1
                record = {"format_version": EDITS_FORMAT_VERSION, "video": video, "revision": revision, "edits": edits}
                self.append(CORRECTIONS, {content: record})
                self.append(PUBLISHED, {f"{EDITS}/{content}": record})

    # Columns and conditions.

    def own_columns(self) -> list[str]:
        """List the columns that people have added: those of their last table, and any other that holds a cell."""
        questions = {name for name in self.moments.observed_columns() if not is_computed(name)}
        columns = [name for name in self.get(OWN, "").get("columns", ()) if name not in questions]
        for blob, content in self.rows("SELECT name, content FROM typed_columns ORDER BY rowid"):
            name = as_text(blob)
            if name not in columns and name not in questions:
                spans = self.edited_spans(as_text(content))
                columns += [name] if any(each.values.get(CELL + name) for each in spans) else []
        return columns

    def conditions(self, texts: Iterable[str], also_known: Iterable[str] = ()) -> list[Condition]:
        """Parse the texts of `--where` by this folder's fields. Raises UsageError for one that can't be meant."""
        names = [*OF_EVERY_SENTENCE, *also_known, *self.moments.observed_columns()]
        if DUPLICATES in names:  # then the folder has measures
            names += SOURCE_MEASURES
        fields = {name: Field(field_type(name)) for name in names if name != DUPLICATES}
        for name in self.own_columns():
            fields[f"your {name}" if name in OF_EVERY_SENTENCE else name] = Field(TEXT_TYPE, is_users=True)
        conditions = parse_conditions(texts, fields, self.moments.today())
        for condition in conditions:
            if condition.clock_range and not self.moments.has_clock_times():
                raise UsageError(
                    f"Can't filter by {condition.text!r:.120}, since no video here has a clock time. "
                    "`pipeline caption` reads it from a file's name or metadata, or by a --name-pattern."
                )
        for condition in conditions:
            check_values_occur([condition], self._facts_with(condition.name))
        return conditions

    def _facts_with(self, name: str) -> Iterator[Facts]:
        """Yield the facts among which a field's values are. A video or a camera may have no sentence."""
        if name == VIDEO:
            for video in self.videos():
                yield {name: video}
        elif name == CAMERA_NAME and name not in self.own_columns():
            for camera in self.moments.cameras():
                yield {name: camera}
        else:
            yield from (facts for _, facts in self.moments.facts())

    # Files.

    def make_due(self, video: str) -> None:
        """Have a video's files looked at, and written where they differ."""
        self.rows("INSERT OR REPLACE INTO due (video) VALUES (?)", as_blob(video), writes=True)

    def last_due(self) -> int:
        """Return a number that grows whenever files become due, or 0 if none is."""
        return int(self.rows("SELECT max(turn) FROM due")[0][0] or 0)

    # Indexing the journals.

    def index_lines(self, journal: str, records: Iterable[tuple[str, Record]]) -> None:
        for key, record in records:
            if journal == PUBLISHED:
                kind, name = key.split("/", 1)
            else:
                kind, name = EDITS if journal == CORRECTIONS else PLACE, key
            if kind in (FORMAT, EDITS):
                newest = FORMAT_VERSION if kind == FORMAT else EDITS_FORMAT_VERSION
                check_format_version(record.get("format_version"), newest, self.path.with_name(journal))
            if kind == EDITS:
                self._index_save(name, record)
            else:
                self._index_record(kind, name, record)

    def finish_indexing(self) -> None:
        for batch in self.paged("SELECT video FROM changed WHERE video > ? ORDER BY 1", b""):
            for (video,) in batch:
                self._index_video(as_text(video))
        self.rows("DELETE FROM changed")

    def _index_record(self, kind: str, name: str, record: Record) -> None:
        if kind == EXPORTED:
            self._index_files(name, record)
        if record:
            owner = record.get("id") if kind == VERSION else record.get("content")
            row = kind, as_blob(name), owner and as_blob(owner), json.dumps(record, separators=(",", ":"))
            self.rows("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", *row)
        else:
            self.rows("DELETE FROM records WHERE kind = ? AND name = ?", kind, as_blob(name))
        if kind == LISTED:
            self._mark_changed(name)
        elif kind == OWN:
            self.make_due(WHOLE)
        elif kind == REDACTED:  # which changes captions under their versions' names
            self._toggle_in_edition(digest(record)[:12])

    def _index_files(self, video: str, record: Record) -> None:
        before, files = self.get(EXPORTED, video), record.get("files", {})
        for name in before.get("files", {}).keys() - files.keys():
            self.rows("DELETE FROM files WHERE name = ?", as_blob(name))
        for name in files:
            self.rows("INSERT OR IGNORE INTO files (name, video) VALUES (?, ?)", as_blob(name), as_blob(video))
        if record.get("version") != before.get("version"):
            self.make_due(WHOLE)

    def _index_save(self, content: str, record: Record) -> None:
        blob, revision = as_blob(content), record["revision"]
        if self.rows("SELECT 1 FROM edits WHERE content = ? AND revision = ? LIMIT 1", blob, revision):
            return  # the other journal had it
        edits = [Edit(*each) for each in record["edits"]]
        for number, edit in enumerate(edits):
            row = blob, revision, number, as_blob(record["video"]), edit.key, json.dumps(edit)
            self.rows("INSERT INTO edits VALUES (?, ?, ?, ?, ?, ?)", *row)
            if edit.field.startswith(CELL):
                self.rows(
                    "INSERT OR IGNORE INTO typed_columns VALUES (?, ?)", as_blob(edit.field.removeprefix(CELL)), blob
                )
        for video in self.videos_with(content):
            if not self._index_in_place(video, content, revision, edits):
                self._mark_changed(video)

    def _index_in_place(self, video: str, content: str, revision: int, edits: Sequence[Edit]) -> bool:
        """Update just the edited rows, if the edits can affect no other. Returns whether they were such.

        That makes confirming, rejecting, rewording and typing in a cell take no longer for a long video.
        """
        query = "SELECT revision, conflicts FROM videos WHERE video = ?1 AND ?1 NOT IN changed"
        indexed = self.rows(query, as_blob(video))
        if not indexed or indexed[0][0] != revision - 1 or not all(map(_stays_in_its_row, edits)):
            return False
        blank, sentences = self.blank(video), []
        assert blank is not None
        for key in dict.fromkeys(edit.key for edit in edits):
            before = self.moments.sentence(video, key)
            spans = [each for each in fold(self.edits(content, key=key)) if each.track == SENTENCES]
            sentences.append(spans[0].sentence(before).shifted(blank.start))
            if before is None or before.span != sentences[-1].span:
                return False
        for sentence in sentences:
            self.moments.replace_sentence(video, sentence)
        version = _corrected_version(self.get(LISTED, video)["version"], revision)
        self._set_video_row(video, replace(blank, version=version, revision=revision), conflicts=indexed[0][1])
        return True

    def _index_video(self, video: str) -> None:
        caption = self.corrected(video)
        self.moments.replace_video(video, caption)
        self._set_video_row(video, caption, conflicts=len(caption.conflicts) if caption else 0)

    def _set_video_row(self, video: str, caption: Caption | None, conflicts: int) -> None:
        for (version,) in self.rows("DELETE FROM videos WHERE video = ? RETURNING version", as_blob(video)):
            self._toggle_in_edition(version)
        if caption:
            row = as_blob(video), caption.version, caption.revision, caption.start, caption.duration, conflicts
            self.rows("INSERT INTO videos VALUES (?, ?, ?, ?, ?, ?)", *row)
            self._toggle_in_edition(caption.version)
        self.make_due(video)

    def _toggle_in_edition(self, version: str) -> None:
        """Add or remove a version. The edition is their exclusive or, which SQLite has no operator for."""
        self.rows("UPDATE edition SET digest = (digest | ?1) - (digest & ?1)", int(version, 16))

    def _mark_changed(self, video: str) -> None:
        self.rows("INSERT OR IGNORE INTO changed VALUES (?)", as_blob(video))

    def _versions_of_kind(self, kind: str) -> Iterator[tuple[str, Record, bytes, int | None]]:
        """Yield, for each LISTED or EXPORTED video, its version's key and record, its content and its revision."""
        query = f"""SELECT r.name, v.name, v.record, r.owner, (SELECT max(revision) FROM edits WHERE content = r.owner)
            FROM records r
            JOIN records v ON v.kind = '{VERSION}' AND v.name = CAST(json_extract(r.record, '$.version') AS BLOB)
            WHERE r.kind = '{kind}' AND r.name > ? ORDER BY r.name"""
        for batch in self.paged(query, b""):
            for _, key, record, content, revision in batch:
                yield as_text(key), json.loads(record), content, revision

    def _from_record(self, key: str, record: Record) -> Caption:
        if "predicted" not in record:
            return replace(Caption.from_record(record), version=key)
        predicted = self._from_record(record["predicted"], self.get(VERSION, record["predicted"]))
        return self._at_revision(predicted, record["content"], record["revision"])

    def _at_revision(self, predicted: Caption, content: str, revision: int) -> Caption:
        if not revision:
            return predicted
        corrected = apply_edits(predicted, self.edits(content, revision), revision)
        return replace(corrected, version=_corrected_version(predicted.version, revision))

    def _link_pictures(self, caption: Caption, records: dict[tuple[str, str], Record]) -> str:
        """Return a caption's content. A new file whose pictures the folder knows gets theirs, and so their edits."""
        content = self.content_for(caption)
        if not caption.pictures or content != caption.content:
            return content
        known = records.get((PICTURES, caption.pictures)) or self.get(PICTURES, caption.pictures)
        if not known:
            records[PICTURES, caption.pictures] = {"content": content, "duration": caption.duration}
            return content
        lasts_as_long = abs(known["duration"] - (caption.duration or 0)) < SAME_DURATION
        if known["content"] == content or self.revision(content) or not lasts_as_long:
            return content
        records[ALIAS, content] = {"content": known["content"]}
        return str(known["content"])


class _StoredState(CurrentState):
    """A content's state in the catalog. Its caption is read only if the merge asks for all of its rows."""

    def __init__(self, catalog: Catalog, content: str) -> None:
        self._catalog, self._content = catalog, content
        self._video = next(iter(catalog.videos_with(content)), None)
        self._rows: dict[str, list[Sentence]] = {}

    def edited_span(self, track: str, key: str) -> EditedSpan | None:
        return next((each for each in fold(self._catalog.edits(self._content, key=key)) if each.track == track), None)

    def has_row(self, track: str, key: str) -> bool:
        if track == SENTENCES and self._video is not None:
            return self._catalog.moments.sentence(self._video, key) is not None
        return any(each.key == key for each in self.rows(track))

    def edited_spans(self, track: str) -> list[EditedSpan]:
        return [each for each in self._spans if each.track == track]

    def rows(self, track: str) -> list[Sentence]:
        if track not in self._rows:
            self._rows[track] = [each.shifted(-self._caption.start) for each in self._caption.track(track)]
        return self._rows[track]

    @cached_property
    def _spans(self) -> list[EditedSpan]:
        return fold(self._catalog.edits(self._content))

    @cached_property
    def _caption(self) -> Caption:
        """For a video that has left the folder, it has only the edited rows."""
        listed = self._catalog.corrected(self._video) if self._video is not None else None
        return listed or apply_edits(Caption(""), self._catalog.edits(self._content), 0)


def version_key(caption: Caption) -> str:
    """Return the name under which a whole caption is stored."""
    return digest(caption.record())[:12]


def _stays_in_its_row(edit: Edit) -> bool:
    """Taking an edit back may bring the model's words or rows back, and those aren't in the index."""
    sets_a_value = edit.value is not None and (edit.field, edit.value) != (TEXT, "")
    return (
        edit.track == SENTENCES
        and sets_a_value
        and (edit.field in (TEXT, REVIEW, PREDICTED) or edit.field.startswith(CELL))
    )


def _corrected_version(predicted: str, revision: int) -> str:
    return digest([predicted, revision])[:12]
