"""A user's question about a segment, answered by a model that can be taken at its word. This loads no torch."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from videoprose.common.arrays import Pixels
from videoprose.models.pretrained.model import Completion, Conversation, Model, Sampling
from videoprose.models.pretrained.prompt_context import PromptContext, as_text
from videoprose.models.pretrained.question_forms import QuestionForm, form_of, number_in
from videoprose.models.text.prose import whole_answer

YES, NO, UNSURE = "yes", "no", "unsure"
SPELLINGS = ("Yes", "yes", "No", "no")
LEAST_SHARE = 0.2  # of the probability that those must have together, or the model was going to begin otherwise
NO_BELOW, YES_FROM = 0.4, 0.7  # probabilities of yes. Between them the answer is unsure
# An answer with these words declines, though it may begin with "No" or hold a number or an option.
_DECLINES = re.compile(
    r"\b(?:unsure|unclear|unknown|uncertain|not (?:sure|clear|certain)|no (?:idea|way)"
    r"|(?:can['’]?t|cannot|can not|no one can|(?:unable|hard|difficult|impossible|not possible) to)"
    r" (?:be )?(?:tell|say|know|count|determine)\w*)\b"
)
INSTRUCTIONS = {
    "yes or no": "Answer yes or no.",
    "choice": "Answer with one of those, or with unsure.",
    "count": "Answer with a number, or with unsure.",
    "open": "Give a very brief answer.",
}


class Question(NamedTuple):
    text: str
    frames: Sequence[Pixels]
    times: Sequence[float]
    context: PromptContext

    @property
    def form(self) -> QuestionForm:
        return form_of(self.text)

    def conversation(self, kind: str | None = None) -> Conversation:
        """Return the prompt for its own kind of answer, or another. Only an open one is in the user's language."""
        kind = kind or self.form.kind
        context = self.context if kind == "open" else self.context._replace(language="")
        return Conversation(context.added_to(f"{as_text(self.text)} {INSTRUCTIONS[kind]}"), self.frames, self.times)


class Answer(NamedTuple):
    text: str
    probability: float | None = None  # of yes
    problem: str | None = None

    @classmethod
    def from_log_odds(cls, log_odds: float) -> "Answer":
        probability = round((1 + math.tanh(log_odds / 2)) / 2, 3)
        if probability < NO_BELOW:
            return cls(NO, probability)
        return cls(YES if probability >= YES_FROM else UNSURE, probability)

    @classmethod
    def from_completion(cls, completion: Completion, form: QuestionForm) -> "Answer":
        """Read what a model wrote. If that isn't of the kind that was asked for, the answer is unsure."""
        text = " ".join(whole_answer(completion.text).replace("**", "").split())
        if not text:
            return cls("", problem=completion.problem or "got no words from the model")
        if form.kind != "open" and _DECLINES.search(text.lower()):
            return cls(UNSURE)
        if form.kind == "yes or no":
            word = re.match(r"\W*(yes|no)\b", text.lower())
            return cls(word[1] if word else UNSURE)
        if form.kind == "count":
            number = number_in(text)
            return cls(UNSURE if number is None else str(number))
        if form.kind == "choice":
            return cls(form.option_in(text) or UNSURE)
        return cls(text)


class Answerer:
    def __init__(self, max_tokens: int) -> None:
        self._sampling = Sampling(max_tokens)
        self._gives_odds = True

    def answer(self, model: Model, questions: Sequence[Question]) -> list[Answer]:
        """Answer by the model's probability of yes where it gives one, and otherwise by what it writes."""
        scored = [at for at, each in enumerate(questions) if each.form.kind == "yes or no" and self._gives_odds]
        answers: dict[int, Answer] = {}
        for at, answer in zip(scored, _scored_answers(model, [questions[at] for at in scored]), strict=True):
            if answer is not None:
                answers[at] = answer
        gave_no_odds = not answers
        rest = [at for at in range(len(questions)) if at not in answers]
        written = model.generate([questions[at].conversation() for at in rest], self._sampling) if rest else []
        for at, (completion,) in zip(rest, written, strict=True):
            answers[at] = Answer.from_completion(completion, questions[at].form)
            if at in scored and gave_no_odds and answers[at].text in (YES, NO):
                self._gives_odds = False  # so that a server isn't paid twice for each question
        return [answers[at] for at in range(len(questions))]


def _scored_answers(model: Model, questions: Sequence[Question]) -> Iterator[Answer | None]:
    """Yield the answer that scoring gives to each yes-or-no question, or None where the model must be asked again."""
    conversations = [question.conversation() for question in questions]
    results = model.score_and_answer(conversations, [SPELLINGS] * len(conversations)) if conversations else []
    for question, (scores, written) in zip(questions, results, strict=True):
        (of_yes,), (of_no,) = _summed_over_spellings([scores])
        if math.exp(of_yes) + math.exp(of_no) >= LEAST_SHARE:
            yield Answer.from_log_odds(of_yes - of_no)
        elif written:  # as from a server that gives no probabilities
            yield Answer.from_completion(written, question.form)
        else:
            yield None


def yes_and_no_scores(model: Model, conversations: Sequence[Conversation]) -> NDArray[np.float64]:
    """Return the log-probabilities [2, conversations] that the model begins with yes, and with no."""
    return _summed_over_spellings(model.score(conversations, [SPELLINGS] * len(conversations)) if conversations else [])


def _summed_over_spellings(scores: Sequence[Sequence[float]]) -> NDArray[np.float64]:
    return np.logaddexp.reduce(np.nan_to_num(scores, nan=-30).reshape(-1, 2, 2), 2).T
