"""One command after another into the same folder of captions: none loses what an earlier one made."""

import csv
import json
import shutil
from unittest import mock

import pytest
from support.backbones import TINY_TIMM
from support.chat_server import refused, said
from support.projects import read_lines
from support.scenes import scene, write_frames

from videoprose.pipeline import Captioner, caption_job, up_to_date
from videoprose.pipeline.search.index import SearchIndex

TINY = {"features.appearance": TINY_TIMM, "features.appearance_weights": "weights/resnet.safetensors"}
SFG = ("--model", "artifacts/04_train/model")


class Folder:
    def __init__(self, project, server):
        self.project, self.server, self.path = project, server, project / "captions"

    def caption(self, *arguments, status=0):
        tiny = [f"--set={key}={value}" for key, value in TINY.items()] * (not self.path.exists())
        result = self.project.pipeline("caption", *self.server.flags, *tiny, *arguments)
        assert result.status == status, result.err
        return result

    def rows(self):
        with (self.path / "paragraphs.csv").open(encoding="utf-8-sig", newline="") as table:
            return {row["video"]: row for row in csv.DictReader(table)}

    def texts(self):
        """As every output has them."""
        texts = {video: row["caption"] for video, row in self.rows().items()}
        results = json.loads((self.path / "captions.json").read_text())["results"]
        assert texts == {video: " ".join(each["sentence"] for each in said) for video, said in results.items()}
        subtitles = (self.path / "subtitles").rglob("*.srt")
        assert {str(path.relative_to(self.path / "subtitles"))[:-4] for path in subtitles} == texts.keys()
        assert (self.path / "report.html").read_text().count("<article") == len(texts)
        return texts

    def move(self, source, target, how=shutil.move):
        (self.project / target).parent.mkdir(parents=True, exist_ok=True)
        how(self.project / source, self.project / target)


@pytest.fixture
def folder(fresh, server):
    server.answer = lambda number, _: said(f"Thing {number}.")
    return Folder(fresh, server)


def test_status_says_that_it_counts_the_last_commands_videos_and_how_many_the_folder_has(folder):
    folder.caption("raw_videos/v00.mp4", "raw_videos/v01.mp4")
    folder.caption("raw_videos/v02.mp4")
    status = folder.project.pipeline("status", "--out", "captions")
    assert "captions    done (1 video;" in status.out
    assert "only the videos that the last command named. The folder has captions for 3 videos." in status.err


def test_a_folder_accumulates_and_only_prune_removes(folder):
    (folder.project / "broken.mp4").write_text("no video")
    folder.caption("raw_videos/v00.mp4", "broken.mp4", status=3)
    pictures = (folder.path / "report.html").read_text().count("<img")
    second = folder.caption("raw_videos/v01.mp4")
    assert (folder.texts(), second.out) == ({"v00": "Thing 1.", "v01": "Thing 2."}, "v01: Thing 2.\n")
    assert (folder.path / "report.html").read_text().count("<img") == 2 * pictures > 0
    assert [each["id"] for each in read_lines(folder.path / "failures.jsonl")] == ["broken"]
    assert all(map(SearchIndex(folder.path).library.video, ["v00", "v01"]))
    assert {state.split()[0] for state in folder.project.status("--out", "captions").values()} == {"done"}
    folder.caption("raw_videos/v01.mp4", "--prune")
    assert (folder.texts(), read_lines(folder.path / "failures.jsonl")) == ({"v01": "Thing 2."}, [])
    folder.caption("raw_videos/v00.mp4")
    assert folder.texts() == {"v00": "Thing 1.", "v01": "Thing 2."}


def test_a_namesake_takes_no_videos_place_and_a_renamed_video_is_not_doubled(folder):
    folder.move("raw_videos/v00.mp4", "trip/day1/clip.mp4")
    folder.move("raw_videos/v01.mp4", "trip/day2/clip.mp4")
    for day in ("day1", "day2", "day1", "day2/clip.mp4"):
        folder.caption(f"trip/{day}")
    assert folder.texts() == {"clip": "Thing 1.", "day2/clip": "Thing 2."}
    folder.caption("trip")
    assert folder.texts() == {"day1/clip": "Thing 1.", "day2/clip": "Thing 2."}
    folder.move("trip", "archive")
    folder.move("archive/day1/clip.mp4", "archive/day1/beach.mp4")
    folder.caption("archive")
    assert folder.texts() == {"day1/beach": "Thing 1.", "day2/clip": "Thing 2."}
    assert SearchIndex(folder.path).library.video("day2/clip").address == str(folder.project / "archive/day2/clip.mp4")
    folder.move("archive/day2/clip.mp4", "backup/day2/clip.mp4", shutil.copyfile)
    folder.caption("backup")
    assert folder.texts() == {"day1/beach": "Thing 1.", "day2/clip": "Thing 2."}


def test_a_video_that_fails_later_keeps_its_caption_marked_as_older(folder):
    videos, answer = ("raw_videos/v00.mp4", "raw_videos/v01.mp4"), folder.server.answer
    folder.caption(*videos, "--set", "served.requests=1", "--set", "served.retries=0")
    before = folder.texts()
    folder.server.answer = lambda number, _: refused(429, "slow down") if number == 3 else said("Newer.")
    for flags in (["--force"], [], ["--prune"]):
        folder.caption(*videos, *flags, status=3)
        (older,) = json.loads((folder.path / "captions.json").read_text())["older"]
        assert sorted(folder.texts().values()) == ["Newer.", before[older]]
        assert [video for video, row in folder.rows().items() if "older" in row["provenance"]] == [older]
        assert "older" in (folder.path / "report.html").read_text()
    folder.server.answer = answer
    folder.caption(*videos, "--retry-failed")
    assert folder.rows()[older] == {"video": older, "caption": "Thing 5.", "provenance": "model-labelled by maker/seer"}


def test_neither_part_of_a_caption_nor_a_damaged_file_replaces_a_whole_caption(folder):
    path = write_frames(folder.project / "two.mp4", scene(1, 6) + scene(2, 6))
    folder.caption("two.mp4", "--set", "served.event_price=0.0001")
    before, asked = folder.texts(), len(folder.server.requests)
    assert asked > 1
    folder.server.answer = lambda number, _: said("" if number == asked + 1 else "Newer.")
    folder.caption("two.mp4", "--force", status=1)
    assert folder.texts() == before
    path.write_bytes(b"half copied")
    folder.caption("two.mp4", "raw_videos/v00.mp4", status=3)
    assert folder.texts() == before | {"v00": "Newer."}


def test_a_folder_remembers_its_settings_and_says_so_but_a_server_is_named_each_time(folder):
    project, server = folder.project, folder.server
    folder.caption("raw_videos/v00.mp4", "--set", "served.prompt=Count.", "--set", "report.thumbnails=false")
    again = project.pipeline("caption", "raw_videos/v00.mp4", "raw_videos/v01.mp4", *server.flags[2:])
    assert "served.prompt=Count., report.thumbnails=false" in again.err
    assert [body["messages"][0]["content"][-1]["text"] for _, body in server.requests] == ["Count."] * 2
    assert "<img" not in (folder.path / "report.html").read_text()
    for flags in ((), server.flags[:2]):
        result = project.pipeline("caption", "raw_videos/v02.mp4", *flags)
        assert (result.status, "add --endpoint" in result.err, len(server.requests)) == (2, True, 2)
    folder.caption("raw_videos/v00.mp4", "--reset", *(f"--set={key}={value}" for key, value in TINY.items()))
    assert (folder.texts()["v00"], "<img" in (folder.path / "report.html").read_text()) == ("Thing 3.", True)


def test_a_folder_remembers_its_bundle_though_that_is_gone(finished, server):
    flags = ("--set", "captions.max_words=2", "--set", "report.thumbnails=false")
    first = finished.pipeline("caption", "raw_videos/v00.mp4", *SFG, *flags)
    shutil.rmtree(finished / "artifacts")
    again = finished.pipeline("caption", "raw_videos/v00.mp4")
    assert (again.out, "model=sfg" in again.err, "%" in again.err) == (first.out, True, False)
    (caption,) = Captioner.load().caption(finished / "raw_videos/v01.mp4", out=finished / "captions")
    assert (caption.model, len(caption.text.split())) == ("SFG", 2)
    tiny = [f"--set={key}={value}" for key, value in TINY.items()]
    served = finished.pipeline("caption", "raw_videos/v02.mp4", *server.flags, *tiny)
    assert "As before in captions: report.thumbnails=false. " in served.err


def test_a_shares_previews_and_bin_are_not_sent(folder):
    for number, place in enumerate(["", "@eaDir/trip.mp4/", "#recycle/", "$Recycle.Bin/S-1/", "a/@Recycle/"]):
        folder.move(f"raw_videos/v0{number}.mp4", f"share/{place}trip.mp4")
    folder.caption("share")
    assert (folder.texts(), len(folder.server.requests)) == ({"trip": "Thing 1."}, 1)
    folder.caption(*(folder.project / "share").iterdir())  # as a shell makes of share/*
    assert (folder.texts(), len(folder.server.requests)) == ({"trip": "Thing 1."}, 1)


def test_prune_mixes_up_no_namesakes_and_keeps_a_corrected_video_in_its_place(folder):
    for number in range(3):
        folder.move(f"raw_videos/v0{number}.mp4", f"day{number}/clip.mp4")
    folder.caption("day0")
    folder.caption("day1")
    table = folder.path / "captions.csv"
    table.write_text(table.read_text().replace("Thing 1.", "Mine."))
    folder.server.answer = lambda number, _: said("" if number == 3 else "Last.")
    folder.caption("day1", "--prune", "--force", status=1)
    assert folder.texts() == {"clip": "Mine.", "day1/clip": "Thing 2."}
    folder.caption("day2", "--prune")
    assert folder.texts() == {"clip": "Mine.", "day2/clip": "Last."}
    assert all(map(SearchIndex(folder.path).library.video, ["clip", "day2/clip"]))


def test_a_forced_command_that_stopped_spares_no_other_video(folder):
    folder.caption("raw_videos/v00.mp4", "raw_videos/v01.mp4")
    folder.server.answer = lambda number, _: refused(402, "no credit") if number == 3 else said("Anew.")
    folder.caption("raw_videos/v00.mp4", "--force", status=1)
    folder.caption("raw_videos/v01.mp4", "--force")
    assert folder.texts()["v01"] == "Anew."


def test_a_video_renamed_twice_has_one_row_and_status_needs_no_video(folder):
    folder.caption("raw_videos/v00.mp4")
    folder.server.answer = lambda number, _: said("" if number == 2 else "Anew.")
    folder.move("raw_videos/v00.mp4", "b.mp4")
    folder.caption("b.mp4", "--force", status=1)
    folder.move("b.mp4", "c.mp4")
    folder.caption("c.mp4", "--retry-failed")
    (folder.project / "c.mp4").unlink()
    assert folder.texts() == {"c": "Anew."}
    assert {state.split()[0] for state in folder.project.status("--out", "captions").values()} == {"done"}


def test_a_command_with_nothing_to_do_builds_no_stage_and_any_change_ends_that(folder, monkeypatch):
    def is_skipped():
        with mock.patch.object(caption_job, "caption_flow", wraps=caption_job.caption_flow) as building:
            assert "v00: " in folder.caption("archive").out
        return not building.called

    videos = folder.project / "archive"
    (videos / "empty").mkdir(parents=True)
    shutil.copy(folder.project / "raw_videos/v00.mp4", videos)
    monkeypatch.setattr(up_to_date, "MOST_VIDEOS_FOR_STATUS", 0)
    subtitle = folder.path / "subtitles/v00.srt"
    for change in (
        lambda: None,
        lambda: shutil.copy(folder.project / "raw_videos/v01.mp4", videos / "v00.mp4"),
        lambda: subtitle.write_text(subtitle.read_text().replace("Thing", "Object")),
        (folder.path / "report.html").unlink,
    ):
        change()
        assert [is_skipped(), is_skipped()] == [False, True]
    assert "`status` doesn't check" in folder.project.pipeline("status", "--out", "captions").err
    shutil.copy(folder.project / "raw_videos/v02.mp4", videos / "empty")
    assert folder.project.status("--out", "captions")["raw_videos"].startswith("partial")
