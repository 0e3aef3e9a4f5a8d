"""Train, validation and test splits in which no video, and no copy of one, is on two sides."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from videoprose.common.files import digest
from videoprose.pipeline.dataset.selection import BLACK, OTHER_SPLIT, ClipCandidate, kept

SPLITS = ("train", "val", "test")
HELD_OUT_SHARE = 0.1  # of the videos, for each of validation and test
MOST_HELD_OUT = 0.2  # of the clips, for each. In a small set, the hash alone may draw far more


def split_clips(candidates: Sequence[ClipCandidate], wanted: str | None) -> None:
    """Give each clip that is kept its video's split. If only one split is `wanted`, leave out the others."""
    splits = assign_splits(candidates)
    for candidate in kept(candidates):
        candidate.split = splits[candidate.video.id]
        if wanted and candidate.split != wanted:
            candidate.reason = OTHER_SPLIT


def assign_splits(candidates: Sequence[ClipCandidate]) -> dict[str, str]:
    """Return the split of each video that has a clip in the set.

    A hash of its name decides, so that it stays as the set grows. In a small set, a video that would overfill
    validation or test is trained on, and each of those that is still empty is given a video if one can be spared.
    """
    leaders = _group_copies(candidates)
    sizes = Counter(leaders[each.video.id] for each in kept(candidates))
    splits, held_out = {}, Counter[str]()
    for leader in sorted(sizes, key=digest):
        draw = int(digest(leader)[:8], 16) / 16**8
        split = "val" if draw < HELD_OUT_SHARE else "test"
        if draw < 2 * HELD_OUT_SHARE and held_out[split] + sizes[leader] <= MOST_HELD_OUT * sizes.total():
            splits[leader] = split
            held_out[split] += sizes[leader]
        else:
            splits[leader] = "train"
    smallest_first = sorted(sizes, key=lambda leader: (sizes[leader], digest(leader)))
    for split in ("val", "test"):
        counts = Counter(splits.values())
        spare = [leader for leader in smallest_first if counts[splits[leader]] > 1]
        if split not in counts and spare:
            splits[spare[0]] = split
    return {each.video.id: splits[leaders[each.video.id]] for each in kept(candidates)}


def _group_copies(candidates: Sequence[ClipCandidate]) -> Mapping[str, str]:
    """Return, for each video, the first of the videos that must share its split.

    Two videos must if the set has duplicates from both, or if most of one is a copy of the other. A title sequence
    that they share, and that the set has once, doesn't count.
    """
    leaders = {each.video.id: each.video.id for each in candidates}

    def leader_of(video: str) -> str:
        while leaders[video] != video:
            leaders[video] = leaders[leaders[video]]
            video = leaders[video]
        return video

    def join(video: str, other: str) -> None:
        first, second = sorted((leader_of(video), leader_of(other)))
        leaders[second] = first

    groups = defaultdict[str, list[ClipCandidate]](list)
    for each in candidates:
        if each.duplicates and each.reason != BLACK:
            groups[each.duplicates].append(each)
    lengths, shared = Counter(each.video.id for each in candidates), Counter[tuple[str, str]]()
    for first, *others in groups.values():
        in_the_set = kept([first, *others])
        for each in in_the_set[1:]:
            join(in_the_set[0].video.id, each.video.id)
        shared.update((first.video.id, each.video.id) for each in others)
    for (video, other), count in shared.items():
        if 2 * count > min(lengths[video], lengths[other]):
            join(video, other)
    return {video: leader_of(video) for video in leaders}
