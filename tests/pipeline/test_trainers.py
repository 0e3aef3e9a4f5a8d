"""`export` for trainers: their shapes and configs, the captions that are left out, and the report."""

import json
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from support.chat_server import said
from support.folders import Sheet
from support.footage import read, scene, with_bars, write
from support.projects import read_lines

from videoprose.pipeline.cli.export import TRAINER_NAMES
from videoprose.pipeline.dataset.trainers import TRAINERS

CAPTION = ("caption", "footage", "--shots", "1-5", "--executor", "local", "--set=paragraphs.drafted=false")
EXPORT = ("export", "captions", "--out", "dataset", "--executor", "local")


@pytest.fixture
def captioned(fresh, server):
    """Two landscape shots of one video, and a portrait one between bars, whose name `datasets` takes for a split."""
    server.answer = lambda *_: said("A ball rolls.")
    write(fresh / "footage/film.mp4", scene(0, 50) + scene(1, 40, pan=1))
    write(fresh / "footage/test_full.mp4", [with_bars(each, 46, 0) for each in scene(2, 45, pan=1)])
    assert fresh.pipeline(*CAPTION, *server.flags).status == 0
    return fresh


def rows(project):
    return read_lines(project / "dataset/metadata.jsonl")


def exported_shapes(project):
    """From the clips themselves, which their rows must agree with."""
    clips = [read(project / "dataset" / row["file_name"]) for row in rows(project)]
    shapes = [(clip[0].shape[1], clip[0].shape[0], len(clip)) for clip in clips]
    assert shapes == [(row["clip_width"], row["clip_height"], row["frames"]) for row in rows(project)]
    return shapes


def test_bars_are_cropped_and_conditions_name_what_is_left(captioned):
    assert captioned.pipeline(*EXPORT, "--where", "source_width<100 and source_fps=25").status == 0
    assert exported_shapes(captioned) == [(68, 120, 45)]
    assert captioned.pipeline(*EXPORT, "--where", "source_width<100", "--keep-bars").status == 0
    assert exported_shapes(captioned) == [(160, 120, 45)]


def test_each_trainer_gets_its_shapes_and_a_config_that_lists_them(captioned):
    dataset = captioned / "dataset"
    assert tuple(TRAINERS) == TRAINER_NAMES

    assert captioned.pipeline(*EXPORT, "--for", "musubi").status == 0
    assert exported_shapes(captioned) == [(144, 112, 29), (144, 112, 25), (64, 112, 25)]
    for each in tomllib.loads((dataset / "dataset.toml").read_text())["datasets"]:
        folder = dataset / "x".join(map(str, each["resolution"]))
        assert (each["video_directory"], each["frame_extraction"]) == (str(folder), "full")
        assert {path.stem for path in folder.glob("*.mp4")} == {path.stem for path in folder.glob("*.txt")} != set()

    assert captioned.pipeline(*EXPORT, "--for", "diffusion-pipe").status == 0
    directories = tomllib.loads((dataset / "dataset.toml").read_text())["directory"]
    buckets = {(*each["ar_buckets"][0], count) for each in directories for count in each["frame_buckets"]}
    assert buckets == set(exported_shapes(captioned))
    assert sorted(str(path) for path in dataset.glob("*x*/")) == sorted(each["path"] for each in directories)

    result = captioned.pipeline(*EXPORT, "--for", "ltx")
    assert exported_shapes(captioned) == [(128, 96, 49), (128, 96, 33), (32, 64, 41)]
    assert "--resolution-buckets '32x64x41;128x96x33;128x96x49'" in result.err
    assert json.loads((dataset / "dataset.json").read_text()) == [
        {"caption": "A ball rolls.", "media_path": row["file_name"]} for row in rows(captioned)
    ]

    assert captioned.pipeline(*EXPORT, "--for", "finetrainers", "--fps", "24").status == 0
    (config,) = json.loads((dataset / "dataset_config.json").read_text())["datasets"]
    assert {tuple(each[::-1]) for each in config["video_resolution_buckets"]} == set(exported_shapes(captioned))
    assert rows(captioned)[0].keys().isdisjoint(["width", "height", "num_frames"])  # its LTX model would lose its own
    assert (rows(captioned)[0]["frames"], {*dataset.glob("dataset.*"), *dataset.glob("*x*/")}) == (45, set())


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--for", "ltx", "--frames", "4n+1"), "needs 8n+1"),
        (("--for", "musubi", "--frames", "80"), "needs 4n+1"),
        (("--for", "ltx", "--size", "848x480"), "Try 832x480"),
        (("--for", "musubi", "--format", "parquet"), "Remove --format"),
        (("--buckets", "0"), "such as 16 or 32"),
    ],
)
def test_flags_that_a_trainer_cannot_use_are_refused(finished, flags, cause):
    result = finished.pipeline("export", "artifacts", "--out", "dataset", *flags)
    assert (result.status, cause in result.err, (finished / "dataset").exists()) == (2, True, False)


def test_what_does_not_fit_is_counted_with_the_way_out(captioned):
    result = captioned.pipeline(*EXPORT, "--frames", "39", "--size", "128x72")
    assert result.out == "dataset has 1 clip; left out: 1 too long for the frame count, 1 too small.\n"
    assert ("--shots 1.56-1.95" in result.err, "the smallest from 68x120" in result.err) == (True, True)

    result = captioned.pipeline(*EXPORT, "--for", "ltx", "--fps", "10")
    assert "every clip of 3.5 s or more fits" in result.err


def test_repeated_frames_are_counted_with_a_condition_that_leaves_them_out(captioned):
    assert "repeated" not in captioned.pipeline(*EXPORT, "--fps", "25.1", "--split", "val").err
    result = captioned.pipeline(*EXPORT, "--fps", "30", "--split", "val")
    assert "Frames are repeated in 1 clip" in result.err
    condition = re.search("--where '(.*)'", result.err)[1]
    assert f"3 not {condition}" in captioned.pipeline(*EXPORT, "--fps", "30", "--where", condition).err


def test_a_split_exported_alone_has_the_clips_that_it_has_in_the_whole_set(captioned):
    result = captioned.pipeline(*EXPORT, "--for", "musubi")
    assert "2 train, 1 val, 0 test. The trainer will learn from all of them" in result.err
    whole = rows(captioned)
    for split in ("train", "val"):
        assert captioned.pipeline(*EXPORT, "--for", "musubi", "--split", split).status == 0
        expected = [(row["file_name"], split) for row in whole if row["split"] == split]
        assert [(row["file_name"], row["split"]) for row in rows(captioned)] == expected
        assert len(list((captioned / "dataset").rglob("*.mp4"))) == len(rows(captioned))
    result = captioned.pipeline(*EXPORT, "--split", "test")
    assert (result.status != 0, "2 train, 1 val, 0 test" in result.err) == (True, True)


def test_a_cut_off_caption_is_left_out_and_fences_are_taken_off(captioned, server):
    answers = ['```json\n{"subject": "a ball"}\n```', "A ball rolls towards the…", "A ball rolls."]
    server.answer = lambda number, _: said(answers[number % 3])
    assert captioned.pipeline(*CAPTION, *server.flags, "--set", "served.prompt=Describe it.").status == 0
    assert captioned.pipeline(*EXPORT).out == "dataset has 2 clips; left out: 1 with a cut-off caption.\n"
    assert {row["caption"] for row in rows(captioned)} == {'{"subject": "a ball"}', "A ball rolls."}


def test_the_report_pictures_what_was_left_out_unless_it_is_private(captioned):
    def report(*flags):
        assert captioned.pipeline(*EXPORT, *flags).status == 0
        return (captioned / "dataset/report.html").read_text()

    sheet = Sheet(captioned / "captions/captions.csv")
    sheet.rows[0]["caption"] = "<b>Ann</b> throws a ball."
    sheet.save()
    page = report("--where", "camera=pan")
    assert re.findall("<h2>(.*)</h2>", page) == ["Kept: 2", "Left out: 1 not camera=pan"]
    assert (page.count("<image"), page.count("<caption>"), "&lt;b&gt;Ann" in page) == (3, 3, True)
    picture = re.findall('href="(data:.*?)"', page)[-1]

    sheet = Sheet(captioned / "captions/captions.csv")
    sheet.rows[0]["checked"] = "rejected"
    sheet.save()
    page = report()
    assert (page.count("<image"), "Ann" in page, "Left out: 1 rejected" in page) == (2, False, True)
    assert not any(picture.encode() in path.read_bytes() for path in (captioned / "dataset").rglob("*.jsonl"))


def test_run_keeps_the_clips_of_one_video_in_one_split(captioned):
    assert captioned.pipeline(*EXPORT).status == 0
    assert captioned.pipeline("run", "--config", "dataset/pipeline.yaml", "--to", "raw_videos").status == 0
    manifest = read_lines(captioned / "dataset/artifacts/01_raw_videos/manifest.jsonl")
    assert {(each["id"][:4], each["split"]) for each in manifest} == {("film", "train"), ("Test", "val")}


LOAD = """
import datasets
print(len(datasets.load_dataset("videofolder", data_dir="dataset", split="train", cache_dir="cache")))
print(len(datasets.load_dataset("./dataset", split="train", cache_dir="cache")))
"""


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["finetrainers", "musubi"])
def test_hugging_face_datasets_loads_every_clip_as_the_train_split(captioned, monkeypatch, trainer):
    assert captioned.pipeline(*EXPORT, "--for", trainer).status == 0
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    loaded = subprocess.run([sys.executable, "-c", LOAD], cwd=captioned.root, capture_output=True, text=True)
    assert loaded.stdout == "3\n3\n", loaded.stderr


@pytest.mark.slow
def test_a_man_who_lies_still_is_not_frozen_and_his_camera_does_not_move(fresh, server, real_data):
    (fresh / "footage").mkdir()
    for name in ("actions/room1_03.mp4", "actions/room2_08.mp4", "fixed_camera/bottles.mp4"):
        shutil.copy(real_data / name, fresh / "footage")
    (fresh / "spans.csv").write_text("video,start,end\nroom1_03,2.6,5.6\nroom2_08,7,11\nbottles,17,21\n")
    assert (
        fresh.pipeline("caption", "footage", "--segments", "spans.csv", "--executor=local", *server.flags).status == 0
    )
    found = Sheet(fresh / "captions/captions.csv").rows
    assert [(float(row["frozen"]) < 0.5, row["camera"]) for row in found] == [(True, "still")] * 3
