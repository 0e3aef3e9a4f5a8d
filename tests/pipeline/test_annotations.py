import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from videoprose.common.errors import UserError
from videoprose.common.files import write_text
from videoprose.pipeline.inputs import documents
from videoprose.pipeline.inputs.annotations import read_annotations
from videoprose.pipeline.inputs.predictions import pair_up, read_predictions
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.writers import WRITERS, ExtraColumns


def saved(folder, name, content):
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def read(folder, name, content):
    return [annotation[:3] for annotation in read_annotations([saved(folder, name, content)])]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "val_2.json",
            {"v_-a": {"timestamps": [[9, 5], [0, 99], [6, 7]], "sentences": [" Then\nhe sits", "A man.", " Olé! "]}},
            [("v_-a", "A man. Then he sits. Olé!", "val")],
        ),
        (
            "anet_test_1_para.json",
            {"a": "One.", "b": ["Two.", "Three."]},
            [("a", "One.", "test"), ("b", "Two.", "test"), ("b", "Three.", "test")],
        ),
        (
            "youcookii_annotations_trainval.json",
            {
                "database": {
                    "a": {
                        "subset": "validation",
                        "annotations": [
                            {"segment": [5, 6], "sentence": "fry"},
                            {"segment": [1, 2], "sentence": "chop"},
                        ],
                    },
                    "b": {"subset": "testing"},
                }
            },
            [("a", "chop. fry.", "val"), ("b", None, "test")],
        ),
        (
            "train_val_videodatainfo.json",
            {
                "videos": [{"video_id": "v1", "split": "validate"}],
                "sentences": [{"video_id": "v1", "caption": "a cat"}],
            },
            [("v1", None, "val"), ("v1", "a cat", None)],
        ),
        (
            "vatex_training_v1.0.json",
            [{"videoID": "-x_01", "enCap": ["A.", "B."], "chCap": ["猫"]}],
            [("-x_01", "A.", "train"), ("-x_01", "B.", "train")],
        ),
        (
            "coco.json",
            {"images": [], "annotations": [{"id": 9, "image_id": 0, "caption": "a cat"}]},
            [("0", "a cat", None)],
        ),
        (
            "a.jsonl",
            '{"video": "a", "caption": "x"}\n\n{"Video": 7, "caption": "y", "split": "Test"}\n',
            [("a", "x", None), ("7", "y", "test")],
        ),
        (
            "wide.csv",
            "video,Caption 1,caption_2\na,x,#N/A\nb,y,z\n",
            [("a", "x", None), ("a", None, None), ("b", "y", None), ("b", "z", None)],
        ),
        ("not_msvd.csv", "video,start,end,language,caption,\na,0,5,en,x, y\n", [("a", "x, y", None)]),
        ("one_line.jsonl", '{"video": "a", "caption": "x"}', [("a", "x", None)]),
        (
            "video_corpus.csv",
            ',VideoID,Start,End,Language,Description\n0,-a,1,5,English,"two\nlines"\n1,-a,1,5,German,Nein\n2,b,2,3,English,\n',
            [("-a_1_5", "two lines", None), ("b_2_3", None, None)],
        ),
        (
            "msvd.txt",
            "# a comment, here\n\n-a_1_5 a cat, asleep\nb_2_3\ta dog\n",
            [("-a_1_5", "a cat, asleep", None), ("b_2_3", "a dog", None)],
        ),
        (
            "typed.csv",
            'Video, Caption\na.mp4, He runs, then stops\nb, "Yes, he does"\nVideo, Caption\n',
            [("a.mp4", "He runs, then stops", None), ("b", "Yes, he does", None)],
        ),
    ],
)
def test_formats_are_recognised_from_their_content(name, content, expected, tmp_path):
    assert read(tmp_path, name, content) == expected


@pytest.mark.parametrize(
    "content",
    [
        {"a": {"timestamps": [[9, 5], [0, 4.5], [1, 2]], "sentences": [" Then\nhe sits", "A man.", " "]}},
        {
            "database": {
                "a": {
                    "annotations": [
                        {"segment": [5, 9], "sentence": "Then he sits"},
                        {"segment": [0, 4.5], "sentence": "A man"},
                    ]
                }
            }
        },
        {
            "results": {
                "a": [{"sentence": "Then he sits.", "timestamp": [5, 9]}, {"sentence": "A man.", "timestamp": [0, 4.5]}]
            }
        },
    ],
)
def test_events_keep_their_times(content, tmp_path):
    (annotation,) = read_annotations([saved(tmp_path, "a.json", content)])
    assert annotation.events == ((0, 4.5, "A man."), (5, 9, "Then he sits."))
    assert annotation.caption == "A man. Then he sits."


def test_captions_count_as_model_labelled_until_a_person_has_written_every_sentence(tmp_path):
    ours, theirs = {"sentence": "A cat."}, {"sentence": "A dog.", "author": "person"}
    path = saved(tmp_path, "captions.json", {"results": {"a": [ours, theirs], "b": [theirs]}})
    assert [annotation.model_labelled for annotation in read_annotations([path])] == [True, False]


def test_several_tables_take_their_splits_from_their_names_but_a_lone_one_does_not(tmp_path):
    files = [saved(tmp_path, f"{split}.csv", f"video,caption\n{split}_video,x\n") for split in ("train", "test")]
    assert [annotation.split for annotation in read_annotations(files)] == ["train", "test"]
    assert read_annotations(files[1:])[0].split is None


@pytest.mark.parametrize(
    ("name", "splits"),
    [
        ("formats/activitynet_train.json", {"train"}),
        ("formats/train_val_videodatainfo.json", {"train", "val"}),
        ("formats/youcookii_annotations_trainval.json", {"train", "val"}),
        ("formats/msvd_descriptions.txt", set()),
        ("scoring/msvd_test.csv", set()),
        ("scoring/anet_entities_val_2_para.json", {"val"}),
        ("uca/test.json", {"test"}),
    ],
)
def test_real_files(real_data, name, splits):
    annotations = read_annotations([real_data / name])
    assert {annotation.split for annotation in annotations} - {None} == splits
    assert {each.video for each in annotations if each.caption} == {each.video for each in annotations}
    assert all(each.caption == " ".join(each.caption.split()) for each in annotations if each.caption)


ids = st.from_regex(r"[-=@]?[a-zé0-9_]{1,6}", fullmatch=True).filter(lambda name: name != "video")
captions = st.text("ab é日,;\t\"'=+\n|", max_size=12).map(lambda text: " ".join(f"{text}x".split()))
rows = st.lists(
    st.tuples(ids, captions.filter(lambda text: text[0] != "'"), st.sampled_from(["train", "val", None])), min_size=1
)


@given(rows, st.data())
def test_a_table_reads_the_same_however_a_spreadsheet_saved_it(tmp_path_factory, rows, data):
    def choose(*options):
        return data.draw(st.sampled_from(options))

    order, padding = data.draw(st.permutations(range(3))), [""] * choose(0, 2)
    header = choose(
        ["video", "caption", "split"], [" Video ", "CAPTION", "Split "], ["Video ID", "Description", "subset"]
    )
    buffer = io.StringIO()
    writer = csv.writer(
        buffer, delimiter=choose(",", ";", "\t"), lineterminator=choose("\n", "\r\n", "\r"), quoting=choose(0, 1)
    )
    writer.writerows(choose([], [["Captions, by video"], []]))
    for row in [header, *rows]:
        writer.writerow([*padding, *(row[column] for column in order), *padding])
        writer.writerows(choose([], [], [[]], [["", "", ""]]))
    assert (
        read(tmp_path_factory.mktemp("table"), "a.csv", buffer.getvalue().encode(choose("utf-8", "utf-8-sig"))) == rows
    )


KEYS = ["video", "caption", "split", "database", "videos", "sentences", "annotations", "timestamps", "enCap", "results"]
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "a cat", "train"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(KEYS),
            inner,
            max_size=3,
        )
    ),
)


@given(
    json_values.map(json.dumps) | st.text('video,caption;"\n\t{[#', max_size=40),
    st.sampled_from(["a.json", "a.csv", "a.txt"]),
)
def test_any_file_is_read_or_refused_by_name(tmp_path_factory, content, name):
    path = saved(tmp_path_factory.mktemp("any"), name, content)
    for reader in (lambda: read_annotations([path]), lambda: read_predictions(path)):
        try:
            outcome = reader()
        except UserError as error:
            outcome = name in str(error)
        assert outcome


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "video,caption\na,café\n".encode("cp1252"), r"not UTF-8 text \(line 2\)"),
        ("a.csv", "video,caption\na,x\n".encode("utf-16-le"), "not UTF-8 text"),
        ("a.csv", "a.mp4,A cat\n", "no header with the columns video and caption"),
        ("a.csv", 'video,caption\na,"never closed\nb,x\n', "line 2: a quoted cell"),
        ("a.csv", "video,caption,split\na,He runs, then stops,train\n", "line 2: there are more cells"),
        ("a.csv", "video,caption,split\n\na,x,trian\n", "line 3: the split is 'trian'"),
        ("a.csv", "video,caption\na,x\n,y\n", "line 3: a row names no video"),
        ("a.csv", "video,caption,Caption\na,x,y\n", "two columns are named caption"),
        ("a.csv", "video,caption\na," + "x " * 20_000, "line 2: .* past the limit"),
        ("a.json", '{"a": "cut sho', "line 1, column 7: not valid JSON"),
        ("a.json", '{"a": "x", "a": "y"}', "'a' twice"),
        ("a.json", {"a": {"timestamps": [[0, 1]], "sentences": ["x", "y"]}}, "looks like ActivityNet"),
        ("a.csv", "video,caption\na,He runs.,train\n", "line 2: there are more cells"),
        ("a.tsv", "a\tHe runs.\ttrain\n", "no header"),
        ("a.xlsx", "PK", "workbook"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_ambiguous_is_refused_with_its_cause(name, content, message, tmp_path):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(tmp_path, name, content)


def test_a_file_past_the_limit_is_refused_unread_and_200_000_captions_are_within_it(tmp_path):
    table = "video,caption\n" + "".join(f"video{number // 20},a man is talking\n" for number in range(200_000))
    assert len(read(tmp_path, "a.csv", table)) == 200_000
    with (tmp_path / "a.csv").open("r+b") as file:
        file.truncate(documents.MAX_BYTES + 1)
    with pytest.raises(UserError, match="larger than the limit"):
        read_annotations([tmp_path / "a.csv"])


@given(st.dictionaries(ids, captions, min_size=1))
def test_our_own_files_read_back_unchanged_and_hold_no_formula(tmp_path_factory, texts):
    folder = tmp_path_factory.mktemp("out")
    for name, render in WRITERS.items():
        write_text(
            folder / name,
            "".join(
                render(
                    [Caption(video, duration=1.0).with_sentences([text]) for video, text in texts.items()],
                    ExtraColumns(),
                )
            ),
        )
    assert [each[:4] for each in read_annotations([folder / "captions.csv"])] == [
        (*pair, None, True) for pair in texts.items()
    ]
    for name in WRITERS:
        assert {video: each.sentences for video, each in read_predictions(folder / name).items()} == {
            video: [text] for video, text in texts.items()
        }
    with (folder / "captions.csv").open(encoding="utf-8-sig", newline="") as file:
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)


def test_predictions_meet_references_however_ids_are_spelt_and_only_in_their_split(tmp_path):
    table = "video,split,caption\nv_a,test,x\nb.mp4,test,y\nb,test,z\nc,test,w\nd,train,v\nv_a,train,\n"
    predictions = saved(tmp_path, "p.json", [{"image_id": name, "caption": "p"} for name in ("a", "b", "stray")])
    _, references, _ = pair_up(predictions, [saved(tmp_path, "r.csv", table)])
    assert references == {"a": ["x"], "b": ["y", "z"], "c": ["w"]}


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ("video;caption\na;x\na;y\n", "more than one prediction for 'a'"),
        ({"q": "x"}, r"(?s)'q'.*'a'"),
        ([], "no predictions"),
    ],
)
def test_predictions_that_cannot_be_scored(predictions, message, tmp_path):
    with pytest.raises(UserError, match=message):
        pair_up(saved(tmp_path, "p", predictions), [saved(tmp_path, "r.json", {"a": "x"})])


def test_a_prediction_that_fits_two_files_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"could be for 'a.mp4', 'a.avi'"):
        pair_up(saved(tmp_path, "p.json", {"a": "x"}), [saved(tmp_path, "r.json", {"a.mp4": "x", "a.avi": "y"})])
