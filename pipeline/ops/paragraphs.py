"""Paragraph drafting: the vision-language model rewrites a video's sentences as one paragraph."""

from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

from videoprose.common.errors import UserError, first_line
from videoprose.common.files import digest
from videoprose.models.pretrained.model import Sampling
from videoprose.models.pretrained.paragraph_prompt import MAX_SENTENCES, TOKENS_PER_SENTENCE, ParagraphPrompt
from videoprose.models.text import spacy_model
from videoprose.pipeline.backends.base import Backend
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Op
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.outputs.caption import BUILT, Caption
from videoprose.pipeline.settings.common import CommonSettings

VERSION = 2  # raised when the same inputs would give other drafts

_load_parser = lru_cache(1)(spacy_model.load)  # one for all the threads that wait on a server


def wants_drafts(config: CommonSettings, backend: Backend) -> bool:
    """Whether the model writes each video's paragraph. By default the small model doesn't."""
    return not backend.is_small if config.paragraphs.drafted is None else config.paragraphs.drafted


def draft_paragraphs(
    run: Run, corpus: Corpus, backend: Backend | None, journals: Path, captions: Sequence[Caption]
) -> list[Caption]:
    """Return the captions with their drafts. One whose draft fails keeps the paragraph that is built by rule."""
    if backend is None or not wants_drafts(corpus.config, backend):
        return list(captions)
    backend, parser = backend.for_other_prompts(), corpus.config.triplets.spacy_model
    op: Op[tuple[str, ParagraphPrompt]] = Op(
        label="paragraphs",
        journal=journals / "paragraphs" / f"{digest([VERSION, backend.answer_key()])}.jsonl",
        key=lambda item: digest(item[1]),
        name=lambda item: item[0],
        process=partial(draft, backend, corpus.frame_store, parser),
        fields=frozenset({"paragraph"}),
        is_optional=True,
        to_task=lambda item: item[1],
    )
    op = backend.with_resources(op, frames_of=lambda item: 0)
    items = [(each.id, _notes(each, corpus.contexts.get(each.id, ""))) for each in captions if _needs_draft(each)]
    pending = run.pending(op, items)
    if pending and run.computes:
        try:
            spacy_model.locate(parser)  # downloaded here, where the user sees it
        except UserError as error:
            reason = first_line(error)
            log.warning(
                "The model's paragraphs can't be checked without spaCy's parser, so paragraphs are built by rules. "
                "--retry-failed tries again. %s",
                reason,
            )
            run.journal(op.journal).add({op.key(item): {"failure": reason} for item in pending})
            run.retried.update((op.journal, op.key(item)) for item in pending)
    drafts = {video: record["paragraph"] for (video, _), record in run.map(op, items).done}
    return [caption.with_draft(drafts.get(caption.id, "")) for caption in captions]


def draft(
    backend: Backend, store: FrameStore, parser: str, worker: Worker, chunk: Sequence[ParagraphPrompt]
) -> list[Record]:
    longest = max(len(notes.sentences) for notes in chunk)
    sampling = Sampling(backend.max_tokens + TOKENS_PER_SENTENCE * longest)
    written = backend.open(worker, store).generate([notes.conversation() for notes in chunk], sampling)
    records: list[Record] = []
    for notes, (answer,) in zip(chunk, written, strict=True):
        if answer.problem:
            records.append({"failure": answer.problem})
        else:
            records.append({"draft": answer.text, "paragraph": notes.paragraph_in(answer, _load_parser(parser))})
    return records


def _needs_draft(caption: Caption) -> bool:
    if caption.style != BUILT or caption.is_told_from_tracks:
        return False
    return len(caption.sentences) <= MAX_SENTENCES and len(set(caption.sentences)) > 1


def _notes(caption: Caption, context: str) -> ParagraphPrompt:
    return ParagraphPrompt(
        [(each.text, each.start, each.end) for each in caption.timed_sentences],
        caption.speech or (),
        [(each.text, each.start, each.end) for each in caption.screen_text or ()],
        context,
    )
