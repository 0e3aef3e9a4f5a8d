import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from videoprose.models.pretrained.events import cut_events, frame_times
from videoprose.models.pretrained.prose import first_sentence, without_repeats
from videoprose.models.settings import PretrainedSettings


def scenes(lengths, rate=1):
    return np.repeat(np.eye(len(lengths)), rate * np.array(lengths), 0) + 0.1


@pytest.mark.parametrize("rate", [1, 5])
def test_events_are_cut_where_the_features_change_at_any_rate_and_a_flash_is_not_one(rate):
    rows = scenes([5, 10, 25], rate)
    rows[30 * rate] = rows[0]
    assert cut_events([rows], 40, PretrainedSettings()) == [(0, 0.125), (0.125, 0.375), (0.375, 1)]


def test_a_still_video_is_one_event():
    rows = 1 + 0.01 * np.random.default_rng(0).normal(size=(600, 8))
    assert cut_events([rows], 600, PretrainedSettings()) == [(0, 1)]


@given(st.lists(st.integers(1, 30), min_size=1, max_size=20), st.integers(1, 9), st.integers(1, 4))
def test_no_video_shows_more_frames_than_the_bound_and_each_lies_in_its_event(lengths, most, each):
    settings, duration = PretrainedSettings(max_frames=most, frames_per_event=each), sum(lengths)
    events = cut_events([scenes(lengths)], duration, settings)
    times = [frame_times(event, duration, settings) for event in events]
    assert 1 <= sum(map(len, times)) <= most
    assert all(start < time / duration < end for (start, end), some in zip(events, times, strict=True) for time in some)


@pytest.mark.parametrize(
    ("said", "kept", "rest"),
    [
        (" A dog runs.\n\nIt is brown.", "A dog runs.", "It is brown."),
        ("The image shows a man cooking", "A man cooking.", ""),
        ("In this video, we can see Mr. J. Smith at 2.5 km. He", "Mr. J. Smith at 2.5 km.", "He"),
        ('A sign says "Stop!" Cars wait.', 'A sign says "Stop!"', "Cars wait."),
        ("Cups, plates, etc. on a table,", "Cups, plates, etc. on a table.", ""),
        ("一只狗在跑。它", "一只狗在跑。", "它"),
        (" ...", "", ""),
        ("Sure! **Caption:**\n1. a man cooks\n2. He eats.", "A man cooks.", "2. He eats."),
        ("In the video game, a knight fights.", "In the video game, a knight fights.", ""),
    ],
)
def test_first_sentence(said, kept, rest):
    assert first_sentence(said) == (kept, rest)


def test_a_repeat_lengthens_its_neighbour_and_a_distant_one_is_dropped():
    said = ["A man rides a brown horse.", "A man rides a horse.", "", "A cat sleeps.", "A man rides a brown horse."]
    events = [(sentence, (number, number + 1)) for number, sentence in enumerate(said)]
    assert without_repeats(events) == [("A man rides a brown horse.", (0, 2)), ("A cat sleeps.", (3, 4))]


def test_one_new_word_makes_a_new_event():
    events = [
        ("A woman in a kitchen is slicing an onion.", (0, 1)),
        ("A woman in a kitchen is frying an onion.", (1, 2)),
    ]
    assert without_repeats(events) == events
