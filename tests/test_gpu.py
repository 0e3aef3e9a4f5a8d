import h5py
import numpy as np
import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.mark.parametrize("model", ["sfg", "sgn"])
def test_a_bundle_trained_on_a_gpu_captions_on_a_cpu(fresh, model):
    (fresh / "glove.txt").write_text("red 1 0\nblue 0 1\n")
    vectors = ("--set", "train.word_vectors=glove.txt")
    assert fresh.pipeline("run", "--to", "captions", "--model", model, "--set", "device=cuda", *vectors).status == 0
    result = fresh.pipeline("caption", "raw_videos", "--model", "artifacts/04_train/model", "--set", "device=cpu")
    assert (result.status, len(result.out.splitlines())) == (0, 12)


def test_half_precision_rows_agree_with_the_cpu(fresh):
    for device in ("cpu", "cuda"):
        assert fresh.pipeline("run", "--to", "features", "--out", device, "--set", f"device={device}").status == 0
    for paths in zip(sorted(fresh.feature_files("cpu")), sorted(fresh.feature_files("cuda")), strict=True):
        ours, theirs = (h5py.File(path)["rows"][:].astype(float) for path in paths)
        assert np.linalg.norm(ours - theirs) < 0.03 * np.linalg.norm(ours)
