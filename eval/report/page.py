"""The report as HTML. Every text is escaped, and the page may run only its own script and load nothing."""

import base64
import hashlib
import html
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from videoprose.common.wording import plural
from videoprose.eval.report.content import LOW_CONFIDENCE, STRIP, Card, Report, Stretch

MOST_TROUBLES_SHOWN = 200
CURVES = {"loss": "Training loss", "word_loss": "Word loss", "validation_cider": "Validation CIDEr"}
_LOADER = PackageLoader(__package__, ".")
# These find the markup of card.html. Text is escaped, so none of it holds a <.
_ARTICLE = re.compile(r'<article data-id="([^"]*)".*?</article>', re.S)
_PICTURE = re.compile(r'data-place="([^"]*)" src="([^"]*)"')
_SENTENCES = re.compile(r'<ol class="moments">.*?</ol>', re.S)
_OLD_SENTENCES = re.compile(r'<p class="searched".*?</p>', re.S)  # in the page of an earlier release
_WORDED_PARTS = [
    re.compile(part, re.S)
    for part in (
        r'<h3>.*?(?=\s*(?:<span class="score">|</h3>))',
        r'<div class="lane stretches">.*?</div>',
        r'<span class="label (?:heading|phrase)".*?</div>',  # SGN's steps, which spell out its sentence
        r'<div class="paragraph.*?</div>',
        r'<div class="references speech.*?</div>',
        r'<div class="references screen.*?</div>',
        _SENTENCES.pattern,
    )
]


class Point(NamedTuple):
    epoch: int
    value: float
    x: float  # x and y run from 0 to 1
    y: float


def render(report: Report) -> str:
    pages = _templates()
    style, script = (_LOADER.get_source(pages, name)[0] for name in ("report.css", "report.js"))
    curves = {title: _curve(report.epochs, key) for key, title in CURVES.items()}
    curves = {title: points for title, points in curves.items() if points}
    return pages.get_template("report.html").render(
        report=report,
        curves=curves,
        most_troubles=MOST_TROUBLES_SHOWN,
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def reworded(page: str, cards: Mapping[str, Card]) -> str:
    """Return the page with these cards' words and times. Pictures and scores stay, so no video is needed."""
    module: Any = _templates().get_template("card.html").module

    def reword(article: re.Match[str]) -> str:
        card = cards.get(html.unescape(article[1]))
        if card is None:
            return article[0]
        text = article[0]
        frames, others = "".join(_SENTENCES.findall(text)), _SENTENCES.sub("", text)
        new = str(module.card(replace(card, thumbnails=_pictures_in(others), frames=_pictures_in(frames))))
        if _OLD_SENTENCES.search(text):
            text = _OLD_SENTENCES.sub('<ol class="moments"></ol>', others)
        for part in _WORDED_PARTS:
            found = part.search(new)
            replacement = found[0] if found else ""
            text = replacement.join(part.split(text))
        return text

    return _ARTICLE.sub(reword, page)


def _pictures_in(markup: str) -> dict[float, str]:
    return {float(place): source for place, source in _PICTURE.findall(markup)}


@cache
def _templates() -> Environment:
    pages = Environment(
        loader=_LOADER, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    pages.filters.update(
        time_in=_time_in, span_in=_span_in, minutes=_minutes, duration=_duration, heat=_heat, ticks=_ticks
    )
    pages.filters["percent"] = lambda share: f"{100 * share:.2f}%"
    pages.globals.update(plural=plural, strip=STRIP, low_confidence=LOW_CONFIDENCE)
    return pages


def _curve(epochs: Sequence[Mapping[str, Any]], key: str) -> list[Point]:
    values = {record["epoch"]: record[key] for record in epochs if record.get(key) is not None}
    if not values:
        return []
    low, high, last = min(values.values()), max(values.values()), max(values)
    return [
        Point(epoch, value, (epoch - 1) / max(last - 1, 1), (value - low) / (high - low) if high > low else 0.5)
        for epoch, value in values.items()
    ]


def _time_in(place: float, card: Card) -> str:
    """Return a place in a video as a player shows it, or as a percentage where features have no times."""
    return f"{place:.0%}" if card.duration is None else _minutes(card.start + place * card.duration)


def _span_in(stretch: Stretch, card: Card) -> str:
    """Return a sentence's start and end, with its length where whole seconds can't tell them apart."""
    start, end = (_time_in(place, card) for place in stretch)
    if start == end and card.duration is not None:
        return f"{start}, for {(stretch[1] - stretch[0]) * card.duration:.2g} s"
    return f"{start}–{end}"


def _minutes(total_seconds: float) -> str:
    minutes, seconds = divmod(round(total_seconds), 60)
    return f"{minutes}:{seconds:02d}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02d}:{seconds:02d}"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _ticks(places: Sequence[float]) -> list[float]:
    """Return the places that differ visibly on a timeline, so that a long video has a bounded number of ticks."""
    return sorted({round(place * 300) / 300 for place in places})


def _heat(weights: Sequence[int]) -> str:
    """Return a CSS gradient with a band for each frame's weight. An element for each would make the page slow."""
    top, width = max(*weights, 1), 100 / len(weights)
    bands = (f"rgb(214 48 49/{weight / top:.2f}) 0 {(at + 1) * width:.1f}%" for at, weight in enumerate(weights))
    return f"linear-gradient(90deg,{','.join(bands)})"
