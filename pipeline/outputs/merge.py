"""Turning what a person changed in some version of a row into edits, given what others have edited since.

It is a three-way merge, field by field. Where two people set one field differently, the later one's version becomes a
second row, and the two conflict until one is removed.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.outputs.caption import PARAGRAPH, SENTENCES, Sentence, overlap_seconds
from videoprose.pipeline.outputs.edits import (
    ADDED,
    BESIDE,
    IN_A_GAP,
    PREDICTED,
    REVIEW,
    RIVAL_OF,
    TEXT,
    TIMES,
    Edit,
    EditedSpan,
    changed_fields,
    fields_of,
    is_same_span,
)


class Change(NamedTuple):
    """A row as a person found it, and as they left it. Without `old` it was added, and without `new` removed."""

    old: Sentence | None
    new: Sentence | None
    track: str = SENTENCES

    def shifted(self, seconds: float) -> "Change":
        return Change(self.old and self.old.shifted(seconds), self.new and self.new.shifted(seconds), self.track)


class CurrentState(ABC):
    """What a merge needs to know of a video, with times from its first frame.

    The first two answer an ordinary edit, and must take no longer for a long video.
    """

    @abstractmethod
    def edited_span(self, track: str, key: str) -> EditedSpan | None: ...

    @abstractmethod
    def has_row(self, track: str, key: str) -> bool: ...

    @abstractmethod
    def edited_spans(self, track: str) -> list[EditedSpan]: ...

    @abstractmethod
    def rows(self, track: str) -> list[Sentence]: ...


class Merge:
    """The changes of one save of one video, with times from its first frame."""

    def __init__(self, state: CurrentState) -> None:
        self._state = state
        self._touched: dict[tuple[str, str], EditedSpan] = {}  # as this save leaves them
        self.edits: list[Edit] = []
        self.has_conflict = False
        self.warnings: list[str] = []  # of the conflicts that leave no two rows to show for it

    def add(self, change: Change) -> str:
        """Merge one change. Returns the key of the row that it went to."""
        old, new, track = change
        if track == PARAGRAPH:
            return self._change_paragraph(old.text if old else "", new.text if new else "")
        if old is not None:
            return self._change_row(self._find(track, old), old, new or old._replace(text=""))
        assert new is not None
        restored = self._edited_span(track, new.key)
        if restored:  # an undo
            self._set_all(restored, changed_fields(restored.sentence(), new))
            return restored.key
        return self._add_row(track, new._replace(author=PERSON))

    def _change_row(self, span: EditedSpan, old: Sentence, new: Sentence) -> str:
        seen, wanted = fields_of(old), changed_fields(old, new)
        clashing = [
            name
            for name, value in wanted.items()
            if name in span.values and span.values[name] not in (seen.get(name), value)
        ]
        if span.is_removed and TEXT not in wanted:
            if wanted:
                self._warn(f"a sentence that was removed elsewhere was edited, and stays removed: {old.text!r}")
            return span.key
        if clashing and not new.text:
            self._warn(f"a sentence that was corrected elsewhere was removed, so it stays: {span.values[TEXT]!r}")
            return span.key
        if clashing:
            return self._add_rival(span, old, wanted)
        # Words that a person has reviewed or replaced stay as they saw them.
        is_fixed = REVIEW in span.values or TEXT in span.values
        if wanted and not is_fixed and ADDED not in span.values and (old.author != PERSON or not span.values):
            self._set(span, PREDICTED, (old.text, old.author, old.confidence))
        self._set_all(span, wanted)
        return span.key

    def _change_paragraph(self, old: str, new: str) -> str:
        """Set the paragraph. The later of two wins, and an empty one gives the automatic one back."""
        span = self._edited_span(PARAGRAPH, PARAGRAPH) or EditedSpan(PARAGRAPH, (0, 0), PARAGRAPH)
        if span.values.get(TEXT, old) not in (old, new):
            self._warn(
                f"the paragraph was also rewritten elsewhere, and this version was dropped: {span.values[TEXT]!r}"
            )
        if new != old:
            self._set(span, TEXT, new or None)
        return PARAGRAPH

    def _add_rival(self, span: EditedSpan, old: Sentence, wanted: dict[str, Any]) -> str:
        """Keep a conflicting change as a second row, which has the first one's values in its other fields."""
        first = span.values.get(RIVAL_OF, span.key)
        for other in self._edited_spans(span.track):  # the same change may come twice, from two files
            if other.values.get(RIVAL_OF) == first and wanted.items() <= fields_of(other.sentence()).items():
                return other.key
        if span.is_removed:
            self._warn(f"a sentence that was removed elsewhere was reworded, so it is back: {wanted[TEXT]!r}")
        self.has_conflict = True
        rival = EditedSpan(span.track, span.span, self._new_key(span.track, old))
        for name, value in (span.values | wanted | {ADDED: BESIDE, RIVAL_OF: first}).items():
            self._set(rival, name, value)
        return rival.key

    def _add_row(self, track: str, new: Sentence) -> str:
        rows = {each.key: each for each in self._state.rows(track)}
        rows |= {span.key: span.sentence(rows.get(span.key)) for span in self._touched.values() if span.track == track}
        for row in rows.values():  # the same addition may come twice, from two files or after a kill
            if row.cue == new.cue:
                return self._change_row(self._find(track, row), row, _with_fields_of(new, row))
        is_beside = any(overlap_seconds(row.span, new.span) > 0 for row in self._state.rows(track))
        span = EditedSpan(track, new.span, self._new_key(track, new))
        self._set(span, ADDED, BESIDE if is_beside else IN_A_GAP)
        self._set_all(span, fields_of(new))
        return span.key

    def _find(self, track: str, old: Sentence) -> EditedSpan:
        """Return the edited span that this row shows, which is a new one if nobody has edited it yet."""
        found = self._edited_span(track, old.key)
        if not found and not self._state.has_row(track, old.key):  # it is an earlier model's
            others = (each for each in self._edited_spans(track) if each.stands_for_its_span and not each.is_undone)
            found = next((each for each in others if is_same_span(each.span, old.span)), None)
        return found or EditedSpan(track, old.span, old.key)

    def _set_all(self, span: EditedSpan, values: dict[str, Any]) -> None:
        """Set these fields. The model's own words, or the span's own times, take the edit back."""
        unedited = {TIMES: span.span, TEXT: span.values.get(PREDICTED, [None])[0]}
        for name, value in values.items():
            self._set(span, name, None if value == unedited.get(name) else value)

    def _set(self, span: EditedSpan, name: str, value: Any) -> None:
        if span.values.get(name) != value:
            span.set(name, value)
            self._touched[span.track, span.key] = span
            self.edits.append(Edit(span.track, span.span, span.key, name, value))

    def _warn(self, warning: str) -> None:
        self.has_conflict = True
        self.warnings.append(warning)

    def _new_key(self, track: str, sentence: Sentence) -> str:
        taken = {each.key for each in self._edited_spans(track)} | {each.key for each in self._state.rows(track)}
        return sentence._replace(text=f"added: {sentence.text}").with_key(0, taken).key  # which no model's can have

    def _edited_span(self, track: str, key: str) -> EditedSpan | None:
        return self._touched.get((track, key)) or self._state.edited_span(track, key)

    def _edited_spans(self, track: str) -> list[EditedSpan]:
        spans = {(track, each.key): each for each in self._state.edited_spans(track)} | self._touched
        return [each for each in spans.values() if each.track == track]


def _with_fields_of(new: Sentence, row: Sentence) -> Sentence:
    """Return the row with the mark and the cells that were typed for its twin."""
    marked = row.with_review(new.review) if new.checked or new.rejected else row
    return marked._replace(cells=tuple(sorted((dict(row.cells) | dict(new.cells)).items())))
