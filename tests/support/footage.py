"""Edited footage whose every frame is known: textured scenes, a moving camera, cuts, dissolves and fades."""

from fractions import Fraction
from functools import cache

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from videoprose.common.thumbnails import THUMBNAIL_SIDE, Thumbnail
from videoprose.models.video_scan import scan_video

RATE, SIZE = 25, (160, 120)
BLACK = np.zeros((SIZE[1], SIZE[0], 3), np.uint8)


@cache
def _world(seed):
    blobs = np.random.default_rng(seed).integers(30, 256, (24, 32, 3), np.uint8)
    return Image.fromarray(blobs).resize((640, 480), Image.Resampling.BICUBIC)


def scene(seed, count, pan=0.0, tilt=0.0, zoom=0.0, ball=True):
    """The camera's movements are pixels a frame. A ball crosses the middle."""
    world, frames = _world(seed), []
    for at in range(count):
        left, top, inset = 40 + pan * at, 40 + tilt * at, zoom * at
        frame = world.resize(SIZE, box=(left + inset, top + 0.75 * inset, left + 160 - inset, top + 120 - 0.75 * inset))
        if ball:
            ImageDraw.Draw(frame).circle((10 + 2 * at % 140, 60), 8, "white", "black", 3)
        frames.append(np.array(frame))
    return frames


def pan_along(offsets):
    """A camera that is so many pixels to the right in each frame."""
    return [scene(1, 2, pan=offset, ball=False)[1] for offset in offsets]


def with_ball(frame, centre, radius, level):
    image = Image.fromarray(frame)
    ImageDraw.Draw(image).circle(centre, radius, (level,) * 3)
    return np.array(image)


def with_bars(frame, across, down, level=0):
    height, width, _ = frame.shape
    inside = frame[down : height - down, across : width - across]
    return np.pad(inside, ((down, down), (across, across), (0, 0)), constant_values=level)


def noisy(frames, deviation=10):
    """Add grain, which is the same for the three colours."""
    grain = np.random.default_rng(0).normal(0, deviation, (len(frames), *frames[0].shape[:2], 1))
    return list((np.array(frames) + grain).clip(0, 255).astype(np.uint8))


def scan(frames, rate=RATE, times=None):
    """Scan frames as if a decoder had given them."""
    times = np.arange(len(frames)) / rate if times is None else times
    thumbnails = []
    for number, (time, frame) in enumerate(zip(times, frames, strict=True)):
        image = Image.fromarray(frame)
        square = np.array(image.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR))
        thumbnails.append(Thumbnail(time, square, None if number % rate else np.array(image.convert("L"))))
    duration = times[-1] + 1 / rate
    return scan_video(thumbnails, duration, duration / len(frames))


def dissolve(first, second, count=20):
    return [(first * (1 - share) + second * share).astype(np.uint8) for share in np.linspace(0, 1, count + 2)[1:-1]]


def slide(title, *points, clock=""):
    image = Image.new("RGB", (640, 360), "white")
    draw = ImageDraw.Draw(image)
    draw.text((40, 25 if points else 150), title, "navy", ImageFont.load_default(36))
    for number, point in enumerate(points):
        draw.text((60, 110 + 50 * number), point, "black", ImageFont.load_default(22))
    draw.text((540, 335), clock, "black", ImageFont.load_default(18))
    return np.array(image)


def write(path, frames, rate=RATE, size=None, quality=16):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, {"crf": str(quality), "preset": "veryfast", "threads": "1"})
        stream.width, stream.height = size or frames[0].shape[1::-1]
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = number, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
