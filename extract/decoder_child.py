"""The far end of `DecoderProcess`. It loads FFmpeg and decord, and never torch."""

import os
import queue
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any

from videoprose.common.errors import VideoError, first_line
from videoprose.extract.container import Damage
from videoprose.extract.decoders import frames_to_encode, read_frames
from videoprose.extract.probe import probe
from videoprose.extract.sound import read_sound
from videoprose.extract.subtitles import read_subtitles

ANSWERED_AT_ONCE: dict[str, Any] = {"probe": probe, "sound": read_sound, "subtitles": read_subtitles}
FRAME_BY_FRAME: dict[str, Any] = {"frames": read_frames, "frames to encode": frames_to_encode}


def serve(connection: Connection) -> None:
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
            if job in ANSWERED_AT_ONCE:
                connection.send(ANSWERED_AT_ONCE[job](*arguments))
                continue
            path, info, times, size = arguments
            damage = Damage()
            for pixels in FRAME_BY_FRAME[job](path, info, times, size, damage):
                connection.send(pixels)
            connection.send(damage.places)
        except VideoError as error:
            connection.send(error)
        except Exception as error:  # whatever a damaged file provokes costs that file alone
            connection.send(VideoError(f"can't be decoded ({first_line(error)}); convert it to H.264"))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
