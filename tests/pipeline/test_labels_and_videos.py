"""What only the videos can settle about their annotations."""

import json
import shutil

import pytest
from support.projects import read_lines
from support.videos import write_video
from support.workbooks import write_workbook


def manifest(project, *flags):
    result = project.pipeline("run", "--to", "raw_videos", *flags)
    assert result.status == 0, result.err
    assert project.status()["raw_videos"].startswith("done")
    return {each["id"]: each for each in read_lines(project / "artifacts/01_raw_videos/manifest.jsonl")}


def test_a_copy_of_a_held_out_video_is_neither_trained_nor_chosen_on(fresh):
    copies = {
        "of test": ("v09", "train"),
        "of val": ("v06", "train"),
        "again": ("v10", "val"),
        "twin": ("v00", "train"),
    }
    for name, (original, split) in copies.items():
        shutil.copy(fresh / f"raw_videos/{original}.mp4", fresh / f"raw_videos/{name}.mp4")
        fresh.add_caption(name, split=split)
    assert manifest(fresh).keys() == {*(f"v{number:02d}" for number in range(12)), "twin"}
    mismatches = json.loads((fresh / "artifacts/01_raw_videos/mismatches.json").read_text())
    assert sorted(mismatches["copies of a held-out video, left out"]) == ["again", "of test", "of val"]


@pytest.mark.parametrize(("span", "events"), [("0.5,1.2", [[[0.5, 1.2, "A wall."]]]), ("137,149", [])])
def test_a_single_span_is_used_unless_it_says_where_the_clip_was_cut_from(fresh, span, events):
    (fresh / "captions.csv").write_text(f"video,start,end,caption\nv00,{span},A wall.\nv01,{span},A floor.\n")
    assert manifest(fresh)["v00"]["events"] == events


def test_a_workbooks_times_are_read_by_the_videos_length(fresh):
    def sheet(end):
        rows = [
            ["video", "start", "end", "caption"],
            ["talk", "0:00:00", "0:30:00", "A."],
            ["talk", "0:30:00", end, "B."],
        ]
        return "--annotations", write_workbook(fresh / "times.xlsx", {"Sheet1": rows})

    write_video(fresh / "raw_videos/talk.mp4", range(120), rate=1)
    assert manifest(fresh, *sheet("1:05:00"))["talk"]["events"] == [[[0, 30, "A."], [30, 65, "B."]]]
    write_video(fresh / "raw_videos/talk.mp4", range(0, 4000, 100), rate=1)
    assert "long enough for either" in fresh.pipeline("run", "--to", "raw_videos").err


@pytest.mark.parametrize(("heading", "english", "german"), [("language", "English", "German"), ("Lang", "en-GB", "de")])
def test_a_row_in_another_language_is_no_english_reference(fresh, heading, english, german):
    rows = f"v00,A wall.,{english}\nv00,Eine Wand.,{german}\nv01,A floor.,\n"
    (fresh / "captions.csv").write_text(f"video,caption,{heading}\n{rows}")
    assert {video: each["captions"] for video, each in manifest(fresh).items()} == {
        "v00": ["A wall."],
        "v01": ["A floor."],
    }
