import re

import pytest

from videoprose.pipeline import estimate


def test_it_tells_matches_splits_and_time_and_writes_nothing(fresh):
    fresh.add_caption("gone")
    (fresh / "raw_videos/v00.mp4").write_bytes(b"not a video")
    (fresh / "raw_videos/extra.mp4").write_bytes((fresh / "raw_videos/v01.mp4").read_bytes())
    before = set(fresh.root.rglob("*"))
    result = fresh.pipeline("run", "--dry-run")
    assert result.out.splitlines()[:4] == [
        "Matched   12 videos, with 12 captions",
        "Mismatch  captions without a video: 1 ('gone')",
        "Mismatch  videos without captions: 1 ('extra')",
        "Splits    6 train, 3 val, 3 test",
    ], result.err
    assert "of 12 opened, 1 can't be read" in result.out
    assert re.search(r"^Time +about .*features .*, triplets .*, train .*, captions ", result.out, re.M)
    assert set(fresh.root.rglob("*")) == before


def test_only_the_stages_that_are_asked_for_are_timed(fresh):
    result = fresh.pipeline("run", "--dry-run", "--from", "triplets", "--to", "train")
    assert re.search(r"done yet: triplets [^,]*, train [^,]*$", result.out), result.err


def test_a_longer_schedule_is_told_in_hours(fresh):
    result = fresh.pipeline("run", "--dry-run", "--model=sgn", "--set=train.epochs=10000000")
    assert re.search(r"train [\d,.]+ hours", result.out), result.err


def test_a_file_that_training_would_need_is_missed_now(fresh):
    result = fresh.pipeline("run", "--dry-run", "--set=train.word_vectors=glove.6B.300d.txt")
    assert ("Splits" in result.out, "glove.6B.300d.txt, which does not exist" in result.err) == (True, True)


def test_the_estimate_of_caption_includes_the_object_detector(fresh, monkeypatch):
    def estimated(*flags):
        return fresh.pipeline("caption", "raw_videos", "--model", "small", "--dry-run", *flags).out

    monkeypatch.setattr(estimate, "measured_rates", lambda _: estimate.Rates())
    monkeypatch.setattr(estimate, "_slowness", lambda _: 60)  # so that a CPU-second is a minute
    plain, detecting = estimated(), estimated("--objects")
    before, after = (int(re.search(r"It takes about (\d+) min", each)[1]) for each in (plain, detecting))
    assert after - before == pytest.approx(12 * 4 * estimate.GUESS_PER_DETECTED_FRAME, abs=1)
    assert ("the object detector" in plain, "the object detector" in detecting) == (False, True)
    assert ("still camera" in plain, "still camera" in estimated("--set", "objects.detect=false")) == (True, False)
