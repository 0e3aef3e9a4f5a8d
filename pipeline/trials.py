"""`caption --sample`: a trial on a few videos, what the others would cost, and a page that compares the trials.

A trial changes neither the folder's captions nor its settings. Its results are cached, so adopting it repeats no work.
"""

from collections.abc import Sequence
from heapq import nsmallest
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from videoprose.common.errors import UsageError
from videoprose.common.files import digest
from videoprose.common.spans import Span
from videoprose.common.wording import plural
from videoprose.extract.sampling import middles
from videoprose.pipeline.caption_job import CaptionJob, with_failures
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.estimate import Workload, estimate_seconds, measured_rates, record_rates, roughly
from videoprose.pipeline.families.base import BUNDLE, Family
from videoprose.pipeline.flows import Captioned, caption_flow
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.thumbnails import Strip, make_thumbnails
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.own_files import OwnFiles

PAGE, WORK = "sample.html", "trials"
LARGEST_SAMPLE, MOST_TRIALS = 200, 6
MOST_ROWS_PER_VIDEO, FRAMES_PER_ROW = 30, 4


class Trial(NamedTuple):
    captions: list[Caption]
    estimate: str  # of the other videos


def run_trial(job: CaptionJob, size: int, retry_failed: bool) -> Trial:
    if not 1 <= size <= LARGEST_SAMPLE:
        raise UsageError(f"--sample takes from 1 to {LARGEST_SAMPLE} videos.")
    listed, work = job.list_videos(), job.work / WORK
    sample = nsmallest(size, listed, key=lambda video: digest(video.id))  # a larger sample holds every smaller one
    with only_run_in(job.work):
        work.mkdir(exist_ok=True)
        family, run = job.prepare_family(sample, work / BUNDLE), job.new_run(retry_failed=retry_failed)
        captioned = caption_flow(run, family, sample)
        estimate = _estimate(run, family, captioned, [video for video in listed if video not in sample])
        _write_page(run, family, captioned, _record_trial(work, family, captioned.captions, estimate), work)
        family.config.frame_store(job.work).trim()
    return Trial(with_failures(captioned.captions, run.failures()), estimate)


def _estimate(run: Run, family: Family, sample: Captioned, others: Sequence[Video]) -> str:
    length = sum(video.duration or 0 for video in sample.videos) or 1
    record_rates(family, run.timings, length, sample.segments)
    if not others:
        return "The sample is all of the videos."
    workload = Workload.of(others, family.config)
    scale = workload.seconds / length
    seconds = estimate_seconds(family, workload, measured_rates(family), segments=scale * sample.segments)
    read, written = (round(scale * sum(tokens[kind] for tokens in run.tokens)) for kind in range(2))
    cost = "use no tokens on a server"
    if read or written:
        cost = f"use about {read:,} tokens read and {written:,} written"
    hours = workload.seconds / 3600
    return (
        f"The other {plural(len(others), 'video')}, {hours:,.2f} hours, would take about {roughly(seconds)} here, "
        f"and {cost}."
    )


def _record_trial(work: Path, family: Family, captions: Sequence[Caption], estimate: str) -> list[dict[str, Any]]:
    """Add this trial to the folder's, and return the latest ones, oldest first."""
    config = family.config
    asked = {"context": config.context or config.context_table, "language": config.language}
    label = [family.author, getattr(family.settings, "prompt", "")]
    label += (f"{name}: {value}" for name, value in asked.items() if value)
    sentences = {
        caption.fingerprint: [(each.text, each.start, each.end) for each in caption.timed_sentences]
        for caption in captions
    }
    trials = Journal(work / "trials.jsonl")
    turn = max((trial["turn"] for trial in trials.records.values()), default=0) + 1
    record = {"turn": turn, "label": label, "said": sentences, "estimate": estimate}
    trials.add({digest([label, family.caption_key()]): record})
    return sorted(trials.records.values(), key=lambda trial: trial["turn"])[-MOST_TRIALS:]


def _write_page(run: Run, family: Family, sample: Captioned, trials: Sequence[dict[str, Any]], work: Path) -> None:
    """Write a page with a row for each sentence of the latest trial, and what every trial said of the same span."""
    config, videos = family.config, {video.id: video for video in sample.videos}
    sentences = [
        (caption, sentence, list(middles(*stretch, FRAMES_PER_ROW)))
        for caption in sample.captions
        for sentence, stretch in list(zip(caption.timed_sentences, caption.stretches, strict=True))[
            :MOST_ROWS_PER_VIDEO
        ]
    ]
    strips = [Strip(videos[caption.id], positions) for caption, _, positions in sentences if config.report.thumbnails]
    thumbnails = make_thumbnails(run, work / "thumbnails.jsonl", config.frame_store(work.parent), strips)
    rows = []
    for caption, sentence, positions in sentences:
        pictures = [thumbnails[caption.id][each] for each in positions if each in thumbnails.get(caption.id, {})]
        texts = [_said_during(trial["said"].get(caption.fingerprint, ()), sentence.span) for trial in trials]
        rows.append((caption.id, sentence, pictures, texts))
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("trials.html").render(trials=trials, rows=rows)
    OwnFiles(work / "page.jsonl").write({config.out / PAGE: page})


def _said_during(sentences: Sequence[Any], span: Span) -> str:
    """Join the sentences that overlap the span by at least half of the shorter of the two."""
    return " ".join(
        text
        for text, start, end in sentences
        if 2 * (min(end, span[1]) - max(start, span[0])) >= min(end - start, span[1] - span[0])
    )
