"""Captions as report.html shows them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from videoprose.common.files import encoded, read_text, write_text
from videoprose.eval.report.content import Card
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.outline import outline_of


def card_for(caption: Caption) -> Card:
    speech = [
        (text, max(0, start - caption.start) / (caption.duration or 1)) for text, start, _ in caption.speech or ()
    ]
    insight = caption.insight
    if caption.correction:  # SGN's steps spell out its own sentence
        insight = json.dumps({name: value for name, value in json.loads(insight).items() if name != "steps"})
    outline = outline_of(caption)
    paragraph = outline.summary if outline and not caption.written_paragraph else caption.paragraph
    return Card(
        caption.id,
        list(zip(caption.sentences, caption.stretches, strict=True)),
        caption.duration,
        insight_json=insight,
        confidences=[each.confidence for each in caption.timed_sentences],
        provenance=caption.provenance if caption.correction or caption.older else "",
        authors=[each.author for each in caption.timed_sentences if caption.correction],
        speech=speech,
        paragraph=paragraph if paragraph != caption.text else "",
    )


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
