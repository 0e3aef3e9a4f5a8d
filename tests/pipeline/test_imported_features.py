"""A bundle that was trained on features made elsewhere, given new ones."""

import json

import h5py
import numpy as np
import pytest
from support.projects import COLOURS, SETTINGS, SPLITS, Project, paragraph

from videoprose.pipeline import Captioner
from videoprose.pipeline.families.imported_streams import in_another_order

pytestmark = pytest.mark.usefixtures("without_java")

MODEL = "artifacts/04_train/model"
NEW = {"n0": "blue", "n1": "red", "n2": "green"}


def write_stream(path, colours, width=6, scale=1.0):
    rng = np.random.default_rng(len(colours))
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        for video, colour in colours.items():
            file[video] = scale * (np.resize(COLOURS[colour], width) + rng.normal(size=(9, width)))


@pytest.fixture(scope="module")
def trained_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("imported"))
    colours = {f"v{number}": list(COLOURS)[number % 3] for number in range(len(SPLITS))}
    (project / "pipeline.yaml").write_text(SETTINGS[SETTINGS.index("sfg:") :].replace("epochs: 3", "epochs: 8"))
    (project / "captions.csv").write_text("video,split,caption\n")
    for (video, colour), split in zip(colours.items(), SPLITS, strict=True):
        project.add_caption(video, paragraph(colour), split)
    for stream in ("rgb.h5", "flow.h5"):
        write_stream(project / stream, colours)
        write_stream(project / "new" / stream, NEW)
    assert project.pipeline("run", "--features=rgb.h5", "--features=flow.h5", "--to=train").status == 0
    return project


@pytest.fixture
def project(trained_project, tmp_path):
    return trained_project.copy(tmp_path / "project")


def caption(project, *streams):
    return project.pipeline("caption", "--model", MODEL, *(f"--features=new/{stream}" for stream in streams))


def test_new_features_are_captioned_scored_and_corrected(project):
    first = caption(project, "rgb.h5", "flow.h5")
    assert first.out.splitlines() == [f"{video}: {paragraph(colour)}" for video, colour in NEW.items()], first.err
    (project / "truth.json").write_text(json.dumps({video: paragraph(colour) for video, colour in NEW.items()}))
    scores = json.loads(project.pipeline("evaluate", "captions/captions.json", "--references=truth.json", "--json").out)
    assert (scores["videos"], round(scores["scores"]["BLEU-4"])) == (3, 100)
    table = project / "captions/captions.csv"
    table.write_text(table.read_text().replace("blue wall", "blue door"))
    again = caption(project, "rgb.h5", "flow.h5")
    assert ("captions: up to date" in again.err, "blue door" in again.out) == (True, True)
    assert project.status("--out=captions")["captions"].startswith("done")


def test_a_video_that_one_stream_lacks_fails_alone(project):
    write_stream(project / "new/rgb.h5", {"n1": "red", "n2": "green"})
    captioner = Captioner.load(project / MODEL)
    captions = captioner.caption(features=[project / "new/rgb.h5", project / "new/flow.h5"])
    assert [(each.id, each.failure is None) for each in captions] == [("n0", False), ("n1", True), ("n2", True)]


@pytest.mark.parametrize(
    ("streams", "message"),
    [
        (["rgb.h5"], "trained on rgb.h5 (6 wide) and flow.h5 (6 wide), and these are rgb.h5 (6 wide)."),
        (["rgb.h5", "wide.h5"], "these are rgb.h5 (6 wide) and wide.h5 (8 wide)"),
        (["flow.h5", "rgb.h5"], "another order"),
        (["rgb.h5", "scaled.h5"], "the values in scaled.h5 are"),
        (["rgb.h5", "others.h5"], "No video has every stream"),
    ],
)
def test_other_streams_are_refused_before_anything_is_written(streams, message, project):
    write_stream(project / "new/wide.h5", NEW, width=8)
    write_stream(project / "new/scaled.h5", NEW, scale=255)
    write_stream(project / "new/others.h5", {"x": "red"})
    result = caption(project, *streams)
    assert (message in result.err, (project / "captions").exists()) == (True, False), result.err


def test_a_model_that_looks_at_frames_takes_no_features(project, server):
    result = project.pipeline("caption", "--features=new/rgb.h5", *server.flags)
    assert (result.status, "needs a trained SFG or SGN" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("given", "trained", "is_swapped"),
    [
        ("new_flow.h5 new_rgb.h5", "rgb.h5 flow.h5", True),
        ("Flow-test.npz RGB-test.npz", "i3d_rgb.h5 i3d_flow.h5", True),
        ("i3d_flow.h5 i3d.h5", "i3d.h5 i3d_flow.h5", True),
        ("i3d.h5 i3d_flow.h5", "i3d.h5 i3d_flow.h5", False),
        ("new_rgb.h5 new_flow.h5", "rgb.h5 flow.h5", False),
        ("b.h5 a.h5", "rgb.h5 flow.h5", False),
        ("a_2025.h5 b_2026.h5", "rgb_2024.h5 flow_2025.h5", False),
        ("flow.h5 rgb.h5", "", False),
    ],
)
def test_streams_count_as_swapped_only_where_every_name_says_so(given, trained, is_swapped):
    assert in_another_order(given.split(), trained.split()) == is_swapped
