"""SigLIP's text tower in NumPy. For one query, importing torch and transformers takes far longer than the model."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

from videoprose.common.arrays import Vectors
from videoprose.common.errors import UserError
from videoprose.common.files import read_json

Floats = NDArray[np.float32]
WEIGHTS, TOKENIZER = "model.safetensors", "tokenizer.json"
PREFIX = "text_model."
TENSORS_PER_LAYER, OTHER_TENSORS = 16, 6
# What a config.json may leave out, as transformers' SiglipTextConfig has it.
DEFAULTS: dict[str, Any] = {
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "max_position_embeddings": 64,
    "layer_norm_eps": 1e-6,
    "hidden_act": "gelu_pytorch_tanh",
}


def is_supported(folder: Path) -> bool:
    """Tell whether a folder holds a whole SigLIP in float32, in the files that `SiglipTextEncoder` reads."""
    try:
        config = read_json(folder / "config.json")
        with safe_open(folder / WEIGHTS, "numpy") as weights:
            names = [name for name in weights.keys() if name.startswith(PREFIX)]  # noqa: SIM118
            dtypes = [weights.get_slice(name).get_dtype() for name in names]
        has_tokenizer = (folder / TOKENIZER).is_file() and _pad_token(folder) is not None
    except (UserError, OSError, SafetensorError):
        return False
    text_config = DEFAULTS | config.get("text_config", {})
    is_usual = config.get("model_type") == "siglip" and text_config["hidden_act"] == DEFAULTS["hidden_act"]
    tensors = TENSORS_PER_LAYER * text_config["num_hidden_layers"] + OTHER_TENSORS
    return is_usual and has_tokenizer and dtypes == ["F32"] * tensors


class SiglipTextEncoder:
    """Gives what `text_video.TextEncoder` does."""

    def __init__(self, folder: Path) -> None:
        self._config = DEFAULTS | read_json(folder / "config.json").get("text_config", {})
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        length, pad_token = self._config["max_position_embeddings"], _pad_token(folder)
        assert pad_token
        self._tokenizer.enable_truncation(length)
        self._tokenizer.enable_padding(length=length, pad_id=self._tokenizer.token_to_id(pad_token))
        with safe_open(folder / WEIGHTS, "numpy") as file:
            names = [name for name in file.keys() if name.startswith(PREFIX)]  # noqa: SIM118
            self._weights: dict[str, Floats] = {name.removeprefix(PREFIX): file.get_tensor(name) for name in names}

    def __call__(self, texts: Sequence[str]) -> Vectors:
        return np.stack([self._embed(text) for text in texts])

    def _embed(self, text: str) -> Floats:
        tokens = self._tokenizer.encode(text.lower()).ids
        states = self._weights["embeddings.token_embedding.weight"][tokens]  # [tokens, width]
        states = states + self._weights["embeddings.position_embedding.weight"]
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layers.{number}"
            states = states + self._attention(f"{layer}.self_attn", self._norm(f"{layer}.layer_norm1", states))
            hidden = _gelu(self._linear(f"{layer}.mlp.fc1", self._norm(f"{layer}.layer_norm2", states)))
            states = states + self._linear(f"{layer}.mlp.fc2", hidden)
        vector = self._linear("head", self._norm("final_layer_norm", states[-1]))
        return vector / np.linalg.norm(vector)

    def _attention(self, name: str, states: Floats) -> Floats:
        """Apply self-attention. Every token attends to all the others, padding included, as in SigLIP's training."""
        by_head = (len(states), self._config["num_attention_heads"], -1)
        queries, keys, values = (
            self._linear(f"{name}.{kind}_proj", states).reshape(by_head).swapaxes(0, 1) for kind in "qkv"
        )  # [heads, tokens, head width]
        scores = queries @ keys.swapaxes(1, 2) / math.sqrt(queries.shape[2])
        weights = np.exp(scores - scores.max(2, keepdims=True))
        attended = weights / weights.sum(2, keepdims=True) @ values
        return self._linear(f"{name}.out_proj", attended.swapaxes(0, 1).reshape(states.shape))

    def _linear(self, name: str, inputs: Floats) -> Floats:
        return inputs @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _norm(self, name: str, states: Floats) -> Floats:
        deviation = np.sqrt(states.var(-1, keepdims=True) + self._config["layer_norm_eps"])
        normalised: Floats = (states - states.mean(-1, keepdims=True)) / deviation
        return normalised * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]


def _gelu(inputs: Floats) -> Floats:
    cubes = inputs * inputs * inputs  # NumPy's power is many times slower
    return 0.5 * inputs * (1 + np.tanh(math.sqrt(2 / math.pi) * (inputs + 0.044715 * cubes)))


def _pad_token(folder: Path) -> str | None:
    token = read_json(folder / "tokenizer_config.json").get("pad_token")
    return token if isinstance(token, str) else None
