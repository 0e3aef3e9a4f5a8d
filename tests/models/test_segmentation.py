from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from support.scenes import BLACK, RATE, WHITE, WIDTH, backdrop, scene, with_visitor

from videoprose.models.frame_statistics import FrameStatistics
from videoprose.models.scenes import penalised_edges
from videoprose.models.segmentation import Segmenter


def segmenter_of(frames):
    """A row's features are its mean colour's departure from grey."""
    frames = np.array(frames)
    signals = FrameStatistics.of(frames.mean(3).astype(np.uint8), 1 / RATE)
    colours = frames[RATE // 2 :: RATE].mean((1, 2))
    return Segmenter(
        FrameStatistics.from_bytes(signals.to_bytes()),
        1 / RATE,
        colours - colours.mean(1, keepdims=True),
        np.arange(len(colours)) + 0.5,
    )


def seconds(frames):
    return [(start / RATE, end / RATE) for start, end in segmenter_of(frames).segments(penalty=1.5)]


@given(st.integers(0, 999), st.integers(1, 8), st.integers(1, 8))
def test_the_linear_cutter_finds_the_best_of_all_cuts(seed, count, longest):
    rows = np.random.default_rng(seed).normal(size=(count, 3))
    directions = rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def merit(edges):
        if max(np.diff(edges)) > longest:
            return -np.inf
        return sum(np.square(directions[a:b].sum(0)).sum() / (b - a) - 0.7 for a, b in pairwise(edges))

    every = ([0, *inner, count] for size in range(count) for inner in combinations(range(1, count), size))
    assert merit(penalised_edges(rows, 0.7, longest)) == pytest.approx(max(map(merit, every)), abs=1e-4)


def test_scenes_are_cut_to_the_frame_and_one_that_recurs_is_kept():
    frames = scene(1, 8.4) + scene(2, 11.2) + scene(1, 9)
    assert seconds(frames) == [(0, 8.4), (8.4, 19.6), (19.6, 28.6)]


def test_blank_stretches_get_no_segment():
    assert seconds([BLACK] * 50) == []
    assert seconds([BLACK] * 15 + scene(1, 8) + [BLACK] * 30 + scene(1, 5)) == [(3, 11), (17, 22)]


def test_no_flashed_or_fading_frame_is_shown():
    frames = [(backdrop(1) * share).astype(np.uint8) for share in np.linspace(0, 1, 6)[:-1]] + scene(1, 8)
    frames[15], frames[35] = WHITE, frames[35] // 4 + 190
    segmenter = segmenter_of(frames)
    (span,) = segmenter.segments(penalty=1.5)
    assert not {frame for count in range(1, 30) for frame in segmenter.frames(span, count)} & {0, 1, 2, 3, 4, 15, 35}


@pytest.mark.parametrize("nuisance", ["none", "noise", "exposure", "leaves"])
def test_a_still_camera_gets_its_visits_and_nothing_between(nuisance):
    room, rng = backdrop(3), np.random.default_rng(0)
    passing = [with_visitor(room, place) for place in np.linspace(0, 1, 2 * RATE)]
    waiting = [with_visitor(room, 0.5 + 0.012 * (number // 2 % 2)) for number in range(10 * RATE)]
    visit = passing[:RATE] + waiting + passing[RATE:]
    frames = np.array([room] * 8 * RATE + passing + [room] * 9 * RATE + visit + [room] * 6 * RATE, float)
    if nuisance == "noise":
        frames += rng.normal(0, 3, frames.shape)
    if nuisance == "exposure":
        frames *= (1 + 0.2 * np.sin(np.arange(len(frames)) / 3))[:, None, None, None]
    if nuisance == "leaves":
        frames[:, :12, :30] += rng.uniform(-40, 40, (len(frames), 12, 30, 1))
    np.testing.assert_allclose(seconds(frames.clip(0, 255).astype(np.uint8)), [(8, 10), (19, 31)], atol=0.61)


def test_one_picture_is_one_segment_however_long_and_action_is_told_every_minute():
    assert seconds([backdrop(1)] * 200 * RATE) == [(0, 200)]
    assert all(end - start <= 61 for start, end in seconds(scene(1, 200)))


def test_a_cap_merges_neighbours_and_keeps_the_whole():
    segmenter = segmenter_of(scene(1, 8) + scene(2, 8) + scene(1, 8) + scene(2, 8))
    merged = segmenter.merged(segmenter.segments(penalty=1.5), 2)
    assert (len(merged), merged[0][0], merged[0][1], merged[1][1]) == (2, 0, merged[1][0], 32 * RATE)


def written_on(picture, text, place, colour):
    image = Image.fromarray(picture.astype(np.uint8))
    ImageDraw.Draw(image).text(place, text, (colour,) * 3)
    return np.array(image)


def at_night(frames, rng, light=0.2, noise=2):
    return (frames.mean(3, keepdims=True) * light + rng.normal(0, noise, (*frames.shape[:3], 1))).repeat(3, 3)


def with_clock(frames, _):
    return [written_on(each.clip(0, 255), f"12:{at // RATE:02d}", (2, 0), 255) for at, each in enumerate(frames)]


def relit(frames, light):
    frames[22 * RATE :] = light(frames[22 * RATE :])
    return frames


LAMP = np.linspace(0.3, 1.2, WIDTH)[:, None]
CAMERAS = {
    "night": at_night,
    "a noisier night": lambda frames, rng: at_night(frames, rng, 0.3, 5),
    "clock": with_clock,
    "night and clock": lambda frames, rng: with_clock(at_night(frames, rng), rng),
    "lamp": lambda frames, _: relit(frames, lambda later: later * LAMP),
    "infrared": lambda frames, _: relit(frames, lambda later: (255 - later) * LAMP),
}


@pytest.mark.parametrize("camera", CAMERAS)
def test_noise_a_clock_and_a_change_of_light_are_no_events_and_hide_none(camera):
    room = backdrop(3)
    passing = [with_visitor(room, place) for place in np.linspace(0, 1, 4 * RATE)]
    frames = np.array([room] * 8 * RATE + passing + [room] * 20 * RATE + passing + [room] * 8 * RATE, float)
    frames = np.clip(CAMERAS[camera](frames, np.random.default_rng(0)), 0, 255).astype(np.uint8)
    np.testing.assert_allclose(seconds(frames), [(8, 12), (32, 36)], atol=0.61)


def test_at_night_someone_who_waits_without_stirring_makes_one_visit():
    room = backdrop(3)
    passing = [with_visitor(room, place) for place in np.linspace(0, 1, 4 * RATE)]
    visit = passing[:10] + passing[10:11] * 9 * RATE + passing[10:]
    frames = at_night(np.array([room] * 8 * RATE + visit + [room] * 8 * RATE), np.random.default_rng(0))
    np.testing.assert_allclose(seconds(frames.clip(0, 255).astype(np.uint8)), [(8, 21)], atol=0.61)


@pytest.mark.parametrize(("paper", "ink", "fade"), [(255, 0, 1), (20, 230, 1), (255, 0, 4)])
def test_each_slide_is_a_segment(paper, ink, fade):
    slides = [
        written_on(np.full_like(BLACK, paper), words, (8, 20), ink) for words in ("Planting", "The soil", "Water it")
    ]
    frames = np.repeat(slides, 12 * RATE, 0)
    faded = [frames[max(0, at - fade + 1) : at + 1].mean(0).astype(np.uint8) for at in range(len(frames))]
    segmenter = Segmenter(
        FrameStatistics.of(np.array(faded)[..., 0], 1 / RATE), 1 / RATE, np.ones((36, 2)), np.arange(36) + 0.5
    )
    np.testing.assert_allclose(np.divide(segmenter.segments(1.5), RATE), [(0, 12), (12, 24), (24, 36)], atol=0.61)
