"""Working through what a journal doesn't have yet."""

import math
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from videoprose.common.errors import UserError, examples
from videoprose.common.files import digest
from videoprose.pipeline.engine.console import progress
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.executors.job import Job
from videoprose.pipeline.engine.journal import Journal, Record, open_journal
from videoprose.pipeline.engine.stopping import Stopping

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
    stops_early = True  # when most of its items fail
    fields: ClassVar[frozenset[str]] = frozenset()  # of a result; a record that lacks one is damaged
    pace: float | None = None  # the seconds that an item took, if this command did any

    def __init__(self, journal: Path, items: Mapping[str, Item]) -> None:
        self.journal = open_journal(journal)
        self.items = items
        self.keys = {name: self.key(item) for name, item in items.items()}
        self._pending: dict[str, Item] | None = None

    @abstractmethod
    def key(self, item: Item) -> str: ...

    @abstractmethod
    def plan(self, pending: dict[str, Item]) -> tuple[Job, Mapping[str, Any]]:
        """The job, and what to send its workers for each key that still needs one."""

    def still_holds(self, item: Item, record: Record) -> bool:
        """Whether a result, or a failure, is still true."""
        return True

    def group(self, item: Item) -> str | None:
        """The items of a group are taken one after another, and count as one towards the share that fails."""
        return None

    def turn(self, key: str, item: Item) -> str:
        """A fixed shuffle: the first items are a fair sample, for the time left and for the failure rate alike."""
        return digest(self.group(item) or key)

    def finished(self, record: Record) -> None:
        """Called with each new record."""

    def pending(self, retry_failed: bool = False) -> dict[str, Item]:
        """By key."""
        failed = (name for name, record in self._records() if "failure" in record) if retry_failed else ()
        return self._unfinished() | {self.keys[name]: self.items[name] for name in failed}

    def forget(self) -> None:
        """Have every item done again. What was made stays until it is replaced."""
        self.journal.add(dict.fromkeys(self.keys.values(), REDO))
        self._pending = None

    def reopen(self) -> None:
        """After another step has written to its journal."""
        self.journal, self._pending = Journal(self.journal.path), None

    def results(self) -> dict[str, Record]:
        return {name: record for name, record in self._records() if "failure" not in record}

    def failures(self) -> dict[str, str]:
        return {name: record["failure"] for name, record in self._records() if "failure" in record}

    def warnings(self) -> dict[str, str]:
        return {name: record["warning"] for name, record in self.results().items() if record.get("warning")}

    def run(self, executor: Executor, policy: Policy) -> None:
        if not (pending := self.pending(policy.retry_failed)):
            return
        self._pending = None
        job, tasks = self.plan(pending)
        order = sorted(tasks, key=lambda key: self.turn(key, pending[key]))
        chunks = [order[at : at + job.chunk_size] for at in range(0, len(order), job.chunk_size)]
        groups = {key: self.group(self.items[name]) or key for name, key in self.keys.items()}
        earlier = groups.keys() - tasks.keys()
        tried, total = {groups[key] for key in earlier}, len(set(groups.values()))
        failed = {groups[key] for key in earlier if "failure" in self.journal.records[key]}
        share = policy.max_failure_share if self.stops_early else 1
        if not chunks:
            return
        stopping = Stopping(is_patient=job.is_paid)
        finished = executor.map(job, [[tasks[key] for key in chunk] for chunk in chunks], stopping)
        with stopping, closing(finished), progress(job.label, len(groups), len(earlier), self.unit) as bar:
            for number, records in finished:
                self.journal.add(new := dict(zip(chunks[number], records, strict=True)))
                for key, record in new.items():
                    self.finished(record)
                    tried.add(groups[key])
                    if "failure" in record:
                        failed.add(groups[key])
                bar.update(len(records))
                if len(tried) < total and _clearly_too_many(len(failed), len(tried), share):
                    stopping.stop(self._stopped_early(len(failed), len(tried)))
        busy_share = min(1, len(chunks) / (job.waiting_workers or 1))
        self.pace = (time.monotonic() - executor.ready_at) * busy_share / len(tasks)

    def is_pending(self, key: str) -> bool:
        return key in self._unfinished()

    def _stopped_early(self, failed: int, tried: int) -> UserError:
        return UserError(
            f"Stopped early: {failed} of the first {tried} videos failed.\n{causes(self.failures())}\n"
            "Put that right and run again with --retry-failed, or go on with --set max_failure_share=1."
        )

    def _unfinished(self) -> dict[str, Item]:
        if self._pending is None:
            settled = {
                self.keys[name] for name, record in self._records() if self.still_holds(self.items[name], record)
            }
            self._pending = {key: self.items[name] for name, key in self.keys.items() if key not in settled}
        return self._pending

    def _records(self) -> Iterable[tuple[str, Record]]:
        records = ((name, self.journal.records.get(key, REDO)) for name, key in self.keys.items())
        whole = ((name, record) for name, record in records if "failure" in record or record.keys() >= self.fields)
        return ((name, record) for name, record in whole if record != REDO)


def causes(reasons: Mapping[str, str]) -> str:
    """The commonest reasons, each with a few of its items."""
    return "\n".join(
        f"  {examples(name for name in reasons if reasons[name] == reason)} ({count}): {reason}"
        for reason, count in Counter(reasons.values()).most_common(3)
    )


def _clearly_too_many(failed: int, tried: int, share: float) -> bool:
    """By three standard errors, so that an unlucky start stops nothing."""
    return tried >= FEWEST_TO_JUDGE and failed > tried * share + 3 * math.sqrt(tried * share * (1 - share))
