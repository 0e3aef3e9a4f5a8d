"""`pipeline caption` with a pretrained model."""

import json
import shutil
from types import SimpleNamespace

import pytest
from support.folders import Sheet
from support.narrators import FAMILIES, save_narrator
from support.projects import pipeline, read_lines

from videoprose.common.devices import Hardware
from videoprose.models.pretrained.local import LocalModel
from videoprose.models.pretrained.model import Completion
from videoprose.models.pretrained.prompt_encoder import PromptEncoder
from videoprose.models.settings import SIZES
from videoprose.models.text_video import FrameEncoder
from videoprose.pipeline import Captioner
from videoprose.pipeline.backends import local as local_backend
from videoprose.pipeline.engine import executors
from videoprose.pipeline.settings import default_model

BRIEF = ("--config", "pipeline.yaml", "--set", "pretrained.max_tokens=5", "--set", "pretrained.frames_per_event=1")
UNCHECKED = "--set=pretrained.samples=1"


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
    fresh.train_briefly()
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
    sheet = Sheet(table)
    sheet.rows[0]["caption"] = "A red wall."
    sheet.save()

    (fresh / "splits.csv").write_text((fresh / "captions.csv").read_text())
    trained = fresh.pipeline("run", "--annotations", table, "--splits", "splits.csv")
    assert trained.status == 0, trained.err
    untouched = {row["video"] for row in sheet.rows[1:] if row["caption"]}  # the toy may give v00 one sentence or two
    assert len(untouched) >= 11
    assert f"{len(untouched)} videos have model-labelled captions" in trained.err
    assert "3 videos have model-labelled references" in (fresh / "artifacts/06_evaluate/report.html").read_text()


def test_an_interruption_keeps_finished_segments(fresh, narrator, monkeypatch):
    asked = []

    def write(self, segments, _):
        asked.append(len(segments))
        if len(asked) == 2:
            raise KeyboardInterrupt
        return [[Completion("A wall.")] for _ in segments]

    monkeypatch.setattr(LocalModel, "generate", write)
    monkeypatch.setattr(local_backend, "SEGMENTS_PER_CHUNK", 2)
    command = (
        "caption",
        *(f"raw_videos/v0{number}.mp4" for number in range(4)),
        "--model",
        narrator,
        *BRIEF,
        UNCHECKED,
    )
    assert fresh.pipeline(*command).status == 130
    assert (fresh / "captions/captions.csv").read_text().count("A wall.") == 2
    assert fresh.pipeline(*command).status == 0
    assert asked == [2, 2, 2]
    assert fresh.pipeline(*command, "--set", "pretrained.prompt=Was geschieht?").status == 0
    assert len(asked) == 5
    assert json.loads((fresh / "captions/captions.json").read_text())["results"]["v00"][0]["timestamp"] == [0, 1.5]


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_any_architecture_gives_a_video_the_same_caption_alone_and_takes_samples(fresh, family):
    command = (
        "caption",
        "--model",
        save_narrator(fresh / "tiny", family),
        *BRIEF[:2],
        "--set=pretrained.max_tokens=12",
        "--set=pretrained.precision=float32",  # a toy's near ties don't survive bfloat16
    )

    def said(out, *arguments):
        result = fresh.pipeline(*command, "--out", out, *arguments)
        assert result.status in (0, 3), result.err  # a toy's one answer may have no words
        return json.loads((fresh / out / "captions.json").read_text())["results"]["v04"][0]

    together, alone = (
        said("all", *(f"raw_videos/v0{number}.mp4" for number in range(6))),
        said("one", "raw_videos/v04.mp4"),
    )
    assert (together["sentence"], together["confidence"]) == (
        alone["sentence"],
        pytest.approx(alone["confidence"], abs=0.01),
    )
    other_way = UNCHECKED if family == "smolvlm" else "--set=pretrained.samples=9"
    assert said("one", "raw_videos/v04.mp4", other_way)["confidence"] != alone["confidence"]


def test_search_embeds_no_frame_that_captioning_did_and_one_sample_needs_no_second_model(fresh, narrator, monkeypatch):
    embedded, original = [], FrameEncoder.__call__
    monkeypatch.setattr(FrameEncoder, "__call__", lambda self, some: embedded.extend(some) or original(self, some))
    command = ("caption", "raw_videos/v00.mp4", "raw_videos/v01.mp4", "--model", narrator, *BRIEF[:4])
    assert fresh.pipeline(*command, "--out=plain", UNCHECKED, "--set=grounding.model=no/such-model").status == 0
    assert (len(embedded), fresh.pipeline(*command).status, len(embedded)) == (0, 0, 8)
    assert fresh.pipeline("search", "green", "--by=pictures").out.startswith("v01")
    assert len(embedded) == 8


def on(monkeypatch, kind, gigabytes=16, has_bfloat16=False, has_int8=False, gigaflops=100):
    monkeypatch.setattr(executors, "measure_gigaflops", lambda _: gigaflops)
    monkeypatch.setattr(Hardware, "of", lambda _: Hardware(kind, "test card", gigabytes, has_bfloat16, has_int8))


@pytest.mark.parametrize("command", [("caption", "raw_videos/v00.mp4"), ("run", "--model", "vlm", "--to", "captions")])
def test_a_machine_takes_the_largest_model_that_suits_it_and_a_folder_keeps_it(fresh, narrator, monkeypatch, command):
    for size in SIZES:
        monkeypatch.setitem(SIZES, size, str(shutil.copytree(narrator, fresh / size.upper())))

    def author(*flags):
        result = fresh.pipeline(*command, *BRIEF, *["--set=train.epochs=0"] * (command[0] == "run"), *flags)
        assert result.status == 0, result.err
        (table,) = (
            fresh.root.glob("*/**/captions.csv")
            if command[0] == "caption"
            else [fresh / "artifacts/05_captions/captions.csv"]
        )
        return next(size for size in SIZES if f"by {size.upper()}" in table.read_text()), result.err

    on(monkeypatch, "cuda", 16)
    size, told = author()
    assert (size, "and the test card has 16. --model takes small or large" in told) == ("medium", True)
    on(monkeypatch, "cuda", 80)
    assert (author()[0], author("--model", "Small")[0], author()[0]) == ("medium", "small", "small")
    assert author("--reset")[0] == "large"
    on(monkeypatch, "cpu", 512)
    assert (author()[0], author("--reset")[0]) == ("large", "small")
    on(monkeypatch, "cpu", 32, gigaflops=800)
    assert author("--reset")[0] == "medium"


@pytest.mark.parametrize("command", [("caption", "raw_videos/v00.mp4"), ("run", "--model", "vlm", "--to", "train")])
def test_small_stands_in_for_a_default_that_cannot_be_downloaded(fresh, narrator, monkeypatch, command):
    def unreachable(name, *_, **__):
        fetched.append(name)
        raise OSError("no route")

    fetched, command = [], (*command, *BRIEF, *(["--set=train.epochs=0"] if command[0] == "run" else []))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    monkeypatch.setitem(SIZES, "small", str(narrator))
    monkeypatch.setitem(SIZES, "medium", "maker/medium")
    default_model._download.cache_clear()
    on(monkeypatch, "cuda", 16)
    assert ("maker/medium, a 4.5 GB download" in fresh.pipeline(*command, "--dry-run").err, fetched) == (True, [])
    result = fresh.pipeline(*command)
    assert (result.status, "no route\nUsing the small model" in result.err) == (0, True), result.err
    assert (fresh.pipeline(*command).status, fetched) == (0, ["maker/medium"])


def test_a_strong_model_answers_once_about_eight_frames_unless_its_folder_is_from_before_that(fresh, monkeypatch):
    def generate(_, conversations, sampling):
        asked.extend((len(each.frames), len(sampling.temperatures)) for each in conversations)
        return [[Completion("A wall.")] * len(sampling.temperatures) for _ in conversations]

    def caption(*flags):
        asked.clear()
        assert fresh.pipeline("caption", "raw_videos/v00.mp4", *BRIEF[:2], *flags).status == 0
        return list(asked)

    asked, model = [], ("--model", save_narrator(fresh / "tiny", "qwen3_5"))
    monkeypatch.setattr(LocalModel, "generate", generate)
    earlier = {"pretrained.frames_per_event": 4, "pretrained.visual_tokens": "null", "pretrained.samples": "null"}
    assert caption(*model, *(f"--set={key}={value}" for key, value in earlier.items())) == [(4, 6), (4, 3)]
    path = fresh / "captions/.videoprose/last_run.json"
    settings = {key: value for key, value in json.loads(path.read_text())["settings"].items() if key not in earlier}
    spoil(path.parent, path.name, format_version=2, settings=settings)
    assert (caption(), caption(*model)) == ([], [])
    assert caption(*model, "--reset", "--set=grounding.model=no/such-model") == [(8, 1)]


def test_captions_are_kept_by_the_precision_that_auto_came_to(fresh, narrator, monkeypatch):
    def written(count, *flags):
        asked.clear()
        videos = (f"raw_videos/v0{number}.mp4" for number in range(count))
        assert fresh.pipeline("caption", *videos, "--model", narrator, *BRIEF, UNCHECKED, *flags).status == 0
        return len(asked)

    asked = []
    monkeypatch.setattr(
        LocalModel, "generate", lambda _, some, __: [asked.append(1) or [Completion("A wall.")] for _ in some]
    )
    on(monkeypatch, "cpu", has_int8=True)
    assert written(2) == 2
    on(monkeypatch, "cpu", has_int8=False)
    assert (written(2), written(3), written(3)) == (0, 3, 0)
    assert {state.split()[0] for state in fresh.status("--out", "captions").values()} == {"done"}
    assert "float32" in (fresh / "captions/.videoprose/captions/stage.json").read_text()
    on(monkeypatch, "cpu", has_int8=True)
    assert written(4) == 1  # the folder keeps a precision that the machine can run
    assert written(4, "--force") == 4
    assert "int8" in (fresh / "captions/.videoprose/captions/stage.json").read_text()
    on(monkeypatch, "cuda", has_bfloat16=True)
    assert written(5, "--set=pretrained.precision=float32") == 5
    assert (written(5, "--set=pretrained.precision=auto"), written(5, "--set=pretrained.precision=bfloat16")) == (5, 0)


def test_a_model_that_is_larger_than_the_memory_is_refused(fresh, narrator, monkeypatch):
    on(monkeypatch, "cpu", gigabytes=0.004)
    command = ("caption", "raw_videos/v00.mp4", "--model", narrator, *BRIEF)
    assert "Pass a smaller --model, or --set pretrained.precision=bfloat16" in fresh.pipeline(*command).err
    assert fresh.pipeline(*command, "--set=pretrained.precision=bfloat16").status == 0


def spoil(folder, name, **changes):
    path = folder / name
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("change", "cause", "way_out"),
    [
        (lambda folder: (folder / "chat_template.jinja").unlink(), "no chat template", "instruction-tuned"),
        (lambda folder: spoil(folder, "config.json", model_type="own", auto_map={}), "needs custom code", "--endpoint"),
        (lambda folder: spoil(folder, "config.json", model_type="later"), "support later models", "Upgrade"),
        (lambda folder: spoil(folder, "config.json", model_type="gpt2"), "not a vision-language", "takes small"),
    ],
)
@pytest.mark.parametrize("command", [("caption", "raw_videos"), ("run",), ("doctor",)])
def test_a_model_that_cannot_be_run_is_refused_with_the_way_out(fresh, command, change, cause, way_out):
    change(save_narrator(fresh / "tiny", "qwen3_5"))
    result = fresh.pipeline(*command, "--model", "tiny")
    assert (result.status, cause in result.err, way_out in result.err) == (1, True, True), result.err
    assert "probing" not in result.err


def test_a_model_that_cannot_be_downloaded_is_refused_before_any_video_is_read(fresh, monkeypatch):
    def unreachable(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    monkeypatch.setattr("huggingface_hub.snapshot_download", unreachable)
    result = fresh.pipeline("caption", "raw_videos", "--model", "large")
    assert (result.status, "hf download Qwen/Qwen3.5-9B --revision c2" in result.err) == (1, True)
    assert not (fresh / "captions").exists()


def test_doctor_captions_a_clip_and_estimates_then_go_by_its_rate(fresh, narrator, monkeypatch, without_java):
    def write(_, conversations, __):
        clock.append(clock[-1] + 600 * len(conversations))
        return [[Completion("A ball. It")] for _ in conversations]

    clock, flags = [0], ("--model", narrator, *BRIEF, UNCHECKED)
    monkeypatch.setenv("XDG_CACHE_HOME", str(fresh / "cache"))
    assert "That is a guess" in fresh.pipeline("caption", "raw_videos", *flags, "--dry-run").out
    monkeypatch.setattr(LocalModel, "generate", write)
    for module in ("computing", "executors", "worker"):
        monkeypatch.setattr(f"videoprose.pipeline.engine.{module}.time", SimpleNamespace(monotonic=lambda: clock[-1]))
    result = fresh.pipeline("doctor", *flags)
    found = {line[:10].strip(): line[10:] for line in result.out.splitlines()}
    assert list(found) == ["Device", "Memory", "Decoders", "Java", "Extras", "On disk", "Model", "Caption", "Rate"]
    assert "served" in found["Extras"].partition("; not installed: ")[0]
    assert found["Extras"].lstrip().startswith("installed: ")
    assert (result.status, found["Java"][:7], found["Caption"][:9]) == (0, "missing", "A ball. (")
    assert ("(small)" in found["On disk"], found["Rate"][:18]) == (True, "600.00 s a segment")
    assert "about 2.0 hours" in fresh.pipeline("caption", "raw_videos", *flags, "--dry-run").out
    monkeypatch.setattr(LocalModel, "generate", lambda *_: [[Completion()]])
    assert fresh.pipeline("doctor", *flags).status == 1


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
    monkeypatch.setattr(PromptEncoder, "decode", lambda *_: "Two men sit.\nBoth wear hats")
    command = ("caption", "raw_videos/v00.mp4", "--model", narrator, *BRIEF)
    assert fresh.pipeline(*command).out == "v00: Two men sit.\n"
    assert fresh.pipeline(*command, "--set", "pretrained.prompt=List.").out == "v00: Two men sit.\nBoth wear hats…\n"


def test_a_runs_scores_are_of_its_own_prompt_after_another_has_been_tried(fresh, narrator, monkeypatch, without_java):
    def scores(prompt):
        monkeypatch.setattr(LocalModel, "generate", lambda _, shown, __: [[Completion(prompt)] for _ in shown])
        flags = ("--model", narrator, *BRIEF[2:], "--set", "train.epochs=0", "--set", f"pretrained.prompt={prompt}")
        assert fresh.pipeline("run", *flags).status == 0
        assert fresh.captions()["v09"][0]["sentence"] == prompt
        return json.loads((fresh / "artifacts/06_evaluate/metrics.json").read_text())["scores"]

    assert scores("A red wall fills the view.") != scores("A dog.") != scores("A red wall fills the view.")
    assert len(list((fresh / "artifacts/05_captions/runs").iterdir())) == 2
