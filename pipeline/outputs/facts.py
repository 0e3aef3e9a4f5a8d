"""A sentence's fields beside its words and times: its answers, measures and counts, people's cells, and their types."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from videoprose.common.files import digest
from videoprose.models.camera import CAMERAS
from videoprose.models.duplicates import group_duplicates
from videoprose.models.objects.detections import GROUPS
from videoprose.models.objects.findings import SECONDS_IN
from videoprose.models.pretrained.question_forms import form_of
from videoprose.pipeline.inputs.values import (
    COUNT,
    NO,
    NUMBER,
    REJECTED,
    REVIEW,
    SECONDS,
    SHARE,
    TEXT,
    UNSURE,
    YES,
    YES_OR_NO,
    FieldType,
    OneOf,
    Value,
)
from videoprose.pipeline.outputs.caption import Caption, Sentence

MEASURES = ("motion", "sharpness", "black", "frozen", "camera")  # which are columns of the table
SOURCE_MEASURES = ("source_width", "source_height", "source_fps")  # which only conditions name
OTHER_MEASURES = ("camera_direction", "crop")
DUPLICATES, PROBABILITY = "duplicates", " probability"
VIDEO, CAMERA_NAME, CLOCK_TIME, CLOCK_SOURCE = "video", "camera_name", "clock_time", "clock_source"
OF_THE_RECORDING = (CAMERA_NAME, CLOCK_TIME, CLOCK_SOURCE)  # which are columns of the table
OF_EVERY_SENTENCE = ("length", "confidence", "checked")
# A field that is listed here, and that `facts_of` gives, can be named in `--where`.
FIELD_TYPES: dict[str, FieldType] = {
    "length": SECONDS,
    "confidence": SHARE,
    "checked": REVIEW,
    "motion": NUMBER,
    "sharpness": NUMBER,
    **dict.fromkeys(SOURCE_MEASURES, NUMBER),
    "black": SHARE,
    "frozen": SHARE,
    "camera": OneOf(dict.fromkeys(CAMERAS, ())),
    **dict.fromkeys(GROUPS, NUMBER),
    **dict.fromkeys(OF_THE_RECORDING, TEXT),
}

Facts = dict[str, Value]


class ShownAnswer(NamedTuple):
    """The answer that the outputs give for a sentence."""

    text: str
    probability: float | None  # of yes. An answer that a person typed has none


def field_type(name: str) -> FieldType:
    """Return the type of one of our own fields, a question's answers or their probabilities."""
    if name in FIELD_TYPES:
        return FIELD_TYPES[name]
    if is_object_field(name):
        return SECONDS
    if name.endswith(PROBABILITY):
        return SHARE
    return {"yes or no": YES_OR_NO, "count": COUNT}.get(form_of(name).kind, TEXT)


def is_object_field(name: str) -> bool:
    """Whether a field is the detector's: a count, or the seconds in a zone."""
    return name in GROUPS or (name.startswith(SECONDS_IN) and not name.endswith("?"))


def is_measure(name: str) -> bool:
    """Whether a field tells only of a clip's technical quality, and nothing of what it shows."""
    return name in (*MEASURES, *SOURCE_MEASURES, *OTHER_MEASURES, "length", "confidence")


def is_computed(name: str) -> bool:
    """Whether a field is measured or read from the video's file, and so can't be edited."""
    return (
        is_measure(name)
        or is_object_field(name)
        or name in (DUPLICATES, *OF_THE_RECORDING)
        or name.endswith(PROBABILITY)
    )


def with_typed_value(sentence: Sentence, name: str, text: str, is_question: bool) -> Sentence:
    """Return the sentence with what a person typed under `checked`, a question or a column of their own.

    An emptied answer stays empty, and the model's doesn't come back. Raises ValueError for a value of the wrong type.
    """
    if name == "checked":
        return sentence.with_review(REVIEW.parse(text))
    cells = dict(sentence.cells)
    if is_question:
        cells[name] = str(field_type(name).parse(text)) if text.strip() else ""
    elif text:
        cells[name] = text
    else:
        cells.pop(name, None)
    return sentence._replace(cells=tuple(sorted(cells.items())))


def predicted_answers(caption: Caption, sentence: Sentence) -> dict[str, ShownAnswer]:
    """Return the model's answers, by question.

    A sentence that covers several segments takes the likeliest yes, or the highest count. It is a no only if all are.
    """

    def rank(answer: ShownAnswer) -> tuple[float, float]:
        if answer.text.isdecimal() and int(answer.text):
            return int(answer.text), 0
        return {NO: -1, "0": -1, UNSURE: 0}.get(answer.text, 1), answer.probability or 0

    found: dict[str, ShownAnswer] = {}
    for observation in caption.observed(sentence, "answers"):
        for question, text, probability in observation.answers:
            answer = ShownAnswer(text, probability)
            found[question] = max(found.get(question, answer), answer, key=rank)
    return found


def corrected_answers(caption: Caption, sentence: Sentence) -> dict[str, ShownAnswer]:
    """Return the model's answers, with those that a person typed in their place, and without those they emptied."""
    typed = {name: ShownAnswer(cell, None) for name, cell in sentence.cells if name in caption.questions}
    answers = predicted_answers(caption, sentence) | typed
    return {question: answer for question, answer in answers.items() if answer.text}


def measures_of(caption: Caption, sentence: Sentence) -> Facts:
    observations = caption.observed(sentence, "measures")
    return dict(observations[0].measures) if observations else {}


def objects_of(caption: Caption, sentence: Sentence) -> dict[str, float]:
    """Return the most people, vehicles and animals at once in a sentence's span, and its seconds in each zone."""
    found: dict[str, float] = {}
    for observation in caption.observed(sentence, "objects"):
        for name, value in observation.objects:
            before = found.get(name, 0)
            found[name] = max(before, value) if name in GROUPS else round(before + value, 1)
    return found


def recording_facts(caption: Caption, seconds: float) -> Facts:
    """Return a video's camera, and the clock time at a point of it with its source, as far as they are known."""
    facts: Facts = {CAMERA_NAME: caption.camera} if caption.camera else {}
    if caption.clock_start:
        facts |= {CLOCK_TIME: caption.clock_text(seconds), CLOCK_SOURCE: caption.clock_start.described_source}
    return facts


def answer_cells(answers: Mapping[str, ShownAnswer]) -> Facts:
    """Return the answers as the table's cells: one for each, and one for its probability."""
    cells: Facts = {}
    for question, answer in answers.items():
        cells[question] = answer.text
        if answer.probability is not None:
            cells[question + PROBABILITY] = answer.probability
    return cells


def facts_of(caption: Caption, sentence: Sentence) -> Facts:
    """Return every field of a sentence that a condition can name."""
    facts = measures_of(caption, sentence) | objects_of(caption, sentence)
    facts |= {VIDEO: caption.id} | recording_facts(caption, sentence.start)
    facts |= answer_cells(predicted_answers(caption, sentence))
    if caption.duration is not None:
        facts["length"] = round(sentence.end - sentence.start, 3)
    return with_edited_facts(facts, sentence)


def with_edited_facts(facts: Facts, sentence: Sentence) -> Facts:
    """Return the facts with those that a person's edits decide laid over them."""
    facts = {name: value for name, value in facts.items() if name != "confidence"}
    for name, cell in sentence.cells:
        has_probability = facts.pop(name + PROBABILITY, None) is not None
        if has_probability and cell in (YES, NO):
            facts[name + PROBABILITY] = float(cell == YES)
        facts[f"your {name}" if name in OF_EVERY_SENTENCE else name] = cell
    facts["checked"] = REJECTED if sentence.rejected else YES if sentence.is_reviewed else NO
    if sentence.confidence is not None:
        facts["confidence"] = sentence.confidence
    return {name: value for name, value in facts.items() if value != ""}


def columns_of(caption: Caption) -> set[str]:
    """Return the columns that a caption adds to the table."""
    names = set(recording_facts(caption, 0))
    for observation in caption.observations:
        if observation.measures:
            names.update(MEASURES, [DUPLICATES])
        names.update(name for name, _ in observation.objects)
        for question, _, probability in observation.answers:
            names.add(question)
            if probability is not None:
                names.add(question + PROBABILITY)
    return names


def duplicate_groups(captions: Iterable[Caption]) -> dict[tuple[str, str], str]:
    """Name the group of each sentence that has a near-duplicate, by its video and key."""
    members: list[tuple[str, str]] = []

    def signatures() -> Iterator[str]:
        for caption in captions:
            for sentence in caption.timed_sentences:
                if caption.is_clip(sentence):  # any other has only a neighbour's signature, and is no copy of it
                    members.append((caption.id, sentence.key))
                    yield caption.observed(sentence, "measures")[0].signature

    firsts = group_duplicates(signatures())  # for each member, the number of its group's first
    shared = {first for number, first in enumerate(firsts) if first != number}
    return {
        member: f"g{digest(members[first])[:8]}"
        for member, first in zip(members, firsts, strict=True)
        if first in shared
    }
