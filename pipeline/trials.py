"""`caption --sample`: what the other videos would cost, and a page that shows each trial beside the frames."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from videoprose.common.files import digest
from videoprose.extract.sampling import middles
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.engine.step import Policy, Step
from videoprose.pipeline.estimate import probed_sample, roughly
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.own_files import OwnFiles
from videoprose.pipeline.stages.captions import NewCaptions
from videoprose.pipeline.stages.raw_videos import NewVideos
from videoprose.pipeline.stages.report import Thumbnails

PAGE, WORK = "sample.html", "trials"
LARGEST_SAMPLE, MOST_TRIALS, MOST_ROWS = 200, 6, 30  # the last for each video


def note_trial(videos: NewVideos, stage: NewCaptions) -> str:
    """Once the sample is captioned. Returns the estimate."""
    work, config, captions = videos.folder.with_name(WORK), stage.config, stage.captions()
    estimate = _estimate(videos, [step for each in (*stage.upstream(), stage) for step in each.steps()], work)
    told = {"context": config.context or config.context_table, "language": config.language}
    label = [stage.describer.author, getattr(stage.family.own, "prompt", "")]
    label += (f"{name}: {value}" for name, value in told.items() if value)
    said = {each.fingerprint: [sentence[:3] for sentence in each.timed_sentences] for each in captions}
    trials, key = Journal(work / "trials.jsonl"), digest([label, stage.describer.journal.path.name])
    turn = max((each["turn"] for each in trials.records.values()), default=0) + 1
    trials.add({key: {"turn": turn, "label": label, "said": said, "estimate": estimate}})
    shown = sorted(trials.records.values(), key=lambda each: each["turn"])[-MOST_TRIALS:]
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    page = pages.get_template("trials.html").render(trials=shown, rows=_rows(captions, stage, shown, work))
    OwnFiles(work / "page.jsonl").write({config.out / PAGE: page})
    return estimate


def _estimate(videos: NewVideos, steps: Sequence[Step[Any]], work: Path) -> str:
    """A step that had nothing to do goes at the pace that it last had."""
    paces, names = Journal(work / "paces.jsonl"), ["/".join(step.journal.path.parts[-2:]) for step in steps]
    paces.add(
        {
            name: {"seconds": step.pace * len(step.items) / _length(videos)}
            for name, step in zip(names, steps, strict=True)
            if step.pace
        }
    )
    sampled = {each.address for each in videos.step.items.values()}
    if not (others := [each for each in videos.listed.values() if each.address not in sampled]):
        return "The sample is all of the videos."
    probing = probed_sample(others, videos.config)
    seconds = sum(each.duration or 0 for each in probing.videos()) * len(others) / len(probing.items)
    pace = sum(paces.records[name]["seconds"] for name in set(names) if name in paces.records)
    tokens = [record["tokens"] for step in steps for record in step.results().values() if "tokens" in record]
    read, written = (round(sum(each[at] for each in tokens) * seconds / _length(videos)) for at in range(2))
    cost = (
        f"about {read:,} tokens read and {written:,} written" if read or written else "no tokens that a server counts"
    )
    time = f"about {roughly(pace * seconds)} here" if pace else "an unknown time, since the sample was done already"
    return f"The other {len(others):,} videos, {seconds / 3600:,.2f} hours, would take {time}, and {cost}."


def _length(videos: NewVideos) -> float:
    return sum(each.duration or 0 for each in videos.videos) or 1


def _rows(captions: Sequence[Caption], stage: NewCaptions, trials: Sequence[dict[str, Any]], work: Path) -> list[Any]:
    """One for each sentence of the latest trial, with what each trial said of that stretch."""
    videos = {each.id: each for each in stage.corpus.videos}
    rows = [
        (each, *pair)
        for each in captions
        for pair in list(zip(each.timed_sentences, each.stretches, strict=True))[:MOST_ROWS]
    ]
    places = {
        str(at): (videos[each.id], list(middles(start, end, 4)))
        for at, (each, _, (start, end)) in enumerate(rows)
        if stage.config.report.thumbnails and each.duration
    }
    with Executor(stage.config) as executor:
        (step := Thumbnails(work / "thumbnails.jsonl", places, stage.corpus.frames)).run(executor, Policy(True))
    pictures = step.results()

    def during(said: Sequence[Any], start: float, end: float) -> str:
        return " ".join(text for text, a, b in said if 2 * (min(b, end) - max(a, start)) >= min(b - a, end - start))

    return [
        (
            each.id,
            sentence,
            pictures.get(str(at), {}).get("pictures", ()),
            [during(trial["said"].get(each.fingerprint, ()), *sentence.span) for trial in trials],
        )
        for at, (each, sentence, _) in enumerate(rows)
    ]
