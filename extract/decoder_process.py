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
from videoprose.common.spans import Cue
from videoprose.common.thumbnails import Thumbnail
from videoprose.extract.video import ClipSpec, ClipWritten, Pixels, Samples, Sizes, VideoInfo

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

    def time_tags(self, path: Path) -> dict[str, str]:
        tags: dict[str, str] = self._ask("time_tags", path)
        return tags

    def sounds(self, path: Path, info: VideoInfo, start: float, end: float) -> Iterator[Samples]:
        """Yield the sound between two times, from each track that may hold the microphone, the likeliest first."""
        for track in count():
            samples = self._ask("sound", path, start, end, track, info.seekable)
            if samples is None:
                return
            yield samples

    def subtitles(self, path: Path, start: float, end: float) -> tuple[list[Cue], str | None] | None:
        found: tuple[list[Cue], str | None] | None = self._ask("subtitles", path, start, end)
        return found

    def frames(self, path: Path, info: VideoInfo, times: Sequence[float], size: Sizes) -> Generator[Pixels, None, None]:
        """Yield the frame shown at each of the ascending `times`. The deadline is per frame, so a hang shows early."""
        allowances = np.diff(times, prepend=0) * _deadlines_per_second(info)
        # A decoder may read the whole file to index it, and PyAV starts over if it takes decord's place.
        allowances += _size(path) / BYTES_PER_DEADLINE
        self._send("frames", path.absolute(), info, list(times), size)
        try:
            for allowance in allowances:
                yield self._receive(allowance)
            self.damaged_places = self._receive(0)
        except GeneratorExit:
            self.close()  # it is still sending frames that nobody will read
            raise

    def thumbnails(self, path: Path, info: VideoInfo, start: float, end: float) -> Generator[Thumbnail, None, None]:
        """Yield a thumbnail of every frame between two times."""
        return self._stream("thumbnails", path, 0, info, start, end)

    def write_clips(
        self, path: Path, info: VideoInfo, clips: Sequence[tuple[ClipSpec, Path]], threads: int
    ) -> Generator[ClipWritten, None, None]:
        """Encode each clip into its file, and report each once it is whole. They are in order of their start."""
        placed = [(spec, file.absolute()) for spec, file in clips]
        # Where it can't seek, the decoder is silent while it works its way to a clip.
        return self._stream("clips", path, clips[-1][0].start * _deadlines_per_second(info), info, placed, threads)

    def close(self) -> None:
        if self._child is not None:
            (process, connection), self._child = self._child, None
            process.kill()
            process.wait()
            connection.close()

    def _stream(self, job: str, path: Path, extra_deadlines: float, *arguments: object) -> Generator[Any, None, None]:
        """Yield the replies to a job that has many. They come in lists, and an empty one is a sign of life."""
        extra_deadlines += _size(path) / BYTES_PER_DEADLINE
        self._send(job, path.absolute(), *arguments)
        try:
            while True:
                reply = self._receive(extra_deadlines)
                if isinstance(reply, StopIteration):
                    return
                yield from reply
        except GeneratorExit:
            self.close()  # it is still sending replies that nobody will read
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
        if isinstance(reply, UserError):
            raise reply
        return reply


def _deadlines_per_second(info: VideoInfo) -> float:
    """Return how many more deadlines the decoder is granted for each second of this video that it must get through."""
    return info.width * info.height / info.step / PIXELS_PER_DEADLINE


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError as error:
        raise unreadable_video(error) from error
