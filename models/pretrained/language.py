"""The language half of the model, run on trees of tokens.

A segment's prompt, pictures included, is a trunk, and its sentences branch from it and from each other: "A man sings"
and "A man cooks" share all but their last word. Each token is computed once and attends to its ancestors alone, so
the result is that of running every sentence apart. The trees of a batch lie end to end.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from videoprose.models.pretrained.loading import question
from videoprose.models.pretrained.prose import with_speech
from videoprose.models.pretrained.token_files import Shown

Tokens = tuple[int, ...]

# Not cuDNN's, which makes a new plan for every new shape. Hardly two trees have the same.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass
class Growth:
    """The tokens of one tree that a pass computes."""

    embeddings: Tensor  # [new, width]
    ancestry: Tensor  # [new, earlier + new]: whether a token is this one or its ancestor
    cache: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)  # earlier keys and values, by layer


def _tree_attention(
    layer: Any,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: None,
    scaling: float,
    trees: list[Growth],
    **__: Any,
) -> tuple[Tensor, None]:
    sizes, outputs = [len(tree.embeddings) for tree in trees], []
    dtype = torch.float32 if queries.is_cpu else queries.dtype  # a CPU's half-precision kernel is the slower
    parts = (each.to(dtype).split([*sizes, each.shape[2] - sum(sizes)], 2) for each in (queries, keys, values))
    *by_tree, (padding, *_) = zip(*parts, strict=True)
    with torch.autocast("cpu", enabled=False):
        for tree, (query, key, value) in zip(trees, by_tree, strict=True):
            if earlier := tree.cache.get(layer.layer_idx):
                key, value = torch.cat([earlier[0], key], 2), torch.cat([earlier[1], value], 2)
            tree.cache[layer.layer_idx] = key, value
            outputs.append(
                scaled_dot_product_attention(query, key, value, tree.ancestry, scale=scaling, enable_gqa=True)
            )
    return torch.cat([*outputs, padding], 2).transpose(1, 2).to(queries.dtype), None


def _padded(rows: Tensor) -> Tensor:
    """To one of a few lengths, at most a sixteenth longer: a CPU's kernels are compiled anew for each shape."""
    step = max(4, 2 ** len(rows).bit_length() // 32)
    return torch.cat([rows, rows.new_zeros(-len(rows) % step, *rows.shape[1:])])


transformers.AttentionInterface.register("videoprose_trees", _tree_attention)


class LanguageModel(nn.Module):
    def __init__(self, network: Any, processor: Any, prompt: str) -> None:
        super().__init__()
        self.text_model, self.lm_head = network.model.text_model, network.lm_head
        self.text_model.config._attn_implementation = "videoprose_trees"
        self._processor, self._prompt, self._picture_token = processor, prompt, network.config.image_token_id
        self._question = lru_cache(16)(self._tokenise_question)
        self.end: int = processor.tokenizer.convert_tokens_to_ids(processor.end_of_utterance_token)

    @property
    def device(self) -> torch.device:
        return torch.device(self.text_model.embed_tokens.weight.device)

    def encode(self, answer: str) -> Tokens:
        """What looks like one of the model's special tokens stays text."""
        return tuple(
            self._processor.tokenizer.encode(f" {answer}", add_special_tokens=False, split_special_tokens=True)
        )

    def decode(self, tokens: Tokens) -> str:
        return str(self._processor.tokenizer.decode(tokens, skip_special_tokens=True))

    def embed(self, tokens: Sequence[int] | Tensor) -> Tensor:
        embeddings: Tensor = self.text_model.embed_tokens(torch.as_tensor(tokens, dtype=torch.long, device=self.device))
        return embeddings

    def trunk(self, shown: Shown) -> Tensor:
        """The question's embeddings, with the tower's tokens in the pictures' places."""
        tokens = torch.tensor(self._question(len(shown.files), with_speech(self._prompt, shown.speech)))
        embeddings = self.embed(tokens)
        places = (tokens == self._picture_token).to(self.device)[:, None]
        return embeddings.masked_scatter(places, torch.from_numpy(shown.tokens()).to(embeddings))

    def _tokenise_question(self, pictures: int, prompt: str) -> list[int]:
        blanks = [np.zeros((64, 64, 3), np.uint8)] * pictures
        return list(question(self._processor, blanks, prompt)["input_ids"][0].tolist())

    def forward(self, trunks: Sequence[Tensor], answers: Sequence[Sequence[Tokens]]) -> list[Tensor]:
        """The log-likelihood of each answer to each trunk. An answer includes its end token."""
        trees, numberings = zip(*map(self._whole_tree, trunks, answers), strict=True)
        forks = [hidden[len(trunk) - 1 :] for hidden, trunk in zip(self._grow(trees), trunks, strict=True)]
        scores = self._logits(torch.cat(forks)).log_softmax(1, dtype=torch.float32)
        steps, first = [], 0  # for each token of each answer, the row that predicts it and the token itself
        for numbers, some in zip(numberings, answers, strict=True):
            steps += [[(first + numbers[each[:at]], token) for at, token in enumerate(each)] for each in some]
            first += len(numbers)
        rows, tokens = torch.tensor([step for answer in steps for step in answer], device=self.device).T
        likelihoods = [each.sum() for each in scores[rows, tokens].split(list(map(len, steps)))]
        return list(torch.stack(likelihoods).split(list(map(len, answers))))

    def _logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.lm_head(_padded(hidden))
        return logits[: len(hidden)]

    def _whole_tree(self, trunk: Tensor, answers: Sequence[Tokens]) -> tuple[Growth, dict[Tokens, int]]:
        """With a number for each beginning of an answer, counted from the trunk's last token."""
        beginnings = dict.fromkeys(answer[:length] for answer in answers for length in range(len(answer)))
        numbers = {beginning: number for number, beginning in enumerate(beginnings)}
        branches, fork = list(beginnings)[1:], len(trunk) - 1
        ancestry = np.tri(len(trunk) + len(branches), dtype=bool)
        for row, branch in enumerate(branches, len(trunk)):
            ancestry[row, :row] = ancestry[fork + numbers[branch[:-1]], :row]
        embeddings = torch.cat([trunk, self.embed([branch[-1] for branch in branches])])
        return Growth(embeddings, torch.from_numpy(ancestry).to(self.device)), numbers

    def _grow(self, trees: Sequence[Growth]) -> Sequence[Tensor]:
        """The new tokens' last hidden states, by tree."""
        with sdpa_kernel(_ATTENTION_KERNELS):
            hidden: Tensor = self.text_model(
                inputs_embeds=_padded(torch.cat([tree.embeddings for tree in trees]))[None],
                position_ids=_padded(torch.cat([tree.ancestry.sum(1) - 1 for tree in trees]))[None],
                use_cache=False,
                trees=trees,
            ).last_hidden_state[0]
        sizes = [len(tree.embeddings) for tree in trees]
        return hidden[: sum(sizes)].split(sizes)

    @torch.no_grad()
    def sample(
        self,
        trunks: Sequence[Tensor],
        temperatures: Sequence[float],
        max_tokens: int,
        is_whole: Callable[[Tokens], bool],
    ) -> list[list["Answer"]]:
        """For each trunk, an answer at each temperature. Its draws are seeded afresh, so the batch changes nothing."""
        growing = samplers = [_Sampler(trunk, temperatures) for trunk in trunks]
        for _ in range(max_tokens):
            hidden = self._grow([sampler.tree for sampler in growing])
            tips = [states[-len(sampler.tips) :] for states, sampler in zip(hidden, growing, strict=True)]
            for sampler, logits in zip(growing, self._logits(torch.cat(tips)).split(list(map(len, tips))), strict=True):
                sampler.advance(logits.float(), lambda tokens: tokens[-1] == self.end or is_whole(tokens), self.embed)
            if not (growing := [sampler for sampler in growing if sampler.tips]):
                break
        return [sampler.answers for sampler in samplers]


@dataclass
class Answer:
    temperature: float  # 0 takes the likeliest token each time
    tokens: Tokens = ()
    log_likelihood: float = 0.0  # at a temperature of 1
    finished: bool = False


class _Sampler:
    """One tree's answers, as they grow. Those that have agreed so far share a tip."""

    CHOICES = 64  # a token is drawn from among this many of the likeliest

    def __init__(self, trunk: Tensor, temperatures: Sequence[float]) -> None:
        self.answers = [Answer(temperature) for temperature in temperatures]
        self.tree = Growth(trunk, torch.ones(len(trunk), len(trunk), dtype=torch.bool, device=trunk.device).tril())
        self.tips: dict[Tokens, int] = {(): 0}
        self._random = np.random.default_rng(0)

    def advance(
        self, logits: Tensor, is_whole: Callable[[Tokens], bool], embed: Callable[[Sequence[int]], Tensor]
    ) -> None:
        """Add a token to each unfinished answer, given the logits at each tip."""
        scores, choices = (each.cpu().numpy() for each in logits.log_softmax(1).topk(self.CHOICES))
        noises = self._random.gumbel(size=(len(self.answers), self.CHOICES))
        parents: dict[Tokens, int] = {}
        for answer, noise in zip(self.answers, noises, strict=True):
            if not answer.finished:
                tip = self.tips[answer.tokens]
                choice = np.argmax(scores[tip] + answer.temperature * noise)  # the Gumbel-max way to draw
                answer.tokens += (int(choices[tip, choice]),)
                answer.log_likelihood += float(scores[tip, choice])
                answer.finished = is_whole(answer.tokens)
                if not answer.finished:
                    parents[answer.tokens] = tip
        inherited = self.tree.ancestry[-len(self.tips) :][list(parents.values())]
        ancestry = torch.cat([inherited, torch.eye(len(parents), dtype=torch.bool, device=logits.device)], 1)
        self.tree = Growth(embed([tokens[-1] for tokens in parents]), ancestry, self.tree.cache)
        self.tips = {tokens: tip for tip, tokens in enumerate(parents)}
