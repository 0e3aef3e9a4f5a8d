"""What it costs to confirm one sentence in the viewer, in a short video and in one that is ten times as long.

A confirmation is saved at once. The tables, the JSON and the subtitles are written later, once for all the edits since
the last pause, so that is measured apart.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
from search_scale import sentence

from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.merge import Change
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.viewer.session import Session

SECONDS_PER_SENTENCE, CONFIRMATIONS = 5, 100


class Cost(NamedTuple):
    cpu_seconds: float
    written: int  # bytes, to any file
    kept: int  # bytes, by which the journals grew


def cost_of(action: Callable[[], object], work: Path) -> Cost:
    def totals() -> tuple[int, int]:
        return psutil.Process().io_counters().write_chars, sum(path.stat().st_size for path in work.glob("*.jsonl"))

    before, started = totals(), time.process_time()
    action()
    seconds, after = time.process_time() - started, totals()
    return Cost(seconds, after[0] - before[0], after[1] - before[1])


def described(cost: Cost) -> str:
    return f"{1000 * cost.cpu_seconds:.1f} CPU-ms, {cost.written / 1000:.0f} KB written, {cost.kept:.0f} bytes kept"


def measure(out: Path, count: int) -> None:
    rng = random.Random(0)
    blank = Caption("video", duration=SECONDS_PER_SENTENCE * count, model="synthetic", fingerprint="0" * 32)
    caption = blank.with_sentences([sentence(rng) for _ in range(count)], (), [rng.random() for _ in range(count)])
    folder = CaptionFolder(out)
    folder.write([caption])
    session, costs = Session(SearchIndex(out), Config()), []
    for old in rng.sample(caption.timed_sentences, CONFIRMATIONS):
        confirm = partial(session.correct, "video", [Change(old, old._replace(checked=True))])
        costs.append(cost_of(confirm, folder.work))
    median = Cost(*map(statistics.median, zip(*costs, strict=True)))
    print(f"{count} sentences, one confirmation (median of {CONFIRMATIONS}): {described(median)}")
    print(f"{count} sentences, writing the files after them all: {described(cost_of(session.close, folder.work))}")
    assert (out / "captions.csv").read_text().count("checked by a person") == CONFIRMATIONS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, nargs="+", default=[216, 2160], help=f"at least {CONFIRMATIONS}")
    for count in parser.parse_args().sentences:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), count)


if __name__ == "__main__":
    main()
