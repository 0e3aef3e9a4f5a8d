"""A small model's answers, from all the evidence: its own, an image-text model's and a detector's.

Each piece of evidence adds to the log-odds of a claim. The model's costs most, so it is asked only where the others
leave doubt. Importing this loads no torch.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from videoprose.common.arrays import Vectors
from videoprose.models.objects.detections import DOUBTFUL_SCORE
from videoprose.models.objects.findings import Sighting
from videoprose.models.pretrained.model import Completion, Model, Sampling
from videoprose.models.pretrained.prompt_context import PromptContext
from videoprose.models.pretrained.question_forms import PERSON, Claim, Labels, QuestionForm
from videoprose.models.pretrained.questions import NO, UNSURE, YES, Answer, Question, yes_and_no_scores

NOISE = np.random.default_rng(0).integers(0, 256, (224, 298, 3), np.uint8)  # a frame that shows nothing


class Cues(NamedTuple):
    """The evidence for a claim, or the weight of each piece of it."""

    picture: float = 0  # the phrase's cosine with its best frame, in standard deviations of the concepts' cosines
    detector: float = 0  # the highest score of such an object
    model: float = 0  # the model's log-odds of yes, less those for frames of noise
    bias: float = 1


# Logistic regressions for each subject of a claim, without the model's evidence and with it, as
# benchmarks/answer_calibration.py fits them. References seldom lack a person, so that subject's are set from the
# detector's scores on clips whose people were counted. An image-text model can't tell whether there is a person.
WEIGHTS = {
    "person": (Cues(0, 8, 0, -5.2), Cues(0, 8, 1, -5.2)),
    "man or woman": (Cues(2.45, 0, 0, -0.84), Cues(2.23, 0, 0.66, -0.75)),
    "detectable": (Cues(1.14, 2.92, 0, -3.03), Cues(0.9, 2.98, 1.65, -1.38)),
    "other": (Cues(1.84, 0, 0, -3.23), Cues(1.47, 0, 2.06, -1.86)),
}
DECIDED = 1.5  # log-odds past which the model isn't asked
MODEL_DENIES = -0.25  # where its evidence is below this, the pictures alone make no yes
UNDECIDED = 0.5  # log-odds that are unsure
NEITHER, LEAST_CHOICE = -2.5, 0.9  # the log-odds of none of a choice's options; the probability that the chosen needs
OPEN_TOKENS, LEAST_TOKEN_PROBABILITY = 12, 0.5
MOST_PHRASES_KEPT = 1000


class Specialists(NamedTuple):
    """What the image-text model and the detector make of one segment."""

    frames: Vectors  # an embedding of each
    concepts: Vectors  # of everyday phrases, which show how near to all text a frame lies
    embed: Callable[[Sequence[str]], Vectors]
    sightings: Mapping[Labels, Sighting]


class CalibratedAnswerer:
    def __init__(self) -> None:
        self._phrase_vectors: dict[str, Vectors] = {}
        self._on_noise: dict[str, float] = {}

    def answer(self, model: Model, questions: Sequence[Question], seen: Sequence[Specialists]) -> list[Answer]:
        """Answer each question from what is `seen` in its segment, and from the model."""
        log_odds = self._log_odds(model, questions, seen)
        conversations = [each.conversation() for each in questions if each.form.kind == "open"]
        written = iter(model.generate(conversations, Sampling(OPEN_TOKENS)) if conversations else ())
        answers = []
        for at, question in enumerate(questions):
            form = question.form
            if form.needs_logic:
                answers.append(Answer(UNSURE))
            elif form.kind == "open":
                answers.append(self._verified(next(written)[0], question, seen[at]))
            elif form.claims:
                answers.append(_from_claims(form, [log_odds[at, claim] for claim in form.claims]))
            else:
                answers.append(_from_count(form, seen[at].sightings.get(form.labels)))
        return list(map(_unless_nobody_is_seen, answers, questions, seen))

    def cues(self, claim: Claim, seen: Specialists) -> Cues:
        """Return the specialists' evidence for a claim."""
        of_concepts = seen.frames @ seen.concepts.T  # [frames, concepts]
        if claim.subject == "man or woman":  # both words lie far from every picture, so they are set against each other
            baseline = seen.frames @ (self._vector("a man", seen) + self._vector("a woman", seen)) / 2
        else:
            baseline = of_concepts.mean(1)
        z_scores = (seen.frames @ self._vector(claim.phrase, seen) - baseline) / of_concepts.std(1).clip(min=1e-6)
        sighting = seen.sightings.get(claim.labels)
        return Cues(float(z_scores.max()), sighting.score if sighting else 0)

    def opinions(self, model: Model, questions: Sequence[Question]) -> list[float]:
        """Return the model's evidence for each: NaN from a server that tells no probabilities.

        The model's log-odds move little, and from a level that each question has of its own, which noise shows.
        """
        new = list(dict.fromkeys(each.text for each in questions if each.text not in self._on_noise))
        of_noise = [Question(text, [NOISE] * 4, range(4), PromptContext()) for text in new]
        yes, no = yes_and_no_scores(model, [each.conversation("yes or no") for each in (*of_noise, *questions)])
        log_odds = np.where(yes == no, math.nan, yes - no).tolist()
        self._on_noise |= zip(new, log_odds, strict=False)
        return [own - self._on_noise[each.text] for each, own in zip(questions, log_odds[len(new) :], strict=True)]

    def _log_odds(
        self, model: Model, questions: Sequence[Question], seen: Sequence[Specialists]
    ) -> dict[tuple[int, Claim], float]:
        """Return the log-odds of each claim, by its question's number."""
        forms = [question.form for question in questions]
        claims = [(at, claim) for at, form in enumerate(forms) if not form.needs_logic for claim in form.claims]
        cues = {(at, claim): self.cues(claim, seen[at]) for at, claim in claims}
        log_odds = {(at, claim): _weighed(claim, cues[at, claim], seen[at], asked=False) for at, claim in claims}
        in_doubt = [(at, claim) for at, claim in claims if _is_in_doubt(claim, log_odds[at, claim], forms[at])]
        opinions = self.opinions(model, [questions[at]._replace(text=claim.question) for at, claim in in_doubt])
        for (at, claim), opinion in zip(in_doubt, opinions, strict=True):
            if not math.isnan(opinion):
                log_odds[at, claim] = _weighed(claim, cues[at, claim]._replace(model=opinion), seen[at], asked=True)
        return log_odds

    def _verified(self, completion: Completion, question: Question, seen: Specialists) -> Answer:
        """Keep an open answer only if the model is sure of its words, and the frames show what it claims."""
        if completion.problem:
            return Answer("", problem=completion.problem)
        text = Answer.from_completion(completion, question.form).text
        is_sure = fmean(completion.log_probabilities or [-math.inf]) >= math.log(LEAST_TOKEN_PROBABILITY)
        if not (text and is_sure and completion.is_finished) or re.search(r"\d|^(?:yes|no)\b", text.lower()):
            return Answer(UNSURE)
        topic = re.search(r"\bthe (\w+)", question.text)  # so "Red." to "What colour is the car?" claims a red car
        claim = Claim(question.text, f"{text.rstrip('.')} {topic[1] if topic else ''}".strip())
        is_shown = Answer.from_log_odds(_weighed(claim, self.cues(claim, seen), seen, asked=False)).text == YES
        return Answer(text if is_shown else UNSURE)

    def _vector(self, phrase: str, seen: Specialists) -> Vectors:
        if phrase not in self._phrase_vectors:
            if len(self._phrase_vectors) >= MOST_PHRASES_KEPT:
                self._phrase_vectors.clear()
            self._phrase_vectors[phrase] = seen.embed([phrase])[0]
        return self._phrase_vectors[phrase]


def _is_in_doubt(claim: Claim, log_odds: float, form: QuestionForm) -> bool:
    """Say whether the model is needed. A detector's yes stands alone, and an image-text model's doesn't."""
    is_detected = log_odds >= DECIDED and claim.subject in ("person", "detectable")
    return form.kind == "choice" or not (log_odds <= -DECIDED or is_detected)


def _weighed(claim: Claim, cues: Cues, seen: Specialists, asked: bool) -> float:
    """Return a claim's log-odds. `asked` says whether the cues have the model's evidence."""
    subject = claim.subject
    if claim.labels and claim.labels not in seen.sightings:  # the detector is turned off, or has failed
        if claim.labels == PERSON:
            return 0
        subject = "other"
    log_odds = float(np.dot(cues, WEIGHTS[subject][asked]))
    if subject == "man or woman":  # who is no likelier than a person
        log_odds = min(log_odds, float(np.dot(cues, WEIGHTS["person"][False])))
    if subject == "other" and cues.model < MODEL_DENIES:
        log_odds = min(log_odds, UNDECIDED)
    return log_odds


def _unless_nobody_is_seen(answer: Answer, question: Question, seen: Specialists) -> Answer:
    """Withdraw what is affirmed of a person where the detector finds none. That is no "no", since it misses some."""
    people = seen.sightings.get(PERSON)
    is_nobody_seen = people is not None and people.number == 0 and people.score < DOUBTFUL_SCORE
    if question.form.needs_person and is_nobody_seen and answer.text not in (NO, UNSURE) and not answer.problem:
        return Answer(UNSURE) if answer.probability is None else Answer.from_log_odds(UNDECIDED)
    return answer


def _from_claims(form: QuestionForm, log_odds: Sequence[float]) -> Answer:
    if form.kind == "yes or no":
        return Answer.from_log_odds(max(log_odds))
    best = int(np.argmax(log_odds))
    probability = math.exp(log_odds[best] - np.logaddexp.reduce([*log_odds, NEITHER]))
    return Answer(form.options[best] if probability >= LEAST_CHOICE else UNSURE)


def _from_count(form: QuestionForm, sighting: Sighting | None) -> Answer:
    """The model can't count at all, so only what the detector knows gets a number."""
    if sighting is None:
        return Answer(UNSURE)
    if form.count_range is None:
        return Answer(str(sighting.number) if sighting.is_exact else UNSURE)
    least, most = form.count_range
    if sighting.is_exact or (sighting.number >= least and most == math.inf):
        return Answer(YES if least <= sighting.number <= most else NO)
    return Answer(UNSURE)
