"""A small dataset that needs no download: videos of a few simple events each, with paragraphs that describe them."""

import io
import math
import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import av
from PIL import Image, ImageDraw

from videoprose.common.errors import UsageError
from videoprose.common.files import read_text, write_bytes, write_text
from videoprose.pipeline.engine.console import progress
from videoprose.pipeline.inputs.tables import table_text

SIDE, FRAME_RATE, EVENT_SECONDS = 160, 8, 4
VIDEO_COUNTS = {"train": 56, "val": 8, "test": 8, "new": 4}
COLOURS = {"red": "#e02020", "green": "#18a830", "blue": "#2050f0", "yellow": "#f8d800"}
SETTINGS = """\
# The videoprose demo. Everything that isn't set here is as it would be for your own videos.
train:
  batch_size: 16
"""

Painter = Callable[[ImageDraw.ImageDraw, float, str], None]  # draws the moment from 0 to 1, in a colour


def _ball(draw: ImageDraw.ImageDraw, moment: float, colour: str) -> None:
    draw.circle((80, 120 - 80 * abs(math.sin(3 * math.pi * moment))), 34, colour)


def _square(draw: ImageDraw.ImageDraw, moment: float, colour: str) -> None:
    draw.regular_polygon((40 + 80 * moment, 80, 46), 4, fill=colour)


def _triangle(draw: ImageDraw.ImageDraw, moment: float, colour: str) -> None:
    draw.regular_polygon((80, 80, 58), 3, rotation=400 * moment, fill=colour)


def _ring(draw: ImageDraw.ImageDraw, moment: float, colour: str) -> None:
    draw.circle((80, 80), 36 + 36 * moment, outline=colour, width=14)


ACTIONS: dict[str, Painter] = {
    "ball bounces up and down": _ball,
    "square slides to the right": _square,
    "triangle spins in the middle": _triangle,
    "ring grows wider": _ring,
}


class ScriptedEvent(NamedTuple):
    colour: str
    action: str


def write_demo(folder: Path) -> None:
    """Write the demo's videos, captions and settings. Files that exist are kept, so a finished demo stays finished."""
    settings = folder / "pipeline.yaml"
    ours = settings.exists() and read_text(settings).startswith(SETTINGS.partition(".")[0])
    if not ours and any((folder / name).exists() for name in ("pipeline.yaml", "captions.csv", "raw_videos")):
        raise UsageError(f"{folder} already holds a project. Name another folder for the demo.")
    if not ours:
        write_text(settings, SETTINGS)
    videos = list(_videos(random.Random(0)))
    with progress("drawing", len(videos), 0, "video") as bar:
        for name, split, events in videos:
            path = folder / ("new_videos" if split == "new" else "raw_videos") / f"{name}.mp4"
            if not path.exists():
                write_bytes(path, encoded(_frames(events, random.Random(name)), (SIDE, SIDE)))
            bar.update()
    rows = [{"video": name, "split": split, "caption": _paragraph(events)} for name, split, events in videos]
    write_text(
        folder / "captions.csv",
        table_text(["video", "split", "caption"], (row for row in rows if row["split"] != "new")),
    )
    truth = "".join(f"{row['video']}: {row['caption']}\n" for row in rows if row["split"] == "new")
    write_text(folder / "new_videos" / "truth.txt", truth)


def _videos(rng: random.Random) -> Iterator[tuple[str, str, tuple[ScriptedEvent, ...]]]:
    """Yield each video's name, split and events. No two have the same events, so a model can't score by recall."""
    used: set[tuple[ScriptedEvent, ...]] = set()
    for split, count in VIDEO_COUNTS.items():
        for number in range(count):
            events: tuple[ScriptedEvent, ...] = ()
            while not events or events in used:
                actions = rng.sample(list(ACTIONS), (2, 4, 3, 2)[number % 4])
                events = tuple(ScriptedEvent(rng.choice(list(COLOURS)), action) for action in actions)
            used.add(events)
            yield f"{split}_{number:02d}", split, events


def _paragraph(events: tuple[ScriptedEvent, ...]) -> str:
    openings = ["A", *["Then a"] * (len(events) - 1)]
    return " ".join(f"{start} {event.colour} {event.action}." for start, event in zip(openings, events, strict=True))


def _frames(events: tuple[ScriptedEvent, ...], rng: random.Random) -> Iterator[Image.Image]:
    count = EVENT_SECONDS * FRAME_RATE
    for event in events:
        background, lead = (rng.randint(200, 245),) * 3, rng.uniform(-0.1, 0.1)
        for number in range(count):
            image = Image.new("RGB", (SIDE, SIDE), background)
            ACTIONS[event.action](ImageDraw.Draw(image), number / count + lead, COLOURS[event.colour])
            yield image


def encoded(frames: Iterable[Image.Image], size: tuple[int, int]) -> bytes:
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        stream = container.add_stream("libx264", FRAME_RATE, {"preset": "veryfast", "threads": "1"})
        stream.width, stream.height = size
        for image in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return buffer.getvalue()
