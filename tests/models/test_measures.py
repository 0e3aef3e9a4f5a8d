import numpy as np
import pytest
from support.footage import BLACK, RATE, noisy, scan, scene, with_ball, with_bars

from videoprose.models.duplicates import GRID, PARTS, group_duplicates, signature


def measures(frames, rate=RATE):
    return scan(frames, rate).measure((0, len(frames) / rate))[0]


def camera(frames, rate=RATE):
    found = measures(frames, rate)
    return f"{found['camera']} {found.get('camera_direction', '')}".strip()


@pytest.mark.parametrize(
    ("moves", "expected"),
    [
        ({}, "still"),
        ({"pan": 0.3}, "pan right"),
        ({"pan": -0.8}, "pan left"),
        ({"pan": 6}, "pan right"),
        ({"tilt": 1}, "tilt down"),
        ({"tilt": -0.5}, "tilt up"),
        ({"zoom": 0.4}, "zoom in"),
        ({"zoom": -0.3}, "zoom out"),
    ],
)
def test_the_cameras_movement_is_told_from_its_subjects(moves, expected):
    frames = scene(5, 40, **moves)
    found = measures(frames)
    assert (camera(frames), found["frozen"], found["black"], found["motion"] > 0) == (expected, 0, 0, True)


def test_a_camera_that_goes_back_and_forth_is_unsteady_and_one_that_cannot_be_followed_is_unknown():
    there = scene(5, 12, pan=1)
    assert camera((there + there[::-1]) * 2) == "unsteady"
    assert camera([scene(seed, 1, ball=False)[0] for seed in range(20)], rate=15) == "unknown"


@pytest.mark.parametrize("gain", [0.5, 1.5])
def test_a_change_of_exposure_moves_no_camera(gain):
    shading = np.linspace(0.3, 0.7, BLACK.shape[0])[:, None, None]
    gains = np.linspace(1, gain, 40)
    assert (
        camera([(each * shading * by).astype(np.uint8) for each, by in zip(scene(5, 40), gains, strict=True)])
        == "still"
    )


@pytest.mark.parametrize("width", [50, 100, 130])
def test_something_large_that_passes_moves_no_camera(width):
    lorry, frames = scene(7, 1, ball=False)[0][:90, :width], scene(5, 50, ball=False)
    for at, frame in enumerate(frames):
        left = at * (160 - width) // 50
        frame[25:115, left : left + width] = lorry
    assert camera(frames) == "still"


@pytest.mark.parametrize(("across", "down"), [(54, 0), (20, 0), (0, 16), (0, 40), (14, 10)])
@pytest.mark.parametrize("level", [0, 18])
def test_bars_are_found_and_change_no_measure(across, down, level):
    frames = scene(5, 40, pan=0.5)
    bare = measures([each[down : 120 - down, across : 160 - across] for each in frames])
    barred = measures([with_bars(each, across, down, level) for each in frames])
    assert barred.pop("crop") == f"{160 - 2 * across}x{120 - 2 * down}+{across}+{down}"
    assert barred == bare | {"motion": pytest.approx(bare["motion"], rel=0.15)}
    assert bare["camera"] == "pan"


def test_a_subtitle_in_a_bar_does_not_hide_it():
    frames = [with_bars(each, 0, 20) for each in scene(5, 30)]
    for frame in frames:
        frame[106:112, 40:120:3] = 255
    assert measures(frames)["crop"] == "160x80+0+20"


def test_a_dark_sky_and_a_thing_on_black_are_no_bars():
    night_sky = [np.concatenate([BLACK[:40], each[40:]]) for each in scene(5, 30)]
    lamp = [with_ball(BLACK, (40 + 2 * at, 60), 30, 255) for at in range(40)]
    assert ("crop" in measures(night_sky), "crop" in measures(lamp)) == (False, False)


@pytest.mark.parametrize(
    ("frames", "share"),
    [
        (lambda: [BLACK] * 30, 1),
        (lambda: noisy([BLACK + 12] * 30, 6), 1),
        (lambda: [with_ball(BLACK, (100, 10 + 2 * at), 3, 255) for at in range(30)], 0),
        (lambda: noisy([each // 9 for each in scene(0, 30)], 2), 0),
    ],
)
def test_a_frame_is_black_only_if_it_shows_nothing(frames, share):
    assert measures(frames())["black"] == share


@pytest.mark.parametrize("rate", [10, 60])
@pytest.mark.parametrize("grain", [0, 6])
def test_a_photograph_is_frozen_under_any_grain_and_a_slow_pan_is_not_at_any_rate(rate, grain):
    photograph, pan = scene(2, 1) * 2 * rate, scene(2, 2 * rate, pan=5 / rate, ball=False)
    misty_pan = [each // 4 + 150 for each in pan]
    assert [measures(noisy(some, grain), rate)["frozen"] for some in (photograph, misty_pan)] == [1, 0]


def test_someone_who_only_breathes_is_not_frozen():
    room = with_ball(scene(2, 1, ball=False)[0], (82, 75), 9, 230)  # a light shirt
    frames = noisy([room] * 75, 2)
    for at, frame in enumerate(frames):
        rise = 0.5 + 0.5 * np.sin(2 * np.pi * at / 80)  # by one pixel
        frame[60:75, 70:95] = (1 - rise) * room[60:75, 70:95] + rise * room[61:76, 70:95]
    assert measures(frames)["frozen"] < 0.5


def test_black_and_frozen_are_shares_and_footage_of_a_low_rate_is_not_frozen():
    moving = scene(0, 50)
    found = scan(moving + moving[-1:] * 50 + [BLACK] * 50 + [each for each in moving[::5] for _ in range(5)])
    shares = [found.measure(span)[0] for span in ((0, 4), (4, 6), (6, 8))]
    assert [(round(each["frozen"], 1), each["black"]) for each in shares] == [(0.5, 0), (1, 1), (0, 0)]


def test_a_frame_that_is_held_for_long_is_frozen():
    found = scan(scene(0, 26), times=np.array([*range(25), 100]) / RATE)
    assert found.measure((0, 4))[0]["frozen"] == pytest.approx(0.75, abs=0.02)


def test_noisy_copies_are_grouped_and_one_place_at_other_times_is_not():
    random = np.random.default_rng(0)
    place = random.integers(60, 200, (GRID, GRID))
    stretches = place + random.normal(0, 2, (200, PARTS, GRID, GRID))
    copies = stretches[:50] + random.normal(1, 0.4, (50, PARTS, GRID, GRID))
    found = group_duplicates(signature(each.round().astype(np.uint8)) for each in (*stretches, *copies))
    assert (found, group_duplicates([])) == ([*range(200), *range(50)], [])
