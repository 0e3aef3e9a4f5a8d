"""Correcting sentences. These go through the same edits as the viewer's and the table's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query
from pydantic import Field

from videoprose.common.errors import UserError, examples
from videoprose.pipeline.api.errors import may_answer
from videoprose.pipeline.api.parameters import LONGEST_TEXT, Body, TheService
from videoprose.pipeline.api.service import Service
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.direct_edits import ConflictError
from videoprose.pipeline.outputs.merge import Change
from videoprose.pipeline.queries.records import EditableSentence, version_of
from videoprose.pipeline.queries.videos import NotFoundError, caption_of

LONGEST_SENTENCE = 100_000  # characters

router = APIRouter(tags=["Corrections"])
Key = Annotated[str, Path(max_length=LONGEST_TEXT, description="The sentence's `key`.")]
Words = Annotated[str, Field(min_length=1, max_length=LONGEST_SENTENCE)]
Seconds = Annotated[float, Field(ge=0)]


class NewSentence(Body):
    video: str = Field(max_length=LONGEST_TEXT)
    """The video's id."""
    text: Words
    """What happens."""
    start: Seconds
    """Seconds on a player's clock."""
    end: Seconds
    """Seconds on a player's clock."""


class Correction(Body):
    """A field that is left out, or null, stays as it is."""

    video: str = Field(max_length=LONGEST_TEXT)
    """The video's id."""
    version: str = Field(max_length=LONGEST_TEXT)
    """The sentence's `version` when you read it."""
    text: Words | None = None
    """The right words."""
    start: Seconds | None = None
    """Seconds on a player's clock."""
    end: Seconds | None = None
    """Seconds on a player's clock."""
    review: Literal["confirmed", "rejected", "unreviewed"] | None = None
    """A rejected sentence leaves the subtitles, search and exports. `unreviewed` takes a mark back."""
    answers: dict[str, Annotated[str, Field(max_length=LONGEST_SENTENCE)]] | None = None
    """The right answers, by question."""


@router.post("/sentences", status_code=201, responses=may_answer(404, 409, 413))
def add_sentence(service: TheService, body: NewSentence) -> EditableSentence:
    """Add a sentence that the model missed. Adding the same one again changes nothing."""
    with _editing(service, body.video) as caption:
        changed = _save(service, caption, Change(None, Sentence(body.text, body.start, body.end)))
        caption = caption_of(service.catalog, caption.id)
    if changed and changed[0].new:
        return EditableSentence.of(caption, _row(caption, changed[0].new.key))
    span = round(body.start, 3), round(body.end, 3)
    twins = [each for each in caption.rows if each.span == span]
    words = " ".join(body.text.split())  # which a redaction may have changed
    return EditableSentence.of(caption, max(twins, key=lambda each: each.text == words))


@router.patch("/sentences/{key}", responses=may_answer(404, 409, 413))
def correct_sentence(service: TheService, key: Key, body: Correction) -> EditableSentence:
    """Change a sentence's words, times or answers, or confirm or reject it."""
    with _editing(service, body.video) as caption:
        old = _unchanged_row(caption, key, body.version)
        _save(service, caption, Change(old, _corrected(caption, old, body)))
        caption = caption_of(service.catalog, caption.id)
    return EditableSentence.of(caption, _row(caption, key))


@router.delete("/sentences/{key}", status_code=204, responses=may_answer(404, 409))
def remove_sentence(
    service: TheService,
    key: Key,
    video: Annotated[str, Query(max_length=LONGEST_TEXT, description="The video's id.")],
    version: Annotated[str, Query(max_length=LONGEST_TEXT, description="The sentence's `version` when you read it.")],
) -> None:
    """Remove a sentence."""
    with _editing(service, video) as caption:
        _save(service, caption, Change(_unchanged_row(caption, key, version), None))


@contextmanager
def _editing(service: Service, video: str) -> Iterator[Caption]:
    """Give a video's caption, with the edits that were saved in its files. Nobody else can change it meanwhile."""
    video = caption_of(service.catalog, video).id
    service.folder.take_edits([video])
    with service.catalog.transaction():
        yield caption_of(service.catalog, video)


def _save(service: Service, caption: Caption, change: Change) -> list[Change]:
    return service.folder.edit(caption.id, [change], refuses_conflicts=True)


def _row(caption: Caption, key: str) -> Sentence:
    for row in caption.rows:
        if row.key == key:
            return row
    raise NotFoundError(f"{caption.id!r} has no sentence with the key {key!r:.80}. It may have been removed.")


def _unchanged_row(caption: Caption, key: str, version: str) -> Sentence:
    row = _row(caption, key)
    if version_of(row) != version:
        raise ConflictError("This sentence has been changed since you read it. Get the video again, and then decide.")
    return row


def _corrected(caption: Caption, old: Sentence, correction: Correction) -> Sentence:
    new = old._replace(**correction.model_dump(include={"text", "start", "end"}, exclude_none=True))
    if correction.review:
        new = new._replace(checked=correction.review == "confirmed", rejected=correction.review == "rejected")
    answers = correction.answers or {}
    unasked = sorted(answers.keys() - caption.questions)
    if unasked:
        asked = examples(sorted(caption.questions), 10) or "none"
        raise UserError(f"{unasked[0]!r:.200} was not asked of this video. Its questions are: {asked}.")
    return new._replace(cells=tuple(sorted((dict(old.cells) | answers).items())))
