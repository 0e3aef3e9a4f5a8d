import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.footage import BLACK, RATE, dissolve, scene
from support.videos import picture

from videoprose.models.duplicates import GRID, PARTS, groups, signature
from videoprose.models.shots import pieces
from videoprose.pipeline.ops import shots as shots_op


def scanned(frames):
    return shots_op._scanned((np.array(Image.fromarray(each).reduce(2)) for each in frames), 1 / RATE)


def shots(frames):
    return [each for each in scanned(frames)[0].shots(1 / RATE) if each[1] - each[0] > 2]


def test_cuts_are_found_to_the_frame_and_neither_a_quick_pan_nor_a_flash_is_one():
    flashed = scene(2, 40)
    flashed[20] = flashed[20] // 2 + 127
    assert shots([*scene(0, 31), *scene(1, 50, pan=5), *flashed, *scene(3, 6), *scene(4, 30)]) == [
        (0, 31), (31, 81), (81, 121), (121, 127), (127, 157)
    ]  # fmt: skip


@pytest.mark.parametrize("length", [6, 20, 50])
@pytest.mark.parametrize("through_black", [False, True])
def test_no_shot_holds_a_dissolve_or_a_fade_and_little_else_is_lost(length, through_black):
    first, second = scene(0, 60), scene(1, 60)
    between = dissolve(first[-1], second[0], length)
    if through_black:
        between = dissolve(first[-1], BLACK, length) + dissolve(BLACK, second[0], length)
    (_, end), (start, _) = shots(first + between + second)
    assert 50 <= end <= 60
    assert 0 <= start - 60 - len(between) <= 10


@pytest.mark.parametrize("moves", [{"pan": 0.2}, {"pan": 1}, {"tilt": 0.5}, {"zoom": 0.2}])
def test_a_slow_camera_is_no_dissolve(moves):
    assert shots(scene(2, 150, **moves)) == [(0, 150)]


def test_a_counter_that_is_burnt_in_is_no_cut():
    assert shots([picture(number) for number in range(70)]) == [(0, 70)]


def test_blocks_give_what_the_whole_would(monkeypatch):
    frames = [*scene(0, 240), *dissolve(scene(0, 240)[-1], scene(1, 1)[0]), *scene(1, 236), *scene(2, 100)]
    whole = scanned(frames)
    monkeypatch.setattr(shots_op, "BLOCK", 1)
    for ours, theirs in zip(scanned(frames), whole, strict=True):
        assert all(np.allclose(a, b, atol=1e-3) for a, b in zip(ours, theirs, strict=True))


@given(st.integers(1, 500), st.integers(1, 50), st.integers(0, 50))
def test_pieces_fit_their_limits_and_keep_all_that_can_be_kept(length, shortest, more):
    found = pieces((7, 7 + length), shortest, shortest + more)
    assert all(shortest <= end - start <= shortest + more for start, end in found)
    assert sum(end - start for start, end in found) == min(length, length // shortest * (shortest + more))


@pytest.mark.parametrize(
    ("moves", "camera"),
    [({}, "still"), ({"pan": 1}, "pan"), ({"pan": 4}, "pan"), ({"tilt": 1}, "tilt"), ({"zoom": 0.4}, "zoom")],
)
def test_the_cameras_movement_is_told_from_its_subjects(moves, camera):
    measures = scanned(scene(5, 60, **moves))[1].of_span((0, 60), 1 / RATE)[0]
    assert (measures["camera"], measures["frozen"], measures["black"], measures["motion"] > 0) == (camera, 0, 0, True)


def test_black_and_frozen_are_shares_and_slow_footage_is_not_frozen():
    moving = scene(0, 50)
    measures = scanned(moving + moving[-1:] * 50 + [BLACK] * 50 + [each for each in moving[::5] for _ in range(5)])[1]
    found = [measures.of_span(span, 1 / RATE)[0] for span in ((0, 100), (100, 150), (150, 200))]
    assert [(round(each["frozen"], 1), each["black"]) for each in found] == [(0.5, 0), (1, 1), (0, 0)]


def test_noisy_copies_are_grouped_and_one_place_at_other_times_is_not():
    random = np.random.default_rng(0)
    place = random.integers(60, 200, (GRID, GRID))
    stretches = place + random.normal(0, 2, (200, PARTS, GRID, GRID))
    copies = stretches[:50] + random.normal(1, 0.4, (50, PARTS, GRID, GRID))
    found = groups(signature(each.round().astype(np.uint8)) for each in (*stretches, *copies))
    assert (found, groups([])) == ([*range(200), *range(50)], [])
