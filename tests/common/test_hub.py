"""Against a mirror on loopback that serves files, and no listing."""

import ast
import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save

from videoprose.common import hub
from videoprose.pipeline.search import DEFAULT_MODEL
from videoprose.pipeline.settings.tree import Config

SHARDS = {f"model-{number}.safetensors": save({str(number): np.ones(64)}) for number in (1, 2)}
FILES = {
    "config.json": b'{"vision_config": {}, "text_config": {}}',
    "preprocessor_config.json": b"{}",
    "tokenizer.json": b"{ }",
    "chat_template.jinja": b"Hello",
    "model.safetensors.index.json": json.dumps({"weight_map": dict(enumerate(SHARDS))}).encode(),
    **SHARDS,
}
FETCH = """
from videoprose.common.errors import UserError
from videoprose.common.hub import model_folder
try:
    print(model_folder("ann/model", "pretrained.model"))
except UserError as error:
    print(error)
"""


class Files(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.removeprefix("/ann/model/resolve/main/")
        self.server.asked.append(name)
        data = self.server.files.get(name, b"")
        self.send_response(400 if name == self.server.failing else 200 if data else self.server.absent)
        self.send_header("Content-Length", str(len(data)))
        if data:
            self.send_header("ETag", hashlib.sha256(data).hexdigest())
            self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()
        return data

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


class Mirror(HTTPServer):
    files, failing, absent = FILES, None, 404

    def fetch(self):
        self.asked = []
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_HOME": str(self.home), "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}"}
        command = [sys.executable, "-P", "-c", FETCH]
        return subprocess.check_output(command, env=environment | {"no_proxy": "127.0.0.1"}, text=True).strip()

    def fetched_files(self):
        return {file.name: file.read_bytes() for file in Path(self.fetch()).iterdir()}


@pytest.fixture
def mirror(tmp_path):
    with Mirror(("127.0.0.1", 0), Files) as server:
        server.home = tmp_path
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("absent", [404, 403])
def test_files_are_fetched_by_name_and_then_nothing_is_contacted(mirror, absent):
    mirror.absent = absent
    assert mirror.fetched_files() == FILES
    assert mirror.fetched_files() == FILES
    assert mirror.asked == []


@pytest.mark.parametrize("failing", ["chat_template.jinja", "model-2.safetensors"])
def test_a_download_that_stopped_is_finished_the_next_time(mirror, failing):
    mirror.failing = failing
    assert "Can't download the model 'ann/model'" in mirror.fetch()
    mirror.failing = None
    assert mirror.fetched_files() == FILES


def test_a_refusal_is_not_blamed_on_the_connection(mirror):
    mirror.files, mirror.absent = {}, 403
    message = mirror.fetch()
    assert "HTTP status 403" in message
    assert "connection" not in message


def test_what_a_cached_model_lacks_is_fetched_again(mirror):
    folder = Path(mirror.fetch())
    for name in ("tokenizer.json", "preprocessor_config.json"):
        (folder / name).unlink()
        assert mirror.fetched_files() == FILES
    os.truncate(folder / "model-1.safetensors", 200)
    assert mirror.fetched_files() == FILES


def test_a_model_with_no_weights_that_can_be_loaded(mirror):
    mirror.files = {"config.json": b"{}"}
    assert "neither model.safetensors nor pytorch_model.bin" in mirror.fetch()
    mirror.files = {"config.json": b"{}", "pytorch_model.bin": b"older"}
    assert mirror.fetched_files() == mirror.files


def test_every_default_model_is_fetched_at_its_pinned_commit(monkeypatch, tmp_path):
    config, asked = Config(), []
    names = [config.pretrained.model, config.speech.model, config.train.word_vectors, config.features.motion]
    names += [f"timm/{config.features.appearance}", DEFAULT_MODEL]
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "_download", lambda name, revision: asked.append(revision))
    for name in names:
        hub.model_folder(name, "")
    assert asked == list(map(hub.known_revision, names))
    assert {len(revision) for revision in asked} == {40}


def test_every_model_is_loaded_without_remote_code_or_kernels():
    calls = [
        ast.unparse(node)
        for package in ("common", "extract", "models", "eval", "pipeline")
        for path in (Path(__file__).parents[2] / package).rglob("*.py")
        if "from_pretrained" in path.read_text()
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "from_pretrained"
    ]
    of_models = [call for call in calls if not re.search("tokenizer|processor|config", call.split("(")[0], re.I)]
    assert of_models
    assert [call for call in of_models if "**NO_REMOTE_CODE" not in call] == []
