from contextlib import closing

import h5py
import numpy as np
import pytest
import torch
from support.backbones import TINY_TIMM, save_timm
from support.narrators import FAMILIES, save_narrator

from videoprose.extract.backbones import load_backbone
from videoprose.extract.inference import GpuRunner

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


def assert_same_rows(files, others):
    for paths in zip(sorted(files), sorted(others), strict=True):
        ours, theirs = (h5py.File(path)["rows"][:].astype(float) for path in paths)
        assert np.linalg.norm(ours - theirs) < 0.05 * np.linalg.norm(ours)


@pytest.mark.parametrize("model", ["sfg", "sgn"])
def test_a_bundle_trained_on_a_gpu_captions_on_a_cpu(fresh, model):
    (fresh / "glove.txt").write_text("red 1 0\nblue 0 1\n")
    vectors = ("--set", "train.word_vectors=glove.txt")
    assert fresh.pipeline("run", "--to", "captions", "--model", model, "--set", "device=cuda", *vectors).status == 0
    result = fresh.pipeline("caption", "raw_videos", "--model", "artifacts/04_train/model", "--set", "device=cpu")
    assert (result.status, len(result.out.splitlines())) == (0, 12)


@pytest.mark.parametrize(("family", "processes"), [*((each, 1) for each in FAMILIES), ("smolvlm", 2)])
def test_adapters_trained_on_gpus_caption_on_a_cpu(fresh, tmp_path, family, processes):
    if torch.cuda.device_count() < processes:
        pytest.skip("there are too few GPUs")
    settings = (
        f"pretrained.model={save_narrator(tmp_path / 'tiny', family)}",
        "device=cuda",
        "pretrained.samples=9",
        f"train.processes={processes}",
    )
    assert (
        fresh.pipeline("run", "--to", "captions", "--model", "vlm", *(f"--set={each}" for each in settings)).status == 0
    )
    result = fresh.pipeline(
        "caption", "raw_videos/v00.mp4", "--model", "artifacts/04_train/model", "--set", "device=cpu"
    )
    assert (result.status, len(result.out.splitlines())) == (0, 1)


def test_half_precision_rows_agree_with_the_cpu(fresh):
    for device in ("cpu", "cuda"):
        assert fresh.pipeline("run", "--to", "features", "--out", device, "--set", f"device={device}").status == 0
    assert_same_rows(fresh.feature_files("cpu"), fresh.feature_files("cuda"))


def test_ray_feeds_the_gpu_from_cpu_workers(fresh):
    for executor in ("local", "ray"):
        flags = ("--out", executor, "--executor", executor, "--set", "device=cuda")
        assert fresh.pipeline("run", "--to", "features", *flags).status == 0
    assert_same_rows(fresh.feature_files("local"), fresh.feature_files("ray"))


def test_batches_shrink_to_the_memory_that_is_left(tmp_path):
    backbone = load_backbone("appearance", TINY_TIMM, save_timm(tmp_path / "a.safetensors"))
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + (256 << 20)
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties().total_memory)
    try:
        with closing(GpuRunner({"appearance": backbone}, torch.device("cuda"), torch.float16)) as runner:
            rows = runner.submit("appearance", np.zeros((512, 1, 256, 456, 3), np.uint8)).result()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert len(rows) == 512
    assert runner.batcher.capacity < 512


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("executor", ["local", "ray"])
def test_in_float32_a_gpu_that_workers_feed_writes_what_a_cpu_does(fresh, family, executor):
    command = ("caption", "raw_videos", "--config", "pipeline.yaml", "--model", save_narrator(fresh / "tiny", family))
    exact = ("--set=pretrained.precision=float32", "--set=pretrained.max_tokens=4", "--executor", executor)
    exact += ("--set=pretrained.samples=9",)  # a toy's one answer may have no words
    cpu, gpu = (fresh.pipeline(*command, *exact, "--out", each, f"--set=device={each}").out for each in ("cpu", "cuda"))
    assert len(set(cpu.splitlines()) & set(gpu.splitlines())) >= 9
