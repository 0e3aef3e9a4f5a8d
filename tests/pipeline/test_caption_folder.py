"""What a caption folder holds. test_corrections.py has what happens once people edit it."""

import pytest

from videoprose.common.errors import UsageError
from videoprose.pipeline.inputs.annotations import read_annotations
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER, CaptionFolder


def write(folder, names, sentence="A wall.", prune=False):
    captions = [Caption(name, duration=2.0, model="M", file=f"{name}.mp4").with_sentences([sentence]) for name in names]
    CaptionFolder(folder).write(captions, prune=prune)


def rows(*paths):
    return [(each.video, each.caption) for each in read_annotations(paths)]


def test_a_table_typed_after_an_interrupted_start_is_not_taken_for_ours(tmp_path):
    (tmp_path / WORK_FOLDER).mkdir()
    (tmp_path / "captions.csv").write_text("weeks of work")
    with pytest.raises(UsageError, match="was not written by videoprose"):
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


@pytest.mark.parametrize("name", ["captions.csv", "paragraphs.csv", "captions.json"])
def test_the_outputs_read_back_as_model_labelled_annotations(name, tmp_path):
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
    write(tmp_path, "c", prune=True)
    assert sorted(path.name for path in tmp_path.glob("subtitles/*")) == ["a.fr.srt", "c.srt", "c.vtt"]


def test_a_deleted_file_is_written_again_and_the_others_are_not_touched(tmp_path):
    write(tmp_path, "ab")
    before = (tmp_path / "captions.csv").stat().st_mtime_ns
    (tmp_path / "subtitles/a.srt").unlink()
    write(tmp_path, "ab")
    assert (tmp_path / "subtitles/a.srt").exists()
    assert (tmp_path / "captions.csv").stat().st_mtime_ns == before


@pytest.mark.parametrize("name", ["subtitles/b.srt", "subtitles/b.vtt"])
def test_a_users_own_subtitle_is_neither_read_nor_replaced_until_it_is_moved(name, tmp_path, caplog):
    own = "1\n00:00:00,000 --> 00:00:01,000\n<i>Hello!</i>\n"
    write(tmp_path, "ab")
    write(tmp_path, "a", prune=True)
    (tmp_path / name).write_text(own)
    for names in ("a", "ab", "ab"):
        write(tmp_path, names)
    assert ((tmp_path / name).read_text(), caplog.text.count("videoprose did not write")) == (own, 2)
    assert rows(tmp_path / "captions.csv") == [("a", "A wall."), ("b", "A wall.")]
    write(tmp_path, "a", prune=True)
    (tmp_path / name).rename(tmp_path / "mine.srt")
    write(tmp_path, "ab")
    assert "A wall." in (tmp_path / name).read_text()


@pytest.mark.parametrize(
    "name", ["captions.json", "report.html", "failures.jsonl", "warnings.jsonl", "conflicts.jsonl"]
)
def test_a_users_file_with_the_name_of_an_output_stops_the_first_command(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UsageError, match=f"{name} was not written by videoprose"):
        write(tmp_path, "a")


@pytest.mark.parametrize("name", ["report.html", "conflicts.jsonl"])
def test_so_does_one_that_is_put_there_later(name, tmp_path):
    write(tmp_path, "a")
    (tmp_path / name).write_text("mine")
    with pytest.raises(UsageError, match=f"{name} was not written by videoprose"):
        write(tmp_path, "ab")


def test_a_rewritten_file_and_its_copy_keep_their_mode(tmp_path):
    write(tmp_path, "a")
    private = [tmp_path / name for name in ("captions.csv", "captions.json", "subtitles/a.vtt")]
    for path in private:
        path.chmod(0o600)
    private[0].write_text(private[0].read_text().replace("wall", "door"))
    write(tmp_path, "ab")
    assert all("door" in path.read_text() for path in private)
    (copy,) = tmp_path.glob(".videoprose/edited/*/captions.csv")
    assert {path.stat().st_mode & 0o777 for path in (*private, copy)} == {0o600}
