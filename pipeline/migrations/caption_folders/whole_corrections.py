"""Formats 2 and 3 kept a correction as two whole captions: the model's, and what people had made of it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from videoprose.common.spans import Cue
from videoprose.pipeline.migrations.caption_folders.old_files import PERSON
from videoprose.pipeline.outputs.caption import PARAGRAPH, SENTENCES, SPEECH, Caption, Sentence, overlap_seconds
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.outputs.edits import ADDED, BESIDE, IN_A_GAP, PREDICTED, RIVAL_OF, TEXT, TIMES, Edit, fields_of
from videoprose.pipeline.outputs.facts import columns_of, with_typed_value


class WholeCorrection(NamedTuple):
    video: str
    predicted: Sequence[Sentence]
    corrected: Sequence[Sentence]  # with the keys of the sentences that they were made from
    clock: float  # a player's, at the first frame
    revision: int
    conflicts: Sequence[Sequence[str]] = ()  # pairs of texts
    speech: Sequence[Cue] | None = None  # the whole transcript, if a person changed any of it
    paragraph: str = ""


def save_as_edits(catalog: Catalog, content: str, correction: WholeCorrection) -> None:
    """Store the differences between the two captions as edits, unless that has been done."""
    if catalog.revision(content):
        return
    listed = next(filter(None, map(catalog.predicted, catalog.videos_with(content))), None)
    earlier = (each for each in catalog.versions(correction.video) if each.content == content and not each.revision)
    model = listed or next(earlier, None) or Caption(correction.video, start=correction.clock)
    predicted = [each.shifted(-correction.clock) for each in correction.predicted]
    corrected = [_with_parsed_answers(each, model).shifted(-correction.clock) for each in correction.corrected]
    if [each.text for each in corrected] == [""]:  # cells that were typed for a whole video, in format 2
        predicted = [each.shifted(-model.start) for each in model.timed_sentences]
        corrected = [each._replace(cells=corrected[0].cells) for each in predicted]
    edits = [*_differences(SENTENCES, predicted, corrected)]
    spans = {edit.key: edit.span for edit in edits}
    keys = {each.text: each.key for each in corrected if each.key in spans}
    for first, second in correction.conflicts:
        if first in keys and second in keys:
            edits.append(Edit(SENTENCES, spans[keys[second]], keys[second], RIVAL_OF, keys[first]))
    if correction.speech is not None:
        edits += _speech_edits(model, correction.speech)
    if correction.paragraph:
        edits.append(Edit(PARAGRAPH, (0, 0), PARAGRAPH, TEXT, correction.paragraph))
    catalog.save(content, correction.video, edits, revision=max(1, correction.revision))


def _differences(track: str, predicted: Sequence[Sentence], corrected: Sequence[Sentence]) -> Iterator[Edit]:
    originals, kept = {each.key: each for each in predicted}, {each.key for each in corrected}
    for row in (*corrected, *(each._replace(text="", author=PERSON) for each in predicted if each.key not in kept)):
        original, values = originals.get(row.key), fields_of(row)
        span = original.span if original else row.span
        if row.span == span:
            del values[TIMES]
        if row.author != PERSON:
            del values[TEXT]
        if original is None:
            is_beside = any(overlap_seconds(each.span, span) > 0 for each in predicted)
            values[ADDED] = BESIDE if is_beside else IN_A_GAP
        models = original if row.author == PERSON else row
        if values and models:
            values[PREDICTED] = models.text, models.author, models.confidence
        yield from (Edit(track, span, row.key, name, value) for name, value in values.items())


def _speech_edits(model: Caption, speech: Sequence[Cue]) -> Iterator[Edit]:
    heard = [each.shifted(-model.start) for each in model.track(SPEECH)]
    typed = [Sentence(*cue).shifted(-model.start) for cue in speech]
    heard_cues, typed_cues = {each.cue: each for each in heard}, {each.cue for each in typed}
    replaced = {each.span: each for each in heard if each.cue not in typed_cues}
    rows: dict[str, Sentence] = {}
    for cue in typed:
        if cue.cue in heard_cues:
            row = heard_cues.pop(cue.cue)
        elif cue.span in replaced:
            row = cue._replace(key=replaced.pop(cue.span).key)
        else:
            row = cue.with_key(0, rows)
        rows[row.key] = row
    return _differences(SPEECH, heard, list(rows.values()))


def _with_parsed_answers(sentence: Sentence, model: Caption) -> Sentence:
    """Parse a sentence's typed answers.

    An answer was stored as it was typed, such as TRUE. One that its type doesn't know stays so.
    """
    questions = columns_of(model) if sentence.cells else set()
    for name, cell in sentence.cells:
        if name in questions and name.endswith("?"):
            with suppress(ValueError):
                sentence = with_typed_value(sentence, name, cell, is_question=True)
    return sentence
