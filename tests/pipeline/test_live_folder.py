"""Adding videos one at a time to a folder that stays open, as a recorder writes, renames and overwrites them."""

import json
import os
import shutil

import pytest
from support.chat_server import MODEL, refused, said
from support.projects import read_lines
from support.videos import write_video

from videoprose.models.served import ServerDownError, is_temporary
from videoprose.pipeline import Captioner
from videoprose.pipeline.caption_job import caption_status
from videoprose.pipeline.engine import journal
from videoprose.pipeline.engine.indexed_journal import IndexedJournal
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.outputs.caption_folder import CaptionFolder


@pytest.fixture
def captioner(untouched_project, server):
    settings = {"served.endpoint": server.flags[-1], "served.retries": 0, "executor": "local", "features.motion": None}
    with Captioner(MODEL, settings, untouched_project / "pipeline.yaml") as opened:
        yield opened


def clip(path, shade=0, frames=20):
    return write_video(path, range(frames), colour=(40 + 30 * shade, 60, 40))


def listed(out):
    results = json.loads((out / "captions.json").read_text())["results"]
    return {video: sentences[0]["sentence"] for video, sentences in results.items()}


def test_it_keeps_the_other_captions_and_writes_the_files_by_the_end(captioner, tmp_path):
    out, cameras = tmp_path / "out", tmp_path / "cameras"
    captioner.caption(clip(tmp_path / "old.mp4"), out)
    (tmp_path / "bad.mp4").write_text("no video")
    with captioner.open_folder(out) as folder:
        door, yard = folder.add([clip(cameras / "door/a.mp4", 1), clip(cameras / "yard/a.mp4", 2)], root=cameras)
        (bad,) = folder.add([tmp_path / "bad.mp4"])
        assert list(CaptionFolder(out).catalog.videos()) == ["door/a", "old", "yard/a"]
        assert folder.add([cameras / "door/a.mp4"], root=cameras) == [door]
    assert listed(out) == {"door/a": door.text, "old": "Thing 1 happens.", "yard/a": yard.text}
    assert read_lines(out / "failures.jsonl") == [{"id": "bad", "reason": bad.failure}]
    assert "yard/a" in (out / "report.html").read_text()


def test_an_addition_reads_no_more_in_a_larger_folder(captioner, tmp_path, monkeypatch):
    out, lines_read = tmp_path / "out", []
    monkeypatch.setattr("videoprose.pipeline.live_folder._FileWriter._write", lambda _: None)
    with captioner.open_folder(out) as folder:
        for shade in range(6):
            path, loads = clip(tmp_path / f"{shade}.mp4", shade), []
            with monkeypatch.context() as patch:
                patch.setattr(
                    journal.zlib, "crc32", lambda data, seen=loads, crc=journal.zlib.crc32: seen.append(1) or crc(data)
                )
                folder.add([path])
            lines_read.append(len(loads))
    assert 0 < lines_read[-1] <= lines_read[2]
    assert not (out / "captions.csv").exists()


def test_a_reused_name_keeps_both_captions_also_under_a_plain_caption(captioner, tmp_path):
    out, path = tmp_path / "out", tmp_path / "ring/slot.mp4"
    with captioner.open_folder(out) as folder:
        (first,) = folder.add([clip(path, 0)])
        path.write_bytes(b"\0" * 100)  # the next recording has no index yet
        assert folder.add([path])[0].failure
        (second,) = folder.add([clip(path, 1)])
        (deleted,) = folder.add([clip(path.with_name("deleted.mp4"), 2)])
    path.with_name("deleted.mp4").unlink()
    clip(path, 3)
    (third,) = captioner.caption(path.parent, out)
    assert listed(out) == {each.id: each.text for each in (first, second, deleted, third)}
    assert len(set(listed(out).values())) == 4
    assert not any(each.older for each in CaptionFolder(out).captions().values())
    assert read_lines(out / "failures.jsonl") == []
    assert captioner.caption(path.parent, out) == [third]


def test_a_file_that_grew_or_moved_is_one_video_and_a_later_copy_is_another(captioner, tmp_path):
    out, path = tmp_path / "out", tmp_path / "a.ts"
    whole = clip(tmp_path / "whole.ts", frames=60).read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    with captioner.open_folder(out) as folder:
        (half,) = folder.add([path])
        folder.folder.correct("a", half.timed_sentences[0], half.timed_sentences[0]._replace(text="Corrected."))
        path.write_bytes(whole)
        (grown,) = folder.add([path])
        assert (grown.id, grown.duration > half.duration) == ("a", True)
        assert "Corrected." in grown.sentences
        folder.add([path.rename(tmp_path / "b.ts")])
        assert (list(folder.folder.catalog.videos()), folder.registry.former_ids("b")) == (["b"], ["a"])
        copy = shutil.copy(tmp_path / "b.ts", tmp_path / "c.ts")
        os.utime(copy, (1, 1))
        (tmp_path / "b.ts").unlink()
        folder.add([copy])
    assert list(listed(out)) == ["b", "c"]
    assert str(caption_status(out)["captions"]) == "partial (2 videos so far, added by --watch or serve)"


def test_a_servers_trouble_is_told_from_a_videos(captioner, server, tmp_path):
    with captioner.open_folder(tmp_path / "out") as folder:
        path = clip(tmp_path / "a.mp4")
        for status, passes in ((503, True), (429, True), (400, False)):
            server.answer = lambda *_, status=status: refused(status, "no")
            assert is_temporary(folder.add([path], retry_failed=True)[0].failure) == passes
        server.answer = lambda *_: 1 / 0  # which drops the connection
        with pytest.raises(ServerDownError):
            folder.add([path], retry_failed=True)
        server.answer = lambda *_: said("A wall.")
        assert folder.add([path], retry_failed=True)[0].text == "A wall."
    assert read_lines(tmp_path / "out/failures.jsonl") == []


def test_an_indexed_journal_equals_a_plain_one_after_a_torn_line(tmp_path):
    def colour(record):
        return record.get("colour")

    path = tmp_path / "journal.jsonl"
    Journal(path).add({"a": {"colour": "red"}, "b\udcff": {"colour": "red"}})
    with path.open("ab") as file:
        file.write(b'["c", {"col')
    indexed = IndexedJournal(path)
    assert indexed.keys_where(colour, "red") == ["a", "b\udcff"]
    indexed.add({"d": {"colour": "red"}, "a": {}})
    assert list(indexed.records.items()) == list(Journal(path).records.items())
    assert indexed.keys_where(colour, "red") == Journal(path).keys_where(colour, "red") == ["b\udcff", "d"]
