"""Where a recording's start and camera come from: real recorders' names and metadata, and what must not be trusted."""

import time

import pytest
from pydantic import ValidationError

from videoprose.extract.probe import probe
from videoprose.pipeline.inputs.clock import ClockSettings, read_recording

BERLIN = "Europe/Berlin"


@pytest.fixture(autouse=True)
def machine_in_tokyo(monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def read(file, tags=None, root="/srv/site", **settings):
    return read_recording(f"{root}/{file}", file, tags or {}, 600, ClockSettings(**settings))


def start(file, tags=None, **settings):
    found = read(file, tags, **settings).start
    return found and found.time


@pytest.mark.parametrize(
    ("file", "camera"),
    [
        ("carpark_20251230_091500.mp4", "carpark"),
        ("door/20251230_091500.mp4", "door"),
        ("north/door/2025/12/30/motion_20251230_091500.mp4", "north/door"),
        ("2/2025-12-30/09/20251230T091500.mkv", "2"),
        ("VID_20251230_091500.mp4", "site"),
        ("DCIM/100MEDIA/DJI_20251230091500_0001_D.MP4", "site"),
        ("RecM01_20251230_091500_091600_6D28808_1A468F9.mp4", "site"),
        ("RecM02_DST20251230_091500_091600_6D28808_1A468F9.mp4", "site"),
        ("2025/12/30/Front_00_20251230091500.mp4", "Front_00"),
        ("192.168.1.64_01_20251230091500123.mp4", "192.168.1.64_01"),
        ("NVR_ch1_main_20251230091500_20251230092000.dav", "NVR_ch1_main"),
        ("yard/2025-12-30/001/dav/09/09.15.00-09.16.00[M][0@0][0].dav", "yard"),
        ("2025_1230_091500_001F.MP4", "site"),
        ("NO20251230-091500-0100.MP4", "site"),
        ("2025-12-30_09-25-11/2025-12-30_09-15-00-front.mp4", "site"),
        ("Screen Recording 2025-12-30 at 9.15.00\N{NARROW NO-BREAK SPACE}AM.mov", "site"),
        ("Front Door - 12-30-2025, 9.15.00am.mp4", "Front Door"),
        ("hall 30.12.2025 09-15.avi", "hall"),
    ],
)
def test_names_in_local_time(file, camera):
    assert (start(file), read(file).camera) == ("2025-12-30T09:15:00", camera)
    assert start(file, timezone=BERLIN) == "2025-12-30T09:15:00+01:00"


@pytest.mark.parametrize(
    ("file", "camera"),
    [
        ("recordings/2025-12-30/08/door/15.00.mp4", "door"),
        ("PXL_20251230_081500123.TS.mp4", "site"),
        ("door-1767082500.123456-ab12cd.mp4", "door"),
        ("1767082500000.mp4", "site"),
        ("gate_20251230T081500Z.mp4", "gate"),
        ("gate_2025-12-30_08-15-00_UTC.mp4", "gate"),
    ],
)
def test_names_in_utc_are_shown_in_the_users_zone_or_the_machines(file, camera):
    assert (start(file, timezone=BERLIN), read(file).camera) == ("2025-12-30T09:15:00+01:00", camera)
    assert start(file) == "2025-12-30T17:15:00+09:00"


def test_the_given_folder_names_the_camera_unless_any_camera_could_have_it():
    roots = ("/srv/door", "/srv/door/2025/12/30", "/home/ann/Videos", "/home/ann/Downloads")
    assert [read("VID_20251230_091500.mp4", root=root).camera for root in roots] == ["door", "door", "", ""]


def test_a_names_own_offset_is_kept():
    assert start("2025-12-30T03-15-00-0500.mp4") == "2025-12-30T03:15:00-05:00"
    assert start("a 2025-12-30 10.15.00 GMT+2.mp4", timezone=BERLIN) == "2025-12-30T09:15:00+01:00"
    assert start("20251230_081500.mp4", names="utc", timezone=BERLIN) == "2025-12-30T09:15:00+01:00"


@pytest.mark.parametrize(
    ("file", "why"),
    [
        *((file, "") for file in ("video7025.mp4", "VID-20251230-WA0001.mp4", "20251230_0001.mp4", "GH010042.MP4")),
        *((file, "") for file in ("1066674784.mp4", "istockphoto-1556789012-640.mp4", "20251330_091500.mp4")),
        *((file, "") for file in ("2025-12-30/000123.mp4", "251230_091500_001_FH.MP4", "7312025123009150012.mp4")),
        ("door_03-04-2025_09-15-00.mp4", "ambiguous"),
        *((f"{day}_000512.mp4", "impossible") for day in ("19700101", "20000101", "20991230")),
    ],
)
def test_names_that_give_no_time(file, why):
    assert (read(file).start, read(file).passed_over) == (None, why)


@pytest.mark.parametrize(
    ("pattern", "file", "camera", "source"),
    [
        ("{camera}_%d-%m-%Y_%H%M%S", "back_door_03-04-2025_211500.mp4", "back_door", "pattern"),
        ("%y%m%d_%H%M%S_*_{camera}.mp4", "250403_211500_001_FH.MP4", "FH", "pattern"),
        ("{camera}/%Y%m%d/%H/%M", "all/shed/20250403/21/15.mp4", "shed", "pattern"),
        ("%b %d %Y %I.%M %p", "April 3 2025 9.15 PM.mp4", "site", "pattern"),
        ("*_{camera}", "20250403_211500_rear.mp4", "rear", "name"),
        ("{camera}_*", "monday/rear_20250403_211500.mp4", "rear", "name"),
        ("*%Y%m%d%H%M%S*", "a/20250403211500_20250403212000.mp4", "a", "pattern"),
    ],
)
def test_patterns(pattern, file, camera, source):
    found = read(file, patterns=("other_%s", pattern))
    assert (found.start.time, found.start.source, found.camera) == ("2025-04-03T21:15:00", source, camera)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"patterns": ["YYYYMMDD"]}, "needs a date and a time"),
        ({"patterns": ["%Y%m%d_%H%m"]}, "%M the minute"),
        ({"patterns": ["{name}_%s"]}, "can't have {name}"),
        ({"patterns": ["%Y%m%d%I%M"]}, "go together"),
        ({"timezone": "berlin"}, "such as Europe/Berlin"),
        ({"timezone": "new york"}, "such as America/New_York"),
        ({"timezone": "EST"}, "should be a time zone"),
    ],
)
def test_wrong_settings_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        ClockSettings(**settings)


def test_zones_as_people_type_them():
    typed = ("europe/berlin", "utc", "UTC+2", "-0330")
    assert [ClockSettings(timezone=each).timezone for each in typed] == [BERLIN, "UTC", "+02:00", "-03:30"]


CREATED = {"creation_time": "2025-12-30T08:15:00.000000Z"}
APPLE = {"com.apple.quicktime.creationdate": "2025-12-30T09:15:00+0000", "creation_time": "2026-01-05T10:00:00Z"}


@pytest.mark.parametrize(
    ("tags", "settings", "expected"),
    [
        (CREATED, {}, "2025-12-30T17:15:00+09:00"),
        (CREATED, {"timezone": BERLIN}, "2025-12-30T09:15:00+01:00"),
        (CREATED, {"metadata": "local"}, "2025-12-30T08:15:00"),
        (CREATED, {"metadata": "ignore"}, None),
        (CREATED, {"timezone": "UTC", "marks": "end"}, "2025-12-30T08:05:00+00:00"),
        (CREATED | {"com.android.version": "14"}, {"timezone": "UTC"}, "2025-12-30T08:05:00+00:00"),
        (CREATED | {"writer": "HandBrake 1.7.0"}, {}, None),
        (APPLE, {}, "2025-12-30T09:15:00+00:00"),
        ({"creation_time": "2025-12-30 09:15:00"}, {}, "2025-12-30T09:15:00"),
        ({"date": "2025"}, {}, None),
        *(({"creation_time": f"{year}-01-01T00:00:00Z"}, {}, None) for year in ("0001", 1904, 1970, 2000, 2099)),
    ],
)
def test_metadata(tags, settings, expected):
    assert start("clip.mp4", tags, **settings) == expected


@pytest.mark.parametrize(
    ("created", "zone", "is_doubted"),
    [
        ("2025-12-30T08:15:03Z", BERLIN, False),
        ("2025-12-30T08:25:00Z", BERLIN, False),  # the end
        ("2025-12-30T09:15:00Z", BERLIN, False),  # local time
        ("2025-12-30T14:15:00Z", None, False),  # some zone's
        ("2025-12-30T14:15:00Z", BERLIN, True),
        ("2026-01-05T10:00:00Z", None, True),
        ("1970-01-01T00:00:00Z", None, False),
    ],
)
def test_the_name_wins_over_metadata_and_a_difference_is_noted(created, zone, is_doubted):
    found = read("20251230_091500.mp4", {"creation_time": created}, timezone=zone).start
    assert (found.time[:19], found.source, created[:19] in found.note) == ("2025-12-30T09:15:00", "name", is_doubted)


def test_the_hours_that_the_clocks_skip_and_repeat_get_no_offset_unless_metadata_tells():
    skipped, repeated = (read(f"{day}_023000.mp4", timezone=BERLIN).start for day in ("20250330", "20251026"))
    assert (skipped.time, "skip" in skipped.note) == ("2025-03-30T02:30:00", True)
    assert (repeated.time, "repeat" in repeated.note) == ("2025-10-26T02:30:00", True)
    for hour, offset in (("00", "+02:00"), ("01", "+01:00")):
        tags = {"creation_time": f"2025-10-26T{hour}:30:00Z"}
        assert start("20251026_023000.mp4", tags, timezone=BERLIN) == f"2025-10-26T02:30:00{offset}"


def test_a_recording_runs_on_through_a_change_of_the_clocks():
    found = read("20250330_015500.mp4", timezone=BERLIN).start
    assert found.after(600).isoformat() == "2025-03-30T03:05:00+02:00"


@pytest.mark.parametrize("file", ["videos/v_GGSY1Qvo990.mp4", "fixed_camera/people.mp4"])
def test_the_time_that_youtube_or_an_editor_wrote_is_not_the_recordings(real_data, file):
    found = read("clip.mp4", probe(real_data / file).time_tags)
    assert (found.start, found.passed_over) == (None, "converted")
