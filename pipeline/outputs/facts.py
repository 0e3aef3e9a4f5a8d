"""What is known of a sentence beside its words: its answers and measures, and conditions on them."""

import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from videoprose.common.errors import UsageError
from videoprose.common.files import digest
from videoprose.models.duplicates import groups
from videoprose.models.measures import CAMERAS
from videoprose.pipeline.inputs.tables import is_ticked
from videoprose.pipeline.outputs.caption import Caption, Sentence

MEASURES = ("motion", "sharpness", "black", "frozen", "camera")
DUPLICATES, PROBABILITY = "duplicates", " probability"
OF_EVERY_SENTENCE = ("length", "confidence", "checked")
YES_OR_NO = dict.fromkeys(("yes", "y", "true", "1", "x"), "yes") | dict.fromkeys(("no", "n", "false", "0"), "no")
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    **{">=": operator.ge, "<=": operator.le, "!=": operator.ne},
    **{">": operator.gt, "<": operator.lt, "=": operator.eq},
}

Facts = dict[str, float | str]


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
    facts: Facts = {"checked": "yes" if sentence.is_reviewed else "no"}
    facts |= {} if caption.duration is None else {"length": round(sentence.end - sentence.start, 3)}
    facts |= {} if sentence.confidence is None else {"confidence": sentence.confidence}
    answers = corrected_answers(caption, sentence)
    own = {f"your {name}" if name in facts else name: cell for name, cell in sentence.cells if name not in answers}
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
                names.append((caption.id, each.key))
                yield seen.signature

    firsts = groups(signatures())
    shared = {first for number, first in enumerate(firsts) if first != number}
    return {name: f"g{digest(names[first])[:8]}" for name, first in zip(names, firsts, strict=True) if first in shared}


class Condition(NamedTuple):
    name: str
    comparison: str
    value: float | str

    @classmethod
    def parse(cls, text: str, known: Collection[str]) -> "Condition":
        """Such as `length>=4` or `camera=pan`. A name alone asks for yes."""
        names = {_plain(each): each for each in (*OF_EVERY_SENTENCE, *known) if each != DUPLICATES}
        found = re.fullmatch(r"(.*?)(>=|<=|!=|==?|>|<)([^<>=]*)", text, re.S)
        name, comparison, value = (text, "=", "yes") if _plain(text) in names or not found else found.groups()
        if _plain(name) not in names:
            raise UsageError(f"Can't filter by {name.strip()!r:.80}. This folder has: {', '.join(names.values())}.")
        name, comparison, number = names[_plain(name)], comparison.replace("==", "="), _number(value)
        if number is not None and name + PROBABILITY in known:
            name += PROBABILITY
        if number is None and (comparison not in ("=", "!=") or name in (*MEASURES[:-1], "length", "confidence")):
            raise UsageError(f"{text!r:.80} needs a number, such as {name}>0.5.")
        if name == "camera" and _plain(value) not in CAMERAS and DUPLICATES in known:
            raise UsageError(f"{text!r:.80} can't hold: camera is one of {', '.join(CAMERAS)}.")
        if name.endswith("?") and comparison not in ("=", "!=") and 0 < (number or 0) < 1:
            raise UsageError(f"{name!r:.80} has no probabilities here. Ask for its answer, such as =yes.")
        if name + PROBABILITY in known:
            return cls(name, comparison, _as_answer(_plain(value), "yes"))
        if name == "checked":
            return cls(name, comparison, "yes" if is_ticked(value) else "no")
        return cls(name, comparison, _plain(value) if number is None else number)

    def holds(self, facts: Mapping[str, float | str]) -> bool:
        fact = facts.get(self.name, "")
        value = _plain(str(fact)) if isinstance(self.value, str) else _number(str(fact))
        return value is not None and COMPARISONS[self.comparison](value, self.value)


def _as_answer(typed: str, models: str) -> str:
    return YES_OR_NO.get(typed.casefold(), typed) if models in ("yes", "no") else typed


def _plain(text: str) -> str:
    return " ".join(text.split()).casefold().rstrip("?.")


def _number(text: str) -> float | None:
    return float(text.replace(",", ".")) if re.fullmatch(r"\s*-?\d*[.,]?\d+(e-?\d+)?\s*", text) else None
