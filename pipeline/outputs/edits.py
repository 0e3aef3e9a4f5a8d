"""People's edits, and how they are laid over a model's caption.

An edit sets one field of one time span of one video's pictures. Edits are only ever appended, and the last for a field
holds. A caption as people see it is always `apply_edits(the model's caption, the edits so far)`.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from videoprose.common.spans import Span
from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.inputs.tables import CHECKED, CORRECTED
from videoprose.pipeline.inputs.values import NO, REJECTED
from videoprose.pipeline.inputs.video import ScreenText
from videoprose.pipeline.outputs.caption import (
    PARAGRAPH,
    SCREEN_TEXT,
    SENTENCES,
    SPEECH,
    Caption,
    Conflict,
    Sentence,
    overlap_seconds,
)

# The fields that a person sets. An empty TEXT removes the row. A cell's field is CELL and its column's name.
TEXT, TIMES, REVIEW, CELL = "text", "times", "review", "cell:"
# And what is noted beside those.
PREDICTED = "predicted"  # the model's text, name and confidence, as the person saw them
ADDED = "added"  # for a row that no model wrote: IN_A_GAP, or BESIDE the rows that its time already had
RIVAL_OF = "rival of"  # the key of the row that it conflicts with
IN_A_GAP, BESIDE = "in a gap", "beside"

SAME_SPAN_SECONDS = 0.1  # two ways of cutting round one span to different frames
MOST_UNCOVERED_SECONDS, MOST_UNCOVERED_SHARE = 1.0, 0.25  # of a model's sentence that gives way to a person's


class Edit(NamedTuple):
    track: str
    span: Span  # in seconds from the first frame, as the person found it. Retiming doesn't change it
    key: str  # tells apart the rows of one span
    field: str
    value: Any  # None takes back the earlier edits of this field


@dataclass
class EditedSpan:
    """A span, with the latest value of each field that was edited. Its times count from the first frame."""

    track: str
    span: Span
    key: str
    values: dict[str, Any] = field(default_factory=dict)

    def set(self, name: str, value: Any) -> None:
        if value is None:
            self.values.pop(name, None)
        else:
            self.values[name] = value

    @property
    def is_removed(self) -> bool:
        return self.values.get(TEXT) == ""

    @property
    def is_undone(self) -> bool:
        """Whether nothing of a person's is left in it."""
        return self.is_removed if ADDED in self.values else self.values.keys() <= {PREDICTED}

    @property
    def stands_for_its_span(self) -> bool:
        """Whether it takes the place of a model's sentence for this span."""
        return self.values.get(ADDED) != BESIDE

    def sentence(self, predicted: Sentence | None = None) -> Sentence:
        """Return the row that it shows. `predicted` is the model's sentence for this span now, if there is one.

        The model's latest words show, unless a person has written, confirmed or rejected others.
        """
        if TEXT in self.values:
            text, author, confidence = self.values[TEXT], PERSON, None
        elif predicted and REVIEW not in self.values:
            text, author, confidence = predicted.text, predicted.author, predicted.confidence
        else:
            text, author, confidence = self.values[PREDICTED]
        start, end = self.values.get(TIMES, self.span)
        cells = sorted((name.removeprefix(CELL), cell) for name, cell in self.values.items() if name.startswith(CELL))
        row = Sentence(text, start, end, author, confidence, cells=tuple(cells), key=self.key)
        return row.with_review(self.values.get(REVIEW, NO))


def fields_of(sentence: Sentence) -> dict[str, Any]:
    """Return the values of a row's editable fields. One that is unset is left out."""
    values: dict[str, Any] = {TEXT: sentence.text, TIMES: sentence.span}
    if sentence.review != NO:
        values[REVIEW] = sentence.review
    return values | {CELL + name: cell for name, cell in sentence.cells}


def changed_fields(old: Sentence, new: Sentence) -> dict[str, Any]:
    """Return the new value of each field that differs, or None where it has been unset."""
    before, after = fields_of(old), fields_of(new)
    return {name: after.get(name) for name in before | after if before.get(name) != after.get(name)}


def fold(edits: Iterable[Edit]) -> list[EditedSpan]:
    """Sum up edits by their span, in the order in which the spans were first edited."""
    spans: dict[tuple[str, str], EditedSpan] = {}
    for edit in edits:
        edited = spans.setdefault((edit.track, edit.key), EditedSpan(edit.track, edit.span, edit.key))
        edited.set(edit.field, edit.value)
    return list(spans.values())


def is_same_span(first: Span, second: Span) -> bool:
    difference = abs(first[0] - second[0]) + abs(first[1] - second[1])
    return difference <= min(SAME_SPAN_SECONDS, (first[1] - first[0]) / 10)


def apply_edits(predicted: Caption, edits: Iterable[Edit], revision: int) -> Caption:
    """Return a model's caption as people have edited it."""
    spans = [each for each in fold(edits) if not each.is_undone]
    tracks: dict[str, tuple[Sentence, ...]] = {}
    conflicts: list[Conflict] = []
    left_over: set[str] = set()
    for track in (SENTENCES, SPEECH, SCREEN_TEXT):
        edited = [each for each in spans if each.track == track]
        if edited:
            tracks[track], unmatched = _overlay(predicted, track, edited)
            conflicts += _conflicts(track, tracks[track], edited)
            left_over |= unmatched
    sentences = tuple(each for each in tracks.get(SENTENCES, predicted.timed_sentences) if not each.rejected)
    paragraph = next((each.values[TEXT] for each in spans if each.track == PARAGRAPH), "")
    return replace(
        predicted,
        timed_sentences=sentences,
        speech=tuple(each.cue for each in tracks[SPEECH]) if SPEECH in tracks else predicted.speech,
        screen_text=_screen_text(predicted, tracks[SCREEN_TEXT]) if SCREEN_TEXT in tracks else predicted.screen_text,
        revision=revision,
        correction=_provenance(sentences, spans, revision, predicted.model),
        written_paragraph=paragraph,
        edited_tracks=tracks,
        conflicts=tuple(conflicts),
        left_over=frozenset(left_over),
    )


def _overlay(caption: Caption, track: str, edited: Sequence[EditedSpan]) -> tuple[tuple[Sentence, ...], set[str]]:
    """Return a track's rows, and the keys of those that are left over from an earlier model or cut.

    Every edited span keeps its row. A model's sentence for the same span fills in what the person didn't set. One for
    another span never gets their edits: it stands beside their rows, or gives way if those cover it. A clip, which the
    user asked for by its span, never gives way.
    """
    predicted = caption.track(track)
    matches = _match([each.shifted(-caption.start) for each in predicted], edited)
    matched = {each.key for each in matches.values()}
    unmatched = [each for each in edited if each.key not in matched]
    covered = _union(each.span for each in unmatched if each.stands_for_its_span)
    rows = []
    for sentence in predicted:
        if sentence.key in matches:
            rows.append(matches[sentence.key].sentence(sentence).shifted(caption.start))
        elif caption.is_clip(sentence) or not _is_covered(sentence.shifted(-caption.start).span, covered):
            rows.append(sentence)
    rows += (each.sentence().shifted(caption.start) for each in unmatched)
    left_over = {each.key for each in unmatched if ADDED not in each.values}
    return tuple(sorted((each for each in rows if each.text), key=lambda each: each.start)), left_over


def _match(predicted: Sequence[Sentence], edited: Sequence[EditedSpan]) -> dict[str, EditedSpan]:
    """Pair each edited span with the model's sentence for it. Returns them by that sentence's key."""
    by_key = {each.key: each for each in edited}
    matches = {each.key: by_key[each.key] for each in predicted if each.key in by_key}
    free = sorted((each for each in predicted if each.key not in matches), key=lambda each: each.start)
    for span in (each for each in edited if each.key not in matches and each.stands_for_its_span):
        at = bisect_left(free, span.span[0] - SAME_SPAN_SECONDS, key=lambda each: each.start)
        while at < len(free) and free[at].start <= span.span[0] + SAME_SPAN_SECONDS:
            if is_same_span(span.span, free[at].span):
                matches[free.pop(at).key] = span
                break
            at += 1
    return matches


def _union(spans: Iterable[Span]) -> list[Span]:
    union: list[Span] = []
    for start, end in sorted(spans):
        if union and start <= union[-1][1]:
            union[-1] = union[-1][0], max(end, union[-1][1])
        else:
            union.append((start, end))
    return union


def _is_covered(span: Span, union: Sequence[Span]) -> bool:
    first = bisect_left(union, span[0], key=lambda each: each[1])
    last = bisect_left(union, span[1], key=lambda each: each[0])
    covered, length = sum(overlap_seconds(span, each) for each in union[first:last]), span[1] - span[0]
    return covered > 0 and length - covered <= min(MOST_UNCOVERED_SECONDS, MOST_UNCOVERED_SHARE * length)


def _conflicts(track: str, rows: Sequence[Sentence], edited: Sequence[EditedSpan]) -> list[Conflict]:
    """Pair the rows that are rival versions of one sentence, for as long as two of them stand."""
    by_key = {each.key: each for each in rows}
    rivals: dict[str, list[str]] = {}
    for each in edited:
        if RIVAL_OF in each.values:
            rivals.setdefault(each.values[RIVAL_OF], [each.values[RIVAL_OF]]).append(each.key)
    standing = ([by_key[key] for key in keys if key in by_key] for keys in rivals.values())
    return [Conflict(track, versions[0], other) for versions in standing for other in versions[1:]]


def _screen_text(predicted: Caption, rows: Sequence[Sentence]) -> tuple[ScreenText, ...]:
    cues = zip(predicted.track(SCREEN_TEXT), predicted.screen_text or (), strict=True)
    title_cards = {row.key for row, cue in cues if cue.is_title_card}
    return tuple(ScreenText(*each.cue, each.key in title_cards) for each in rows)


def _provenance(sentences: Sequence[Sentence], spans: Sequence[EditedSpan], revision: int, model: str) -> str:
    """Say what people have done to the sentences and the paragraph, or nothing if those are all the model's."""
    edited = [each.values for each in spans if each.track in (SENTENCES, PARAGRAPH)]
    if any(TEXT in values or TIMES in values or values.get(REVIEW) == REJECTED for values in edited):
        provenance = f"{CORRECTED}, revision {revision}" if revision > 1 else CORRECTED
    elif any(each.checked for each in sentences):
        provenance = CHECKED
    else:
        return ""
    return provenance if all(each.is_reviewed for each in sentences) else f"{provenance}; the rest by {model}"
