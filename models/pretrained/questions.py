"""A user's question about a segment, put to any model. Importing this loads no torch."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from videoprose.common.arrays import Pixels
from videoprose.models.pretrained.model import Conversation, Model, Sampling
from videoprose.models.pretrained.prompt_context import PromptContext, as_text
from videoprose.models.text.prose import whole_answer

YES, NO = "yes", "no"
SPELLINGS = ("Yes", "yes", "No", "no")
LEAST_SHARE = 0.2  # of the probability that those must have together, or the model was going to begin otherwise
# The small model's log-odds move little, and from a level that each question has of its own. Fitted on 99 training
# and validation clips of MSR-VTT, with six questions.
SLOPE, LEVEL = 4.5, 0.63
BLANK = np.random.default_rng(0).integers(0, 256, (224, 298, 3), np.uint8)  # noise fits better than any one colour

_YES_OR_NO = re.compile(
    r"^(?:is|are|was|were|do|does|did|has|have|had|can|could|will|would|should)(?:n['’]?t)?\b|\byes or no\b", re.I
)


def is_yes_or_no(question: str) -> bool:
    return bool(_YES_OR_NO.search(question))


class Question(NamedTuple):
    text: str
    frames: Sequence[Pixels]
    times: Sequence[float]
    context: PromptContext

    @property
    def is_yes_or_no(self) -> bool:
        return is_yes_or_no(self.text)

    def conversation(self, is_bare: bool = False) -> Conversation:
        if self.is_yes_or_no:
            words = self.context._replace(language="").added_to(
                as_text(self.text) + " Answer yes or no." * (not is_bare)
            )
        else:
            words = self.context.added_to(f"{as_text(self.text)} Give a very brief answer.")
        return Conversation(words, self.frames, self.times)

    def of_nothing(self) -> "Question":
        """Without the context too, which may itself hold the answer."""
        return Question(self.text, [BLANK] * len(self.frames), range(len(self.frames)), PromptContext())


class Reply(NamedTuple):
    answer: str
    probability: float | None = None  # of yes
    problem: str | None = None


class Answerer:
    def __init__(self, max_tokens: int, calibrates: bool) -> None:
        """One that `calibrates` is a small model: it is asked in two wordings, and against frames that show nothing."""
        self._sampling, self._calibrates = Sampling(max_tokens), calibrates
        self._on_blanks: dict[str, float] = {}
        self._gives_odds = True

    def answer(self, model: Model, questions: Sequence[Question]) -> list[Reply]:
        weighed = {at: each for at, each in enumerate(questions) if each.is_yes_or_no and self._gives_odds}
        odds = dict(zip(weighed, self._log_odds(model, list(weighed.values())), strict=True))
        replies = {at: _reply(each) for at, each in odds.items() if not math.isnan(each)}
        rest = [at for at in range(len(questions)) if at not in replies]
        written = model.generate([questions[at].conversation() for at in rest], self._sampling) if rest else []
        for at, (answer,) in zip(rest, written, strict=True):
            text = " ".join(whole_answer(answer.text).replace("**", "").split())
            if questions[at].is_yes_or_no and (word := re.match(r"\W*(yes|no)\b", text, re.I)):
                text = word[1].lower()
                self._gives_odds &= bool(replies) or at not in weighed  # so a server isn't paid twice for each
            replies[at] = Reply(text, problem=None if text else answer.problem or "got no words from the model")
        return [replies[at] for at in range(len(questions))]

    def _log_odds(self, model: Model, questions: Sequence[Question]) -> list[float]:
        """Of yes. NaN where the model doesn't tell them."""
        if not questions:
            return []
        if self._calibrates:
            blanks = {each.text: each.of_nothing() for each in questions if each.text not in self._on_blanks}
            self._on_blanks |= zip(
                blanks, self._in_both_wordings(model, list(blanks.values())) if blanks else (), strict=True
            )
            odds = zip(questions, self._in_both_wordings(model, questions), strict=True)
            return [SLOPE * (own - self._on_blanks[each.text] - LEVEL) for each, own in odds]
        yes, no = self._scores(model, [each.conversation() for each in questions])
        return list(map(float, np.where(np.exp(yes) + np.exp(no) >= LEAST_SHARE, yes - no, math.nan)))

    def _in_both_wordings(self, model: Model, questions: Sequence[Question]) -> list[float]:
        yes, no = self._scores(model, [each.conversation(is_bare) for each in questions for is_bare in (False, True)])
        return list(map(float, (yes - no).reshape(-1, 2).mean(1)))

    def _scores(self, model: Model, conversations: Sequence[Conversation]) -> NDArray[np.float64]:
        scores = np.nan_to_num(model.score(conversations, [SPELLINGS] * len(conversations)), nan=-30)
        return np.logaddexp.reduce(scores.reshape(-1, 2, 2), 2).T


def _reply(log_odds: float) -> Reply:
    probability = round((1 + math.tanh(log_odds / 2)) / 2, 3)
    return Reply(YES if probability >= 0.5 else NO, probability)
