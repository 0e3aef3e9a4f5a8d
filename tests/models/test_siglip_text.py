"""SigLIP's text tower in NumPy, against transformers'."""

import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.archives import save_siglip

from videoprose.common.hub import model_folder
from videoprose.models.siglip_text import SiglipTextEncoder, is_supported
from videoprose.models.text_video import TextEncoder
from videoprose.pipeline.search import DEFAULT_MODEL

TEXTS = ["Red", "a green, BLUE wall!", "", "犬 </s> é", "very " * 100]


@pytest.mark.parametrize("model", ["toy", pytest.param("default", marks=pytest.mark.slow)])
def test_it_gives_the_vectors_that_transformers_does(model, tmp_path):
    folder = save_siglip(tmp_path) if model == "toy" else model_folder(DEFAULT_MODEL, "grounding.model")
    assert is_supported(folder)
    assert SiglipTextEncoder(folder)(TEXTS) == pytest.approx(TextEncoder(folder)(TEXTS), abs=1e-5)


def test_other_weights_are_left_to_transformers(tmp_path):
    path = save_siglip(tmp_path) / "model.safetensors"
    weights = load_file(path)
    for changed in (
        {name: each.astype(np.float16) for name, each in weights.items()},
        {name: each for name, each in weights.items() if "fc1" not in name},
    ):
        save_file(changed, path)
        assert not is_supported(tmp_path)
    path.write_bytes(b"damaged")
    assert not is_supported(tmp_path)


def test_a_query_is_embedded_without_torch(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from videoprose.pipeline.search.model import embed_text; "
    subprocess.run(
        [sys.executable, "-P", "-c", f"{script}embed_text(sys.argv[1], 'red')", save_siglip(tmp_path)], check=True
    )
