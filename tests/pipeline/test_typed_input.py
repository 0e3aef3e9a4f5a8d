"""Tables, lists, flags and file names as people type them."""

import json
import shutil

import numpy as np
import pytest
from support.folders import Folder
from support.scenes import ffmpeg
from support.videos import write_video

from videoprose.extract.container import Damage
from videoprose.extract.decoders import pyav_frames
from videoprose.extract.probe import probe
from videoprose.pipeline.inputs.annotations import read_annotations
from videoprose.pipeline.inputs.documents import AS_USUAL
from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.inputs.video_tables import read_lines, read_spans

CAPTION = ("caption", "raw_videos/v00.mp4", "--config", "pipeline.yaml", "--executor", "local")
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def spans(project):
    return [
        each["timestamp"] for each in json.loads((project / "captions/captions.json").read_text())["results"]["v00"]
    ]


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ("0,1000", "name the columns start_ms and end_ms"),
        ("500,1000\nv00,1000,1400", "name the columns start_ms and end_ms"),
        ("00:00:00,00:01:00", "saves 0:04 as 00:04:00"),
        ("0,1\nv00,0,90001", "from 0 to 90001 s, but that video ends at 1.5 s"),
    ],
)
def test_a_span_in_another_unit_does_not_become_the_whole_video(fresh, server, times, cause):
    (fresh / "spans.csv").write_text(f"video,start,end\nv00,{times}\n")
    result = fresh.pipeline(*CAPTION, *server.flags, "--segments", "spans.csv")
    assert (result.status, cause in result.err, server.requests) == (1, True, []), result.err


def test_spans_in_named_milliseconds_and_an_end_that_was_rounded_up_are_taken(fresh, server):
    (fresh / "spans.csv").write_text("video,Start (ms),End (ms)\nv00,0,1000\nv00,1000,2000\n")
    assert fresh.pipeline(*CAPTION, *server.flags, "--segments", "spans.csv").status == 0
    assert spans(fresh) == [[0, 1], [1, 1.5]]


def test_a_video_that_is_named_on_the_first_row_of_its_group_has_them_all(tmp_path):
    (tmp_path / "spans.csv").write_text("video,start,end\na.mp4,0,1\n,2,3\n,,\nb.mp4,4,5\n,6,7\n")
    assert read_spans(tmp_path / "spans.csv", AS_USUAL) == {"a.mp4": [(0, 1), (2, 3)], "b.mp4": [(4, 5), (6, 7)]}


@pytest.mark.parametrize("marker", ["1. ", "1.", "12) ", "(a) ", "b. ", "Q3: ", "- ", "* ", "•\t", "- [ ] ", "  - "])
def test_a_list_marker_is_no_part_of_a_question(tmp_path, marker):
    (tmp_path / "ask.txt").write_text(f'Questions:\n{marker}Is it red?\n"{marker}Is it big, or not?"\n')
    assert read_lines(tmp_path / "ask.txt") == ["Is it red?", "Is it big, or not?"]


def test_a_question_may_start_with_a_number_or_a_letter(tmp_path):
    questions = ["1.5 metres or more?", "2 people or 3?", "A dog or a cat?", "U.S. or not?", "12:30 or later?"]
    (tmp_path / "ask.txt").write_text("\n".join(questions))
    assert read_lines(tmp_path / "ask.txt") == questions


def test_context_that_ends_in_a_files_name_is_words_unless_there_is_such_a_file(fresh, server):
    command = (*CAPTION, *server.flags, "--context", "Editing budget.csv")
    assert fresh.pipeline(*command).status == 0
    (fresh / "Editing budget.csv").write_text("video,place\nv00,Oslo\n")
    assert fresh.pipeline(*command).status == 0
    told = [body["messages"][0]["content"][-1]["text"].splitlines()[0] for _, body in server.requests]
    assert told == ['About the video: "Editing budget.csv"', 'About the video: "place: Oslo"']


def test_every_skipped_file_that_holds_video_is_named(tmp_path, caplog):
    video = write_video(tmp_path / "a.mp4")
    skipped = ["a.r3d", "b.insv", "c.braw", "d.360", "e.mp4.part", "recovered.bin", "day/no extension"]
    (tmp_path / "day").mkdir()
    for name in ("VR_MOVIE.VRO", *skipped):
        shutil.copy(video, tmp_path / name)
    for name in ("README", "firmware.bin", "notes.txt"):
        (tmp_path / name).write_text("No video.")
    assert list(find_videos([tmp_path])) == ["VR_MOVIE", "a"]
    files = (path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*"))
    assert {name for name in files if repr(name) in caplog.text} == set(skipped)
    assert list(find_videos([tmp_path / "recovered.bin"])) == ["recovered"]


@pytest.mark.parametrize(
    ("name", "video", "language"),
    [
        ("sing.English", "sing", "en"),
        ("sing.german.sdh", "sing", "de"),
        ("sing.English (US)", "sing", "en"),
        ("paint.default.en", "paint", "en"),
        ("paint.sdh.eng.default", "paint", "en"),
        ("big.cat.en", "big.cat", "en"),
        ("lesson.French", "lesson.French", None),
        ("lesson.French.en", "lesson.French", "en"),
        ("English", "English", None),
    ],
)
def test_a_subtitles_tags_come_in_any_order_and_its_language_by_name(tmp_path, name, video, language):
    (tmp_path / "lesson.French.mp4").touch()
    (tmp_path / f"{name}.srt").write_text("1\n00:00:01,000 --> 00:00:03,000\nSome people walk.\n")
    assert [(each.video, each.language) for each in read_annotations([tmp_path])] == [(video, language)]


def test_our_own_tables_are_annotations_only_if_they_are_named(tmp_path):
    (tmp_path / "captions.csv").write_text("video,caption\nmine,A dog runs.\n")
    Folder(tmp_path / "captions").write("ours")
    assert [each.video for each in read_annotations([tmp_path])] == ["mine"]
    assert [each.video for each in read_annotations([tmp_path / "captions"])] == ["ours"]


@needs_ffmpeg
@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_a_webms_picture_in_its_alpha_layer_is_seen_also_after_a_seek(tmp_path, codec):
    path, shape = tmp_path / "a.webm", "format=yuva420p,geq=lum=16:cb=128:cr=128:a='255*eq(lt(X,16),lt(T,25))'"
    ffmpeg("-f", "lavfi", "-i", f"color=s=32x32:r=1:d=50,{shape}", "-c:v", codec, "-auto-alt-ref", 0, "-g", 10, path)
    frames = np.stack(list(pyav_frames(path, probe(path), [1, 45], 32, Damage())))
    assert frames[:, 16, [4, 28], 0] == pytest.approx(np.array([[0, 128], [128, 0]]), abs=8)
