"""The far end of `DecoderProcess`. It loads FFmpeg and decord, and never torch."""

import os
import queue
import sys
import threading
import time
from collections.abc import Iterable
from multiprocessing.connection import Connection
from typing import Any

from videoprose.common.errors import UserError, VideoError, first_line
from videoprose.extract.clips import write_clips
from videoprose.extract.container import Damage
from videoprose.extract.decoders import read_frames
from videoprose.extract.probe import probe, read_time_tags
from videoprose.extract.sound import read_sound
from videoprose.extract.subtitles import read_subtitles
from videoprose.extract.thumbnails import read_thumbnails

# Jobs with one reply, and jobs with any number of replies and then StopIteration.
SINGLE_JOBS: dict[str, Any] = {
    "probe": probe,
    "time_tags": read_time_tags,
    "sound": read_sound,
    "subtitles": read_subtitles,
}
STREAMED_JOBS: dict[str, Any] = {"thumbnails": read_thumbnails, "clips": write_clips}
BATCH_SECONDS = 0.2


def serve(connection: Connection) -> None:
    """Answer the parent's requests, one at a time, until it goes away."""
    requests: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(connection.recv())
        finally:  # the parent is gone, perhaps by kill -9, and the main thread may be stuck in a decoder
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    connection.send("ready")
    while True:
        job, *arguments = requests.get()
        try:
            if job in SINGLE_JOBS:
                connection.send(SINGLE_JOBS[job](*arguments))
            elif job in STREAMED_JOBS:
                _send_in_batches(connection, STREAMED_JOBS[job](*arguments))
                connection.send(StopIteration())
            else:
                path, info, times, size = arguments
                damage = Damage()
                for pixels in read_frames(path, info, times, size, damage):
                    connection.send(pixels)
                connection.send(damage.places)
        except UserError as error:
            connection.send(error)
        except Exception as error:  # whatever a damaged file provokes costs that file alone
            connection.send(VideoError(f"can't be decoded ({first_line(error)}); convert it to H.264"))


def _send_in_batches(connection: Connection, replies: Iterable[object]) -> None:
    """Send lists of replies, since waking the parent for every frame takes a tenth as long as decoding it.

    A reply of None is left out. The list is sent all the same, as a sign of life.
    """
    batch: list[object] = []
    last_sent = time.monotonic()
    try:
        for reply in replies:
            if reply is not None:
                batch.append(reply)
            if time.monotonic() - last_sent > BATCH_SECONDS:
                connection.send(batch)
                batch, last_sent = [], time.monotonic()
    finally:  # what was finished before an error counts
        connection.send(batch)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
