"""Computing the items that an operation's journal lacks, with a progress bar, and stopping if most of them fail."""

import math
import time
from collections.abc import Mapping
from contextlib import closing

from videoprose.common.errors import UserError
from videoprose.common.files import digest
from videoprose.pipeline.engine.console import log, progress
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.failures import commonest_reasons
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.engine.op import Item, Op
from videoprose.pipeline.engine.stopping import Stopping

FEWEST_TO_JUDGE = 20


def compute(
    op: Op[Item],
    items: Mapping[str, Item],
    pending: Mapping[str, Item],
    journal: Journal,
    executor: Executor,
    max_failure_share: float,
) -> float:
    """Add a record to the journal for each of the `pending` among the `items`, both by key.

    Returns the seconds that one took, without the loading of models.
    """
    op.before_work(list(pending.values()))
    order = sorted(pending, key=lambda key: shuffled_position(op, key, pending[key]))
    size = op.needs.chunk_size
    chunks = [order[first : first + size] for first in range(0, len(order), size)]
    tasks = [[op.to_task(pending[key]) for key in chunk] for chunk in chunks]
    total_size = sum(map(op.size, pending.values()))

    tally = _FailureTally(op, items, journal, 1 if op.is_optional else max_failure_share)
    for key in items.keys() - pending.keys():
        tally.count(key)
    stopping = Stopping(waits=op.needs.is_paid)
    finished = executor.map(op.process, op.needs, tasks, total_size, stopping)
    tokens_read = tokens_written = 0
    try:
        with stopping, closing(finished), progress(op.label, len(items), len(items) - len(pending), op.unit) as bar:
            for number, records in finished:
                journal.add(dict(zip(chunks[number], records, strict=True)))
                for key, record in zip(chunks[number], records, strict=True):
                    op.on_record(record)
                    tally.count(key)
                    read, written = record.get("tokens", (0, 0))
                    tokens_read, tokens_written = tokens_read + read, tokens_written + written
                bar.update(len(records))
                if tally.is_too_high():
                    stopping.stop(tally.error())
    finally:
        if tokens_read or tokens_written:
            log.info("Tokens used: %d read and %d written.", tokens_read, tokens_written)
    busy_share = min(1, len(chunks) / (op.needs.io_threads or 1))  # more items would have filled the idle threads
    return (time.monotonic() - executor.started_at()) * busy_share / len(pending)


def shuffled_position(op: Op[Item], key: str, item: Item) -> str:
    """Sorts items in a fixed shuffle, so that the first are a fair sample for the time left and the failure rate."""
    return digest(op.group(item) if op.group else key)


class _FailureTally:
    """Counts the groups that have been tried, and those that have failed."""

    def __init__(self, op: Op[Item], items: Mapping[str, Item], journal: Journal, max_share: float) -> None:
        self._group_of = {key: op.group(item) if op.group else key for key, item in items.items()}
        self._name_of = lambda key: op.name(items[key])
        self._journal, self._max_share = journal, max_share
        self._groups = len(set(self._group_of.values()))
        self._tried: set[str] = set()
        self._failed: dict[str, str] = {}  # by group, the key of an item that failed

    def count(self, key: str) -> None:
        self._tried.add(self._group_of[key])
        if "failure" in self._journal.records[key]:
            self._failed[self._group_of[key]] = key

    def is_too_high(self) -> bool:
        tried = len(self._tried)
        return tried < self._groups and _clearly_too_many(len(self._failed), tried, self._max_share)

    def error(self) -> UserError:
        reasons = {self._name_of(key): self._journal.records[key]["failure"] for key in self._failed.values()}
        return UserError(
            f"Stopped early: {len(self._failed)} of the first {len(self._tried)} videos "
            f"failed.\n{commonest_reasons(reasons)}\nFix the cause and run again with --retry-failed. To continue "
            "despite failures, add --set max_failure_share=1."
        )


def _clearly_too_many(failed: int, tried: int, share: float) -> bool:
    """Whether the failures pass the share by three standard errors, so that an unlucky start stops nothing."""
    return tried >= FEWEST_TO_JUDGE and failed > tried * share + 3 * math.sqrt(tried * share * (1 - share))
