"""The default model, served by llama.cpp and by Ollama. test_served.py runs this where there is only loopback."""

import json
import os
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

import psutil
import pytest
from support.gguf_files import save_gguf
from support.projects import read_lines, wait_for

from videoprose.models.settings import PICTURE_PROMPT
from videoprose.pipeline.cli.demo import encoded
from videoprose.pipeline.cli.doctor import CLIP_SIZE, draw_street

KEY = "made-up-key"
ONE_FRAME = ("--set=served.frames_per_event=1", "--set=served.retries=0", "--set=served.timeout=600")
CAPTION = ("caption", "car.mp4", "--config=pipeline.yaml", "--set=features.motion=null", "--executor=local", *ONE_FRAME)
OLLAMA_TEMPLATE = 'TEMPLATE """<|im_start|>User:{{ .Prompt }}<end_of_utterance>\nAssistant:"""\n'


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    assert [name for name, each in psutil.net_if_stats().items() if each.isup] == ["lo"]
    paths = save_gguf(tmp_path_factory.mktemp("gguf"))
    yield paths
    for path in paths:
        path.unlink()


@pytest.fixture
def project(fresh):
    (fresh / "car.mp4").write_bytes(encoded((draw_street(200 + 8 * at) for at in range(8)), CLIP_SIZE))
    return fresh


@contextmanager
def serving(command, health, **options):
    def is_ready():
        assert process.poll() is None
        with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(health):
            return True

    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            wait_for(is_ready)
            yield
        finally:
            process.terminate()


def llama_cpp(model, *flags):
    # conda-forge's build is fast only in BLAS, which its flash attention and by default its vision tower don't call.
    quick = ("--threads", 1, "--ctx-size", 512, "--parallel", 1, "--no-warmup", "--flash-attn", "off")
    command = ["llama-server", "--model", model, "--host", "127.0.0.1", "--port", 8080, *quick, *flags]
    return serving(command, "http://127.0.0.1:8080/health", env=os.environ | {"MTMD_BACKEND_DEVICE": "BLAS"})


def check_captions_and_questions(project, *flags):
    asking = ("--ask=Is there a car?", '--set=served.fields={"logprobs": true}')
    result = project.pipeline(*CAPTION, *flags, *asking, f"--set=served.prompt={PICTURE_PROMPT}")
    assert (result.status, "Tokens used" in result.err) == (0, True), result.err
    (sentence,) = json.loads((project / "captions/captions.json").read_text())["results"]["car"]
    assert "car" in sentence["sentence"]
    assert 0 < sentence["confidence"] < 1
    assert 0 <= sentence["answers"]["Is there a car?"]["probability"] <= 1

    result = project.pipeline(*CAPTION, *flags, "--set=served.prompt=Describe it.", "--set=served.max_tokens=1")
    assert result.status != 0
    assert "raise served.max_tokens" in read_lines(project / "captions/failures.jsonl")[0]["reason"]


def test_llama_cpp(project, gguf, monkeypatch):
    model, projector = gguf
    flags = ("--model=smolvlm", "--endpoint=http://127.0.0.1:8080/v1")
    with llama_cpp(model, "--mmproj", projector, "--api-key", KEY):
        assert "wants a key" in project.pipeline(*CAPTION, *flags).err
        flags += ("--set=served.key_variable=LLAMA_KEY",)
        monkeypatch.setenv("LLAMA_KEY", "wrong")
        assert "refuses the key" in project.pipeline(*CAPTION, *flags).err
        monkeypatch.setenv("LLAMA_KEY", KEY)
        check_captions_and_questions(project, *flags)
        result = project.pipeline(*CAPTION, *flags, f"--set=served.prompt={'Why? ' * 600}")
        assert (result.status, "--ctx-size" in result.err) == (1, True), result.err
    assert "that the server is running" in project.pipeline(*CAPTION, *flags, "--out=later").err


def test_llama_cpp_without_its_projector(project, gguf):
    with llama_cpp(gguf[0]):
        result = project.pipeline(*CAPTION, "--model=smolvlm", "--endpoint=http://127.0.0.1:8080/v1")
    assert (result.status, "with --mmproj" in result.err) == (1, True), result.err


def test_ollama(project, gguf, tmp_path):
    environment = os.environ | {"HOME": str(tmp_path), "OLLAMA_HOST": "127.0.0.1:11434"}
    environment["OLLAMA_MODELS"] = str(tmp_path / "models")
    endpoint = "--endpoint=http://127.0.0.1:11434/v1"
    with serving(["ollama", "serve"], "http://127.0.0.1:11434", env=environment):
        for name, files in (("smolvlm", gguf), ("blind", gguf[:1])):
            sources = "".join(f"FROM {file}\n" for file in files)
            (tmp_path / "Modelfile").write_text(f"{sources}{OLLAMA_TEMPLATE}PARAMETER num_thread 1\n")
            subprocess.run(["ollama", "create", name], cwd=tmp_path, env=environment, check=True, capture_output=True)
        assert "not found" in project.pipeline(*CAPTION, "--model=mistyped", endpoint).err
        result = project.pipeline(*CAPTION, "--model=blind", endpoint)
        assert "Choose a model that takes pictures" in result.err, result.err
        check_captions_and_questions(project, "--model=smolvlm", endpoint)
