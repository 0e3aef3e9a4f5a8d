"""Taking what a person saved in one of a folder's files into its corrections. All of it is read before any counts."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from videoprose.common.errors import examples
from videoprose.common.files import digest
from videoprose.common.video_names import strip_video_extension
from videoprose.extract.video import Cue
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.outputs import read_back
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.catalog import EXPORTED, LISTED, OWN, VERSION, Catalog
from videoprose.pipeline.outputs.corrections import Edit, Merge
from videoprose.pipeline.outputs.edits import RowEdits, nearest
from videoprose.pipeline.outputs.facts import answers_of, columns_of
from videoprose.pipeline.outputs.read_back import Saved, key_in, saved_row
from videoprose.pipeline.outputs.subtitles import CHAPTERS, SCREEN_TEXT, TRANSCRIPTS
from videoprose.pipeline.outputs.writers import COLUMNS, RESULTS, TABLE, Added, row_name

Row = Mapping[str, str]


class Change(NamedTuple):
    base: Caption
    edits: Sequence[Edit] = ()
    speech: tuple[Cue, ...] | None = None
    draft: str = ""  # the key under which to keep `base` with these edits, for the file's next save
    paragraph: str = ""


class Intake:
    def __init__(self, catalog: Catalog, name: str, held: str | None = None) -> None:
        """`held` is the version that the file was last known to have."""
        self._catalog, self._name, self.held = catalog, name, held
        self._version = cache(catalog.version)
        self._changes: list[Change] = []
        self._behind: list[str] = []  # videos whose later corrections it lacks
        self._added: dict[str, object] | None = None

    def read(self, text: str, video: str) -> None:
        if self._name == TABLE:
            header, rows = read_back.read_rows(text, self._name)
            if "key" not in header:
                raise ValueError("it lacks the column key; put that back, or move the file away to get a new one")
            read_back.check_decimal_marks(rows)
            self.read_rows(rows, header)
        elif self._name == RESULTS:
            for entry in read_back.read_results(text):
                self.read_cues(*entry)
        elif self._name.startswith((CHAPTERS, SCREEN_TEXT)):
            raise ValueError("you have edited it, and it is not read back; move it away to get ours again")
        elif not self._name.endswith((".srt", ".vtt")):
            raise ValueError(f"only {TABLE} is read back; make the edit there, and move this file away")
        elif (found := read_back.read_cues(text, escaped=self._name.endswith(".vtt"))) is not None:
            if self._name.startswith(TRANSCRIPTS):
                self._changes.append(Change(next(iter(self._versions(video).values())), (), read_back.as_speech(found)))
            else:
                self.read_cues(video, found)

    def read_cues(
        self, video: str, cues: Sequence[Saved], speech: tuple[Cue, ...] | None = None, paragraph: str = ""
    ) -> None:
        versions = self._versions(video)
        key, edits = nearest(versions, cues, self._replaced(versions))
        base, latest = versions[key], next(iter(versions.values()))
        self._behind += [video] * (latest.revision > base.revision)
        is_new = all(speech != _rounded(each.speech) for each in versions.values())  # or it is an old copy's
        draft = digest([self._name, key, edits])
        if paragraph and any(paragraph.split() == each.paragraph.split() for each in versions.values()):
            paragraph = ""
        self._changes.append(Change(base, edits, speech if is_new else None, draft, paragraph))
        self.held = draft if edits else key

    def read_rows(self, rows: Sequence[Row], header: Sequence[str] | None = None) -> None:
        """With those that have been waiting for their video to be captioned."""
        added = self._catalog.get(OWN, "")
        ours = self._observed_columns(rows, added.get("columns", ()))
        rows = [self._without_observations(row, ours) for row in rows] if ours else rows
        waiting = {row["key"]: row for row in added.get("rows", ())}
        waiting |= {row["key"]: row for row in rows if row.get("key") in waiting}
        # A sheet that stays open has them without their keys.
        again, keys = {row.get("video") for row in rows if not row.get("key")}, {row.get("key") for row in rows}
        waiting = {key: row for key, row in waiting.items() if key in keys or row.get("video") not in again}
        groups, strays = self._by_version([*(row for row in rows if row.get("key") not in waiting), *waiting.values()])
        self._take_rows(groups)
        kept = {row.get("key") if row.get("key") in waiting else f"r{digest(row)}": row for row in strays}
        self._added = {
            "columns": added.get("columns", [])
            if header is None
            else [each for each in header if each not in {*COLUMNS, *ours}],
            "rows": [{**row, "key": key} for key, row in kept.items()],
        }
        if kept.keys() - waiting.keys():
            names = examples(row.get("video", "") for row in strays)
            log.warning("%d rows name no video that has a caption, and stay at the table's end: %s", len(kept), names)

    def save(self) -> list[str]:
        """Returns the videos that it changed."""
        changes = [each for each in self._changes if each.edits or each.speech is not None or each.paragraph]
        with self._catalog.transaction():
            for base, edits, speech, _, paragraph in changes:
                for text, other in self._catalog.correct(base, edits, speech, paragraph):
                    if not other:
                        log.warning(
                            "%s drops a sentence of %r that was corrected elsewhere, so it stays: %r",
                            self._name,
                            base.id,
                            text,
                        )
            # Only now, or a kill would make these edits look taken.
            drafts = {
                (VERSION, each.draft): self._drafted(each)
                for each in self._changes
                if each.edits or self._version(each.draft)
            }
            self._catalog.publish(drafts | ({} if self._added is None else {(OWN, ""): self._added}))
        if self._behind:
            log.warning(
                "%s looks like an older copy: it lacks the latest corrections of %s. They are kept. To undo "
                "one, open the table anew and change it there.",
                *(self._name, examples(self._behind)),
            )
        return [each.base.id for each in changes]

    def _observed_columns(self, rows: Iterable[Row], own: Sequence[str]) -> set[str]:
        """The sheet may be from before a question was dropped."""
        versions = filter(None, map(self._version, {key_in(row)[1] for row in rows}))
        names = set(self._catalog.observed_columns()).union(*map(columns_of, versions))
        return set(map(Added(own).heading, names))

    def _without_observations(self, row: Row, ours: Collection[str]) -> Row:
        """But for an answer that a person has changed. An empty cell gives the model's back."""
        (key, version), kept = key_in(row), {name: cell for name, cell in row.items() if name not in ours}
        if (caption := self._version(version)) is None:
            return kept
        for sentence in (each for each in caption.timed_sentences if each.key == key):
            for question, (answer, _) in answers_of(caption, sentence).items():
                if (cell := row.get(question)) is not None:
                    kept[question] = "" if cell.strip().casefold() == answer.casefold() else cell.strip()
        return kept

    def _versions(self, video: str) -> dict[str, Caption]:
        """The one that the file last had comes first."""
        if not (versions := self._catalog.versions(video, self._name)):
            raise ValueError(f"no video here is named {video!r}; remove that entry")
        first = (key for key in (self.held, self._catalog.get(EXPORTED, video).get("version")) if key in versions)
        return {key: versions[key] for key in first} | versions

    def _by_version(self, rows: Sequence[Row]) -> tuple[dict[str, list[Saved]], list[Row]]:
        """A row without a key goes with its video's nearest that has one. The rest are of no sentence."""
        versions = [self._version_of(row) for row in rows]
        latest = {row.get("video", ""): key for row, key in zip(rows[::-1], versions[::-1], strict=True) if key}
        groups, strays = defaultdict(list), []
        for row, own in zip(rows, versions, strict=True):
            name = row.get("video", "")
            key = latest[name] = own or latest.get(name) or self._newest(name)
            saved = saved_row(row if own else {**row, "key": ""}) if key else Saved(row.get("caption"))
            if key:
                groups[key].append(saved)
            elif (saved.text or "").strip() or any(cell for column, cell in row.items() if column not in COLUMNS):
                strays.append(row)
        return groups, strays

    def _version_of(self, row: Row) -> str:
        """Its key's, unless it was pasted under another video's name."""
        if (version := self._version(key := key_in(row)[1])) is None:
            return ""
        name = row.get("video", "")
        return key if name in (version.id, row_name(version)) or self._listed(name) in (None, version.id) else ""

    def _listed(self, name: str) -> str | None:
        names = (name, name.strip(), strip_video_extension(name.strip()))
        return next((each for each in names if self._catalog.said(each)), None)

    def _newest(self, name: str) -> str:
        if (video := self._listed(name)) is None:
            return ""
        return str((self._catalog.get(EXPORTED, video) or self._catalog.get(LISTED, video)).get("version", ""))

    def _take_rows(self, groups: Mapping[str, Sequence[Saved]]) -> None:
        """As the next save of the sheet that was saved last; or if it shows itself another copy, as a first save."""
        found = {
            key: (self._draft(key), RowEdits(self._base(key), self._draft(key), rows)) for key, rows in groups.items()
        }
        behind = {
            key
            for key, (_, each) in found.items()
            if each.lacks_earlier_words or self._has_replaced_words(key, groups[key])
        }
        self._behind += (draft.id for key, (draft, each) in found.items() if key in behind or each.lacks_earlier_edits)
        if behind:
            found = {
                key: (self._base(key), RowEdits(self._base(key), self._base(key), rows)) for key, rows in groups.items()
            }
        self._changes += (
            Change(draft, each.edits(), None, self._draft_key(key)) for key, (draft, each) in found.items()
        )

    def _replaced(self, versions: Iterable[str]) -> set[str]:
        """What the saves of this file have done away with."""
        return {text for key in versions for text in self._catalog.get(VERSION, key).get("replaced", ())}

    def _has_replaced_words(self, key: str, rows: Sequence[Saved]) -> bool:
        if not (replaced := self._replaced([self._draft_key(key)])):
            return False
        return any(row.text in replaced and row.text not in self._draft(key).sentences for row in rows)

    def _base(self, key: str) -> Caption:
        base = self._version(key)
        assert base
        return base

    def _draft_key(self, key: str) -> str:
        return digest([self._name, key])

    def _draft(self, key: str) -> Caption:
        return self._version(self._draft_key(key)) or self._base(key)

    def _drafted(self, change: Change) -> dict[str, object]:
        base = change.base
        sentences = Merge(base.timed_sentences, {each.key for each in base.timed_sentences}, base.start).make(
            change.edits
        )
        gone = {old.text for old, new in change.edits if old and (not new or new.text != old.text)}
        replaced = sorted(gone.union(self._replaced([change.draft])))
        return replace(base, timed_sentences=sentences).record() | {"saved_in": self._name, "replaced": replaced}


def _rounded(speech: tuple[Cue, ...] | None) -> tuple[Cue, ...] | None:
    return speech and read_back.as_speech([Saved(text.strip(), start, end) for text, start, end in speech])
