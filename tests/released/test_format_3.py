"""What only the third release stored: answers, shots, a catalog with every kind of correction, and datasets."""

import json
import re

import openai
import pytest
from support.chat_server import said
from support.folders import Folder
from support.projects import read_lines
from support.releases import results, unpack, worked_on

from videoprose.common.devices import Hardware
from videoprose.extract.probe import probe
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.search.index import SearchIndex

pytestmark = pytest.mark.usefixtures("without_java")

TINY_FEATURES = ("--set=features.appearance=local/vit-tiny", "--set=features.appearance_weights=weights/vit")
QUESTIONS = ("Is there a ball?", "What colour is it?")


@pytest.fixture
def released(tmp_path):
    return unpack("format_3", tmp_path)


@pytest.fixture
def served_by(released, server, monkeypatch):
    """Gives the flags that name a folder's own server. Whatever is sent there reaches the mock instead."""
    client = openai.OpenAI
    monkeypatch.setattr(openai, "OpenAI", lambda **options: client(**options | {"base_url": server.flags[-1]}))

    def flags(folder):
        (path,) = (released / folder).rglob("last_run.json")
        endpoint = json.loads(path.read_text())["endpoint"]
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint)
        return ("--out", folder, "--model", server.flags[1], "--endpoint", endpoint, "--executor", "local")

    return flags


def document(folder):
    return json.loads((folder / "captions.json").read_text())


def modified_times(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("folder", "videos"),
    [
        ("served", ["raw_videos/v08.mp4", "raw_videos/v09.mp4"]),
        ("prompted", ["raw_videos/v08.mp4", "raw_videos/v09.mp4"]),
        ("spoken", ["tracks"]),
        ("own_spans", ["footage/film.mp4"]),
    ],
)
def test_a_served_folder_is_done_and_asks_nothing_again(released, server, served_by, folder, videos):
    before = document(released / folder)
    assert {state.split()[0] for state in released.status("--out", folder).values()} == {"done"}
    assert worked_on(released.pipeline("caption", *videos, *served_by(folder))) == set()
    assert (document(released / folder), server.requests, server.probes) == (before, [], [])


def without_answers(folder):
    return {video: [each | {"answers": None} for each in sentences] for video, sentences in results(folder).items()}


def test_a_served_folder_is_asked_only_its_questions_and_drafts_again(released, server, served_by):
    before, command = without_answers(released / "asked_served"), ("caption", "footage", *served_by("asked_served"))
    assert worked_on(released.pipeline(*command)) == {"questions", "paragraphs"}
    assert without_answers(released / "asked_served") == before
    server.requests.clear()
    assert worked_on(released.pipeline(*command, "--ask", "Who is there?")) == {"questions"}
    assert all("Who is there?" in str(body) for _, body in server.requests)


def test_a_served_run_is_done(released, server, served_by):
    result = released.pipeline("run", *served_by("served_run"))
    assert ("Nothing had changed" in result.err, server.requests) == (True, [])


@pytest.mark.slow
def test_the_default_models_answers_are_made_again_but_not_its_sentences_shots_or_text(released):
    folder = released / "asked_pretrained"
    before, text = without_answers(folder), document(folder)["screen_text"]
    result = released.pipeline("caption", "footage/talk.mp4", "--out", "asked_pretrained")
    assert (worked_on(result), without_answers(folder), document(folder)["screen_text"]) == (
        {"questions"},
        before,
        text,
    )
    assert [list(sentence["answers"]) for sentence in results(folder)["talk"]] == [list(QUESTIONS)] * 2


def test_a_fine_tuning_is_done_on_any_machine(released, monkeypatch):
    monkeypatch.setattr(Hardware, "of", lambda _: Hardware("cuda", "a card", 80, True, False))
    flags = ("--config", "tuning.yaml", *TINY_FEATURES)
    assert {state.split()[0] for state in released.status(*flags).values()} == {"done"}
    assert "Nothing had changed" in released.pipeline("run", *flags).err


def test_tuned_adapters_give_the_same_captions(released):
    flags = ("--model", "tuned_run/04_train/model", "--set=pretrained.model=narrator", *TINY_FEATURES)
    result = released.pipeline("caption", "raw_videos/v08.mp4", *flags)
    assert result.status == 0, result.err
    (then,) = json.loads((released / "tuned.json").read_text())["results"]["v08"]
    (now,) = results(released / "captions")["v08"]
    assert now["sentence"] == then["sentence"]


def test_an_index_opens_with_its_pictures(released):
    result = released.pipeline("search", "neighbour", "--out", "searched")
    assert (worked_on(result), "A neighbour" in result.out.splitlines()[0]) == (set(), True)
    assert len(SearchIndex(released / "searched").pictures) == 8


@pytest.mark.parametrize("through", ["a program", "the command", "a program without the catalog"])
def test_every_kind_of_correction_is_kept(released, server, served_by, through):
    folder = Folder(released / "edited")
    if through == "the command":
        server.answer = lambda *_: said("unsure")
        assert worked_on(released.pipeline("caption", "reviewed", *served_by("edited"))) == {"questions", "paragraphs"}
    else:
        if through == "a program without the catalog":
            (folder.path / ".videoprose/catalog.sqlite").unlink()
        CaptionFolder(folder.path).write()

    # These two edits were saved, and no command of that release had read them.
    shown = (released / "edited.json").read_text()
    expected = json.loads(shown.replace("A bird flies", "A swift flies").replace("Scene 10", "The last scene 10"))
    if through == "the command":  # which asks anew whatever no person has typed
        catalog = CaptionFolder(folder.path).catalog
        typed = {each.text: dict(each.cells) for video in catalog.videos() for each in catalog.corrected(video).rows}
        assert any(cells.keys() & set(QUESTIONS) for cells in typed.values())
        for row in expected:
            row |= {name: "unsure" for name in QUESTIONS if row[name] and name not in typed[row["caption"]]}
    columns = ("video", "start", "end", "caption", "checked", "consent", "provenance note", *QUESTIONS)
    assert [[row[name] for name in columns] for row in folder.sheet().rows] == [
        [row[name] for name in columns] for row in expected
    ]
    assert [provenance.split()[0] for provenance in folder.cells("provenance", "film")] == [
        *("corrected", "corrected", "model-labelled", "checked"),
        *("corrected", "corrected", "corrected", "checked"),
    ]
    written = document(folder.path)
    assert written["speech"]["film"][0]["text"] == "Watch the white ball."
    assert written["paragraphs"]["talk"] == "A beekeeper gives a talk."
    assert [line["sentences"] for line in read_lines(folder.path / "conflicts.jsonl")] == [
        ["My own words.", "Scene 4 has a rival wording."],
        ["Words for the earlier content."],
    ]
    assert bool(server.requests) == (through == "the command")


@pytest.mark.parametrize("kind", ["files", "parquet", "webdataset"])
def test_a_dataset_is_exported_again_with_nothing_cut_and_keeps_what_its_user_changed(released, kind):
    dataset = released / f"dataset_{kind}"
    before = {path: path.stat().st_mtime_ns for path in dataset.rglob("*.mp4")}
    result = released.pipeline("export", "asked_served", "--out", dataset, "--format", kind, "--size", "64")
    assert (worked_on(result), "has 6 clips" in result.out) == ({"thumbnails"}, True)  # for the report, which is new
    assert "6 clips were cut by an earlier release" in result.err
    assert (len(before), {path: path.stat().st_mtime_ns for path in dataset.rglob("*.mp4")}) == (6, before)
    if kind == "files":
        for path in (dataset / "film_00000000-00002000.txt", released / "asked_served/captions.csv"):
            assert "edited in the dataset" in path.read_text()


def test_an_edit_to_a_released_datasets_metadata_is_taken_in(released):
    dataset = Folder(released / "dataset_files")
    dataset.edit("metadata.jsonl", "Scene 5 shows a thing.", "A ball rolls.")
    assert released.pipeline("export", "asked_served", "--out", dataset.path, "--size", "64").status == 0
    assert dataset.read("film_00004000-00006000.txt") == "A ball rolls.\n"
    (corrected,) = CaptionFolder(released / "asked_served").corrections()
    assert [each.is_reviewed for each in corrected.timed_sentences] == [True, False, True, False, False, False]


def test_a_dataset_is_described_truly_without_its_videos(released):
    (released / "footage").rename(released / "away")
    assert released.pipeline("export", "asked_served", "--out", "dataset_files", "--size", "64").status == 0
    rows = read_lines(released / "dataset_files/metadata.jsonl")
    clips = [probe(released / "dataset_files" / row["file_name"]) for row in rows]
    assert [(row["clip_width"], row["clip_height"], row["frames"], row["fps"]) for row in rows] == [
        (clip.width, clip.height, clip.frames, round(1 / clip.step, 3)) for clip in clips
    ]


@pytest.mark.parametrize(("flags", "left"), [(("--size", "64"), "5 clips"), (("--size", "48"), "")])
def test_a_clip_that_is_deleted_or_asked_for_otherwise_is_measured_and_cut_anew(released, flags, left):
    (released / "dataset_files/film_00004000-00006000.mp4").unlink()
    result = released.pipeline("export", "asked_served", "--out", "dataset_files", *flags)
    assert (worked_on(result), "has 6 clips" in result.out) == ({"measures", "clips", "thumbnails"}, True)
    assert "".join(re.findall(r"(\d clips) were cut by an earlier", result.err)) == left


def test_the_clips_of_a_search_are_not_cut_again(released):
    before = modified_times(released / "hits")
    result = released.pipeline("search", "harvest", "--by", "words", "--out", "asked_served", "--clips", "hits")
    assert (worked_on(result), modified_times(released / "hits"), len(before)) == (set(), before, 1)
