"""A name that a correction removes is left only in the history that the docs describe."""

import shutil

import pytest
from support.projects import pipeline
from support.scenes import ffmpeg

from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.merge import Change
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.viewer.session import Session


@pytest.fixture(autouse=True)
def scores_without_meteor(monkeypatch, tmp_path):
    """ffmpeg stays on the PATH."""
    (tmp_path / "bin").mkdir()
    program = shutil.which("ffmpeg")
    if program:
        (tmp_path / "bin/ffmpeg").symlink_to(program)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


def holding(word, *folders):
    """The exports that have it, and "index" if search finds it."""
    paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    paths = [path for path in paths if not {".videoprose", "runs", "journals"} & {*path.parts}]
    found = {path.name for path in paths if word.lower().encode() in path.read_bytes().lower()}
    return found | ({"index"} if SearchIndex(folders[0]).search(word, by="words") else set())


def edit(folder, old, new):
    (folder / "captions.csv").write_text((folder / "captions.csv").read_text().replace(old, new, 1))


@pytest.mark.parametrize("through", ["the command", "search", "the viewer", "a program"])
@pytest.mark.parametrize("command", ["caption", "run"])
def test_a_removed_name_leaves_every_export_and_the_index(finished, command, through):
    out = finished / ("captions" if command == "caption" else "artifacts")
    exports = [out] if command == "caption" else [out / "05_captions", out / "06_evaluate"]
    flags = ("raw_videos/v09.mp4", "--model", "artifacts/04_train/model") * (command == "caption")
    finished.pipeline(command, *flags)
    edit(exports[0], "A shadow", "Zbigniew")
    finished.pipeline(command, *flags)
    assert "v09" in pipeline("search", "zbigniew", "--by", "words", "--out", out).out
    assert holding("Zbigniew", *exports) >= {"captions.csv", "captions.json", "report.html", "index"}
    pictures = (exports[-1] / "report.html").read_text().count("<img")
    if through != "the command":
        shutil.rmtree(finished / "raw_videos")

    folder = CaptionFolder(exports[0], of_run=command == "run")
    old = folder.captions()["v09"].timed_sentences[1]
    new = old._replace(text=old.text.replace("Zbigniew", "A <b>neighbour\\1"))
    if through == "a program":
        folder.correct("v09", old, new)
        folder.write()
    elif through == "the viewer":
        session = Session(SearchIndex(out), Config())
        session.correct("v09", [Change(old, new)])
        session.close()
    else:
        edit(exports[0], old.text, new.text)
        finished.pipeline(
            *((command, *flags) if through == "the command" else ("search", "a", "--by", "words", "--out", out))
        )

    assert holding("Zbigniew", *exports) == set()
    page = (exports[-1] / "report.html").read_text()
    assert ("A &lt;b&gt;neighbour\\1" in page, page.count("<img"), "CIDEr" in page) == (
        True,
        pictures,
        command == "run",
    )
    assert "v09" in pipeline("search", "neighbour", "--by", "words", "--out", out).out


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_a_name_removed_from_a_runs_transcript_does_not_come_back(fresh, server):
    (fresh / "track.srt").write_text("1\n00:00:00,200 --> 00:00:01,200\nGood morning, Zbigniew.\n")
    ffmpeg(
        "-i", fresh / "raw_videos/v00.mp4", "-i", fresh / "track.srt", "-c:s", "mov_text", fresh / "raw_videos/a.mp4"
    )
    fresh.add_caption("a", split="test")
    command = ("run", *server.flags, "--executor", "local", "--speech", "--set", "speech.model=openai/whisper-tiny")
    exports = fresh / "artifacts/05_captions", fresh / "artifacts/06_evaluate"
    fresh.pipeline(*command)
    assert holding("Zbigniew", *exports) == {"captions.json", "report.html", "index"}
    path = exports[0] / "captions.json"
    path.write_text(path.read_text().replace(", Zbigniew", ""))
    assert (fresh.pipeline(*command).status, holding("Zbigniew", *exports)) == (0, set())
