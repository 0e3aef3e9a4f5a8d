import re
from pathlib import Path

import pytest
from support.projects import pipeline

from videoprose.extract.backbones import FAMILIES
from videoprose.pipeline.presets import PRESETS
from videoprose.pipeline.settings.layers import build_config, parse_assignments, read_config_file
from videoprose.pipeline.settings.tree import FIELDS, Config


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "train.lerning_rate=1"], "Did you mean train.learning_rate?"),
        (["--set", "train.lr=1"], "Did you mean train.learning_rate?"),
        (["--set", "epochs=1"], "Did you mean train.epochs?"),
        (["--set", "train.epochs=many"], "train.epochs is 'many', but it should be a valid integer"),
        (["--set", "train.learning_rate=nan"], "finite"),
        (["--set", "sfg.heads=7"], "must be a multiple of heads"),
        (["--set", "train=3"], "train is a group"),
        (["--set", "train.epochs"], "expected KEY=VALUE"),
        (["--model", "sgf"], "'sfg', 'sgn', 'served' or 'vlm'"),
        (["--config", "absent.yaml"], "absent.yaml"),
        (["--from", "train", "--to", "features"], "comes after"),
        (["--only", "train", "--to", "train"], "--only"),
    ],
)
def test_wrong_settings_are_refused_before_any_work(arguments, message, tmp_path):
    result = pipeline("run", *arguments, cwd=tmp_path)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  epoch: 3\n", r"line 2: there is no setting train.epoch. Did you mean train.epochs\?"),
        ("trian:\n  epochs: 3\n", r"line 1: there is no setting trian. Did you mean train\?"),
        ("train:\n\tepochs: 3\n", "line 2: not valid YAML.*tabs"),
        ("train:\n  epochs: 3\ntrain.epochs: 4\n", "line 3: train.epochs is set twice"),
        ("model:sgn\n", "a space after the colon"),
        ("features: [a.h5]\n", "imported_features"),
        ("train:\n  learning_rate: 0,001\n", "'0,001'"),
    ],
)
def test_mistakes_in_the_file(text, message, tmp_path):
    (tmp_path / "pipeline.yaml").write_text(text)
    result = pipeline("status", cwd=tmp_path)
    assert result.status == 2
    assert re.search(message, result.err)


def test_a_file_as_people_type_it_with_paths_relative_to_itself(tmp_path):
    text = "---\nModel: SGN\nout: 007\nannotations: données.csv\nsfg:\n\nfeatures:\n    motion: None\n"
    text += "Train:\n  Learning Rate: 1e-4  # slow\n  batch-size: '8'\ndraw_splits: no\n"
    (tmp_path / "a.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    config = build_config(read_config_file(tmp_path / "a.yaml"))
    assert (config.model, config.features.motion, config.draw_splits) == ("sgn", None, False)
    assert (config.train.learning_rate, config.train.batch_size) == (1e-4, 8)
    assert (config.out, config.annotations) == (tmp_path / "007", (tmp_path / "données.csv",))


def test_each_model_has_its_own_defaults_which_any_setting_beats():
    assert build_config({"model": "sgn"}).evaluate.protocol == "coco"
    assert (
        build_config(parse_assignments(["evaluate.protocol=paragraph"]), {"model": "sgn"}).evaluate.protocol
        == "paragraph"
    )


def test_init_explains_every_setting_and_shows_its_true_default(tmp_path, monkeypatch):
    assert pipeline("init", cwd=tmp_path).status == 0
    assert pipeline("init", cwd=tmp_path).status == 2
    monkeypatch.chdir(tmp_path)
    path = Path("pipeline.yaml")
    assert read_config_file(path) == {}
    path.write_text(re.sub(r"(?m)^( *)# (\w+: )", r"\1\2", path.read_text()))
    assert read_config_file(path).keys() == FIELDS.keys()
    assert build_config(read_config_file(path)) == Config()
    assert all(field.description for field in FIELDS.values())


@pytest.mark.parametrize(
    ("preset", "model", "batch_size"),
    [("activitynet", "sfg", 32), ("msrvtt", "sgn", 50), ("msvd", "sgn", 200), ("youcook2", "sfg", 32)],
)
def test_a_preset_and_its_paper_variant_can_be_written_out_and_read_back(preset, model, batch_size, tmp_path):
    configs = []
    for name in (preset, f"{preset}-paper"):
        assert name in PRESETS
        folder = tmp_path / name
        folder.mkdir()
        assert pipeline("init", "--preset", name, cwd=folder).status == 0
        config = build_config(read_config_file(folder / "pipeline.yaml"))
        configs.append(config)
        assert (config.model, config.train.batch_size, config.draw_splits) == (model, batch_size, False)
    usual, paper = configs
    assert (usual.sfg.anchor_start, usual.sgn.phrase_attention) == ("frames", "likeness")
    assert (usual.captions.search, paper.captions.search) == ("consensus", "beam")
    assert all(
        any(family.answers_to(each.backbone) for family in FAMILIES[each.stream]) for each in config.features.recipes()
    )
