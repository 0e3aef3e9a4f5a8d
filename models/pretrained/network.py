"""Any decoder-only model of transformers, run on batches of prompts. This is the device's share of the work.

A prompt is read once, pictures and all. Its answers then branch from its cache, as the beams of a search do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pad_sequence

from videoprose.models.pretrained.model import Answer, Sampling
from videoprose.models.pretrained.prompts import Prompt, Prompter, Tokens

CHOICES = 64  # a token is drawn from among this many of the likeliest
# Not cuDNN's, which makes a new plan for every new shape. Each token of an answer brings one.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def shapes_of(prompt: Prompt) -> tuple[object, ...]:
    """Prompts can share a batch where these are the same."""
    return tuple((name, () if _is_by_token(prompt, name) else each.shape[1:]) for name, each in prompt.items())


def _is_by_token(prompt: Prompt, name: str) -> bool:
    return prompt[name].shape[:2] == prompt["input_ids"].shape and not prompt[name].is_floating_point()


@dataclass
class _Draft:
    temperature: float
    tokens: Tokens = ()
    log_probabilities: list[float] = field(default_factory=list)
    is_finished: bool = False


class Network:
    def __init__(self, module: Any, prompter: Prompter) -> None:
        self.module, self.prompter = module, prompter
        self._ends = {prompter.end, *np.ravel(module.generation_config.eos_token_id or []).tolist()}

    @torch.no_grad()
    def write(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[list[Answer]]:
        """Each prompt has the same random draws, so that its neighbours in the batch change nothing."""
        drafts = [list(map(_Draft, sampling.temperatures)) for _ in prompts]
        branches, random = _Branches(self.module, self._joined(prompts)), np.random.default_rng(0)
        rows: dict[tuple[int, Tokens], int] = {(number, ()): number for number in range(len(prompts))}
        logits = branches.first_logits
        for length in range(1, sampling.max_tokens + 1):
            likeliest = logits.log_softmax(1, dtype=torch.float32).topk(min(CHOICES, logits.shape[1]))
            scores, choices = (each.cpu().numpy() for each in likeliest)
            noises, parents = random.gumbel(size=(len(sampling.temperatures), scores.shape[1])), {}
            for number, some in enumerate(drafts):
                for draft, noise in zip(some, noises, strict=True):
                    if not draft.is_finished:
                        row = rows[number, draft.tokens]
                        choice = np.argmax(scores[row] + draft.temperature * noise)  # the Gumbel-max way to draw
                        draft.tokens += (int(choices[row, choice]),)
                        draft.log_probabilities.append(float(scores[row, choice]))
                        draft.is_finished = self._is_finished(draft.tokens, sampling)
                        if not draft.is_finished:
                            parents[number, draft.tokens] = row  # drafts that have agreed so far share a row
            if not parents or length == sampling.max_tokens:
                break
            rows = {draft: row for row, draft in enumerate(parents)}
            logits = branches.grow(list(parents.values()), torch.tensor([tokens[-1:] for _, tokens in parents]))[:, 0]
        return [list(map(self._answer, some)) for some in drafts]

    def likelihoods(self, prompts: Sequence[Prompt], answers: Sequence[Sequence[Tokens]]) -> list[Tensor]:
        """The log-likelihood of each answer to each prompt, with a gradient where the module has adapters."""
        owners = [number for number, some in enumerate(answers) for _ in some]
        every = [torch.tensor(each, dtype=torch.long) for some in answers for each in some]
        tokens = pad_sequence(every, batch_first=True, padding_value=self.prompter.padding)
        branches = _Branches(self.module, self._joined(prompts))
        logits = torch.cat([branches.first_logits[owners, None], branches.finish(owners, tokens)[:, :-1]], 1)
        scores = logits.log_softmax(2, dtype=torch.float32).gather(2, tokens.to(logits.device)[..., None])[..., 0]
        totals = torch.stack([row[: len(each)].sum() for row, each in zip(scores, every, strict=True)])
        return list(totals.split(list(map(len, answers))))

    def _is_finished(self, tokens: Tokens, sampling: Sampling) -> bool:
        return tokens[-1] in self._ends or bool(sampling.is_enough and sampling.is_enough(self.prompter.decode(tokens)))

    def _answer(self, draft: _Draft) -> Answer:
        words = draft.tokens[:-1] if draft.tokens[-1] in self._ends else draft.tokens
        return Answer(self.prompter.decode(words), tuple(draft.log_probabilities), draft.is_finished)

    def _joined(self, prompts: Sequence[Prompt]) -> Prompt:
        """Padded on the left, so that they end together."""
        batch = {}
        for name in prompts[0]:
            parts = [prompt[name].to(self.module.device) for prompt in prompts]
            if _is_by_token(prompts[0], name):
                padding = self.prompter.padding if name == "input_ids" else 0
                batch[name] = pad_sequence([each[0] for each in parts], True, padding, padding_side="left")
            else:
                batch[name] = torch.cat(parts)
        return batch


class _Branches:
    """Rows of tokens that the model has read. At first they are the prompts."""

    def __init__(self, module: Any, batch: Prompt) -> None:
        self._module, self._mask = module, batch["attention_mask"]
        # `generate` knows how each architecture looks at pictures and numbers its positions. The loop is ours.
        tokens, prepared = module.generate(
            **batch,
            custom_generate=lambda _, input_ids, **prepared: (input_ids, prepared),
            **{"do_sample": False, "num_beams": 1, "max_new_tokens": 1},
            **{"use_cache": True, "cache_implementation": "dynamic"},
        )
        for ours in ("logits_processor", "stopping_criteria", "generation_config"):
            del prepared[ours]
        inputs = module.prepare_inputs_for_generation(tokens, is_first_iteration=True, **prepared)
        self.first_logits = self._run(**inputs)[:, -1]
        self._cache = prepared["cache"]
        self._last_positions = prepared["position_ids"][..., -1:]  # [rows, 1], behind an axis for time and space

    def grow(self, parents: Sequence[int], tokens: Tensor) -> Tensor:
        """Each new row is a parent's with these tokens after it. Returns the logits that follow each token."""
        tokens, rows = tokens.to(self._mask.device), torch.tensor(parents, device=self._mask.device)
        if list(parents) != list(range(len(self._mask))):
            self._cache.reorder_cache(rows)
        self._mask = torch.cat([self._mask[rows], torch.ones_like(tokens)], 1)
        positions = self._last_positions[..., rows, :] + torch.arange(1, 1 + tokens.shape[1], device=rows.device)
        self._last_positions = positions[..., -1:]
        return self._run(
            input_ids=tokens, attention_mask=self._mask, position_ids=positions, cache=self._cache, use_cache=True
        )

    def finish(self, parents: Sequence[int], tokens: Tensor) -> Tensor:
        """`grow` for the last time. A recurrent layer's new state would overwrite the one that its gradient needs."""
        self._cache.update_recurrent_state = lambda state, *_, **__: state
        return self.grow(parents, tokens)

    def _run(self, **inputs: Any) -> Tensor:
        with sdpa_kernel(_ATTENTION_KERNELS):
            logits: Tensor = self._module(**inputs).logits
        return logits
