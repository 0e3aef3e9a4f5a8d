"""One device, shared by the workers that feed it. Importing this loads no torch."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from videoprose.common.devices import is_out_of_memory
from videoprose.common.errors import UserError, first_line


class Request(NamedTuple):
    kind: Hashable  # a batch is of one kind
    cost: int  # its share of the room
    content: Any


@dataclass(eq=False)
class _Ticket:
    request: Request
    answer: Future[Any] = field(default_factory=Future)


class Batches:
    """Whatever is waiting, from any number of videos, becomes one batch, as far as there is room.

    It has no thread: a caller that finds the device free runs the next batch, for itself and for the others.
    """

    def __init__(self, run: Callable[[Sequence[Request]], Sequence[Any]], room: int) -> None:
        self._run = run
        self.room = room  # halved whenever memory runs out
        self._waiting: list[_Ticket] = []
        self._is_busy, self._changed = False, threading.Condition()

    def layout(self) -> None:
        """Requests may be of any size."""

    def submit(self, _queue: str, requests: Sequence[Request]) -> Future[list[Any]]:
        """It returns once they have their answers."""
        tickets = list(map(_Ticket, requests))
        with self._changed:
            self._waiting += tickets
        while batch := self._take_turn(tickets):
            try:
                self._answer(batch)
            finally:
                with self._changed:
                    self._waiting = [each for each in self._waiting if not each.answer.done()]
                    self._is_busy = False
                    self._changed.notify_all()
        answers: Future[list[Any]] = Future()
        answers.set_result([each.answer.result() for each in tickets])
        return answers

    def close(self) -> None:
        pass

    def _take_turn(self, own: Sequence[_Ticket]) -> list[_Ticket]:
        """The next batch, oldest first; or nothing, once others have answered the caller's own."""

        def is_answered() -> bool:
            return all(each.answer.done() for each in own)

        with self._changed:
            self._changed.wait_for(lambda: not self._is_busy or is_answered())
            if is_answered():
                return []
            self._is_busy, (first, *others) = True, self._waiting
            batch, room = [first], self.room - first.request.cost
            for each in others:
                if each.request.kind == first.request.kind and each.request.cost <= room:
                    batch.append(each)
                    room -= each.request.cost
            return batch

    def _answer(self, batch: Sequence[_Ticket]) -> None:
        """One that is too large is left waiting."""
        try:
            answers = self._run([each.request for each in batch])
        except Exception as error:  # its callers raise it
            if is_out_of_memory(error) and len(batch) > 1:
                self.room = sum(each.request.cost for each in batch) // 2
                return
            for each in batch:
                each.answer.set_exception(_explained(error))
        else:
            for each, answer in zip(batch, answers, strict=True):
                each.answer.set_result(answer)


class Queues:
    """Several models on one device."""

    def __init__(self, usual: Batches, others: Mapping[str, Batches]) -> None:
        self._usual, self._others = usual, others

    def layout(self) -> None:
        """Requests may be of any size."""

    def submit(self, queue: str, requests: Sequence[Request]) -> Future[list[Any]]:
        return self._others.get(queue, self._usual).submit(queue, requests)

    def close(self) -> None:
        pass


def _explained(error: Exception) -> Exception:
    """Past its memory or its context, a model raises one of these."""
    if not isinstance(error, RuntimeError | ValueError | IndexError):
        return error
    explained = UserError(
        f"The model failed on a segment: {first_line(error)}\nLower pretrained.frames_per_event or "
        "pretrained.samples, shorten pretrained.prompt, or choose a smaller --model."
    )
    explained.__cause__ = error
    return explained
