import json
import shutil

import pytest
from support.projects import pipeline, read_lines
from support.videos import write_video

from videoprose.pipeline import Captioner


@pytest.fixture
def elsewhere(finished_project, tmp_path):
    """A folder with nothing but a copy of the bundle and some videos."""
    shutil.copytree(finished_project / "artifacts/04_train/model", tmp_path / "model", symlinks=True)
    (tmp_path / "new").mkdir()
    shutil.copy(finished_project / "raw_videos/v10.mp4", tmp_path / "new/-seen.mp4")
    write_video(tmp_path / "new/deep/one frame.MOV", range(1))
    return tmp_path


def caption(folder, *arguments):
    return pipeline("caption", "new", "--model", "model", *arguments, cwd=folder)


def test_the_bundle_alone_gives_the_captions_of_the_run_and_a_bad_video_costs_only_itself(elsewhere, finished_project):
    (elsewhere / "new/bad.mp4").write_text("<html>")
    data = write_video(elsewhere / "new/cut.mkv", range(200)).read_bytes()
    (elsewhere / "new/cut.mkv").write_bytes(data[: len(data) // 2])
    result = caption(elsewhere)
    assert result.status == 3
    results = json.loads((elsewhere / "captions/captions.json").read_text())["results"]
    assert list(results) == ["-seen", "cut", "deep/one frame"]
    assert results["-seen"] == finished_project.captions()["v10"]
    assert '"\'-seen"' in (elsewhere / "captions/captions.csv").read_text()
    assert [line["id"] for line in read_lines(elsewhere / "captions/failures.jsonl")] == ["bad"]
    assert [line["id"] for line in read_lines(elsewhere / "captions/warnings.jsonl")] == ["cut"]

    again = caption(elsewhere)
    assert (again.status, again.out) == (3, result.out)
    assert "%" not in again.err  # no progress bar, so no work
    write_video(elsewhere / "new/bad.mp4")
    assert caption(elsewhere).status == 0


def test_from_python(elsewhere):
    captioner = Captioner.load(elsewhere / "model", {"captions": {"max_words": 3}})
    (one,) = captioner.caption(str(elsewhere / "new/-seen.mp4"))
    assert (one.id, one.duration, one.failure, len(one.text.split())) == ("-seen", 2.5, None, 3)
    assert [each.id for each in captioner.caption([elsewhere / "new"])] == ["-seen", "deep/one frame"]


def test_another_recipe_is_refused_by_name(elsewhere):
    result = caption(elsewhere, "--set", "features.rate=2")
    assert result.status == 2
    assert "appearance.rate is 2.0, not 4.0" in result.err


def test_local_backbone_weights_that_moved_are_asked_for(elsewhere, finished_project):
    description = elsewhere / "model/model.json"
    description.write_text(description.read_text().replace("weights/xclip", "gone"))
    assert "--set features.motion_weights=PATH" in caption(elsewhere).err
    assert caption(elsewhere, "--set", f"features.motion_weights={finished_project / 'weights/xclip'}").status == 0


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("weights.safetensors", lambda data: data[:-50], "weights.safetensors is missing or damaged"),
        ("model.json", lambda data: data[:50], "model.json is damaged"),
        ("model.json", lambda data: data.replace(b'"format_version": 3', b'"format_version": 9'), "format version 9"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused_before_any_video_is_read(elsewhere, file, damage, message):
    (elsewhere / "model" / file).write_bytes(damage((elsewhere / "model" / file).read_bytes()))
    result = caption(elsewhere)
    assert result.status == 1
    assert message in result.err
    assert not list(elsewhere.rglob("*.h5"))


def test_a_users_own_captions_table_is_not_overwritten(elsewhere):
    (elsewhere / "captions.csv").write_text("weeks of work")
    assert caption(elsewhere, "--out", ".").status == 2
    assert (elsewhere / "captions.csv").read_text() == "weeks of work"


def test_raw_streams_and_a_camcorders_files_are_captioned(finished):
    for name, codec, container in (("yard.h264", "libx264", "h264"), ("MOV001.TOD", "mpeg2video", "mpegts")):
        write_video(finished / "new" / name, codec=codec, container_format=container)
    result = finished.pipeline("caption", "new", "--model", "artifacts/04_train/model")
    assert [line.partition(":")[0] for line in result.out.splitlines()] == ["MOV001", "yard"], result.err
