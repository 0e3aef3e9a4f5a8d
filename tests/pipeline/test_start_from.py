"""Carrying on from a trained captioner."""

import json
import shutil

import pytest
from support.projects import paragraph, read_lines

from videoprose.models.bundle import Bundle
from videoprose.models.text.vocabulary import Vocabulary

pytestmark = pytest.mark.usefixtures("without_java")

START = ("--set", "train.start_from=earlier")


@pytest.fixture
def project(finished):
    shutil.copytree(finished / "artifacts/04_train/model", finished / "earlier")
    return finished


def vocabulary(bundle):
    return json.loads((bundle / "model.json").read_text())["vocabulary"]


def test_it_keeps_what_it_knew_and_learns_new_words(project):
    table = project / "captions.csv"
    table.write_text(table.read_text().replace("floor", "carpet"))

    def first_loss(*flags):
        assert project.pipeline("run", "--to", "captions", *flags).status == 0
        return read_lines(project / "artifacts/04_train/log.jsonl")[0]["word_loss"]

    assert first_loss() > 2 * first_loss(*START)
    assert vocabulary(project / "artifacts/04_train/model") == [*vocabulary(project / "earlier"), "carpet"]
    assert " ".join(each["sentence"] for each in project.captions()["v09"]) == paragraph("red").replace(
        "floor", "carpet"
    )


def test_the_sizes_are_the_bundles_and_the_key_holds_its_weights_not_its_path(project):
    project.train_briefly()
    settings = project / "pipeline.yaml"
    settings.write_text(settings.read_text().replace("sfg: {width: 32, heads: 2, anchors: 2}", ""))
    assert project.pipeline("run", "--to", "train", *START).status == 0
    (project / "earlier").rename(project / "moved")
    assert project.status("--set", "train.start_from=moved")["train"].startswith("done")
    shutil.copytree(project / "artifacts/04_train/model", project / "earlier")
    assert project.status(*START)["train"].startswith("stale")


def test_a_finished_run_does_not_need_the_bundle_that_it_started_from(project):
    project.train_briefly()
    assert project.pipeline("run", "--to", "train", *START).status == 0
    shutil.rmtree(project / "earlier")
    assert project.pipeline("run", "--to", "captions", *START).status == 0
    assert "earlier" not in (project / "artifacts/04_train/model/model.json").read_text()
    assert "train.start_from is" in project.pipeline("run", "--set", "train.seed=1", *START).err


def test_a_setting_that_the_bundle_overrules_is_named(project):
    project.train_briefly()
    result = project.pipeline("run", "--to", "train", "--set", "sfg.anchors=6", *START)
    assert "keeps sfg.anchors=2 from train.start_from" in result.err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--model", "sgn"], "which holds sfg"),
        (["--set", "features.rate=2"], "appearance.rate is 2.0, not 4.0"),
        (["--set", "sfg.width=64"], "don't fit the changed width"),
        (["--set", "train.start_from=artifacts/04_train/model"], "which this run would replace"),
        (["--set", "train.start_from=raw_videos"], "is not a model bundle"),
        (["--model", "vlm"], "is for SFG and SGN"),
    ],
)
def test_a_bundle_that_does_not_fit_is_refused_with_the_cause(project, flags, cause):
    weights = project.weights()
    result = project.pipeline("run", *START, *flags)
    assert result.status in (1, 2)
    assert cause in result.err
    assert project.weights() == weights


def test_words_are_as_rare_as_in_the_old_and_the_new_captions_together(project):
    project.train_briefly()
    table = project / "captions.csv"
    table.write_text(table.read_text().replace("floor", "carpet"))
    assert project.pipeline("run", "--to", "train", *START).status == 0
    folder = project / "artifacts/04_train/model"
    rarity, words = Bundle.read(folder).load_weights(folder)["rarity"], Vocabulary(vocabulary(folder))
    uses = (6 + 6 + 1) / rarity[words.numbers(["floor", "carpet", "wall", "red"])].exp()
    assert uses.tolist() == pytest.approx([6, 6, 12, 4], rel=1e-4)
