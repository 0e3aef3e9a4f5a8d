"""The tools. Their docstrings and annotations are what the assistant is told of them."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, TypeVar

from mcp.server.mcpserver import Image
from pydantic import Field, FiniteFloat, StringConstraints

from videoprose.pipeline.assistant import objects
from videoprose.pipeline.assistant.archive import Archive
from videoprose.pipeline.assistant.events import Coverage, Grouping, coverage_notes, events_of, select_events
from videoprose.pipeline.assistant.frames import read_frames
from videoprose.pipeline.assistant.overview import Overview, folder_notes, overview_of
from videoprose.pipeline.queries import searching, videos
from videoprose.pipeline.queries.records import (
    Event,
    Page,
    Record,
    SearchResults,
    TimedText,
    VideoPage,
    VideoRecord,
    next_offset,
)

MOST_ITEMS, MOST_FRAMES = 100, 8
PAGE_CHARACTERS = 30_000  # of JSON, so that a page of long texts still fits an assistant's context

Item = TypeVar("Item", bound=Record)
Text = Annotated[str, StringConstraints(max_length=500)]
Where = Annotated[
    Sequence[Text],
    Field(
        max_length=20,
        description="Conditions that must all hold. Such as: camera=door; video=lobby/*; date=today; date=2026-12-01.."
        "2026-12-07; time=06:00..12:00; clock=2026-12-30T22:00..2026-12-31T06:00; people>=2; Is there a dog?=yes",
    ),
]
VideoId = Annotated[str, Field(max_length=4096, description="A video's id, as another tool gave it.")]
Offset = Annotated[int, Field(ge=0, le=10**9, description="The `next_offset` of the page before.")]
Limit = Annotated[int, Field(ge=1, le=MOST_ITEMS, description="The most to return. Long ones make a page shorter.")]
Start = Annotated[FiniteFloat | None, Field(description="Only what ends after this many seconds into the video.")]
End = Annotated[FiniteFloat | None, Field(description="Only what starts before this many seconds into the video.")]


class EventPage(Coverage, Page):
    events: list[Event]
    """In order of clock time."""


class Group(Record):
    group: str
    """A camera, a date, an hour or a video."""
    events: int
    """How many sentences are in it."""


class EventCount(Coverage, Page):
    total: int
    """How many sentences meet the conditions."""
    groups_total: int
    """How many groups have any."""
    groups: list[Group]
    """In order of their names."""


class Sentences(Page):
    video: VideoRecord
    """Which it is, and when it was recorded."""
    sentences: list[Event]
    """In order of time, without those that a person rejected."""


class Transcript(Page):
    video: VideoRecord
    """Which it is, and when it was recorded."""
    lines: list[TimedText]
    """In order of time."""
    notes: list[str]
    """What was not covered."""


class Tools:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    def overview(self) -> Overview:
        """Get the current date, time and time zone; the cameras, and the period that each covers; and the fields that
        conditions can name. Call this first.
        """
        with self._archive.current() as index:
            return overview_of(index.library.folder)

    def count_objects(
        self,
        kind: Annotated[str, Field(description="A group, or one label.", json_schema_extra={"enum": [*objects.KINDS]})],
        where: Where = (),
        offset: Offset = 0,
        limit: Limit = 20,
    ) -> objects.ObjectCount:
        """Count the people, vehicles or animals that came into view, and list when each did.

        For "How many cars came this morning?", the kind is car, where date=today and time=00:00..12:00.
        Its conditions can name only video, camera, date, time and clock. One person may make several appearances, so
        report them as appearances, by camera.
        """
        with self._archive.current() as index:
            return objects.count_objects(index.library.folder, kind, where, offset, limit)

    def count_events(
        self,
        where: Where = (),
        group_by: Annotated[Grouping, Field(description="What to count them by.")] = "camera",
        offset: Offset = 0,
        limit: Limit = 50,
    ) -> EventCount:
        """Count the events that meet some conditions. An event is one sentence about a span of a video.

        One visit may take several sentences, and one sentence may have several people, so this is no count of things.
        """
        with self._archive.current() as index:
            folder = index.library.folder
            matches, coverage = select_events(folder, where)
            counts = sorted(Counter(match.group(group_by) for match in matches).items())
            return EventCount(
                total=len(matches),
                groups_total=len(counts),
                groups=[Group(group=name, events=count) for name, count in counts[offset : offset + limit]],
                next_offset=next_offset(len(counts), offset, limit),
                **dict(coverage),
            )

    def list_events(self, where: Where = (), offset: Offset = 0, limit: Limit = 20) -> EventPage:
        """List the events that meet some conditions, with their times, answers and counts.

        An event is one sentence about a span of a video. To find one by its words or its looks, use `search`.
        """
        with self._archive.current() as index:
            folder = index.library.folder
            matches, coverage = select_events(folder, where)
            events = _that_fit(events_of(folder.catalog, matches[offset : offset + limit]))
            return EventPage(
                total=len(matches),
                events=events,
                next_offset=next_offset(len(matches), offset, len(events) or limit),
                **dict(coverage),
            )

    def search(
        self,
        query: Annotated[Text, Field(min_length=1, description="What to look for, such as: a red van at the gate")],
        where: Where = (),
        words_only: Annotated[bool, Field(description="Search only sentences, speech and on-screen text.")] = False,
        include_weak: Annotated[bool, Field(description="Also list the moments that match poorly.")] = False,
        offset: Offset = 0,
        limit: Limit = 10,
    ) -> SearchResults:
        """Find moments by what is seen, written or said, the best first.

        A hit is a lead, and no proof: one that is `weak` or has `missing_words` may show something else.
        """
        with self._archive.current() as index:
            found = searching.search(index, query, where, words_only, include_weak, offset, limit)
            found.hits = _that_fit(found.hits)
            found.next_offset = next_offset(found.total, offset, len(found.hits) or limit)
            folder = index.library.folder
            found.notes += coverage_notes(folder.catalog, folder.catalog.conditions(where)) + folder_notes(folder)
            return found

    def list_videos(
        self,
        containing: Annotated[Text, Field(description="Only those whose id holds this text.")] = "",
        offset: Offset = 0,
        limit: Limit = 50,
    ) -> VideoPage:
        """List the captioned videos, with their cameras, clock times and lengths."""
        with self._archive.current() as index:
            return videos.list_videos(index.library.folder.catalog, containing, offset, limit)

    def get_sentences(
        self, video: VideoId, start: Start = None, end: End = None, offset: Offset = 0, limit: Limit = 50
    ) -> Sentences:
        """Get the timed sentences that describe one video, or a part of it."""
        with self._archive.current() as index:
            caption = videos.caption_of(index.library.folder.catalog, video)
        rows = [each for each in caption.timed_sentences if _overlaps(each.start, each.end, start, end)]
        page = _that_fit([Event.of(caption, each) for each in rows[offset : offset + limit]])
        following = next_offset(len(rows), offset, len(page))
        return Sentences(total=len(rows), next_offset=following, video=VideoRecord.of(caption), sentences=page)

    def get_transcript(
        self,
        video: VideoId,
        on_screen: Annotated[bool, Field(description="Get the text on the screen, and not the speech.")] = False,
        start: Start = None,
        end: End = None,
        offset: Offset = 0,
        limit: Limit = MOST_ITEMS,
    ) -> Transcript:
        """Get what is said in one video, or what is written on its screen, line by line with times."""
        with self._archive.current() as index:
            caption = videos.caption_of(index.library.folder.catalog, video)
        cues = caption.screen_text if on_screen else caption.speech
        notes = []
        if cues is None:
            undone, flag = (
                ("Its screen was not read", "--read-text") if on_screen else ("It was not transcribed", "--speech")
            )
            notes.append(f"{undone}, so no lines doesn't mean no words. `pipeline caption {flag}` would do that.")
        rows = [cue[:3] for cue in cues or () if _overlaps(cue[1], cue[2], start, end)]
        page = _that_fit([TimedText.from_cue(caption, *cue) for cue in rows[offset : offset + limit]])
        following = next_offset(len(rows), offset, len(page))
        return Transcript(
            total=len(rows), next_offset=following, video=VideoRecord.of(caption), lines=page, notes=notes
        )

    def get_frames(
        self,
        video: VideoId,
        seconds: Annotated[
            list[FiniteFloat],
            Field(min_length=1, max_length=MOST_FRAMES, description="Times in the video, as `start` and `end` are."),
        ],
    ) -> list[str | Image]:
        """Get pictures of one video, to see for yourself. Each follows a line with its time."""
        with self._archive.current() as index:
            caption = videos.caption_of(index.library.folder.catalog, video)
            frames = read_frames(index.library, caption, seconds)
        content: list[str | Image] = []
        for frame in frames:
            clock_time = caption.clock_text(frame.seconds) or None
            label = {"video": video, "seconds": round(frame.seconds, 3), "clock_time": clock_time}
            if frame.is_stand_in:
                label["note"] = "The video's file is gone. This is the nearest frame that was kept."
            content += [json.dumps(label), Image(data=frame.jpeg, format="jpeg")]
        return content


def _overlaps(own_start: float, own_end: float, start: float | None, end: float | None) -> bool:
    return (start is None or own_end > start) and (end is None or own_start < end)


def _that_fit(items: Sequence[Item]) -> list[Item]:
    """Return as many of the first items as fit a page, and at least one."""
    size = 0
    for number, item in enumerate(items):
        size += len(item.model_dump_json())
        if number and size > PAGE_CHARACTERS:
            return list(items[:number])
    return list(items)
