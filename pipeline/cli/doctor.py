"""`pipeline doctor`: what this machine has, and whether it captions a clip."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil
from PIL import Image, ImageDraw

from videoprose.common.devices import Hardware
from videoprose.common.errors import UserError
from videoprose.common.files import write_bytes
from videoprose.common.hub import PINNED, cached_folder
from videoprose.common.wording import plural
from videoprose.models.settings import SIZES
from videoprose.pipeline.caption_job import CaptionJob
from videoprose.pipeline.cli.demo import encoded
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.failures import commonest_reasons
from videoprose.pipeline.engine.worker import usable_cores
from videoprose.pipeline.estimate import record_rates
from videoprose.pipeline.families import load_family
from videoprose.pipeline.families.base import BUNDLE
from videoprose.pipeline.flows import caption_flow
from videoprose.pipeline.settings.layers import Layer, build_config, read_config_file
from videoprose.pipeline.settings.model_choice import choose_for_folder, read_model

EXTRAS = {
    "s3": "s3fs",
    "served": "openai",
    "speech": "silero-vad",
    "text": "rapidocr",
    "parquet": "pyarrow",
    "view": "uvicorn",
    "serve": "fastapi",
    "mcp": "mcp",
    "cuda": "flash-linear-attention",
}
CLIP_SIZE = 1280, 720  # most models' cost follows it
CLIPS = 9  # one to warm the model up, and a CPU's batch to time


def findings(model: str | None, flags: Layer, file: Path | None) -> Iterator[tuple[str, str]]:
    """Yield a label and a line for each finding, as soon as it is known, since what follows may fail."""
    flags = flags | {"executor": "local", "ray_address": None}
    given = (read_config_file(file) if file else {}) | flags
    yield from _machine(build_config(given).device)
    with tempfile.TemporaryDirectory() as folder, Executor(build_config(given), keeps_models=True) as executor:
        choice = choose_for_folder(read_model(model, given), flags, file, None, False, executor)
        config = choice.config.without_requests().model_copy(update={"out": Path(folder)})
        yield "Model", str(choice.bundle or load_family(config).settings.model)
        clips = Path(folder, "clips")
        _draw_clip(clips, 0)
        yield from _trial(CaptionJob(executor, replace(choice, config=config), [str(clips)], choice.check), clips)


def _machine(device: str) -> Iterator[tuple[str, str]]:
    hardware, memory = Hardware.of(device), psutil.virtual_memory()
    remark = {"cuda": f", {hardware.gigabytes:.0f} GiB", "mps": ", untried"}.get(hardware.kind, "")
    yield "Device", f"{hardware.kind}: {hardware.name}{remark}; {plural(usable_cores(), 'core')}"
    yield "Memory", f"{memory.available / 2**30:.0f} of {memory.total / 2**30:.0f} GiB free"
    yield (
        "Decoders",
        f"PyAV {_installed('av') or 'is missing'}, decord {_installed('decord') or 'is missing (optional)'}",
    )
    yield "Java", shutil.which("java") or "missing (needed only for METEOR and the coco scoring protocol)"
    yield "Extras", _extras()
    sizes = {name: f" ({size})" for size, name in SIZES.items()}
    yield "On disk", ", ".join(name + sizes.get(name, "") for name in PINNED if cached_folder(name)) or "no model yet"


def _extras() -> str:
    missing = [extra for extra, package in EXTRAS.items() if not _installed(package)]
    installed = [extra for extra in EXTRAS if extra not in missing]
    return f"installed: {', '.join(installed) or 'none'}; not installed: {', '.join(missing) or 'none'}"


def _trial(job: CaptionJob, clips: Path) -> Iterator[tuple[str, str]]:
    """Caption the one clip in `clips`, which loads the model, and then time others. A server is asked only once."""
    listed = job.list_videos()
    family, run = job.prepare_family(listed, job.work / BUNDLE), job.new_run()
    captions = caption_flow(run, family, listed).captions
    if run.failures():
        raise UserError(f"A generated clip can't be captioned.\n{commonest_reasons(run.failures())}")
    yield "Caption", f"{captions[0].text} (The clip is a drawing of a red car on a road.)"
    if job.config.endpoint:
        return
    for number in range(1, CLIPS):
        _draw_clip(clips, number)
    run, others = job.new_run(), job.list_videos()[1:]
    segments = caption_flow(run, family, others).segments
    record_rates(family, run.timings, None, segments)
    seconds = sum(timing.seconds for timing in run.timings if timing.unit == "segment") / segments
    yield (
        "Rate",
        f"{seconds:.2f} s a segment of 720p, or {3600 / seconds:,.0f} segments an hour, in a batch of {segments}",
    )


def _draw_clip(folder: Path, number: int) -> None:
    """Write a test clip. They differ slightly, so that none is answered from another's cache."""
    frames = (draw_street(100 + 9 * number + 16 * at) for at in range(24))
    write_bytes(folder / f"{number}.mp4", encoded(frames, CLIP_SIZE))


def draw_street(car: int) -> Image.Image:
    image = Image.new("RGB", CLIP_SIZE, "skyblue")
    draw = ImageDraw.Draw(image)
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
