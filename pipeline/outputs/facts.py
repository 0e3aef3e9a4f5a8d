"""What is known of a sentence beside its words: its answers and measures, and conditions on them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from videoprose.common.files import digest
from videoprose.models.duplicates import groups
from videoprose.models.measures import CAMERAS
from videoprose.models.pretrained.prompt_context import PromptContext
from videoprose.models.pretrained.questions import Question
from videoprose.pipeline.inputs.values import (
    NO,
    NUMBER,
    REJECTED,
    REVIEW,
    SECONDS,
    SHARE,
    TEXT,
    YES,
    YES_OR_NO,
    Choice,
    FieldType,
    Value,
)
from videoprose.pipeline.outputs.caption import Caption, Sentence

MEASURES = ("motion", "sharpness", "black", "frozen", "camera")
DUPLICATES, PROBABILITY = "duplicates", " probability"
OF_EVERY_SENTENCE = ("length", "confidence", "checked")
FIELD_TYPES: dict[str, FieldType] = {
    "length": SECONDS,
    "confidence": SHARE,
    "checked": REVIEW,
    "motion": NUMBER,
    "sharpness": NUMBER,
    "black": SHARE,
    "frozen": SHARE,
    "camera": Choice(dict.fromkeys(CAMERAS, ())),
}

Facts = dict[str, Value]


def answers_of(caption: Caption, sentence: Sentence) -> dict[str, tuple[str, float | None]]:
    """The model's. Where a sentence covers several segments, a yes in any of them counts."""
    found: dict[str, tuple[str, float | None]] = {}
    for question, answer, probability in (
        each for seen in caption.observed(sentence, "answers") for each in seen.answers
    ):
        earlier = found.setdefault(question, (answer, probability))
        if (answer == "yes", probability or 0) > (earlier[0] == "yes", earlier[1] or 0):
            found[question] = answer, probability
    return found


def corrected_answers(caption: Caption, sentence: Sentence) -> dict[str, tuple[str, float | None]]:
    """What a person typed in a question's column takes the place of its answer, and has no probability."""
    cells = dict(sentence.cells)
    answers = answers_of(caption, sentence).items()
    return {name: (_as_answer(cells[name], own[0]), None) if name in cells else own for name, own in answers}


def measures_of(caption: Caption, sentence: Sentence) -> Facts:
    return {name: value for seen in caption.observed(sentence, "measures")[:1] for name, value in seen.measures}


def answer_cells(answers: Mapping[str, tuple[str, float | None]]) -> Facts:
    cells: Facts = {}
    for question, (answer, probability) in answers.items():
        cells |= {question: answer} | ({} if probability is None else {question + PROBABILITY: probability})
    return cells


def facts_of(caption: Caption, sentence: Sentence) -> Facts:
    facts: Facts = {"checked": REJECTED if sentence.rejected else YES if sentence.is_reviewed else NO}
    facts |= {} if caption.duration is None else {"length": round(sentence.end - sentence.start, 3)}
    facts |= {} if sentence.confidence is None else {"confidence": sentence.confidence}
    answers = corrected_answers(caption, sentence)
    own = {
        f"your {name}" if name in facts else name: cell
        for name, cell in sentence.cells
        if name not in (*answers, "checked")
    }
    typed = {name: answers[name][0] for name, _ in sentence.cells if name in answers}
    certain = {name + PROBABILITY: float(answer == "yes") for name, answer in typed.items() if answer in ("yes", "no")}
    return measures_of(caption, sentence) | answer_cells(answers) | certain | own | facts


def columns_of(caption: Caption) -> set[str]:
    """Those that it adds to the table."""
    answers = {
        (question, probability is None) for seen in caption.observations for question, _, probability in seen.answers
    }
    names = {name for question, is_bare in answers for name in (question, question + PROBABILITY * (not is_bare))}
    return names | ({*MEASURES, DUPLICATES} if any(seen.measures for seen in caption.observations) else set())


def duplicate_groups(captions: Iterable[Caption]) -> dict[tuple[str, str], str]:
    """By video and key, for the sentences that have a copy. A group is named after its first."""
    names: list[tuple[str, str]] = []

    def signatures() -> Iterable[str]:
        for caption, each in ((one, each) for one in captions for each in one.timed_sentences):
            for seen in caption.observed(each, "measures")[:1]:
                if seen.signature:
                    names.append((caption.id, each.key))
                    yield seen.signature

    firsts = groups(signatures())
    shared = {first for number, first in enumerate(firsts) if first != number}
    return {name: f"g{digest(names[first])[:8]}" for name, first in zip(names, firsts, strict=True) if first in shared}


def field_type(name: str) -> FieldType:
    """Return the type of a measure, a question's answers or their probabilities."""
    if name in FIELD_TYPES:
        return FIELD_TYPES[name]
    if name.endswith(PROBABILITY):
        return SHARE
    offers_a_choice = " or " in name.casefold().replace("yes or no", "")
    return YES_OR_NO if Question(name, (), (), PromptContext()).is_yes_or_no and not offers_a_choice else TEXT


def is_computed(name: str) -> bool:
    """Whether a field is measured, and so can't be edited."""
    return name in (*MEASURES, DUPLICATES, "length", "confidence") or name.endswith(PROBABILITY)


def with_typed_value(sentence: Sentence, name: str, text: str) -> Sentence:
    """Return the sentence with what a person typed under `checked`, a question or a column of their own."""
    if name == "checked":
        review = REVIEW.parse(text)
        sentence, text = sentence._replace(checked=review == YES), REJECTED if review == REJECTED else ""
    elif text and name.endswith("?"):
        text = str(field_type(name).parse(text))
    cells = dict(sentence.cells) | {name: text}
    return sentence._replace(cells=tuple(sorted(pair for pair in cells.items() if pair[1])))


def _as_answer(typed: str, models: str) -> str:
    with suppress(ValueError):
        return YES_OR_NO.parse(typed) if models in (YES, NO) else typed
    return typed
