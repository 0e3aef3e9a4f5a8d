"""From a segment's tokens to its sentence: sample several, and rank them by how far the others agree."""

import math
from collections.abc import Sequence
from itertools import islice

import torch

from videoprose.models.pretrained.consensus import Rarity, agreements
from videoprose.models.pretrained.language import Answer, LanguageModel, Tokens
from videoprose.models.pretrained.prose import Choice, as_sentence, main_clause, whole_answer
from videoprose.models.pretrained.token_files import Shown
from videoprose.models.settings import PICTURE_PROMPT, PretrainedSettings

CANDIDATE_TEMPERATURE = 0.6  # candidates must read well; the voters, at 1, need only be typical
# The answer is begun for it. Or it takes one man in four frames for four men, or describes the grid.
LEAD_IN = "Four frames of a video of"
ANSWERS_AT_ONCE = {"cpu": 384, "cuda": 4096}


class Writer:
    def __init__(self, model: LanguageModel, settings: PretrainedSettings, samples: int, rarity: Rarity | None) -> None:
        """`rarity` is of the captions that it was tuned on. Without any, it is chatty and must be cut short."""
        self._model, self._max_tokens, self._tuned = model, settings.max_tokens, rarity is not None
        self._is_ours = settings.prompt == PICTURE_PROMPT and not self._tuned  # a user's own prompt does as it says
        is_grid = settings.frames_per_event == settings.frames_per_picture == 4
        self._lead_in = model.embed(model.encode(LEAD_IN) if self._is_ours and is_grid else ())
        self._rarity = rarity or Rarity.unknown()
        self._candidates = max(1, samples // 3)
        self._temperatures = [0.0] + [CANDIDATE_TEMPERATURE] * (self._candidates - 1)
        self._temperatures += [1.0] * (samples - self._candidates)

    def write(self, segments: Sequence[Shown]) -> list[list[Choice]]:
        """For each segment, its candidates with the best first. There are none if the model says nothing."""
        size = max(1, ANSWERS_AT_ONCE[self._model.device.type] // len(self._temperatures))
        trunks = (torch.cat([self._model.trunk(each), self._lead_in]) for each in segments)
        ranked: list[list[Choice]] = []
        while batch := list(islice(trunks, size)):
            ranked += map(self._rank, self._model.sample(batch, self._temperatures, self._max_tokens, self._is_whole))
        return ranked

    def _is_whole(self, tokens: Tokens) -> bool:
        return self._is_ours and bool(main_clause(self._model.decode(tokens))[1])

    def _sentence(self, answer: Answer) -> str:
        text = self._model.decode(answer.tokens)
        if self._tuned:
            return as_sentence(text)
        return main_clause(text)[0] if self._is_ours else whole_answer(text, answer.finished)

    def _rank(self, answers: list[Answer]) -> list[Choice]:
        candidates, voters = answers[: self._candidates], answers[self._candidates :]
        candidates = [each for each in candidates if each.finished] or candidates
        texts = [text for text in dict.fromkeys(map(self._sentence, candidates)) if text]
        if not voters:
            return [Choice(text, math.exp(answers[0].log_likelihood / len(answers[0].tokens))) for text in texts]
        scores = agreements(texts, list(map(self._sentence, voters)), self._rarity)
        return sorted(map(Choice, texts, scores), key=lambda choice: -choice.confidence)
