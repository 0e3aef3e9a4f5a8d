"""From footage to clips: `caption --shots`, `--segments`, `--beside` and `--sample`, `export` and `search --clips`."""

import json
import shutil
import subprocess
import sys
import tarfile
from fractions import Fraction

import av
import numpy as np
import pytest
from support.chat_server import chat_server, said
from support.folders import Sheet
from support.footage import BLACK, RATE, read, scene, write
from support.projects import Project, read_lines
from support.videos import frame_number, write_video

from videoprose.pipeline.dataset import shards

CAPTION = ("caption", "--executor", "local", "--set=paragraphs.drafted=false")
EXPORT = ("export", "captions", "--out", "dataset", "--executor", "local")
SPANS = [(0, 2), (2.4, 4.4), (4.4, 6.4), (6.4, 8.4), (8.4, 10.4)]


@pytest.fixture(scope="module")
def shot_project(untouched_project, tmp_path_factory):
    project = untouched_project.copy(tmp_path_factory.mktemp("shot") / "project")
    write(
        project / "footage/day.one/film.mp4",
        scene(0, 50) + scene(1, 10) + scene(2, 100, pan=1) + [BLACK] * 50 + scene(3, 1) * 50,
    )
    write(project / "footage/copy.mp4", scene(0, 50), size=(96, 72), quality=28)
    with chat_server(wants_key=False) as server:
        server.answer = lambda *_: said("A ball rolls.")
        result = project.pipeline(*CAPTION, "footage", *server.flags, "--shots", "1-2.5")
    assert (result.status, "6 segments; 1 shot is too short" in result.err) == (0, True), result.err
    return Project(project.root.rename(project.root.with_name("moved")))  # so that no copy finds these videos


@pytest.fixture
def shot(shot_project, tmp_path):
    """A shot, one that is too short, one that is too long, black and a freeze; and a poor copy of the first."""
    return shot_project.copy(tmp_path / "project")


def rows(project):
    return read_lines(project / "dataset/metadata.jsonl")


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir() if path.is_file()}


def test_each_shot_has_its_own_row_with_its_measures_and_needs_no_features(shot):
    copy, *film = Sheet(shot / "captions/captions.csv").rows
    assert [(float(row["start"]), float(row["end"])) for row in film] == SPANS
    assert [row["camera"] for row in film] == ["still", "pan", "pan", "still", "still"]
    assert [(row["black"], row["frozen"]) for row in film] == [("0.0", "0.0")] * 3 + [("1.0", "1.0"), ("0.0", "1.0")]
    assert [row["duplicates"] for row in film] == [copy["duplicates"] or "a group", "", "", "", ""]
    assert (float(film[1]["motion"]) > float(film[0]["motion"]) > 0, shot.feature_files("captions")) == (True, {})


def test_export_leaves_out_what_is_useless_says_why_and_cuts_to_the_frame(shot):
    result = shot.pipeline(*EXPORT)
    assert result.out == "dataset has 3 clips; left out: 1 duplicate, 1 black, 1 frozen.\n", result.err
    assert (shot / "dataset/report.html").read_text().count("a copy of") == 1
    source = np.array(read(shot / "footage/day.one/film.mp4"), int)
    assert [(row["source"], row["source_start"], row["source_end"]) for row in rows(shot)] == [
        ("day.one/film", *each) for each in SPANS[:3]
    ]
    for row in rows(shot):
        path = shot / "dataset" / row["file_name"]
        clip, first = read(path), round(RATE * row["source_start"])
        nearest = [int(np.abs(source - clip[at]).mean((1, 2, 3)).argmin()) for at in (0, -1)]
        assert (nearest, len(clip), np.abs(source[first] - clip[0]).mean() < 4) == ([first, first + 49], 50, True)
        assert (path.with_suffix(".txt").read_text(), path.name.count(".")) == ("A ball rolls.\n", 1)
    assert shot.pipeline(*EXPORT, "--keep", "all").out == "dataset has 6 clips; left out: none.\n"


@pytest.mark.parametrize("stored", [{"pixel_format": "yuv444p"}, {"pixel_format": "yuvj420p"}, {"mirrored": True}, {}])
def test_a_clip_has_the_colours_of_its_video(fresh, server, stored):
    write_video(fresh / "red.mp4", range(30), **stored)
    assert fresh.pipeline(*CAPTION, "red.mp4", *server.flags, "--shots", "0-5").status == 0
    assert fresh.pipeline(*EXPORT).status == 0
    assert np.abs(read(fresh / "dataset" / rows(fresh)[0]["file_name"])[0][36, 64] - np.array([200, 60, 40])).max() < 6


def test_export_again_writes_only_what_changed_and_spares_what_is_not_its_own(shot):
    assert shot.pipeline(*EXPORT).status == 0
    first, second, third = (row["file_name"].removesuffix(".mp4") for row in rows(shot))
    (shot / "dataset/notes.txt").write_text("mine")
    (shot / f"dataset/{third}.txt").write_text("mine too\n")
    before, sheet = stamps(shot / "dataset"), Sheet(shot / "captions/captions.csv")
    sheet.rows[2]["caption"] = "A white ball crosses."
    sheet.save()
    shutil.move(shot / "footage", shot / "away")
    assert (shot.pipeline(*EXPORT).status, len(rows(shot))) == (0, 3)
    assert shot.pipeline(*EXPORT, "--where", "camera=pan").status == 0
    after = stamps(shot / "dataset")
    assert {name for name in before if before[name] != after.get(name)} == {
        f"{first}.mp4",
        f"{first}.txt",
        f"{second}.txt",
        "metadata.jsonl",
        "report.html",
    }
    assert [(shot / f"dataset/{name}.txt").read_text() for name in (second, third)] == [
        "A white ball crosses.\n",
        "mine too\n",
    ]
    missing = shot.pipeline(*EXPORT, "--size", "64")
    assert (missing.status, "--videos" in missing.err, stamps(shot / "dataset")) == (1, True, after)
    assert (shot.pipeline(*EXPORT, "--videos", "away").status, len(rows(shot))) == (0, 3)
    assert shot.pipeline(*EXPORT, "--where", "checked", "--where", "length>=2").out.startswith("dataset has 2 clips")
    assert (shot.pipeline(*EXPORT, "--where", "length>9").status, len(rows(shot))) == (1, 2)


@pytest.mark.parametrize("flags", [(), ("--size", "64"), ("--where", "camera=pan"), ("--format", "webdataset")])
def test_a_clip_that_was_edited_in_place_is_kept_aside(shot, flags):
    assert shot.pipeline(*EXPORT).status == 0
    (shot / "dataset" / rows(shot)[0]["file_name"]).write_bytes(b"graded by hand")
    result = shot.pipeline(*EXPORT, *flags)
    (kept,) = (shot / "dataset").glob("*.edited-*")
    assert (result.status, kept.read_bytes(), kept.name in result.err) == (0, b"graded by hand", True)


@pytest.mark.parametrize(("size", "shape"), [("60", (60, 80, 3)), ("64x64", (64, 64, 3)), ("128X64", (64, 128, 3))])
def test_size_rate_and_trigger(shot, size, shape):
    assert shot.pipeline(*EXPORT, "--size", size, "--fps", "8", "--trigger", "sks").status == 0
    row = rows(shot)[0]
    clip = read(shot / "dataset" / row["file_name"])
    assert (len(clip), clip[0].shape, row["caption"]) == (16, shape, "sks, A ball rolls.")


def test_shards_change_only_where_a_clip_does(shot, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 5000)
    assert (
        shot.pipeline(*EXPORT).status == shot.pipeline(*EXPORT, "--format", "webdataset", "--keep", "all").status == 0
    )
    before, sheet = stamps(shot / "dataset"), Sheet(shot / "captions/captions.csv")
    names = [name for path in (shot / "dataset").glob("*.tar") for name in tarfile.open(path).getnames()]  # noqa: SIM115
    assert (len(names), {name.rpartition(".")[2] for name in before}, len(before) > 3) == (
        18,
        {"tar", "md", "html"},
        True,
    )
    sheet.rows[1]["caption"] = "A white ball crosses."
    sheet.save()
    assert shot.pipeline(*EXPORT, "--format", "webdataset", "--keep", "all").status == 0
    changed = before.items() - stamps(shot / "dataset").items()
    assert sorted(name.rpartition(".")[2] for name, _ in changed) == ["html", "tar"]


LOAD = """
import datasets, sys
for folder in sys.argv[1:]:
    (rows,) = datasets.load_dataset(folder, cache_dir="cache").values()
    assert isinstance(rows.features[name := "mp4" if "mp4" in rows.features else "video"], datasets.Video)
    row = rows.cast_column(name, datasets.Video(decode=False))[0]
    print(len(rows), row.get("caption") or row["txt"], any(row[name].values()))
"""


@pytest.mark.slow
def test_hugging_face_datasets_loads_every_format_and_run_reads_the_files(shot, monkeypatch):
    for kind in ("files", "parquet", "webdataset"):
        assert shot.pipeline(*EXPORT, "--out", f"test_{kind}", "--format", kind).status == 0
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    command = [sys.executable, "-c", LOAD, "./test_files", "./test_parquet", "./test_webdataset"]
    loaded = subprocess.run(command, cwd=shot.root, capture_output=True, text=True)
    assert loaded.stdout == "3 A ball rolls. True\n" * 3, loaded.stderr
    assert shot.pipeline("run", "--config", "test_files/pipeline.yaml", "--to", "raw_videos").status == 0
    manifest = (shot / "test_files/artifacts/01_raw_videos/manifest.jsonl").read_text()
    assert (manifest.count("A ball rolls."), manifest.count('"model_labelled": true')) == (3, 3)


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("spans.csv", "video,start,end\nnumbers.mp4,1.001,2.002\nnumbers,0:01.502,3.003\nnumbers,90,99\n"),
        ("spans.csv", "Spans\n\nVideo;Start (ms);End (ms)\nNUMBERS;1502;3003\n;;\nnumbers;1001;2002\n"),
        (
            "numbers-Scenes.csv",
            "Timecode List:,00:00:02.002\nScene Number,Start Frame,Start Timecode,Start Time (seconds),End Frame,"
            "End Timecode,End Time (seconds)\n1,31,00:00:01.001,1.001,60,00:00:02.002,2.002\n2,46,x,1.502,90,x,3.003\n",
        ),
    ],
)
def test_a_users_own_spans_may_overlap_and_are_cut_to_the_frame_with_their_sound(fresh, server, name, table):
    write_video(fresh / "numbers.mp4", range(120), rate=Fraction(30000, 1001), sound_seconds=4, turns=1)
    (fresh / name).write_text(table)
    assert fresh.pipeline(*CAPTION, "numbers.mp4", *server.flags, "--segments", name).status == 0
    assert fresh.pipeline(*EXPORT, "--keep", "all").status == 0
    clips = [fresh / "dataset" / row["file_name"] for row in rows(fresh)]
    assert [list(map(frame_number, read(each))) for each in clips] == [list(range(30, 60)), list(range(45, 90))]
    with av.open(str(clips[0])) as clip:
        assert (clip.streams.video[0].average_rate, len(clip.streams.audio)) == (Fraction(30000, 1001), 1)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("video,start,end\nv00,3,1\n", "line 2: the span from 3 to 1 s is empty"),
        ("video,start,end\nother,0,1\n", "names none of the videos"),
        ("video,start frame,end frame\nv00,0,30\n", "counts frames"),
        ("video,when\nv00,3\n", "needs the columns"),
    ],
)
def test_a_table_of_spans_that_is_wrong_is_refused_with_its_cause(fresh, server, table, cause):
    (fresh / "spans.csv").write_text(table)
    result = fresh.pipeline(*CAPTION, "raw_videos", *server.flags, "--segments", "spans.csv")
    assert (result.status, cause in result.err, server.requests) == (1, True, [])


def test_a_table_that_the_folder_remembers_is_not_taken_for_a_new_videos(fresh, server):
    (fresh / "spans.csv").write_text("start,end\n0,1\n")
    (fresh / "about.csv").write_text("video,place\nv00,Oslo\n")
    first, second = ((*CAPTION, f"raw_videos/v0{number}.mp4", *server.flags) for number in range(2))
    assert fresh.pipeline(*first, "--segments", "spans.csv", "--context", "about.csv").status == 0
    assert "--set segments.table=null" in fresh.pipeline(*second).err
    assert (fresh.pipeline(*second, "--set=segments.table=null", "--shots", "0-9").status, len(server.requests)) == (
        0,
        2,
    )


def test_a_runs_folder_is_measured_as_it_is_exported_and_anything_else_is_told_what_export_takes(finished):
    result = finished.pipeline("export", "artifacts", "--out", "dataset", "--keep", "all", "--where", "black<0.5")
    assert (result.out, "sharpness" in rows(finished)[0]) == ("dataset has 6 clips; left out: none.\n", True)
    assert "takes the --out folder of `pipeline caption`" in finished.pipeline("export", "raw_videos").err
    assert "Name a new or empty folder" in finished.pipeline("export", "artifacts", "--out", "raw_videos").err
    assert "is a model" in finished.pipeline("export", "--fps", "8").err


def test_search_cuts_its_hits_out(shot):
    result = shot.pipeline("search", "ball", "--by", "words", "--where", "camera=pan", "--clips", "hits", "--json")
    assert sorted(hit["timestamp"] for hit in json.loads(result.out)) == [[2.4, 4.4], [4.4, 6.4]]
    assert [len(read(path)) for path in (shot / "hits").glob("*.mp4")] == [50, 50]


def test_beside_follows_the_captions_and_never_overwrites_a_file_that_it_did_not_write(fresh, server):
    def texts(answer, *flags):
        server.answer = lambda *_: said(answer)
        videos = [f"raw_videos/v0{number}.mp4" for number in range(3)]
        assert fresh.pipeline(*CAPTION, *videos, *server.flags, "--config", "pipeline.yaml", *flags).status == 0
        return [(fresh / each).with_suffix(".txt").read_text() for each in videos]

    (fresh / "raw_videos/v00.txt").write_text("mine")
    assert texts("One.", "--beside", "txt") == ["mine", "One.\n", "One.\n"]
    (fresh / "raw_videos/v01.txt").write_text("edited")
    assert texts("Two.", "--beside", "TXT", "--force") == texts("Two.", "--beside") == ["mine", "edited", "Two.\n"]
    assert (fresh / "raw_videos/v02.srt").read_bytes() == (fresh / "captions/subtitles/v02.srt").read_bytes()


def test_a_sample_estimates_the_rest_shows_two_prompts_side_by_side_and_is_not_paid_for_again(fresh, server):
    command = (*CAPTION, "raw_videos", *server.flags, "--config", "pipeline.yaml")
    server.answer = lambda _, body: said("<Second>." if "Who" in str(body["messages"][0]["content"][-1]) else "First.")
    first = fresh.pipeline(*command, "--sample", "3")
    read_tokens = int(first.out.partition("tokens read")[0].split()[-1].replace(",", ""))
    assert ("The other 9 videos" in first.out, 600 < read_tokens < 1300, len(server.requests)) == (True, True, 3)
    assert fresh.pipeline(*command, "--sample", "3", "--set", "served.prompt=Who?").status == 0
    page = (fresh / "captions/sample.html").read_text()
    assert (page.count('First.</td><td dir="auto">&lt;Second&gt;.'), page.count("<img")) == (3, 12)
    adopted = fresh.pipeline(*command, "--set", "served.prompt=Who?")
    assert (adopted.out.count("<Second>"), len(server.requests)) == (12, 15)
