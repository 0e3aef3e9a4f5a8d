import json
import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider as ReferenceCider
from support.projects import pipeline

from videoprose.common.errors import UserError
from videoprose.eval import java
from videoprose.eval.cider import Cider
from videoprose.eval.diversity import diversity, repetition
from videoprose.eval.protocols import PROTOCOLS, letters_only, looks_english
from videoprose.eval.scoring import bootstrap_interval, score
from videoprose.eval.summary import summary

needs_java = pytest.mark.skipif(shutil.which("java") is None, reason="Java is not installed")
REFERENCES = {
    "a": ["A man rides a brown horse."],
    "b": ["Two dogs play in the snow."],
    "c": ["A girl hits the piñata."],
}


@needs_java
@pytest.mark.parametrize(
    ("protocol", "files", "counts", "known"),
    [
        (
            "coco",
            ["msvd_scn_predictions.json", "msvd_test.csv"],
            (670, 0),
            {"BLEU-4": 51.04, "METEOR": 33.13, "ROUGE-L": 70.01, "CIDEr": 77.34},
        ),
        (
            "paragraph",
            ["anet_mdvc_predictions.json", "anet_entities_val_1_para.json", "anet_entities_val_2_para.json"],
            (2460, 205),
            {"BLEU-4": 9.81, "METEOR": 15.04, "ROUGE-L": 26.16, "CIDEr": 18.45, "R@4": 14.02},
        ),
    ],
)
@pytest.mark.slow
@pytest.mark.usefixtures("shared_meteor")
def test_published_predictions_get_their_known_scores(real_data, protocol, files, counts, known):
    references = [part for name in files[1:] for part in ("--references", name)]
    result = pipeline("evaluate", files[0], *references, "--protocol", protocol, "--json", cwd=real_data / "scoring")
    metrics = json.loads(result.out)
    assert (metrics["videos"], metrics["missing"]) == counts
    assert {name: metrics["scores"][name] for name in known} == pytest.approx(known, abs=0.05)


@needs_java
@pytest.mark.slow
def test_newlines_unicode_and_a_decimal_comma_locale_under_coco(monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
    monkeypatch.setenv("LC_ALL", "C")
    references = {**REFERENCES, "a": ["A man\nrides a\r\nbrown\u2028horse."], "d": ["Ein Bär ||| 日本 🎬 tanzt hier"]}
    predictions = {**REFERENCES, "c": ["A girl hits the pin\u0303ata."], "d": []}
    result = score(predictions, references, "coco")
    assert (result.missing, result.unavailable, result.warnings) == (1, {}, [])
    for metric, perfect in (("METEOR", 100), ("ROUGE-L", 100), ("CIDEr", 1000)):
        assert [result.per_video[video][metric] for video in "abcd"] == pytest.approx([perfect] * 3 + [0])


@needs_java
def test_the_tokenizer_needs_no_writable_install_folder():
    folder = java.Path(java.ptbtokenizer.__file__).parent
    before = folder.stat().st_mtime_ns  # making a file there changes this, even if the file is deleted again
    assert java.ptb_tokenize(["A man's dog, running.", "", "Café"]) == [
        ["a", "man", "'s", "dog", "running"],
        [],
        ["café"],
    ]
    assert folder.stat().st_mtime_ns == before


def test_without_java_only_what_needs_it_is_unavailable(without_java):
    paragraph, coco = (score(REFERENCES, REFERENCES, protocol) for protocol in ("paragraph", "coco"))
    assert [name for name, value in paragraph.scores.items() if value is None] == ["METEOR"]
    assert "install Java" in summary(paragraph.to_json())
    assert (coco.scores["CIDEr"], coco.scores["R@4"]) == (None, 0)
    assert "or use the paragraph protocol" in coco.unavailable["CIDEr"]


def test_meteor_can_be_left_out_and_the_result_says_why():
    result = score(REFERENCES, REFERENCES, "paragraph", with_meteor=False)
    assert result.unavailable == {"METEOR": "evaluate.meteor is false"}


def test_a_java_that_fails_is_quoted(tmp_path, monkeypatch):
    (tmp_path / "java").write_text("#!/bin/sh\necho Unable to locate a runtime >&2; exit 1")
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Unable to locate a runtime" in score(REFERENCES, REFERENCES, "paragraph").unavailable["METEOR"]


def test_missing_and_empty_predictions_score_as_empty_and_stay_out_of_r4(without_java):
    result = score({"a": ["a b c d a b c d"], "b": [" "]}, REFERENCES, "paragraph")
    assert (result.videos, result.missing, result.scores["R@4"]) == (3, 2, 20)
    assert result.per_video["b"]["CIDEr"] == result.per_video["c"]["CIDEr"] == 0
    assert score({}, REFERENCES, "paragraph").scores["CIDEr"] == 0


def test_a_single_video_has_no_cider_and_says_why(without_java):
    result = score(REFERENCES, {"a": REFERENCES["a"]}, "paragraph")
    assert (result.scores["CIDEr"], result.scores["ROUGE-L"]) == (None, 100)
    assert "at least two videos" in result.unavailable["CIDEr"]


def test_letters_of_any_script_count_and_nothing_else_does(without_java):
    references = {"a": ["Кот спит на старом диване"], "b": ["a dog's 2nd-best trick"]}
    result = score({"a": ["кот\nспит, на СТАРОМ диване!"], "b": ["A dog s nd best trick"]}, references, "paragraph")
    assert result.scores["CIDEr"] == pytest.approx(1000)
    with pytest.raises(UserError, match="no reference with a word"):
        score({}, {"a": ["123"]}, "paragraph")


def test_repetition_and_diversity_count_inside_sentences():
    texts = ["A man is running. A man is running fast.", "Running a man is"]
    assert repetition(texts) == pytest.approx(1 / 4)
    assert repetition(["Too short."]) == 0
    assert (diversity(texts, 1), diversity(texts, 2)) == pytest.approx((5 / 13, 5 / 13))


def test_the_bootstrap_interval_is_about_two_standard_errors_each_way():
    values = np.random.default_rng(1).normal(50, 20, 400)
    assert bootstrap_interval(values) == pytest.approx([values.mean() - 1.96, values.mean() + 1.96], abs=0.25)


words = st.lists(st.sampled_from("abcdef"), min_size=1, max_size=14)


@given(st.lists(st.tuples(words | st.just([]), st.lists(words, min_size=1, max_size=3)), min_size=2, max_size=5))
def test_our_cider_equals_pycocoevalcap(videos):
    ours = Cider([references for _, references in videos])
    _, expected = ReferenceCider().compute_score(
        {number: [" ".join(each) for each in references] for number, (_, references) in enumerate(videos)},
        {number: [" ".join(prediction)] for number, (prediction, _) in enumerate(videos)},
    )
    scores = [ours.score(number, prediction) for number, (prediction, _) in enumerate(videos)]
    assert scores == pytest.approx(100 * expected)


def test_where_all_videos_are_alike_each_interval_closes_on_its_score(without_java):
    references = {
        name: ["a man walks a small dog in the park", "a man and his dog go out for a long walk"] for name in "abc"
    }
    result = score(dict.fromkeys(references, ("a man walks a dog in the",)), references, "paragraph")
    assert 0 < result.scores["BLEU-4"] < 100
    for metric in ("BLEU-4", "ROUGE-L", "Div-1"):
        assert result.intervals[metric] == pytest.approx([result.scores[metric]] * 2, abs=1e-3)


HINDI = {"a": ["लड़का पानी पीता है"], "b": ["काला घोड़ा तेज़ भागा"]}
OTHER_VOWELS = {"a": ["लड़की पान पोती हो"], "b": ["कील घड़ी तज़ भोगी"]}


def test_words_that_differ_only_in_their_vowel_marks_are_other_words(without_java):
    result = score(OTHER_VOWELS, HINDI, "paragraph")
    assert result.protocol == "paragraph"
    assert [result.scores[metric] for metric in ("BLEU-1", "BLEU-4", "ROUGE-L", "CIDEr")] == [0] * 4


def test_unspaced_scripts_are_split_by_character_and_the_protocol_says_so(without_java):
    references = {"a": ["一个男人在厨房里切洋葱。"], "b": ["แมวนั่งอยู่บนโต๊ะ"]}
    result = score({**references, "a": ["一个女人在厨房里切洋葱"]}, references, "paragraph")
    assert result.protocol == "paragraph+characters"
    assert result.per_video["a"]["BLEU-1"] == pytest.approx(100 * 10 / 11, abs=1e-3)
    assert letters_only("นั่ง iPhoneのケース") == ["นั่", "ง", "iphone", "の", "ケ", "ー", "ス"]


def test_a_stray_reference_in_another_script_leaves_an_english_corpus_alone(without_java):
    references = {**{str(number): ["a dog runs"] for number in range(100)}, "stray": ["a sign says 日本"]}
    result = score({"stray": ["a sign says 日"]}, references, "paragraph")
    assert (result.protocol, result.per_video["stray"]["ROUGE-L"]) == ("paragraph", 75)


@given(st.text(st.characters(max_codepoint=0x12F) | st.sampled_from("’—…²½🎬")))
def test_english_has_the_words_that_it_always_had(text):
    assert letters_only(text) == re.findall(r"[^\W\d_]+", text.lower())


@needs_java
@pytest.mark.slow
@pytest.mark.usefixtures("shared_meteor")
def test_coco_keeps_marks_too():
    texts = ["लड़का पानी पीता है।", "ගෙදර යනවා, isn't it?"]
    assert PROTOCOLS["coco"](texts) == [letters_only(texts[0]), ["ගෙදර", "යනවා", "is", "n't", "it"]]


def test_english_is_told_from_other_languages():
    assert looks_english(["chop onions"])
    assert looks_english(["A man is riding a horse."] * 9)
    assert not looks_english(["Un hombre monta a caballo por la playa."] * 9)
    assert not looks_english(HINDI["a"])
