"""The triplets that a run's report highlights."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from videoprose.common.errors import UserError
from videoprose.eval.report.content import Card
from videoprose.eval.report.selection import sample
from videoprose.models.text import spacy_model

log = logging.getLogger(__name__)

_load_parser = lru_cache(1)(spacy_model.load)  # an ablation writes a report for each of its runs


def with_triplets(cards: Sequence[Card], max_shown: int, parser: str) -> list[Card]:
    """Add the triplets of the model's sentences and of the open references, to the cards that the report will show.

    A caption that a person has corrected gets none, as it gets no other marks.
    """
    from videoprose.models.text.triplets import locate_triplets

    try:
        nlp = _load_parser(parser)
    except UserError as error:  # the scores may be made on a machine that never parsed the captions
        log.warning("The report will highlight no triplets. %s", error)
        return list(cards)
    shown, _ = sample(cards, max_shown)
    texts_of = {}
    for card in shown:
        sentences = [] if card.authors else [text for text, _ in card.sentences]
        texts_of[card.id] = [*sentences, *card.open_references]
    texts = sorted({text for each in texts_of.values() for text in each})
    triplets = dict(zip(texts, locate_triplets(nlp, texts), strict=True))
    return [replace(card, triplets={text: triplets[text] for text in texts_of.get(card.id, ())}) for card in cards]
