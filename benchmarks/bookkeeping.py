"""`status`, and a run with nothing to do, at 100,000 videos against 10,000; and `--help` against `import torch`.

Times are CPU-seconds. Really processing that many videos would take days, so the project is staged. Its videos and
feature files are empty stand-ins, entered in the real journals as finished: the two commands look at each file's size
and time, and open none. The model, captions and scores are stand-ins too.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from timing import cpu_seconds, side_by_side

from videoprose.common.files import digest, write_json
from videoprose.eval.scoring import Result
from videoprose.extract.store import StreamStore
from videoprose.extract.video import VideoInfo
from videoprose.models.bundle import Bundle
from videoprose.pipeline import driver, project
from videoprose.pipeline.engine import run
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.engine.op import Op
from videoprose.pipeline.engine.stage import StageRun
from videoprose.pipeline.settings.layers import build_config, default_paths
from videoprose.pipeline.stages import STAGE_NAMES

PIPELINE = (sys.executable, "-P", "-m", "videoprose.pipeline")
PARAGRAPH = "A man walks into kitchen {} and opens the fridge. He pours a glass of milk. Then he drinks it and leaves."
INFO = asdict(
    VideoInfo(duration=60.0, width=1280, height=720, frames=1800, turns=0, decord_is_right=True, time_tags={})
)


def touch(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


def stage_project(folder: Path, count: int) -> None:
    names = [f"{number // 1000:03d}/{number:06d}.mp4" for number in range(count)]
    for name in names:
        touch(folder / "raw_videos" / name)
    rows = (f"{name},{PARAGRAPH.format(number)}\n" for number, name in enumerate(names))
    (folder / "captions.csv").write_text("video,caption\n" + "".join(rows))
    config = build_config(default_paths(folder))
    stores = [StreamStore(config.out / "02_features", recipe) for recipe in config.features.recipes()]

    def enter_as_finished(op: Op[Any], _items: object, pending: dict[str, Any], journal: Journal, *_: object) -> float:
        journal.add({key: finished(op.label, key, stores) for key in pending})
        return 0

    def finish(stage: StageRun, write: Any, is_intact: Any = lambda: True, real: Any = StageRun.finish) -> None:
        is_staged = stage.stage.name in ("train", "evaluate")
        real(stage, partial(stand_in_outputs, stage) if is_staged else write, is_intact)

    with (
        mock.patch.object(run, "compute", enter_as_finished),
        mock.patch.object(StageRun, "finish", finish),
        mock.patch.object(driver, "check_stages"),
    ):
        project.run(config)
    project.run(config)


def finished(label: str, key: str, stores: list[StreamStore]) -> Record:
    if label == "probing":
        return {"fingerprint": digest(key) * 2, "info": INFO}
    if label == "features":
        for store in stores:
            touch(store.path(key))
        return {"bytes": [0] * len(stores), "warning": None}
    sentences = PARAGRAPH.removesuffix(".").split(". ")
    if label == "triplets":
        return {"sentences": [{"text": text, "triplet": ["man", "pours", "glass"]} for text in sentences]}
    return {"sentences": sentences, "stretches": [[0, 0.3], [0.3, 0.6], [0.6, 1]], "insight": "{}"}


def stand_in_outputs(stage: StageRun) -> str:
    for name in stage.stage.outputs:
        touch(stage.home / name)
    if stage.stage.name == "train":
        Bundle("sfg", {}, [], [], {}, {}, "", []).write(stage.home / "model", {})
    else:
        write_json(stage.home / "metrics.json", Result("paragraph", 0, 0, {}).to_json())
    return "staged"


def command(*arguments: str, folder: Path | None = None, expected: str = "", times: int = 0) -> None:
    result = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
    if result.returncode or (result.stdout + result.stderr).count(expected) < times:
        raise SystemExit(f"{' '.join(arguments)} found something to do, or failed:\n{result.stdout}{result.stderr}")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    starts = {
        "help": partial(command, *PIPELINE, "--help"),
        "torch": partial(command, sys.executable, "-c", "import torch"),
    }
    ours, theirs = side_by_side(starts, 5, cpu_seconds).values()
    print(f"--help {ours:.2f} s, import torch {theirs:.2f} s: {ours / theirs:.2f}×")
    with tempfile.TemporaryDirectory() as name:
        folders = {size: Path(name, size) for size in ("10000", "100000")}
        for size, folder in folders.items():
            stage_project(folder, int(size))
        for verb, expected in (("status", "done ("), ("run", "up to date")):
            timed = partial(command, *PIPELINE, verb, expected=expected, times=len(STAGE_NAMES))
            contestants = {size: partial(timed, folder=folder) for size, folder in folders.items()}
            small, large = side_by_side(contestants, 3, cpu_seconds).values()
            print(
                f"{verb}: 10,000 videos {small:.1f} s, 100,000 videos {large:.1f} s: {large / small:.1f}×", flush=True
            )


if __name__ == "__main__":
    main()
