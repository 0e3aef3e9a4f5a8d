"""What is asked of a vision-language model, wherever it runs. Importing this loads no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from videoprose.common.arrays import Pixels


@dataclass(frozen=True)
class Conversation:
    text: str
    frames: Sequence[Pixels] = ()  # none for a question about words alone
    times: Sequence[float] = ()  # of the frames, in seconds from the start of what they show
    answer_prefix: str = ""  # words that begin a local model's answer for it, and are not part of that


@dataclass(frozen=True)
class Sampling:
    max_tokens: int
    temperatures: tuple[float, ...] = (0.0,)  # an answer is written at each; 0 takes the likeliest token every time
    should_stop: Callable[[str], bool] | None = None  # of an answer so far, at which a local model stops
    json_schema: str | None = None  # which a server that can makes each answer obey


class Completion(NamedTuple):
    text: str = ""  # all of it, thinking included
    log_probabilities: tuple[float, ...] = ()  # of its tokens, at a temperature of 1. A server may give none
    is_finished: bool = True  # False if it reached the limit of tokens
    problem: str | None = None  # why there is none


class Model(ABC):
    """What is wrong with every conversation is raised. What is wrong with one is its answers' `problem`."""

    @abstractmethod
    def generate(self, conversations: Sequence[Conversation], sampling: Sampling) -> list[list[Completion]]:
        """Return for each conversation an answer at each temperature."""

    @abstractmethod
    def score(self, conversations: Sequence[Conversation], answers: Sequence[Sequence[str]]) -> list[list[float]]:
        """Return the log-probability that its reply would begin with each answer, or NaN where it can't tell."""

    def score_and_answer(
        self, conversations: Sequence[Conversation], answers: Sequence[Sequence[str]]
    ) -> list[tuple[list[float], Completion | None]]:
        """Return what `score` does, each with the model's whole answer if scoring produced one, as a server's does."""
        return [(scores, None) for scores in self.score(conversations, answers)]

    def close(self) -> None:  # noqa: B027 - a model may hold nothing
        pass


@dataclass(frozen=True)
class TrainingExample:
    """For fine-tuning."""

    segment: Any
    sentences: Sequence[str]  # that people said of it
    weights: Sequence[float] = ()  # of each; none if they count alike
