"""Which rows stay out of a training set because of what people did to them."""

from videoprose.pipeline.outputs.caption import SENTENCES, Caption, overlap_seconds
from videoprose.pipeline.outputs.edits import SAME_SPAN_SECONDS


def withheld_rows(caption: Caption, shot_lengths: tuple[float, float] | None) -> dict[str, str]:
    """Return the reason for each such row, by its key. `shot_lengths` are those of the folder's `--shots`.

    A row that is left over from an earlier cut is kept for its edits. It is no clip of the present cut, so it has to
    fit that cut's lengths. The footage of a rejected row must not come back as part of a clip that nobody has seen.
    """
    reasons = {}
    for row in caption.rows:
        if shot_lengths and row.key in caption.left_over:
            shortest, longest = shot_lengths
            if not shortest - SAME_SPAN_SECONDS <= row.end - row.start <= longest + SAME_SPAN_SECONDS:
                reasons[row.key] = f"from an earlier cut and outside --shots {shortest:g}-{longest:g}"
        if row.rejected:
            for other in caption.rows:
                if not other.is_reviewed and overlap_seconds(row.span, other.span) > SAME_SPAN_SECONDS:
                    reasons[other.key] = "unchecked and overlapping a rejected sentence"
    for track, first, second in caption.conflicts:
        if track == SENTENCES:
            reasons |= dict.fromkeys([first.key, second.key], "in conflict")
    return reasons | {each.key: "rejected" for each in caption.rows if each.rejected}
