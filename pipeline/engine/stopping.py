"""Ending a job before its time, without throwing away what has been paid for."""

import signal
import threading
from typing import Any, Self

from videoprose.pipeline.engine.console import log


class Stopping(threading.Event):
    """In its `with` block, the cause of a patient job's end waits until the block is left. So does a first Ctrl-C."""

    def __init__(self, is_patient: bool) -> None:
        super().__init__()
        self._is_patient = is_patient
        self._cause: BaseException | None = None
        self._handler: Any = None  # of Ctrl-C, while it is set aside

    def stop(self, cause: BaseException) -> None:
        if not self._is_patient:
            raise cause
        self._cause = self._cause or cause
        self.set()

    def __enter__(self) -> Self:
        gets_signals = threading.current_thread() is threading.main_thread()
        if self._is_patient and gets_signals and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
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
        threading.Thread(target=log.info, args=["Waiting for the answers in flight. Ctrl-C again drops them."]).start()
