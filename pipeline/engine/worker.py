"""A worker: a thread or a Ray actor that runs operations, and keeps what they load from one call to the next."""

import os
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

Loaded = TypeVar("Loaded")


class Device(NamedTuple):
    """Where a model is to run."""

    name: str  # auto, cpu, cuda or mps
    threads: int


class ModelCache:
    """Holds the latest result of each loading function, so that memory doesn't grow as the arguments change."""

    def __init__(self) -> None:
        self._loaded: dict[Callable[..., Any], tuple[tuple[Any, ...], Any]] = {}
        self._lock = threading.RLock()
        self.loading_seconds = 0.0

    def get(self, load: Callable[..., Loaded], *arguments: Any) -> Loaded:
        """Return `load(*arguments)`, calling it only if the last call had other arguments."""
        with self._lock:
            if load in self._loaded and self._loaded[load][0] != arguments:
                _close(self._loaded.pop(load)[1])
            if load not in self._loaded:
                started = time.monotonic()
                self._loaded[load] = arguments, load(*arguments)
                self.loading_seconds += time.monotonic() - started
            return cast(Loaded, self._loaded[load][1])

    def clear(self) -> None:
        while self._loaded:
            _, (_, loaded) = self._loaded.popitem()
            _close(loaded)


class Worker:
    """The first argument of `Op.process`."""

    def __init__(self, device: Device, shared_models: ModelCache) -> None:
        self.device = device
        self.own, self._shared_models = ModelCache(), shared_models

    def load(self, load: Callable[..., Loaded], *arguments: Any) -> Loaded:
        """Return this worker's own `load(*arguments)`, such as a decoder or a small model. It is loaded once."""
        return self.own.get(load, *arguments)

    def load_shared(self, load: Callable[..., Loaded], *arguments: Any) -> Loaded:
        """Return `load(*arguments, device)`, a model that all the workers of one device send their requests to.

        It may live in another process, so only its `submit` and `layout` methods can be called.
        """
        return self._shared_models.get(load, *arguments, self.device)


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _close(loaded: Any) -> None:
    if hasattr(loaded, "close"):
        loaded.close()
