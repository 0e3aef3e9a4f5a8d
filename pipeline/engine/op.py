"""An operation: a function to apply to many items, the journal that caches its results, and what it needs to run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.worker import Worker

Item = TypeVar("Item")

# Returns a record for each item of a chunk. It is sent to Ray's workers, so it must pickle.
Process = Callable[[Worker, Sequence[Any]], list[Record]]


@dataclass(frozen=True)
class Needs:
    """What an executor must know to place an operation's workers."""

    model: str | None = None
    """A name for the models that it loads. Operations with the same name share them."""
    gpu: Literal["unused", "per worker", "shared"] = "unused"
    """With "shared", one process owns each GPU, and workers on CPUs send it their batches."""
    gigabytes: float | Callable[[], float] = 1.0
    """The memory of a worker that runs the model itself. A function is called only if Ray is used."""
    feeder_gigabytes: float = 0.75
    """The memory of a worker that sends its batches to a GPU."""
    chunk_size: int = 1
    """How many items a worker is given at once."""
    ray_above: float = math.inf
    """The total `Op.size` of the items above which starting Ray saves time."""
    io_threads: int | None = None
    """For work that mostly waits on a network: how many chunks are in flight at once."""
    is_paid: bool = False
    """Each item costs the user money, so those in flight are waited for, whatever ends the operation."""


@dataclass(frozen=True, kw_only=True)
class Op(Generic[Item]):
    """`Run.map` applies it. A record that has a "failure" says why its item could not be done."""

    label: str
    """Names its progress bar."""
    journal: Path
    """Where its results are cached. The file's name holds the settings that they depend on."""
    key: Callable[[Item], str]
    """An item's cache key in that journal. Items that share a key are computed once."""
    name: Callable[[Item], str]
    """Under which an item's failure or warning is reported."""
    process: Process
    needs: Needs = Needs()
    unit: str = "video"
    """What its progress bar counts."""
    fields: frozenset[str] = frozenset()
    """Those that every result has. A cached record that lacks one is damaged."""
    is_valid: Callable[[Item, Record], bool] = lambda item, record: True
    """Whether a cached result, or a cached failure, is still true."""
    group: Callable[[Item], str] | None = None
    """The items of a group are processed one after another, and count as one towards the share that fails."""
    size: Callable[[Item], float] = lambda item: 1
    """How much work an item is, in the unit of `Needs.ray_above`."""
    is_optional: bool = False
    """A failure costs only this operation's result: it neither fails the item's video nor stops the run."""
    before_work: Callable[[Sequence[Item]], object] = lambda items: None
    """Called in the main process with the items that aren't cached, if any. Downloads belong here."""
    to_task: Callable[[Item], Any] = lambda item: item
    """What a worker is sent for an item that isn't cached."""
    on_record: Callable[[Record], object] = lambda record: None
    """Called in the main process with each new record."""


@dataclass
class Results(Generic[Item]):
    """What `Run.map` returns."""

    done: list[tuple[Item, Record]] = field(default_factory=list)  # in the order of the items
    failures: dict[str, str] = field(default_factory=dict)  # the reasons, by `Op.name`
    unfinished: set[str] = field(default_factory=set)  # by `Op.name`; empty unless the run only reads its journals

    @property
    def incomplete(self) -> set[str]:
        """The names that lack the result of at least one item."""
        return self.unfinished | self.failures.keys()
