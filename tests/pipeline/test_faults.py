"""Things that go wrong inside a run."""

import errno
import os
import re
import shutil
import sys

import huggingface_hub
import pytest
from support.projects import read_lines
from support.videos import write_video

from videoprose.extract.decoder_process import DecoderProcess
from videoprose.pipeline.engine.journal import Journal

# A real decoder, but for two videos. As sitecustomize.py it reaches the decoders of Ray's workers too.
FAULTY_DECODER = """
import os, sys, time
if "videoprose.extract.decoder_child" in sys.orig_argv:
    from videoprose.extract import decoders
    real = decoders.read_frames

    def read_frames(path, *arguments):
        for pixels in real(path, *arguments):
            yield pixels
            if path.stem == "v01":
                time.sleep(3600)
            if path.stem == "v02":
                os.kill(os.getpid(), 11)

    decoders.read_frames = read_frames
"""


@pytest.mark.parametrize("executor", ["local", "ray"])
@pytest.mark.slow
def test_a_decoder_that_hangs_or_crashes_costs_one_video_until_it_is_retried(fresh, executor, monkeypatch):
    (fresh / "site").mkdir()
    (fresh / "site/sitecustomize.py").write_text(FAULTY_DECODER)
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(fresh / "site"))
        result = fresh.pipeline(
            "run", "--to", "features", "--executor", executor, "--set", "features.decode_deadline=8"
        )
    assert result.status == 3
    failures = fresh.failures("02_features")
    assert failures.keys() == {"v01", "v02"}
    assert "made the decoder hang" in failures["v01"]
    assert "crashed the decoder" in failures["v02"]
    assert len(fresh.feature_files()) == 2 * 10

    assert fresh.pipeline("run", "--to", "features").status == 3
    assert fresh.pipeline("run", "--to", "features", "--retry-failed").status == 0
    assert fresh.failures("02_features") == {}


def test_a_file_that_never_answers_is_given_up_on_and_tried_again_when_it_changes(fresh):
    os.mkfifo(fresh / "raw_videos/stuck.mp4")
    fresh.add_caption("stuck")
    assert fresh.pipeline("run", "--only", "raw_videos", "--set", "features.decode_deadline=3").status == 3
    assert "hang" in fresh.failures("01_raw_videos")["stuck"]
    (fresh / "raw_videos/stuck.mp4").unlink()
    write_video(fresh / "raw_videos/stuck.mp4")
    assert fresh.pipeline("run", "--only", "raw_videos").status == 0


def test_a_decoder_that_cannot_start_is_not_blamed_on_the_videos(fresh, monkeypatch):
    monkeypatch.setattr(DecoderProcess, "command", (sys.executable, "-c", "raise SystemExit(1)"))
    assert "The video decoder doesn't start" in fresh.pipeline("run").err
    assert fresh.failures("01_raw_videos") == {}


def test_a_run_in_which_most_videos_fail_stops_early_and_says_why(fresh):
    for number in range(200):
        (fresh / f"raw_videos/page{number}.mp4").write_text("<html>")
        fresh.add_caption(f"page{number}")
    result = fresh.pipeline("run")
    assert result.status == 1
    assert "Stopped early" in result.err
    assert "a web page" in result.err
    assert len(fresh.failures("01_raw_videos")) < 40
    assert fresh.pipeline("run", "--only", "raw_videos", "--set", "max_failure_share=1").status == 3


def test_a_bad_folder_that_sorts_first_stops_nothing(fresh):
    for number in range(100):
        name = f"{'a' if number < 30 else 'b'}/{number}"
        (fresh / f"raw_videos/{name}.mp4").parent.mkdir(exist_ok=True)
        (fresh / f"raw_videos/{name}.mp4").write_bytes(
            b"" if number < 30 else (fresh / "raw_videos/v00.mp4").read_bytes()
        )
        fresh.add_caption(name)
    assert fresh.pipeline("run", "--only", "raw_videos").status == 3
    assert len(read_lines(fresh / "artifacts/01_raw_videos/manifest.jsonl")) == 12 + 70


@pytest.mark.parametrize("writes_that_fit", [12, 37])
def test_a_full_disk_gives_a_clear_error_and_loses_nothing(fresh, finished_project, writes_that_fit, monkeypatch):
    room = iter(range(writes_that_fit))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        result = fresh.pipeline("run", "--to", "captions")
    assert result.status == 1
    assert "No space left on device. Finished work is kept" in result.err
    kept = fresh.feature_files()
    assert not list(fresh.root.rglob("*.partial"))
    assert fresh.pipeline("run", "--to", "captions").status == 0
    assert kept.items() <= fresh.feature_files().items()
    assert fresh.weights() == finished_project.weights()


def test_a_truncated_feature_file_is_extracted_again_alone(finished):
    before = finished.feature_files()
    path = min(before)
    whole = path.read_bytes()
    path.write_bytes(whole[:-10])
    assert finished.status()["features"].startswith("partial (11 of 12 videos")
    assert finished.pipeline("run", "--to", "captions").status == 0
    assert path.read_bytes() == whole
    assert [file for file, _ in finished.feature_files().items() - before.items()] == [path]


@pytest.mark.parametrize(
    "pattern",
    [
        "01_raw_videos/manifest.jsonl",
        "03_triplets/triplets.jsonl",
        "04_train/model/weights.safetensors",
        "04_train/runs/*/model/weights.safetensors",
        "05_captions/runs/*/captions.json",
    ],
)
def test_any_other_truncated_output_is_made_again(finished, pattern):
    (path,) = (finished / "artifacts").glob(pattern)
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert finished.pipeline("run", "--to", "captions").status == 0
    assert path.read_bytes() == whole


def test_without_the_videos_a_cut_manifest_or_a_mistyped_path_is_still_refused(finished):
    shutil.rmtree(finished / "raw_videos")
    assert "typo.csv does not exist" in finished.pipeline("run", "--from", "train", "--annotations", "typo.csv").err
    manifest = finished / "artifacts/01_raw_videos/manifest.jsonl"
    manifest.write_text(manifest.read_text()[:900])
    assert "manifest.jsonl is damaged" in finished.pipeline("run", "--only", "features").err


def test_outputs_written_just_before_a_kill_are_not_taken_for_those_of_the_last_mark(finished):
    table, mark = finished / "captions.csv", finished / "artifacts/03_triplets/stage.json"
    captions, old_mark = table.read_text(), mark.read_text()
    table.write_text(captions.replace("wall", "door"))
    finished.pipeline("run", "--to", "triplets")
    mark.write_text(old_mark)
    table.write_text(captions)
    finished.pipeline("run", "--to", "triplets")
    assert "door" not in (finished / "artifacts/03_triplets/vocabulary.json").read_text()


@pytest.mark.parametrize(
    "file", ["01_raw_videos/manifest.jsonl", "02_features/stage.json", "04_train/runs/*/model/model.json"]
)
def test_files_of_a_newer_format_are_refused_by_name_and_not_replaced(finished, file):
    (path,) = (finished / "artifacts").glob(file)
    path.write_text(re.sub(r'"format_version": \d', '"format_version": 7', path.read_text()))
    assert f"{path.name} has format version 7" in finished.pipeline("run").err


def test_a_video_that_changed_since_the_manifest_does_not_enter_the_store(fresh, untouched_project):
    fresh.pipeline("run", "--only", "raw_videos")
    write_video(fresh / "raw_videos/v03.mp4", range(9))
    assert "Run with --from raw_videos" in fresh.pipeline("run", "--only", "features").err
    (fresh / "captions.csv").rename(fresh / "away.csv")  # now the manifest has to be trusted
    assert fresh.pipeline("run", "--only", "features").status == 3
    assert "has changed" in fresh.failures("02_features")["v03"]
    shutil.copy(untouched_project / "raw_videos/v03.mp4", fresh / "raw_videos")
    assert fresh.pipeline("run", "--only", "features").status == 0


def test_an_interrupted_forced_run_carries_on(finished, monkeypatch):
    finished.train_briefly()

    def interrupt(*_):
        raise KeyboardInterrupt

    command = ("run", "--from", "features", "--to", "train", "--force")
    with monkeypatch.context() as patch:
        # Just after the first checkpoint.
        patch.setattr("videoprose.pipeline.families.training_log.TrainingLog.epoch", interrupt)
        assert finished.pipeline(*command).status == 130
    redone, result = finished.feature_files(), finished.pipeline(*command)
    assert finished.feature_files() == redone
    assert re.findall(r"epoch (\d):", result.err) == ["2", "3"]
    assert "epoch 1:" in finished.pipeline(*command).err


def test_a_model_that_cannot_be_downloaded_is_refused_at_once_with_how_to_supply_it(fresh, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    result = fresh.pipeline("run", "--set", "features.motion_weights=null")
    assert result.status == 1
    assert "Can't download the model 'local/xclip-tiny'" in result.err
    assert "--set features.motion_weights=FOLDER" in result.err
    assert not (fresh / "artifacts/01_raw_videos").exists()


def test_a_torn_journal_line_costs_only_its_own_record(tmp_path):
    Journal(tmp_path / "journal").add({"a": {"n": 1}, "b": {"n": 2}})
    (tmp_path / "journal").write_bytes((tmp_path / "journal").read_bytes()[:-4])
    Journal(tmp_path / "journal").add({"c": {"n": 3}})
    assert Journal(tmp_path / "journal").records == {"a": {"n": 1}, "c": {"n": 3}}
