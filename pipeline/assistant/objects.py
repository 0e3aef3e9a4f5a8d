"""How many people, vehicles or animals came. The counts are those of `pipeline summary`."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from videoprose.common.errors import UsageError
from videoprose.models.objects.detections import GROUP_OF_LABEL, GROUPS
from videoprose.pipeline.assistant.overview import MOST_LISTED, NO_FOOTAGE, folder_notes, local_now
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.queries.records import Record, next_offset
from videoprose.pipeline.summary import appearances, unusual
from videoprose.pipeline.summary.counting import CameraSummary, summarize

KINDS = (*GROUPS, *GROUP_OF_LABEL)


class Appearance(Record):
    video: str
    """In which it starts."""
    camera: str | None
    """That saw it."""
    label: str
    """The detector's."""
    start: float
    """Seconds on a player's clock."""
    end: float
    """Seconds on a player's clock."""
    clock_time: str | None
    """When it came into view."""


class CameraCount(Record):
    camera: str | None
    """Its name, or null for videos that have none."""
    count: int | None
    """null if none of its footage in the period was counted, which is not 0."""
    footage_seconds: float
    """How much it recorded in the period."""
    counted_seconds: float
    """How much of that was counted."""


class ObjectCount(Record):
    now: str
    """The date and the time, by which `today` was understood."""
    total: int | None
    """The appearances of this kind. null if no footage in the period was counted, which is not 0."""
    by_label: dict[str, int]
    """The appearances of every label in this kind's group, since a van may be labelled a car or a truck."""
    cameras: list[CameraCount]
    """Two cameras may have seen the same thing."""
    appearances: list[Appearance]
    """In order of clock time."""
    next_offset: int | None
    """The `offset` of the next page of appearances, or null on the last."""
    notes: list[str]
    """What was not covered, and what the counts mean."""


def count_objects(folder: CaptionFolder, kind: str, where: Sequence[str], offset: int, limit: int) -> ObjectCount:
    if kind not in KINDS:
        raise UsageError(f"{kind!r:.80} is not counted. These are: {', '.join(KINDS)}. For anything else, search.")
    summary, group = summarize(folder, where), GROUP_OF_LABEL.get(kind, kind)
    of_group = [each for each in summary.appearances if each.group == group]
    found = [each for each in of_group if kind in (each.group, each.label)]
    found.sort(key=lambda each: (each.wall_time or datetime.max, each.video, each.start))
    by_camera = Counter(each.camera for each in found)
    is_counted = any(camera.total.counted_seconds for camera in summary.cameras)

    notes = [note for note in summary.notes if note != unusual.RULE]
    notes += [note for note in folder_notes(folder) if note not in notes]
    if not any(camera.recordings for camera in summary.cameras):
        notes.insert(0, NO_FOOTAGE)
    elif not is_counted:
        notes.insert(0, "None of this period's footage was counted. `search` or `list_events` may still find some.")
    if len(summary.cameras) > MOST_LISTED:
        notes.append(f"Only {MOST_LISTED} of the {len(summary.cameras)} cameras are listed. `total` is of all.")
    return ObjectCount(
        now=local_now(folder.catalog).isoformat(timespec="seconds"),
        total=len(found) if is_counted else None,
        by_label=dict(Counter(each.label for each in of_group).most_common()),
        cameras=[_camera_count(camera, by_camera[camera.camera]) for camera in summary.cameras[:MOST_LISTED]],
        appearances=[_record(each) for each in found[offset : offset + limit]],
        next_offset=next_offset(len(found), offset, limit),
        notes=notes,
    )


def _camera_count(camera: CameraSummary, count: int) -> CameraCount:
    return CameraCount(
        camera=camera.camera or None,
        count=count if camera.total.counted_seconds else None,
        footage_seconds=round(camera.total.footage_seconds, 1),
        counted_seconds=round(camera.total.counted_seconds, 1),
    )


def _record(appearance: appearances.Appearance) -> Appearance:
    return Appearance(
        video=appearance.video,
        camera=appearance.camera or None,
        label=appearance.label,
        start=appearance.start,
        end=appearance.end,
        clock_time=appearance.clock_time or None,
    )
