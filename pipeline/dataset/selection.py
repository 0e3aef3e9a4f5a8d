"""Which of a folder's sentences go into a training set, and why the others don't."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from videoprose.common.wording import plural
from videoprose.extract.video import ClipSpec
from videoprose.models.measures import Measures, are_complete
from videoprose.models.text.prose import is_cut_off
from videoprose.pipeline.dataset.clips import clip_name
from videoprose.pipeline.dataset.shapes import Shape, footage_of, plan_clips
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.conditions import Condition
from videoprose.pipeline.outputs.facts import Facts, duplicate_groups, facts_of, is_measure, measures_of

BLACK, FROZEN, DUPLICATES, CUT_OFF = "black", "frozen", "duplicates", "cut-off"  # as --keep names them
REASON_CUT_OFF, PAST_THE_END = "with a cut-off caption", "past the end of their video"
OTHER_SPLIT = "of another split"
MOST_SPOILED = 0.5  # the share of a clip that may be black, or frozen


@dataclass
class ClipCandidate:
    """A sentence, and what becomes of it."""

    video: Video
    sentence: Sentence
    provenance: str
    measures: Measures
    facts: Facts  # all that a condition can name
    name: str  # of its files. Its span gives it, and its key too if another sentence has the same span
    duplicates: str | None  # the name of its group, if it has one
    reason: str = ""  # why it is left out
    is_private: bool = False  # people's review or a condition on its content left it out, so the set mustn't show it
    copy_of: "ClipCandidate | None" = None  # the one that was chosen in its place, if it is left out as a duplicate
    spec: ClipSpec | None = None
    split: str = ""
    earlier_digest: str = ""  # see `Clip`


def select(
    captions: Sequence[Caption],
    videos: Mapping[str, Video],
    where: Sequence[Condition],
    keeps: Collection[str],
    withheld: Callable[[Caption], Mapping[str, str]],
    shape: Shape,
) -> list[ClipCandidate]:
    """Return a candidate for each sentence, with either the plan of its clip or the reason why it is left out.

    `withheld` gives the reasons that come from people's review, by a sentence's key.
    """
    groups = duplicate_groups(captions)
    candidates = []
    for caption in captions:
        reviewed_out = withheld(caption)
        for candidate in _candidates_of(caption, videos[caption.id], groups):
            failed = [condition for condition in where if not condition.holds(candidate.facts)]
            reasons = [reviewed_out.get(candidate.sentence.key), *_defects(candidate, keeps)]
            reasons += (f"not {condition.text}" for condition in failed)
            candidate.reason = next(filter(None, reasons), "")
            candidate.is_private = bool(reasons[0]) or not all(is_measure(condition.name) for condition in failed)
            candidates.append(candidate)
    if DUPLICATES not in keeps:
        _leave_out_duplicates(kept(candidates))
    _plan(kept(candidates), shape)
    return candidates


def kept(candidates: Iterable[ClipCandidate]) -> list[ClipCandidate]:
    return [candidate for candidate in candidates if not candidate.reason]


def counted(count: int, reason: str) -> str:
    """Put a count before a reason to leave clips out: "2 duplicates", "1 duplicate", "1 black"."""
    return plural(count, "duplicate" if reason == DUPLICATES else reason, reason)


def _candidates_of(caption: Caption, video: Video, groups: Mapping[tuple[str, str], str]) -> Iterable[ClipCandidate]:
    names = set[str]()
    for sentence in caption.rows:
        name = clip_name(video.id, sentence.span)
        name = f"{name}-{sentence.key}" if name in names else name
        names.add(name)
        measures, facts = measures_of(caption, sentence), facts_of(caption, sentence)
        if not are_complete(measures):
            measures = {}
        group = groups.get((caption.id, sentence.key))
        yield ClipCandidate(video, sentence, caption.provenance_of(sentence), measures, facts, name, group)


def _defects(candidate: ClipCandidate, keeps: Collection[str]) -> Iterable[str]:
    """Yield what is wrong with a clip or its caption, apart from what the user has chosen to keep."""
    if not candidate.measures:
        yield PAST_THE_END
    for name in (BLACK, FROZEN):
        if name not in keeps and float(candidate.measures.get(name, 0)) >= MOST_SPOILED:
            yield name
    if CUT_OFF not in keeps and not candidate.sentence.is_reviewed and is_cut_off(candidate.sentence.text):
        yield REASON_CUT_OFF


def _leave_out_duplicates(candidates: Sequence[ClipCandidate]) -> None:
    """Keep one span of each group, with every sentence of that span: a reviewed one, and then the largest."""

    def preference(candidate: ClipCandidate) -> tuple[bool, float]:
        width, height = float(candidate.measures["source_width"]), float(candidate.measures["source_height"])
        return candidate.sentence.is_reviewed, width * height

    groups: dict[str, list[ClipCandidate]] = {}
    for candidate in candidates:
        if candidate.duplicates:
            groups.setdefault(candidate.duplicates, []).append(candidate)
    for group in groups.values():
        best = max(group, key=preference)
        for candidate in group:
            if (candidate.video.id, candidate.sentence.span) != (best.video.id, best.sentence.span):
                candidate.reason, candidate.copy_of = DUPLICATES, best


def _plan(candidates: Sequence[ClipCandidate], shape: Shape) -> None:
    footage = {each.name: footage_of(each.video, each.sentence.span, each.measures, shape) for each in candidates}
    specs, reasons = plan_clips(footage, shape)
    for candidate in candidates:
        candidate.spec, candidate.reason = specs.get(candidate.name), reasons.get(candidate.name, "")
