"""What a user can do about the clips that an export left out or changed much, and about its splits."""

from collections import Counter
from collections.abc import Iterator, Sequence

from videoprose.common.frame_rates import exact_rate
from videoprose.common.wording import plural
from videoprose.pipeline.dataset.selection import OTHER_SPLIT, REASON_CUT_OFF, ClipCandidate, kept
from videoprose.pipeline.dataset.shapes import (
    TOO_LONG,
    TOO_SHORT,
    TOO_SMALL,
    Shape,
    Size,
    shortest_shot_for,
    shot_lengths_for,
)
from videoprose.pipeline.dataset.splits import SPLITS

HARD_CROP = 0.6  # of the picture is left, at most
NOTICEABLY_FASTER = 1.01  # than a clip's source. From 29.97 to 30, only one frame in a thousand is repeated


def advice_on(candidates: Sequence[ClipCandidate], shape: Shape) -> list[str]:
    """Return a note on each reason to leave clips out that has a remedy, and on each flaw of those that are kept."""
    return [*_on_frame_counts(candidates, shape), *_on_others_left_out(candidates), *_on_kept(kept(candidates), shape)]


def note_on_splits(candidates: Sequence[ClipCandidate], wanted: str | None, is_for_a_trainer: bool) -> list[str]:
    """Count the clips of each split, and say that a trainer holds none of them out. Empty if all are for training."""
    counts = Counter(each.split for each in candidates if each.reason in ("", OTHER_SPLIT))
    if not counts or (counts.keys() == {"train"} and not wanted):
        return []
    note = f"Clips by split: {', '.join(f'{counts[split]} {split}' for split in SPLITS)}."
    if is_for_a_trainer and not wanted:
        note += " The trainer will learn from all of them. To hold out val and test, add --split train."
    return [note]


def _on_frame_counts(candidates: Sequence[ClipCandidate], shape: Shape) -> Iterator[str]:
    rates = Counter(float(each.measures["source_fps"]) for each in candidates if each.reason in (TOO_LONG, TOO_SHORT))
    if not rates or not shape.frames:
        return
    why = "and a clip must keep most of what its caption describes"
    if shape.frames.counts:
        ((usual_rate, _),) = rates.most_common(1)
        count, rate = shape.frames.counts[-1], shape.rate or exact_rate(usual_rate)
        yield (
            f"{count} frames last {float(count / rate):.2f} s at {float(rate):.4g} fps, {why}. For clips that fit, "
            f"caption with --shots {shot_lengths_for(count, rate)}."
        )
    else:
        rate = shape.rate or exact_rate(min(rates))
        yield (
            f"Clips are trimmed to {shape.frames} frames, {why}. At {float(rate):.4g} fps, every clip of "
            f"{shortest_shot_for(shape.frames, rate):g} s or more fits. Raise --fps or the minimum of --shots."
        )


def _on_others_left_out(candidates: Sequence[ClipCandidate]) -> Iterator[str]:
    small = [_source_size(each) for each in candidates if each.reason == TOO_SMALL]
    if small:
        yield (
            f"Clips that are too small would have to be enlarged, the smallest from {min(small, key=min)}. "
            "Set a --size that they fill, or add --keep small."
        )
    if any(each.reason == REASON_CUT_OFF for each in candidates):
        yield (
            "A cut-off caption reached the model's limit of tokens. Finish it in captions.csv, or raise "
            "served.max_tokens or pretrained.max_tokens and caption again."
        )


def _on_kept(clips: Sequence[ClipCandidate], shape: Shape) -> Iterator[str]:
    hard_cropped = sum(_share_shown(each) < HARD_CROP for each in clips)
    if hard_cropped and not shape.bucket_multiple:
        yield (
            f"--size crops away much of {plural(hard_cropped, 'clip')}, but captions describe the whole picture. "
            "With --buckets 16, each keeps its shape."
        )
    if shape.rate:
        slowest = round(shape.rate / NOTICEABLY_FASTER, 2)
        repeating = sum(float(each.measures["source_fps"]) < slowest for each in clips)
        if repeating:
            yield (
                f"Frames are repeated in {plural(repeating, 'clip')} to reach {float(shape.rate):.4g} fps, and a "
                f"model may learn that stutter. To leave such clips out, add --where 'source_fps>={slowest:g}'."
            )
    earlier = sum(bool(each.earlier_digest) for each in clips)
    if earlier:
        yield (
            f"{plural(earlier, 'clip was', 'clips were')} cut by an earlier release, which kept interlacing and black "
            "bars, and wrote mono sound. To cut every clip again, export to a new folder."
        )


def _source_size(candidate: ClipCandidate) -> Size:
    return Size(int(candidate.measures["source_width"]), int(candidate.measures["source_height"]))


def _share_shown(candidate: ClipCandidate) -> float:
    assert candidate.spec
    whole = _source_size(candidate)
    return candidate.spec.crop.width * candidate.spec.crop.height / (whole.width * whole.height)
