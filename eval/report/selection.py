"""Which videos a report shows, and in how much detail, so that the page stays small enough to open and to send."""

from collections.abc import Sequence
from typing import NamedTuple

from videoprose.common.wording import plural
from videoprose.eval.report.content import STRIP, Card

SHARE_KEPT_FOR_THE_WORST = 0.25
# The page aims for at most this size. One that is asked to show more than 200 videos grows in proportion.
BUDGET_KILOBYTES, KILOBYTES_PER_VIDEO = 16_000, 80
THUMBNAIL_KILOBYTES, SENTENCE_KILOBYTES, CUE_KILOBYTES = 2, 0.8, 0.15


class Detail(NamedTuple):
    """How the sentences' frames are shown."""

    side: int  # the shorter one, in pixels
    kilobytes: float  # that a 16:9 frame of real footage takes in the page
    most_per_sentence: int | None = None


# From the most to the least. There are few, because the frames are encoded again whenever a folder moves to another.
DETAILS = (Detail(360, 12), Detail(180, 5), Detail(180, 5, 1), Detail(90, THUMBNAIL_KILOBYTES, 1))


def sample(cards: Sequence[Card], most: int) -> tuple[list[Card], str]:
    """Return at most this many cards, the best or most confident first, and a sentence that says which.

    There are fewer if their videos are so long that they wouldn't fit the page in the least detail.
    """
    ranked, budget = sorted(cards, key=_rank), _budget(most)
    chosen, note = _spread(ranked, most)
    while len(chosen) > 1 and _kilobytes(chosen, DETAILS[-1]) > budget:
        fitting = int(len(chosen) * budget / _kilobytes(chosen, DETAILS[-1]))
        chosen, note = _spread(ranked, max(1, fitting))
    return chosen, note


def detail_for(cards: Sequence[Card], most: int) -> Detail:
    """Return the most detail in which the sampled cards fit the page. `most` is as for `sample`."""
    return next((each for each in DETAILS if _kilobytes(cards, each) <= _budget(most)), DETAILS[-1])


def note_on_frames(cards: Sequence[Card], detail: Detail) -> str:
    """Return a sentence that says which frames are shown, if the model was given frames of its own."""
    if not any("seen" in card.insight for card in cards):
        return ""
    if detail.most_per_sentence:
        return "To keep this page small, each sentence has only one of the frames that the model saw."
    return "Each sentence has the frames that the model saw."


def _spread(ranked: Sequence[Card], count: int) -> tuple[list[Card], str]:
    """Choose the worst cards, and others at even steps down the ranking."""
    if len(ranked) <= count:
        return list(ranked), f"{plural(len(ranked), 'video is', 'videos are')} shown."
    measures = {"CIDEr": ranked[0].cider, "confidence": ranked[-1].least_confidence}
    measure = next((name for name, value in measures.items() if value is not None), None)
    worst = int(count * SHARE_KEPT_FOR_THE_WORST) if measure else 0
    rest, spread = len(ranked) - worst, count - worst
    chosen = [*(ranked[number * rest // spread] for number in range(spread)), *ranked[rest:]]
    which = f"the {worst} with the lowest {measure}, and an even sample of the others" if worst else "an even sample"
    shown = f"{count:,} of {len(ranked):,} videos {'is' if count == 1 else 'are'} shown and searched here"
    return chosen, f"{shown}: {which}. captions.csv and `pipeline view` have them all."


def _rank(card: Card) -> tuple[float, float, str]:
    return -(card.cider or 0), -(1 if card.least_confidence is None else card.least_confidence), card.id


def _budget(most: int) -> float:
    return max(BUDGET_KILOBYTES, most * KILOBYTES_PER_VIDEO)


def _kilobytes(cards: Sequence[Card], detail: Detail) -> float:
    """Estimate the size of these cards in the page."""
    total = 0.0
    for card in cards:
        total += len(STRIP) * THUMBNAIL_KILOBYTES + len(card.frame_places(detail.most_per_sentence)) * detail.kilobytes
        total += len(card.sentences) * SENTENCE_KILOBYTES + (len(card.speech) + len(card.screen_text)) * CUE_KILOBYTES
    return total
