"""Annotations as people and their tools really write them: each caption reaches its own video, whole."""

import csv
import io
import json
import logging
import zipfile

import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.workbooks import write_workbook

from videoprose.common.errors import UserError
from videoprose.common.files import write_text
from videoprose.pipeline.inputs import documents
from videoprose.pipeline.inputs.annotations import read_annotations
from videoprose.pipeline.inputs.documents import AS_USUAL, Reading
from videoprose.pipeline.inputs.id_index import IdIndex
from videoprose.pipeline.inputs.labels import resolve_labels
from videoprose.pipeline.inputs.splits import Splits, read_splits
from videoprose.pipeline.inputs.tables import table_text

ODS_CELL = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
DOG, MAN = "A dog runs.", "A man cooks."
BOILS, ADDS = "A man boils water.", "He adds pasta."
STORY = f"{BOILS} {ADDS}"


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return [folder / name for name in files]


def labels_of(paths, videos, reading=AS_USUAL, folder="videos"):
    index = IdIndex({video: f"{video}.mp4" for video in videos}, folder)
    return resolve_labels(videos, index.match, read_annotations(paths, reading), Splits(), True)


def as_csv(records):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, sorted(records[0]), quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows(
        {key: json.dumps(cell) if isinstance(cell, list | dict) else cell for key, cell in each.items()}
        for each in records
    )
    return buffer.getvalue()


@pytest.fixture
def said(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("videoprose"), "propagate", True)
    caplog.set_level(logging.INFO, "videoprose")
    return caplog


@pytest.mark.parametrize("render", [as_csv, json.dumps])
@pytest.mark.parametrize(
    ("counter", "column", "pattern"),
    [
        ("id", "video_url", "{}.mp4"),
        ("id", "asset", "{}.MP4"),
        ("id", "clip", "{}"),
        ("video_id", "file_name", "{}.mp4"),
        ("row", "Where", "C:\\Users\\ann\\{}.mp4"),
        ("id", "url", "https://example.org/my%20clips/{}.mp4?signature=a/b"),
    ],
)
def test_a_column_that_names_files_beats_a_row_number(counter, column, pattern, render, tmp_path):
    records = [{counter: n, column: pattern.format(3 - n), "caption": text} for n, text in [(1, DOG), (2, MAN)]]
    assert labels_of(save(tmp_path, {"a": render(records)}), ["1", "2"]).captions == {"2": [DOG], "1": [MAN]}


def test_coco_says_which_file_an_id_is(tmp_path):
    coco = {"images": [{"id": 1, "file_name": "2.mp4"}], "annotations": [{"id": 7, "image_id": 1, "caption": DOG}]}
    assert labels_of(save(tmp_path, {"a.json": coco}), ["1", "2"]).captions == {"2": [DOG]}


@pytest.mark.parametrize(
    ("table", "videos", "video"),
    [
        ("videoid,contentUrl,caption\n21,https://example.org/stock.mp4,", ["21"], "21"),
        ("id,url,caption\n1,https://example.org/watch?v=x,", ["1"], "1"),
        ("video_id,source,caption\nx_1_5,x.mp4,", ["x", "x_1_5"], "x_1_5"),
        ("id,path,caption\nsample_1,x.mp4,", ["x"], "x"),
    ],
)
def test_videos_that_are_named_after_either_column_are_found(table, videos, video, tmp_path):
    assert labels_of(save(tmp_path, {"a.csv": table + DOG}), videos).captions == {video: [DOG]}


def test_two_addresses_that_end_alike_do_not_share_a_video():
    names = ["https://example.org/a/x.mp4", "https://example.org/b/x.mp4", "/old/disk/c/y.mp4"]
    assert list(IdIndex({"x": "x.mp4", "c/y": "c/y.mp4", "y": "y.mp4"}).match(names).values()) == [None, None, "c/y"]


@pytest.mark.parametrize(
    "content",
    [
        f"video_id,caption,start,end\na,{ADDS},62.5,70\na,{BOILS},0,2\n",
        f"video;Start time (s);End time (s);text\na;0;2,0;{BOILS[:-1]}\na;62,5;70;{ADDS}\n",
        f"video,begin,stop,caption\na,0:00,0:02,{BOILS}\na,00:01:02.500,1:10,{ADDS}\n",
        f"video,start_ms,end_ms,caption\na,0,2000,{BOILS}\na,6.25E+04,70000,{ADDS}\n",
        f'video,timestamp,caption\na,"[0, 2]",{BOILS}\na,1:02.5 - 1:10,{ADDS}\n',
        f'video,timestamps,sentences\na,"[[0, 2], [62.5, 70]]","{[BOILS, ADDS]}"\n',
        [
            {"video": "a", "start": 0, "end": 2, "caption": BOILS},
            {"video": "a", "start": 62.5, "end": 70, "text": ADDS},
        ],
        [{"video": "a", "segment": [0, 2], "text": BOILS}, {"video": "a", "segment": [62.5, 70], "text": ADDS}],
        {"video_id": "a", "timestamps": [[0, 2], [62.5, 70]], "sentences": [BOILS, ADDS]},
    ],
    ids=lambda content: str(content)[:36],
)
def test_timed_rows_are_one_paragraph(content, tmp_path):
    (annotation,) = read_annotations(save(tmp_path, {"a": content}))
    assert (annotation.caption, annotation.events) == (STORY, ((0, 2, BOILS), (62.5, 70, ADDS)))


@pytest.mark.parametrize(
    ("table", "references"),
    [
        ("video,start,end,caption\na,0,2,One\na,0,2,Uno\na,2,4,Two\na,2,4,Dos\n", ["One. Two.", "Uno. Dos."]),
        ("video,start,end,caption 1,caption 2\na,0,2,One,Uno\na,2,4,Two,Dos\n", ["One. Two.", "Uno. Dos."]),
        ("video,start,end,annotator,caption\na,0,2,x,One\na,1,3,y,Uno\na,2,4,x,Two\n", ["One. Two.", "Uno."]),
        ("video,start,end,caption\na,,,All\na,0,2,One\na,2,4,Two\n", ["All", "One. Two."]),
        ("video,start_frame,end_frame,caption\na,100,200,Two\na,20,99,One\n", ["One. Two."]),
        ("video,start time,end time,caption\na,137,149,one\na,137,149,uno\n", ["one", "uno"]),
        ("video,start,end,caption\na,2020-01-01,2020-01-02,one\na,2021-01-01,2021-01-02,uno\n", ["one", "uno"]),
    ],
)
def test_rival_references_stay_rivals(table, references, tmp_path):
    assert [each.caption for each in read_annotations(save(tmp_path, {"a.csv": table}))] == references


def test_a_time_that_cannot_be_read_is_an_error_with_its_line(tmp_path):
    with pytest.raises(UserError, match=r"line 3: .*'soon' is not a time"):
        read_annotations(save(tmp_path, {"a.csv": "video,start,end,caption\na,0,2,x\na,soon,9,z\n"}))


@pytest.fixture
def hub_folder(tmp_path):
    tables = {"train": f"0001.mp4,{MAN}\n0002.mp4,{MAN}\n", "test": f"0001.mp4,{DOG}\n"}
    save(tmp_path / "hf", dict.fromkeys(["train/0001.mp4", "train/0002.mp4", "test/0001.mp4"], ""))
    return save(tmp_path / "hf", {f"{split}/metadata.csv": f"file_name,text\n{rows}" for split, rows in tables.items()})


@pytest.mark.parametrize(("folder", "prefix"), [("hf", ""), ("copy", ""), ("", "hf/")])
@pytest.mark.parametrize("as_folder", [False, True])
def test_the_folder_is_the_split_and_names_are_relative_to_their_table(hub_folder, as_folder, folder, prefix):
    videos = [prefix + name for name in ("train/0001", "train/0002", "test/0001")]
    labels = labels_of([hub_folder[0].parents[1]] if as_folder else hub_folder, videos, folder=folder)
    assert labels.captions == dict(zip(videos, [[MAN], [MAN], [DOG]], strict=True))
    assert [labels.splits[video] == "test" for video in videos] == [False, False, True]
    assert "drawn" not in str(labels.notes)


def test_a_lone_table_names_the_videos_beside_it(hub_folder):
    assert labels_of(hub_folder[1:], ["train/0001", "test/0001"], folder="hf").captions == {"test/0001": [DOG]}


def test_videos_in_train_and_test_folders_are_split_already(tmp_path):
    videos = [f"{split}/{number}" for split in ("train", "Validation", "test") for number in range(10)]
    labels = labels_of(save(tmp_path, {"a.json": dict.fromkeys(videos, DOG)}), videos)
    assert list(labels.splits.values()) == ["train"] * 10 + ["val"] * 10 + ["test"] * 10


SRT = (
    "1\n00:00:00,000 --> 00:00:01,000\n<i>A man</i>\nboils\n\n2\n00:00:01,000 --> 00:00:02,000\nwater.\n\n"
    f"3\n00:00:02,000 --> 00:00:04,000\n{ADDS}\n"
)
VTT = (
    "WEBVTT - a title\n\nfirst\n00:00.000 --> 00:02.000 align:left\n<v Ann>A <00:00:00.500>man <00:00:01.000>boils "
    f"wat&#101;r.\n\nNOTE to myself\n\nsecond\n00:02.000 --> 00:04.000\n{ADDS}\n"
)


@pytest.mark.parametrize(
    ("name", "text"),
    [("1.srt", SRT), ("1.en.vtt", VTT), ("1.mp4.SRT", SRT), ("1.txt", f"A man boils\nwater.\n{ADDS}\n")],
    ids=lambda value: value[:9],
)
def test_a_file_named_after_a_video_is_its_captions(name, text, tmp_path):
    labels = labels_of(save(tmp_path, {name: text}), ["1", "A"])
    assert labels.captions == {"1": [STORY]}
    assert labels.events == ({} if name == "1.txt" else {"1": [((0, 2, BOILS), (2, 4, ADDS))]})


def test_text_beside_its_video_need_not_look_like_prose(tmp_path):
    paths = save(tmp_path, {"1.txt": "2 dogs, running", "1.mp4": ""})
    assert labels_of(paths[:1], ["1", "2"]).captions == {"1": ["2 dogs, running"]}


def test_a_folder_of_such_files(tmp_path):
    save(tmp_path, {"a/1.srt": SRT, "a/1.vtt": VTT, "a/1.txt": STORY, "b/1.txt": "dog", "c.txt": "", "._x.txt": "\0"})
    labels = labels_of([tmp_path], ["a/1", "b/1", "c"])
    assert (labels.captions, list(labels.events)) == ({"a/1": [STORY], "b/1": ["dog"]}, ["a/1"])


@pytest.mark.parametrize(
    ("text", "message"),
    [(SRT.replace("00:00:04,000", "4"), "line 11: the times"), (STORY, "no cue")],
    ids=["time", "prose"],
)
def test_subtitles_that_would_be_misread_are_refused(text, message, tmp_path):
    with pytest.raises(UserError, match=f"1.srt.*{message}"):
        read_annotations(save(tmp_path, {"1.srt": text}))


@pytest.mark.parametrize(
    ("rows", "refused"),
    [
        ("b,A dog runs.,fine\na,A man cooks, then eats\n", True),
        ("b,A dog runs.,fine\na,In London, Ann eats\n", True),
        ("b,A dog runs.,fine\na,A man cooks,eats and leaves.\n", True),
        ("b,A dog runs.\na,A man cooks,eats\n", True),
        ("b,a dog runs,fine\na,a man cooks,blurry\n", False),
        ("b,A dog runs.\na,A man cooks.,blurry\n", False),
        ("b, a dog runs, fine\na, a man cooks, blurry\n", False),
        ('b,A dog runs.\na,"A man cooks", and so on\n', False),
    ],
)
def test_a_caption_that_seems_cut_at_a_comma_is_refused(rows, refused, tmp_path):
    paths = save(tmp_path, {"a.csv": f"video,caption,notes\n{rows}"})
    if refused:
        with pytest.raises(UserError, match=f"line 3: the caption seems cut.*{rows.splitlines()[1]}.*Put quotes"):
            read_annotations(paths)
    else:
        assert len(read_annotations(paths)) == 2


@pytest.mark.parametrize(
    "table",
    [
        'video,caption\na,"He runs\nb,He sits"\nc,x\n',
        'video,caption\na.mp4, "He runs\nb.mp4, x\nc.mp4, A nail of 5"\n',
        'video,caption,notes\na,x,"blurry\nb,y,\nc,z,"\n',
        'video,caption\na,"He runs\nb,"He sits, too"\n',
        'video\tcaption\na\t"He runs\nb\tHe sits\n',
    ],
)
def test_a_quote_left_open_is_an_error_even_where_a_later_one_closes_it(table, tmp_path):
    with pytest.raises(UserError, match="line 2: a quoted cell"):
        read_annotations(save(tmp_path, {"a.csv": table}))


def test_a_caption_may_still_have_several_lines(tmp_path):
    (annotation,) = read_annotations(save(tmp_path, {"a.csv": 'video,caption\na,"He runs.\nThen, he sits."\n'}))
    assert annotation.caption == "He runs. Then, he sits."


@pytest.mark.parametrize("render", [as_csv, json.dumps])
def test_one_line_says_which_columns_were_used_and_a_setting_chooses(render, tmp_path, said):
    paths = save(
        tmp_path, {"a": render([{"file": "a", "text": DOG, "description": MAN, "caption_en": STORY, "x": "b"}])}
    )
    assert read_annotations(paths)[0].caption == MAN
    (line,) = said.records
    assert "video from 'file', caption from 'description'" in line.message
    assert all(part in line.message for part in ("'text'", "'caption_en'", "columns.caption"))
    assert read_annotations(paths, Reading(columns={"caption": "Caption EN", "video": "x"}))[0][:2] == ("b", STORY)
    assert "caption from 'caption_en'" in said.records[-1].message
    with pytest.raises(UserError, match=r"columns\.caption is 'txet'"):
        read_annotations(paths, Reading(columns={"caption": "txet"}))


def test_english_is_taken_from_among_languages(tmp_path):
    assert read_annotations(save(tmp_path, {"a.csv": f"video,caption_de,caption_en\na,Hund,{DOG}\n"}))[0].caption == DOG


def test_a_workbook(tmp_path):
    sheets = {
        "Read me": [["Captions by Ann"]],
        "Train": [["Our clips"], ["Video", "Caption"], [17, 'He says "hi",\nand goes.'], ["", DOG]],
        "Test": [[], ["video", "caption"], ["=b", MAN], ["", "#N/A"]],
    }
    annotations = read_annotations([write_workbook(tmp_path / "a.xlsx", sheets, ["A3:A4"])])
    assert [each[:3] for each in annotations if each.caption] == [
        ("17", 'He says "hi", and goes.', "train"),
        ("17", DOG, "train"),
        ("=b", MAN, "test"),
    ]
    splits = write_workbook(tmp_path / "b.xlsx", {"Sheet1": [["video", "split"], [17, "dev"]]})
    assert read_splits([splits]).rows[0][:3] == ("17", None, "val")


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "MAX_BYTES", 10_000)
    with pytest.raises(UserError, match="unpacks to more"):
        read_annotations([write_workbook(tmp_path / "a.xlsx", {"a": [["video", "caption"], *[["a", DOG]] * 200]})])


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-16", "\t"), ("cp1252", ";")])
def test_the_error_names_the_encoding_setting_that_then_reads_the_file(encoding, delimiter, tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("video,caption\r\né,“Olé”\r\n".replace(",", delimiter), encoding)
    with pytest.raises(UserError, match=f"--set encoding={encoding}"):
        read_annotations([path])
    assert read_annotations([path], Reading(encoding))[0][:2] == ("é", "“Olé”")


ADDRESSES = [
    "/data/upload/3/0a1b2c3d-my_clip_1.mp4",
    "/data/local-files/?d=project/videos/sub/b%20c.mp4",
    "s3://x/d.mp4",
]
REGIONS = [{"start": 2, "end": 4, "text": [ADDS]}, {"start": 0, "end": 2, "text": [BOILS]}]


def label_studio_json():
    def annotation(*values, **more):
        results = [{"type": "textarea", "from_name": "answer", "value": value} for value in values]
        return {"result": [{"type": "choices", "from_name": "ok", "value": {"choices": ["yes"]}}, *results], **more}

    annotations = [
        [annotation({"text": [DOG]}), annotation({"text": ["Skipped."]}, was_cancelled=True)],
        [annotation({"text": [DOG, MAN]})],
        [annotation(*REGIONS)],
    ]
    return [
        {"id": n, "data": {"video_url": address, "text": "A draft."}, "annotations": annotations[n], "predictions": []}
        for n, address in enumerate(ADDRESSES)
    ]


def label_studio_rows():
    common = {"annotator": 1, "annotation_id": 1, "lead_time": 1.5, "created_at": "2024-01-01T10:00:00Z", "ok": "yes"}
    answers = [DOG, {"text": [DOG, MAN]}, REGIONS]
    return [{"id": n, "video_url": ADDRESSES[n], "answer": answers[n], **common} for n in range(3)]


@pytest.mark.parametrize(
    "export", [label_studio_json(), label_studio_rows(), as_csv(label_studio_rows())], ids=["JSON", "JSON-MIN", "CSV"]
)
def test_label_studio(export, tmp_path):
    labels = labels_of(save(tmp_path, {"export": export}), ["0", "1", "my clip (1)", "sub/b c", "d"])
    assert labels.captions == {"my clip (1)": [DOG], "sub/b c": [DOG, MAN], "d": [STORY]}
    assert labels.events == {"d": [((0, 2, BOILS), (2, 4, ADDS))]}


def turns(role, content, *texts):
    roles = ("human", "gpt") if role == "from" else ("user", "assistant")
    return [{role: roles[number % 2], content: text} for number, text in enumerate(texts)]


@pytest.mark.parametrize(
    "record",
    [
        {"id": 1, "video": "2.mp4", "conversations": turns("from", "value", "<video>\nDescribe.", DOG, "Why?", "Joy.")},
        {"id": "2", "conversations": turns("from", "value", "<video>", DOG)},
        {"videos": ["2.mp4"], "messages": turns("role", "content", "<video>Describe.", DOG)},
        {"messages": turns("role", "content", [{"type": "video", "video": "2.mp4"}], [{"type": "text", "text": DOG}])},
    ],
)
def test_conversations(record, tmp_path):
    picture = {"id": "1", "image": "1.jpg", "conversations": turns("from", "value", "<image>", MAN)}
    assert labels_of(save(tmp_path, {"a.json": [picture, record]}), ["1", "2"]).captions == {"2": [DOG]}


odd_names = st.sampled_from(["#REF!", "#N/A", "'#REF!", " a", "a", "\ta", "\u00a0a", "' a", "=a", "'a", "caf\udce9"])


@given(st.lists(odd_names, min_size=1, unique=True))
def test_any_name_survives_our_own_table(tmp_path_factory, videos):
    path = tmp_path_factory.mktemp("names") / "captions.csv"
    rows = [{"video": video, "caption": f"Clip {number}."} for number, video in enumerate(videos)]
    write_text(path, table_text(["video", "caption"], rows))
    assert labels_of([path], videos).captions == {row["video"]: [row["caption"]] for row in rows}


def test_such_names_are_found_in_a_table_that_did_not_guard_them(tmp_path):
    table = f'video,caption,provenance\n"#REF!",{DOG},model-labelled\n" a.mp4",{MAN},model-labelled\n'
    assert labels_of(save(tmp_path, {"a.csv": table}), ["#REF!", " a"]).captions == {"#REF!": [DOG], " a": [MAN]}


@pytest.mark.parametrize(
    ("name", "video", "language"),
    [
        *((f"walk.en.{flag}", "walk", "en") for flag in ("sdh", "cc", "hi", "SDH", "default.sdh")),
        ("walk.pt-BR.cc", "walk", "pt"),
        ("walk.hi", "walk", "hi"),
        ("walk.sdh", "walk", None),
        ("walk.mov.cc", "walk.mov", None),
        ("walk.mp4.en.sdh", "walk.mp4", "en"),
    ],
)
def test_a_subtitle_files_language_and_flags_are_no_part_of_its_videos_name(name, video, language, tmp_path):
    (tmp_path / f"{name}.srt").write_text("1\n00:00:01,000 --> 00:00:03,000\nSome people walk.\n")
    assert [(each.video, each.language) for each in read_annotations([tmp_path])] == [(video, language)]


def test_an_opendocument_sheet_and_styled_subtitles_are_read(tmp_path):
    cells = "".join(
        f"<table:table-row>{''.join(ODS_CELL.format(each) for each in row)}</table:table-row>"
        for row in (["video", "caption"], ["a", DOG])
    )
    spaces = " ".join(
        f'xmlns:{each}="urn:oasis:names:tc:opendocument:xmlns:{each}:1.0"' for each in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as sheet:
        sheet.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        sheet.writestr("META-INF/manifest.xml", "<manifest/>")
        body = f'<office:spreadsheet><table:table table:name="One">{cells}</table:table></office:spreadsheet>'
        sheet.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body>{body}</office:body></office:document-content>",
        )
    styled = pysubs2.SSAFile()
    styled.append(pysubs2.SSAEvent(1000, 2000, r"{\i1}A man{\i0}\Ncooks."))
    styled.save(tmp_path / "b.ass")
    assert [each[:2] for each in read_annotations([tmp_path / "a.ods", tmp_path / "b.ass"])] == [("a", DOG), ("b", MAN)]
