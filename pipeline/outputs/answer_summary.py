"""What a folder's sentences answer to each question, in brief."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from videoprose.common.spans import Span
from videoprose.pipeline.inputs.values import COUNT, REJECTED, UNSURE, YES
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.outputs.database import as_text
from videoprose.pipeline.outputs.facts import PROBABILITY, Facts, field_type, is_computed
from videoprose.pipeline.outputs.moments import Moment

MOST_LEADS = 5


class Lead(NamedTuple):
    """A moment that is worth a look."""

    video: str
    timestamp: Span | None
    answer: str
    probability: float | None


@dataclass
class QuestionSummary:
    question: str
    counts: Counter[str] = field(default_factory=Counter)  # of sentences, by answer
    leads: list[Lead] = field(default_factory=list)  # the likeliest yeses, or the highest counts

    @property
    def has_unsure(self) -> bool:
        return UNSURE in self.counts


def summarize_answers(catalog: Catalog) -> list[QuestionSummary]:
    """Summarise the answers of all the folder's sentences, as people have corrected them."""
    # Unlike a field, a question ends with a mark.
    questions = [name for name in catalog.moments.observed_columns() if not (is_computed(name) or name[-1].isalnum())]
    summaries = [QuestionSummary(question) for question in questions]
    best: dict[str, list[tuple[float, int, Facts]]] = {question: [] for question in questions}
    for moment, facts in catalog.moments.facts() if questions else ():
        for summary in summaries:
            if summary.question in facts and facts["checked"] != REJECTED:
                summary.counts[str(facts[summary.question])] += 1
                interest, leading = _interest(summary.question, facts), best[summary.question]
                if interest > 0:
                    leading.append((-interest, moment, facts))
                    leading[:] = sorted(leading, key=lambda entry: entry[:2])[:MOST_LEADS]
    for summary in summaries:
        summary.leads = [_lead(catalog, moment, summary.question, facts) for _, moment, facts in best[summary.question]]
    return summaries


def _interest(question: str, facts: Facts) -> float:
    answer = str(facts[question])
    if field_type(question) is COUNT:
        return int(answer) if answer.isdecimal() else 0
    if answer in (YES, UNSURE):
        return float(facts.get(question + PROBABILITY, answer == YES))
    return 0


def _lead(catalog: Catalog, moment: int, question: str, facts: Facts) -> Lead:
    ((video, record),) = catalog.rows("SELECT video, moment FROM moments WHERE id = ?", moment)
    probability = facts.get(question + PROBABILITY)
    timestamp = Moment.from_record(json.loads(record)).timestamp
    return Lead(as_text(video), timestamp, str(facts[question]), None if probability is None else float(probability))
