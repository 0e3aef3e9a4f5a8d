"""Ending an operation early, without throwing away what has been paid for."""

import signal
import threading
from typing import Any, Self

from videoprose.pipeline.engine.console import log


class Stopping(threading.Event):
    """With `waits`, an error or a first Ctrl-C only sets this event, and is raised when its `with` block is left."""

    def __init__(self, waits: bool) -> None:
        super().__init__()
        self._waits = waits
        self._cause: BaseException | None = None
        self._handler: Any = None  # the earlier handler of Ctrl-C

    def stop(self, cause: BaseException) -> None:
        if not self._waits:
            raise cause
        self._cause = self._cause or cause
        self.set()

    def __enter__(self) -> Self:
        gets_signals = threading.current_thread() is threading.main_thread()
        if self._waits and gets_signals and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self._handler = signal.signal(signal.SIGINT, self._interrupt)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._handler:
            signal.signal(signal.SIGINT, self._handler)
        if self._cause and kind is None:
            raise self._cause

    def _interrupt(self, *_: object) -> None:
        signal.signal(signal.SIGINT, self._handler)
        self.stop(KeyboardInterrupt())
        # On a thread of its own, since the signal may have come in the middle of another message.
        threading.Thread(
            target=log.info, args=["Waiting for the requests in flight. Press Ctrl-C again to discard them."]
        ).start()
