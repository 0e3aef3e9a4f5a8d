"""Whatever befalls a folder, its catalog opens, or is made again with every correction."""

import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.folders import SECOND, Folder, caption

from videoprose.common.errors import UserError
from videoprose.pipeline.outputs.caption import Sentence
from videoprose.pipeline.outputs.caption_folder import CaptionFolder

CORRECTED = ["A man paints a door.", SECOND]


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path / "captions")
    folder.write()
    folder.edit("captions.csv", "wall", "door")
    folder.write()
    return folder


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.path.rglob("*") if path.is_file()}


DAMAGES = {
    "deleted": Path.unlink,
    "overwritten": lambda path: path.write_bytes(b"x" * 9000),
    "cut": lambda path: os.truncate(path, 10_000),
    "zeroed": lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"\0")),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_lost_catalog_is_named_and_rebuilt_and_no_export_is_written(folder, damage, caplog):
    before = {path: stamp for path, stamp in stamps(folder).items() if ".videoprose" not in path.parts}
    DAMAGES[damage](folder.path / ".videoprose/catalog.sqlite")
    CaptionFolder(folder.path).write()
    assert ("catalog.sqlite is" in caplog.text, "It is rebuilt" in caplog.text) == (True, True)
    assert list(CaptionFolder(folder.path).captions()["a"].sentences) == CORRECTED
    assert stamps(folder).items() >= before.items()


def test_only_the_files_that_changed_are_written(folder):
    before = stamps(folder)
    folder.edit("subtitles/b.srt", "wall", "gate")
    folder.write()
    changed = {
        path.name
        for path, stamp in stamps(folder).items()
        if before.get(path, stamp) != stamp and ".videoprose" not in path.parts
    }
    assert changed == {"b.srt", "b.vtt", "captions.csv", "captions.json", "paragraphs.csv"}


def test_a_disk_that_fills_at_any_write_loses_nothing(folder, tmp_path, monkeypatch):
    folder.edit("subtitles/b.srt", "wall", "gate")
    for room in range(100):
        full, left = Folder(shutil.copytree(folder.path, tmp_path / str(room))), iter(range(room))

        def fsync(_, left=left):
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        try:
            with monkeypatch.context() as patch:
                patch.setattr(os, "fsync", fsync)
                full.write(*"abc")
            break
        except UserError as error:
            message = str(error)
        assert "No space left" in message
        full.write(*"abc")
        assert (full.texts(), full.texts("b")[0], full.texts("c")[1]) == (CORRECTED, "A man paints a gate.", SECOND)
        assert len(CaptionFolder(full.path).corrections()) == 2
    assert 10 < room < 99


def test_a_catalog_that_cannot_grow_says_so_and_opens_afterwards(folder, monkeypatch):
    opened, many = CaptionFolder(folder.path), [caption(f"v{at}") for at in range(300)]
    with pytest.raises(UserError, match="disk is full"), opened.catalog.connected() as connection:  # noqa: PT012
        connection.execute("PRAGMA max_page_count = 1")
        opened.write(many)
    folder.write(*"ab", *many)
    assert (folder.texts(), len(folder.paragraphs())) == (CORRECTED, 302)


def test_a_process_that_is_killed_inside_a_transaction_leaves_its_correction(folder):
    script = """if True:
        import os, sys, pathlib
        from videoprose.pipeline.outputs.caption_folder import CaptionFolder, Sentence
        folder = CaptionFolder(pathlib.Path(sys.argv[1]))
        with folder.catalog.transaction() as connection:
            connection.execute("PRAGMA cache_size = 1")  # so that half of it reaches the file
            folder.correct("a", None, Sentence("He leaves.", 11, 12))
            os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-P", "-c", script, folder.path]).returncode == -9
    assert (folder.path / ".videoprose/catalog.sqlite-journal").exists()
    folder.write()
    assert folder.texts() == [*CORRECTED, "He leaves."]


def test_saves_during_two_runs_all_count(folder):
    def save():
        viewer = CaptionFolder(folder.path)
        for at in range(20):
            viewer.correct("a", None, Sentence(f"Added {at}.", 11, 12))

    def run(prefix):
        for at in range(5):
            folder.write(f"{prefix}{at}", prune=False)

    with ThreadPoolExecutor() as pool:
        for each in [pool.submit(save), pool.submit(run, "x"), pool.submit(run, "y")]:
            each.result()
    CaptionFolder(folder.path).write()
    assert (folder.texts()[2:], len(folder.paragraphs())) == ([f"Added {at}." for at in range(20)], 12)


def test_it_uses_no_write_ahead_log(folder):
    assert CaptionFolder(folder.path).catalog.rows("PRAGMA journal_mode") == [("delete",)]
