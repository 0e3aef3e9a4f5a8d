"""`pipeline doctor`: what this machine has, and whether it captions a clip."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil
from PIL import Image, ImageDraw

from videoprose.common.devices import Hardware
from videoprose.common.errors import UserError
from videoprose.common.files import write_bytes
from videoprose.common.hub import PINNED, cached_folder
from videoprose.models.settings import SIZES
from videoprose.pipeline import flows
from videoprose.pipeline.cli.demo import encoded
from videoprose.pipeline.engine.executors.job import Resources, start_worker, usable_cores
from videoprose.pipeline.engine.runner import check_stages
from videoprose.pipeline.engine.step import causes
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.rates import note_rate
from videoprose.pipeline.settings.layers import Layer, build_config
from videoprose.pipeline.settings.model_choice import choose, read_model
from videoprose.pipeline.settings.unused import check_use
from videoprose.pipeline.stages.captions import Captions

EXTRAS = {
    "s3": "s3fs",
    "served": "openai",
    "speech": "silero-vad",
    "text": "rapidocr",
    "parquet": "pyarrow",
    "view": "uvicorn",
}
CLIP_SIZE = 1280, 720  # most models' cost follows it
CLIPS = 9  # one to warm the model up, and a CPU's batch to time


def findings(model: str | None, named: Layer, in_file: Layer) -> Iterator[tuple[str, str]]:
    """Of this machine, each as soon as it is known, since what follows may fail."""
    chosen = in_file | named | {"executor": "local", "ray_address": None}
    yield from _machine(build_config(chosen).device)
    choice = choose(read_model(model, chosen), chosen)
    check_use(choice.config, named, in_file, trains=False)
    with tempfile.TemporaryDirectory() as folder:
        config, clips = (
            choice.config.without_requests().model_copy(update={"out": Path(folder)}),
            _draw_clips(Path(folder, "clips")),
        )
        videos, features, captions, _ = flows.caption_stages(config, [clips], choice.bundle, CaptionFolder(config.out))
        yield "Model", str(choice.bundle or captions.family.own.model)
        choice.check()
        check_stages([videos, features, captions])
        if failures := flows.drive([videos, features], config, [clips], force=False, retry_failed=False).failures:
            raise UserError(f"A generated clip can't be read.\n{causes(failures)}")
        yield from _trial(captions, is_paid=bool(config.endpoint))


def _machine(device: str) -> Iterator[tuple[str, str]]:
    hardware, memory = Hardware.of(device), psutil.virtual_memory()
    own_memory = f", {hardware.gigabytes:.0f} GiB" * (hardware.kind == "cuda") + ", untried" * (hardware.kind == "mps")
    yield "Device", f"{hardware.kind}: {hardware.name}{own_memory}; {usable_cores()} cores"
    yield "Memory", f"{memory.available / 2**30:.0f} of {memory.total / 2**30:.0f} GiB free"
    yield (
        "Decoders",
        f"PyAV {_installed('av') or 'is missing'}, decord {_installed('decord') or 'is missing (optional)'}",
    )
    yield "Java", shutil.which("java") or "missing, which leaves out METEOR and the coco protocol"
    yield "Extras", ", ".join(extra + " (missing)" * (not _installed(package)) for extra, package in EXTRAS.items())
    sizes = {name: f" ({size})" for size, name in SIZES.items()}
    yield "On disk", ", ".join(name + sizes.get(name, "") for name in PINNED if cached_folder(name)) or "no model yet"


def _trial(captions: Captions, is_paid: bool) -> Iterator[tuple[str, str]]:
    """With the worker that `caption` would use, timed without its loading. A server is asked once."""
    describer, cores = captions.describer, usable_cores()
    first = min(describer.items.values(), key=lambda segment: segment.video.id)
    others = [] if is_paid else [each for each in describer.items.values() if each != first]
    job, _ = describer.plan({first.key: first})
    with ExitStack() as cleanup:
        worker = start_worker(job, Resources(captions.config.device, cores), cleanup)
        if "failure" in (record := worker.run([first])[0]):
            raise UserError(f"A generated clip {record['failure']}.")
        yield (
            "Caption",
            f"{describer.caption(first.video, [(first, record)]).text} (The clip is a drawing of a red car on a road.)",
        )
        if others:
            started = time.monotonic()
            worker.run(others)
            note_rate(captions.family, seconds := (time.monotonic() - started) / len(others))
            yield (
                "Rate",
                f"{seconds:.2f} s a segment of 720p, or {3600 / seconds:,.0f} an hour, over {len(others)} at once",
            )


def _draw_clips(folder: Path) -> Path:
    """Each a little unlike the others, so that none finds its work done."""
    for number in range(CLIPS):
        write_bytes(
            folder / f"{number}.mp4", encoded((_street(100 + 9 * number + 16 * at) for at in range(24)), CLIP_SIZE)
        )
    return folder


def _street(car: int) -> Image.Image:
    draw = ImageDraw.Draw(image := Image.new("RGB", CLIP_SIZE, "skyblue"))
    draw.circle((1100, 110), 70, "gold")
    draw.rectangle((0, 400, 1280, 720), "forestgreen")
    draw.rectangle((0, 500, 1280, 680), "dimgray")
    for dash in range(0, 1280, 160):
        draw.rectangle((dash, 630, dash + 80, 640), "white")
    draw.polygon([(car + 110, 430), (car + 190, 310), (car + 420, 310), (car + 510, 430)], "lightcyan", "red", 18)
    draw.rounded_rectangle((car, 420, car + 640, 550), 40, "red")
    for wheel in (140, 500):
        draw.circle((car + wheel, 550), 65, "silver", "black", 30)
    return image


def _installed(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
