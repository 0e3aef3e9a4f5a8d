"""Sentences' times, and what the report is told of each model."""

import json
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.toy_models import CPU, VARIANTS, VOCABULARY, WIDTHS, random_videos, toy_model

from videoprose.models.batch import Videos
from videoprose.models.decoding.explain import explain
from videoprose.models.scenes import Scenes
from videoprose.models.sfg.attention import attend, attention_weights
from videoprose.models.text.vocabulary import START, STOP

SENTENCES = ["A man runs.", "The dog jumps over a ball.", "Fast."]


@pytest.mark.parametrize(("name", "variant"), VARIANTS, ids=str)
@pytest.mark.parametrize("length", [1, 3, 4, 500])
def test_stretches_run_in_order_and_cover_the_video(name, variant, length):
    stretches, insight = explain(toy_model(name, **variant), VOCABULARY, *random_videos([length]), SENTENCES)
    assert (len(stretches), stretches[0][0], stretches[-1][1]) == (3, 0, 1)
    assert all(start < end for start, end in stretches)
    assert all(first[1] == second[0] for first, second in pairwise(stretches))
    assert json.loads(json.dumps(insight, allow_nan=False)) == insight


def test_sentences_part_where_the_features_change():
    rows = np.repeat(10 * np.eye(sum(WIDTHS), dtype=np.float32)[:3], [4, 26, 10], 0)
    assert explain(toy_model("sfg"), VOCABULARY, rows, SENTENCES)[0] == [(0, 0.1), (0.1, 0.75), (0.75, 1)]


@given(st.integers(7, 13))
def test_where_nothing_changes_attention_places_the_cut(cut):
    affinity = 0.25 * np.repeat(np.eye(2), [cut, 20 - cut], 1)
    assert Scenes(np.ones((20, 3), np.float32)).edges(2, affinity) == [0, cut, 20]


def test_the_weights_that_are_watched_are_those_that_attention_uses():
    torch.manual_seed(0)
    queries, memory, bias = torch.randn(2, 3, 4), torch.randn(2, 5, 8), torch.randn(2, 1, 3, 5)
    attention_log = attention_weights(queries, memory, 1, bias) @ memory[..., 4:]
    torch.testing.assert_close(attention_log, attend(queries, memory, 1, bias))


@torch.inference_mode()
def test_a_sentence_that_the_plan_steers_to_a_scene_gets_that_scene_s_rows():
    rows = np.repeat(10 * np.eye(sum(WIDTHS), dtype=np.float32)[:2], [8, 24], 0)
    words = torch.tensor([[START, 5, 6, STOP, 5, 7]])
    shares, insight = toy_model("sfg", anchors=8).explain(Videos.stack([rows], CPU), words, [])
    assert shares[0, :4].min() > 0.5
    assert shares[1, 12:].min() > 0.5
    assert [int(place * 8) for place in insight["kept"]] == list(range(8))  # two halvings keep one row in four
    assert [len(anchor["picks"]) for anchor in insight["anchors"]] == [2] * 8


def test_sgn_shows_each_word_s_phrases_over_the_words_before_it():
    _, insight = explain(toy_model("sgn", suppress=False), VOCABULARY, *random_videos([5]), SENTENCES[:1])
    assert [step["word"] for step in insight["steps"]] == ["a", "man", "runs"]
    for before, step in enumerate(insight["steps"]):
        assert sum(group["weight"] for group in step["groups"]) == pytest.approx(100, abs=1)
        for group in step["groups"]:
            assert (len(group["words"]), len(group["frames"])) == (before, 5)
            assert sum(group["frames"]) == pytest.approx(100, abs=3)
            assert sum(group["words"]) == pytest.approx(100 * bool(before), abs=1)
