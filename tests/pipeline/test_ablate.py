import csv
import json

import pytest

from videoprose.pipeline.ablation.plan import AblationRun, read_table
from videoprose.pipeline.ablation.tables import Gain, RunScores, write_tables
from videoprose.pipeline.presets import PRESETS, TABLES
from videoprose.pipeline.presets.reading import read_preset
from videoprose.pipeline.settings.layers import build_config

TABLE = "settings: {captions.search: beam, train.epochs: 1}\nrows:\n  plain: {sfg.anchors: 0}\n"


@pytest.mark.usefixtures("without_java")
def test_rows_and_seeds_share_features_and_only_new_ones_train(finished):
    features, weights = finished.feature_files(), finished.weights()
    (finished / "mine.yaml").write_text(TABLE)
    first = finished.pipeline("ablate", "mine.yaml", "--seeds=2", "--executor=local")
    (finished / "mine.yaml").write_text(TABLE + "  grouped:\n  'short: by decoding': {captions.max_words: 2}\n")
    second = finished.pipeline("ablate", "mine.yaml", "--seeds=2", "--executor=local")
    assert [each.err.count("epoch 1:") for each in (first, second)] == [2, 2], second.err
    assert [line.split(" | ")[0] for line in second.out.splitlines()[2:]] == [
        "| plain",
        "| grouped",
        "| short: by decoding",
    ]
    assert (finished / "artifacts/ablations/mine.md").read_text() == second.out
    assert (finished.feature_files(), finished.weights()) == (features, weights)
    assert finished.weights("artifacts/named/mine-plain-seed0") != finished.weights("artifacts/named/mine-plain-seed1")

    with (finished / "artifacts/ablations/mine.csv").open(encoding="utf-8-sig") as file:
        short = list(csv.DictReader(file))[2]
    compared = (finished.pipeline("compare", f"mine-plain-seed{n}", f"mine-short-seed{n}", "--json") for n in (0, 1))
    gains = [json.loads(each.out)["metrics"]["CIDEr"]["difference"] for each in compared]
    assert float(short["CIDEr gain"]) == pytest.approx(sum(gains) / 2, abs=1e-3)
    assert float(short["CIDEr gain"]) < 0


@pytest.mark.usefixtures("without_java")
def test_a_row_keeps_the_folders_splits_and_is_the_same_run_by_its_name(finished):
    (finished / "test.txt").write_text("v00\nv01\n")
    assert finished.pipeline("run", "--splits=test.txt", "--to=raw_videos").status == 0
    (finished / "mine.yaml").write_text(TABLE + "  other:\n")
    assert finished.pipeline("ablate", "mine.yaml", "--seeds=1", "--row=plain").status == 0
    assert list(finished.captions("artifacts/named/mine-plain-seed0")) == ["v00", "v01"]
    assert "Nothing had changed" in finished.pipeline("run", "--name=mine-plain-seed0").err
    assert [path.name for path in finished.root.glob("artifacts/ablations/*.md")] == ["mine-plain.md"]


@pytest.mark.slow
def test_on_ray_rows_train_side_by_side_to_the_same_models(finished):
    (finished / "mine.yaml").write_text(TABLE + "  grouped:\n")
    with finished.running("ablate", "mine.yaml", "--seeds=1", "--executor=ray") as process:
        assert process.wait() == 0, (finished / "stderr.txt").read_text()
    assert "epoch 1:" not in (finished / "stderr.txt").read_text()  # which only this process would print
    assert (finished / "stdout.txt").read_text().splitlines()[-1].startswith("| grouped |")


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("plain: {sfg.anchors: 0}", [], "Write `rows:`"),
        ("rows:\n  a:\n  b: {sfg.anchor: 0}", [], "line 3: there is no setting sfg.anchor. Did you mean sfg.anchors"),
        ("rows:\n  a:\n  b: {sfg.anchors: -1}", [], "In the row 'b' of mine, sfg.anchors is '-1'"),
        ("rows:\n  a:\nrows:\n  b:", [], "has rows, rows."),
        ("rows:\n  a:\n  b: {sgn.suppress: false}", [], "sgn.suppress would have no effect"),
        ("rows:\n  'a: one':\n  'A: two':", [], "needs a unique name"),
        ("rows:\n  a: {out: elsewhere}", [], "must be the same for all rows"),
        ("rows:\n  a:", ["--row=b"], "has no row 'b'. Its rows are:\n  a"),
        ("setting: {train.epochs: 1}\nrows:\n  a:", [], "has the unknown key 'setting'."),
        ("rows:\n  1: base: {sfg.anchors: 0}", [], "put quotes around text that contains a colon"),
        ("rows:\n  a:", ["--seeds=0"], "at least 1"),
    ],
)
def test_a_wrong_table_is_refused_before_any_work(text, flags, message, fresh):
    (fresh / "mine.yaml").write_text(text)
    result = fresh.pipeline("ablate", "mine.yaml", *flags)
    assert (result.status, message in result.err, (fresh / "artifacts").exists()) == (2, True, False), result.err


@pytest.mark.parametrize("preset", PRESETS)
def test_the_papers_tables_fit_their_presets_and_no_two_rows_are_one(preset):
    settings = read_preset(preset)
    assert settings["model"] in TABLES
    table = read_table(settings["model"])
    configs = list(map(build_config, table.trials(settings, {}, {}, seeds=1).values()))
    distinct = {config.model_dump_json(exclude={"name"}) for config in configs}
    already_set = [row for row in table.rows.values() if row and row.items() <= (settings | table.shared).items()]
    assert len(configs) - len(distinct) == len(already_set)


def scored(*ciders, protocol="paragraph"):
    per_video = {f"v{number}": {"CIDEr": cider} for number, cider in enumerate(ciders)}
    scores = dict.fromkeys(["BLEU-4", "METEOR", "ROUGE-L", "R@4"]) | {"CIDEr": sum(ciders) / len(ciders)}
    epochs = [{"epoch": epoch, "validation_cider": cider, "kept_epoch": epoch} for epoch, cider in ((1, 9), (2, 8))]
    return RunScores({"protocol": protocol, "scores": scores, "per_video": per_video}, epochs)


def test_the_figures_are_right_and_a_rows_name_stays_text(tmp_path):
    name = r"=1+1 | <b> 50% \input{x}"
    results = {
        AblationRun("base", 0): scored(0, 100),
        AblationRun("base", 1): scored(10, 110),
        AblationRun(name, 0): scored(1, 101),
        AblationRun(name, 1): scored(7, 107),
        **{AblationRun("other protocol", seed): scored(1, 2, protocol="coco") for seed in (0, 1)},
    }
    assert write_tables(results, tmp_path / "v1.2").splitlines() == [
        "| Row | Validation CIDEr | CIDEr | CIDEr gain |",
        "| --- | --- | --- | --- |",
        "| base | 8.0 ± 0.0 | 55.0 ± 7.1 |  |",
        r"| =1+1 \| \<b\> 50% \\input{x} | 8.0 ± 0.0 | 54.0 ± 4.2 | -1.0 (-1.0 to -1.0) |",
        "| other protocol | 8.0 ± 0.0 | 1.5 ± 0.0 |  |",
    ]
    assert r"=1+1 $|$ $<$b$>$ 50\% \textbackslash{}input\{x\} & 8.0 $\pm$ 0.0" in (tmp_path / "v1.2.tex").read_text()
    with (tmp_path / "v1.2.csv").open(encoding="utf-8-sig") as file:
        row = list(csv.DictReader(file))[1]
    assert (row["row"], row["CIDEr gain low"], row["seeds"]) == (f"'{name}", "-1.0", "2")


def test_a_gain_that_rounds_to_zero_has_no_minus_sign():
    assert str(Gain(-0.01, -0.12, -0.001)) == "+0.0 (-0.1 to +0.0)"
