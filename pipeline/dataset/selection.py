"""Which of a folder's sentences go into a training set, and why the others don't."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from videoprose.pipeline.dataset.clips import Clip
from videoprose.pipeline.dataset.cutter import POLICY, Cutter
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.facts import Condition, Facts, duplicate_groups, facts_of, measures_of
from videoprose.pipeline.stages.shooting import Shooting, Task

SPOILING, MOST_SPOILED = ("black", "frozen"), 0.5  # the share of a segment


class Example(NamedTuple):
    clip: Clip
    sentence: Sentence
    provenance: str
    facts: Facts


def measured(captions: Sequence[Caption], videos: Mapping[str, Video], cutter: Cutter) -> Iterator[Caption]:
    """Sentences that weren't cut as shots, or have been retimed, are measured now."""
    lacking = {
        each.id: sorted({said.span for said in each.timed_sentences}) for each in captions if not each.is_measured
    }
    tasks = (
        Task(videos[each.id], spans=[(start - each.start, end - each.start) for start, end in lacking[each.id]])
        for each in captions
        if each.id in lacking
    )
    (step := Shooting(cutter.work, tasks, cutter.deadline)).run(cutter.executor, POLICY)
    cutter.note(step.failures())
    shots = step.shots()
    for each in captions:
        if each.id in shots:
            yield each.measured(shots[each.id], lacking[each.id])
        elif each.id not in lacking:
            yield each


def select(
    captions: Sequence[Caption], videos: Mapping[str, Video], where: Mapping[str, Condition], keeps: Collection[str]
) -> tuple[list[Example], Counter[str]]:
    """With the number left out for each reason. `where` has the conditions by their text."""
    groups = {} if "duplicates" in keeps else duplicate_groups(captions)
    best: dict[object, Example] = {}
    left_out = Counter[str]()
    for caption, sentence in ((one, each) for one in captions for each in one.timed_sentences):
        facts, measures = facts_of(caption, sentence), measures_of(caption, sentence)
        reasons = [name for name in SPOILING if name not in keeps and float(measures.get(name, 0)) >= MOST_SPOILED]
        reasons += (f"not {text}" for text, condition in where.items() if not condition.holds(facts))
        if not reasons:
            example = Example(
                Clip(videos[caption.id], *sentence.span), sentence, caption.provenance_of(sentence), facts
            )
            rival = best.get(group := groups.get((caption.id, sentence.key), example.clip.name))
            best[group], reasons = max(rival or example, example, key=_worth), ["duplicates"] * bool(rival)
        left_out.update(reasons[:1])
    return list({each.clip.name: each for each in best.values()}.values()), left_out


def _worth(example: Example) -> tuple[bool, int]:
    info = example.clip.video.info
    return example.sentence.is_reviewed, info.width * info.height if info else 0
