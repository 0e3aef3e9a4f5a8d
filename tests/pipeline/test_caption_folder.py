"""What a caption folder holds. test_corrections.py has what happens once people edit it."""

import pytest

from videoprose.common.errors import UsageError
from videoprose.pipeline.inputs.annotations import read_annotations
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER, CaptionFolder


def write(folder, names, sentence="A wall."):
    CaptionFolder(folder).write([Caption(name, (sentence,), 2.0, model="M", file=f"{name}.mp4") for name in names])


def rows(*paths):
    return [(each.video, each.caption) for each in read_annotations(paths)]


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
    assert [each[:4] for each in read_annotations([tmp_path / name])] == [("a", "A wall.", None, True)]


def test_names_too_long_for_a_subtitle_are_cut_and_still_take_their_edits(tmp_path):
    names = ["x" * 252, "x" * 251 + "y", "é" * 126]
    write(tmp_path, names)
    for path in tmp_path.glob("subtitles/*.srt"):
        path.write_text(path.read_text().replace("wall", "door"))
    write(tmp_path, names)
    assert rows(tmp_path / "captions.csv") == [(name, "A door.") for name in names]


def test_subtitles_go_with_their_video_but_a_persons_own_files_stay(tmp_path):
    write(tmp_path, ["a", "trip/b"])
    (tmp_path / "subtitles/a.fr.srt").write_text("Un mur.")
    write(tmp_path, "c")
    assert sorted(path.name for path in tmp_path.glob("subtitles/*")) == ["a.fr.srt", "c.srt", "c.vtt"]


def test_a_deleted_file_is_written_again_and_the_others_are_not_touched(tmp_path):
    write(tmp_path, "ab")
    before = (tmp_path / "captions.csv").stat().st_mtime_ns
    (tmp_path / "subtitles/a.srt").unlink()
    write(tmp_path, "ab")
    assert (tmp_path / "subtitles/a.srt").exists()
    assert (tmp_path / "captions.csv").stat().st_mtime_ns == before
