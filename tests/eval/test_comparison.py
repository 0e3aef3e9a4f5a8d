import numpy as np
import pytest

from videoprose.common.errors import UserError
from videoprose.eval.comparison import compare
from videoprose.eval.scoring import bootstrap_interval, score

pytestmark = pytest.mark.usefixtures("without_java")
REFERENCES = {"a": ["a man rides a brown horse"], "b": ["two dogs play in the snow"], "c": ["a girl hits the ball"]}


def metrics(cider, protocol="paragraph"):
    per_video = {str(video): {"CIDEr": value} for video, value in enumerate(cider)}
    return {"protocol": protocol, "scores": {"CIDEr": np.mean(cider)}, "per_video": per_video}


def test_pairing_finds_a_small_gain_among_videos_that_differ_widely():
    rng = np.random.default_rng(0)
    first, gains = rng.normal(100, 40, 100), rng.normal(2, 1, 100)
    found = compare(metrics(first), metrics(first + gains))["metrics"]["CIDEr"]
    assert found["interval"] == pytest.approx([gains.mean() - 0.196, gains.mean() + 0.196], abs=0.04)
    assert np.ptp(bootstrap_interval(first)) > 10


def test_each_side_gets_the_score_that_it_has_alone_and_the_videos_that_moved_are_named():
    first = score({**REFERENCES, "a": ["a man rides a bike"]}, REFERENCES, "paragraph").to_json()
    second = score({**REFERENCES, "b": ["two dogs"]}, REFERENCES, "paragraph").to_json()
    found = compare(first, second)
    assert found["metrics"].keys() == first["scores"].keys() - {"METEOR"}
    for metric, row in found["metrics"].items():
        assert (row["a"], row["b"]) == pytest.approx((first["scores"][metric], second["scores"][metric]), abs=1e-3)
        assert row["interval"][0] <= row["difference"] <= row["interval"][1]
    assert (list(found["gained"]), list(found["lost"])) == (["a"], ["b"])
    del first["counts"]  # as the first release wrote it
    assert compare(first, second)["metrics"]["BLEU-4"]["interval"] is None


def test_two_protocols_are_not_compared():
    with pytest.raises(UserError, match="can't be compared"):
        compare(metrics([1, 2]), metrics([1, 2], "coco"))
