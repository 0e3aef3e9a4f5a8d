"""Question answering: each of the user's questions (--ask), about each segment."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from videoprose.common.arrays import Pixels
from videoprose.common.errors import VideoError
from videoprose.common.files import digest
from videoprose.models.objects.findings import Sighting
from videoprose.models.pretrained.calibrated_answers import CalibratedAnswerer, Specialists
from videoprose.models.pretrained.question_forms import Labels, form_of
from videoprose.models.pretrained.questions import Answerer, Question
from videoprose.pipeline.backends import image_text
from videoprose.pipeline.backends.base import Backend
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Op
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.frames import FrameReader, FrameStore
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.ops.processing import segment_op
from videoprose.pipeline.outputs.caption import Caption

VERSION = 2  # raised when the same inputs would give other answers


class SegmentQuestion(NamedTuple):
    segment: Segment
    text: str
    sightings: tuple[tuple[Labels, Sighting], ...] = ()  # of the objects that the question is about

    @property
    def video(self) -> Video:
        return self.segment.video

    @property
    def key(self) -> str:
        return digest([self.segment.key, self.segment.context.key, self.text, self.sightings])


def answer_questions(
    run: Run, corpus: Corpus, backend: Backend | None, journals: Path, captions: Sequence[Caption]
) -> list[Caption]:
    """Return the captions with their answers."""
    if backend is None or not corpus.config.questions:
        return list(captions)
    backend = backend.for_other_prompts()
    questions = (
        segment_question(corpus, backend, segment, text)
        for segment in corpus.all_segments()
        for text in corpus.config.questions
    )
    answers: dict[str, dict[Segment, list[tuple[str, str, float | None]]]] = defaultdict(lambda: defaultdict(list))
    for (segment, text, _), record in run.map(answering_op(corpus, backend, journals), questions).done:
        answers[segment.video.id][segment].append((text, record["answer"], record["probability"]))
    return [caption.with_answers(answers[caption.id]) for caption in captions]


def segment_question(corpus: Corpus, backend: Backend, segment: Segment, text: str) -> SegmentQuestion:
    """Return the question with the detector's evidence, if the model needs that and the video has it."""
    objects = corpus.objects.get(segment.video.id)
    if objects is None or not backend.is_small:
        return SegmentQuestion(segment, text)
    found = objects.segments[segment.span]
    return SegmentQuestion(segment, text, tuple((each, found.sighting(each)) for each in form_of(text).detected))


def answering_op(corpus: Corpus, backend: Backend, journals: Path) -> Op[SegmentQuestion]:
    specialists = image_text.cache_key(corpus.config) if backend.is_small else {}
    op = segment_op(
        "questions",
        journals / "answers" / f"{digest([VERSION, backend.answer_key(), specialists])}.jsonl",
        partial(answer, backend, backend.frame_store(corpus.frame_store)),
        unit="answer",
        fields=frozenset({"answer", "probability"}),
        before_work=lambda _: backend.is_small and image_text.model_folder(backend.image_text_model),
    )
    return backend.with_resources(op, lambda question: len(question.segment.frame_times))


def answer(backend: Backend, store: FrameStore, worker: Worker, chunk: Sequence[SegmentQuestion]) -> list[Record]:
    """In a worker: answer each question whose segment can be read."""
    segments = list(dict.fromkeys(question.segment for question in chunk))
    frames_of = dict(zip(segments, worker.load(FrameReader, store).of_each(segments), strict=True))
    records: dict[int, Record] = {}
    askable: dict[int, Question] = {}
    for number, (segment, text, _) in enumerate(chunk):
        frames = frames_of[segment]
        if isinstance(frames, VideoError):
            records[number] = segment.video.failure(frames)
        else:
            askable[number] = Question(text, frames, segment.times_within, segment.context)

    model, questions = backend.open(worker, store), list(askable.values())
    if backend.is_small:
        embedder = image_text.ImageTextModel(worker, backend.image_text_model, store)
        specialists = [specialists_of(embedder, chunk[number], each.frames) for number, each in askable.items()]
        calibrated = worker.load(_load_calibrated_answerer, backend.answer_key(), backend.image_text_model)
        answers = calibrated.answer(model, questions, specialists)
    else:
        answers = worker.load(_load_answerer, backend.answer_key(), backend.max_tokens).answer(model, questions)
    for number, (text, probability, problem) in zip(askable, answers, strict=True):
        if problem:
            records[number] = {"failure": f"{problem} (asked: {chunk[number].text})"}
        else:
            records[number] = {"answer": text, "probability": probability}
    return [records[number] for number in range(len(chunk))]


def specialists_of(
    embedder: image_text.ImageTextModel, question: SegmentQuestion, frames: Sequence[Pixels]
) -> Specialists:
    vectors = embedder.embed_frames(question.segment, lambda: frames)
    return Specialists(vectors, embedder.concept_vectors(), embedder.embed, dict(question.sightings))


# An answerer remembers what it has learned of its models, so other models get a new one.


def _load_answerer(_model: object, max_tokens: int) -> Answerer:
    return Answerer(max_tokens)


def _load_calibrated_answerer(_model: object, _image_text_model: str) -> CalibratedAnswerer:
    return CalibratedAnswerer()
