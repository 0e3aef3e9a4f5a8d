"""Detailed captions (--describe detailed): each sentence becomes a paragraph, with the camera's measured movement."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from videoprose.common.files import digest
from videoprose.common.spans import Span
from videoprose.models.descriptions import MORE_TOKENS, camera_sentence, description_prompt, paragraph_in, with_camera
from videoprose.models.measures import are_complete
from videoprose.models.pretrained.model import Conversation, Model, Sampling
from videoprose.models.text.prose import is_cut_off
from videoprose.pipeline.backends.base import Backend
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.inputs.video import Segment
from videoprose.pipeline.ops.prompting import SegmentPrompt, prompt_op
from videoprose.pipeline.ops.shots import JOURNAL as SHOTS_JOURNAL
from videoprose.pipeline.ops.shots import ShotTask, shots_in, shots_op
from videoprose.pipeline.outputs.caption import AS_WRITTEN, Caption, Sentence, overlap_seconds
from videoprose.pipeline.outputs.facts import measures_of

VERSION = 1  # raised when the same inputs would give other paragraphs
COMPOSED = (
    "%s invents things in long captions, so each description is limited to one checked sentence and the measured "
    "camera movement. For the setting and more detail, pass --model medium or large, or a served model with "
    "--endpoint."
)

BySpan = dict[Span, str]  # a text for each sentence of a video


def describe_in_detail(
    run: Run, corpus: Corpus, backend: Backend | None, journals: Path, captions: Sequence[Caption]
) -> list[Caption]:
    """Return the captions with a paragraph in place of each sentence. Where a model fails to write one, it stays."""
    if backend is None or corpus.config.describe != "detailed":
        return list(captions)
    cameras = _camera_sentences(run, corpus, captions)
    if backend.is_small and run.computes:
        log.warning(COMPOSED, backend.name)
    paragraphs = {} if backend.is_small else _write_paragraphs(run, corpus, backend, journals, captions, cameras)
    return [
        _detailed(caption, paragraphs.get(caption.id, {}), None if corpus.config.language else cameras[caption.id])
        for caption in captions
        if caption.id not in run.unfinished
    ]


def _camera_sentences(run: Run, corpus: Corpus, captions: Sequence[Caption]) -> dict[str, BySpan]:
    """Say how the camera moves during each sentence, by video. Spans that lack today's measures are measured now."""
    lacking = {
        caption.id: sorted(
            {each.span for each in caption.timed_sentences if not are_complete(measures_of(caption, each))}
        )
        for caption in captions
    }
    tasks = [ShotTask.of_spans(video, lacking[video.id]) for video in corpus.videos if lacking.get(video.id)]
    op = shots_op("measures", corpus.folder / SHOTS_JOURNAL, corpus.config.features.decode_deadline)
    shots = {task.video.id: shots_in(record) for task, record in run.map(op, tasks).done}
    measured = (caption.with_measures(shots.get(caption.id, ()), lacking[caption.id]) for caption in captions)
    return {
        caption.id: {each.span: camera_sentence(measures_of(caption, each)) for each in caption.timed_sentences}
        for caption in measured
    }


def _write_paragraphs(
    run: Run,
    corpus: Corpus,
    backend: Backend,
    journals: Path,
    captions: Sequence[Caption],
    cameras: Mapping[str, BySpan],
) -> dict[str, BySpan]:
    """Return the model's paragraphs, by video and by the span of the sentence that each replaces."""
    backend, videos = backend.for_other_prompts(), {video.id: video for video in corpus.videos}
    spans: dict[SegmentPrompt, Span] = {}
    for caption in captions:
        segments = corpus.segments_of(videos[caption.id])
        for sentence, segment in zip(caption.timed_sentences, _main_segments(caption, segments), strict=True):
            camera = cameras[caption.id][sentence.span]
            spans[SegmentPrompt(segment, description_prompt(camera, not corpus.config.language))] = sentence.span
    journal = journals / "descriptions" / f"{digest([VERSION, backend.answer_key()])}.jsonl"
    op = prompt_op(
        "descriptions", journal, backend, corpus.frame_store, partial(describe, backend.max_tokens), "paragraph"
    )
    paragraphs = defaultdict[str, BySpan](dict)
    for prompt, record in run.map(op, spans).done:
        paragraphs[prompt.video.id][spans[prompt]] = record["paragraph"]
    return paragraphs


def describe(max_tokens: int, model: Model, conversations: Sequence[Conversation]) -> list[Record]:
    """In a worker: have the model write a paragraph for each conversation."""
    records: list[Record] = []
    for (answer,) in model.generate(conversations, Sampling(max_tokens + MORE_TOKENS)):
        paragraph = paragraph_in(answer)
        if paragraph:
            records.append({"answer": answer.text, "paragraph": paragraph})
        else:
            way_out = "raise served.max_tokens or pretrained.max_tokens"
            records.append({"failure": answer.problem or f"got no paragraph; {way_out}"})
    return records


def _main_segments(caption: Caption, segments: Sequence[Segment]) -> list[Segment]:
    """Return each sentence's segment, or the longest of them where one sentence stands for several."""
    by_span = {
        (caption.clock(each.share_of_video(0)), caption.clock(each.share_of_video(1))): each for each in segments
    }

    def main_segment(sentence: Sentence) -> Segment:
        return by_span[max(by_span, key=lambda span: overlap_seconds(span, sentence.span))]

    return [by_span.get(sentence.span) or main_segment(sentence) for sentence in caption.timed_sentences]


def _detailed(caption: Caption, paragraphs: BySpan, cameras: BySpan | None) -> Caption:
    """Put the paragraphs in place of the sentences. `cameras` is None where the model has translated those itself."""
    texts, confidences = [], []
    for sentence in caption.timed_sentences:
        text = paragraphs.get(sentence.span, sentence.text)
        texts.append(text if cameras is None or is_cut_off(text) else with_camera(text, cameras[sentence.span]))
        confidences.append(None if sentence.span in paragraphs else sentence.confidence)  # nothing checks a paragraph
    return replace(caption, style=AS_WRITTEN).with_sentences(texts, caption.stretches, confidences)
