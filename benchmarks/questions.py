"""How right the default model's answers are on MSR-VTT clips, each taken as one segment.

`questions.csv` has a pattern for each question. A clip is a true yes if four or more of its references match that, a
true no if none does, and otherwise left out. `people_counts.csv` has model-labelled counts of people in 60 test clips.
Results are cached in the work folder, so a second run carries on.
"""

import argparse
import csv
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from videoprose.models.pretrained.questions import NO, UNSURE, YES
from videoprose.pipeline.backends.base import Backend
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.families import load_family
from videoprose.pipeline.ops.objects import detect_objects
from videoprose.pipeline.ops.questions import answering_op, segment_question
from videoprose.pipeline.settings.layers import build_config
from videoprose.pipeline.stages.features import new_corpus
from videoprose.pipeline.stages.layout import caption_stages
from videoprose.pipeline.stages.raw_videos import list_videos, probe_new_videos

FEWEST_MENTIONS = 4
HOW_MANY, FALL = "How many people are there?", "Does a person fall?"

Truths = dict[tuple[str, str], str]  # by video and question


def read_rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def derived_truths(data: Path, splits: Collection[str], uses: Collection[str]) -> Truths:
    """Label the clips of these splits for the questions that have one of these uses."""
    references = defaultdict(list)
    for row in read_rows(data / "msrvtt/captions.csv"):
        if row["split"] in splits:
            references[row["video"]].append(row["caption"])
    questions = [row for row in read_rows(Path(__file__).with_name("questions.csv")) if row["use"] in uses]
    truths = {}
    for video, captions in references.items():
        for row in questions:
            mentions = sum(bool(re.search(row["pattern"], caption, re.I)) for caption in captions)
            if not 0 < mentions < FEWEST_MENTIONS:
                truths[video, row["question"]] = YES if mentions else NO
    return truths


@contextmanager
def detected_clips(files: Sequence[Path], work: Path) -> Iterator[tuple[Run, Corpus, Backend]]:
    """Take each clip as one segment, and detect its objects. Nothing is captioned."""
    settings = {"model": "vlm", "pretrained.clip_seconds": 60, "objects.detect": True, "executor": "local"}
    family = load_family(build_config(settings | {"out": work}))
    assert family.backend
    with Executor(family.config) as executor:
        run = Run(executor, caption_stages(work))
        with run.stage("raw_videos") as stage:
            videos = probe_new_videos(
                run, stage, family.config, list_videos(family.config, list(map(str, files))), False
            )
        corpus = replace(new_corpus(run.without_computing(), work / "features", family, []), videos=videos)
        yield run, detect_objects(run, family.segment(run, corpus), family.backend), family.backend


def answers_to(truths: Truths, files: Sequence[Path], work: Path) -> Truths:
    with detected_clips(files, work) as (run, corpus, backend):
        questions = [segment_question(corpus, backend, corpus.segments[video][0], text) for video, text in truths]
        results = run.map(answering_op(corpus, backend, work / "captions"), questions)
    return {(question.video.id, question.text): record["answer"] for question, record in results.done}


def table_row(name: str, pairs: Counter[tuple[str, str]]) -> str:
    cells = [name]
    for truth in (YES, NO):
        total = sum(pairs[truth, answer] for answer in (YES, UNSURE, NO))
        cells += [str(total), " / ".join(f"{pairs[truth, each] / (total or 1):.0%}" for each in (YES, UNSURE, NO))]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds msrvtt/ and actions/")
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    data = options.data
    yes_or_no = derived_truths(data, ["test"], ["test", "both"])
    counts = {
        (row["video"], HOW_MANY): row["people"] for row in read_rows(Path(__file__).with_name("people_counts.csv"))
    }
    falls = {(row["video"], FALL): row["fall"] for row in read_rows(data / "actions/labels.csv")}
    files = [data / f"msrvtt/raw_videos/{video}.mp4" for video in sorted({video for video, _ in yes_or_no})]
    files += [data / f"actions/{video}.mp4" for video, _ in falls]
    answers = answers_to(counts | falls | yes_or_no, files, options.work)

    held_out = {question for _, question in derived_truths(data, ["test"], ["test"])}
    by_question = defaultdict[str, Counter[tuple[str, str]]](Counter)
    for (video, question), truth in yes_or_no.items():
        by_question[question][truth, answers[video, question]] += 1
    print("| Question | True yeses | yes / unsure / no | True noes | yes / unsure / no |\n|---|---|---|---|---|")
    for question, pairs in by_question.items():
        print(table_row(question if question in held_out else f"{question} (tuned)", pairs))
    print(table_row("Those not tuned on", sum((by_question[each] for each in held_out), Counter())))
    print(table_row("All", sum(by_question.values(), Counter())))
    print(table_row(FALL, Counter((truth, answers[key]) for key, truth in falls.items())))
    given = [(int(truth), int(answers[key])) for key, truth in counts.items() if answers[key] != UNSURE]
    errors = Counter(abs(truth - answer) for truth, answer in given)
    print(f"{HOW_MANY} Of {len(counts)}: {errors[0]} exact, {errors[1]} off by one, {len(counts) - len(given)} unsure")


if __name__ == "__main__":
    main()
