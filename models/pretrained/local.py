"""A model whose weights we run: prompts are prepared here, and answered by whichever process has the device."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import torch

from videoprose.common.errors import first_line
from videoprose.models.pretrained.batches import Batches, Request
from videoprose.models.pretrained.model import Answer, Conversation, Model, Sampling
from videoprose.models.pretrained.network import Network, shapes_of
from videoprose.models.pretrained.prompts import Prompter

# A batch's room is counted in answers, and reading a prompt takes as much as several.
PROMPT_COST = 4
ROOM_ON_A_CPU = 208
ROOM_PER_GIGABYTE = 16  # of a GPU's memory that the weights have left free
ANSWERS_PER_REQUEST = 32


class LocalModel(Model):
    def __init__(self, prompter: Prompter, submit: Callable[[str, Sequence[Request]], Future[list[Any]]]) -> None:
        """`submit` leads to the `batches_for` a network."""
        self._prompter, self._submit = prompter, submit

    def write(self, conversations: Sequence[Conversation], sampling: Sampling) -> list[list[Answer]]:
        answers, requests, count = {}, {}, len(sampling.temperatures)
        for number, conversation in enumerate(conversations):
            try:
                prompt = self._prompter.prompt(conversation)
            except ValueError as error:
                answers[number] = [Answer(problem=f"has frames that the model refuses ({first_line(error)})")] * count
            else:
                requests[number] = Request((sampling, shapes_of(prompt)), PROMPT_COST + count, (prompt, sampling))
        answers |= zip(requests, self._submit("write", list(requests.values())).result(), strict=True)
        return [answers[number] for number in range(len(conversations))]

    def score(self, conversations: Sequence[Conversation], answers: Sequence[Sequence[str]]) -> list[list[float]]:
        owners, requests = [], []
        for number, (conversation, some) in enumerate(zip(conversations, answers, strict=True)):
            prompt = self._prompter.prompt(conversation)
            for at in range(0, len(some), ANSWERS_PER_REQUEST):
                tokens = list(map(self._prompter.encode, some[at : at + ANSWERS_PER_REQUEST]))
                owners.append(number)
                requests.append(Request(shapes_of(prompt), PROMPT_COST + len(tokens), (prompt, tokens)))
        scores: list[list[float]] = [[] for _ in conversations]
        for number, some_scores in zip(owners, self._submit("score", requests).result(), strict=True):
            scores[number] += some_scores
        return scores


def batches_for(network: Network) -> Batches:
    """Sized by the device that it is on."""
    device = network.module.device
    free = torch.cuda.mem_get_info(device)[0] / 2**30 if device.type == "cuda" else None
    return Batches(partial(_run, network), ROOM_ON_A_CPU if free is None else math.ceil(ROOM_PER_GIGABYTE * free))


@torch.no_grad()
def _run(network: Network, requests: Sequence[Request]) -> Sequence[Any]:
    prompts, asked = zip(*(request.content for request in requests), strict=True)
    if isinstance(asked[0], Sampling):
        return network.write(prompts, asked[0])
    return [each.tolist() for each in network.likelihoods(prompts, asked)]
