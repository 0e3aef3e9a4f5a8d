import json

import pytest
from support.projects import pipeline

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs.annotations import Annotation
from videoprose.pipeline.inputs.id_index import IdIndex
from videoprose.pipeline.inputs.labels import resolve_labels
from videoprose.pipeline.inputs.splits import read_splits

STATED = {"v_a": "train", "v_b": "val", "v_c": "val", "v_-d": "val"}


def settled(folder, files):
    for name, content in files.items():
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content), newline="")
    annotations = [Annotation(video, "A cat.", split) for video, split in STATED.items()]
    splits = read_splits([folder / name for name in files])
    return resolve_labels(STATED, IdIndex({video: video for video in STATED}).match, annotations, splits, False)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ae_test.txt", "v_c\nv_-d\n"),
        ("AE-Test.TXT", "\ufeff# the second half\r\n\r\nc.mp4\r\n  -d.mp4 \r\n"),
        ("test.list", ["v_c", "v_-d"]),
        ("test.csv", "Video,Seconds\nv_c,10\nv_-d,12\n"),
        ("test.csv", "video,caption\nv_c,A cat.\nv_c,A dog.\nv_-d,A cat.\n"),
        ("anet_entities_test_1_para.json", {"v_c": "A cat.", "v_-d": "A dog."}),
        (
            "anet_entities_test_1.json",
            {each: {"sentences": ["A."], "timestamps": [[0, 1]]} for each in ("v_c", "v_-d")},
        ),
        ("split_ids.json", {"testing": ["v_c", "v_-d"], "hidden_test": ["v_b"]}),
        ("test.txt", "v_c,\nv_-d\t3\n"),
        ("test.json", [{"video": "v_c"}, {"video": "v_-d"}]),
        ("train.json", [{"video": each, "split": "test"} for each in ("v_c", "v_-d")]),
        ("train.json", [{"video": each, "caption": "A cat.", "split": "test"} for each in ("v_c", "v_-d")]),
    ],
)
def test_a_list_in_any_form_gives_its_split(name, content, tmp_path):
    assert settled(tmp_path, {name: content}).splits == STATED | {"v_c": "test", "v_-d": "test"}


def test_a_list_is_the_whole_of_its_split(tmp_path):
    labels = settled(tmp_path, {"ae_val.txt": "v_b\n", "ae_test.txt": "v_c\nv_gone\n"})
    assert labels.splits == {"v_a": "train", "v_b": "val", "v_c": "test"}
    assert labels.notes == ["Left out 1 video that no split list names."]


def test_a_name_that_matches_nothing_and_a_held_out_video_that_would_be_trained_on_are_told(tmp_path):
    found = settled(tmp_path, {"train.txt": "v_a\nv_b\n", "test.txt": "v_c\nv_-d 3\n"}).mismatches
    assert [names for names in found.values() if names] == [["v_-d 3"], ["v_b"]]


def test_a_video_in_two_lists_is_held_out(tmp_path):
    assert settled(tmp_path, {"train.txt": "v_a\nv_b\n", "test.txt": "v_b\n"}).splits["v_b"] == "test"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"ids.txt": "v_a\n"}, "put one of train, val and test in the name"),
        ({"train_val.txt": "v_a\n"}, "put one of train, val and test in the name"),
        ({"train.csv": "video,fold\nv_a,train\nv_b,test\n"}, "Put video,split above the rows"),
        ({"splits.csv": "video,split\n"}, "names no videos"),
        ({"splits.json": {"train": 5}}, "needs a list of ids under each of train"),
        ({"test.txt": "vid1\nvid2\n"}, "No name in the splits file matches"),
        ({"val.txt": "v_b\n", "test.txt": "vid1\nvid2\n"}, "No name in the test list matches"),
    ],
)
def test_a_list_that_says_too_little_is_refused(files, message, tmp_path):
    with pytest.raises(UserError, match=message):
        settled(tmp_path, files)


@pytest.mark.usefixtures("without_java")
def test_half_of_a_validation_file_is_scored_without_the_other_half_counting_as_missing(tmp_path):
    references = {"v_a": "a man rides a brown horse", "v_b": "two dogs play in the snow", "v_c": "a girl hits the ball"}
    (tmp_path / "val_1.json").write_text(json.dumps(references))
    (tmp_path / "said.json").write_text(json.dumps({video: references[video] for video in ("v_a", "v_b")}))
    (tmp_path / "ae_test.txt").write_text("a\nb\n")
    command = ("evaluate", "said.json", "--references=val_1.json", "--json")
    whole, half = (json.loads(pipeline(*command, *more, cwd=tmp_path).out) for more in ([], ["--splits=ae_test.txt"]))
    assert [(each["videos"], each["missing"]) for each in (whole, half)] == [(3, 1), (2, 0)]
    (tmp_path / "said.json").write_text(json.dumps(references))
    assert json.loads(pipeline(*command, "--splits=ae_test.txt", cwd=tmp_path).out)["videos"] == 2
