"""A page about a training set: contact sheets of what was kept and what was left out, and histograms."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from videoprose.common.box import CropBox
from videoprose.common.files import digest, write_text
from videoprose.pipeline.dataset.cutter import WORK
from videoprose.pipeline.dataset.selection import ClipCandidate, counted, kept
from videoprose.pipeline.dataset.shapes import Size
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.ops.thumbnails import Strip, make_thumbnails

REPORT = "report.html"
MOST_KEPT, MOST_FOR_A_REASON = 200, 24  # pictures
BARS = 10  # of a histogram, at most


class Tile(NamedTuple):
    candidate: ClipCandidate
    picture: str | None  # a data URL of the whole frame
    shown: CropBox  # the part of it that the clip has


class Sheet(NamedTuple):
    reason: str  # empty for the clips that were kept
    total: int
    private: int  # how many of them may not be shown
    tiles: list[Tile]


def write_report(out: Path, summary: str, candidates: Sequence[ClipCandidate], run: Run, frames: FrameStore) -> None:
    """Write the page into the set. It travels with the set, so it only counts the clips that are private."""
    by_reason = defaultdict[str, list[ClipCandidate]](list)
    for candidate in candidates:
        by_reason[candidate.reason].append(candidate)
    samples = {
        reason: _sample(group, MOST_FOR_A_REASON if reason else MOST_KEPT) for reason, group in by_reason.items()
    }
    pictures = _pictures([each for sample in samples.values() for each in sample], out, run, frames)
    sheets = []
    for reason in sorted(by_reason, key=lambda reason: (bool(reason), -len(by_reason[reason]))):
        group = by_reason[reason]
        tiles = [Tile(each, pictures.get(each.name), _shown(each)) for each in samples[reason]]
        sheets.append(Sheet(reason, len(group), sum(each.is_private for each in group), tiles))
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.globals["counted"] = counted
    page = environment.get_template(REPORT).render(summary=summary, sheets=sheets, histograms=_histograms(candidates))
    write_text(out / REPORT, page)


def _sample(candidates: Sequence[ClipCandidate], most: int) -> list[ClipCandidate]:
    """Choose some to show, by a hash of their names, so that the choice changes little as the set does."""
    public = (each for each in candidates if not each.is_private and each.video.info)
    return sorted(sorted(public, key=lambda each: digest(each.name))[:most], key=lambda each: each.name)


def _pictures(candidates: Sequence[ClipCandidate], out: Path, run: Run, frames: FrameStore) -> dict[str, str]:
    """Return, by name, an early frame of each candidate.

    It is one that the model was shown, which is stored. Or else it is the first, which is often a key frame.
    """
    positions: dict[str, float] = {}
    reaches = defaultdict[str, dict[float, float]](dict)  # by video and position
    for each in candidates:
        info = each.video.info
        assert info
        start = each.spec.start if each.spec else each.sentence.start - info.start
        positions[each.name] = min(1, max(0, start + info.step / 2) / info.duration)
        reaches[each.video.id][positions[each.name]] = (each.sentence.end - each.sentence.start) / 2
    videos = {each.video.id: each.video for each in candidates}
    strips = [Strip(videos[video], sorted(of_video), of_video) for video, of_video in reaches.items()]
    thumbnails = make_thumbnails(run, out / WORK / "thumbnails.jsonl", frames, strips, keeps_no_others=True)
    having = (each for each in candidates if each.video.id in thumbnails)
    return {each.name: thumbnails[each.video.id][positions[each.name]] for each in having}


def _shown(candidate: ClipCandidate) -> CropBox:
    info = candidate.video.info
    assert info
    return candidate.spec.crop if candidate.spec else CropBox(0, 0, info.width, info.height)


def _histograms(candidates: Sequence[ClipCandidate]) -> dict[str, list[tuple[str, int]]]:
    """Return, by title, each bar's label and its number of clips."""
    specs = [each.spec for each in kept(candidates) if each.spec]
    sizes = Counter(str(Size(spec.width, spec.height)) for spec in specs).most_common()
    if len(sizes) > BARS:
        sizes[BARS - 1 :] = [("others", sum(count for _, count in sizes[BARS - 1 :]))]
    return {
        "Length in seconds": _binned([spec.seconds for spec in specs]),
        "Size": sizes,
        "Motion": _binned([float(each.measures["motion"]) for each in kept(candidates)]),
    }


def _binned(values: Sequence[float]) -> list[tuple[str, int]]:
    distinct = Counter(round(value, 3) for value in values)
    if len(distinct) <= BARS // 2:
        return [(f"{value:g}", count) for value, count in sorted(distinct.items())]
    counts, edges = np.histogram(values, BARS)
    labels = (f"{low:.3g} to {high:.3g}" for low, high in pairwise(edges))
    return list(zip(labels, counts.tolist(), strict=True))
