"""The user's own fields (--fields): the model fills them in for each segment, and they become columns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from videoprose.common.errors import UsageError
from videoprose.common.files import digest
from videoprose.models.fields import TOKENS_PER_FIELD, UserField, fields_prompt, fields_schema, read_fields
from videoprose.models.pretrained.model import Completion, Conversation, Model, Sampling
from videoprose.models.pretrained.prompt_context import as_text
from videoprose.pipeline.backends.base import Backend
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.inputs.video import Segment
from videoprose.pipeline.ops.prompting import SegmentPrompt, prompt_op
from videoprose.pipeline.outputs.caption import Caption, QuestionResult
from videoprose.pipeline.outputs.facts import is_computed
from videoprose.pipeline.outputs.writers import COLUMNS

VERSION = 1  # raised when the same inputs would give other values


def check_fields(fields: Sequence[str], backend: Backend) -> None:
    """Refuse a field that has the name of one of the table's own columns, and a model that would make values up."""
    for name in (UserField.parse(field).name for field in fields):
        if name.casefold() in COLUMNS or is_computed(name.casefold()):
            raise UsageError(f'The table already has a column "{name}". Give the field another name: "my {name}".')
    if fields and backend.is_small:
        raise UsageError(
            f"{backend.name} is too small for --fields: it makes their values up. Pass --model medium or large, or a "
            "served model with --endpoint. Or clear the fields with --set fields=[], and ask yes-or-no questions "
            "with --ask."
        )


def fill_fields(
    run: Run, corpus: Corpus, backend: Backend | None, journals: Path, captions: Sequence[Caption]
) -> list[Caption]:
    """Return the captions with each field's value, which is stored as the answer to a question is."""
    if backend is None or not corpus.config.fields:
        return list(captions)
    backend, fields = backend.for_other_prompts(), tuple(map(UserField.parse, corpus.config.fields))
    journal = journals / "fields" / f"{digest([VERSION, backend.answer_key()])}.jsonl"
    sampling = Sampling(backend.max_tokens + TOKENS_PER_FIELD * len(fields), json_schema=fields_schema(fields))
    op = prompt_op("fields", journal, backend, corpus.frame_store, partial(ask_for_json, fields, sampling), "cells")
    text = fields_prompt(fields)
    answers = defaultdict[str, dict[Segment, list[QuestionResult]]](dict)
    for prompt, record in run.map(op, [SegmentPrompt(segment, text) for segment in corpus.all_segments()]).done:
        answers[prompt.video.id][prompt.segment] = [(name, cell, None) for name, cell in record["cells"].items()]
    return [caption.with_answers(answers[caption.id]) for caption in captions]


def ask_for_json(
    fields: Sequence[UserField], sampling: Sampling, model: Model, conversations: Sequence[Conversation]
) -> list[Record]:
    """In a worker: ask for all the fields at once. A model whose answer is invalid is told why, and asked once more."""
    records = [_validated(fields, answer) for (answer,) in model.generate(conversations, sampling)]
    for number, conversation in enumerate(conversations):
        if "invalid" in records[number]:
            remark = f"An earlier answer was wrong: {as_text(records[number]['invalid'])}."
            ((answer,),) = model.generate([replace(conversation, text=f"{conversation.text}\n{remark}")], sampling)
            records[number] = _validated(fields, answer)
    return records


def _validated(fields: Sequence[UserField], answer: Completion) -> Record:
    if answer.problem:
        return {"failure": answer.problem}
    try:
        return {"answer": answer.text, "cells": read_fields(fields, answer.text)}
    except ValueError as error:
        more_tokens = "raise served.max_tokens or pretrained.max_tokens"
        way_out = "describe the fields more plainly" if answer.is_finished else more_tokens
        return {"invalid": str(error), "failure": f"got no valid answer for --fields: {error}; {way_out}"}
