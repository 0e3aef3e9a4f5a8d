"""The times in a table, held against the videos that they are of."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs.annotations import Annotation
from videoprose.pipeline.inputs.rows import Event, TimedTable

Measured = list[tuple[Annotation, float]]  # each with the time at which its video ends


def fit_times(annotations: Sequence[Annotation], ends: Mapping[str, float]) -> tuple[list[Annotation], list[str]]:
    """Check the times against the videos' lengths. Returns the annotations as they were meant.

    With notes on what was made of them. `ends` has each video's, by the name that the annotations give it.
    """
    tables: dict[TimedTable, Measured] = defaultdict(list)
    for each in annotations:
        if each.timed_by and each.events and each.video in ends:
            tables[each.timed_by].append((each, ends[each.video]))
    in_minutes, untimed, notes = set(), set(), []
    for table, measured in tables.items():
        if table.has_time_cells and _means_minutes(table, measured):
            in_minutes.add(table)
            notes.append(
                f"{table.source}: a time such as 1:05 is read as minutes and seconds, because hours would be past the "
                "end of the videos."
            )
        elif 2 * sum(_overruns(*pair) for pair in measured) > len(measured):
            untimed.add(table)
            notes.append(
                f"{table.source}: most times are past the end of their video, so they are used only to order the "
                "sentences. That is right if they refer to longer videos that the clips were cut from. If not, write "
                "them in seconds."
            )
    fitted = (_in_minutes(each) if each.timed_by in in_minutes else each for each in annotations)
    return [each._replace(events=()) if each.timed_by in untimed else each for each in fitted], notes


def _means_minutes(table: TimedTable, measured: Measured) -> bool:
    """Whether a workbook's times mean minutes and seconds. A spreadsheet stores 1:05 and 1:05:00 alike."""
    overrunning = [(each, end) for each, end in measured if _overruns(each, end)]
    if overrunning:
        mended = sum(not _overruns(_in_minutes(each), end) for each, end in overrunning)
        return 2 * mended > len(overrunning)
    times = [time for each, _ in measured for event in each.events for time in event[:2]]
    if any(times) and not any(time % 60 and time % 1 == 0 for time in times):  # such a time was typed with its hours
        raise UserError(
            f"{table.source}: a spreadsheet stores 1:05 as 1:05:00, and these videos are long enough for either. "
            "Write the times in seconds, or save the sheet as CSV with the times as they are meant."
        )
    return False


def _overruns(annotation: Annotation, end: float) -> bool:
    return is_past_the_end(max(event.end for event in annotation.events), end)


def is_past_the_end(time: float, end: float) -> bool:
    """Whether a time lies after a video's end by more than people's rounding."""
    return time > 1.1 * end + 1


def _in_minutes(annotation: Annotation) -> Annotation:
    def meant(event: Event) -> Event:
        start, end = sorted(time if time % 60 else time / 60 for time in event[:2])
        return Event(start, end, event.sentence)

    events = sorted(map(meant, annotation.events), key=lambda event: event.start)
    caption = " ".join(event.sentence for event in events) or annotation.caption
    return annotation._replace(caption=caption, events=tuple(events))
