"""A user's question about a segment, put to any model. Importing this loads no torch."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from videoprose.models.pretrained.briefing import Briefing, as_text
from videoprose.models.pretrained.model import Conversation, Model, Sampling
from videoprose.models.pretrained.pictures import Pixels
from videoprose.models.text.prose import whole_answer

YES, NO = "yes", "no"
SPELLINGS = ("Yes", "yes", "No", "no")
LEAST_SHARE = 0.2  # of the probability that those must have together, or the model was going to begin otherwise
# The small model's log-odds move little, and from a level that each question has of its own. Fitted on 99 training
# and validation clips of MSR-VTT, with six questions.
SLOPE, LEVEL = 3.5, 0.25
BLANK = np.full((224, 224, 3), 128, np.uint8)

_YES_OR_NO = re.compile(
    r"^(?:is|are|was|were|do|does|did|has|have|had|can|could|will|would|should)(?:n['’]?t)?\b|\byes or no\b", re.I
)


class Question(NamedTuple):
    text: str
    frames: Sequence[Pixels]
    times: Sequence[float]
    told: Briefing

    @property
    def is_yes_or_no(self) -> bool:
        return bool(_YES_OR_NO.search(self.text))

    def conversation(self) -> Conversation:
        if self.is_yes_or_no:
            words = self.told._replace(language="").around(f"{as_text(self.text)} Answer yes or no.")
        else:
            words = self.told.around(f"{as_text(self.text)} Give a very brief answer.")
        return Conversation(words, self.frames, self.times)


class Reply(NamedTuple):
    answer: str
    probability: float | None = None  # of yes
    problem: str | None = None


class Answerer:
    def __init__(self, model: Model, max_tokens: int, calibrates: bool) -> None:
        """One that `calibrates` takes the odds against those for frames that show nothing."""
        self._model, self._sampling, self._calibrates = model, Sampling(max_tokens), calibrates
        self._on_blanks: dict[str, float] = {}
        self._gives_odds = True

    def answer(self, questions: Sequence[Question]) -> list[Reply]:
        weighed = {at: each for at, each in enumerate(questions) if each.is_yes_or_no and self._gives_odds}
        odds = dict(zip(weighed, self._log_odds([each.conversation() for each in weighed.values()]), strict=True))
        replies = {at: self._weighed(questions[at], each) for at, each in odds.items() if not math.isnan(each)}
        rest = [at for at in range(len(questions)) if at not in replies]
        written = self._model.write([questions[at].conversation() for at in rest], self._sampling) if rest else []
        for at, (answer,) in zip(rest, written, strict=True):
            text = " ".join(whole_answer(answer.text).replace("**", "").split())
            if questions[at].is_yes_or_no and (word := re.match(r"\W*(yes|no)\b", text, re.I)):
                text = word[1].lower()
                self._gives_odds &= bool(replies) or at not in weighed  # so a server isn't paid twice for each
            replies[at] = Reply(text, problem=None if text else answer.problem or "got no words from the model")
        return [replies[at] for at in range(len(questions))]

    def _weighed(self, question: Question, log_odds: float) -> Reply:
        if self._calibrates:
            # Without the briefing, which may itself hold the answer.
            blank = replace(question._replace(told=Briefing()).conversation(), frames=[BLANK] * len(question.frames))
            if question.text not in self._on_blanks:
                (self._on_blanks[question.text],) = self._log_odds([replace(blank, times=range(len(blank.frames)))])
            log_odds = SLOPE * (log_odds - self._on_blanks[question.text] - LEVEL)
        probability = round((1 + math.tanh(log_odds / 2)) / 2, 3)
        return Reply(YES if probability >= 0.5 else NO, probability)

    def _log_odds(self, conversations: Sequence[Conversation]) -> list[float]:
        if not conversations:
            return []
        scores = np.nan_to_num(self._model.score(conversations, [SPELLINGS] * len(conversations)), nan=-30)
        yes, no = np.logaddexp.reduce(scores.reshape(-1, 2, 2), 2).T
        is_told = (np.exp(yes) + np.exp(no) >= LEAST_SHARE) | self._calibrates
        return list(map(float, np.where(is_told, yes - no, math.nan)))
