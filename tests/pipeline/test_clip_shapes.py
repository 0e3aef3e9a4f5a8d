"""Frame counts, sizes, buckets and splits, without any video."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from videoprose.common.box import CropBox
from videoprose.common.errors import UsageError
from videoprose.models.shots import split_shot
from videoprose.pipeline.dataset.selection import ClipCandidate
from videoprose.pipeline.dataset.shapes import (
    TOO_LONG,
    TOO_SHORT,
    TOO_SMALL,
    Footage,
    FrameRule,
    Shape,
    Size,
    parse_rate,
    plan_clips,
    shortest_shot_for,
    shot_lengths_for,
)
from videoprose.pipeline.dataset.splits import assign_splits
from videoprose.pipeline.inputs.video import Video

NTSC = Fraction(30000, 1001)


def plan(shape, frames=100, rate=Fraction(25), size=(640, 360)):
    specs, reasons = plan_clips({"a": Footage(10, 10 + float(frames / rate), rate, CropBox(0, 0, *size))}, shape)
    return specs.get("a") or reasons["a"]


def sizes(shape, *pictures):
    footage = {str(at): Footage(0, 4, Fraction(25), CropBox(0, 0, *each)) for at, each in enumerate(pictures)}
    specs, reasons = plan_clips(footage, shape)
    return [reasons.get(name) or (specs[name].width, specs[name].height) for name in footage]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("4n+1", 97), (" 8N + 1 ", 97), ("4*k+1", 97), ("16n", 96), ("81", 81), ("33, 49,93", 93), ("100", 100)],
)
def test_frames_are_the_most_that_the_rule_allows_from_the_middle(rule, expected):
    spec = plan(Shape(frames=FrameRule.parse(rule)))
    assert (spec.frames, spec.start) == (expected, pytest.approx(10 + (100 - expected) // 2 / 25))


@pytest.mark.parametrize(("rule", "reason"), [("101", TOO_SHORT), ("79", TOO_LONG), ("128n+1", TOO_SHORT)])
def test_a_clip_is_never_padded_nor_cut_to_much_less_than_its_caption_describes(rule, reason):
    assert plan(Shape(frames=FrameRule.parse(rule))) == reason


@pytest.mark.parametrize("text", ["", "0", "-4", "4n-1", "0n+1", "81.5", "many", "4n+1,81"])
def test_a_wrong_rule_is_refused_with_examples(text):
    with pytest.raises(UsageError, match="4n"):
        FrameRule.parse(text)


@pytest.mark.parametrize(("text", "rate"), [("16", 16), ("29.97", NTSC), ("30000/1001", NTSC), ("12,5", 12.5)])
def test_a_rate_is_read_as_people_write_it(text, rate):
    assert parse_rate(text) == rate


@given(
    st.sampled_from([33, 49, 81, 121]),
    st.sampled_from([8, 16, 24]),
    st.sampled_from([15, 25, NTSC, 60]),
    st.integers(1, 3000),
)
def test_the_shots_that_are_advised_give_only_clips_that_fit(count, rate, source_rate, length):
    shortest, longest = (Fraction(each) * source_rate for each in shot_lengths_for(count, Fraction(rate)).split("-"))
    shape = Shape(rate=Fraction(rate), frames=FrameRule((count,)))
    for first, end in split_shot(length, -(-shortest // 1), longest // 1):
        assert plan(shape, end - first, Fraction(source_rate)).frames == count


def test_nothing_is_enlarged_unless_that_is_asked_for():
    assert sizes(Shape(Size(832, 480)), (320, 240), (848, 478)) == [TOO_SMALL, (832, 480)]
    assert sizes(Shape(Size(832, 480), upscales=True), (320, 240)) == [(832, 480)]
    assert sizes(Shape(480), (320, 240), (1920, 1080), (853, 481)) == [(320, 240), (854, 480), (852, 480)]


def test_buckets_keep_each_clips_shape_at_about_one_area():
    pictures = (1920, 1080), (1080, 1920), (1440, 1080), (1080, 1080), (1070, 1080), (1920, 804), (640, 360)
    assert sizes(Shape(Size(832, 480), bucket_multiple=16), *pictures) == [
        *((832, 480), (480, 832), (720, 544), (624, 624), (624, 624), (976, 416), TOO_SMALL)
    ]


def test_without_a_size_a_bucket_is_as_large_as_most_of_its_footage():
    shape = Shape(bucket_multiple=32, largest_bucket=Size(832, 480))
    assert sizes(shape, *[(640, 360)] * 3, (320, 180), (1080, 1920)) == [*[(640, 352)] * 3, TOO_SMALL, (480, 832)]


@given(
    st.lists(st.tuples(st.integers(64, 4000), st.integers(64, 4000)), min_size=1, max_size=6), st.sampled_from([16, 32])
)
def test_a_buckets_sides_are_multiples_and_its_crop_lies_inside_the_picture(pictures, multiple):
    footage = {str(at): Footage(0, 4, Fraction(25), CropBox(3, 5, *each)) for at, each in enumerate(pictures)}
    specs, _ = plan_clips(footage, Shape(bucket_multiple=multiple))
    assert specs
    for name, spec in specs.items():
        (width, height), crop = pictures[int(name)], spec.crop
        assert (spec.width % multiple, spec.height % multiple) == (0, 0)
        assert 3 <= crop.left <= crop.left + crop.width <= 3 + width
        assert 5 <= crop.top <= crop.top + crop.height <= 5 + height
        assert crop.width / crop.height == pytest.approx(spec.width / spec.height, rel=0.1)


@pytest.mark.parametrize("text", ["4n+1", "8n+1", "16n", "2n+9"])
def test_every_clip_of_the_advised_length_fits_a_rule(text):
    rule = FrameRule.parse(text)
    shortest = round(10 * shortest_shot_for(rule, Fraction(10)))
    plans = [plan(Shape(frames=rule), frames, Fraction(10)) for frames in range(shortest, shortest + 50)]
    assert not any(each in (TOO_SHORT, TOO_LONG) for each in plans)


def clip(video, duplicates=None, reason=""):
    return ClipCandidate(Video(video), None, "", {}, {}, "", duplicates, reason)


@pytest.mark.parametrize(
    ("videos", "expected"), [(1, "train"), (2, "train val"), (3, "test train val"), (200, "test train val")]
)
def test_every_split_gets_a_video_once_there_are_enough(videos, expected):
    splits = list(assign_splits([clip(f"v{number}") for number in range(videos)] * 3).values())
    assert (sorted(set(splits)), splits.count("train") >= videos * 0.7 or videos < 4) == (expected.split(), True)


def test_a_small_set_keeps_most_of_its_clips_for_training_whatever_its_names():
    for project in range(100):
        splits = list(assign_splits([clip(f"{project}/v{number}") for number in range(8)]).values())
        assert (splits.count("train"), splits.count("val"), splits.count("test")) == (6, 1, 1)


def test_a_video_stays_in_its_split_as_a_set_grows():
    before = assign_splits([clip(f"v{number}") for number in range(100)])
    assert before.items() <= assign_splits([clip(f"v{number}") for number in range(300)]).items()


def test_copies_share_a_split_but_a_title_sequence_that_is_kept_once_joins_nothing():
    clips = []
    for number in range(40):
        clips += [clip(f"film{number}", "title", "duplicates" if number else ""), *[clip(f"film{number}")] * 3]
        clips += [clip(f"film{number}", f"a{number}"), clip(f"excerpt{number}", f"a{number}")]
        clips += [clip(f"film{number}", f"{part}{number}") for part in "bc"]
        clips += [*(clip(f"copy{number}", f"{part}{number}", "duplicates") for part in "bc"), clip(f"copy{number}")]
    splits = assign_splits(clips)
    assert all(splits[f"film{at}"] == splits[f"excerpt{at}"] == splits[f"copy{at}"] for at in range(40))
    assert len(set(splits.values())) == 3
