import numpy as np
import pytest
import torch
import transformers
from support.objects import dark_blocks

from videoprose.common.errors import UserError
from videoprose.models.objects.detections import Box, Detection, count
from videoprose.models.objects.detector import Detector
from videoprose.models.objects.findings import SegmentObjects, VideoObjects
from videoprose.models.objects.still_camera import MOST_FRAMES, detect_upright_or_lying, tracking_times
from videoprose.models.objects.tracking import Sample, link
from videoprose.models.objects.zones import Zone


def at(x, label="person", score=0.99, y=0.5):
    return Detection(label, score, Box(x - 0.05, y - 0.2, x + 0.05, y + 0.2))


def tracks_of(*frames):
    """A frame lasts a second. None is one of idle time, in which nothing is found."""
    return link([Sample(time, time + 1, frame or [], frame is None) for time, frame in enumerate(frames)])


def told(tracks):
    return [(each.label, each.start, each.end, each.entry_side, each.exit_side) for each in tracks]


def test_a_count_is_the_most_at_once_and_takes_one_thing_with_two_labels_once():
    assert count([[at(0.2)], [at(0.2), at(0.6)], [at(0.2)], []], ["person"]) == 2
    assert count([[at(0.2, "car"), at(0.2, "truck"), at(0.7, "car", 0.6)]] * 2, ["car", "truck"]) == 1


@pytest.mark.parametrize(
    ("scores", "number", "is_exact"),
    [([], 0, True), ([0.8], 0, False), ([0.92], 1, True), ([0.99, 0.92], 1, True), ([0.99, *[0.6] * 5], 1, False)],
)
def test_a_count_is_not_exact_beside_many_doubtful_detections(scores, number, is_exact):
    frame = [at(0.1 + 0.15 * place, score=score) for place, score in enumerate(scores)]
    assert SegmentObjects([frame]).sighting(["person"])[1:] == (number, is_exact)


def test_two_who_cross_the_picture_keep_their_tracks_and_their_sides():
    frames = [[at(x, y=0.3), at(1 - x, "dog", y=0.7)] for x in (0.1, 0.3, 0.5, 0.7, 0.9)]
    assert told(tracks_of([], *frames, [])) == [("person", 1, 6, "left", "right"), ("dog", 1, 6, "right", "left")]


def test_a_track_lasts_through_a_miss_and_a_doubtful_detection_but_none_starts_with_one():
    frames = [[at(0.5)], [], [at(0.5, score=0.6)], [at(0.5), at(0.9, score=0.6)]]
    assert told(tracks_of(*frames)) == [("person", 0, 4, None, None)]


@pytest.mark.parametrize("between", [None, []])
def test_whoever_comes_after_another_has_left_is_someone_else(between):
    leaving, coming = [[at(0.5)], [at(0.3)], [at(0.1)]], [[at(0.1)], [at(0.3)]]
    assert told(tracks_of(*leaving, between, *coming)) == [
        ("person", 0, 3, None, "left"),
        ("person", 4, 6, "left", None),
    ]


def test_whoever_is_there_at_the_start_and_the_end_neither_came_nor_left():
    tracks = tracks_of(*[[at(x)] for x in (0.1, 0.3, 0.5, 0.7, 0.9)])
    (summary,) = VideoObjects.tracked({(0, 5): []}, tracks, []).summaries(10)
    assert summary[:6] == ("person", 10, 15, None, None, ())
    first_box = tracks[0].positions[0].detection.box
    assert (len(summary.path), summary.path[0]) == (len(tracks[0].positions), pytest.approx((10, 11, *first_box)))


def test_time_in_a_zone_goes_by_the_feet_and_counts_two_people_once():
    (first, second) = tracks_of(*[[at(x), at(x, y=0.79)] for x in (0.1, 0.3, 0.5, 0.7)])
    floor = Zone("floor", [(0, 300), (200, 300), (200, 500), (0, 500)]).in_shares(500, 500)
    assert floor.occupied_seconds([*first.positions, *second.positions], (0, 4)) == 2
    assert floor.occupied_seconds(first.positions, (0.5, 4)) == 1.5
    assert Zone("wall", [(0, 0), (1, 0), (1, 0.6), (0, 0.6)]).occupied_seconds(first.positions, (0, 4)) == 0


def test_someone_who_lies_down_is_found_where_they_lie():
    standing, lying = np.full((2, 60, 100, 3), 128, np.uint8)
    standing[10:40, 10:20], lying[45:55, 10:40] = 10, 10
    assert dark_blocks([lying]) == [[]]
    _, (found,) = detect_upright_or_lying(dark_blocks, [standing, lying])
    assert found.box == pytest.approx((0.1, 0.75, 0.4, 55 / 60))


def test_the_frames_to_track_include_the_stored_ones_and_are_bounded():
    stored = (17.5, 32.5, 47.5, 62.5)
    assert tracking_times((10, 70), stored, 0) == stored
    times = tracking_times((10, 70), stored, 60)
    assert (len(times), set(stored) < set(times), max(np.diff(times)) < 6) == (MOST_FRAMES, True, True)


def save_detector(folder, labels):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.YolosConfig(**sizes, image_size=[32, 32], num_detection_tokens=2, id2label=labels)
    transformers.YolosForObjectDetection(config).save_pretrained(folder)
    transformers.YolosImageProcessor().save_pretrained(folder)
    return folder


def test_any_detector_of_transformers_runs_and_a_batch_equals_its_frames_alone(tmp_path):
    detector = Detector(save_detector(tmp_path, {0: "Person"}), 32, torch.device("cpu"))
    random = np.random.default_rng(0)
    frames = [random.integers(0, 256, (height, 64, 3), np.uint8) for height in (48, 48, 96)]
    found = detector(frames)
    assert found == [detector([frame])[0] for frame in frames]
    assert {each.label for frame in found for each in frame} == {"person"}


def test_a_detector_without_our_labels_is_refused(tmp_path):
    with pytest.raises(UserError, match="none of its labels"):
        Detector(save_detector(tmp_path, {0: "table row"}), 32, torch.device("cpu"))
