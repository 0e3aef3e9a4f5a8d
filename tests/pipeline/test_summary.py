"""`pipeline summary`: what is counted, what must never look like zero, and what is unusual."""

import json
from datetime import datetime, timedelta

import pytest
from support.folders import Folder, cut
from support.projects import pipeline

from videoprose.common.errors import UsageError
from videoprose.models.objects.tracking import TrackSummary
from videoprose.pipeline.engine.failures import write_reasons
from videoprose.pipeline.inputs.clock import ClockStart
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.summary.counting import summarize
from videoprose.pipeline.summary.page import timeline
from videoprose.pipeline.summary.text import coverage


def recording(start, tracks=(), camera="door", duration=600, zone=""):
    """A recording with a sentence for each track. With None for `tracks`, it has one sentence and is not tracked."""
    spans = [(0, 5)] if tracks is None else sorted({track[1:] for track in tracks})
    return cut(
        f"{camera}/{start}",
        spans,
        duration=duration,
        camera=camera,
        clock_start=start and ClockStart(start, "name", zone),
        object_tracks=None if tracks is None else tuple(TrackSummary(*track) for track in tracks),
    )


@pytest.fixture
def summary_of(tmp_path):
    def summary(captions, *where):
        Folder(tmp_path).write(*captions)
        return summarize(CaptionFolder(tmp_path), where)

    return summary


def counts(summary, *names):
    return [tuple(camera[name] for name in names) for camera in summary.as_json()["cameras"]]


def test_no_tracks_and_no_footage_are_not_zero(summary_of):
    summary = summary_of(
        [
            recording("2025-12-30T09:55:00", [("person", 10, 20), ("person", 400, 420), ("car", 410, 415)]),
            recording("2025-12-30T12:00:00", []),
            recording("2025-12-30T14:00:00", None),
            recording("2025-12-30T09:00:00", None, camera="hall"),
            recording("2025-12-29T09:00:00", [], camera="shed"),
            recording(None, [("person", 10, 20)]),
        ],
        "date=2025-12-30",
    )
    names = "camera", "people", "vehicles", "recordings", "recordings_not_counted"
    assert counts(summary, *names) == [("door", 2, 1, 3, 1), ("hall", None, None, 1, 1), ("shed", None, None, 0, 0)]
    door = summary.cameras[0]
    cells = {hour: cell.appearances for hour, cell in enumerate(timeline(door)[0].cells) if cell}
    assert (cells, [hour.hour for hour in door.busiest_hours]) == ({9: 1, 10: 2, 12: 0, 14: None}, [10, 9])
    assert summary.left_out == ["door/None"]


def test_a_period_cuts_recordings_and_counts_events_as_search_does(summary_of, tmp_path):
    captions = [recording("2025-12-30T23:55:00", [("person", start, start + 20) for start in (50, 130, 310, 590)])]
    where = "time=23:57..00:02"
    summary = summary_of(captions, where)
    assert counts(summary, "people", "events", "footage_seconds") == [(2, 2, 300)]
    assert counts(summary_of(captions, "time!=23:57..00:02"), "people", "footage_seconds") == [(2, 300)]

    sheet = Folder(tmp_path).sheet()
    sheet.rows[1]["checked"] = "rejected"
    sheet.save()
    assert counts(summary_of(captions, where), "people", "events") == [(2, 1)]
    catalog = CaptionFolder(tmp_path).catalog
    assert len(catalog.moments.meeting(catalog.conditions([where, "checked!=rejected"]))) == 1
    with pytest.raises(UsageError, match="counts tracks"):
        summarize(CaptionFolder(tmp_path), ["length>1"])


def test_a_stay_across_files_is_one_appearance_and_a_parked_car_none(summary_of):
    parked = ("car", 0, 60)
    captions = [
        recording("2025-12-30T09:00:00", [parked, ("person", 50, 60), ("truck", 30, 60)], duration=60),
        recording("2025-12-30T09:01:00", [parked, ("person", 0, 60), ("truck", 0, 60)], duration=60),
        recording("2025-12-30T09:02:01", [parked, ("person", 0, 5), ("person", 0, 9), ("car", 0, 20)], duration=60),
        recording("2025-12-30T11:00:00", [parked, ("person", 0, 60)], duration=60),
    ]
    summary = summary_of(captions)
    assert [(each.label, each.seconds) for each in summary.appearances] == [
        ("truck", 110),
        ("person", 75),
        ("person", 9),
        ("person", 60),
    ]
    halves = (summary_of(captions, f"time{comparison}09:01") for comparison in ("<", ">="))
    assert [counts(each, "people", "vehicles") for each in halves] == [[(1, 1)], [(2, 0)]]


def test_the_hour_that_the_clocks_repeat_holds_both_and_overlaps_are_noted(summary_of):
    first = recording("2025-10-26T02:00:00+02:00", [("person", 3700, 3710)], duration=7800, zone="Europe/Berlin")
    summary = summary_of([first, recording("2025-10-26T03:05:00+01:00", duration=60, zone="Europe/Berlin")])
    hours = {hour.hour: (each.footage_seconds, each.of("people")) for hour, each in summary.cameras[0].hours.items()}
    assert (hours, summary.overlapping) == ({2: (7200, 1), 3: (660, 0)}, ["door/2025-10-26T03:05:00+01:00"])


def test_a_failed_video_is_named_and_an_untimed_one_gets_no_date(summary_of, tmp_path):
    write_reasons(tmp_path / "failures.jsonl", {"door/damaged": "is not a video"})
    summary = summary_of([recording("2025-12-30T09:00:00"), recording(None)])
    assert "1 video in the folder failed" in summary.notes[0]
    assert "'door/damaged'" in summary.notes[0]
    assert coverage(summary.cameras[0]).endswith("2025-12-30, apart from 1 recording with no clock time")


@pytest.mark.parametrize(
    ("where", "people", "already"),
    [("date=2025-12-31", 0, 1), ("time=00:01..00:02", 0, 1), ("time=00:03..00:04", 0, 0), ("time>=00:00", 1, 0)],
)
def test_someone_who_came_before_the_period_is_noted(summary_of, where, people, already):
    captions = [
        recording("2025-12-30T23:59:00", [("person", 50, 90), ("car", 0, 90)], duration=90),
        recording("2025-12-31T00:00:30", [("person", 0, 100), ("car", 0, 600)]),
    ]
    summary = summary_of(captions, where)
    assert counts(summary, "people") == [(people,)]
    assert sum("not counted: 1 appearance ('person in door/2025-12-30" in note for note in summary.notes) == already
    assert len(summary.cameras[0].already_in_view) == already


def usual_days(count):
    starts = (datetime(2025, 12, 1, hour) + timedelta(days=day) for day in range(count) for hour in range(9, 14))
    visits = [("person", start, start + 20) for start in (10, 100, 200, 300, 400)]
    return [recording(start.isoformat(), visits) for start in starts]


def test_what_is_unusual(summary_of):
    crowd = [("person", start, 50) for start in (20, 21, 22, 23)]
    summary = summary_of(
        [
            *usual_days(3),
            recording("2025-12-02T03:00:00", [("person", 30, 50)]),
            recording("2025-12-02T10:30:00", [("person", 10, 310), ("dog", 400, 410)]),
            recording("2025-12-02T11:30:00", crowd),
        ]
    )
    assert [(event.clock_time[11:], event.reason) for event in summary.cameras[0].unusual] == [
        ("03:00:30", "a rare hour: 02:00 to 05:00 has 1 of 81 appearances of people"),
        ("10:30:10", "a long stay: one person for 5:00, where the median is 0:20"),
        ("10:36:40", "a rare kind: animals are 1 of 82 appearances"),
        ("11:30:23", "a crowd: 4 people at once, where the median is 1"),
    ]


def test_an_hour_that_was_hardly_recorded_is_not_rare(summary_of):
    assert not summary_of([*usual_days(1), recording("2025-12-01T20:00:00", [("person", 30, 50)])]).cameras[0].unusual


def test_the_command_prints_and_writes_a_page_that_keeps_text_as_text(tmp_path):
    folder = Folder(tmp_path / "captions")
    folder.write(*usual_days(1), recording("2025-12-01T10:30:00", [("person", 10, 310)]), recording(None, None, "x"))
    folder.edit("captions.csv", "M sees 10 to 310.", "<script>alert(1)</script>")
    result = pipeline("summary", cwd=tmp_path)
    assert "26 appearances of people, 0 of vehicles, 0 of animals" in result.out
    assert "People and vehicles not counted" in result.out
    page = folder.read("summary.html")
    latest = page.partition("Latest appearances")[2]
    assert (latest.count("<figure>"), "2025-12-01 13:06:40</strong>, person" in latest) == (4, True)
    assert ("&lt;script&gt;alert(1)" in page, "<script>" in page) == (True, False)

    for until, people in (("2025-12-01", 21), ("2025-12-01T11:00:10", 6)):
        result = pipeline("summary", "--since", "2025-12-01 10:00", "--until", until, "--json", cwd=tmp_path)
        assert json.loads(result.out)["cameras"][0]["people"] == people
    result = pipeline("summary", "--html", "captions/captions.csv", cwd=tmp_path)
    assert (result.status, "would be replaced" in result.err) == (2, True)
