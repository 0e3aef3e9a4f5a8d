"""From a segment's frames to its sentence, with any model: write several answers, and keep the best supported.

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
    repeats_itself,
    whole_answer,
)

VIDEO_PROMPT = "Say what happens in this video, in one short sentence."  # in place of the default, for untiled frames
# The model's answer is made to start so. Otherwise it takes one man in four frames for four men, or describes the grid.
LEAD_IN = "Four frames of a video of"
UNTUNED_SAMPLES, UNTUNED_TEMPERATURE = 9, 0.7  # for a model as it was published
# For a fine-tuned model. Its candidates must read well; its voters, at a temperature of 1, need only be typical.
TUNED_SAMPLES, TUNED_TEMPERATURE = 48, 0.6
MOST_CHECKED = 6  # against the frames, since each costs a pass of the text tower


def _clause_with_verb(text: str) -> tuple[str, str]:
    """Split off the main clause, and give it a verb, since what follows `LEAD_IN` is only a phrase."""
    clause, rest = main_clause(text)
    return with_verb(clause), rest


# The ways to trim an answer to its caption. Each returns the caption and the rest. Journals store these names.
PARTS: dict[str, Callable[[str], tuple[str, str]]] = {
    "all": lambda text: (whole_answer(text), ""),
    "all, as a sentence": lambda text: (as_sentence(whole_answer(text)), ""),
    "first sentence": first_sentence,
    "main clause": main_clause,
    "main clause, with a verb": _clause_with_verb,
}


@dataclass(frozen=True)
class CaptionGenerator:
    """Asks a model for `samples` answers about a segment, and chooses its caption among them.

    Some answers are candidates for the caption. Voters are answers that the candidates are compared with, as in minimum
    Bayes risk decoding: a word that few voters have is likely to be invented.
    """

    prompt: str
    part: str  # the part of an answer that is its caption, as a key of `PARTS`
    max_tokens: int
    samples: int = 1
    answer_prefix: str = ""
    idf: DocumentFrequency | None = None  # of the captions that the model was fine-tuned on; None if it wasn't

    @classmethod
    def of(cls, settings: PretrainedSettings, idf: DocumentFrequency | None = None) -> "CaptionGenerator":
        """Return the generator for these settings. An untuned model rambles, so its answers are trimmed."""
        is_default_prompt, is_tiled = settings.prompt == PICTURE_PROMPT, takes_tiles(settings)
        prompt = VIDEO_PROMPT if is_default_prompt and not is_tiled else settings.prompt
        generator = cls(prompt, "all", settings.max_tokens, settings.samples or 1)
        if idf is not None:
            return replace(generator, part="all, as a sentence", samples=settings.samples or TUNED_SAMPLES, idf=idf)
        if not is_default_prompt:
            return generator  # the answer to a user's own prompt is kept whole
        generator = replace(generator, part="first sentence", samples=settings.samples or UNTUNED_SAMPLES)
        if is_tiled and settings.frames_per_event == settings.frames_per_picture == 4:
            return replace(generator, part="main clause, with a verb", answer_prefix=LEAD_IN)
        return replace(generator, part="main clause") if is_tiled else generator

    @property
    def is_grounded(self) -> bool:
        """Whether answers are checked against the frames. One to a user's own prompt may be no description at all."""
        return self.samples > 1 and self.part != "all"

    def conversation(self, frames: Sequence[Pixels], times: Sequence[float], context: PromptContext) -> Conversation:
        return Conversation(context.added_to(self.prompt), frames, times, self.answer_prefix)

    def generate(
        self, model: Model, conversations: Sequence[Conversation], evidence: Sequence[Evidence] = ()
    ) -> list[list[Completion]]:
        """Return the answers to each conversation, in the order that `_candidates_and_voters` expects."""
        count = self._candidate_count
        if not self._takes_hints:
            temperatures = [TUNED_TEMPERATURE] * (count - 1) + [1.0] * (self.samples - count)
            return self._sample(model, conversations, temperatures)
        hinted = [
            replace(each, text=f"Hints: {', '.join(seen.hints)}.\n{each.text}")
            for each, seen in zip(conversations, evidence, strict=True)
        ]
        plain = self._sample(model, conversations, [UNTUNED_TEMPERATURE] * (self.samples - count - 1))
        with_hints = self._sample(model, hinted, [UNTUNED_TEMPERATURE] * (count - 1))
        return [some + more for some, more in zip(plain, with_hints, strict=True)]

    def choose(self, answers: Sequence[Completion], evidence: Evidence | None = None) -> list[Choice]:
        """Return the texts that may serve as the caption, the best first, or none if the model wrote no words.

        Each is a whole answer, unless a phrase was dropped from it for lack of support.
        """
        distinct = self._distinct_candidates(answers)
        if evidence is None:
            scores: Sequence[float | None] = [_probability(each) for each in distinct.values()]
            if self.samples > 1:
                scores = [each.agreement for each in self._with_agreement(answers)]
            choices = map(Choice, map(self._with_ellipsis_if_cut, distinct.values()), scores)
            return sorted(choices, key=lambda choice: -(choice.confidence or 0))
        best = self._scored_against_frames(answers, evidence)
        if self._takes_hints:
            best = best[:1]  # without fine-tuning, the runners-up invent too much to be offered
        whole = {caption: self._with_ellipsis_if_cut(answer) for caption, answer in distinct.items()}
        return [Choice(whole.get(each.sentence, each.sentence), each.confidence) for each in best]

    def caption(self, answer: str) -> str:
        return PARTS[self.part](answer)[0]

    @property
    def _takes_hints(self) -> bool:
        """Whether some prompts name the concepts that SigLIP sees. A fine-tuned model knows only its one prompt."""
        is_tuned = self.idf is not None
        return self.is_grounded and not is_tuned

    @property
    def _candidate_count(self) -> int:
        return max(1, self.samples // 3)

    def _sample(
        self, model: Model, conversations: Sequence[Conversation], temperatures: Sequence[float]
    ) -> list[list[Completion]]:
        """Return a greedy answer to each conversation, and then one at each of these temperatures."""
        should_stop = None if self.part.startswith("all") else _CaptionIsComplete(self.part)
        return model.generate(conversations, Sampling(self.max_tokens, (0.0, *temperatures), should_stop))

    def _candidates_and_voters(
        self, answers: Sequence[Completion]
    ) -> tuple[Sequence[Completion], Sequence[Completion]]:
        count = self._candidate_count
        if not self._takes_hints:
            return answers[:count], answers[count:]
        # Answers with hints have no vote, since a wrong hint misleads them all alike.
        plain, hinted = answers[:-count], answers[-count:]
        return [*answers[:count], *hinted], plain

    def _distinct_candidates(self, answers: Sequence[Completion]) -> dict[str, Completion]:
        """Return the candidates by their captions. Those that were cut off or that loop count only if all do."""
        candidates, _ = self._candidates_and_voters(answers)
        distinct: dict[str, Completion] = {}
        for answer in [each for each in candidates if each.is_finished] or candidates:
            caption = self.caption(answer.text)
            if caption:
                distinct.setdefault(caption, answer)
        if not self._takes_hints:
            return distinct
        # An untuned model falls into loops. A loop has few different words and likely tokens, so it would score well.
        return {caption: answer for caption, answer in distinct.items() if not repeats_itself(caption)} or distinct

    def _with_agreement(self, answers: Sequence[Completion]) -> list[Candidate]:
        """Return each candidate with how well it agrees with the voters, other than itself."""
        _, voters = self._candidates_and_voters(answers)
        votes, candidates = [self.caption(each.text) for each in voters], []
        for caption, answer in self._distinct_candidates(answers).items():
            others = [vote for vote, voter in zip(votes, voters, strict=True) if voter is not answer]
            (agreement,) = agreements([caption], others, self.idf or DocumentFrequency.unknown())
            candidates.append(
                Candidate(caption, others, agreement, fmean(answer.log_probabilities or [USUAL_LIKELIHOOD]))
            )
        return candidates

    def _scored_against_frames(self, answers: Sequence[Completion], evidence: Evidence) -> list[Candidate]:
        """Rank the candidates by their agreement and SigLIP's support. The best may lose an unsupported phrase."""
        checked = sorted(self._with_agreement(answers), key=lambda each: -each.agreement)[:MOST_CHECKED]
        supports = evidence.supports([each.sentence for each in checked])
        checked = [each._replace(support=support) for each, support in zip(checked, supports, strict=True)]
        checked.sort(key=lambda each: -each.score)
        return [each.without_unsupported_phrase(evidence) for each in checked[:1]] + checked[1:]

    def _with_ellipsis_if_cut(self, answer: Completion) -> str:
        """Return an answer's text, with a mark at its end if the limit of tokens cut it inside its caption."""
        text = answer.text.rstrip()
        if answer.is_finished or self.part == "all, as a sentence":
            return answer.text
        has_a_whole_sentence = self.part != "all" and (PARTS[self.part](text)[1] or text.endswith("."))
        return answer.text if has_a_whole_sentence else f"{text}…"


@dataclass(frozen=True)
class _CaptionIsComplete:
    """Stops an answer once it goes on past its caption.

    Unlike a partial, it equals its copy from another process, so that their requests can share a batch.
    """

    part: str

    def __call__(self, text: str) -> bool:
        return bool(PARTS[self.part](text)[1])


def _probability(answer: Completion) -> float | None:
    return math.exp(fmean(answer.log_probabilities)) if answer.log_probabilities else None
