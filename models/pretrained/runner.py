"""Any decoder-only model of transformers, run on batches of prompts. This is the device's share of the work."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from videoprose.models.pretrained.kv_cache import prefill
from videoprose.models.pretrained.model import Completion, Sampling
from videoprose.models.pretrained.prompt_encoder import ModelInputs, PromptEncoder, Tokens
from videoprose.models.pretrained.vision_encoder import CachedVisionEncoder

TOP_K = 64  # a token is drawn from among this many of the likeliest


def shapes_of(prompt: ModelInputs) -> tuple[object, ...]:
    """Return the shapes that prompts must have in common to share a batch."""
    return tuple((name, () if _is_by_token(prompt, name) else each.shape[1:]) for name, each in prompt.items())


def _is_by_token(prompt: ModelInputs, name: str) -> bool:
    return prompt[name].shape[:2] == prompt["input_ids"].shape and not prompt[name].is_floating_point()


@dataclass
class _Draft:
    temperature: float
    tokens: Tokens = ()
    log_probabilities: list[float] = field(default_factory=list)
    is_finished: bool = False


class ModelRunner:
    def __init__(self, module: Any, prompt_encoder: PromptEncoder) -> None:
        self.module, self.prompt_encoder = module, prompt_encoder
        self._ends = {prompt_encoder.end, *np.ravel(module.generation_config.eos_token_id or []).tolist()}

    @contextmanager
    def caching_tokens_in(self, folder: Path | None) -> Iterator[None]:
        """Cache the vision encoder's output in this folder during a `with` block, if the model supports that."""
        tower = getattr(self.module.base_model, "get_image_features", None)
        if folder is None or not isinstance(tower, CachedVisionEncoder):
            yield
            return
        usual, tower.folder = tower.folder, folder
        try:
            yield
        finally:
            tower.folder = usual

    @torch.no_grad()
    def generate(self, prompts: Sequence[ModelInputs], sampling: Sampling) -> list[list[Completion]]:
        """Decode an answer at each temperature. A prompt has the same random draws in any batch."""
        drafts = [list(map(_Draft, sampling.temperatures)) for _ in prompts]
        logits, branches = prefill(self.module, self._joined(prompts), forks=len(sampling.temperatures) > 1)
        random = np.random.default_rng(0)
        rows: dict[tuple[int, Tokens], int] = {(number, ()): number for number in range(len(prompts))}
        for length in range(1, sampling.max_tokens + 1):
            likeliest = logits.log_softmax(1, dtype=torch.float32).topk(min(TOP_K, logits.shape[1]))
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
            logits = branches.grow(list(parents.values()), [tokens[-1:] for _, tokens in parents])
        return [list(map(self._answer, some)) for some in drafts]

    def likelihoods(self, prompts: Sequence[ModelInputs], answers: Sequence[Sequence[Tokens]]) -> list[Tensor]:
        """Return the log-likelihood of each answer to each prompt, with a gradient where the module has adapters."""
        owners = [number for number, some in enumerate(answers) for _ in some]
        every = [each for some in answers for each in some]
        first, branches = prefill(self.module, self._joined(prompts), forks=len(every) > len(prompts))
        logits = first[owners]
        if any(each[1:] for each in every):  # yes and no need no further pass
            later = zip(logits, branches.grow(owners, every).split(list(map(len, every))), strict=True)
            logits = torch.cat([part for opening, rest in later for part in (opening[None], rest[:-1])])
        tokens = torch.tensor([token for each in every for token in each], device=logits.device)
        scores = -cross_entropy(logits.float(), tokens, reduction="none")
        totals = torch.stack([each.sum() for each in scores.split(list(map(len, every)))])
        return list(totals.split(list(map(len, answers))))

    def _is_finished(self, tokens: Tokens, sampling: Sampling) -> bool:
        return tokens[-1] in self._ends or bool(
            sampling.should_stop and sampling.should_stop(self.prompt_encoder.decode(tokens))
        )

    def _answer(self, draft: _Draft) -> Completion:
        words = draft.tokens[:-1] if draft.tokens[-1] in self._ends else draft.tokens
        return Completion(self.prompt_encoder.decode(words), tuple(draft.log_probabilities), draft.is_finished)

    def _joined(self, prompts: Sequence[ModelInputs]) -> ModelInputs:
        """Join prompts into a batch, padded on the left so that they end together."""
        batch = {}
        for name in prompts[0]:
            parts = [prompt[name].to(self.module.device) for prompt in prompts]
            if _is_by_token(prompts[0], name):
                padding = self.prompt_encoder.padding if name == "input_ids" else 0
                batch[name] = pad_sequence([each[0] for each in parts], True, padding, padding_side="left")
            else:
                batch[name] = torch.cat(parts)
        return batch
