"""Whole videos: long, blank, or late on a player's clock."""

import json
import os
import shutil

import h5py
import numpy as np
import pytest
from support.chat_server import said
from support.projects import read_lines
from support.scenes import BLACK, RATE, backdrop, ffmpeg, scene, with_visitor, write_frames
from support.videos import frame_number, write_video

from videoprose.common.errors import VideoError
from videoprose.extract.container import Damage, open_video
from videoprose.extract.decoders import pyav_frames
from videoprose.extract.h264 import needed_packets
from videoprose.extract.probe import probe
from videoprose.pipeline.ops import features

CAPTION = ("caption", "new", "--config", "pipeline.yaml", "--set", "features.motion=null", "--executor", "local")
WITH_SFG = ("caption", "new", "--model", "artifacts/04_train/model", "--executor", "local")


def results(project):
    return json.loads((project / "captions/captions.json").read_text())["results"]


def passing_by(times):
    room = backdrop(3)
    return ([room] * 8 * RATE + [with_visitor(room, place) for place in np.linspace(0, 1, 2 * RATE)]) * times


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx265"), ("a.webm", "libvpx"), ("a.ts", "libx264"), ("a.avi", "mpeg4")],
)
def test_seeking_gives_the_same_frames_and_decodes_few(name, codec, tmp_path, monkeypatch):
    path = write_video(tmp_path / name, range(500), codec, rate=5, first_tick=0 if name == "a.avi" else 11)
    info, decode, decoded = probe(path), Damage.decode, []
    monkeypatch.setattr(Damage, "decode", lambda *arguments: decoded.append(1) or decode(*arguments))
    wanted = [150, 151, 164, 165, 330, 499]
    frames = pyav_frames(path, info, [(number + 0.5) / 5 for number in wanted], 96, Damage())
    assert list(map(frame_number, frames)) == [number % 256 for number in wanted]
    assert len(decoded) < 150


def test_reading_stops_after_the_last_wanted_frame(tmp_path):
    with open_video(write_video(tmp_path / "a.mp4", range(200))) as (container, stream):
        packets = Damage().packets(container, stream)
        assert list(needed_packets(packets, [0.1 / stream.time_base]))
        assert len(list(packets)) > 150


def test_a_long_video_is_extracted_in_parts_that_resume_and_equal_the_whole(finished, monkeypatch):
    write_frames(finished / "new/long.mp4", scene(1, 4) + scene(2, 6))
    assert finished.pipeline(*WITH_SFG, "--out", "whole").status == 0
    process, parts = features.Backbones.extract, []

    def counting(backbones, worker, task):
        parts.append(task.part)
        if len(parts) == 2:
            raise KeyboardInterrupt
        return process(backbones, worker, task)

    monkeypatch.setattr(features, "VECTORS_PER_PART", 16)
    monkeypatch.setattr(features.Backbones, "extract", counting)
    assert finished.pipeline(*WITH_SFG).status == 130
    assert "1 of 3 parts" in finished.status("--out", "captions")["features"]
    assert (finished.pipeline(*WITH_SFG).status, len(parts)) == (0, 4)
    for paths in zip(sorted(finished.feature_files("captions")), sorted(finished.feature_files("whole")), strict=True):
        np.testing.assert_array_equal(*(h5py.File(path)["rows"][:] for path in paths))


def test_a_bundle_tells_a_far_longer_video_segment_by_segment(finished):
    write_frames(finished / "new/long.mp4", [frame for seed in range(8) for frame in scene(seed, 3)])
    assert finished.pipeline(*WITH_SFG).status == 0
    times = np.array([each["timestamp"] for each in results(finished)["long"]])
    assert (times[0, 0], times[-1, 1], (times[1:, 0] >= times[:-1, 1]).all()) == (0, 24, True)
    assert np.diff(times).max() < 5


def test_run_covers_a_long_held_out_video_as_caption_does(finished):
    path = write_frames(finished / "new/long.mp4", [frame for seed in range(8) for frame in scene(seed, 3)])
    shutil.copy(path, finished / "raw_videos")
    finished.add_caption("long", split="test")
    assert (finished.pipeline("run", "--to", "captions").status, finished.pipeline(*WITH_SFG).status) == (0, 0)
    assert finished.captions()["long"] == results(finished)["long"]
    assert len(results(finished)["long"]) > 4
    finished.pipeline("run", "--to", "features", "--set", "features.count=4")
    assert [each["id"] for each in read_lines(finished / "artifacts/02_features/warnings.jsonl")] == ["long"]


def test_each_passing_gets_its_sentence_though_they_are_alike_and_a_blank_video_gets_a_warning(fresh, server):
    server.answer = lambda *_: said("Someone passes.")
    write_frames(fresh / "new/door.mp4", passing_by(12))
    write_frames(fresh / "new/black.mp4", [BLACK] * 50)
    assert fresh.pipeline(*CAPTION, *server.flags).status == 0
    assert (results(fresh)["black"], len(server.requests)) == ([], 12)
    times = [each["timestamp"] for each in results(fresh)["door"]]
    np.testing.assert_allclose(times, [(10 * number + 8, 10 * number + 10) for number in range(12)], atol=0.5)
    assert "blank" in read_lines(fresh / "captions/warnings.jsonl")[0]["reason"]
    capped = fresh.pipeline(*CAPTION, *server.flags, "--set", "served.max_frames=8")
    assert ("has 12 segments" in capped.err, len(results(fresh)["door"])) == (True, 2)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_cues_follow_the_players_clock_and_unheard_sound_is_mentioned(fresh, server):
    picture = write_frames(fresh / "new/.picture.mp4", scene(1, 4))
    ffmpeg("-f", "lavfi", "-i", "sine=d=9", "-itsoffset", 5, "-i", picture, "-c:v", "copy", fresh / "new/late.mp4")
    assert fresh.pipeline(*CAPTION, *server.flags).err.count("--speech") == 1
    assert "00:00:05,000 --> 00:00:09,000" in (fresh / "captions/subtitles/late.srt").read_text()


def test_a_dry_run_counts_and_writes_nothing(finished):
    for name in "ab":
        write_frames(finished / f"new/{name}.mp4", scene(1, 36))
    result = finished.pipeline(*WITH_SFG, "--dry-run")
    assert result.out.startswith("2 videos, 0.02 hours. Features are taken from 288 frames.")
    assert ("It takes about" in result.out, (finished / "captions").exists()) == (True, False)


def test_a_long_video_hides_no_failure_and_spares_no_forced_work(finished, monkeypatch):
    def process(backbones, worker, task, real=features.Backbones.extract):
        if task.video.id.startswith("bad"):
            raise VideoError("is bad")
        return real(backbones, worker, task)

    monkeypatch.setattr(features, "VECTORS_PER_PART", 16)
    monkeypatch.setattr(features.Backbones, "extract", process)
    write_frames(finished / "new/good.mp4", scene(1, 2))
    shutil.copy(write_frames(finished / "new/bad.mp4", scene(2, 2)), finished / "new/bad copy.mp4")
    os.utime(finished / "new/bad copy.mp4", (1e9, 1e9))
    assert finished.pipeline(*WITH_SFG).status == 3
    assert "features: up to date" in finished.pipeline(*WITH_SFG).err
    before = finished.feature_files("captions")
    write_frames(finished / "new/long.mp4", scene(1, 10))
    assert finished.pipeline(*WITH_SFG, "--force").status == 3
    assert len(read_lines(finished / "captions/failures.jsonl")) == 2
    assert not before.items() & finished.feature_files("captions").items()


def test_a_video_keeps_its_other_sentences_however_many_segments_are_refused(fresh, server):
    server.answer = lambda number, _: said("Someone passes." if number > 21 else "")
    write_frames(fresh / "new/door.mp4", passing_by(24))
    assert (fresh.pipeline(*CAPTION, *server.flags).status, len(results(fresh)["door"])) == (3, 3)
