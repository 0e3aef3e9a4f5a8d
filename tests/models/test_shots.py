import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.footage import BLACK, RATE, dissolve, noisy, pan_along, scan, scene, with_ball, with_bars
from support.videos import picture

from videoprose.models import video_scan
from videoprose.models.shots import split_shot


def shots(frames, rate=RATE, times=None):
    """As ranges of frame numbers, without those of a frame or two."""
    found = [(round(start * rate), round(end * rate)) for start, end in scan(frames, rate, times).shots()]
    return [(start, end) for start, end in found if end - start > 2]


def test_cuts_are_found_to_the_frame_and_neither_a_quick_pan_nor_a_flash_is_one():
    flashed = scene(2, 40)
    flashed[20] = flashed[20] // 2 + 127
    frames = [*scene(0, 31), *scene(1, 50, pan=5), *flashed, *scene(3, 6), *scene(4, 30)]
    assert shots(frames) == [(0, 31), (31, 81), (81, 121), (121, 127), (127, 157)]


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
    assert shots(scene(2, 100, **moves)) == [(0, 100)]


@pytest.mark.parametrize(("rate", "seconds"), [(15, 0.8), (25, 0.8), (25, 0.3), (60, 0.5)])
def test_a_calm_camera_that_turns_by_its_own_width_makes_no_cut(rate, seconds):
    turned = np.clip((np.arange(3 * rate) / rate - 1.2) / seconds, 0, 1)
    assert shots(pan_along(160 * (0.5 - 0.5 * np.cos(np.pi * turned))), rate) == [(0, 3 * rate)]


@pytest.mark.parametrize(("ground", "ball"), [(235, 35), (20, 230)])
@pytest.mark.parametrize(("radius", "speed"), [(4, 1), (7, 1), (14, 0.5), (25, 2)])
def test_a_ball_on_a_plain_ground_is_no_dissolve(ground, ball, radius, speed):
    frames = [with_ball(BLACK + ground, (15 + speed * at, 25 + at / 2), radius, ball) for at in range(60)]
    assert shots(frames) == [(0, 60)]


@pytest.mark.parametrize(("gain", "length"), [(0.5, 18), (0.4, 1), (1.6, 8), (1.8, 1)])
def test_a_change_of_exposure_as_something_passes_trims_nothing(gain, length):
    gains = np.interp(range(75), [30, 30 + length], [1, gain])
    frames = [with_ball(each, (3 * at - 30, 80), 22, 200) for at, each in enumerate(scene(1, 75, ball=False))]
    assert shots([(each * by).clip(0, 255).astype(np.uint8) for each, by in zip(frames, gains, strict=True)]) == [
        (0, 75)
    ]


def test_a_cut_is_found_between_bars_in_the_dark_and_under_noise():
    frames = [*scene(0, 30), *scene(1, 30)]
    for spoiled in ([with_bars(each, 54, 0) for each in frames], [each // 7 for each in frames], noisy(frames)):
        assert shots(spoiled) == [(0, 30), (30, 60)]


def test_a_counter_that_is_burnt_in_is_no_cut():
    assert shots([picture(number) for number in range(70)]) == [(0, 70)]


def test_a_dropout_ends_a_shot_but_a_pause_in_a_screen_recording_does_not():
    numbers = [*range(30), *range(60, 90)]
    frames, times = scene(0, 90, pan=1), np.array(numbers) / RATE
    assert shots([frames[number] for number in numbers], times=times) == [(0, 30), (60, 90)]
    assert shots(scene(0, 60), times=times) == [(0, 90)]


def test_blocks_give_what_the_whole_would(monkeypatch):
    frames = [*scene(0, 110), *dissolve(scene(0, 110)[-1], scene(1, 1)[0]), *scene(1, 60, pan=1), *scene(2, 30)]
    whole = scan(frames, 10)
    monkeypatch.setattr(video_scan, "BLOCK_FRAMES", 1)
    in_blocks = scan(frames, 10)
    assert list(in_blocks.shots()) == list(whole.shots())
    assert list(map(in_blocks.measure, whole.shots())) == list(map(whole.measure, whole.shots()))


@given(st.integers(1, 500), st.integers(1, 50), st.integers(0, 50))
def test_the_parts_of_a_shot_fit_their_limits_and_keep_all_that_can_be_kept(length, shortest, more):
    found = split_shot(length, shortest, shortest + more)
    assert all(shortest <= end - start <= shortest + more for start, end in found)
    assert sum(end - start for start, end in found) == min(length, length // shortest * (shortest + more))
