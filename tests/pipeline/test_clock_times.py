"""Clock times and cameras in a folder of captions: its files, `--where`, edits, and changed settings."""

import json
from datetime import date

import pytest
from support.chat_server import said
from support.folders import Folder, Sheet, caption, cut
from support.projects import read_lines
from support.videos import write_video

from videoprose.common.errors import UsageError
from videoprose.extract.video import VideoInfo
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.inputs.clock import ClockSettings, ClockStart
from videoprose.pipeline.inputs.sources import source_at
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.clock_times import ClockAnnouncer
from videoprose.pipeline.outputs.caption import Observation
from videoprose.pipeline.outputs.conditions import parse_conditions
from videoprose.pipeline.queries.searching import search
from videoprose.pipeline.search.index import SearchIndex

CAPTION = ("caption", "cameras", "--config", "pipeline.yaml", "--executor", "local")


def recorded(name, camera, time, **more):
    return caption(name, ["A."], camera=camera, clock_start=ClockStart(time, "name"), **more)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("captions"))
    panning = Observation(0, 12, measures=(("camera", "pan"),))
    folder.write(
        recorded("late", "door", "2025-12-30T23:30:00+01:00"),
        recorded("night[M]", "door 2", "2025-12-31T05:59:59+01:00"),
        recorded("morning", "Yard", "2025-12-31T06:00:00", observations=(panning,)),
        caption("untimed", ["A."]),
        caption("empty", [], camera="shed"),
    )
    return SearchIndex(folder.path)


@pytest.mark.parametrize(
    ("condition", "videos"),
    [
        ("video=late.mp4", "late"),
        ("video=night[M]", "night[M]"),
        ("video=*t*", "late night[M] untimed"),
        ("camera=door", "late"),
        ("camera=door*", "late night[M]"),
        ("camera=yard", "morning"),
        ("camera=pan", "morning"),
        ("camera=shed", ""),
        ("camera!=door", "morning night[M] untimed"),
        ("date=2025-12-30", "late"),
        ("date>2025-12-30", "morning night[M]"),
        ("date<=2025-12-30", "late"),
        ("date=2025-12-30..2025-12-31", "late morning night[M]"),
        ("date=today", ""),
        ("time=22:00..06:00", "late night[M]"),
        ("time=10pm-6am", "late night[M]"),
        ("time!=22:00..06:00", "morning"),
        ("time=23:00..24:00", "late"),
        ("time>=6:00 and time<12:00", "morning"),
        ("time=5", "night[M]"),
        ("clock=2025-12-30 22:00..2025-12-31T06:00", "late night[M]"),
        ("clock>=2025-12-31T05:59:59 and camera=door 2", "night[M]"),
        ("clock_time<2025-12-31", "late"),
    ],
)
def test_conditions(archive, condition, videos):
    assert sorted(hit.video for hit in archive.search("", where=[condition])) == videos.split()


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("camera=dor", "It has 'Yard', 'door'"),
        ("video=lat", "holds nowhere"),
        ("camera_name>door", "with = or !="),
        ("date=03/04/2025", "such as 2026-12-30"),
        ("date=2025-02-30", "such as 2026-12-30"),
        ("date=2025-12-31..2025-12-01", "end after it starts"),
        ("time=25:00", "such as 18:30"),
        ("time", "such as 18:30"),
        ("time>22:00 and time<06:00", "past midnight"),
        ("clock>2025-12-30T10:00+01:00", "no offset"),
    ],
)
def test_conditions_that_cannot_be_meant(archive, condition, message):
    with pytest.raises(UsageError, match=message):
        archive.search("", where=[condition])


@pytest.mark.parametrize(("camera", "untimed"), [("*", ["2 videos were"]), ("shed", ["1 video was"]), ("door", [])])
def test_a_search_counts_only_the_untimed_videos_that_its_other_conditions_keep(archive, camera, untimed):
    found = search(archive, "", [f"camera={camera}", "date=2025-12-30"], True, False, 0, 10)
    assert found.notes == [f"{each} not searched, for lack of a clock time." for each in untimed]


def test_conditions_need_no_folder_and_know_yesterday():
    conditions = parse_conditions(["date=yesterday and camera=door"], {}, today=date(2026, 1, 1))
    assert all(each.holds({"clock_time": "2025-12-31T23:59:59", "camera_name": "door"}) for each in conditions)


def test_a_persons_own_column_keeps_its_name_and_no_time_is_no_empty_result(tmp_path):
    folder = Folder(tmp_path)
    folder.write()
    sheet = folder.sheet()
    sheet.rows[0]["date"] = "spring"
    sheet.save()
    folder.write()
    index = SearchIndex(tmp_path)
    assert len(index.search("", where=["date=spring"])) == 1
    assert "clock_time" not in folder.sheet().rows[0]
    with pytest.raises(UsageError, match="no video here has a clock time"):
        index.search("", where=["time>9:00"])


def test_a_saved_table_is_read_back_and_an_edited_time_is_reported(tmp_path, caplog):
    folder, start = Folder(tmp_path), ClockStart("2025-12-30T09:15:00+01:00", "name")
    captions = cut("a", [(0, 6), (6, 12)], camera="door", clock_start=start), cut("b", [], clock_start=start)
    folder.write(*captions)
    sheet = folder.sheet()
    for row in sheet.rows:
        row["clock_time"] = row["clock_time"].replace("T", " ")  # as pandas saves it
    sheet.rows[1] |= {"caption": "Mine.", "start": "8"}
    sheet.save()
    folder.write(*captions)
    assert folder.cells("clock_time") == ["2025-12-30T09:15:00+01:00", "2025-12-30T09:15:08+01:00"]
    assert (folder.texts()[1], "can't be applied" in caplog.text) == ("Mine.", False)

    sheet = folder.sheet()
    sheet.rows[0]["clock_time"] = sheet.rows[2]["clock_time"] = "2025-12-30T10:00:00+01:00"
    sheet.save()
    folder.write(*captions)
    assert "can't be applied: 'the clock_time of a', 'the clock_time of b'. Your file is kept" in caplog.text
    folder.edit("captions.json", '"camera": "door"', '"camera": "gate"')
    folder.write(*captions)
    assert "the camera or start of a" in caplog.text


def test_a_process_that_stays_up_names_each_source_and_doubt_once(caplog):
    caplog.set_level("INFO", "videoprose")
    announcer, info = ClockAnnouncer(ClockSettings()), VideoInfo(10, 64, 64, 10, 0, False)
    for name in ("20251230_091500", "20251230_091600", "03-04-2025_101500", "03-04-2025_101600"):
        announcer.announce([Video(name, file=f"{name}.mp4", info=info, source=source_at("/door"))])
    assert (caplog.text.count("Clock times:"), caplog.text.count("the day or the month first")) == (1, 1)


def test_new_settings_retime_even_deleted_files_and_ask_the_model_nothing(fresh, server):
    server.answer = lambda *_: said("Someone is walking.")
    tags = {"creation_time": "2025-12-30T08:20:00Z"}
    for number, name in enumerate(["door/20251230_091500", "door/tagged", "yard/03-04-2025_101500", "plain"]):
        write_video(fresh / f"cameras/{name}.mp4", range(number, 20), tags=tags if "tagged" in name else None)

    def run(*flags):
        result = fresh.pipeline(*CAPTION, *server.flags, *flags)
        assert result.status == 0, result.err
        rows = Sheet(fresh / "captions/captions.csv").rows
        return result.err, [(row["camera_name"], row["clock_time"], row["clock_source"]) for row in rows]

    messages, rows = run()
    assert "Clock times: 1 from the file's name, 1 from the file's metadata, 2 without one." in messages
    assert "No time was found for '" in messages
    assert "could have the day or the month first" in messages
    assert (rows[0], rows[2], rows[3]) == (("door", "2025-12-30T09:15:00", "name"), ("", "", ""), ("", "", ""))

    (fresh / "cameras/door/20251230_091500.mp4").unlink()
    server.answer = lambda *_: pytest.fail("The model was asked again.")
    _, rows = run("--timezone", "Europe/Berlin", "--name-pattern", "%d-%m-%Y_%H%M%S")
    assert rows == [
        ("door", "2025-12-30T09:15:00+01:00", "name"),
        ("door", "2025-12-30T09:20:00+01:00", "metadata"),
        ("", "", ""),
        ("yard", "2025-04-03T10:15:00+02:00", "pattern"),
    ]
    assert run()[1] == rows
    written = json.loads((fresh / "captions/captions.json").read_text())
    assert written["recordings"]["door/tagged"] == {"camera": "door", "start": rows[1][1], "source": "metadata"}
    assert written["results"]["door/tagged"][0]["clock_time"] == rows[1][1]

    probes = Journal(fresh / "captions/.videoprose/probes.jsonl")
    for record in probes.records.values():
        del record["info"]["time_tags"]  # as an earlier release left it
    probes.add(probes.records)
    messages, rows = run("--set", "clock.metadata=local")
    assert ("reading times" in messages, rows[1][1]) == (True, "2025-12-30T08:20:00+01:00")

    fresh.pipeline("export", "captions", "--out", "set", "--where", "camera=yard", "--keep", "cut-off")
    (clip,) = read_lines(fresh / "set/metadata.jsonl")
    assert not {"your video", "camera_name", "clock_time"} & clip.keys()
