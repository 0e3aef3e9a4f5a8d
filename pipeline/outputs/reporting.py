"""report.html for `run` and for `caption`: choosing the videos to show, and fetching their thumbnails."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from videoprose.common.files import write_text
from videoprose.eval.report.content import Card, Report, sample
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.inputs.footage import Footage
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.settings import Config
from videoprose.pipeline.steps.picturing import Picturing, Sitting

REPORT = "report.html"


def card_for(caption: Caption, references: Sequence[str] = (), cider: float | None = None) -> Card:
    sentences = list(zip(caption.sentences, caption.stretches, strict=True))
    return Card(caption.id, sentences, caption.duration, references, cider, caption.insight)


def write_report(
    path: Path, report: Report, footage: Mapping[str, Footage], work: Path, config: Config, executor: Executor
) -> None:
    """`report` comes with a card for every video. `work` is where thumbnails are kept for the next time."""
    from videoprose.eval.report.page import render

    cards, sampling = sample(report.cards, config.report.videos)
    pictured = [card for card in cards if card.id in footage and config.report.thumbnails]
    sittings = {card.id: Sitting(footage[card.id], card.pictured_places()) for card in pictured}
    step = Picturing(work / "thumbnails.jsonl", sittings, config.features.decode_deadline)
    step.run(executor, Policy(retry_failed=True))
    step.journal.keep_only(step.keys.values())
    pictures = step.pictures()
    cards = [replace(card, pictures=pictures.get(card.id, {})) for card in cards]
    write_text(path, render(replace(report, cards=cards, sampling=sampling)))
