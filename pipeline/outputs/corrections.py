"""What people have changed in captions, kept by each video's content."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from videoprose.common.errors import check_format_version
from videoprose.common.files import content_digest
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.inputs.video import content_of
from videoprose.pipeline.outputs.caption import CORRECTED, Caption, Sentence
from videoprose.pipeline.outputs.edits import Change, merge, overlap

FORMAT_VERSION = 1
FILE = "corrections.jsonl"


def journal_digest(work: Path) -> str:
    """Empty while there are no corrections."""
    return content_digest(work / FILE) if (work / FILE).exists() else ""


def content_key(caption: Caption) -> str:
    return content_of(caption.fingerprint) if caption.fingerprint else caption.id


@dataclass
class Correction:
    """All that people have done to one video's caption. Times count from its first frame."""

    video: str  # its id at the time
    model_said: list[Sentence] = field(default_factory=list)
    sentences: list[Sentence] = field(default_factory=list)  # what they made of that
    revision: int = 0
    conflicts: list[list[str]] = field(default_factory=list)  # pairs of texts
    provenance: str = ""  # in their own words
    columns: dict[str, str] = field(default_factory=dict)
    speech: list[list[Any]] | None = None

    @classmethod
    def from_record(cls, record: Record) -> "Correction":
        fields = {name: value for name, value in record.items() if name != "format_version"}
        for name in ("model_said", "sentences"):
            fields[name] = [Sentence(*each) for each in record[name]]
        return cls(**fields)

    def written(self) -> list[str]:
        return [each.text for each in self.sentences if each.author == PERSON]

    def on(self, said: list[Sentence]) -> list[Sentence]:
        """Another model's sentences show wherever no person has written or removed one."""
        if [each[:3] for each in said] == [each[:3] for each in self.model_said]:
            return self.sentences
        written = [each for each in self.sentences if each.author == PERSON]
        claimed = [*written, *{*self.model_said} - {*self.sentences}]
        free = [each for each in said if not any(overlap(each, other) for other in claimed)]
        return sorted([*written, *free], key=lambda each: each.start)


class Corrections:
    """Its journal is never shortened, so it also holds every earlier state of every correction."""

    def __init__(self, path: Path) -> None:
        self._journal = Journal(path)
        for record in self._journal.records.values():
            check_format_version(record.get("format_version"), FORMAT_VERSION, path)
        self.by_content = {key: Correction.from_record(record) for key, record in self._journal.records.items()}
        self._opened: set[str] = set()

    def apply(self, caption: Caption) -> Caption:
        """A model's caption, as corrected."""
        if (correction := self.by_content.get(content_key(caption))) is None:
            return caption
        said = _shifted(caption.timed_sentences, -caption.start)
        shown = replace(caption, columns=tuple(correction.columns.items()))
        if correction.speech is not None:
            shown = replace(shown, speech=tuple(map(tuple, correction.speech)))
        if correction.sentences == correction.model_said:
            return shown
        sentences = [
            each if each.author == PERSON else each._replace(author=caption.model) for each in correction.on(said)
        ]
        revision = f", revision {correction.revision}" * (correction.revision > 1)
        rest = f"; the rest by {caption.model}" * any(each.author != PERSON for each in sentences)
        shown = shown.with_sentences(_shifted(sentences, caption.start))
        return replace(shown, correction=correction.provenance or CORRECTED + revision + rest)

    def conflicts(self, caption: Caption) -> list[list[str]]:
        """Those of which a person has yet to remove or change one side."""
        correction = self.by_content.get(content_key(caption))
        return [pair for pair in correction.conflicts if _both_stand(pair, caption.sentences)] if correction else []

    def open(self, caption: Caption) -> Correction:
        """The correction of a model's caption, to be changed and then saved."""
        self._opened.add(key := content_key(caption))
        return self.by_content.setdefault(key, Correction(caption.id))

    def edit(self, caption: Caption, base: Caption, found: Sequence[Change], vouched: bool = False) -> list[str]:
        """Makes in a model's caption the changes found against a version of it, all of which a person may vouch for.

        Returns the corrections that it would have deleted unseen, which stay.
        """
        late = caption.start - base.start
        found = [Change(_shifted(old, late), _shifted(new, late), after) for old, new, after in found]
        seen = _shifted(base.timed_sentences, late)
        sentences, conflicts = merge(self.apply(caption).timed_sentences, seen, found)
        if vouched:
            texts = set(base.sentences)
            sentences = [each._replace(author=PERSON) if each.text in texts else each for each in sentences]
        else:  # the model's own words, typed back, are the model's again
            typed = {each[:3] for change in found for each in change.added}
            restored = {each[:3]: each for each in caption.timed_sentences if each[:3] in typed}
            sentences = [restored.get(each[:3], each) for each in sentences]
        correction = self.open(caption)
        correction.video, correction.model_said = caption.id, _shifted(caption.timed_sentences, -caption.start)
        correction.sentences = _shifted(sentences, -caption.start)
        pairs = dict.fromkeys([*map(tuple, correction.conflicts), *conflicts])
        correction.conflicts = [list(pair) for pair in pairs if _both_stand(pair, [each.text for each in sentences])]
        return [kept for kept, other in conflicts if not other]

    def restore(self, caption: Caption, shown: Caption) -> bool:
        """From a model's caption and the same as it was last shown, if the journal has lost that much."""
        stated = re.match(rf"{CORRECTED}(?:, revision (\d+))?", shown.correction)
        revision, held = int(stated[1] or 1) if stated else 0, self.by_content.get(content_key(caption))
        if held is not None and held.revision >= revision:
            return False
        restored = self.open(caption)
        restored.model_said, restored.sentences = (
            _shifted(one.timed_sentences, -one.start) for one in (caption, shown)
        )
        restored.revision, restored.columns = max(0, revision - 1), dict(shown.columns)
        restored.provenance = "" if stated else shown.correction
        restored.speech = list(map(list, shown.speech or ())) if shown.speech != caption.speech else None
        return True

    def save(self) -> None:
        """Onto the disk itself, since the file that held the edit is about to be replaced."""
        records = {}
        for key in sorted(self._opened):
            correction, stored = self.by_content[key], self._journal.records.get(key)
            before = Correction.from_record(stored) if stored else Correction(correction.video)
            if correction != before:
                correction.revision += correction.sentences != before.sentences
                records[key] = {"format_version": FORMAT_VERSION, **vars(correction)}
        self._opened.clear()
        if records:
            self._journal.add(records)
            with self._journal.path.open("ab") as file:
                os.fsync(file.fileno())


def _both_stand(pair: Sequence[str], texts: Sequence[str]) -> bool:
    paragraph = " ".join(texts)
    return all(text and paragraph.count(text) >= pair.count(text) for text in pair)


def _shifted(sentences: Sequence[Sentence], seconds: float) -> list[Sentence]:
    return [each._replace(start=round(each.start + seconds, 3), end=round(each.end + seconds, 3)) for each in sentences]
