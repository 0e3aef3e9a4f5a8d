"""Nothing that a person has corrected is lost when `caption` runs again."""

import pytest

from videoprose.common.errors import UsageError
from videoprose.pipeline.inputs.annotations import read_annotations
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER, CaptionFolder


def write(folder, names, sentence="A wall."):
    CaptionFolder(folder).write([Caption(name, (sentence,), 2.0, model="M", file=f"{name}.mp4") for name in names])


def correct(path):
    path.write_text(path.read_text().replace("wall", "door"))


def rows(*paths):
    return [(each.video, each.caption) for each in read_annotations(paths)]


def test_corrected_tables_keep_their_videos_and_new_ones_get_a_table_of_their_own(tmp_path, caplog):
    write(tmp_path, "a")
    correct(tmp_path / "captions.csv")
    write(tmp_path, "ab")
    correct(tmp_path / "captions-2.csv")
    write(tmp_path, "abc")
    write(tmp_path, "abcd")
    tables = [tmp_path / name for name in ("captions.csv", "captions-2.csv", "captions-3.csv")]
    assert rows(*tables) == [("a", "A door."), ("b", "A door."), ("c", "A wall."), ("d", "A wall.")]
    assert "captions-3.csv" in caplog.text


def test_corrected_subtitles_stay_and_the_others_follow_the_model(tmp_path):
    write(tmp_path, "ab")
    correct(tmp_path / "subtitles/a.srt")
    write(tmp_path, "ab", "A floor.")
    assert [(tmp_path / f"subtitles/{name}.srt").read_text().split()[-1] for name in "ab"] == ["door.", "floor."]


def test_a_table_typed_after_an_interrupted_start_is_not_taken_for_ours(tmp_path):
    (tmp_path / WORK_FOLDER).mkdir()
    (tmp_path / "captions.csv").write_text("weeks of work")
    with pytest.raises(UsageError, match="is not ours"):
        write(tmp_path, "a")


def test_a_run_that_captions_nothing_replaces_nothing(tmp_path):
    write(tmp_path, "a")
    write(tmp_path, "")
    assert rows(tmp_path / "captions.csv") == [("a", "A wall.")]


def test_names_that_a_spreadsheet_would_change_keep_their_extension_and_the_longest_get_subtitles(tmp_path):
    write(tmp_path, ["007", "2024-01-05", "May 4", "clip ", "x" * 251])
    videos = [video for video, _ in rows(tmp_path / "captions.csv")]
    assert videos == ["007.mp4", "2024-01-05.mp4", "May 4.mp4", "clip .mp4", "x" * 251]
    assert (tmp_path / f"subtitles/{'x' * 251}.vtt").exists()


@pytest.mark.parametrize("name", ["captions.csv", "captions.json"])
def test_both_outputs_read_back_as_model_labelled_annotations(name, tmp_path):
    write(tmp_path, "a")
    assert read_annotations([tmp_path / name]) == [("a", "A wall.", None, True)]
