"""What a release stored opens whole, counts as done, and gives the captions that it gave."""

import json
import os
import re
import shutil
import sys
from contextlib import suppress
from itertools import count
from unittest import mock

import pytest
from support.folders import Folder
from support.releases import results, unpack, worked_on
from support.videos import write_video

from videoprose.common.devices import Hardware
from videoprose.extract.settings import FeatureSettings
from videoprose.extract.store import StreamStore
from videoprose.models.pretrained.model import Completion
from videoprose.pipeline import Captioner, project
from videoprose.pipeline.backends.local import LocalBackend
from videoprose.pipeline.inputs.manifest import read_manifest
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.settings.last_run import LastRun
from videoprose.pipeline.settings.layers import build_config, default_paths, read_config_file
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.viewer.session import Session

pytestmark = pytest.mark.usefixtures("without_java")

BACKBONES = {"features.appearance_weights": "weights/vit", "features.motion_weights": "weights/xclip"}
BACKBONE_FLAGS = [f"--set={key}={path}" for key, path in BACKBONES.items()]
CAPTIONED = [f"raw_videos/v{number:02d}.mp4" for number in range(8, 12)]


@pytest.fixture(params=["format_1", "format_2", "format_3"])
def released(request, tmp_path):
    return unpack(request.param, tmp_path)


def only(*releases):
    return pytest.mark.parametrize("released", releases, indirect=True)


def files_in(folder):
    """But for the hidden ones, and those of the first stage and the last run, which a migration amends."""
    paths = (path for path in folder.rglob("[!.]*") if path.is_file() and path.name != "last_run.json")
    paths = (path for path in paths if path.suffix != ".csv")  # which get a row for each sentence
    paths = (path for path in paths if not path.match("05_captions/captions.json"))  # which gets its paragraphs
    paths = (path for path in paths if not {".videoprose", "01_raw_videos"} & set(path.parts))
    return {path: path.stat().st_mtime_ns for path in paths}


def at_server(root, folder, server):
    """As if the mock had had this port then."""
    (path,) = (root / folder).rglob("last_run.json")
    path.write_text(re.sub(r"http://127[^\"]+", server.flags[-1], path.read_text()))
    return server.flags


@pytest.mark.parametrize("model", ["sfg", "sgn"])
def test_a_project_is_done_and_a_rerun_does_no_work(released, model):
    flags, before = ("--out", model, "--model", model), files_in(released / model)
    results = released.captions(model)
    assert [state.split()[0] for state in released.status(*flags).values()] == ["done"] * 6
    result = released.pipeline("run", *flags)
    assert (result.status, result.err.count("up to date")) == (0, 6), result.err
    assert (files_in(released / model), released.captions(model)) == (before, results)
    assert [state.split()[0] for state in released.status(*flags).values()] == ["done"] * 6


def test_a_program_runs_it_and_reads_its_features(released):
    config = build_config(
        default_paths(released.root), read_config_file(released / "pipeline.yaml"), {"out": released / "sfg"}
    )
    outcome = project.run(config)
    assert (outcome.worked, outcome.failures, outcome.metrics["scores"]["CIDEr"]) == ([], {}, 1000)
    assert {state.kind for state in project.status(config).values()} == {"done"}
    video = read_manifest(released / "sfg/01_raw_videos/manifest.jsonl")[0]
    for recipe in config.features.recipes():
        assert len(StreamStore(released / "sfg/02_features", recipe).read(video.fingerprint).rows) == 6


def test_the_default_recipes_keep_their_keys():
    assert [recipe.key for recipe in FeatureSettings().recipes()] == [
        "appearance-1893f6b1032c97a1",
        "motion-facd81a4132065fe",
    ]


@pytest.mark.parametrize("model", ["sfg", "sgn"])
def test_a_bundle_gives_the_same_captions(released, model):
    flags = ("--model", f"{model}/04_train/model", *BACKBONE_FLAGS)
    assert released.pipeline("caption", *CAPTIONED[1:], *flags).status == 0
    assert json.loads((released / "captions/captions.json").read_text())["results"] == released.captions(model)
    settings = {key: released / path for key, path in BACKBONES.items()}
    (caption,) = Captioner.load(released / f"{model}/04_train/model", settings).caption(released / CAPTIONED[1])
    assert list(caption.sentences) == [each["sentence"] for each in released.captions(model)["v09"]]


@pytest.mark.slow
def test_half_trained_it_carries_on_from_its_checkpoint(released):
    assert released.status("--out", "half_trained")["train"].startswith("partial (2 of 4 epochs")
    result = released.pipeline("run", "--out", "half_trained")
    assert re.findall(r"epoch (\d):", result.err) == ["3", "4"]
    assert released.captions("half_trained") == released.captions("sfg")


def test_a_caption_folder_repeats_no_work_and_keeps_its_corrections(released):
    result = released.pipeline(
        "caption", *CAPTIONED, "--model", "sfg/04_train/model", "--out", "corrected", *BACKBONE_FLAGS
    )
    assert worked_on(result) == set()
    tables = "".join(path.read_text() for path in (released / "corrected").glob("*.csv"))
    assert "A blue curtain fills" in tables
    assert "the green carpet" in tables
    assert "A cloud crosses" in (released / "corrected/subtitles/v09.srt").read_text()


def test_a_caption_folder_gets_clock_times_without_model_work(released):
    (released / CAPTIONED[0]).rename(released / "raw_videos/door_20251230_091500.mp4")
    videos = ("raw_videos/door_20251230_091500.mp4", *CAPTIONED[1:])
    flags = ("--model", "sfg/04_train/model", "--out", "corrected", "--timezone", "UTC", *BACKBONE_FLAGS)
    assert worked_on(released.pipeline("caption", *videos, *flags)) == set()
    caption = CaptionFolder(released / "corrected").captions()["door_20251230_091500"]
    assert (caption.camera, caption.clock_text(0)) == ("door", "2025-12-30T09:15:00+00:00")


@pytest.mark.slow
def test_the_pretrained_models_caption_folder_repeats_no_work(released):
    before = json.loads((released / "pretrained/captions.json").read_text())
    result = released.pipeline("caption", *CAPTIONED[:2], "--out", "pretrained")
    assert worked_on(result) == set()
    paragraphs = {video: sentence["sentence"] for video, (sentence,) in before["results"].items()}
    assert json.loads((released / "pretrained/captions.json").read_text()) == {"paragraphs": paragraphs, **before}


@only("format_2", "format_3")
def test_a_video_added_to_the_pretrained_models_folder_is_the_only_one_that_is_written(released, monkeypatch):
    monkeypatch.setattr(
        LocalBackend, "open", lambda *_: mock.Mock(generate=lambda some, _: [[Completion("New.")] * 6 for _ in some])
    )
    before = results(released / "pretrained")
    assert released.pipeline("caption", *CAPTIONED[:3], "--out", "pretrained").status == 0
    after = results(released / "pretrained")
    assert (after.pop("v10")[0]["sentence"], after) == ("New.", before)


@pytest.mark.parametrize("folder", ["corrected", "pretrained"])
def test_status_tells_what_a_caption_folder_holds(released, folder):
    # That folder's table holds an edit which no command had read. Opening it takes that in, so the report is due.
    has_unread_edit = folder == "corrected" and (released / "edited").exists()
    states = [state.split()[0] for state in released.status("--out", folder).values()]
    assert states == ["done", "done", "done", "stale" if has_unread_edit else "done"]


@only("format_1")
def test_only_the_videos_that_were_misread_are_done_again(released):
    command, before = ("caption", "odd", "--model", "misread_by", *BACKBONE_FLAGS), released.feature_files("misread")
    assert "Name that trained model's folder" in released.pipeline("caption", "odd", "--out", "misread").err
    assert "2 videos that an earlier release misread" in released.pipeline(*command, "--out", "misread").err
    assert len(released.feature_files("misread").items() - before.items()) == 2 * 2
    released.pipeline(*command, "--out", "anew")
    assert results(released / "misread") == results(released / "anew")
    assert results(released / "misread")["late"][0]["timestamp"][0] == 1
    (released / "odd/mirrored.mp4").touch()
    assert worked_on(released.pipeline(*command, "--out", "misread")) == set()
    assert (released.pipeline("search", "wall", "--by", "words", "--out", "misread").out).count("\n") == 4


@only("format_2", "format_3")
def test_a_caption_folder_keeps_its_model_and_its_videos_when_one_is_added(released):
    released.add_video("new")
    assert released.pipeline("caption", "raw_videos/new.mp4", "--out", "corrected").status == 0
    assert list(results(released / "corrected")) == ["new", "v08", "v09", "v10", "v11"]
    assert all(map(SearchIndex(released / "corrected").library.video, results(released / "corrected")))


@only("format_2")
def test_a_servers_answers_are_not_paid_for_again_unless_they_were_cut_short(released, server):
    before = results(released / "served")
    flags = at_server(released, "served", server)
    assert {state.split()[0] for state in released.status("--out", "served").values()} == {"done"}
    assert worked_on(released.pipeline("caption", *CAPTIONED[:2], *flags, "--out", "served")) == set()
    assert (results(released / "served"), "<img" in (released / "served/report.html").read_text()) == (before, False)
    result = released.pipeline("run", *at_server(released, "served_run", server), "--out", "served_run")
    assert ("Nothing had changed" in result.err, server.requests) == (True, [])
    released.pipeline("caption", *CAPTIONED[:2], *at_server(released, "prompted", server), "--out", "prompted")
    assert all(said[0]["sentence"].endswith("And more.") for said in results(released / "prompted").values())


@only("format_2")
@pytest.mark.slow
def test_a_transcript_of_telemetry_is_made_again(released, server):
    result = released.pipeline("caption", "tracks", *at_server(released, "spoken", server), "--out", "spoken")
    speech = json.loads((released / "spoken/captions.json").read_text())["speech"]
    assert (worked_on(result), speech["drone"], speech["talk"][0]["text"]) == ({"speech"}, [], "Good morning, Zoe.")


@only("format_2")
def test_an_index_opens_with_its_pictures_and_loses_a_removed_name(released):
    assert "Zbigniew" in (released / "searched/report.html").read_text()
    result = released.pipeline("search", "neighbour", "--out", "searched")
    assert (worked_on(result), "A neighbour" in result.out.splitlines()[0]) == (set(), True)
    assert len(SearchIndex(released / "searched").pictures) == 8
    paths = [released / "searched/report.html", *(released / "searched/.videoprose/search").rglob("*")]
    assert not any(b"zbigniew" in path.read_bytes().lower() for path in paths if path.is_file())


@only("format_2")
@pytest.mark.slow
def test_tuned_adapters_give_the_same_captions(released):
    assert released.pipeline("caption", CAPTIONED[0], "--model", "tuned", BACKBONE_FLAGS[0]).status == 0
    (then,), (now,) = (
        json.loads((released / "tuned.json").read_text())["results"]["v08"],
        results(released / "captions")["v08"],
    )
    assert now["sentence"] == then["sentence"]


@only("format_2")
def test_a_fine_tuning_is_done_and_a_gpu_changes_neither_its_model_nor_its_captions(released, monkeypatch):
    monkeypatch.setattr(Hardware, "of", lambda _: Hardware("cuda", "a card", 80, True, False))
    before = released.captions("tuned_run")
    flags = ("--config", "tuning.yaml", "--set=features.appearance=local/vit-tiny", BACKBONE_FLAGS[0])
    assert {state.split()[0] for state in released.status(*flags).values()} == {"done"}
    assert "Nothing had changed" in released.pipeline("run", *flags).err
    assert released.captions("tuned_run") == before


@only("format_1", "format_2")
@pytest.mark.parametrize("folder", ["corrected", "sfg"])
def test_a_migration_that_is_killed_before_its_last_step_is_done_again(released, folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(LastRun, "write", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            released.pipeline("status", "--out", folder)
    assert {state.split()[0] for state in released.status("--out", folder).values()} == {"done"}


def test_a_namesake_replaces_no_released_caption_wherever_its_video_was(released):
    (released / "raw_videos").rename(released / "moved")
    write_video(released / "day2/v08.mp4")
    command = ("caption", "day2", "--model", "sfg/04_train/model", "--out", "corrected", *BACKBONE_FLAGS)
    assert released.pipeline(*command).status == 0
    assert list(results(released / "corrected")) == ["day2/v08", "v08", "v09", "v10", "v11"]


@only("format_2")
def test_a_clusters_copies_of_a_buckets_videos_are_removed(released):
    (released / "corrected/.cache").mkdir()
    for name in ("videoprose-cached-0123", "mine"):
        (released / "corrected/.cache" / name).touch()
    released.status("--out", "corrected")
    assert [path.name for path in (released / "corrected/.cache").iterdir()] == ["mine"]


@only("format_2")
def test_a_drones_position_leaves_the_exports_on_opening(released):
    def holding():
        paths = (path for path in (released / "spoken").rglob("*.*") if ".videoprose" not in path.parts)
        return {path.name for path in paths if "GPS (" in path.read_text()}

    assert holding() == {"drone.vtt", "captions.json", "report.html"}
    assert released.pipeline("search", "GPS", "--by", "words", "--out", "spoken").out == ""
    assert holding() == set()


@only("format_2")
def test_an_earlier_model_of_the_last_server_is_not_paid_for_again(released, server):
    flags, record = at_server(released, "served", server), released / "served/.videoprose/last_run.json"
    record.write_text(record.read_text().replace(server.flags[1], "maker/later"))
    assert worked_on(released.pipeline("caption", *CAPTIONED[:2], *flags, "--out", "served")) == set()


@pytest.mark.slow
def test_unread_edits_survive_a_migration_that_is_killed_at_any_write(released, monkeypatch):
    folder = Folder(released / "corrected")
    (table,) = sorted(folder.path.glob("*.csv"))[:1]
    before, _, after = folder.read(table.name).rpartition("A shadow crosses the blue")
    folder.save(table.name, f"{before}A bat crosses the blue{after}")
    folder.edit("subtitles/v10.srt", "green wall", "green hedge")
    outcomes = []
    for writes in count():
        copy, left = Folder(shutil.copytree(folder.path, released / f"copy{writes}")), iter(range(writes))
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", lambda _, left=left: next(left, None) is not None or sys.exit())
            with suppress(SystemExit):
                CaptionFolder(copy.path).write()
        CaptionFolder(copy.path).write()
        outcomes.append({video: copy.said(video) for video in copy.results()})
        assert not (copy.path / "conflicts.jsonl").exists()
        if next(left, None) is not None:
            break
    assert (len(outcomes) > 10, outcomes) == (True, [outcomes[-1]] * len(outcomes))
    assert all(word in str(outcomes[0]) for word in ("A bat", "green hedge", "blue curtain", "green carpet", "A cloud"))


@only("format_2")
def test_a_table_that_was_open_during_the_upgrade_is_still_taken_in(released):
    folder = Folder(released / "corrected")
    opened = folder.read("captions.csv")
    CaptionFolder(folder.path).write()
    folder.save("captions.csv", opened.replace('A shadow crosses the blue floor.","model', 'A bat flies.","model'))
    CaptionFolder(folder.path).write()
    assert (folder.texts("v11"), "blue curtain" in folder.texts("v08")[0]) == (
        ["A blue wall fills the view.", "A bat flies."],
        True,
    )


def test_a_read_only_folder_is_searched_and_viewed_as_it_is(released, monkeypatch):
    name = "searched" if (released / "searched").exists() else "corrected"
    folder = released / name
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    monkeypatch.setattr(
        os,
        "access",
        lambda path, mode, access=os.access: not (mode & os.W_OK and name in str(path)) and access(path, mode),
    )
    result = released.pipeline("search", "wall", "--out", name, "--by", "pictures" if name == "searched" else "words")
    assert (result.status, "v09" in result.out) == (0, True), result.err
    session = Session(SearchIndex(folder), Config())
    assert ("read-only" in session.status()["note"], len(session.caption("v09")["sentences"])) == (True, 2)
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before
