"""Generated footage: scenes, a still camera with visitors, and speech."""

import subprocess

import av
import numpy as np
from PIL import Image

RATE, WIDTH, HEIGHT = 5, 96, 64
BLACK, WHITE = (np.full((HEIGHT, WIDTH, 3), level, np.uint8) for level in (0, 255))


def backdrop(seed):
    rng = np.random.default_rng(seed)
    blocks = (rng.integers(40, 130, 3) + rng.integers(0, 100, (4, 6, 1))).astype(np.uint8)
    return np.array(Image.fromarray(blocks).resize((WIDTH, HEIGHT), Image.NEAREST))


def scene(seed, seconds):
    """The camera pans."""
    return [np.roll(backdrop(seed), 2 * number, 1) for number in range(round(seconds * RATE))]


def with_visitor(picture, place):
    picture, left = picture.copy(), round(place * (WIDTH - 12))
    picture[20:50, left : left + 12] = 10
    return picture


def write_frames(path, frames, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "veryfast", "g": "25"}, width=WIDTH, height=HEIGHT)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)


def spoken(text):
    """At 16 kHz, with no silence before it."""
    wav = subprocess.run(["espeak-ng", "-v", "en-us", "-s", "150", "--stdout", text], capture_output=True, check=True)
    command = ["ffmpeg", "-v", "error", "-i", "-", "-ar", "16000", "-f", "s16le", "-"]
    return np.trim_zeros(np.frombuffer(subprocess.run(command, input=wav.stdout, capture_output=True).stdout, np.int16))


def add_sound(video, samples, target):
    raw = target.with_suffix(".pcm")
    raw.write_bytes(np.asarray(samples, np.int16).tobytes())
    ffmpeg("-i", video, "-f", "s16le", "-ar", 16000, "-i", raw, "-c:v", "copy", "-c:a", "aac", target)
    raw.unlink()
    return target
