"""A caption, as the page shows it."""

from collections import defaultdict
from collections.abc import Sequence

from videoprose.models.objects.detections import GROUPS
from videoprose.models.objects.tracking import TrackSummary, most_at_once
from videoprose.pipeline.outputs.caption import PARAGRAPH, SCREEN_TEXT, SENTENCES, SPEECH, Caption
from videoprose.pipeline.outputs.facts import corrected_answers, objects_of
from videoprose.pipeline.outputs.outline import outline_of
from videoprose.pipeline.viewer.pages import Json


def shown_caption(caption: Caption) -> Json:
    """Return what the page shows of a caption. Any row of its four tracks can be posted back as changed."""
    outline = outline_of(caption)
    rows = {track: [each._asdict() for each in caption.track(track)] for track in (SENTENCES, SPEECH, SCREEN_TEXT)}
    return rows | {
        "video": caption.id,
        "span": None if caption.duration is None else [caption.start, caption.end],
        "provenance": caption.provenance,
        PARAGRAPH: caption.track(PARAGRAPH)[0]._asdict(),
        "summary": outline.summary if outline and not caption.written_paragraph else None,
        "chapters": outline.chapters if outline else [],
        "answers": {each.key: corrected_answers(caption, each) for each in caption.rows},
        "objects": {each.key: objects_of(caption, each) for each in caption.rows},
        "conflicts": [[each.track, each.first.key, each.second.key] for each in caption.conflicts],
        "tracks": None if caption.object_tracks is None else list(map(_track, caption.object_tracks)),
        "counts": _counts(caption.object_tracks or ()),
        "camera": caption.camera,
        "clock": _clock(caption),
    }


def _track(track: TrackSummary) -> Json:
    return {"label": track.label, "group": track.group, "start": track.start, "end": track.end, "path": track.path}


def _counts(tracks: Sequence[TrackSummary]) -> list[Json]:
    spans = defaultdict(list)
    for track in tracks:
        spans[track.group].append((track.start, track.end))
    present = [group for group in GROUPS if group in spans]
    return [{"group": group, "tracks": len(spans[group]), "atOnce": most_at_once(spans[group])} for group in present]


def _clock(caption: Caption) -> Json | None:
    """Return when the first frame was recorded, and how that is known."""
    if caption.clock_start is None:
        return None
    return {
        "time": caption.clock_text(caption.start),
        "source": caption.clock_start.source,
        "note": caption.clock_start.note,
    }
