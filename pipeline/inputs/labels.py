"""Annotations matched to videos, with the splits resolved and every mismatch counted."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from videoprose.common.errors import UserError, examples
from videoprose.common.files import digest
from videoprose.common.wording import plural
from videoprose.pipeline.inputs.annotations import LEFT_OUT, Annotation
from videoprose.pipeline.inputs.naming import Matcher, resolve_names
from videoprose.pipeline.inputs.rows import Event
from videoprose.pipeline.inputs.splits import Splits
from videoprose.pipeline.inputs.tables import SPLIT_NAMES
from videoprose.pipeline.inputs.timing import fit_times

DRAWN_SHARES = {"val": 0.1, "test": 0.1}
# A video in two splits takes the first of these, so that nothing held out is trained on.
PRECEDENCE = (LEFT_OUT, "test", "val", "train")


@dataclass
class Labels:
    captions: dict[str, list[str]] = field(default_factory=dict)
    splits: dict[str, str] = field(default_factory=dict)  # of the videos that take part
    mismatches: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    model_labelled: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    events: dict[str, list[tuple[Event, ...]]] = field(default_factory=dict)  # of each reference that has times


def resolve_labels(
    videos: Collection[str],
    match: Matcher,
    annotations: Sequence[Annotation],
    overrides: Splits,
    draw_splits: bool,
    ends: Mapping[str, float] | None = None,
) -> Labels:
    """Match the annotations to the videos, and decide each video's split.

    `ends` has the time at which each video ends, once they have been probed.
    """
    labels = Labels()
    annotations = resolve_names(annotations, match)
    matches = match(each.video for each in annotations)
    if ends:
        by_name = {name: ends[video] for name, video in matches.items() if video and video in ends}
        annotations, labels.notes = fit_times(annotations, by_name)
    for each in annotations:
        video = matches[each.video]
        if each.caption and video is not None:
            labels.captions.setdefault(video, []).append(each.caption)
            if each.events:
                labels.events.setdefault(video, []).append(each.events)
            if each.model_labelled:
                labels.model_labelled.add(video)
    if labels.model_labelled:
        labels.notes.append(
            f"{plural(len(labels.model_labelled), 'video has', 'videos have')} model-labelled captions."
        )
    captioned = dict.fromkeys(each.video for each in annotations if each.caption)
    if not labels.captions:
        raise nothing_matches("annotations", captioned, "videos", videos)
    labels.mismatches["captions without a video"] = [name for name in captioned if matches[name] is None]
    labels.mismatches["videos without captions"] = [video for video in videos if video not in labels.captions]

    stated, (placed, strangers) = given_splits(annotations, matches), matched_splits(overrides, match, videos)
    given = overrides.over(stated, placed)
    released = [video for video in placed if placed[video] == {"train"} and stated.get(video, set()) & {"val", "test"}]
    surprises = {
        "names in --splits that are no video's": [name for name in strangers if name not in matches],
        "held-out videos that --splits moves into train": released,
    }
    labels.mismatches |= {kind: names for kind, names in surprises.items() if names}
    unlisted = [video for video in stated.keys() - placed.keys() if stated[video] <= overrides.listed]
    if unlisted:
        labels.notes.append(f"Left out {plural(len(unlisted), 'video')} that no split list names.")
    for video in labels.captions:
        splits = given.get(video, set())
        if len(splits) > 1:
            labels.mismatches["videos in two splits, kept in the held-out one"].append(video)
        if splits:
            labels.splits[video] = min(splits, key=PRECEDENCE.index)
    if not labels.splits and not overrides.rows:
        _split_by_folder(labels)
    has_validation = any(each.split == "val" for each in annotations) or "val" in labels.splits.values()
    _fill_splits(labels, draw_splits, bool(overrides.rows), has_validation)
    labels.splits = {video: split for video, split in labels.splits.items() if split != LEFT_OUT}
    return labels


def nothing_matches(ours: str, our_names: Collection[str], theirs: str, their_names: Collection[str]) -> UserError:
    return UserError(
        f"No name in the {ours} matches one of the {theirs}.\n  {ours}: {examples(our_names, 5)}\n  {theirs}: "
        f"{examples(their_names, 5)}\nCheck that they belong together, and that the names are spelled the same."
    )


def matched_splits(splits: Splits, match: Matcher, videos: Collection[str]) -> tuple[dict[str, set[str]], list[str]]:
    """Return the splits that `--splits` gives each video, and its names that match no video."""
    rows = resolve_names(splits.rows, match)
    matches = match(each.video for each in rows)
    if rows and not any(matches.values()):
        raise nothing_matches("splits file", matches, "videos", videos)
    lost = min(splits.listed - {each.split for each in rows if matches[each.video]}, default=None)
    if lost:
        raise nothing_matches(f"{lost} list", [each.video for each in rows if each.split == lost], "videos", videos)
    return given_splits(rows, matches), [name for name, video in matches.items() if video is None]


def given_splits(annotations: Sequence[Annotation], matches: Mapping[str, str | None]) -> dict[str, set[str]]:
    given = defaultdict(set)
    for each in annotations:
        video = matches[each.video]
        if each.split and video is not None:
            given[video].add(each.split)
    return given


def _split_by_folder(labels: Labels) -> None:
    """Videos that lie in train/ and test/ have been split already."""
    found = {
        video: SPLIT_NAMES[folder]
        for video in labels.captions
        for folder in video.lower().split("/")[-2::-1]  # the outermost wins
        if folder in SPLIT_NAMES
    }
    if {"train"} < set(found.values()):
        labels.splits = found
        labels.notes.append(f"The split of {plural(len(found), 'video')} is taken from the folder's name.")


def _fill_splits(labels: Labels, draw_splits: bool, has_splits_file: bool, has_validation: bool) -> None:
    unplaced = [video for video in labels.captions if video not in labels.splits]
    if has_splits_file:
        labels.mismatches["videos with no split, left out"] = unplaced
        return
    if not draw_splits:
        if unplaced:
            raise UserError(
                f"{plural(len(unplaced), 'video has', 'videos have')} no split ({examples(unplaced)}), and "
                "draw_splits is false. Pass --splits with a list of each split, or a table of video and split."
            )
        return
    moved = [video for video, split in labels.splits.items() if split == "train" and _drawn(video) == "val"]
    if moved and not has_validation:
        labels.splits |= dict.fromkeys(moved, "val")
        videos = plural(len(moved), "video was", "videos were")
        labels.notes.append(f"No video is in val, so {videos} moved there from train, chosen by a hash of the id.")
    if unplaced:
        labels.splits |= {video: _drawn(video) for video in unplaced}
        labels.notes.append(
            f"{plural(len(unplaced), 'video has', 'videos have')} no split, so one is drawn from a hash of the id: "
            "80% train, 10% val and 10% test."
        )


def _drawn(video: str) -> str:
    """Draw a video's split from its id alone, so that adding videos reshuffles nothing."""
    position = int(digest(video)[:8], 16) / 16**8
    return "val" if position < DRAWN_SHARES["val"] else "test" if position > 1 - DRAWN_SHARES["test"] else "train"


def leaking_copies(splits: Mapping[str, str], fingerprints: Mapping[str, str]) -> list[str]:
    """List the videos that have the same content as one in a split which is held further out."""
    held_out: dict[str, str] = {}
    for video, content in fingerprints.items():
        held_out[content] = min(held_out.get(content, splits[video]), splits[video], key=PRECEDENCE.index)
    return [video for video, content in fingerprints.items() if splits[video] != held_out[content]]
