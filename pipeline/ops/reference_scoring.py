"""For fine-tuning: score people's sentences against a segment, to find their times and to weigh them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from videoprose.common.files import digest
from videoprose.models.text.prose import as_answer, as_sentence
from videoprose.pipeline.backends import image_text
from videoprose.pipeline.backends.local import LocalBackend
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.frames import FrameReader, FrameStore
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.ops.captioning import conversation_about
from videoprose.pipeline.ops.processing import one_by_one, segment_op
from videoprose.pipeline.ops.training_frames import stored_frames, training_frame_store

Scores = dict[Segment, list[float]]  # one for each of the segment's sentences


class ScoringRequest(NamedTuple):
    segment: Segment
    sentences: tuple[str, ...]

    @property
    def video(self) -> Video:
        return self.segment.video

    @property
    def key(self) -> str:
        return digest([self.segment.key, self.segment.context.speech, self.sentences])


def score_likelihoods(
    run: Run, corpus: Corpus, backend: LocalBackend, journal_name: str, sentences: Mapping[Segment, Sequence[str]]
) -> Scores:
    """Return the log-likelihood that the published model would say each sentence of its segment."""
    op = segment_op(
        "alignment",
        corpus.folder / "alignment" / journal_name,
        partial(_likelihoods, backend, training_frame_store(corpus)),
        group=None,
        fields=frozenset({"likelihoods"}),
        is_optional=True,
    )
    results = run.map(
        backend.with_resources(op, lambda request: len(request.segment.frame_times)), _requests(sentences)
    )
    return {request.segment: record["likelihoods"] for request, record in results.done}


def score_supports(run: Run, corpus: Corpus, sentences: Mapping[Segment, Sequence[str]]) -> Scores:
    """Return how well each segment's frames support each of its sentences, by the image-text model."""
    if not sentences:
        return {}
    model = corpus.config.grounding.model
    op = segment_op(
        "references",
        corpus.folder / "supports" / f"{image_text.revision(model)}.jsonl",
        one_by_one(_supports, model, training_frame_store(corpus)),
        needs=Needs("image-text", gpu="per worker", gigabytes=2, chunk_size=8, ray_above=100),
        group=None,
        fields=frozenset({"supports"}),
        is_optional=True,
    )
    return {request.segment: record["supports"] for request, record in run.map(op, _requests(sentences)).done}


def _requests(sentences: Mapping[Segment, Sequence[str]]) -> list[ScoringRequest]:
    return [ScoringRequest(segment, tuple(texts)) for segment, texts in sentences.items()]


def _likelihoods(
    backend: LocalBackend, store: FrameStore, worker: Worker, chunk: Sequence[ScoringRequest]
) -> list[Record]:
    reader, generator = worker.load(FrameReader, store), replace(backend.generator(worker), answer_prefix="")
    conversations = [conversation_about(segment, stored_frames(segment, reader), generator) for segment, _ in chunk]
    answers = [[as_answer(sentence) for sentence in request.sentences] for request in chunk]
    scores = backend.open(worker, store).score(conversations, answers)
    return [{"likelihoods": [round(score, 2) for score in of_segment]} for of_segment in scores]


def _supports(model: str, store: FrameStore, worker: Worker, request: ScoringRequest) -> Record:
    frames = stored_frames(request.segment, worker.load(FrameReader, store))
    evidence = image_text.ImageTextModel(worker, model, store).evidence(request.segment, frames)
    supports = evidence.supports([as_sentence(sentence) for sentence in request.sentences])
    return {"supports": [round(support, 4) for support in supports]}
