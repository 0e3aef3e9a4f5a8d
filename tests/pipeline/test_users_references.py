"""`evaluate` reads references as `run` reads annotations."""

import json

import pytest
from support.projects import pipeline

from videoprose.pipeline.inputs.predictions import pair_up


def save(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return [folder / name for name in files]


@pytest.mark.parametrize("name", ["7", "x"])
def test_predictions_may_go_by_either_column_of_the_references(name, tmp_path):
    files = {"p.json": json.dumps({name: "A cat."}), "r.csv": "id,url,caption\n7,https://example.org/x.mp4,A dog.\n"}
    predictions, references = save(tmp_path, files)
    assert pair_up(predictions, [references])[1] == {name: ["A dog."]}


def test_equal_names_in_two_tables_are_two_videos(tmp_path):
    save(tmp_path, {"train/1.mp4": "", "test/1.mp4": ""})
    tables = {f"{split}/metadata.csv": f"file_name,text\n1.mp4,In {split}.\n" for split in ("train", "test")}
    predictions, *references = save(tmp_path, {"p.json": '{"test/1": "A cat."}', **tables})
    assert pair_up(predictions, references)[1] == {"test/1": ["In test."]}


def test_the_encoding_and_the_columns_can_be_set(tmp_path, without_java):
    (tmp_path / "p.csv").write_text("video,caption\né,Olé\n", "cp1252")
    (tmp_path / "r.csv").write_text("video,caption,text\né,No,Olé\n", "cp1252")
    command = ["evaluate", str(tmp_path / "p.csv"), "--references", str(tmp_path / "r.csv"), "--json"]
    assert "--set encoding=cp1252" in pipeline(*command).err
    command += ["--set", "encoding=cp1252"]
    usual, chosen = pipeline(*command), pipeline(*command, "--set", "columns.caption=text")
    assert "caption from 'text'" in chosen.err
    assert json.loads(usual.out) != json.loads(chosen.out)
