"""Working through what a journal doesn't have yet."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from videoprose.common.errors import UserError
from videoprose.common.files import digest
from videoprose.pipeline.engine.console import progress
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.executors.job import Job
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.steps.troubles import causes

Item = TypeVar("Item")

FEWEST_TO_JUDGE = 20
REDO: Record = {"redo": True}


@dataclass(frozen=True)
class Policy:
    retry_failed: bool = False
    max_failure_share: float = 1.0


class Step(ABC, Generic[Item]):
    """Items by name. An item's key says everything that its result depends on; items with one key are done once."""

    unit = "video"

    def __init__(self, journal: Path, items: Mapping[str, Item]) -> None:
        self.journal = Journal(journal)
        self.items = items
        self.keys = {name: self.key(item) for name, item in items.items()}

    @abstractmethod
    def key(self, item: Item) -> str: ...

    @abstractmethod
    def plan(self, pending: dict[str, Item]) -> tuple[Job, Mapping[str, Any]]:
        """The job, and what to send its workers for each key that still needs one."""

    def still_holds(self, item: Item, record: Record) -> bool:
        """Whether a result, or a failure, is still true."""
        return True

    def amount(self, item: Item) -> int:
        """How many units of work it is, for the time left."""
        return 1

    def finished(self, record: Record) -> None:
        """Called with each new record."""

    def pending(self, policy: Policy | None = None) -> dict[str, Item]:
        policy = policy or Policy()

        def settled(item: Item, record: Record | None) -> bool:
            if record is None or record == REDO or (policy.retry_failed and "failure" in record):
                return False
            return self.still_holds(item, record)

        keyed = {self.keys[name]: item for name, item in self.items.items()}
        return {key: item for key, item in keyed.items() if not settled(item, self.journal.records.get(key))}

    def forget(self) -> None:
        """Have every item done again. What was made stays until it is replaced."""
        self.journal.add(dict.fromkeys(self.keys.values(), REDO))

    def results(self) -> dict[str, Record]:
        return {name: record for name, record in self._records() if "failure" not in record}

    def failures(self) -> dict[str, str]:
        return {name: record["failure"] for name, record in self._records() if "failure" in record}

    def run(self, executor: Executor, policy: Policy) -> None:
        if not (pending := self.pending(policy)):
            return
        job, tasks = self.plan(pending)
        # A fixed shuffle: the first videos are a fair sample, for the time left and for the failure rate alike.
        order = sorted(tasks, key=digest)
        chunks = [order[at : at + job.chunk_size] for at in range(0, len(order), job.chunk_size)]
        earlier = set(self.keys.values()) - tasks.keys()
        tried, failed = len(earlier), sum("failure" in self.journal.records[key] for key in earlier)
        total, amounts = tried + len(order), {self.keys[name]: self.amount(item) for name, item in self.items.items()}
        if chunks:
            finished = executor.map(job, [[tasks[key] for key in chunk] for chunk in chunks])
            bar = progress(job.label, sum(amounts.values()), sum(amounts[key] for key in earlier), self.unit)
            with closing(finished), bar:
                for number, records in finished:
                    self.journal.add(dict(zip(chunks[number], records, strict=True)))
                    for record in records:
                        self.finished(record)
                    bar.update(sum(amounts[key] for key in chunks[number]))
                    tried, failed = tried + len(records), failed + sum("failure" in record for record in records)
                    if tried < total and _clearly_too_many(failed, tried, policy.max_failure_share):
                        raise UserError(
                            f"Stopped early: {failed} of the first {tried} videos failed.\n{causes(self.failures())}\n"
                            "Put that right and run again with --retry-failed, or go on with --set max_failure_share=1."
                        )

    def _records(self) -> Iterable[tuple[str, Record]]:
        records = ((name, self.journal.records.get(key, REDO)) for name, key in self.keys.items())
        return ((name, record) for name, record in records if record != REDO)


def _clearly_too_many(failed: int, tried: int, share: float) -> bool:
    """By three standard errors, so that an unlucky start stops nothing."""
    return tried >= FEWEST_TO_JUDGE and failed > tried * share + 3 * math.sqrt(tried * share * (1 - share))
