"""The stages end to end, and what a change does and doesn't redo."""

import json
import re
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.backbones import save_xclip
from support.projects import COLOURS, SPLITS, paragraph, read_lines
from support.videos import write_video

from videoprose.pipeline.stages import STAGE_NAMES

pytestmark = pytest.mark.usefixtures("without_java")


def stages_that_worked(result):
    assert result.status == 0, result.err
    return re.findall(r"(?m)^(\w+): done in", result.err)


def test_raw_videos_in_and_scored_paragraphs_out(fresh):
    assert set(fresh.status().values()) == {"not started"}
    result = fresh.pipeline("run", "--from", "raw_videos", "--set", "train.epochs=12")
    assert stages_that_worked(result) == list(STAGE_NAMES)
    assert "CIDEr" in result.out
    for video, colour in zip(("v09", "v10", "v11"), COLOURS, strict=True):
        assert " ".join(each["sentence"] for each in fresh.captions()[video]) == paragraph(colour)
    (start, cut), (same_cut, end) = (each["timestamp"] for each in fresh.captions()["v10"])
    assert 0 == start < cut == same_cut < end == 2.5

    metrics = json.loads((fresh / "artifacts/06_evaluate/metrics.json").read_text())
    assert (metrics["protocol"], metrics["videos"], metrics["missing"], metrics["scores"]["R@4"]) == (
        "paragraph",
        3,
        0,
        0,
    )
    flags = ("--references", "captions.csv", "--set", "evaluate.text_encoder=null", "--json")
    again = fresh.pipeline("evaluate", "artifacts/05_captions/captions.json", *flags)
    assert json.loads(again.out) == metrics
    report = (fresh / "artifacts/06_evaluate/report.html").read_text()
    assert '<mark class="subject">shadow</mark>' in report
    assert paragraph("red") in re.sub("</?mark.*?>", "", report)
    assert [line["split"] for line in read_lines(fresh / "artifacts/01_raw_videos/manifest.jsonl")] == SPLITS
    assert {"validation_cider", "intra_loss", "anchor_self_picks"} < read_lines(fresh / "artifacts/04_train/log.jsonl")[
        0
    ].keys()


def test_a_finished_project_repeats_nothing_even_after_moving(finished):
    assert stages_that_worked(finished.pipeline("run")) == ["evaluate"]
    files = {path: path.stat().st_mtime_ns for path in (finished / "artifacts").rglob("[!.]*") if path.is_file()}
    assert stages_that_worked(finished.pipeline("run")) == []
    assert files == {path: path.stat().st_mtime_ns for path in files}
    assert all(state.startswith("done") for state in finished.status().values())


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ("train.learning_rate=0.02", ["train", "captions"]),
        ("captions.block_ngrams=2", ["captions"]),
        ("triplets.min_count=5", ["triplets", "train", "captions"]),
        ("features.decode_deadline=99", []),
    ],
)
def test_a_setting_redoes_only_what_depends_on_it(finished, change, redone):
    states = finished.status("--set", change)
    assert [name for name, state in states.items() if state.startswith("stale")] == redone
    assert not redone or f"{change.partition('=')[0]} changed from" in states[redone[0]]
    assert stages_that_worked(finished.pipeline("run", "--to", "captions", "--set", change)) == redone


def test_the_bundle_follows_the_decoding_that_was_last_scored(finished):
    finished.pipeline("run", "--only", "captions", "--set", "captions.max_words=2")
    result = finished.pipeline("caption", "raw_videos/v00.mp4", "--model", "artifacts/04_train/model")
    assert len(result.out.split()) == 1 + 2


def test_adding_a_test_video_extracts_one_video_and_trains_nothing(finished):
    before = finished.feature_files()
    finished.add_video("new", split="test")
    assert finished.status()["raw_videos"].startswith("partial (12 of 13 videos")
    assert stages_that_worked(finished.pipeline("run", "--to", "captions")) == ["raw_videos", "features", "captions"]
    assert len(finished.feature_files().items() - before.items()) == 2
    assert "new" in finished.captions()


def test_changing_the_motion_backbone_keeps_the_appearance_rows(finished):
    before = finished.feature_files()
    save_xclip(finished / "weights/xclip", seed=1)
    assert "motion.weights changed" in finished.status()["features"]
    assert stages_that_worked(finished.pipeline("run", "--to", "features")) == ["features"]
    assert before.items() < finished.feature_files().items()
    assert {path.parts[-3].partition("-")[0] for path in finished.feature_files().keys() - before} == {"motion"}


def test_the_other_model_destroys_nothing(finished):
    sfg = finished.weights(), finished.captions()
    assert stages_that_worked(finished.pipeline("run", "--to", "captions", "--model", "sgn")) == ["train", "captions"]
    assert finished.weights() != sfg[0]
    assert finished.pipeline("caption", "raw_videos/v00.mp4", "--model", "artifacts/04_train/model").out.startswith(
        "v00: A"
    )
    assert stages_that_worked(finished.pipeline("run", "--to", "captions", "--reset")) == []
    assert (finished.weights(), finished.captions()) == sfg


def test_only_from_and_force(finished):
    before, weights = finished.feature_files(), finished.weights()
    assert stages_that_worked(finished.pipeline("run", "--only", "features", "--force")) == ["features"]
    assert not before.items() & finished.feature_files().items()
    shutil.rmtree(finished / "raw_videos")  # later stages run where the videos aren't
    result = finished.pipeline("run", "--from", "train", "--force")
    assert stages_that_worked(result) == ["train", "captions", "evaluate"]
    assert "epoch 1:" in result.err
    assert finished.weights() == weights


def test_a_stage_whose_inputs_are_not_ready_says_where_to_start(fresh, finished_project):
    assert "Run with --from raw_videos" in fresh.pipeline("run", "--from", "train").err
    result = finished_project.pipeline("run", "--only", "captions", "--set", "train.seed=1")
    assert result.status == 1
    assert "train.seed changed from 0 to 1" in result.err


def test_a_shared_store_extracts_nothing_twice(finished):
    before = finished.feature_files()
    finished.pipeline("run", "--to", "features", "--out", "other", "--set", "features.store=artifacts/02_features")
    assert (finished.feature_files(), finished.feature_files("other")) == (before, {})
    assert (
        "features: up to date"
        in finished.pipeline(
            "run", "--to", "features", "--out", "other", "--set", "features.store=artifacts/02_features"
        ).err
    )


@pytest.mark.parametrize("model", ["sfg", "sgn"])
def test_test_references_reach_neither_vocabulary_nor_model_nor_captions(fresh, model):
    fresh.pipeline("run", "--to", "captions", "--model", model)
    table = fresh / "captions.csv"
    table.write_text(re.sub(r",test,.*", ",test,Zebra zebra zebra.", table.read_text()))
    assert fresh.pipeline("run", "--to", "captions", "--model", model, "--out", "other").status == 0
    assert (fresh.weights("other"), fresh.captions("other")) == (fresh.weights(), fresh.captions())


def test_validation_words_stay_out_of_the_vocabulary_and_val_stands_in_for_a_missing_test_split(finished):
    table = finished / "captions.csv"
    table.write_text(re.sub(r",test,.*", ",val,Zebra zebra zebra.", table.read_text()))
    assert stages_that_worked(finished.pipeline("run", "--to", "captions")) == ["raw_videos", "train", "captions"]
    assert "zebra" not in (finished / "artifacts/04_train/model/model.json").read_text().lower()
    assert len(finished.captions()) == 6


@pytest.mark.parametrize("model", ["sfg", "sgn"])
def test_imported_features_need_no_videos(fresh, model):
    fresh.train_briefly()
    shutil.rmtree(fresh / "raw_videos")
    (fresh / "flow").mkdir()
    with h5py.File(fresh / "rgb.h5", "w") as file:
        for number in range(12):
            file[f"v{number:02d}"] = np.eye(3)[[number % 3] * 5]
            np.save(fresh / f"flow/v_v{number:02d}_bn.npy", np.full((8, 2), number))
    (fresh / "flow/v_v00_bn.npy").unlink()
    np.save(fresh / "flow/v_v01_bn.npy", np.ones((2, 8)))
    (fresh / "splits.csv").write_text("Video;Split\nv08;test\n")
    inputs = ["--features", "rgb.h5", "--features", "flow/{id}_bn.npy", "--splits", "splits.csv"]

    assert fresh.pipeline("run", *inputs, "--model", model, "--to", "train").status == 3
    failures = fresh.failures("01_raw_videos")
    assert "has no features in" in failures["v00"]
    assert "where most have [3, 2]" in failures["v01"]
    assert "--from raw_videos" in fresh.pipeline("run", *inputs[:4], "--only", "captions", "--model", model).err
    assert stages_that_worked(fresh.pipeline("run", "--only", "captions", "--model", model)) == ["captions"]
    assert list(fresh.captions()) == ["v08", "v09", "v10", "v11"]
    assert fresh.captions()["v08"][0]["timestamp"] is None
    assert "imported features" in fresh.pipeline("caption", "flow", "--model", "artifacts/04_train/model").err


def replace_in(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def cut_one_feature_file(project):
    path = min(project.feature_files())
    path.write_bytes(path.read_bytes()[:500])


EDITS = {
    "add a video": lambda project: project.add_video("extra", "blue"),
    "remove a video": lambda project: (project / "raw_videos/v10.mp4").unlink(missing_ok=True),
    "replace a video": lambda project: write_video(project / "raw_videos/v01.mp4", range(70)),
    "replace a test video": lambda project: write_video(project / "raw_videos/v11.mp4", range(20)),
    "break a video": lambda project: (project / "raw_videos/v02.mp4").write_text("gone"),
    "reword a caption": lambda project: replace_in(project / "captions.csv", "green wall", "green door"),
    "move a video to test": lambda project: replace_in(project / "captions.csv", "v03,train", "v03,test"),
    "sample faster": lambda project: replace_in(project / "pipeline.yaml", "rate: 4", "rate: 5"),
    "sample as before": lambda project: replace_in(project / "pipeline.yaml", "rate: 5", "rate: 4"),
    "write fewer words": lambda project: replace_in(
        project / "pipeline.yaml", "captions: {max_words: 16", "captions: {max_words: 4"
    ),
    "cut a feature file": cut_one_feature_file,
    "delete the triplets": lambda project: shutil.rmtree(project / "artifacts/03_triplets", ignore_errors=True),
    "run halfway": lambda project: project.pipeline("run", "--to", "triplets"),
    "run": lambda project: project.pipeline("run"),
}


@settings(max_examples=6)
@given(st.permutations(list(EDITS)))
@pytest.mark.slow
def test_after_any_edits_a_resumed_run_equals_a_fresh_one(finished_project, tmp_path_factory, edits):
    project = finished_project.copy(tmp_path_factory.mktemp("edited") / "project")
    for edit in edits[:6]:
        EDITS[edit](project)
    resumed, afresh = project.pipeline("run"), project.pipeline("run", "--out", "afresh")
    assert resumed.status == afresh.status != 1
    for name in (
        "01_raw_videos/manifest.jsonl",
        "04_train/model/weights.safetensors",
        "05_captions/captions.json",
        "06_evaluate/metrics.json",
    ):
        assert (project / "artifacts" / name).read_bytes() == (project / "afresh" / name).read_bytes()
