"""From a segment's frames to its sentence, with any model: write several, and rank them by how far the others agree.

Importing this loads no torch.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from videoprose.models.pretrained.base_model import takes_tiles
from videoprose.models.pretrained.consensus import Rarity, agreements
from videoprose.models.pretrained.model import Answer, Conversation, Model, Sampling
from videoprose.models.pretrained.pictures import Pixels
from videoprose.models.pretrained.prose import (
    Choice,
    as_sentence,
    first_sentence,
    main_clause,
    whole_answer,
    with_speech,
)
from videoprose.models.settings import PICTURE_PROMPT, PretrainedSettings

VIDEO_PROMPT = "Say what happens in this video, in one short sentence."  # in place of the default, for untiled frames
# The answer is begun for it. Or it takes one man in four frames for four men, or describes the grid.
LEAD_IN = "Four frames of a video of"
CANDIDATE_TEMPERATURE = 0.6  # candidates must read well; the voters, at 1, need only be typical
TUNED_SAMPLES = 48

# What may be kept of an answer, by name. Each gives that, and what follows it.
PARTS: dict[str, Callable[[str], tuple[str, str]]] = {
    "all": lambda text: (whole_answer(text), ""),
    "all, as a sentence": lambda text: (as_sentence(whole_answer(text)), ""),
    "first sentence": first_sentence,
    "main clause": main_clause,
}


@dataclass(frozen=True)
class Writer:
    prompt: str
    part: str  # of an answer, which is its caption
    max_tokens: int
    samples: int = 1
    opening: str = ""
    rarity: Rarity | None = None

    @classmethod
    def of(cls, settings: PretrainedSettings, rarity: Rarity | None = None) -> "Writer":
        """`rarity` is of the captions that it was tuned on. Without any, it is chatty and must be cut short."""
        is_ours, is_tiled = settings.prompt == PICTURE_PROMPT, takes_tiles(settings)
        prompt = VIDEO_PROMPT if is_ours and not is_tiled else settings.prompt
        writer = cls(prompt, "all", settings.max_tokens, settings.samples or 1)  # a user's own prompt does as it says
        if rarity is not None:
            return replace(writer, part="all, as a sentence", samples=settings.samples or TUNED_SAMPLES, rarity=rarity)
        if is_ours and is_tiled:
            is_grid = settings.frames_per_event == settings.frames_per_picture == 4
            return replace(writer, part="main clause", opening=LEAD_IN * is_grid)
        return replace(writer, part="first sentence") if is_ours else writer

    def conversation(self, frames: Sequence[Pixels], times: Sequence[float], speech: str = "") -> Conversation:
        return Conversation(with_speech(self.prompt, speech), frames, times, self.opening)

    def write(self, model: Model, conversations: Sequence[Conversation]) -> list[list[Answer]]:
        temperatures = [0.0] + [CANDIDATE_TEMPERATURE] * (self._candidates - 1)
        temperatures += [1.0] * (self.samples - self._candidates)
        is_enough = None if self.part.startswith("all") else _HasMore(self.part)
        return model.write(conversations, Sampling(self.max_tokens, tuple(temperatures), is_enough))

    def ranked(self, answers: Sequence[Answer]) -> list[Choice]:
        """The candidates as they were written, with the best first. There are none if the model says nothing."""
        candidates, voters = answers[: self._candidates], answers[self._candidates :]
        distinct: dict[str, Answer] = {}
        for answer in [each for each in candidates if each.is_finished] or candidates:
            if caption := self.caption(answer.text):
                distinct.setdefault(caption, answer)
        scores: Sequence[float | None] = list(map(_mean_probability, distinct.values()))
        if voters:
            votes = [self.caption(each.text) for each in voters]
            scores = agreements(list(distinct), votes, self.rarity or Rarity.unknown())
        choices = map(Choice, map(self._marked, distinct.values()), scores)
        return sorted(choices, key=lambda choice: -(choice.confidence or 0))

    def caption(self, answer: str) -> str:
        return PARTS[self.part](answer)[0]

    @property
    def _candidates(self) -> int:
        return max(1, self.samples // 3)

    def _marked(self, answer: Answer) -> str:
        """An answer that is given whole shows where the limit of tokens cut it."""
        return answer.text if answer.is_finished or self.part != "all" else f"{answer.text.rstrip()}…"


@dataclass(frozen=True)
class _HasMore:
    """Unlike a partial, it equals its copy from another process, so that their requests share a batch."""

    part: str

    def __call__(self, text: str) -> bool:
        return bool(PARTS[self.part](text)[1])


def _mean_probability(answer: Answer) -> float | None:
    return math.exp(fmean(answer.log_probabilities)) if answer.log_probabilities else None
