"""report.html, and beside it all that it shows, so that a correction reaches the page without another run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from videoprose.common.errors import UserError, check_format_version
from videoprose.common.files import read_json, write_text
from videoprose.eval.report.content import Card, Report
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.outputs.caption import Caption

FORMAT_VERSION = 1
CONTENT = ".report.json"


def card_for(caption: Caption, references: Sequence[str] = (), cider: float | None = None) -> Card:
    speech = [
        (text, max(0, start - caption.start) / (caption.duration or 1)) for text, start, _ in caption.speech or ()
    ]
    insight = caption.insight
    if caption.correction:  # SGN's steps spell out its own sentence
        insight = json.dumps({name: value for name, value in json.loads(insight).items() if name != "steps"})
    return Card(
        caption.id,
        list(zip(caption.sentences, caption.stretches, strict=True)),
        caption.duration,
        references,
        cider,
        insight,
        confidences=caption.confidences,
        provenance=caption.provenance if caption.correction or caption.older else "",
        authors=caption.authors,
        speech=speech,
    )


def write_page(report: Report, page: Path, content: Path) -> None:
    from videoprose.eval.report.page import render

    write_text(content, json.dumps({"format_version": FORMAT_VERSION, **asdict(report)}))
    write_text(page, render(report))


def read_content(content: Path) -> Report | None:
    try:
        record = read_json(content)
    except UserError:  # missing or damaged
        return None
    check_format_version(record.pop("format_version", None), FORMAT_VERSION, content)
    cards = [
        Card(**each | {"pictures": {float(place): data for place, data in each["pictures"].items()}})
        for each in record["cards"]
    ]
    return Report(**record | {"cards": cards})


def show_corrections(page: Path, content: Path, captions: Mapping[str, Caption]) -> None:
    if not page.exists():
        return
    if (report := read_content(content)) is None:
        page.unlink()
        log.info("%s lacked the latest corrections, so it is removed until the next run.", page)
        return

    def corrected(card: Card) -> Card:
        if card.id not in captions:
            return card
        caption = replace(captions[card.id], insight=card.insight_json)
        return replace(card_for(caption, card.references, card.cider), pictures=card.pictures)

    write_page(replace(report, cards=list(map(corrected, report.cards))), page, content)
