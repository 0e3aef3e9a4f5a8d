import json
import shutil
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.projects import pipeline

from videoprose.eval import java, pooled
from videoprose.eval.scoring import score
from videoprose.eval.timed import Timed, soda_c

needs_java = pytest.mark.skipif(shutil.which("java") is None, reason="Java is not installed")
EVENTS = {
    "pasta": [(0, 3, "A man boils some water."), (3, 6, "He adds pasta to it."), (6, 9, "Then the dish is served.")],
    "walk": [(0, 4, "A dog runs very fast."), (4, 9, "It jumps into the sea.")],
}


def evaluate(folder, predictions):
    results = {
        video: [{"sentence": text, "timestamp": span or None} for *span, text in events]
        for video, events in predictions.items()
    }
    references = {
        video: {"timestamps": [each[:2] for each in events], "sentences": [each[2] for each in events]}
        for video, events in EVENTS.items()
    }
    (folder / "p.json").write_text(json.dumps({"results": results}))
    (folder / "r.json").write_text(json.dumps(references))
    return pipeline("evaluate", "p.json", "--references", "r.json", "--json", cwd=folder)


@needs_java
@pytest.mark.parametrize(
    ("annotators", "known"),
    [
        ("2", {"SODA_c": 4.13, "Event-recall": 39.34, "Event-precision": 38.99}),
        ("12", {"SODA_c": 7.29, "Event-recall": 100, "Event-precision": 100}),
    ],
)
@pytest.mark.slow
@pytest.mark.usefixtures("shared_meteor")
def test_published_predictions_get_the_official_scripts_scores(real_data, annotators, known):
    references = [f"--references=anet_timed_val_{number}.json" for number in annotators]
    result = pipeline("evaluate", "anet_timed_predictions.json", *references, "--json", cwd=real_data / "scoring")
    metrics = json.loads(result.out)
    assert {name: metrics["scores"][name] for name in known} == pytest.approx(known, abs=0.05)
    assert metrics["intervals"].keys() >= known.keys()


@needs_java
@pytest.mark.slow
@pytest.mark.usefixtures("shared_meteor")
def test_a_shorter_event_counts_up_to_its_overlap_and_a_missing_video_as_nothing():
    hindi = [(0, 5, "लड़का पानी पीता है"), (5, 15, "काला घोड़ा तेज़ भागा")]
    references = {"a": [" ".join(each[2] for each in hindi)], "b": ["कील घड़ी"]}
    timed = Timed({"a": [hindi[0], (5, 11, hindi[1][2])]}, {"a": [hindi], "b": [[(0, 1, "कील घड़ी")]]})
    result = score({"a": references["a"]}, references, "paragraph", timed)
    assert result.scores["SODA_c"] == pytest.approx(100 * (1 + 0.6) / 2 / 2)
    assert list(result.by_overlap["Event-recall"].values()) == [50, 50, 25, 25]
    assert list(result.by_overlap["Event-CIDEr"].values()) == [500, 500, 250, 250]
    meteor = result.by_overlap["Event-METEOR"]
    assert meteor["0.3"] == meteor["0.5"] == 50 > meteor["0.7"] > 0
    assert "so ignore METEOR" in result.warnings[0]


@needs_java
@pytest.mark.slow
@pytest.mark.usefixtures("shared_meteor")
def test_meteor_from_pooled_counts_equals_the_programs():
    pairs = [
        ("a man rides a horse", ["a man rides a horse"]),
        ("the kids are running on a sofa", ["two children run to the couch", "a dog"]),
        ("he puts on a lot of paint", ["a man applies much paint to the wall"]),
        ("zebra", ["a cat"]),
        ("", ["a cat"]),
    ]
    with java.Meteor() as program:
        statistics = [program.statistics(*pair) for pair in pairs]
        overall, each = program.scores(statistics)
    counts = list(map(pooled.meteor_counts, statistics))
    assert [pooled.meteor(one) / 100 for one in (sum(counts), *counts)] == pytest.approx([overall, *each])


spans = st.lists(st.tuples(st.integers(0, 8), st.integers(1, 6)), max_size=4, unique_by=lambda span: span[0])


@given(spans, spans.filter(bool))
def test_soda_finds_the_best_of_all_matchings_that_keep_the_order(ours, theirs):
    def iou(*pair):
        first, second = (set(range(start, start + length)) for start, length in pair)
        return len(first & second) / len(first | second)

    best = max(
        sum(map(iou, some, others))
        for size in range(5)
        for some in combinations(sorted(ours), size)
        for others in combinations(sorted(theirs), size)
    )
    one_word_matched = np.array([1, 1, 0, 0, 1, 1, *[0] * 15, 1, 1], float)
    events = ([(start, start + length, "word") for start, length in side] for side in (ours, theirs))
    assert soda_c(*events, lambda *_: one_word_matched) == pytest.approx(200 * best / (len(ours) + len(theirs)))


def test_sentences_out_of_order_keep_it_with_a_warning_and_their_times_still_match(tmp_path, without_java):
    ordered, backwards = (evaluate(tmp_path, {v: events[::step] for v, events in EVENTS.items()}) for step in (1, -1))
    assert ["out of time order" in each.err for each in (ordered, backwards)] == [False, True]
    first, second = (json.loads(each.out) for each in (ordered, backwards))
    assert first["scores"]["CIDEr"] == 1000 > second["scores"]["CIDEr"]
    assert first["scores"]["Event-recall"] == second["scores"]["Event-recall"] == 100
    assert "needs Java" in second["unavailable"]["SODA_c"]


def test_timed_scores_need_every_predictions_times(tmp_path, without_java):
    result = evaluate(tmp_path, {**EVENTS, "walk": [("A dog runs.",)]})
    assert "SODA_c" not in json.loads(result.out)["scores"]
    assert "1 prediction lacks times: 'walk'" in result.err
    assert "Fix the entry for 'walk'" in evaluate(tmp_path, {"walk": [("soon", "later", "A dog runs.")]}).err
