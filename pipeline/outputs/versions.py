"""Every caption that a folder's files have held, since a file may be saved from a copy that was opened long ago."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from videoprose.common.files import digest
from videoprose.common.video_names import strip_video_extension
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.inputs.tables import MODEL_LABELLED
from videoprose.pipeline.outputs.caption import OLDER, Caption
from videoprose.pipeline.outputs.edits import Change, Said, changes, distance
from videoprose.pipeline.outputs.read_back import Saved
from videoprose.pipeline.outputs.writers import row_name

VERSIONS, LISTING = "versions.jsonl", "listed.jsonl"
_DEFAULTS = {each.name: each.default for each in fields(Caption) if each.name not in ("insight", "failure")}


def as_record(caption: Caption) -> Record:
    return {name: value for name, default in _DEFAULTS.items() if (value := getattr(caption, name)) != default}


def from_record(record: Record) -> Caption:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return Caption(**{name: frozen(value) for name, value in record.items() if name in _DEFAULTS})


def version_key(caption: Caption) -> str:
    return digest(as_record(caption))


class Version(NamedTuple):
    key: str
    caption: Caption
    saved_in: str | None = None  # the file in which a person saved it; None for one that we wrote


class Versions:
    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, captions: Iterable[Caption], saved_in: str | None = None) -> None:
        source = {"saved_in": saved_in} if saved_in else {}
        records = {digest(record): record for each in captions if (record := as_record(each) | source)}
        if records and (new := {key: record for key, record in records.items() if key not in self._journal.records}):
            self._journal.add(new)
            vars(self).pop("_by_name", None)

    def of(self, name: str) -> list[Version]:
        """The newest first. A table may name a video by its file, and a spreadsheet may have trimmed the name."""
        keys = self._by_name.get(name) or self._by_name.get(_loose(name)) or []
        keys = keys or self._by_name.get(strip_video_extension(name), [])
        records = [(key, self._journal.records[key]) for key in reversed(keys)]
        return [Version(key, from_record(record), record.get("saved_in")) for key, record in records]

    @cached_property
    def _journal(self) -> Journal:
        return Journal(self.path)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        keys = defaultdict(list)
        for key, record in self._journal.records.items():
            names = {record["id"], row_name(record["id"], record.get("file"))}
            for name in {*names, *map(_loose, names)}:
                keys[name].append(key)
        return keys


class Listing:
    """The videos that a folder lists: the model's caption of each, and the version that the files show."""

    def __init__(self, path: Path) -> None:
        self._journal = Journal(path)

    def get(self, video: str) -> Caption | None:
        return from_record(record) if (record := self._journal.records.get(video)) else None

    def captions(self) -> dict[str, Caption]:
        return {video: from_record(record) for video, record in self._journal.records.items() if record}

    def shown(self, video: str) -> str | None:
        return self._journal.records.get(video, {}).get("shown")

    def is_corrected(self, video: str) -> bool:
        return "corrected" in self._journal.records.get(video, {})

    def corrected(self) -> Iterator[tuple[Caption, Caption]]:
        """Each as the model wrote it and as it is shown: a second copy of the corrections."""
        records = self._journal.records.values()
        return ((from_record(each), from_record(each["corrected"])) for each in records if "corrected" in each)

    def changed(self, shown: Iterable[Caption]) -> list[Caption]:
        return [each for each in shown if version_key(each) != self.shown(each.id)]

    def update(self, listed: Mapping[str, Caption], changed: Iterable[Caption]) -> None:
        held = self._journal.records
        records: dict[str, Record] = {video: {} for video, record in held.items() if record and video not in listed}
        for each in changed:
            records[each.id] = {**as_record(listed[each.id]), "shown": version_key(each)}
            if each != listed[each.id]:
                records[each.id]["corrected"] = as_record(each)
        # Another model's caption may lie wholly under a correction, and show no change.
        for video, caption in listed.items():
            if video not in records and "corrected" in held[video] and caption != from_record(held[video]):
                records[video] = as_record(caption) | {name: held[video][name] for name in ("shown", "corrected")}
        if records:
            self._journal.add(records)
            self._journal.keep_only(listed)


def nearest(saved: Saved, versions: list[Version], file: str) -> tuple[Version, list[Change]]:
    """The version that a file most likely began as, and the changes since. `versions` has the one last shown first."""
    shown = versions[0]
    if saved.said is None:
        return shown, []
    stated = [each for each in versions if has_provenance(each.caption, saved.provenance)]
    candidates = []
    for version in stated if any(not each.saved_in for each in stated) else versions:
        if version.saved_in is None or (version.saved_in == file and _carries_on(saved.said, version, versions)):
            if not (found := changes(version.caption, saved.said)):
                break
            candidates.append((version, found))
    else:
        version, found = min(candidates, key=lambda pair: distance(pair[0].caption, pair[1]))
    last_saved = next((each for each in versions if each.saved_in), None)
    # Where a file says nothing of its version, and its own edit is the last, its earlier text is that edit undone.
    undone = not stated and not found and last_saved and last_saved.saved_in == file
    if undone and last_saved and last_saved.caption.timed_sentences == shown.caption.timed_sentences:
        return shown, changes(shown.caption, saved.said)
    return version, found


def _carries_on(said: Said, earlier: Version, versions: list[Version]) -> bool:
    """Whether a file still has the words typed into its earlier save, or mends their spelling. Else it is a rival's."""
    ours = (each.caption for each in versions if not each.saved_in)
    given = _words(each.text for each in ours if each.provenance == earlier.caption.provenance)
    now = _words([said] if isinstance(said, str) else (text for text, _ in said))
    dropped = _words(earlier.caption.sentences) - given - now
    return all(word.isalpha() and get_close_matches(word, now - given, cutoff=0.8) for word in dropped)


def _words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in re.findall(r"\w+", text.lower())}


def has_provenance(caption: Caption, stated: str | None) -> bool:
    stated = stated and stated.removesuffix(OLDER)
    return stated == caption.provenance.removesuffix(OLDER) or (stated == MODEL_LABELLED and not caption.correction)


def _loose(name: str) -> str:
    """Marked, so that it is never taken for another video's exact name."""
    return "/" + unicodedata.normalize("NFC", name.encode("utf-8", "backslashreplace").decode()).strip()
