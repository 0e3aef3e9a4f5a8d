"""Follow each guide as a reader would: run its commands and its Python in order, in one folder of generated videos.

The first guides use the real default model. In the others a mock server stands in for it, and tiny models are trained.
"""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
import yaml
from PIL import Image
from platformdirs import user_cache_path
from support.chat_server import MODEL, chat_server, said
from support.manual import GUIDES, blocks_of, pipeline_arguments, prose_of
from support.narrators import save_narrator
from support.projects import wait_for
from support.scenes import RATE, backdrop, scene, with_visitor, write_frames

from videoprose.common.hub import folder_of
from videoprose.pipeline.backends import image_text
from videoprose.pipeline.cli import demo

WITH_THE_REAL_MODEL = {"captioning", "python"}
# Commands that contain one of these aren't run here. test_manual.py still checks the flags of our own.
NOT_RUN = {
    "vllm serve": "needs a GPU",
    "--ray-address 10.0.0.1": "needs a cluster",
    "ssh ": "needs another machine",
    "docker compose": "needs Docker",
    "RAY_AUTH_TOKEN": "is for Docker",
    "--preset ": "needs a benchmark's files, and is run by pipeline/test_benchmarks_page.py",
}
# What the reader has, and what stands in for it here. The mock's address is added to these.
STAND_INS = {
    "Qwen/Qwen3.5-9B": MODEL,
    "s3://archive/videos": "archive",
    "/shared/": "shared/",
    " --ray-address auto": "",
    "--size 480": "--size 64",
    "2026-12-30": "2025-12-30",  # a recording's date must not be in the future
    "20261230": "20251230",
}
SERVERS = ("http://localhost:8000/v1", "http://gpu-box:8000/v1", "http://localhost:8123")
OUR_PORT = ":8765"


def answer(_, body):
    """Reply as a capable model would."""
    prompt = body["messages"][0]["content"][-1]["text"]
    if "mood" in prompt:
        return said(json.dumps({"mood": "calm", "light": "day", "guests": 2}))
    if "How many" in prompt:
        return said("2")
    return said("Yes" if "?" in prompt else "A red car drives past a wall.")


def write_videos(folder):
    """Write the videos that the guides name, beside the twelve captioned ones of the `fresh` project."""
    names = ["my_videos/boat", "my_videos/street", "more_videos/park", "new_videos/new"]
    names += [f"archive/{number}" for number in range(3)]
    for seed, name in enumerate(names):
        write_frames(folder / f"{name}.mp4", scene(seed, 3))
    # Enough for a validation split. Each has two shots.
    for number, name in enumerate(["street", *(f"take{number}" for number in range(9))]):
        write_frames(folder / f"footage/{name}.mp4", scene(20 + 2 * number, 4) + scene(21 + 2 * number, 4))
    room = [backdrop(3)] * 4 * RATE
    visit = [with_visitor(backdrop(3), place) for place in np.linspace(0, 1, 6 * RATE)]
    write_frames(folder / "lobby/monday.mp4", room + visit + room)
    write_frames(folder / "cameras/door/20251230_091500.mp4", room + visit + room)
    Image.fromarray(visit[10]).save(folder / "van.jpg")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


class Reader:
    """Types a guide's blocks into a project's folder."""

    def __init__(self, project, server, uses_real_model, monkeypatch, caplog, cleanup):
        self.project, self.server, self.uses_real_model = project, server, uses_real_model
        self.monkeypatch, self.caplog, self.cleanup = monkeypatch, caplog, cleanup
        self.port = free_port()
        self.stand_ins = STAND_INS | dict.fromkeys(SERVERS, server.flags[-1]) | {OUR_PORT: f":{self.port}"}
        self.variables = {}  # of the Python blocks, each of which carries on from the last

    def follow(self, block):
        if block.title:
            (self.project / block.title).write_text(block.text)
        elif block.language == "python":
            exec(self.with_stand_ins(block.text), self.variables)
        elif block.language == "sh":
            for command in block.commands():
                if not any(words in command for words in NOT_RUN):
                    self.type(self.with_stand_ins(command))

    def with_stand_ins(self, text):
        for theirs, ours in self.stand_ins.items():
            text = text.replace(theirs, ours)
        return text

    def type(self, command):
        print(f"$ {command}")
        arguments = pipeline_arguments(command)
        if arguments is None:
            self.run_in_shell(command)
        elif arguments[0] == "view":
            self.open_viewer(arguments)
        elif arguments[0] == "serve":
            self.cleanup.enter_context(self.project.running(*self.with_model(arguments), "--port", self.port))
        elif "--watch" in arguments:
            self.watch_until_idle(arguments)
        else:
            self.run(arguments)

    def run(self, arguments):
        result = self.project.pipeline(*self.with_model(arguments))
        print(result.err + result.out)
        assert result.status == 0

    def run_in_shell(self, command):
        """Run another program, and keep the variables that the command sets."""
        script = f"set -aeo pipefail\n{command}\nenv -0 > .environment"
        subprocess.run(["bash", "-c", script], check=True)
        for entry in (self.project / ".environment").read_text().split("\0")[:-1]:
            self.monkeypatch.setenv(*entry.split("=", 1))

    def watch_until_idle(self, arguments):
        """Run a watcher, and stop it once the folder's video has its caption."""
        ended, table = threading.Event(), self.project / "captions/captions.csv"

        def is_idle():
            return "Watching" in self.caplog.text and table.exists() and "door/" in table.read_text()

        def stop():
            try:
                wait_for(lambda: ended.is_set() or is_idle())
            finally:
                if not ended.is_set():
                    os.kill(os.getpid(), signal.SIGTERM)

        self.caplog.clear()
        threading.Thread(target=stop).start()
        try:
            self.run(arguments)
        finally:
            ended.set()
        assert is_idle()

    def with_model(self, arguments):
        """Put the mock in place of a pretrained model on this machine."""
        if self.uses_real_model or arguments[0] not in ("caption", "doctor", "serve"):
            return arguments
        if "--model" not in arguments:
            return [*arguments, *self.server.flags]
        at = arguments.index("--model")
        if arguments[at + 1] not in ("small", "medium", "large"):
            return arguments
        return [*arguments[:at], *self.server.flags, *arguments[at + 2 :]]

    def open_viewer(self, arguments):
        """Start the viewer, load the address that it prints, and stop it."""
        with self.project.running(*arguments, "--no-index", "--port", free_port()) as process:
            printed = self.project / "stdout.txt"
            wait_for(lambda: "http://" in printed.read_text() or process.poll() is not None)
            assert process.poll() is None, (self.project / "stderr.txt").read_text()
            address = re.search(r"http://127\.0\.0\.1:\S+", printed.read_text())[0]
            with build_opener(ProxyHandler({})).open(address) as page:
                assert b"<html" in page.read()
            os.killpg(process.pid, signal.SIGTERM)
            process.wait()


@pytest.fixture
def project(fresh, monkeypatch):
    """A folder of videos, in which `run` and the demo train tiny models."""
    write_videos(fresh.root)
    settings = yaml.safe_load((fresh / "pipeline.yaml").read_text().replace("weights/", f"{fresh / 'weights'}/"))
    settings["evaluate"]["meteor"] = False
    monkeypatch.setattr(demo, "SETTINGS", demo.SETTINGS.partition("\n")[0] + "\n" + yaml.safe_dump(settings))
    monkeypatch.setattr(demo, "VIDEO_COUNTS", {"train": 4, "val": 2, "test": 2, "new": 1})
    monkeypatch.setenv("HF_DATASETS_CACHE", str(fresh / ".datasets"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("CURL_HOME", str(fresh.root))
    (fresh / ".curlrc").write_text("fail\n")  # so that an HTTP error fails the command
    monkeypatch.chdir(fresh.root)
    return fresh


@pytest.mark.slow
@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_reader_can_follow_the_guide(guide, project, monkeypatch, caplog):
    if "curl " in guide.read_text("utf-8") and not shutil.which("curl"):
        pytest.skip("needs curl")
    uses_real_model = guide.stem in WITH_THE_REAL_MODEL
    if uses_real_model:
        monkeypatch.setattr(image_text, "folder_of", folder_of)
        monkeypatch.setattr(image_text, "user_cache_path", user_cache_path)
    if guide.stem == "training":
        with (project / "pipeline.yaml").open("a") as settings:
            settings.write(f"pretrained: {{model: {save_narrator(project / 'toy')}, samples: 1, max_tokens: 8}}\n")

    with chat_server(wants_key=False) as server, ExitStack() as cleanup:
        server.answer = answer
        reader = Reader(project, server, uses_real_model, monkeypatch, caplog, cleanup)
        for block in blocks_of(guide):
            reader.follow(block)

    # Where the guide says that a file is in a folder that now exists, the file is there.
    named = re.findall(r"`(\w[\w/]*/[\w.]+)`", reader.with_stand_ins(prose_of(guide)))
    assert [path for path in named if (project / path.split("/")[0]).is_dir() and not (project / path).exists()] == []


def test_each_exception_is_still_needed():
    text = "".join(block.text for guide in GUIDES for block in blocks_of(guide))
    assert [words for words in (*NOT_RUN, *STAND_INS, *SERVERS) if words not in text] == []
