"""What else a vision-language model is asked, once it has written its sentences: questions, and paragraphs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from videoprose.common.errors import UsageError, UserError, VideoError, first_line
from videoprose.common.files import digest
from videoprose.models.pretrained.drafts import MOST_SENTENCES, TOKENS_PER_SENTENCE, Notes
from videoprose.models.pretrained.model import Model, Sampling
from videoprose.models.pretrained.questions import Answerer, Question
from videoprose.models.text import spacy_model
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.executors.job import Job, Worker
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Item, Policy, Step
from videoprose.pipeline.inputs.frames import FrameReader, FrameStore
from videoprose.pipeline.inputs.video import Segment
from videoprose.pipeline.outputs.caption import BUILT, Caption

VERSION = 1  # raised when the same inputs would give other answers

WorkerMaker = Callable[[Model, FrameStore], Worker]  # must pickle
Asked = tuple[Segment, str]


@dataclass(frozen=True)
class Host(ABC):
    """Where a model runs, whatever it is asked."""

    identity: Mapping[str, Any]  # all that decides its answers
    max_tokens: int
    is_small: bool  # then its odds are calibrated, and it drafts nothing

    @abstractmethod
    def job(self, label: str, make_worker: WorkerMaker, requests: int, frames: int) -> Job: ...

    def journal(self, folder: Path) -> Path:
        return folder / f"{digest([VERSION, self.identity])}.jsonl"


class Metered(Step[Item]):
    """It says what a server has charged for, and which fields it would not take."""

    _tokens, _dropped = (0, 0), frozenset[str]()

    def finished(self, record: Record) -> None:
        read, written = record.get("tokens", (0, 0))
        self._tokens = self._tokens[0] + read, self._tokens[1] + written
        if dropped := sorted({*record.get("dropped", ())} - self._dropped):
            self._dropped = self._dropped.union(dropped)
            log.warning("The server doesn't take %s, so it is asked without.", " or ".join(dropped))

    def run(self, executor: Executor, policy: Policy) -> None:
        try:
            super().run(executor, policy)
        finally:
            if any(self._tokens):
                log.info("Tokens used: %d read and %d written.", *self._tokens)


class Questioning(Metered[Asked]):
    unit, fields = "answer", frozenset({"answer", "probability"})

    def __init__(self, folder: Path, segments: Mapping[str, Segment], questions: Sequence[str], host: Host) -> None:
        asked = {f"{name}/{text}": (each, text) for name, each in segments.items() for text in questions}
        super().__init__(host.journal(folder / "answers"), asked)
        self._host = host

    def key(self, item: Asked) -> str:
        return digest([item[0].key, item[0].told.key, item[1]])

    def group(self, item: Asked) -> str:
        return item[0].video.fingerprint

    def still_holds(self, item: Asked, record: Record) -> bool:
        return "failure" not in record or item[0].video.still_fails(record)

    def plan(self, pending: dict[str, Asked]) -> tuple[Job, dict[str, Asked]]:
        make_worker = partial(AnsweringWorker, self._host.max_tokens, self._host.is_small)
        frames = sum(len(segment.frames) for segment, _ in pending.values())
        return self._host.job("questions", make_worker, len(pending), frames), pending

    def failures(self) -> dict[str, str]:
        return {self.items[name][0].video.id: reason for name, reason in super().failures().items()}

    def answers(self) -> dict[str, dict[Segment, list[tuple[str, str, float | None]]]]:
        """By video."""
        found: dict[str, dict[Segment, list[tuple[str, str, float | None]]]] = {}
        for name, record in self.results().items():
            segment, question = self.items[name]
            answers = found.setdefault(segment.video.id, {}).setdefault(segment, [])
            answers.append((question, record["answer"], record["probability"]))
        return found


class AnsweringWorker(Worker):
    def __init__(self, max_tokens: int, calibrates: bool, model: Model, store: FrameStore) -> None:
        self._answerer, self._reader = Answerer(model, max_tokens, calibrates), FrameReader(store)

    def run(self, chunk: Sequence[Asked]) -> list[Record]:
        segments = list(dict.fromkeys(segment for segment, _ in chunk))
        found = dict(zip(segments, self._reader.of_each(segments), strict=True))
        questions = [
            Question(text, frames, each.times_within, each.told)
            for each, text in chunk
            if not isinstance(frames := found[each], VideoError)
        ]
        replies, records = iter(self._answerer.answer(questions)), []
        for segment, text in chunk:
            if isinstance(error := found[segment], VideoError):
                records.append(segment.video.failure(error))
            elif (reply := next(replies)).problem:
                records.append({"failure": f"{reply.problem} (asked: {text})"})
            else:
                records.append({"answer": reply.answer, "probability": reply.probability})
        return records

    def close(self) -> None:
        self._reader.close()


class Drafting(Metered[Notes]):
    """A video whose draft fails keeps the built paragraph, and so has not failed."""

    stops_early, fields = False, frozenset({"paragraph"})

    def __init__(self, folder: Path, notes: Mapping[str, Notes], host: Host, parser: str) -> None:
        super().__init__(host.journal(folder / "paragraphs"), notes)
        self._host, self._parser = host, parser

    def key(self, item: Notes) -> str:
        return digest(item)

    def plan(self, pending: dict[str, Notes]) -> tuple[Job, dict[str, Notes]]:
        try:
            spacy_model.locate(self._parser)  # downloaded here, where the user sees it
        except UserError as error:
            log.warning(
                "No draft could be checked, so paragraphs are built until --retry-failed. %s", first_line(error)
            )
            self.journal.add({key: {"failure": first_line(error)} for key in pending})
            pending = {}
        make_worker = partial(DraftingWorker, self._host.max_tokens, self._parser)
        return self._host.job("paragraphs", make_worker, len(pending), 0), pending

    def failures(self) -> dict[str, str]:
        return {}

    def paragraph(self, notes: Notes) -> str:
        return str(self.journal.records.get(self.key(notes), {}).get("paragraph", ""))


class DraftingWorker(Worker):
    def __init__(self, max_tokens: int, parser: str, model: Model, _: FrameStore) -> None:
        self._model, self._max_tokens, self._nlp = model, max_tokens, _parser(parser)

    def run(self, chunk: Sequence[Notes]) -> list[Record]:
        sampling = Sampling(self._max_tokens + TOKENS_PER_SENTENCE * max(len(each.sentences) for each in chunk))
        written = self._model.write([each.conversation() for each in chunk], sampling)
        return [
            {"failure": answer.problem}
            if answer.problem
            else {"draft": answer.text, "paragraph": notes.paragraph_in(answer, self._nlp)}
            for notes, (answer,) in zip(chunk, written, strict=True)
        ]


_parser = lru_cache(1)(spacy_model.load)  # for the threads that wait on a server


def notes_on(caption: Caption, context: str) -> Notes | None:
    """None where there is nothing to draft."""
    if caption.style != BUILT or len(caption.sentences) > MOST_SENTENCES or len(set(caption.sentences)) < 2:
        return None
    return Notes(
        [each[:3] for each in caption.timed_sentences],
        [each.start in caption.unbroken for each in caption.timed_sentences],
        caption.speech or (),
        [each[:3] for each in caption.screen_text or ()],
        context,
    )


def is_small(model: str) -> bool:
    """By its name, since a finished folder opens without the model."""
    return "smolvlm" in model.lower()


def only_english(model: str, language: str) -> UsageError:
    return UsageError(
        f"{model} writes only English. For {language}, pass --model medium or large, or a served model with "
        "--endpoint; or go on with --language en."
    )
