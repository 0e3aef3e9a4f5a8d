"""Videos in which every frame shows its own number, as eight black or white boxes along the top."""

import os
import sys
from fractions import Fraction

import av
import numpy as np

RATE = 30
WIDTH, HEIGHT = 128, 96


def picture(number, width=WIDTH, height=HEIGHT, colour=(200, 60, 40)):
    pixels = np.empty((height, width, 3), np.uint8)
    pixels[:] = colour
    pixels[height // 2 :, : (number * 3) % width] //= 2  # something that moves
    bits = (number >> (np.arange(width) * 8 // width)) & 1
    pixels[: height // 4] = (bits * 255)[None, :, None]
    return pixels


def frame_number(pixels):
    """None unless the boxes are along the top, which is how a frame that isn't upright shows."""
    height, width, _ = pixels.shape
    boxes = pixels[height // 8, ((np.arange(8) + 0.5) * width / 8).astype(int)].astype(int)
    if np.ptp(boxes, axis=1).max() > 60:
        return None
    return int(((boxes.mean(1) > 128) << np.arange(8)).sum())


def write_video(
    path,
    numbers=range(60),
    codec="libx264",
    *,
    options=None,
    container_format=None,
    container_options=None,
    pixel_format="yuv420p",
    size=(WIDTH, HEIGHT),
    colour=(200, 60, 40),
    turns=0,
    mirrored=False,
    pixel_aspect=None,
    first_tick=0,
    sound_seconds=0,
    rate=RATE,
    tags=None,
):
    """Frame n is shown at n / rate. With `turns`, frames are stored on their side and marked to be turned back."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path.absolute()), "w", format=container_format, container_options=container_options) as container:
        container.metadata.update(tags or {})
        sound = container.add_stream("aac", 8000, layout="mono") if sound_seconds else None
        stream = container.add_stream(codec, rate, options or {})
        stream.width, stream.height = size[::-1] if turns % 2 else size
        stream.pix_fmt = pixel_format
        stream.codec_context.gop_size = 15
        stream.codec_context.thread_count = 1
        if turns or mirrored:
            stream.set_display_rotation(90 * turns, hflip=mirrored)
        if pixel_aspect:
            stream.codec_context.sample_aspect_ratio = pixel_aspect
        for number in numbers:
            stored = np.ascontiguousarray(np.rot90(picture(number, *size, colour)[:, :: -1 if mirrored else 1], -turns))
            frame = av.VideoFrame.from_ndarray(stored, "rgb24")
            frame.pts, frame.time_base = first_tick + number, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            _add_silence(container, sound, sound_seconds)
    if codec == "libsvtav1" and sys.platform == "linux":
        # As root, this encoder gives its caller real-time priority, with which later tests would starve the machine.
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    return path


def write_tracks(path, lengths, default):
    """Video tracks of so many frames each. Track t shows the numbers from 100 t."""
    with av.open(str(path), "w") as container:
        streams = [container.add_stream("libx264", RATE, width=WIDTH, height=HEIGHT) for _ in lengths]
        for track, stream in enumerate(streams):
            stream.disposition = av.stream.Disposition.default.value if track in default else 0
        for track, (stream, length) in enumerate(zip(streams, lengths, strict=True)):
            for number in range(length):
                frame = av.VideoFrame.from_ndarray(picture(100 * track + number), "rgb24")
                frame.pts, frame.time_base = number, Fraction(1, RATE)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return path


def write_sound(path):
    with av.open(str(path), "w") as container:
        _add_silence(container, container.add_stream("aac", 8000, layout="mono"), 1)
    return path


def _add_silence(container, stream, seconds):
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * seconds), np.float32), "fltp", "mono")
    frame.sample_rate, frame.pts = 8000, 0
    container.mux([*stream.encode(frame), *stream.encode()])
