"""What `caption` prints. Stdout has a line for each video, for scripts. The details for a reader go to stderr."""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from videoprose.eval.report.content import LOW_CONFIDENCE
from videoprose.models.objects.detections import GROUPS
from videoprose.models.text.paragraphs import player_time
from videoprose.pipeline.outputs.answer_summary import QuestionSummary, summarize_answers
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.facts import objects_of
from videoprose.pipeline.outputs.outline import outline_of

MOST_SENTENCES, MOST_ANSWERS = 20, 8  # that are listed, for a video and for a question
BETTER_MODEL = (
    "An answer is unsure where the evidence is weak. A larger model can answer more: add --model medium or large, or "
    "name a served one with --endpoint and --model."
)


def print_captions(captions: Iterable[Caption]) -> bool:
    """Print those that were written now. Returns whether there are any."""
    written = [each for each in captions if (each.sentences or each.failure is None) and not each.older]
    for caption in written:
        outline = outline_of(caption)
        print(f"{caption.id}: {outline.summary if outline else caption.paragraph}", flush=True)
        _print_details(sentence_lines(caption))
    return bool(written)


def print_answers(out: Path) -> None:
    """Print what the folder's sentences answer to its questions, if it has any."""
    summaries = summarize_answers(CaptionFolder(out).catalog)
    for summary in summaries:
        _print_details(answer_lines(summary))
    if any(summary.has_unsure for summary in summaries):
        _print_details([BETTER_MODEL])


def sentence_lines(caption: Caption) -> Iterator[str]:
    """Yield a line for each of the first sentences, with its times, its counts, and a mark if it is in doubt."""
    for sentence in caption.timed_sentences[:MOST_SENTENCES]:
        times = "" if caption.duration is None else f"{_span(sentence.start, sentence.end)}  "
        doubt = f"  (low confidence: {sentence.confidence:.2f})" if _is_in_doubt(sentence) else ""
        yield f"  {times}{sentence.text}{_counts(caption, sentence)}{doubt}"
    rest = caption.timed_sentences[MOST_SENTENCES:]
    if rest:
        yield f"  and {len(rest)} more, {sum(map(_is_in_doubt, rest))} of them with low confidence"


def answer_lines(summary: QuestionSummary) -> Iterator[str]:
    """Yield how many sentences got each answer, and then the likeliest yeses or the highest counts."""
    counts = [f"{answer} ({count})" for answer, count in summary.counts.most_common(MOST_ANSWERS)]
    more = ["and others"] if len(summary.counts) > MOST_ANSWERS else []
    yield f"{summary.question}  {', '.join([*counts, *more]) or 'no answers'}"
    for lead in summary.leads:
        times = "" if lead.timestamp is None else f"  {_span(*lead.timestamp)}"
        probability = "" if lead.probability is None else f", {lead.probability:.2f}"
        yield f"  {lead.video}{times}  {lead.answer}{probability}"


def _counts(caption: Caption, sentence: Sentence) -> str:
    """Write how many people, vehicles and animals the detector found, leaving out those of which it found none."""
    found = objects_of(caption, sentence)
    counts = [f"{group}: {found[group]:g}" for group in GROUPS if found.get(group)]
    return f"  ({', '.join(counts)})" if counts else ""


def _is_in_doubt(sentence: Sentence) -> bool:
    return sentence.confidence is not None and sentence.confidence < LOW_CONFIDENCE and not sentence.is_reviewed


def _span(start: float, end: float) -> str:
    """Write a span in whole seconds, or with as many decimals as it takes to tell its start from its end."""
    for digits in range(4):
        if round(start, digits) != round(end, digits):
            return f"{player_time(start, digits)}-{player_time(end, digits)}"
    return player_time(start)


def _print_details(lines: Iterable[str]) -> None:
    for line in lines:
        print(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line), file=sys.stderr)  # a terminal would obey these
