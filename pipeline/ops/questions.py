"""Question answering: each of the user's questions (--ask), put to the vision-language model about each segment."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from videoprose.common.errors import VideoError
from videoprose.common.files import digest
from videoprose.models.pretrained.questions import Answerer, Question
from videoprose.pipeline.backends.base import Backend
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.frames import FrameReader, FrameStore
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.ops.processing import segment_op
from videoprose.pipeline.outputs.caption import Caption

VERSION = 1  # raised when the same inputs would give other answers


class SegmentQuestion(NamedTuple):
    segment: Segment
    text: str

    @property
    def video(self) -> Video:
        return self.segment.video

    @property
    def key(self) -> str:
        return digest([self.segment.key, self.segment.context.key, self.text])


def answer_questions(
    run: Run, corpus: Corpus, backend: Backend | None, journals: Path, captions: Sequence[Caption]
) -> list[Caption]:
    """Return the captions with their answers."""
    if backend is None or not corpus.config.questions:
        return list(captions)
    backend = backend.for_other_prompts()
    op = segment_op(
        "questions",
        journals / "answers" / f"{digest([VERSION, backend.answer_key()])}.jsonl",
        partial(answer, backend, backend.frame_store(corpus.frame_store)),
        unit="answer",
        fields=frozenset({"answer", "probability"}),
    )
    questions = (SegmentQuestion(each, text) for each in corpus.all_segments() for text in corpus.config.questions)
    results = run.map(backend.adapt(op, lambda question: len(question.segment.frame_times)), questions)
    answers: dict[str, dict[Segment, list[tuple[str, str, float | None]]]] = defaultdict(lambda: defaultdict(list))
    for (segment, text), record in results.done:
        answers[segment.video.id][segment].append((text, record["answer"], record["probability"]))
    return [caption.with_answers(answers[caption.id]) for caption in captions]


def answer(backend: Backend, store: FrameStore, worker: Worker, chunk: Sequence[SegmentQuestion]) -> list[Record]:
    segments = list(dict.fromkeys(question.segment for question in chunk))
    frames_of = dict(zip(segments, worker.load(FrameReader, store).of_each(segments), strict=True))
    records: dict[int, Record] = {}
    askable: dict[int, Question] = {}
    for number, (segment, text) in enumerate(chunk):
        frames = frames_of[segment]
        if isinstance(frames, VideoError):
            records[number] = segment.video.failure(frames)
        else:
            askable[number] = Question(text, frames, segment.times_within, segment.context)

    answerer = worker.load(_load_answerer, backend.answer_key(), backend.max_tokens, backend.is_small)
    replies = answerer.answer(backend.open(worker, store), list(askable.values()))
    for number, reply in zip(askable, replies, strict=True):
        if reply.problem:
            records[number] = {"failure": f"{reply.problem} (asked: {chunk[number].text})"}
        else:
            records[number] = {"answer": reply.answer, "probability": reply.probability}
    return [records[number] for number in range(len(chunk))]


def _load_answerer(_model: object, max_tokens: int, calibrates: bool) -> Answerer:
    """An answerer remembers what it has learned of one model, so another model gets a new one."""
    return Answerer(max_tokens, calibrates)
