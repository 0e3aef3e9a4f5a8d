"""A video is decoded twice, and then its frames come from the store."""

import shutil

import h5py
import numpy as np
import pytest
from support.archives import save_siglip
from support.chat_server import said
from support.narrators import save_narrator
from support.videos import write_video

from videoprose.common.files import digest
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.decoders import WORTH_SEEKING
from videoprose.extract.probe import probe
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.inputs.frames import FrameReader, FrameStore
from videoprose.pipeline.inputs.source import Folder
from videoprose.pipeline.inputs.video import Video, fingerprint
from videoprose.pipeline.ops import frame_statistics

CAPTION = ("caption", "--config", "pipeline.yaml", "--executor", "local")
TWO = ("raw_videos/v00.mp4", "raw_videos/v01.mp4")


@pytest.fixture
def decodes(monkeypatch):
    """The name of the file, for each pass that starts near its beginning. Workers share a long one's by seeking."""
    names, frames = [], DecoderProcess.frames

    def counted(decoder, path, info, times, size):
        if times[0] <= WORTH_SEEKING:
            names.append(path.name)
        return frames(decoder, path, info, times, size)

    monkeypatch.setattr(DecoderProcess, "frames", counted)
    return names


def stored(project):
    return sorted(project.root.glob("captions/.videoprose/.frames/*/*/*"))


def test_after_two_decodes_another_prompt_or_model_the_thumbnails_and_search_open_no_video(
    fresh, server, decodes, monkeypatch
):
    write_video(fresh / "long.mp4", range(200), rate=2)
    server.answer = lambda *_: said("One thing throughout.")  # so that its segments are merged into one moment
    videos = (*TWO, "long.mp4")
    # The same frames, and several answers, since a toy's only one may have no words.
    alike = ("--set=pretrained.frames_per_event=4", "--set=pretrained.samples=3", "--set=pretrained.max_tokens=12")
    assert fresh.pipeline(*CAPTION, *videos, *alike, "--model", save_narrator(fresh / "tiny", "qwen3_5")).status == 0
    assert sorted(decodes) == sorted(["long.mp4", "v00.mp4", "v01.mp4"] * 2)
    monkeypatch.delattr(Folder, "local_path")  # by which a bucket would download
    for flags in (("--set", "pretrained.prompt=Who?"), server.flags):
        assert fresh.pipeline(*CAPTION, *videos, *flags).status == 0
    assert len(server.requests) > len(videos)
    found = fresh.pipeline("search", "red", "--by", "pictures", "--model", save_siglip(fresh / "siglip"))
    assert (found.status, found.out.count("One thing")) == (0, 3), found.err
    assert (fresh / "captions/report.html").read_text().count("<img") >= 8 * len(videos)


@pytest.mark.parametrize("samples", [1500, 100, 7])
def test_one_pass_gives_the_rows_and_the_survey_that_two_would(fresh, server, monkeypatch, decodes, samples):
    def made(out):
        assert (
            fresh.pipeline(
                *CAPTION, "long.mkv", *server.flags, "--set=features.motion=local/xclip-tiny", "--out", out
            ).status
            == 0
        )
        rows = [h5py.File(path)["rows"][:].tolist() for path in sorted(fresh.feature_files(out))]
        return rows, Journal(fresh / out / ".videoprose/features/signals/1.jsonl").records

    write_video(fresh / "long.mkv", range(230), rate=10 if samples > 7 else 60)
    monkeypatch.setattr(frame_statistics, "SAMPLES_PER_PART", samples)
    together, passes = made("together"), len(decodes)
    monkeypatch.setattr("videoprose.pipeline.flows.first_pass", lambda *_: None)
    assert made("apart") == together
    assert (len(together[0]), len(decodes) - passes) == (2, passes + 1)


def test_a_forced_run_decodes_no_more_than_a_first_one(fresh, server, decodes):
    assert fresh.pipeline(*CAPTION, TWO[0], *server.flags).status == 0
    before = fresh.feature_files("captions")
    assert fresh.pipeline(*CAPTION, TWO[0], *server.flags, "--force").status == 0
    assert (len(decodes), before.items() & fresh.feature_files("captions").items()) == (3, set())


def video_at(path):
    return Video(path.stem, fingerprint(path), file=path.name, info=probe(path), source=Folder(str(path.parent)))


def test_a_hit_a_miss_and_a_damaged_frame_give_the_same_pixels(fresh, decodes):
    video, times = video_at(fresh / TWO[0]), [1.0, 0.2, 0.2]
    store, no_store = (FrameStore(fresh / name, size, 60) for name, size in (("some", 1e9), ("none", 0)))
    missed, hit = (FrameReader(store).frames(video, times) for _ in range(2))
    assert len(decodes) == 1
    store.path(video, 1.0).write_bytes(store.path(video, 1.0).read_bytes()[:-99])
    for other in (hit, FrameReader(store).frames(video, times), FrameReader(no_store).frames(video, times)):
        assert np.array_equal(missed, other)
    assert (np.array_equal(*missed[:2]), len(decodes), (fresh / "none").exists()) == (False, 3, False)


@pytest.mark.parametrize(("height", "is_exact"), [(224, True), (512, False)])
def test_a_small_frame_is_stored_exactly_and_a_large_one_nearly(tmp_path, height, is_exact):
    frame = np.random.default_rng(0).integers(100, 120, (height, height * 16 // 9, 3), np.uint8)
    store, video = FrameStore(tmp_path, 1e9, 60), Video("", "ab")
    added, kept = store.add(video, 0, frame), store.read(video, 0)
    assert np.array_equal(added, kept)
    assert (np.array_equal(kept, frame), np.abs(kept - frame.astype(int)).mean() < 5) == (is_exact, True)


def test_an_overfull_store_stays_near_its_size_and_still_serves_a_second_pass(tmp_path):
    store, frame = FrameStore(tmp_path, 200_000, 60), np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    videos, sizes, hits = [Video("", digest(number)) for number in range(350)], [], 0
    for number, video in enumerate(videos * 2):
        if store.read(video, 0) is None:
            store.add(video, 0, frame)
        else:
            hits += 1
        if number % 20 == 0:
            sizes.append(sum(path.stat().st_size for path in tmp_path.rglob("*.frame")))
    assert 0.8 * store.bytes < max(sizes) < 1.1 * store.bytes
    assert hits > 0.8 * store.bytes / store.path(min(videos, key=lambda each: each.fingerprint), 0).stat().st_size


def test_search_takes_stored_frames_where_the_videos_have_gone(fresh, server):
    assert fresh.pipeline(*CAPTION, *TWO, *server.flags).status == 0
    shutil.rmtree(fresh / "raw_videos")
    stored(fresh)[0].unlink()
    found = fresh.pipeline("search", "red", "--by", "pictures", "--model", save_siglip(fresh / "siglip"))
    assert (found.out.count("Thing"), "1 video can be found by words only" in found.err) == (1, True)


def test_a_folder_holds_no_frames_past_its_size_of_pruned_videos_or_without_thumbnails(fresh, server):
    def frames_after(*arguments):
        assert fresh.pipeline(*CAPTION, *arguments, *server.flags).status == 0
        return stored(fresh)

    both = frames_after(*TWO)
    still, kept = frames_after(TWO[0]), frames_after(TWO[0], "--prune")
    assert (len(both), len(still), len(kept)) == (8, 8, 4)
    half = sum(path.stat().st_size for path in kept) / 2
    assert (
        0 < sum(path.stat().st_size for path in frames_after(*TWO, f"--set=cache.frame_gigabytes={half / 1e9}")) <= half
    )
    assert frames_after(*TWO, "--reset", "--set=report.thumbnails=false") == []
    assert fresh.pipeline("search", "red", "--model", save_siglip(fresh / "siglip")).status == 0
    assert stored(fresh) == []
