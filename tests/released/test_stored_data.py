"""What a release stored opens whole, counts as done, and gives the captions that it gave."""

import json
import re
import tarfile
from pathlib import Path

import pytest
from support.projects import Project

from videoprose.extract.settings import FeatureSettings
from videoprose.extract.store import StreamStore
from videoprose.pipeline import Captioner, runner
from videoprose.pipeline.config import build_config, default_paths, read_config_file

pytestmark = pytest.mark.usefixtures("without_java")

BACKBONES = {"features.appearance_weights": "weights/vit", "features.motion_weights": "weights/xclip"}
BACKBONE_FLAGS = [f"--set={key}={path}" for key, path in BACKBONES.items()]
CAPTIONED = [f"raw_videos/v{number:02d}.mp4" for number in range(8, 12)]


@pytest.fixture
def released(tmp_path):
    for path in Path(__file__).with_name("format_1").glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(tmp_path, filter="data")
    return Project(tmp_path)


def files_in(folder):
    paths = (path for path in folder.rglob("[!.]*") if path.is_file() and path.name != "last_run.json")
    paths = (path for path in paths if ".videoprose" not in path.parts)  # where corrections will be kept
    return {path: path.stat().st_mtime_ns for path in paths}


@pytest.mark.parametrize("model", ["sfg", "sgn"])
def test_a_project_is_done_and_a_rerun_does_no_work(released, model):
    flags, before = ("--out", model, "--model", model), files_in(released / model)
    assert [state.split()[0] for state in released.status(*flags).values()] == ["done"] * 6
    result = released.pipeline("run", *flags)
    assert (result.status, result.err.count("up to date")) == (0, 6), result.err
    assert files_in(released / model) == before
    assert [state.split()[0] for state in released.status(*flags).values()] == ["done"] * 6


def test_a_program_runs_it_and_reads_its_features(released):
    config = build_config(
        default_paths(released.root), read_config_file(released / "pipeline.yaml"), {"out": released / "sfg"}
    )
    outcome = runner.run(config)
    assert (outcome.worked, outcome.failures, outcome.metrics["scores"]["CIDEr"]) == ([], {}, 1000)
    assert {state.kind for state in runner.status(config).values()} == {"done"}
    video = runner.build_stages(config)[0].videos[0]
    for recipe in config.features.recipes():
        assert len(StreamStore(released / "sfg/02_features", recipe).read(video.fingerprint).rows) == 6


def test_the_default_recipes_keep_their_keys():
    assert [recipe.key for recipe in FeatureSettings().recipes()] == [
        "appearance-1893f6b1032c97a1",
        "motion-facd81a4132065fe",
    ]


@pytest.mark.parametrize("model", ["sfg", "sgn"])
def test_a_bundle_gives_the_same_captions(released, model):
    flags = ("--model", f"{model}/04_train/model", *BACKBONE_FLAGS)
    assert released.pipeline("caption", *CAPTIONED[1:], *flags).status == 0
    assert json.loads((released / "captions/captions.json").read_text())["results"] == released.captions(model)
    settings = {key: released / path for key, path in BACKBONES.items()}
    (caption,) = Captioner.load(released / f"{model}/04_train/model", settings).caption(released / CAPTIONED[1])
    assert list(caption.sentences) == [each["sentence"] for each in released.captions(model)["v09"]]


def test_half_trained_it_carries_on_from_its_checkpoint(released):
    assert released.status("--out", "half_trained")["train"].startswith("partial (2 of 4 epochs")
    result = released.pipeline("run", "--out", "half_trained")
    assert re.findall(r"epoch (\d):", result.err) == ["3", "4"]
    assert released.captions("half_trained") == released.captions("sfg")


def test_a_caption_folder_repeats_no_work_and_keeps_its_corrections(released):
    result = released.pipeline(
        "caption", *CAPTIONED, "--model", "sfg/04_train/model", "--out", "corrected", *BACKBONE_FLAGS
    )
    assert (result.status, "%" in result.err) == (0, False), result.err
    tables = "".join(path.read_text() for path in (released / "corrected").glob("*.csv"))
    assert "A blue curtain fills" in tables
    assert "the green carpet" in tables
    assert "A cloud crosses" in (released / "corrected/subtitles/v09.srt").read_text()


def test_the_pretrained_models_caption_folder_repeats_no_work(released):
    before = json.loads((released / "pretrained/captions.json").read_text())
    result = released.pipeline("caption", *CAPTIONED[:2], "--out", "pretrained")
    assert (result.status, "%" in result.err) == (0, False), result.err
    assert json.loads((released / "pretrained/captions.json").read_text()) == before


@pytest.mark.parametrize("folder", ["corrected", "pretrained"])
def test_status_tells_what_a_caption_folder_holds(released, folder):
    assert [state.split()[0] for state in released.status("--out", folder).values()] == ["done"] * 4
