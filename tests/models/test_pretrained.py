from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from videoprose.eval.cider import Cider
from videoprose.models.pretrained.alignment import align, possible_events
from videoprose.models.pretrained.consensus import DocumentFrequency, agreements
from videoprose.models.pretrained.pictures import tile_frames
from videoprose.models.text.prose import (
    Choice,
    first_sentence,
    joined_events,
    main_clause,
    split_sentences,
)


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
        ('Okay, here\'s a short caption:\n\n"A dog runs."', "A dog runs.", ""),
        ("Here’s a short caption:", "", ""),
        ("Okay, let me look at the frames. A dog runs. It", "A dog runs.", "It"),
        ("Here are a few options:\n\n**Option 1 (Short):**\n> A dog runs.", "A dog runs.", ""),
        ("<think>The user wants a caption. So", "", ""),
        ("It is a dog. Yes.</think>\n<answer>A dog runs.</answer>", "A dog runs.", ""),
        ("Here is a man cooking pasta.", "Here is a man cooking pasta.", ""),
        ("Here are two dogs. They run", "Here are two dogs.", "They run"),
        ("Here is a one-sentence description. A dog runs.", "A dog runs.", ""),
        ("Here's what happens: a dog runs.", "A dog runs.", ""),
        ("Okra is sliced.", "Okra is sliced.", ""),
        ("In the video game, a knight fights.", "In the video game, a knight fights.", ""),
    ],
)
def test_first_sentence(said, kept, rest):
    assert first_sentence(said) == (kept, rest)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("A man is not wearing a helmet.", "A man is wearing a helmet."),
        ("A dog chases a cat.", "A cat chases a dog."),
        ("A cat is in the box.", "A cat is on the box."),
        ("A man takes his bag.", "A man takes her bag."),
        ("A man is running a shop.", "A man is running."),
        ("A woman in a kitchen is slicing an onion.", "A woman in a kitchen is frying an onion."),
        ("-1", "1"),
        ("A", "The"),
    ],
)
def test_only_the_same_words_are_a_repeat(first, second):
    events = [([Choice(text, 1)], (at, at + 1)) for at, text in enumerate([first, second, second.lower().rstrip(".")])]
    assert [(choice.text, stretch) for choice, stretch in joined_events(events)] == [(first, (0, 1)), (second, (1, 3))]


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("A man sings while a woman drums.", "A man sings while a woman drums."),
        ("A man is singing while a woman drums.", "A man is singing."),
        ("A man is diving, holding a camera.", "A man is diving."),
        ("A man is playing ball and he is wearing white.", "A man is playing ball."),
        ("A man and a woman are talking.", "A man and a woman are talking."),
        ("A table holds cups, plates and forks.", "A table holds cups, plates and forks."),
    ],
)
def test_main_clause(said, kept):
    assert main_clause(said)[0] == kept


def test_captions_are_split_without_capitals_but_not_at_initials():
    text = 'a man meets Dr. J. Smith at 2.5 km. he says "hi!" they leave'
    assert split_sentences(text) == ["a man meets Dr. J. Smith at 2.5 km.", 'he says "hi!"', "they leave"]


def test_a_paragraph_merges_only_touching_repeats_and_varies_its_phrases():
    horse, cat = [Choice("A man rides a horse.", 0.4)], [Choice("A cat sleeps.", 0.5)]
    camel = [Choice("A man rides a camel.", 0.4), Choice("Someone rides a camel.", 0.35)]
    kept = joined_events([(horse, (0, 1)), (horse, (1, 2)), (horse, (3, 4)), (cat, (4, 5)), (camel, (5, 6))])
    assert kept == [(horse[0], (0, 2)), (horse[0], (3, 4)), (cat[0], (4, 5)), (camel[1], (5, 6))]


def test_frames_are_tiled_in_reading_order_and_a_lone_one_fills_its_picture():
    grid, lone = tile_frames([np.full((30, 50, 3), shade, np.uint8) for shade in range(5)], 4, 64)
    assert grid[::32, ::32, 0].tolist() == [[0, 1], [2, 3]]
    assert (lone.shape, set(lone.flat)) == ((64, 64, 3), {4})


@given(st.integers(1, 5), st.integers(1, 5), st.integers(0, 99))
def test_alignment_is_the_best_of_those_that_keep_order_and_spread_out(sentences, events, seed):
    scores = np.random.default_rng(seed).normal(size=(sentences, events))
    paths = product(range(events), repeat=sentences)
    allowed = [path for path in paths if list(path) == sorted(path) and len(set(path)) == min(sentences, events)]
    assert align(scores) == list(max(allowed, key=lambda path: scores[range(sentences), path].sum()))
    for number in range(sentences):
        assert set(possible_events(number, sentences, events)) == {path[number] for path in allowed}


@given(st.lists(st.lists(st.text("abc", min_size=1, max_size=12).map(" ".join), min_size=1), min_size=2, max_size=5))
def test_agreement_is_cider_with_the_voters_as_references(segments):
    cider = Cider([[each.split() for each in sentences] for sentences in segments])
    expected = [cider.score(0, each.split()) / 1000 for each in segments[1]]
    assert agreements(segments[1], segments[0], DocumentFrequency.of(segments)) == pytest.approx(expected)
