"""Captions as report.html shows them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from videoprose.common.files import encoded, read_text, write_text
from videoprose.common.spans import Cue
from videoprose.eval.report.content import Card, Fact
from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.inputs.values import NO, UNSURE
from videoprose.pipeline.inputs.video import ScreenText
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.facts import corrected_answers, objects_of
from videoprose.pipeline.outputs.outline import outline_of


def card_for(caption: Caption) -> Card:
    insight = caption.insight
    if caption.correction:  # SGN's steps spell out its own sentence
        insight = json.dumps({name: value for name, value in json.loads(insight).items() if name != "steps"})
    outline = outline_of(caption)
    paragraph = outline.summary if outline and not caption.written_paragraph else caption.paragraph
    sentences = caption.timed_sentences
    return Card(
        caption.id,
        list(zip(caption.sentences, caption.stretches, strict=True)),
        caption.duration,
        insight_json=insight,
        confidences=[each.confidence for each in sentences],
        provenance=caption.provenance if caption.correction or caption.older else "",
        authors=[_credit(each) for each in sentences if caption.correction],
        speech=_placed(caption, caption.speech or ()),
        screen_text=_placed(caption, caption.screen_text or ()),
        facts=[_facts(caption, each) for each in sentences if caption.observations],
        paragraph=paragraph if paragraph != caption.text else "",
        file=caption.file or "",
        start=caption.start,
        camera=caption.camera,
        clock_times=[
            f"{caption.clock_time(each.start):%Y-%m-%d %H:%M:%S}" for each in sentences if caption.clock_start
        ],
    )


def _credit(sentence: Sentence) -> str:
    """Say who wrote a sentence, and whether a person has confirmed it."""
    if sentence.author == PERSON:
        return "a person"
    return f"{sentence.author}, confirmed by a person" if sentence.checked else sentence.author


def _placed(caption: Caption, cues: Iterable[Cue | ScreenText]) -> list[tuple[str, float]]:
    """Return each cue's text, and its start as a share of the video."""
    return [(cue[0], max(0, cue[1] - caption.start) / (caption.duration or 1)) for cue in cues]


def _facts(caption: Caption, sentence: Sentence) -> list[Fact]:
    """Return a sentence's answers, and the objects that were counted in it."""
    facts = []
    for question, answer in corrected_answers(caption, sentence).items():
        # A search for "car" must not find every sentence that was asked "Is there a car?".
        is_denied = answer.text in (NO, UNSURE, "0")
        search_text = answer.text if is_denied else f"{question} {answer.text}"
        facts.append(Fact(question, answer.text, answer.probability, search_text))
    for name, count in objects_of(caption, sentence).items():
        if count:
            facts.append(Fact(name, f"{count:g}", search_text=name))
    return facts


def scored_card(caption: Caption, references: Sequence[str], metrics: Mapping[str, Any]) -> Card:
    """Return a card with its scores. A corrected caption gets no underlining, which is of the model's own words."""
    scores = metrics["per_video"].get(caption.id, {})
    return replace(
        card_for(caption),
        references=references,
        cider=scores.get("CIDEr"),
        factuality=scores.get("Factuality"),
        unsupported=() if caption.correction else metrics["unsupported"].get(caption.id, ()),
    )


def reword(page: Path, captions: Sequence[Caption]) -> None:
    """Put these captions' words into the page, so that a correction reaches it without another run."""
    if captions and page.exists():
        from videoprose.eval.report.page import reworded

        cards = {encoded(each.id).decode(): card_for(each) for each in captions}
        write_text(page, reworded(read_text(page), cards))
