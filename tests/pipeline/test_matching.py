"""Files to ids, names to ids, and ids to splits."""

from collections import Counter

import pytest

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs.annotations import Annotation
from videoprose.pipeline.inputs.id_index import IdIndex
from videoprose.pipeline.inputs.labels import resolve_labels
from videoprose.pipeline.inputs.rows import Event
from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.inputs.splits import Splits


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_a_messy_folder(tmp_path):
    root = tmp_path / "videos"
    touch(root, "a/x.mp4", "b/x.mp4", "twin.mp4", "twin.AVI", "UP.MP4", "v1.2 (é).mov", "-dash.mkv", "folder.mp4/in.ts")
    touch(root, "notes.txt", "._UP.MP4", ".trash/old.mp4", "../elsewhere/far.mp4", "../beside.mp4")
    for link, target in {"a/loop": "..", "0": "b", "up": "..", "self": "self", "linked": "../elsewhere"}.items():
        (root / link).symlink_to(target)
    assert list(find_videos([root])) == sorted(
        ["a/x", "b/x", "twin.mp4", "twin.AVI", "UP", "v1.2 (é)", "-dash", "folder.mp4/in", "linked/far"]
    )


def test_several_paths(tmp_path):
    touch(tmp_path, "a/x.mp4", "b/x.mp4", "b/y.mp4", "c/z.bin")
    paths = [tmp_path / name for name in ("a", "b", "b/y.mp4", "c/z.bin")]
    assert list(find_videos(paths)) == ["a/x", "b/x", "y", "z"]
    with pytest.raises(UserError, match="no videos in"):
        find_videos([tmp_path / "c"])


INDEX = IdIndex(
    {
        **{
            name: f"{name}.mp4"
            for name in ("a/x", "b/x", "deep/Only", "v_abc", "plain", "v_dk", "dk", "cafe\u0301", "v1.2")
        },
        **{name: name for name in ("twin.mp4", "twin.avi")},
    },
    "raw_videos",
)


@pytest.mark.parametrize(
    ("name", "video"),
    [
        ("a/x.mp4", "a/x"),
        (".\\b\\x.MP4", "b/x"),
        ("/home/someone/raw_videos/a/x.mp4", "a/x"),
        ("only", "deep/Only"),
        ("abc", "v_abc"),
        ("v_plain.avi", "plain"),
        ("v_dk", "v_dk"),
        ("dk.mp4", "dk"),
        ("café", "cafe\u0301"),
        ("v1.2", "v1.2"),
        ("twin.avi", "twin.avi"),
        ("c/plain", None),
        ("v1", None),
    ],
)
def test_names(name, video):
    assert INDEX.find(name) == video


@pytest.mark.parametrize("name", ["x", "x.mp4", "twin"])
def test_a_name_that_fits_two_videos_is_refused(name):
    with pytest.raises(UserError, match=r"could be '(a/x.mp4', 'b/x|twin.mp4', 'twin.avi)"):
        INDEX.find(name)


def test_a_missing_video_does_not_hand_its_captions_to_one_with_the_same_file_name():
    assert INDEX.match(["Only", "deep/Only.mp4", "abc"]) == {"Only": None, "deep/Only.mp4": "deep/Only", "abc": "v_abc"}


def settle(videos, rows, overrides=None, draw_splits=True):
    annotations = [Annotation(video, "A cat.", split) for video, split in rows]
    overrides = Splits([Annotation(video, None, split) for video, split in overrides or ()])
    return resolve_labels(
        videos, IdIndex({video: video for video in videos}).match, annotations, overrides, draw_splits
    )


def test_drawn_splits_are_announced_and_a_new_video_moves_no_other():
    videos = [f"video{number}" for number in range(1000)]
    few, many = (settle(set(some), [(video, None) for video in some]) for some in (videos[500:], videos))
    assert few.splits.items() <= many.splits.items()
    assert Counter(many.splits.values()) == pytest.approx({"train": 800, "val": 100, "test": 100}, abs=30)
    assert "hash" in many.notes[0]


def test_validation_is_held_out_of_train_when_there_is_none():
    rows = [(f"video{number}", "train" if number < 100 else "test") for number in range(120)]
    labels = settle(dict(rows), rows)
    assert Counter(labels.splits.values()) == pytest.approx({"train": 90, "val": 10, "test": 20}, abs=6)
    assert settle(dict(rows), rows, draw_splits=False).splits == dict(rows)


def test_mismatches_are_listed_and_nothing_held_out_is_trained_on():
    labels = settle(["a", "silent"], [("a", "train"), ("a", "test"), ("gone", "val")])
    assert labels.splits == {"a": "test"}
    assert list(labels.mismatches.values()) == [["gone"], ["silent"], ["a"]]


def test_a_splits_file_overrides_and_invents_nothing():
    rows = [("a", "train"), ("b", "val"), ("c", "val"), ("d", None)]
    assert settle("abcd", rows, [("b", "test"), ("c", "none")]).splits == {"a": "train", "b": "test"}
    with pytest.raises(UserError, match="Pass --splits"):
        settle("abcd", rows, draw_splits=False)


def test_only_references_with_times_have_events():
    events = (Event(0, 1, "A cat."),)
    annotations = [
        Annotation("a", "A cat.", None, events=events),
        *(Annotation(video, "A dog.", None) for video in "ab"),
    ]
    assert resolve_labels("ab", IdIndex({"a": "a", "b": "b"}).match, annotations, Splits(), True).events == {
        "a": [events]
    }


def test_when_nothing_matches_both_sides_are_shown():
    with pytest.raises(UserError, match=r"(?s)annotations: '17'.*videos: 'clip_17'"):
        settle(["clip_17"], [("17", None)])
