"""`pipeline run --model vlm`, on a tiny network."""

import json
import shutil
import weakref
from types import SimpleNamespace

import pytest
import torch
import transformers
from support.narrators import FAMILIES, save_narrator
from support.projects import read_lines

from videoprose.models.bundle import Bundle
from videoprose.models.pretrained import lora_trainer
from videoprose.models.pretrained.runner import ModelRunner
from videoprose.models.settings import PretrainedSettings
from videoprose.models.tensor_files import load_tensors
from videoprose.pipeline.families import fine_tuning, fine_tuning_examples
from videoprose.pipeline.inputs.video import Video

MODEL = "artifacts/04_train/model"


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    settings = {
        "pretrained.model": save_narrator(tmp_path_factory.mktemp("narrator") / "tiny"),
        "pretrained.max_tokens": 8,
        "pretrained.samples": 6,
        "features.motion": "null",
        "train.epochs": 2,
        "train.batch_size": 5,
        "executor": "local",
    }
    return ("run", "--model", "vlm", *(f"--set={key}={value}" for key, value in settings.items()))


@pytest.fixture(scope="module")
def tuned_project(untouched_project, flags, tmp_path_factory):
    project = untouched_project.copy(tmp_path_factory.mktemp("tuned") / "project")
    result = project.pipeline(*flags, "--to", "captions")
    assert result.status == 0, result.err
    return project


@pytest.fixture
def tuned(tuned_project, tmp_path):
    return tuned_project.copy(tmp_path / "project")


@pytest.fixture
def examples(monkeypatch):
    """What training is given: each segment's video and times, with its sentences."""
    seen = {}

    def train_adapters(family, backend, given, corpus, folder):
        seen.update({(each.segment.video.id, each.segment.start, each.segment.end): each.sentences for each in given})
        raise KeyboardInterrupt

    monkeypatch.setattr(fine_tuning, "train_adapters", train_adapters)
    return seen


def last_adapters(project):
    tensors, _ = load_tensors(*(project / "artifacts/04_train").rglob("checkpoint.safetensors"))
    return torch.cat([each.ravel() for name, each in sorted(tensors.items()) if name.startswith("adapters/")])


def test_it_learns_keeps_its_best_epoch_and_its_bundle_captions_alike(tuned, flags):
    log = read_lines(tuned / "artifacts/04_train/log.jsonl")
    assert log[1]["loss"] < log[0]["loss"]
    states = tuned.status(*flags[1:])
    best = max(reversed(log), key=lambda epoch: epoch["validation_cider"])
    assert f"epoch {best['epoch']} of 2 kept" in states["train"]
    assert states["captions"].startswith("done")
    assert Bundle.read(tuned / MODEL).settings["revision"]
    again = tuned.pipeline("caption", "raw_videos/v10.mp4", "--model", MODEL)
    assert again.out == f"v10: {' '.join(each['sentence'] for each in tuned.captions()['v10'])}\n"


def test_killed_inside_an_epoch_it_ends_with_the_same_bits_and_never_looks_twice(tuned, flags, monkeypatch):
    unbroken, steps, step = last_adapters(tuned), [], lora_trainer.LoraTrainer._step

    def interrupted(self, number):
        steps.append(number)
        if len(steps) == 2:
            raise KeyboardInterrupt
        return step(self, number)

    monkeypatch.delattr(transformers.models.smolvlm.SmolVLMVisionTransformer, "forward")
    monkeypatch.setattr(lora_trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(lora_trainer.LoraTrainer, "_step", interrupted)
    assert tuned.pipeline(*flags, "--only", "train", "--force").status == 130
    assert tuned.pipeline(*flags, "--only", "train").status == 0
    assert steps[:4] == [0, 1, 1, 2]
    assert torch.equal(last_adapters(tuned), unbroken)


@pytest.mark.slow
def test_two_processes_train_as_one_does(tuned, flags):
    alone, log = last_adapters(tuned), read_lines(tuned / "artifacts/04_train/log.jsonl")
    result = tuned.pipeline(*flags, "--only", "train", "--force", "--set", "train.processes=2")
    assert result.status == 0, result.err
    losses = [epoch["loss"] for epoch in read_lines(tuned / "artifacts/04_train/log.jsonl")]
    assert losses == pytest.approx([epoch["loss"] for epoch in log], rel=0.01)
    assert 0 < (last_adapters(tuned) - alone).norm() < 0.05 * alone.norm()


def test_short_of_memory_it_takes_a_step_in_parts_and_learns_the_same(tuned, flags, monkeypatch):
    whole, sizes, room, likelihoods = last_adapters(tuned), [], 1, ModelRunner.likelihoods

    def cramped(network, prompts, answers):
        sizes.append(len(prompts))
        if len(prompts) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return likelihoods(network, prompts, answers)

    monkeypatch.setattr(ModelRunner, "likelihoods", cramped)
    assert tuned.pipeline(*flags, "--only", "train", "--force").status == 0
    assert (sizes[:2], set(sizes[2:])) == ([5, 2], {1})
    assert (last_adapters(tuned) - whole).norm() < 0.05 * whole.norm()
    room = 0
    assert "Lower pretrained.sentences_per_segment" in tuned.pipeline(*flags, "--only", "train", "--force").err


@pytest.mark.parametrize(("precision", "is_native"), [("auto", True), ("auto", False), ("bfloat16", False)])
def test_it_learns_alike_with_bfloat16_or_without(tuned, flags, monkeypatch, precision, is_native):
    capabilities = {**torch.cpu.get_capabilities(), "avx512_bf16": is_native}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    before = read_lines(tuned / "artifacts/04_train/log.jsonl")[0]["loss"]
    for tokens in tuned.root.glob("artifacts/02_features/.frames/tokens-*"):
        shutil.rmtree(tokens)
    assert tuned.pipeline(*flags, "--only", "train", "--force", f"--set=pretrained.precision={precision}").status == 0
    assert read_lines(tuned / "artifacts/04_train/log.jsonl")[0]["loss"] == pytest.approx(before, rel=0.03)


def test_training_needs_no_videos_however_small_the_frame_store_is(fresh, flags):
    flags = (*flags, "--set=cache.frame_gigabytes=0")
    assert fresh.pipeline(*flags, "--to", "features").status == 0
    shutil.rmtree(fresh / "raw_videos")
    assert fresh.pipeline(*flags, "--only", "train").status == 0


def test_a_lost_frame_is_decoded_again_and_the_model_stays(tuned, flags):
    lost = next((tuned / "artifacts/02_features").rglob("*.frame"))
    lost.unlink()
    result = tuned.pipeline(*flags, "--to", "train")
    assert (result.status, lost.exists(), "epoch 1:" in result.err) == (0, True, False)


@pytest.mark.slow
@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"smolvlm"}))
def test_any_architecture_learns_and_its_export_says_the_same_in_plain_transformers(fresh, flags, family):
    model = save_narrator(fresh / "tiny", family)
    settings = (f"pretrained.model={model}", "pretrained.samples=1", "train.learning_rate=0.02", "train.batch_size=2")
    result = fresh.pipeline(*flags, "--to", "captions", *(f"--set={each}" for each in settings))
    assert result.status == 0, result.err
    first, last = read_lines(fresh / "artifacts/04_train/log.jsonl")
    assert last["loss"] < 0.9 * first["loss"]
    assert fresh.pipeline("export").status == 0
    loader = transformers.AutoModelForImageTextToText
    base, (merged, report) = (
        loader.from_pretrained(model),
        loader.from_pretrained(fresh / "exported", output_loading_info=True),
    )
    assert not any(report.values())
    assert not torch.equal(*(torch.nn.utils.parameters_to_vector(each.parameters()) for each in (base, merged)))
    tuned_says, export_says = (
        fresh.pipeline(
            "caption",
            "raw_videos/v10.mp4",
            "--config",
            "pipeline.yaml",
            "--out",
            out,
            *more,
            "--set=features.motion=null",
            "--set=pretrained.max_tokens=8",
            "--set=pretrained.samples=1",
        ).out
        for out, more in (("a", ("--model", MODEL)), ("b", ("--model", "exported")))
    )
    assert tuned_says.lower()[:8] == export_says.lower()[:8] != ""


def test_timed_annotations_give_the_segments(fresh, flags, examples):
    timed = {f"v0{number}": {"timestamps": [[0, 1], [1, 1.4]], "sentences": ["Go.", "Stop."]} for number in range(3)}
    (fresh / "train.json").write_text(json.dumps(timed))
    fresh.pipeline(*flags, "--annotations", "train.json", "--to", "train")
    assert {key[1:]: said for key, said in examples.items() if key[0] == "v00"} == {
        (0, 1): ["Go."],
        (1, 1.4): ["Stop."],
    }


def test_single_sentences_make_each_clip_one_segment(fresh, flags, examples):
    (fresh / "captions.csv").write_text(
        "video,split,caption\nv00,train,a wall\nv00,train,it is red\nv01,train,a floor\n"
    )
    fresh.pipeline(*flags, "--to", "train", "--set", "pretrained.event_price=0.000001")
    assert examples[("v00", 0, 1.5)] == ["a wall", "it is red"]
    assert len(examples) == 2


def test_an_untimed_paragraph_is_spread_over_the_events_in_order(fresh, flags, examples):
    sentences = [f"Thing {number} moves." for number in range(5)]
    (fresh / "captions.csv").write_text(f"video,split,caption\nv00,train,{' '.join(sentences)}\n")
    fresh.pipeline(*flags, "--to", "train", "--set=pretrained.event_price=1e-9", "--set=pretrained.max_frames=12")
    assert 1 < len(examples) < 5
    assert [each for key in sorted(examples) for each in examples[key]] == sentences


def test_the_price_of_a_cut_is_set_so_that_events_match_sentences_in_number(monkeypatch):
    def cut(run, corpus, videos, settings):
        return {video.id: [None] * round(6 / settings.event_price) for video in videos}

    def price(**given):
        corpus = SimpleNamespace(split=lambda _: [video])
        return fine_tuning_examples.fit_segmentation(None, corpus, PretrainedSettings(**given)).event_price

    video = Video("v", captions=("One thing. Another.",))
    monkeypatch.setattr(fine_tuning_examples, "cut_into_events", cut)
    assert (price(), price(event_price=1.6)) == (3, 1.6)


def test_an_export_loads_in_plain_transformers_with_the_adapters_merged(tuned, flags):
    assert tuned.pipeline("export").status == 0
    base = Bundle.read(tuned / MODEL).settings["model"]
    before, after = (
        transformers.AutoModelForImageTextToText.from_pretrained(each).state_dict()
        for each in (base, tuned / "exported")
    )
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if "text_model" in name and name.endswith("_proj.weight")}
    assert not transformers.AutoProcessor.from_pretrained(tuned / "exported").image_processor.do_image_splitting
    assert "already exists" in tuned.pipeline("export").err


def test_only_adapters_are_exported(finished):
    result = finished.pipeline("export")
    assert (result.status, "no other program runs" in result.err, (finished / "exported").exists()) == (2, True, False)


def test_adapters_refuse_another_base_model(tuned):
    other = shutil.copytree(Bundle.read(tuned / MODEL).settings["model"], tuned / "other")
    command = ("caption", "raw_videos/v10.mp4", "--model", MODEL, "--set", "pretrained.model=other")
    assert tuned.pipeline(*command).status == 0
    (other / "generation_config.json").write_text("{}")
    assert "is not the model that these adapters were trained on" in tuned.pipeline(*command).err


def test_the_gpus_cache_is_emptied_once_the_trained_model_is_gone(fresh, flags, monkeypatch):
    def load_runner(*arguments, real=lora_trainer.load_runner, **options):
        runner = real(*arguments, **options)
        trained.append(weakref.ref(runner.module))
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
        return runner

    trained, alive_when_emptied = [], []
    monkeypatch.setattr(lora_trainer, "load_runner", load_runner)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: alive_when_emptied.append(trained[0]() is not None))
    assert fresh.pipeline(*flags, "--set=train.epochs=1", "--to", "train").status == 0
    assert alive_when_emptied[-1:] == [False]
