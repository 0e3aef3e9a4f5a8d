"""Dynamic batching: one device, shared by the workers that send it requests. Importing this loads no torch."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from videoprose.common.devices import is_out_of_memory


class Request(NamedTuple):
    kind: Hashable  # only requests of one kind share a batch
    cost: int  # how much of a batch's capacity it takes
    content: Any


@dataclass(eq=False)
class _Ticket:
    request: Request
    answer: Future[Any] = field(default_factory=Future)


class Batcher:
    """Whatever is waiting, from any number of videos, becomes one batch, as far as its capacity allows.

    It has no thread: a caller that finds the device free runs the next batch, for itself and for the others.
    """

    def __init__(
        self,
        run: Callable[[Sequence[Request]], Sequence[Any]],
        capacity: int,
        explain: Callable[[Exception, Request], Exception] = lambda error, request: error,
    ) -> None:
        """`run` answers a batch. `explain` turns its error into the one that a request's caller gets."""
        self._run, self._explain = run, explain
        self.capacity = capacity  # halved whenever memory runs out
        self._waiting: list[_Ticket] = []
        self._is_busy = False
        self._changed = threading.Condition()

    def submit(self, requests: Sequence[Request]) -> Future[list[Any]]:
        """Wait until the requests are answered. The result is a future, as it is from a model in another process."""
        tickets = list(map(_Ticket, requests))
        with self._changed:
            self._waiting += tickets
        while batch := self._take_turn(tickets):
            try:
                self._answer(batch)
            except BaseException:  # Ctrl-C: nobody is left to want these
                for ticket in tickets:
                    ticket.answer.cancel()
                raise
            finally:
                with self._changed:
                    self._waiting = [ticket for ticket in self._waiting if not ticket.answer.done()]
                    self._is_busy = False
                    self._changed.notify_all()
        answers: Future[list[Any]] = Future()
        answers.set_result([ticket.answer.result() for ticket in tickets])
        return answers

    def _take_turn(self, own: Sequence[_Ticket]) -> list[_Ticket]:
        """Return the next batch, oldest first; or nothing, once others have answered the caller's own requests."""

        def is_answered() -> bool:
            return all(ticket.answer.done() for ticket in own)

        with self._changed:
            self._changed.wait_for(lambda: not self._is_busy or is_answered())
            if is_answered():
                return []
            self._is_busy = True
            first, *others = self._waiting
            batch, room = [first], self.capacity - first.request.cost
            for ticket in others:
                if ticket.request.kind == first.request.kind and ticket.request.cost <= room:
                    batch.append(ticket)
                    room -= ticket.request.cost
            return batch

    def _answer(self, batch: Sequence[_Ticket]) -> None:
        """Run a batch. If memory runs out, its requests are left waiting for smaller batches."""
        try:
            answers = self._run([ticket.request for ticket in batch])
        except Exception as error:  # its callers raise it
            if is_out_of_memory(error) and len(batch) > 1:
                self.capacity = sum(ticket.request.cost for ticket in batch) // 2
                return
            for ticket in batch:
                ticket.answer.set_exception(self._explain(error, ticket.request))
        else:
            for ticket, answer in zip(batch, answers, strict=True):
                ticket.answer.set_result(answer)
