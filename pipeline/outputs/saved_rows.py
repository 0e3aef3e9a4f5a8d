"""Comparing one saved row with the sentence that we wrote it from, whichever file it is in."""

import re
from contextlib import suppress
from datetime import datetime
from difflib import SequenceMatcher

from videoprose.common.spans import Span
from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.inputs.values import NUMBER
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.facts import (
    CLOCK_TIME,
    DUPLICATES,
    OF_THE_RECORDING,
    facts_of,
    predicted_answers,
    recording_facts,
    with_typed_value,
)
from videoprose.pipeline.outputs.read_back import SavedRow
from videoprose.pipeline.outputs.subtitles import from_srt, srt_text

SAME_TIME = 0.011  # seconds; some editors keep only hundredths
PAST_THE_END = 5  # seconds by which a sentence may outlast its video
SHORTEST_GAP = 0.5  # seconds that a new sentence needs to itself, or it shares its neighbour's
SPREADSHEET_CELL = 32_767  # characters, at which Excel cuts a cell off


def edited_sentence(row: SavedRow, old: Sentence, caption: Caption) -> Sentence:
    """Return what a person made of `old`, less what their program did to it. Its text is empty if they emptied it."""
    new = old
    text = old.text if row.text is None else as_meant(row.text, old.text)
    if text != old.text:
        new = new._replace(text=text, author=PERSON, confidence=None)
    if not text:
        return new
    if caption.duration is not None:
        new = new._replace(start=_time_as_meant(row.start, old.start), end=_time_as_meant(row.end, old.end))
        if new.span != old.span:
            check_span(new.span, caption)
    if row.review is not None:
        new = new.with_review(row.review)
    for name, cell in row.cells.items():
        new = with_typed_value(new, name, cell, is_question=False)
    return _with_answers(row, new, old, caption) if row.answers else new


def added_sentence(row: SavedRow, caption: Caption, after: Sentence | None) -> Sentence:
    """Return the sentence of a row that a person added. Without times of its own, it follows the one `after`."""
    start, end = _room(caption, after)
    if caption.duration is not None:
        if row.start is not None:
            start, end = round(row.start, 3), end if row.start < end else round(caption.end, 3)
        if row.end is not None:
            end = round(row.end, 3)
        if row.text and row.text.strip():
            check_span((start, end), caption)
    typed_answers = {question: cell for question, cell in row.answers.items() if cell.strip()}
    return edited_sentence(row._replace(answers=typed_answers), Sentence("", start, end), caption)


def ignored_fields(row: SavedRow, old: Sentence, caption: Caption) -> list[str]:
    """List the fields that a person changed in this row, and that can't be edited."""
    facts = facts_of(caption, old) if row.computed else {}
    typed = ((name, cell) for name, cell in row.computed.items() if cell.strip() and name != DUPLICATES)
    return [name for name, cell in typed if not _is_same_value(name, cell, facts.get(name))]


def ignored_recording_fields(row: SavedRow, caption: Caption) -> list[str]:
    """List the fields of the recording that a person changed in a row which no sentence of ours stands behind."""
    facts = recording_facts(caption, caption.start if row.start is None or not caption.rows else row.start)
    typed = ((name, cell) for name, cell in row.computed.items() if cell.strip() and name in OF_THE_RECORDING)
    return [name for name, cell in typed if not _is_same_value(name, cell, facts.get(name))]


def check_span(span: Span, caption: Caption) -> None:
    start, end = span
    if not (0 <= start <= end <= caption.end + PAST_THE_END and start < caption.end):
        raise ValueError(
            f"a sentence runs from {start:g} to {end:g} s, and {caption.id!r} from 0 to {caption.end:.1f} s; "
            "give it times within that, and an end that is not before its start"
        )


def as_meant(text: str, old: str) -> str:
    """Return `old` if `text` is only that as it came back: cut off, in SRT's lookalikes, or with "?" for a letter."""
    if text == old:
        return old
    line = " ".join(text.split())
    forms = (" ".join(each.split()) for each in (old, old.encode("ascii", "replace").decode(), srt_text(old)))
    if line in forms or (len(text) >= SPREADSHEET_CELL - 1 and old.startswith(text[:-1])):
        return old
    keeps_lines = "\n" in old  # as on-screen text does, or the answer to a user's own prompt
    return from_srt("\n".join(text.strip().splitlines()) if keeps_lines else line, old)


def similarity(first: str, second: str) -> float:
    """Return the share of their words that two texts have in common, in order."""
    return SequenceMatcher(None, words_of(first), words_of(second), autojunk=False).ratio()


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _time_as_meant(saved: float | None, old: float) -> float:
    return old if saved is None or abs(saved - old) < SAME_TIME else round(saved, 3)


def _with_answers(row: SavedRow, new: Sentence, old: Sentence, caption: Caption) -> Sentence:
    """Add the answers that differ from those that the row showed. The model's own, typed back, is the model's again."""
    predicted = {question: answer.text for question, answer in predicted_answers(caption, old).items()}
    shown = predicted | dict(old.cells)
    for question, cell in row.answers.items():
        if as_meant(cell, shown.get(question, "")).casefold() == shown.get(question, "").casefold():
            continue
        try:
            new = with_typed_value(new, question, cell, is_question=True)
        except ValueError as error:
            raise ValueError(f"under {question!r}, {error}") from error
        if dict(new.cells)[question] == predicted.get(question, ""):
            new = new._replace(cells=tuple(pair for pair in new.cells if pair[0] != question))
    return new


def _is_same_value(name: str, cell: str, value: float | str | None) -> bool:
    """Whether a cell still holds this value, which a spreadsheet may have rounded or written in its own way."""
    if name == CLOCK_TIME:
        with suppress(ValueError):
            return datetime.fromisoformat(cell.strip()) == datetime.fromisoformat(str(value))
    if value is None or isinstance(value, str):
        return cell.strip().casefold() == str(value).casefold()
    try:
        return abs(NUMBER.parse(cell) - value) < 0.006
    except ValueError:
        return False


def _room(caption: Caption, after: Sentence | None) -> Span:
    """Return the free time that follows a sentence or, if there is too little, that sentence's own."""
    start = after.end if after else caption.start
    following = next((each for each in caption.timed_sentences if each.start >= start), None)
    end = following.start if following else round(caption.end, 3)
    neighbour = after or following
    return neighbour.span if neighbour and end - start < SHORTEST_GAP else (start, end)
