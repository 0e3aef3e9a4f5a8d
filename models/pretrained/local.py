"""A model whose weights we run: prompts are prepared here, and answered by whichever process has the device."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from videoprose.common.batching import Batcher, Request
from videoprose.common.devices import free_gpu_memory
from videoprose.common.errors import UserError, first_line
from videoprose.models.pretrained.model import Completion, Conversation, Model, Sampling
from videoprose.models.pretrained.prompt_encoder import ModelInputs, PromptEncoder, Tokens
from videoprose.models.pretrained.runner import ModelRunner, shapes_of

# A batch's capacity is counted in answers, and reading a prompt takes as much as several.
PROMPT_COST = 4
CAPACITY_ON_A_CPU = 208
CAPACITY_PER_GIGABYTE = 16  # of a GPU's memory that the weights have left free
ANSWERS_PER_REQUEST = 32


class _BatchKey(NamedTuple):
    """What the requests of one batch have in common."""

    sampling: Sampling | None  # None where given answers are scored
    shapes: tuple[object, ...]
    vision_cache: Path | None


class LocalModel(Model):
    def __init__(
        self,
        prompt_encoder: PromptEncoder,
        submit: Callable[[Sequence[Request]], Future[list[Any]]],
        vision_cache: Path | None = None,
    ) -> None:
        """`submit` sends requests to the model's batcher. `vision_cache` is a folder for the frames' encodings."""
        self._prompt_encoder, self._submit, self._vision_cache = prompt_encoder, submit, vision_cache

    def generate(self, conversations: Sequence[Conversation], sampling: Sampling) -> list[list[Completion]]:
        answers, requests, count = {}, {}, len(sampling.temperatures)
        for number, conversation in enumerate(conversations):
            try:
                prompt = self._prompt_encoder.prompt(conversation)
            except ValueError as error:
                answers[number] = [
                    Completion(problem=f"has frames that the model refuses ({first_line(error)})")
                ] * count
            else:
                requests[number] = Request(self._batch_key(prompt, sampling), PROMPT_COST + count, (prompt, ()))
        answers |= zip(requests, self._submit(list(requests.values())).result(), strict=True)
        return [answers[number] for number in range(len(conversations))]

    def score(self, conversations: Sequence[Conversation], answers: Sequence[Sequence[str]]) -> list[list[float]]:
        owners, requests = [], []
        for number, (conversation, own_answers) in enumerate(zip(conversations, answers, strict=True)):
            prompt = self._prompt_encoder.prompt(conversation)
            for first in range(0, len(own_answers), ANSWERS_PER_REQUEST):
                tokens: list[Tokens] = list(
                    map(self._prompt_encoder.encode, own_answers[first : first + ANSWERS_PER_REQUEST])
                )
                owners.append(number)
                requests.append(Request(self._batch_key(prompt, None), PROMPT_COST + len(tokens), (prompt, tokens)))
        scores: list[list[float]] = [[] for _ in conversations]
        for number, some_scores in zip(owners, self._submit(requests).result(), strict=True):
            scores[number] += some_scores
        return scores

    def _batch_key(self, prompt: ModelInputs, sampling: Sampling | None) -> _BatchKey:
        return _BatchKey(sampling, shapes_of(prompt), self._vision_cache)


def batcher_for(runner: ModelRunner) -> Batcher:
    """Return a batcher that runs the runner, with a capacity that suits its device."""
    device, capacity = runner.module.device, CAPACITY_ON_A_CPU
    if device.type == "cuda":
        free_gpu_memory()  # or what loading and training have cached would count as used
        free_bytes, _ = torch.cuda.mem_get_info(device)
        capacity = math.ceil(CAPACITY_PER_GIGABYTE * free_bytes / 2**30)
    return Batcher(partial(_run, runner), capacity, _explained)


@torch.no_grad()
def _run(runner: ModelRunner, requests: Sequence[Request]) -> Sequence[Any]:
    kind = requests[0].kind
    assert isinstance(kind, _BatchKey)
    prompts, answers = zip(*(request.content for request in requests), strict=True)
    with runner.caching_tokens_in(kind.vision_cache):
        if kind.sampling:
            return runner.generate(prompts, kind.sampling)
        return [each.tolist() for each in runner.likelihoods(prompts, answers)]


def _explained(error: Exception, _: Request) -> Exception:
    """Add the way out to the errors that a model raises past its memory or its context length."""
    if not isinstance(error, RuntimeError | ValueError | IndexError):
        return error
    explained = UserError(
        f"The model failed on a segment: {first_line(error)}\nLower pretrained.visual_tokens, "
        "pretrained.frames_per_event or pretrained.samples, shorten pretrained.prompt, or choose a smaller --model."
    )
    explained.__cause__ = error
    return explained
