"""From a segment's frames to its sentence, with any model: write several, and keep the one that is best borne out.

Importing this loads no torch.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from videoprose.common.arrays import Pixels
from videoprose.models.pretrained.base_model import takes_tiles
from videoprose.models.pretrained.consensus import DocumentFrequency, agreements
from videoprose.models.pretrained.grounding import USUAL_LIKELIHOOD, Candidate, Evidence
from videoprose.models.pretrained.model import Completion, Conversation, Model, Sampling
from videoprose.models.pretrained.prompt_context import PromptContext
from videoprose.models.settings import PICTURE_PROMPT, PretrainedSettings
from videoprose.models.text.clauses import with_verb
from videoprose.models.text.prose import (
    Choice,
    as_sentence,
    first_sentence,
    main_clause,
    whole_answer,
)

VIDEO_PROMPT = "Say what happens in this video, in one short sentence."  # in place of the default, for untiled frames
# The answer is begun for it. Or it takes one man in four frames for four men, or describes the grid.
LEAD_IN = "Four frames of a video of"
CANDIDATE_TEMPERATURE, PUBLISHED_TEMPERATURE = 0.6, 0.7  # candidates must read well; voters, at 1, need only be typical
PUBLISHED_SAMPLES, TUNED_SAMPLES = 9, 48
MOST_CHECKED = 6  # against the frames, since each costs a pass of the text tower


def _begun_clause(text: str) -> tuple[str, str]:
    """After `LEAD_IN` comes a phrase, and not a sentence."""
    clause, rest = main_clause(text)
    return with_verb(clause), rest


# What may be kept of an answer, by name. Each gives that, and what follows it.
PARTS: dict[str, Callable[[str], tuple[str, str]]] = {
    "all": lambda text: (whole_answer(text), ""),
    "all, as a sentence": lambda text: (as_sentence(whole_answer(text)), ""),
    "first sentence": first_sentence,
    "main clause": main_clause,
    "main clause, with a verb": _begun_clause,
}


@dataclass(frozen=True)
class CaptionGenerator:
    prompt: str
    part: str  # of an answer, which is its caption
    max_tokens: int
    samples: int = 1
    answer_prefix: str = ""
    idf: DocumentFrequency | None = None

    @classmethod
    def of(cls, settings: PretrainedSettings, idf: DocumentFrequency | None = None) -> "CaptionGenerator":
        """`idf` is of the captions that it was tuned on. Without any, it is chatty and must be cut short."""
        is_ours, is_tiled = settings.prompt == PICTURE_PROMPT, takes_tiles(settings)
        prompt = VIDEO_PROMPT if is_ours and not is_tiled else settings.prompt
        writer = cls(prompt, "all", settings.max_tokens, settings.samples or 1)  # a user's own prompt does as it says
        if idf is not None:
            return replace(writer, part="all, as a sentence", samples=settings.samples or TUNED_SAMPLES, idf=idf)
        if not is_ours:
            return writer
        writer = replace(writer, part="first sentence", samples=settings.samples or PUBLISHED_SAMPLES)
        if is_tiled and settings.frames_per_event == settings.frames_per_picture == 4:
            return replace(writer, part="main clause, with a verb", answer_prefix=LEAD_IN)
        return replace(writer, part="main clause") if is_tiled else writer

    @property
    def is_grounded(self) -> bool:
        """An answer to a user's own prompt may be no description, and then the frames can't judge it."""
        return self.samples > 1 and self.part != "all"

    def conversation(self, frames: Sequence[Pixels], times: Sequence[float], context: PromptContext) -> Conversation:
        return Conversation(context.added_to(self.prompt), frames, times, self.answer_prefix)

    def generate(
        self, model: Model, conversations: Sequence[Conversation], evidence: Sequence[Evidence] = ()
    ) -> list[list[Completion]]:
        """For each, the candidates and then the voters; and last, for a published model, candidates with hints."""
        count, warm = self._candidates, [CANDIDATE_TEMPERATURE] * (self._candidates - 1)
        if not self._takes_hints:
            return self._answers(model, conversations, warm + [1.0] * (self.samples - count))
        hinted = [
            replace(each, text=f"Hints: {', '.join(seen.hints)}.\n{each.text}")
            for each, seen in zip(conversations, evidence, strict=True)
        ]
        plain = self._answers(model, conversations, [PUBLISHED_TEMPERATURE] * (self.samples - count - 1))
        with_hints = self._answers(model, hinted, [PUBLISHED_TEMPERATURE] * (count - 1))
        return [some + more for some, more in zip(plain, with_hints, strict=True)]

    def ranked(self, answers: Sequence[Completion], evidence: Evidence | None = None) -> list[Choice]:
        """What may be said, with the best first. There is nothing if the model says nothing."""
        distinct = self._distinct(answers)
        if evidence is None:
            scores: Sequence[float | None] = [_probability(each) for each in distinct.values()]
            if self.samples > 1:
                scores = [each.agreement for each in self._polled(answers)]
            choices = map(Choice, map(self._marked, distinct.values()), scores)
            return sorted(choices, key=lambda choice: -(choice.confidence or 0))
        best = self.judged(answers, evidence)[: 1 if self._takes_hints else None]  # a published model's others invent
        whole = {caption: self._marked(answer) for caption, answer in distinct.items()}
        return [Choice(whole.get(each.sentence, each.sentence), each.confidence) for each in best]

    def judged(self, answers: Sequence[Completion], evidence: Evidence) -> list[Candidate]:
        checked = sorted(self._polled(answers), key=lambda each: -each.agreement)[:MOST_CHECKED]
        supports = evidence.supports([each.sentence for each in checked])
        checked = [each._replace(support=support) for each, support in zip(checked, supports, strict=True)]
        checked.sort(key=lambda each: -each.merit)
        return [each.without_guesses(evidence) for each in checked[:1]] + checked[1:]

    def caption(self, answer: str) -> str:
        return PARTS[self.part](answer)[0]

    @property
    def _takes_hints(self) -> bool:
        """A tuned model has learned one prompt."""
        return self.is_grounded and self.idf is None

    @property
    def _candidates(self) -> int:
        return max(1, self.samples // 3)

    def _answers(self, model: Model, asked: Sequence[Conversation], warm: Sequence[float]) -> list[list[Completion]]:
        """The likeliest, and then one at each of these temperatures."""
        should_stop = None if self.part.startswith("all") else _HasMore(self.part)
        return model.generate(asked, Sampling(self.max_tokens, (0.0, *warm), should_stop))

    def _distinct(self, answers: Sequence[Completion]) -> dict[str, Completion]:
        """The candidates, by their captions."""
        count = self._candidates
        candidates = [*answers[:count], *(answers[-count:] if self._takes_hints else ())]
        distinct: dict[str, Completion] = {}
        for answer in [each for each in candidates if each.is_finished] or candidates:
            if caption := self.caption(answer.text):
                distinct.setdefault(caption, answer)
        return distinct

    def _polled(self, answers: Sequence[Completion]) -> list[Candidate]:
        """Answers with hints have no vote, since a wrong hint misleads them all alike."""
        voters = answers[: -self._candidates] if self._takes_hints else answers[self._candidates :]
        votes, candidates = [self.caption(each.text) for each in voters], []
        for caption, answer in self._distinct(answers).items():
            others = [vote for vote, voter in zip(votes, voters, strict=True) if voter is not answer]
            (agreement,) = agreements([caption], others, self.idf or DocumentFrequency.unknown())
            candidates.append(
                Candidate(caption, others, agreement, fmean(answer.log_probabilities or [USUAL_LIKELIHOOD]))
            )
        return candidates

    def _marked(self, answer: Completion) -> str:
        """Return an answer's text, with a mark at its end if the limit of tokens cut it inside its caption."""
        text = answer.text.rstrip()
        if answer.is_finished or self.part == "all, as a sentence":
            return answer.text
        has_a_whole_sentence = self.part != "all" and (PARTS[self.part](text)[1] or text.endswith("."))
        return answer.text if has_a_whole_sentence else f"{text}…"


@dataclass(frozen=True)
class _HasMore:
    """Unlike a partial, it equals its copy from another process, so that their requests share a batch."""

    part: str

    def __call__(self, text: str) -> bool:
        return bool(PARTS[self.part](text)[1])


def _probability(answer: Completion) -> float | None:
    return math.exp(fmean(answer.log_probabilities)) if answer.log_probabilities else None
