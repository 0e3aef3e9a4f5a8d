import gc
import os
import sqlite3
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from platformdirs import user_cache_path
from support.archives import save_siglip
from support.chat_server import KEY, chat_server
from support.decoders import reused_decoders
from support.objects import dark_blocks
from support.projects import make_project
from support.remembered_backbones import remembered_backbones

from videoprose.common.hub import folder_of
from videoprose.eval import embedding_cache
from videoprose.eval.java import Meteor
from videoprose.models.text import spacy_model
from videoprose.pipeline.backends import image_text
from videoprose.pipeline.cli import ALLOCATIONS_PER_COLLECTION
from videoprose.pipeline.engine import executors
from videoprose.pipeline.ops import objects
from videoprose.pipeline.settings.common import GroundingSettings

settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
gc.set_threshold(ALLOCATIONS_PER_COLLECTION)  # as the command itself runs


@pytest.fixture(scope="session")
def frozen_modules():
    return set()


@pytest.fixture(autouse=True)
def quick_garbage_collection(frozen_modules):
    """Hide what imports have made from the garbage collector.

    A command collects garbage whenever it unloads a model. Going through the objects of every library that the tests
    import would take longer than the rest of a toy command.
    """
    if len(sys.modules) > len(frozen_modules):
        frozen_modules.update(sys.modules)
        gc.collect()
        gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def decoders():
    with reused_decoders():
        yield


@pytest.fixture(scope="session", autouse=True)
def toy_backbones():
    with remembered_backbones():
        yield


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Only a power cut could tell the difference. `os.fsync` is still called, for the tests that make it fail."""

    def connect(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        with suppress(sqlite3.Error):  # a damaged file is for the caller to find
            connection.execute("PRAGMA synchronous = OFF")
        return connection

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)  # which refuses a closed file too
        patch.setattr(sqlite3, "connect", connect)
        yield


@pytest.fixture(scope="session", autouse=True)
def toy_grounding(tmp_path_factory):
    """In place of the default image-text model, which takes seconds a segment."""
    toy = cache(lambda: save_siglip(tmp_path_factory.mktemp("siglip")))
    with pytest.MonkeyPatch.context() as patch:
        usual = GroundingSettings().model
        patch.setattr(image_text, "folder_of", lambda name, key: toy() if name == usual else folder_of(name, key))
        patch.setattr(image_text, "user_cache_path", lambda _: tmp_path_factory.getbasetemp())
        yield


@pytest.fixture(scope="session", autouse=True)
def one_parser():
    """Loading spaCy's parser takes longer than all of a toy project's parsing."""
    load = cache(spacy_model.load)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spacy_model, "load", lambda name: load(spacy_model.locate(name)))
        yield


@pytest.fixture(scope="session", autouse=True)
def slow_machine():
    """So that the default model is the small one on any CPU."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(executors, "measure_gigaflops", lambda _: 100)
        yield


@pytest.fixture(autouse=True)
def own_embedding_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(embedding_cache, "user_cache_path", lambda _: tmp_path_factory.getbasetemp())


@pytest.fixture(autouse=True)
def real_grounding_for_real_videos(request, monkeypatch):
    if "real_data" in request.fixturenames:
        monkeypatch.setattr(image_text, "folder_of", folder_of)
        monkeypatch.setattr(image_text, "user_cache_path", user_cache_path)


@pytest.fixture(autouse=True)
def toy_detector(request, monkeypatch):
    """In place of the default detector, except for real videos."""
    if "real_data" not in request.fixturenames:
        monkeypatch.setattr(objects, "folder_of", lambda name, _: Path(name))
        monkeypatch.setattr(objects, "load_detector", lambda *_: dark_blocks)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("VIDEOPROSE_DATA"):
        pytest.skip("VIDEOPROSE_DATA is not set")
    return Path(os.environ["VIDEOPROSE_DATA"])


@pytest.fixture(scope="session")
def untouched_project(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("untouched"))


@pytest.fixture(scope="session")
def finished_project(untouched_project, tmp_path_factory):
    project = untouched_project.copy(tmp_path_factory.mktemp("finished") / "project")
    assert project.pipeline("run", "--to", "captions").status == 0
    return project


@pytest.fixture
def fresh(untouched_project, tmp_path):
    """Twelve short videos with captions and settings for tiny models. Nothing has run."""
    return untouched_project.copy(tmp_path / "project")


@pytest.fixture
def finished(finished_project, tmp_path):
    """The same, run as far as the captions, and then moved."""
    return finished_project.copy(tmp_path / "project")


@pytest.fixture
def without_java(monkeypatch):
    """Also spares a test METEOR's ten seconds of loading."""
    monkeypatch.setenv("PATH", "")


@pytest.fixture(scope="session")
def one_meteor():
    with Meteor() as program:
        yield program


@pytest.fixture
def shared_meteor(one_meteor, monkeypatch):
    """Every test that has this asks the same process, which is loaded once."""
    monkeypatch.setattr(Meteor, "_ask", lambda _, *question, ask=Meteor._ask: ask(one_meteor, *question))


@pytest.fixture
def server(monkeypatch):
    with chat_server() as running:
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", running.flags[-1])
        yield running
