"""What `run` and `caption` share: one runner, one table of families, and keys that hold only what matters."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
from pydantic import create_model
from support.narrators import save_narrator
from support.projects import read_lines
from support.videos import write_video

import videoprose.pipeline
from videoprose.extract.settings import FeatureSettings, Recipe
from videoprose.models.settings import TrainSettings
from videoprose.pipeline import Captioner
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.ops.features import Backbones
from videoprose.pipeline.settings.keys import keyed

pytestmark = pytest.mark.usefixtures("without_java")
SUPPORT = Path(__file__).parents[1] / "support"
CAPTION = ("caption", "raw_videos", "--model", "artifacts/04_train/model")


def kinds(states):
    return {name: state.partition(" (")[0] for name, state in states.items()}


def test_status_follows_a_caption_folder(finished, monkeypatch):
    process, seen = Backbones.extract, []

    def until_the_fourth(backbones, worker, item):
        if len(seen) == 3:
            raise KeyboardInterrupt
        seen.append(item)
        return process(backbones, worker, item)

    with monkeypatch.context() as patch:
        patch.setattr(Backbones, "extract", until_the_fourth)
        assert finished.pipeline(*CAPTION).status == 130
    states = finished.status("--out", "captions")
    assert list(kinds(states).values()) == ["done", "partial", "not started", "not started"]
    assert "3 of 12 videos" in states["features"]
    assert finished.pipeline(*CAPTION).status == 0
    moved = finished.copy(finished.root.with_name("moved"))
    shutil.rmtree(finished.root)
    done = dict.fromkeys(["raw_videos", "features", "captions", "report"], "done")
    assert kinds(moved.status("--out", "captions")) == done
    write_video(moved / "raw_videos/new.mp4")
    assert moved.status("--out", "captions")["raw_videos"].startswith("partial (12 of 13 videos")


def test_retraining_a_bundle_changes_nothing_for_a_command_that_has_read_it(finished):
    finished.train_briefly()
    expected = [each["sentence"] for each in finished.captions()["v10"]]
    captioner = Captioner.load(finished / "artifacts/04_train/model")
    assert finished.pipeline("run", "--to", "train", "--model", "sgn", "--set", "features.rate=2").status == 0
    (caption,) = captioner.caption(finished / "raw_videos/v10.mp4")
    assert (caption.model, list(caption.sentences)) == ("SFG", expected)


@pytest.mark.slow
def test_the_pretrained_model_is_scored_like_any_other_and_skips_what_it_does_not_need(finished, tmp_path):
    model = f"pretrained.model={save_narrator(tmp_path / 'tiny')}"
    flags = ("--model", "vlm", "--set", "train.epochs=0", "--set", model, "--set", "pretrained.max_tokens=4")
    result = finished.pipeline("run", *flags)
    assert (result.status, "CIDEr" in result.out, "triplets: skipped" in result.err) == (0, True, True), result.err
    assert list(finished.captions()) == ["v09", "v10", "v11"]
    assert set(kinds(finished.status(*flags)).values()) == {"done"}
    again = finished.pipeline("caption", "raw_videos/v10.mp4", "--model", "artifacts/04_train/model")
    assert again.out == f"v10: {' '.join(each['sentence'] for each in finished.captions()['v10'])}\n"
    untrained = finished.pipeline("run", "--model", "sfg", "--set", "train.epochs=0")
    assert (untrained.status, "train.epochs" in untrained.err) == (2, True), untrained.err


@pytest.fixture
def package(tmp_path):
    """A copy of the pipeline's source, to add to."""
    return shutil.copytree(Path(videoprose.pipeline.__file__).parent, tmp_path / "source/videoprose/pipeline")


def command_of(package, project, *arguments):
    start = f"import sys; sys.path.insert(0, {str(package.parents[1])!r}); import videoprose.pipeline.__main__"
    result = subprocess.run([sys.executable, "-c", start, *arguments], cwd=project.root, capture_output=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.slow
def test_a_family_is_one_file_and_one_row(fresh, package):
    shutil.copy(SUPPORT / "toy_family.py", package / "families/parrot.py")
    with (package / "families/__init__.py").open("a") as table:
        table.write("from videoprose.pipeline.families.parrot import PARROT\nMODEL_TYPES['parrot'] = PARROT\n")
    command_of(package, fresh, "run", "--model", "parrot", "--set", "parrot.words=3")
    assert command_of(package, fresh, *CAPTION).startswith(b"v00: A red wall\n")
    assert fresh.captions()["v10"] == [{"sentence": "A red wall", "timestamp": [0, 2.5]}]


@pytest.mark.slow
def test_an_operation_is_one_file_and_one_line_in_the_flow(fresh, package, server):
    shutil.copy(SUPPORT / "toy_operation.py", package / "ops/brightness.py")
    flow, before = (package / "flows.py").read_text(), "        captions = draft_paragraphs("
    flow = flow.replace(before, f"        captions = add_brightness(run, corpus, captions)\n{before}")
    (package / "flows.py").write_text(f"{flow}\nfrom videoprose.pipeline.ops.brightness import add_brightness\n")
    command_of(package, fresh, "caption", "raw_videos/v00.mp4", "--config", "pipeline.yaml", *server.flags)
    (sentence,) = json.loads((fresh / "captions/captions.json").read_text())["results"]["v00"]
    assert sentence["answers"] == {"Is it bright?": {"answer": "no"}}


def test_annotations_keep_their_times_in_the_manifest(fresh):
    timed = {f"v0{number}": {"timestamps": [[1, 1.5], [0, 1]], "sentences": ["B.", "A."]} for number in range(3)}
    (fresh / "timed.json").write_text(json.dumps(timed))
    assert fresh.pipeline("run", "--only", "raw_videos", "--annotations", "timed.json").status == 0
    assert read_lines(fresh / "artifacts/01_raw_videos/manifest.jsonl")[0]["events"] == [[[0, 1, "A."], [1, 1.5, "B."]]]


def test_a_new_setting_or_field_of_a_recipe_changes_no_key_until_it_is_used():
    later = create_model("Later", __base__=TrainSettings, novelty=(int, 1))
    assert keyed("train", later()) == keyed("train", TrainSettings()) != keyed("train", later(novelty=2))
    recipe, later = FeatureSettings().recipes()[0], create_model("Later", __base__=Recipe, crop=(bool, False))
    assert later(**recipe.identity()).key == recipe.key != later(**recipe.identity(), crop=True).key


def test_a_hub_models_revision_counts_and_one_that_is_not_cached_is_taken_to_be_the_last(fresh, tmp_path, monkeypatch):
    reference = tmp_path / "hub/models--local--xclip-tiny/refs/main"
    reference.parent.mkdir(parents=True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("videoprose.extract.backbones.hub_models.model_folder", lambda *_: fresh / "weights/xclip")
    flags = ("--set", "features.motion_weights=null")
    for revision in ("first", "second"):
        reference.write_text(revision)
        if revision == "second":
            assert "motion.revision changed" in fresh.status(*flags)["features"]
        assert fresh.pipeline("run", "--to", "features", *flags).status == 0
    assert len(fresh.feature_files()) == 3 * 12
    reference.unlink()
    assert fresh.status(*flags)["features"].startswith("done")


def test_rows_of_two_precisions_are_never_mixed_but_finished_ones_are_good_anywhere(finished, monkeypatch):
    monkeypatch.setattr(Executor, "has_gpu", lambda _: True)
    assert "features: up to date" in finished.pipeline("run", "--to", "features").err
    finished.add_video("new", split="test")
    assert "auto is float16 here" in finished.pipeline("run", "--to", "features").err
    assert len(finished.feature_files()) == 2 * 12 + 2 * 13
    assert "computed_in changed" in finished.status()["train"]


def test_a_changed_letter_in_a_journal_costs_only_its_own_record(tmp_path):
    path = tmp_path / "journal"
    Journal(path).add({"a": {"said": "cat"}, "b": {"said": "dog"}, "c": {}})
    path.write_text(path.read_text().replace("cat", "cut"))
    assert Journal(path).records == {"b": {"said": "dog"}, "c": {}}


@pytest.mark.parametrize(
    ("old", "new"), [('"wall"', '"ball"'), ('"backbone"', '"backbane"'), ('"sfg"', '"sfh"'), ('"heads"', '"beads"')]
)
def test_a_changed_letter_in_a_bundle_is_noticed(finished, old, new):
    description = finished / "artifacts/04_train/model/model.json"
    description.write_text(description.read_text().replace(old, new))
    result = finished.pipeline(*CAPTION)
    assert (result.status, "model.json is damaged" in result.err) == (1, True), result.err


def test_a_feature_file_that_is_damaged_inside_is_made_again(finished):
    finished.train_briefly()
    wholes = {path: path.read_bytes() for path in sorted(finished.feature_files())[:8]}
    for path, whole in wholes.items():
        path.write_bytes(bytes(len(whole)))
    result = finished.pipeline("run", "--from", "train", "--to", "train", "--set", "train.seed=1")
    assert (result.status, "Extracting it again" in result.err) == (0, True), result.err
    assert {path: path.read_bytes() for path in wholes} == wholes


@pytest.mark.parametrize(
    "touched", ["raw_videos/v00.mp4", "captions.csv", "weights/xclip/config.json", "artifacts/02_features/*/*/*.h5"]
)
def test_the_quick_status_reads_no_journal_until_a_file_changes(finished, touched, monkeypatch):
    assert finished.pipeline("run").status == 0
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "__init__", None)
        quick = finished.status()
        (finished / "pipeline.yaml").rename(finished / "aside.yaml")  # so that the last run's settings are recalled
        assert finished.status() == quick
        (finished / "aside.yaml").rename(finished / "pipeline.yaml")
    (finished / "artifacts/.stamps.json").rename(finished / "aside")
    assert quick == finished.status()
    (finished / "aside").rename(finished / "artifacts/.stamps.json")
    with next(finished.root.glob(touched)).open("a") as file:
        file.write("v00,train,More.\n")
    assert set(kinds(finished.status()).values()) != {"done"}
