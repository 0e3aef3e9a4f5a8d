"""What a user can do about the clips that an export left out, or cropped hard."""

from collections import Counter
from collections.abc import Sequence

from videoprose.common.frame_rates import exact_rate
from videoprose.pipeline.dataset.selection import REASON_CUT_OFF, Candidate, kept
from videoprose.pipeline.dataset.shapes import TOO_LONG, TOO_SHORT, TOO_SMALL, Shape, shot_lengths_for

HARD_CROP = 0.6  # of the picture is left, at most


def advice_on(candidates: Sequence[Candidate], shape: Shape) -> list[str]:
    reasons = {candidate.reason for candidate in candidates}
    notes = []
    misfits = [each for each in candidates if each.reason in (TOO_LONG, TOO_SHORT)]
    if misfits and shape.frames and shape.frames.counts:
        ((usual_rate, _),) = Counter(float(each.measures["source_fps"]) for each in misfits).most_common(1)
        count, rate = shape.frames.counts[-1], shape.rate or exact_rate(usual_rate)
        notes.append(
            f"{count} frames last {float(count / rate):.2f} s at {float(rate):.4g} a second, and a clip must keep most "
            f"of what its caption describes. For clips that fit, caption with --shots {shot_lengths_for(count, rate)}."
        )
    if TOO_SMALL in reasons:
        notes.append("Clips that are too small would have to be enlarged. Give a smaller --size, or add --keep small.")
    if REASON_CUT_OFF in reasons:
        notes.append(
            "A cut-off caption reached the model's limit of tokens. Finish it in the table, or raise "
            "served.max_tokens or pretrained.max_tokens and caption again."
        )
    hard_cropped = sum(_share_shown(each) < HARD_CROP for each in kept(candidates))
    if hard_cropped and not shape.bucket_multiple:
        notes.append(
            f"--size crops away much of {hard_cropped} clips, whose captions describe the whole picture. "
            "With --buckets 16, each keeps its shape."
        )
    earlier = sum(bool(each.earlier_digest) for each in kept(candidates))
    if earlier:
        notes.append(
            f"{earlier} clips are as an earlier release cut them: with any combs and black bars, and with mono sound. "
            "To have them cut anew, export to a new folder."
        )
    return notes


def _share_shown(candidate: Candidate) -> float:
    assert candidate.spec
    whole = float(candidate.measures["source_width"]) * float(candidate.measures["source_height"])
    return candidate.spec.crop.width * candidate.spec.crop.height / whole
