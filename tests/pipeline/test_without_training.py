"""`pipeline caption` with a pretrained model."""

import json
import shutil

import pytest
from support.backbones import save_narrator
from support.projects import pipeline, read_lines

from videoprose.models.pretrained import base_model
from videoprose.models.pretrained.language import LanguageModel
from videoprose.models.pretrained.prose import Choice
from videoprose.models.pretrained.split_model import SplitModel
from videoprose.models.pretrained.tower import Tower
from videoprose.pipeline import Captioner
from videoprose.pipeline.families import vlm_steps

BRIEF = ("--config", "pipeline.yaml", "--set", "pretrained.max_tokens=5", "--set", "pretrained.frames_per_event=1")


@pytest.fixture(scope="module")
def narrator(tmp_path_factory):
    return save_narrator(tmp_path_factory.mktemp("narrator") / "tiny")


@pytest.mark.slow
def test_the_default_model_describes_a_real_video(real_data, tmp_path):
    video = real_data / "videos/-_hbPLsZvvo_18_25.avi"
    result = pipeline("caption", video, cwd=tmp_path)
    assert result.status == 0
    assert "cucumber" in result.out
    assert "model-labelled by HuggingFaceTB/SmolVLM2" in (tmp_path / "captions/captions.csv").read_text()


def test_label_then_correct_then_train(fresh, narrator, without_java):
    (fresh / "raw_videos/bad.mp4").write_text("<html>")
    command = ("caption", "raw_videos", "--model", narrator, *BRIEF, "--executor", "local")
    first = fresh.pipeline(*command)
    assert first.status == 3
    assert [line["id"] for line in read_lines(fresh / "captions/failures.jsonl")] == ["bad"]
    assert "segment/s" in first.err
    assert len(list((fresh / "captions/subtitles").iterdir())) == 2 * 12
    again = fresh.pipeline(*command)
    assert (again.out, "%" in again.err) == (first.out, False)

    table = fresh / "captions/captions.csv"
    table.write_text(table.read_text().replace('"v00","', '"v00","A red wall. '))

    (fresh / "splits.csv").write_text((fresh / "captions.csv").read_text())
    trained = fresh.pipeline("run", "--annotations", table, "--splits", "splits.csv")
    assert trained.status == 0, trained.err
    assert "12 videos have model-labelled captions" in trained.err
    assert (
        "3 of these videos have model-labelled references" in (fresh / "artifacts/06_evaluate/report.html").read_text()
    )


def test_an_interruption_keeps_finished_segments_and_another_prompt_keeps_their_tokens(fresh, narrator, monkeypatch):
    asked = []

    def write(self, segments):
        asked.append(len(segments))
        if len(asked) == 2:
            raise KeyboardInterrupt
        return [[Choice("A wall.", 0.5)] for _ in segments]

    monkeypatch.setattr(SplitModel, "write", write)
    monkeypatch.setitem(vlm_steps.SEGMENTS_AT_ONCE, "cpu", 2)
    command = ("caption", *(f"raw_videos/v0{number}.mp4" for number in range(4)), "--model", narrator, *BRIEF)
    assert fresh.pipeline(*command).status == 130
    assert (fresh / "captions/captions.csv").read_text().count("A wall.") == 2
    assert fresh.pipeline(*command).status == 0
    assert asked == [2, 2, 2]
    monkeypatch.delattr(Tower, "tokens")
    assert fresh.pipeline(*command, "--set", "pretrained.prompt=Was geschieht?").status == 0
    assert len(asked) == 5
    assert json.loads((fresh / "captions/captions.json").read_text())["results"]["v00"][0]["timestamp"] == [0, 1.5]


def test_another_architecture_is_asked_through_its_own_generate_and_is_not_tuned(fresh, narrator, monkeypatch):
    exact = {"pretrained": {"max_tokens": 5, "frames_per_picture": 1, "frames_per_event": 1, "precision": "float32"}}
    exact["pretrained"]["prompt"] = "What happens?"
    exact["features"] = {"appearance": "test_resnet", "appearance_weights": fresh / "weights/resnet.safetensors"}
    (fast,) = Captioner.load(narrator, exact).caption(fresh / "raw_videos/v00.mp4")
    monkeypatch.setattr(base_model, "TUNABLE", ())
    monkeypatch.delattr(SplitModel, "write")
    (generic,) = Captioner.load(narrator, exact).caption(fresh / "raw_videos/v00.mp4")
    assert generic.text == fast.text != ""
    assert generic.confidences == pytest.approx(fast.confidences, abs=0.05)
    refused = fresh.pipeline("run", "--model", "vlm", "--set", f"pretrained.model={narrator}")
    assert (refused.status, "can't be fine-tuned" in refused.err) == (2, True)


def test_from_python_the_prompt_reaches_the_model(fresh, narrator):
    features = {"appearance": "test_resnet", "appearance_weights": fresh / "weights/resnet.safetensors"}
    texts = {
        Captioner.load(narrator, {"features": features, "pretrained": {"prompt": prompt, "max_tokens": 5}})
        .caption(fresh / "raw_videos/v00.mp4")[0]
        .text
        for prompt in ("What happens?", "Name the colours, please")
    }
    assert len(texts - {""}) == 2


@pytest.mark.parametrize(
    ("model", "message"), [("weights/xclip", "it is a xclip model"), ("weights/mistyped", "is not a model bundle")]
)
def test_a_wrong_model_is_refused_before_any_video_is_read(fresh, model, message):
    result = fresh.pipeline("caption", "raw_videos", "--model", model)
    assert (result.status, message in result.err) == (1, True)
    assert not (fresh / "captions").exists()


def test_cut_weights_are_refused_by_name(fresh, narrator):
    weights = shutil.copytree(narrator, fresh / "cut") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-99])
    assert "Can't load" in fresh.pipeline("caption", "raw_videos/v00.mp4", "--model", "cut", *BRIEF).err
    assert not (fresh / "captions").exists()


def test_a_prompt_that_the_model_refuses_is_found_before_any_video_is_read(fresh, narrator):
    result = fresh.pipeline("caption", "raw_videos", "--model", narrator, "--set", "pretrained.prompt=<image> What?")
    assert (result.status, "Leave tokens such as <image> out" in result.err) == (2, True)


def test_the_answer_to_a_users_own_prompt_is_whole_and_shows_where_it_was_cut(fresh, narrator, monkeypatch):
    monkeypatch.setattr(LanguageModel, "decode", lambda *_: "Two men sit.\nBoth wear hats")
    command = ("caption", "raw_videos/v00.mp4", "--model", narrator, *BRIEF)
    assert fresh.pipeline(*command).out == "v00: Two men sit.\n"
    assert fresh.pipeline(*command, "--set", "pretrained.prompt=List.").out == "v00: Two men sit.\nBoth wear hats…\n"


def test_a_runs_scores_are_of_its_own_prompt_after_another_has_been_tried(fresh, narrator, monkeypatch, without_java):
    def scores(prompt):
        monkeypatch.setattr(SplitModel, "write", lambda _, shown: [[Choice(prompt, 0.5)] for _ in shown])
        flags = ("--model", narrator, *BRIEF[2:], "--set", "train.epochs=0", "--set", f"pretrained.prompt={prompt}")
        assert fresh.pipeline("run", *flags).status == 0
        assert fresh.captions()["v09"][0]["sentence"] == prompt
        return json.loads((fresh / "artifacts/06_evaluate/metrics.json").read_text())["scores"]

    assert scores("A red wall fills the view.") != scores("A dog.") != scores("A red wall fills the view.")
    assert len(list((fresh / "artifacts/05_captions/runs").iterdir())) == 2
