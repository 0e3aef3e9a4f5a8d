"""Decoders that outlive their command. Starting one takes longer than decoding all of a toy project's videos."""

import os
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

import pytest

from videoprose.common.errors import VideoError
from videoprose.extract.decoder_process import DecoderProcess


@contextmanager
def reused_decoders():
    """A test that changes how decoders start gets new ones, and one that is busy or stuck is ended as usual."""
    start, close, idle = DecoderProcess._start, DecoderProcess.close, SimpleQueue()
    usual = _setup()

    def take(decoder):
        decoder.is_reusable = _setup() == usual
        with suppress(Empty):
            if decoder.is_reusable:
                return idle.get_nowait()
        return start(decoder)

    def give_back(decoder):
        if decoder._child and decoder.is_reusable and _is_idle(decoder._child[1]):
            idle.put(decoder._child)
            decoder._child = None
        close(decoder)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DecoderProcess, "_start", take)
        patch.setattr(DecoderProcess, "close", give_back)
        yield
    while not idle.empty():
        process, connection = idle.get()
        connection.close()
        process.wait()


def _setup():
    return DecoderProcess.command, os.environ.get("PYTHONPATH")


def _is_idle(connection):
    """Then the next thing that it says is the answer to this."""
    with suppress(OSError, EOFError):
        connection.send(("probe", Path("/")))
        return connection.poll(0.2) and isinstance(connection.recv(), VideoError) and not connection.poll()
    return False
