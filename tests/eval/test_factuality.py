import json
import re

import pytest
from support.projects import pipeline

from videoprose.common import hub
from videoprose.eval import embedding_cache
from videoprose.eval.scoring import score
from videoprose.eval.settings import EvaluateSettings

pytestmark = pytest.mark.usefixtures("without_java")

ENCODER = EvaluateSettings().text_encoder
REFERENCES = {
    "kitchen": [
        "A woman is slicing an onion on a board. She fries it in a pan.",
        "A lady chops onions and cooks them.",
    ],
    "garage": ["A mechanic is changing the tyre of a car.", "A man repairs a wheel in the workshop."],
}
TRUE = {"kitchen": ["A woman cuts an onion.", "She cooks it."], "garage": ["A man is fixing a car."]}
FALSE = {"kitchen": ["A woman cuts an onion.", "She cooks a Guitar."], "garage": ["A man is fixing a giraffe."]}


@pytest.mark.slow
def test_a_false_noun_is_marked_and_costs_more_than_other_words_for_the_same_thing():
    true, false = (score(said, REFERENCES, "paragraph", text_encoder=ENCODER) for said in (TRUE, FALSE))
    assert (true.unsupported, false.unsupported["kitchen"]) == ({}, [[], ["guitar"]])
    assert "giraffe" in false.unsupported["garage"][0]
    assert all(true.per_video[video]["Factuality"] > false.per_video[video]["Factuality"] + 5 for video in REFERENCES)
    assert score(TRUE, REFERENCES, "paragraph").scores.items() < true.scores.items()


@pytest.mark.slow
def test_a_videos_score_depends_on_no_other_and_silence_earns_nothing():
    both = score(FALSE, REFERENCES, "paragraph", text_encoder=ENCODER)
    for garage in ([], ["It is."], ["giraffe " * 2000]):
        found = score(FALSE | {"garage": garage}, REFERENCES, "paragraph", text_encoder=ENCODER)
        assert found.per_video["kitchen"]["Factuality"] == pytest.approx(
            both.per_video["kitchen"]["Factuality"], abs=1e-3
        )
        assert found.per_video["garage"].get("Factuality", 0) < 50


@pytest.mark.slow
def test_a_second_evaluation_embeds_no_reference_and_gives_the_same_scores(tmp_path, monkeypatch):
    monkeypatch.setattr(embedding_cache, "cache_folder", lambda: tmp_path)
    first = score(FALSE, REFERENCES, "paragraph", text_encoder=ENCODER)
    embed_references = "videoprose.eval.factuality.FactualityScorer._embed_references"
    monkeypatch.setattr(embed_references, lambda *_: pytest.fail("The references were embedded again."))
    assert score(FALSE, REFERENCES, "paragraph", text_encoder=ENCODER) == first


@pytest.mark.slow
def test_evaluate_and_compare_give_it(tmp_path):
    for name, content in (("references", REFERENCES), ("true", TRUE), ("false", FALSE)):
        said = content if name == "references" else {video: " ".join(each) for video, each in content.items()}
        (tmp_path / f"{name}.json").write_text(json.dumps(said))
    flags = ("--references=references.json", "--json")
    assert (
        50
        < json.loads(pipeline("evaluate", "true.json", *flags, cwd=tmp_path).out)["per_video"]["garage"]["Factuality"]
        <= 100
    )
    compared = json.loads(pipeline("compare", "true.json", "false.json", *flags, cwd=tmp_path).out)
    assert compared["metrics"]["Factuality"]["interval"][1] < 0


@pytest.mark.slow
def test_the_report_marks_the_models_unsupported_words_until_they_are_corrected(finished):
    table = finished / "captions.csv"
    table.write_text(re.sub(r"v09,test,.*", "v09,test,Two dogs play in the snow.", table.read_text()))
    assert finished.pipeline("run", f"--set=evaluate.text_encoder={ENCODER}").status == 0

    def cards():
        page = (finished / "artifacts/06_evaluate/report.html").read_text()
        return dict(re.findall(r'<article data-id="(\w+)"(.*?)</article>', page, re.S))

    assert ("<u>wall</u>" in cards()["v09"], "<u>" in cards()["v10"], "Factuality" in cards()["v10"]) == (
        True,
        False,
        True,
    )
    captions = finished / "artifacts/05_captions/captions.csv"
    captions.write_text(captions.read_text().replace("red wall", "white dog"))
    assert finished.pipeline("run").status == 0
    assert ("white dog" in cards()["v09"], "<u>" in cards()["v09"]) == (True, False)


def test_with_no_model_to_be_had_the_other_scores_stand(monkeypatch):
    def unreachable(*_):
        raise OSError("no route")

    monkeypatch.setattr(hub, "cached_folder", lambda *_: None)
    monkeypatch.setattr(hub, "_download", unreachable)
    result = score(TRUE, REFERENCES, "paragraph", text_encoder=ENCODER)
    assert result.scores == score(TRUE, REFERENCES, "paragraph").scores | {"Factuality": None}
    assert "evaluate.text_encoder=FOLDER" in result.unavailable["Factuality"]


def test_another_language_gets_no_score_from_an_english_model():
    references = {"a": ["Человек режет лук."], "b": ["Собака бежит."]}
    assert "English" in score(references, references, "paragraph", text_encoder=ENCODER).unavailable["Factuality"]
