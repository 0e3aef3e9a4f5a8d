"""Prompts are read once, pictures and all, and their answers branch from the model's cache."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pad_sequence
from transformers.cache_utils import DynamicLayer

from videoprose.models.pretrained.prompt_encoder import ModelInputs, Tokens

# Not cuDNN's, which makes a new plan for every new shape. Each token of an answer brings one.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

_Tip = tuple[int, int, NDArray[np.bool_]]  # a branch's prompt, its tokens after the prompt, and its last attention mask


def prefill(module: Any, batch: ModelInputs, forks: bool) -> tuple[Tensor, "Branches"]:
    """Run the model on the prompts. Return the logits after each, and the prompts as branches to grow answers from.

    `forks` says whether any prompt will have several answers.
    """
    # `generate` knows how each architecture encodes pictures and numbers its positions. This `custom_generate` makes it
    # return those prepared inputs without decoding anything, since the decoding loop is ours.
    plain = {"do_sample": False, "num_beams": 1, "use_cache": True, "cache_implementation": "dynamic"}
    tokens, prepared = module.generate(
        **batch, **plain, max_new_tokens=1, custom_generate=lambda _, input_ids, **prepared: (input_ids, prepared)
    )
    for ours in ("logits_processor", "stopping_criteria", "generation_config"):
        del prepared[ours]
    logits = _logits(module, **module.prepare_inputs_for_generation(tokens, is_first_iteration=True, **prepared))
    only_attends = all(type(layer) is DynamicLayer for layer in prepared["cache"].layers)
    kind = _Trees if forks and only_attends else _Rows
    return logits[:, -1], kind(module, prepared["cache"], batch["attention_mask"], prepared["position_ids"][..., -1:])


class Branches(ABC):
    """The answers that are being written, as sequences of tokens in the model's key-value cache."""

    def __init__(self, module: Any, cache: Any, mask: Tensor, last_positions: Tensor) -> None:
        """`last_positions` are [prompts, 1], or [axes, prompts, 1] where positions have axes for time and space."""
        self._module, self._cache, self._mask, self._last_positions = module, cache, mask, last_positions

    @abstractmethod
    def grow(self, parents: Sequence[int], tokens: Sequence[Tokens]) -> Tensor:
        """Replace the branches by these parents, each extended by its tokens. Return the logits after every token.

        After a call whose runs of tokens differ in length, the branches can't be grown again.
        """

    def _run(self, tokens: Tensor, mask: Tensor, positions: Tensor) -> Tensor:
        inputs = {"input_ids": tokens, "attention_mask": mask, "position_ids": positions}
        return _logits(self._module, **inputs, cache=self._cache, use_cache=True)


class _Rows(Branches):
    """A row of the batch for each branch, as in beam search. It suits any layer, and copies the cache at every fork."""

    def grow(self, parents: Sequence[int], tokens: Sequence[Tokens]) -> Tensor:
        device = self._mask.device
        rows, lengths = (torch.tensor(each, device=device) for each in (parents, list(map(len, tokens))))
        padded = pad_sequence(list(map(torch.tensor, tokens)), batch_first=True).to(device)
        if list(parents) != list(range(len(self._mask))):
            self._cache.reorder_cache(rows)
        if torch.is_grad_enabled():  # a recurrent layer's new state would overwrite the one that its gradient needs
            self._cache.update_recurrent_state = lambda state, *_, **__: state
        steps = torch.arange(1, 1 + padded.shape[1], device=device)
        positions = self._last_positions[..., rows, :] + steps
        self._mask = torch.cat([self._mask[rows], torch.ones_like(padded)], 1)
        self._last_positions = positions[..., -1:]
        return self._run(padded, self._mask, positions)[steps <= lengths[:, None]]


class _Trees(Branches):
    """Tree attention: a prompt's branches share its row, where a mask lets each token see only its ancestors."""

    def __init__(self, module: Any, cache: Any, mask: Tensor, last_positions: Tensor) -> None:
        super().__init__(module, cache, mask, last_positions)
        self._tips = [(prompt, 0, seen) for prompt, seen in enumerate(mask.bool().cpu().numpy())]

    def grow(self, parents: Sequence[int], tokens: Sequence[Tokens]) -> Tensor:
        tips = self._without_finished_prompts([self._tips[parent] for parent in parents])
        widths, places = Counter[int](), []
        for (prompt, _, _), some in zip(tips, tokens, strict=True):
            places.append(widths[prompt] + np.arange(len(some)))
            widths[prompt] += len(some)
        shape, known = (len(self._mask), max(widths.values())), len(tips[0][2])
        ids, steps = np.zeros((2, *shape), np.int64)
        sees = np.tile(np.eye(shape[1], known + shape[1], known, bool), (shape[0], 1, 1))  # padding sees itself
        self._tips = []
        for (prompt, length, seen), some, at in zip(tips, tokens, places, strict=True):
            ids[prompt, at], steps[prompt, at] = some, length + 1 + np.arange(len(some))
            sees[prompt, at, :known] = seen
            sees[prompt, at[:, None], known + at] = np.tri(len(some))
            self._tips.append((prompt, length + len(some), sees[prompt, at[-1]]))
        new, further, seeing = (torch.from_numpy(each).to(self._mask.device) for each in (ids, steps, sees))
        mask = torch.where(seeing, 0, -torch.inf).to(self._module.dtype)[:, None]
        rows = np.repeat([prompt for prompt, _, _ in tips], list(map(len, tokens)))
        return self._run(new, mask, self._last_positions + further)[rows.tolist(), np.concatenate(places).tolist()]

    def _without_finished_prompts(self, tips: list[_Tip]) -> list[_Tip]:
        """Drop the rows that no branch grows from, or the batch would cost in full until its longest answer ends."""
        live = sorted({prompt for prompt, _, _ in tips})
        if len(live) == len(self._mask):
            return tips
        rows = torch.tensor(live, device=self._mask.device)
        self._cache.reorder_cache(rows)
        self._mask, self._last_positions = self._mask[rows], self._last_positions[..., rows, :]
        return [(live.index(prompt), length, seen) for prompt, length, seen in tips]


def _logits(module: Any, **inputs: Any) -> Tensor:
    """Call the transformers model. Every forward pass goes through here."""
    with sdpa_kernel(_ATTENTION_KERNELS):
        logits: Tensor = module(**inputs).logits
    return logits
