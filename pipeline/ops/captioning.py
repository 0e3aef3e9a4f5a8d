"""Captioning with a vision-language model, local or served: a sentence for each segment."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from videoprose.models.pretrained.generator import PARTS, CaptionGenerator
from videoprose.models.pretrained.grounding import Evidence
from videoprose.models.pretrained.model import Completion, Conversation
from videoprose.models.text.prose import Choice, joined_events
from videoprose.pipeline.backends.base import Backend
from videoprose.pipeline.backends.image_text import ImageTextModel
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Op
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.ops.assembly import Described, assemble, insight_of, record_key
from videoprose.pipeline.ops.processing import Frames, segment_op, with_frames
from videoprose.pipeline.outputs.caption import AS_WRITTEN, BUILT, UNLINKED, Caption

EXAMPLES_SHOWN = 3
MOST_CANDIDATES_KEPT = 8


def caption_segments(run: Run, corpus: Corpus, backend: Backend, journals: Path) -> list[Caption]:
    results = run.map(captioning_op(corpus, backend, journals), corpus.all_segments())
    return assemble(corpus, results, partial(_join, corpus, backend))


def captioning_op(corpus: Corpus, backend: Backend, journals: Path) -> Op[Segment]:
    store, finished = backend.frame_store(corpus.frame_store), count()

    def show_examples(record: Record) -> None:
        """Log the first few captions, so that a poor prompt is noticed before hours have gone by."""
        if "sentences" in record and next(finished) < EXAMPLES_SHOWN:
            log.info("Just written: %s", _choices_in(record)[0].text)

    op = segment_op(
        "captions",
        journals / backend.caption_journal_name(),
        with_frames(store, write_sentences, backend, store),
        key=record_key,
        fields=frozenset({"sentences"}),
        on_record=show_examples,
    )
    return backend.with_resources(op, lambda segment: len(segment.frame_times), backend.requests_per_caption)


def write_sentences(
    backend: Backend, store: FrameStore, worker: Worker, segments: Sequence[Segment], frames: Sequence[Frames]
) -> list[Record]:
    """In a worker: have the model write candidates for each segment, and rank them."""
    model, generator = backend.open(worker, store), backend.generator(worker)
    conversations = [conversation_about(*pair, generator) for pair in zip(segments, frames, strict=True)]
    if not generator.is_grounded:
        return [_record(generator, answers, None) for answers in generator.generate(model, conversations)]
    image_text = ImageTextModel(worker, backend.image_text_model, store)
    evidence = list(map(image_text.evidence, segments, frames))
    written = generator.generate(model, conversations, evidence)
    return [_record(generator, *pair) for pair in zip(written, evidence, strict=True)]


def conversation_about(segment: Segment, frames: Frames, generator: CaptionGenerator) -> Conversation:
    return generator.conversation(frames, segment.times_within, segment.context)


def _record(generator: CaptionGenerator, answers: Sequence[Completion], evidence: Evidence | None) -> Record:
    """Return the journal's record: the chosen answers, untrimmed, and the name of the part that is their caption."""
    ranked = generator.choose(answers, evidence)
    if not ranked:
        way_out = "try another prompt" if answers[0].is_finished else "if it thinks first, raise pretrained.max_tokens"
        return {"failure": answers[0].problem or f"got no words from the model; {way_out}"}
    kept = [(text, confidence and round(confidence, 3)) for text, confidence in ranked[:MOST_CANDIDATES_KEPT]]
    return {"sentences": [ranked[0].text], "choices": kept, "part": generator.part}


def _choices_in(record: Record) -> list[Choice]:
    """Return a record's captions, the best first."""
    caption_in = PARTS[record.get("part", "all")]
    answers = record.get("choices") or [(text, None) for text in record["sentences"]]
    return [Choice(caption_in(text)[0], confidence) for text, confidence in answers]


def _join(corpus: Corpus, backend: Backend, video: Video, described: Described) -> Caption:
    """Neighbouring events that have the same sentence become one. Shots stay apart."""
    events = [
        (_choices_in(record), (segment.share_of_video(0), segment.share_of_video(1))) for segment, record in described
    ]
    if corpus.shots is None:
        chosen = joined_events(events)
    else:
        chosen = [(candidates[0], stretch) for candidates, stretch in events]
    if backend.has_own_prompt:
        style = AS_WRITTEN
    else:
        style = UNLINKED if corpus.config.language else BUILT
    blank = replace(Caption.for_video(video, backend.author, insight_of(video, described)), style=style)
    return blank.with_sentences(
        [sentence.text for sentence, _ in chosen],
        [stretch for _, stretch in chosen],
        [sentence.confidence for sentence, _ in chosen],
    )
