"""Taking what a person saved in one of a folder's files into its edits. All of a file is read before any counts."""

import json
from collections.abc import Collection, Container, Sequence
from functools import cache
from typing import NamedTuple

from videoprose.common.errors import examples
from videoprose.common.files import digest
from videoprose.common.video_names import strip_video_extension
from videoprose.common.wording import plural
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.inputs.tables import SPREADSHEET_ERROR
from videoprose.pipeline.outputs import read_back
from videoprose.pipeline.outputs.caption import PARAGRAPH, SCREEN_TEXT, SENTENCES, SPEECH, Caption
from videoprose.pipeline.outputs.catalog import EXPORTED, LACKING, LISTED, OWN, SAVED, Catalog
from videoprose.pipeline.outputs.cue_changes import Tracks, cue_changes, nearest_version, pair_cues
from videoprose.pipeline.outputs.facts import columns_of
from videoprose.pipeline.outputs.last_save import LastSave, saved_changes
from videoprose.pipeline.outputs.merge import Change
from videoprose.pipeline.outputs.read_back import Cells, SavedRow, SavedTable, SavedVideo, key_in
from videoprose.pipeline.outputs.saved_rows import as_meant, ignored_fields, ignored_recording_fields
from videoprose.pipeline.outputs.subtitles import SUBTITLES, TRANSCRIPTS
from videoprose.pipeline.outputs.table_changes import table_changes
from videoprose.pipeline.outputs.writers import (
    COLUMNS,
    PARAGRAPH_COLUMNS,
    PARAGRAPHS,
    RESULTS,
    TABLE,
    ExtraColumns,
    outline_entries,
    recording_entry,
    row_name,
)

TRACK_OF_FOLDER = {SUBTITLES: SENTENCES, TRANSCRIPTS: SPEECH, SCREEN_TEXT: SCREEN_TEXT}


class VersionChanges(NamedTuple):
    version: Caption
    last_save: LastSave


class EditImport:
    """One saved file. `read` raises ValueError if any of it can't be understood, and only `save` stores anything."""

    def __init__(self, catalog: Catalog, name: str, last_version: str | None = None) -> None:
        """`last_version` is the version that the file was last known to show."""
        self._catalog, self._name, self._last_version = catalog, name, last_version
        self._version = cache(catalog.version)
        self._found: list[VersionChanges] = []
        self._own: dict[str, object] | None = None  # the new OWN record
        self._outdated: list[str] = []  # videos whose later corrections the file lacks
        self.unapplied: list[str] = []  # changes to what can't be edited
        self.lacking: list[str] = []  # rows whose earlier changes, in this same file, it lacks

    def read(self, text: str, video: str) -> None:
        """Parse the file, and find its changes. `video` is whose file it is, unless it holds every video."""
        folder = self._name.partition("/")[0]
        if self._name == TABLE:
            self._read_table(read_back.read_table(text, self._name))
        elif self._name == PARAGRAPHS:
            self._read_paragraphs(read_back.read_table(text, self._name))
        elif self._name == RESULTS:
            for saved in read_back.read_results(text):
                self._read_json_video(saved)
        elif folder in TRACK_OF_FOLDER:
            cues = read_back.read_cues(text, is_webvtt=self._name.endswith(".vtt"))
            self._note(*self._nearest(video, {TRACK_OF_FOLDER[folder]: cues}))
        else:
            self.unapplied.append("all of it, since it is made from the sentences")

    def read_waiting_rows(self) -> None:
        """Read the rows that were added for videos that had no caption, of which some may have one now."""
        self._read_rows(SavedTable([], [], []), set(self._observed_headings([])))

    def save(self) -> list[str]:
        """Store the edits. Returns the videos that they changed."""
        self.lacking = [f"{each.version.id}: {row.text}" for each in self._found for row in each.last_save.lacking()]
        is_same_copy, edited = not self.lacking, []
        with self._catalog.transaction():
            if self.lacking:
                earlier = self._catalog.get(LACKING, self._name).get("rows", [])
                self._catalog.publish({(LACKING, self._name): {"rows": list(dict.fromkeys(earlier + self.lacking))}})
            for version, last_save in self._found:
                changes, content = list(last_save.new_changes(is_same_copy)), self._catalog.content_for(version)
                merge, keys = self._catalog.merge(content, version.start, filter(None, changes))
                self._catalog.save(content, version.id, merge.edits)
                keys_left = iter(keys)
                record = last_save.record([change and next(keys_left) for change in changes], is_same_copy)
                # Only after the edits, or a kill would make them look taken in.
                self._catalog.publish({(SAVED, self._save_name(version)): record})
                if merge.edits:
                    edited.append(version.id)
                for warning in merge.warnings:
                    log.warning("In %s, for %r, %s", self._name, version.id, warning)
            if self._own is not None:
                self._catalog.publish({(OWN, ""): self._own})
        if self.lacking or self._outdated:
            log.warning(
                "%s looks like an older copy: it lacks the latest corrections of %s. They are kept. To undo one, "
                "reopen the table and change it there.",
                *(self._name, examples(self.lacking or self._outdated)),
            )
        return edited

    def _note(
        self,
        version: Caption,
        changes: Sequence[Change],
        keys_in_file: Container[str] | None = None,
        unticked: Container[str] = (),
    ) -> None:
        record = self._catalog.get(SAVED, self._save_name(version))
        if changes or record:
            self._found.append(VersionChanges(version, LastSave(record, changes, keys_in_file, unticked)))

    def _saved_before(self, version: Caption) -> list[Change]:
        return saved_changes(self._catalog.get(SAVED, self._save_name(version)))

    def _save_name(self, version: Caption) -> str:
        return digest([self._name, version.version])

    # Files without keys.

    def _nearest(self, video: str, tracks: Tracks) -> tuple[Caption, list[Change]]:
        """Find the version that the file began as, and what it changes in that."""
        likeliest = self._last_version or self._catalog.get(EXPORTED, video).get("version")
        last = self._catalog.version(likeliest)
        if last and _is_unchanged(last, tracks):
            return last, []
        versions = list(self._catalog.versions(video))
        if not versions:
            raise ValueError(f"no video here is named {video!r}; remove that entry")
        version, changes = nearest_version(versions, tracks, likeliest, self._saved_before)
        if not changes and last and last.revision > version.revision:
            self._outdated.append(video)
        return version, changes

    def _read_json_video(self, saved: SavedVideo) -> None:
        version, changes = self._nearest(saved.id, saved.tracks)
        if saved.paragraph is not None:
            changes += self._paragraph_changes(version, saved.paragraph)
        self._note(version, changes)
        for old, row in pair_cues(version, SENTENCES, saved.tracks[SENTENCES]):
            if old and row:
                self.unapplied += (f"the {name} of {saved.id}" for name in ignored_fields(row, old, version))
        if saved.outline and saved.outline != json.loads(json.dumps(outline_entries(version))):
            self.unapplied.append(f"the summary or chapters of {saved.id}")
        if saved.recording is not None and saved.recording != recording_entry(version):
            self.unapplied.append(f"the camera or start of {saved.id}")

    def _read_paragraphs(self, table: SavedTable) -> None:
        self.unapplied += (f"the column {name}" for name in table.header if name not in PARAGRAPH_COLUMNS)
        for row in table.rows:
            text = row.get("caption")
            version = self._catalog.version(self._newest_version(row.get("video", "")))
            if version is None:
                self.unapplied.append(f"the row of {row.get('video')}, which has no caption")
            elif text is not None and not SPREADSHEET_ERROR.fullmatch(text):
                self._note(version, self._paragraph_changes(version, text))

    def _paragraph_changes(self, version: Caption, text: str) -> list[Change]:
        """Return the change to a paragraph, unless the text is one that we wrote, for this version or another."""
        (old,) = version.track(PARAGRAPH)
        new = as_meant(text, old.text)
        if new == old.text:
            return []
        if not new:
            return [Change(old, None, PARAGRAPH)]
        same = [each for each in self._catalog.versions(version.id) if as_meant(text, each.paragraph) == each.paragraph]
        is_from_earlier_save = any(each.written_paragraph and each.revision > version.revision for each in same)
        # The release that wrote the file may have built its paragraphs otherwise.
        is_as_written = digest(new.split()) in self._catalog.get(EXPORTED, version.id).get("paragraphs", ())
        if is_from_earlier_save or not (same or is_as_written):
            return [Change(old, old._replace(text=new), PARAGRAPH)]
        if version.written_paragraph:
            self._outdated.append(version.id)
        return []

    # The table.

    def _read_table(self, table: SavedTable) -> None:
        if "key" not in table.header:
            raise ValueError("it lacks the column key; put that back, or move the file away to get a new one")
        read_back.check_decimal_marks(table.rows)
        observed = self._observed_headings(table.rows)
        self._read_rows(read_back.with_known_headings(table, {*observed, *self._catalog.own_columns()}), observed)

    def _observed_headings(self, rows: Sequence[Cells]) -> set[str]:
        """Return the headings of measures and answers. The sheet may be from before a question was dropped."""
        versions = filter(None, map(self._version, {key_in(row)[1] for row in rows}))
        names = set(self._catalog.moments.observed_columns()).union(*map(columns_of, versions))
        return set(map(ExtraColumns(self._catalog.get(OWN, "").get("columns", ())).heading, names))

    def _read_rows(self, table: SavedTable, observed: Collection[str]) -> None:
        own = self._catalog.get(OWN, "")
        rows, waiting = _with_waiting_rows(table, own.get("rows", ()))
        by_version: dict[str, list[SavedRow]] = {}
        strays, errors = [], []
        for (line, row), (version, is_its_own) in zip(rows, self._versions_of([row for _, row in rows]), strict=True):
            if version:
                try:
                    saved = read_back.parse_row(row, observed)
                    by_version.setdefault(version, []).append(saved if is_its_own else saved._replace(key=""))
                except ValueError as error:
                    errors.append(f"line {line}: {error}")
            elif row.get("caption", "").strip() or any(cell for name, cell in row.items() if name not in COLUMNS):
                strays.append(row)
        if errors:
            raise ValueError("; ".join(errors[:5]) + (f"; and {len(errors) - 5} more" if errors[5:] else ""))
        for key, saved_rows in by_version.items():
            self._read_version(key, saved_rows)
        kept = {row["key"] if row.get("key") in waiting else f"r{digest(row)}": row for row in strays}
        columns = [name for name in table.header if name not in COLUMNS and name not in observed]
        self._own = {
            "columns": columns if table.header else own.get("columns", []),
            "rows": [{**row, "key": key} for key, row in kept.items()],
        }
        if kept.keys() - waiting:
            names = examples(row.get("video", "") for row in strays)
            log.warning("Kept at the table's end: %s naming no captioned video (%s)", plural(len(kept), "row"), names)

    def _read_version(self, key: str, rows: Sequence[SavedRow]) -> None:
        version = self._version(key)
        assert version is not None
        unticked = {row.key for row in rows if row.is_unticked}
        self._note(version, table_changes(version, rows), {row.key for row in rows}, unticked)
        by_key = {each.key: each for each in version.rows}
        for row in rows:
            if row.key in by_key:
                ignored = ignored_fields(row, by_key[row.key], version)
            else:
                ignored = ignored_recording_fields(row, version)
            self.unapplied += (f"the {name} of {version.id}" for name in ignored)

    def _versions_of(self, rows: Sequence[Cells]) -> list[tuple[str, bool]]:
        """Return the key of each row's version, and whether the row itself has it.

        A row without one goes with the nearest row of its video that has. The key is empty if there is no such video.
        """
        own = [self._version_in_key(row) for row in rows]
        nearest = {row.get("video", ""): key for row, key in zip(reversed(rows), reversed(own), strict=True) if key}
        found = []
        for row, key in zip(rows, own, strict=True):
            name = row.get("video", "")
            nearest[name] = key or nearest.get(name) or self._newest_version(name)
            found.append((nearest[name], bool(key)))
        return found

    def _version_in_key(self, row: Cells) -> str:
        """Return the version that a row's key names, unless the row was pasted under another video's name."""
        key, name = key_in(row)[1], row.get("video", "")
        version = self._version(key)
        if version and (name in (version.id, row_name(version)) or self._video_named(name) in (None, version.id)):
            return key
        return ""

    def _video_named(self, name: str) -> str | None:
        spellings = (name, name.strip(), strip_video_extension(name.strip()))
        return next((each for each in spellings if self._catalog.get(LISTED, each)), None)

    def _newest_version(self, name: str) -> str:
        video = self._video_named(name)
        if video is None:
            return ""
        return str(self._catalog.get(EXPORTED, video).get("version") or self._catalog.get(LISTED, video)["version"])


def _is_unchanged(version: Caption, tracks: Tracks) -> bool:
    try:
        return not cue_changes(version, tracks)
    except ValueError:  # which is reported unless another version explains it
        return False


def _with_waiting_rows(table: SavedTable, waiting: Sequence[Cells]) -> tuple[list[tuple[int, Cells]], set[str]]:
    """Return a table's rows with their lines, followed by the waiting rows that it lacks, and those rows' keys.

    A sheet that has stayed open has its waiting rows without the keys that we gave them.
    """
    keys = {row.get("key") for row in table.rows}
    retyped = {row.get("video") for row in table.rows if not row.get("key")}
    absent = [row for row in waiting if row["key"] not in keys and row.get("video") not in retyped]
    rows: list[tuple[int, Cells]] = [*zip(table.lines, table.rows, strict=True), *((0, row) for row in absent)]
    return rows, {row["key"] for row in waiting}
