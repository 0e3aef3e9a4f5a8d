"""A `Captioner` that stays open: its models are loaded once, and it gives each result as soon as it has it."""

import io
import json

import psutil
import pytest
from support.narrators import save_narrator
from support.projects import still_running, wait_for

from videoprose.common.errors import UsageError, UserError
from videoprose.extract import backbones
from videoprose.models.bundle import Bundle
from videoprose.models.pretrained import loading
from videoprose.pipeline import Captioner
from videoprose.pipeline.outputs.caption_folder import CaptionFolder

MODEL = "artifacts/04_train/model"


@pytest.fixture
def loads(monkeypatch):
    """The name of each loading function, for every time that it is called."""
    calls = []

    def count(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: calls.append(name) or real(*given, **named))

    count(backbones, "load_backbone")
    count(Bundle, "load_model")
    count(loading, "load_runner")
    return calls


def video(project, number):
    return project / f"raw_videos/v{number:02d}.mp4"


def test_models_are_loaded_once_whatever_the_folder_until_it_is_closed(finished, loads):
    with Captioner.load(finished / MODEL) as captioner:
        first = captioner.caption(video(finished, 9))
        assert sorted(set(loads)) == ["load_backbone", "load_model"]
        loads.clear()
        captioner.caption(video(finished, 10))
        captioner.caption(video(finished, 11), finished / "one")
        assert (captioner.caption(video(finished, 9), finished / "another"), loads) == (first, [])
    assert captioner.caption(video(finished, 9)) == first
    assert "load_model" in loads


def test_a_vision_language_model_is_loaded_once_for_captions_and_questions(fresh, loads, tmp_path):
    settings = {
        "features.appearance": "test_resnet",
        "features.appearance_weights": fresh / "weights/resnet.safetensors",
    }
    settings |= {"pretrained.max_tokens": 4, "pretrained.samples": 1, "questions": ["Is it red?"]}
    with Captioner.load(save_narrator(tmp_path / "tiny"), settings) as captioner:
        for number, out in enumerate([None, None, fresh / "out"]):
            (caption,) = captioner.caption(video(fresh, number), out)
            assert caption.failure is None
    assert sorted(loads) == ["load_backbone", "load_runner"]


@pytest.mark.slow
def test_ray_workers_outlast_a_call_and_end_with_the_captioner(finished):
    def workers():
        return {each for each in psutil.Process().children(recursive=True) if "ray::RayWorker" in each.name()}

    with Captioner.load(finished / MODEL, {"executor": "ray"}) as captioner:
        captioner.caption([video(finished, 0), video(finished, 1)])
        after_first = wait_for(workers)
        assert not any(each.failure for each in captioner.caption([video(finished, 2), video(finished, 3)]))
        assert workers() == after_first
    wait_for(lambda: not still_running(after_first))


def test_a_stream_yields_each_caption_before_the_next_video_is_read_and_equals_one_call(finished):
    (finished / "raw_videos/v01.mp4").write_text("not a video")
    paths, captioner = [video(finished, number) for number in range(3)], Captioner.load(finished / MODEL)
    stream = captioner.stream(paths, finished / "streamed")
    first = next(stream)
    assert (first.id, len(finished.feature_files("streamed"))) == ("v00", 2)
    assert [first, *stream] == captioner.caption(paths, finished / "whole")
    assert (finished / "streamed/captions.json").read_text() == (finished / "whole/captions.json").read_text()
    assert "v01" in (finished / "streamed/failures.jsonl").read_text()


def test_a_stream_shows_corrections_and_one_that_is_dropped_frees_the_folder(finished):
    captioner, out = Captioner.load(finished / MODEL), finished / "out"
    (caption,) = captioner.caption(video(finished, 0), out)
    old = caption.timed_sentences[0]
    CaptionFolder(out).correct("v00", old, old._replace(text="Mine."))
    for caption in captioner.stream(finished / "raw_videos", out):
        assert caption.sentences[0] == "Mine."
        break
    assert len(captioner.caption(video(finished, 1), out)) == 1
    assert list(json.loads((out / "captions.json").read_text())["results"]) == ["v00", "v01"]


def test_bytes_and_open_files_are_captioned_as_their_path_is(finished):
    captioner, path = Captioner.load(finished / MODEL), video(finished, 9)
    (expected,) = captioner.caption(path)
    with path.open("rb") as file:
        captions = captioner.caption([path.read_bytes(), io.BytesIO(file.read()), file])  # which is now at its end
    assert [(each.id, each.text) for each in captions] == [
        (name, expected.text) for name in ("v09", "video-1", "video-2")
    ]
    assert captioner.caption(b"not a video")[0].failure


def test_data_that_cannot_be_taken_is_refused_with_the_way_out(finished):
    captioner, path = Captioner.load(finished / MODEL), video(finished, 9)
    with pytest.raises(UsageError, match="Save the video and pass its path"):
        captioner.caption(path.read_bytes(), finished / "out")
    with pytest.raises(UserError, match="No video was named"):
        captioner.caption([])
    with path.open() as file, pytest.raises(UsageError, match='Open it with "rb"'):
        captioner.caption(file)
    with pytest.raises(UsageError, match="and not int"):
        captioner.caption([7])
    assert not (finished / "out").exists()
