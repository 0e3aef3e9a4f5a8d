"""Which of a folder's sentences go into a training set, and why the others don't."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from videoprose.pipeline.dataset.clips import Clip
from videoprose.pipeline.dataset.cutter import Cutter
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.shots import ShotTask, shots_in, shots_op
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.conditions import Condition
from videoprose.pipeline.outputs.facts import Facts, duplicate_groups, facts_of, measures_of

SPOILING, MOST_SPOILED = ("black", "frozen"), 0.5  # the share of a segment


class Example(NamedTuple):
    clip: Clip
    sentence: Sentence
    provenance: str
    facts: Facts
    name: str  # of its files. It is its clip's, unless another sentence has the same span


def measured(captions: Sequence[Caption], videos: Mapping[str, Video], cutter: Cutter) -> Iterator[Caption]:
    """Sentences that weren't cut as shots, or have been retimed, are measured now."""
    lacking = {
        each.id: sorted({said.span for said in each.timed_sentences}) for each in captions if not each.is_measured
    }
    tasks = (
        ShotTask(videos[each.id], spans=[(start - each.start, end - each.start) for start, end in lacking[each.id]])
        for each in captions
        if each.id in lacking
    )
    results = cutter.run.map(shots_op(cutter.work, cutter.deadline), tasks)
    cutter.note(results.failures)
    shots = {task.video.id: shots_in(record) for task, record in results.done}
    for each in captions:
        if each.id in shots:
            yield each.with_measures(shots[each.id], lacking[each.id])
        elif each.id not in lacking:
            yield each


def select(
    captions: Sequence[Caption],
    videos: Mapping[str, Video],
    where: Sequence[Condition],
    keeps: Collection[str],
    withheld: Callable[[Caption], Mapping[str, str]],
) -> tuple[list[Example], Counter[str]]:
    """Choose the examples, and count the sentences that are left out for each reason.

    `withheld` gives the reasons that come from people's review, by a sentence's key.
    """
    duplicates = {} if "duplicates" in keeps else duplicate_groups(captions)
    groups: dict[str, list[Example]] = {}
    left_out = Counter[str]()
    for caption in captions:
        reasons = withheld(caption)
        names = set[str]()
        for sentence in caption.rows:
            clip = Clip(videos[caption.id], *sentence.span)
            name = f"{clip.name}-{sentence.key}" if clip.name in names else clip.name
            names.add(name)
            facts = facts_of(caption, sentence)
            reason = reasons.get(sentence.key) or _reason_to_leave_out(
                measures_of(caption, sentence), facts, where, keeps
            )
            if reason:
                left_out[reason] += 1
            else:
                example = Example(clip, sentence, caption.provenance_of(sentence), facts, name)
                groups.setdefault(duplicates.get((caption.id, sentence.key), clip.name), []).append(example)
    examples = []
    for group in groups.values():
        best = max(group, key=_worth).clip.name
        kept = [each for each in group if each.clip.name == best]  # every sentence of that span
        examples += kept
        if len(kept) < len(group):
            left_out["duplicates"] += len(group) - len(kept)
    return examples, left_out


def _reason_to_leave_out(measures: Facts, facts: Facts, where: Sequence[Condition], keeps: Collection[str]) -> str:
    reasons = [name for name in SPOILING if name not in keeps and float(measures.get(name, 0)) >= MOST_SPOILED]
    reasons += (f"not {condition.text}" for condition in where if not condition.holds(facts))
    return reasons[0] if reasons else ""


def _worth(example: Example) -> tuple[bool, int]:
    info = example.clip.video.info
    return example.sentence.is_reviewed, info.width * info.height if info else 0
