"""A user's project folder at toy size, and ways to run the command in it."""

import contextlib
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from support.backbones import TINY_TIMM, TINY_XCLIP, save_timm, save_xclip
from support.videos import write_video
from videoprose.pipeline.cli import main

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220)}
SPLITS = ["train"] * 6 + ["val"] * 3 + ["test"] * 3
SETTINGS = f"""\
features:
  appearance: {TINY_TIMM}
  appearance_weights: weights/resnet.safetensors
  motion: {TINY_XCLIP}
  motion_weights: weights/xclip
  rate: 4
sfg: {{width: 32, heads: 2, anchors: 2}}
sgn: {{stream_width: 16, word_width: 16, phrase_inner_width: 16, attention_width: 16, lstm_width: 32}}
train:
  epochs: 3
  min_steps_per_epoch: 12
  learning_rate: 0.01
  word_vectors: null
  validation: {{search: beam, max_words: 16}}
captions: {{max_words: 16, consensus_samples: 16}}
evaluate: {{text_encoder: null}}
"""


class Result(NamedTuple):
    status: int
    out: str
    err: str


def pipeline(*arguments, cwd="."):
    """Run the command in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.chdir(cwd), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Result(status, out.getvalue(), err.getvalue())


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def paragraph(colour):
    return f"A {colour} wall fills the view. A shadow crosses the {colour} floor."


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def still_running(processes):
    def lives(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if lives(process)]


def heed_ctrl_c():
    """Tests started in the background ignore it, and would pass that on."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@dataclass
class Project:
    root: Path

    def __truediv__(self, name):
        return self.root / name

    def copy(self, target):
        return Project(Path(shutil.copytree(self.root, target)))

    def pipeline(self, *arguments):
        return pipeline(*arguments, cwd=self.root)

    @contextlib.contextmanager
    def running(self, *arguments, command=(sys.executable, "-P", "-m", "videoprose.pipeline")):
        """Run the command in a process group of its own, as a terminal would."""
        with (self.root / "stderr.txt").open("w") as stderr, (self.root / "stdout.txt").open("w") as stdout:
            options = {"stdout": stdout, "stderr": stderr, "process_group": 0, "preexec_fn": heed_ctrl_c}
            process = subprocess.Popen([*command, *map(str, arguments)], cwd=self.root, **options)
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, 9)
            process.wait()

    def status(self, *arguments):
        result = self.pipeline("status", *arguments)
        assert result.status == 0, result.err
        return dict(line.split(maxsplit=1) for line in result.out.splitlines())

    def train_briefly(self):
        """For a test that doesn't depend on what the model learns."""
        (self / "pipeline.yaml").write_text((self / "pipeline.yaml").read_text().replace("epoch: 12", "epoch: 1"))

    def add_twelve_videos(self):
        """With a new table of their captions."""
        (self / "captions.csv").write_text("video,split,caption\n")
        for number, split in enumerate(SPLITS):
            self.add_video(f"v{number:02d}", list(COLOURS)[number % 3], split, frames=45 + 3 * number)

    def add_video(self, name, colour="red", split="train", frames=40):
        write_video(self / f"raw_videos/{name}.mp4", range(frames), colour=COLOURS[colour])
        self.add_caption(name, paragraph(colour), split)

    def add_caption(self, name, caption="A wall.", split="train"):
        with (self / "captions.csv").open("a") as table:
            table.write(f"{name},{split},{caption}\n")

    def captions(self, out="artifacts"):
        return json.loads((self / f"{out}/05_captions/captions.json").read_text())["results"]

    def weights(self, out="artifacts"):
        return json.loads((self / f"{out}/04_train/model/model.json").read_text())["weights_checksum"]

    def feature_files(self, out="artifacts"):
        """Each with a mark that changes if it is written again."""
        return {path: path.stat().st_mtime_ns for path in (self / out).rglob("*.h5")}

    def failures(self, stage):
        return {line["id"]: line["reason"] for line in read_lines(self / f"artifacts/{stage}/failures.jsonl")}


def make_project(root):
    project = Project(root)
    (root / "weights").mkdir()
    save_timm(root / "weights/resnet.safetensors")
    save_xclip(root / "weights/xclip")
    (root / "pipeline.yaml").write_text(SETTINGS)
    project.add_twelve_videos()
    return project
