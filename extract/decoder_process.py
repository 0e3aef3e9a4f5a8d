"""Decoding in a child process, where a hang or a crash costs one video.

It also keeps decord out of any process that starts CUDA, which it is known to crash.
"""

import os
import subprocess
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import numpy as np

from videoprose.common.errors import UserError, VideoError, unreadable_video
from videoprose.extract.video import Cue, Pixels, Planar, Samples, Sizes, VideoInfo

# One more deadline is granted for each of these that must be worked through before the next answer.
BYTES_PER_DEADLINE = 500e6
PIXELS_PER_DEADLINE = 1920 * 1080 * 30 * 10  # ten seconds of full HD
START_SECONDS = 300


class DecoderProcess:
    command = (sys.executable, "-P", "-m", "videoprose.extract.decoder_child")

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self.damaged_places = 0  # in the last video that was read to its end

    def probe(self, path: Path) -> VideoInfo:
        info: VideoInfo = self._ask("probe", path)
        return info

    def sounds(self, path: Path, info: VideoInfo, start: float, end: float) -> Iterator[Samples]:
        """Of each track that may hold the microphone, the likeliest first."""
        for track in count():
            if (samples := self._ask("sound", path, start, end, track, info.seekable)) is None:
                return
            yield samples

    def subtitles(self, path: Path, start: float, end: float) -> tuple[list[Cue], str | None] | None:
        found: tuple[list[Cue], str | None] | None = self._ask("subtitles", path, start, end)
        return found

    def frames(self, path: Path, info: VideoInfo, times: Sequence[float], size: Sizes) -> Generator[Pixels, None, None]:
        """The frame shown at each of the ascending `times`. The deadline is per frame, so a hang is found early."""
        return self._stream("frames", path, info, times, size)

    def frames_to_encode(
        self, path: Path, info: VideoInfo, times: Sequence[float], size: int
    ) -> Generator[Pixels | Planar, None, None]:
        return self._stream("frames to encode", path, info, times, size)

    def close(self) -> None:
        if self._child is not None:
            (process, connection), self._child = self._child, None
            process.kill()
            process.wait()
            connection.close()

    def _stream(
        self, job: str, path: Path, info: VideoInfo, times: Sequence[float], size: Sizes
    ) -> Generator[Any, None, None]:
        per_second = info.width * info.height * info.frames / info.duration / PIXELS_PER_DEADLINE
        allowances = np.diff(times, prepend=0) * per_second
        # A decoder may read the whole file to index it, and PyAV starts over if it takes decord's place.
        allowances += _size(path) / BYTES_PER_DEADLINE
        self._send(job, path.absolute(), info, list(times), size)
        try:
            for allowance in allowances:
                yield self._receive(allowance)
            self.damaged_places = self._receive(0)
        except GeneratorExit:
            self.close()  # it is still sending frames that nobody will read
            raise

    def _ask(self, job: str, path: Path, *arguments: object) -> Any:
        allowance = _size(path) / BYTES_PER_DEADLINE
        self._send(job, path.absolute(), *arguments)
        return self._receive(allowance)

    def _send(self, *request: object) -> None:
        if self._child is not None and self._child[0].poll() is not None:
            self.close()  # it died between two videos, which is the fault of neither
        if self._child is None:
            self._child = self._start()
        with suppress(OSError):  # the reply will show that it died
            self._child[1].send(request)

    def _start(self) -> tuple["subprocess.Popen[bytes]", Connection]:
        ours, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [*self.command, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is for the parent, which would otherwise record it as a crash
            )
        with suppress(EOFError, OSError):
            if ours.poll(START_SECONDS) and ours.recv() == "ready":
                return process, ours
        process.kill()
        process.wait()
        raise UserError(f"The video decoder doesn't start. To see why, run: {sys.executable} -c 'import av'")

    def _receive(self, extra_deadlines: float) -> Any:
        assert self._child is not None
        process, connection = self._child
        seconds = self._deadline * (1 + extra_deadlines)
        try:
            answered = connection.poll(min(seconds, 1e6))
            reply = connection.recv() if answered else None
        except (EOFError, OSError) as error:
            self.close()
            raise VideoError(f"crashed the decoder (exit status {process.returncode}); convert it to H.264") from error
        if not answered:
            self.close()
            raise VideoError(
                f"made the decoder hang for {seconds:.0f} s; convert it to H.264, or raise features.decode_deadline"
            )
        if isinstance(reply, VideoError):
            raise reply
        return reply


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError as error:
        raise unreadable_video(error) from error
