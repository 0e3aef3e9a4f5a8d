"""`caption --watch` as recorders, shares and servers really behave, with a mock of a served model."""

import base64
import io
import json
import os
import shutil
import signal
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.chat_server import MODEL, refused, said
from support.projects import pipeline, wait_for
from support.scenes import RATE, backdrop, with_visitor, write_frames
from support.videos import write_video
from support.webhooks import SECRET, webhook

from videoprose.pipeline import Captioner
from videoprose.pipeline.inputs.source import USERS_CACHE
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.search.library import Library
from videoprose.pipeline.watch import arrivals, delay, delivery, scanning, watcher
from videoprose.pipeline.watch.alerts import AlertSettings
from videoprose.pipeline.watch.arrivals import Arrivals
from videoprose.pipeline.watch.destinations import Command, Webhook
from videoprose.pipeline.watch.watcher import WatchJob, watch

DOG = "Is there a dog?"
IS_DOG = f"{DOG}=yes"


def answering(word, sentence="A dog barks."):
    return lambda _, body: said(word if DOG in json.dumps(body) else sentence)


class Site:
    """A folder that cameras write to, with the output folder inside it, and watchers that run on a thread."""

    def __init__(self, root, captioner, monkeypatch):
        self.root, self.cameras, self.out = root, root / "cameras", root / "cameras/captions"
        self.captions, self.alerts, self._captioner, self._made = [], [], captioner, 0
        self._stopping, self._rounds, self._arrivals = False, 0, None
        self.cameras.mkdir()
        complete = Arrivals.complete

        def complete_or_stop(own, most):
            if self._stopping:
                raise KeyboardInterrupt
            self._rounds, self._arrivals = self._rounds + 1, own
            return complete(own, most)

        monkeypatch.setattr(Arrivals, "complete", complete_or_stop)

    def clip(self, name, frames=12):
        """Write a clip that is like no other, outside the watched folder."""
        self._made += 1
        return write_video(self.root / "made" / name, range(frames), colour=(10 * self._made, 60, 40))

    def record(self, name, frames=12):
        (self.cameras / name).parent.mkdir(parents=True, exist_ok=True)
        return self.clip(name, frames).rename(self.cameras / name)

    def catch_up(self):
        """Wait until the watcher has dealt with every file that is there."""
        for name in scanning.all_videos(self.cameras, {}):
            self._arrivals.look(self.cameras, name)
        wait_for(lambda: not (self._arrivals._waiting or self._arrivals._backlog), 60)

    def listed(self):
        return list(CaptionFolder(self.out).catalog.videos())

    @contextmanager
    def watched(self, *destinations, conditions=(IS_DOG,), cooldown=0, waits=True, **alerts):
        job = WatchJob(
            roots=[self.cameras],
            out=self.out,
            settle=0.05,
            alerts=AlertSettings(conditions, cooldown, **alerts),
            destinations=destinations,
            on_caption=lambda caption: self.captions.append(caption.id),
            on_alert=self.alerts.append,
        )
        errors, self._stopping, self._rounds = [], False, 0

        def run():
            try:
                watch(self._captioner, job)
            except BaseException as error:
                errors.append(error)

        thread = threading.Thread(target=run)
        thread.start()
        try:
            wait_for(lambda: self._rounds or errors or not waits, 60)
            assert not errors
            yield
            self.catch_up()
        finally:
            self._stopping = True
            thread.join()
        assert [type(each) for each in errors] == [KeyboardInterrupt]

    def alerted(self):
        return [alert["video"] for alert in self.alerts]


@pytest.fixture
def settings():
    """Further ones, which a test gives by parametrizing this name."""
    return {}


@pytest.fixture
def site(settings, untouched_project, server, tmp_path, monkeypatch):
    for module, name in (
        (watcher, "FIRST_RETRY_SECONDS"),
        (delivery, "FIRST_RETRY_SECONDS"),
        (watcher, "IDLE_SECONDS"),
    ):
        monkeypatch.setattr(module, name, 0.02)
    monkeypatch.setattr(scanning, "SECONDS_BETWEEN_SCANS", 0.05)
    server.answer = answering("yes")
    usual = {"served.endpoint": server.flags[-1], "served.retries": 0, "executor": "local", "features.motion": None}
    with Captioner(MODEL, usual | {"questions": [DOG]} | settings, untouched_project / "pipeline.yaml") as captioner:
        yield Site(tmp_path, captioner, monkeypatch)


def warnings_about(caplog, text):
    return [each.getMessage() for each in caplog.records if each.name.endswith("status") and text in each.getMessage()]


def test_only_what_came_after_the_first_start_alerts_even_if_nobody_was_watching(site, server):
    site.record("door/old.mp4")
    with site.watched():
        site.record("door/new.mp4")
    site.record("door/meanwhile.mp4")
    with site.watched():
        site.catch_up()
        (site.cameras / "door/old.mp4").touch()
        (site.cameras / "door/new.mp4").touch()
    assert sorted(site.captions) == site.listed() == ["door/meanwhile", "door/new", "door/old"]
    assert site.alerted() == ["door/new", "door/meanwhile"]
    assert sum(DOG not in json.dumps(body) for _, body in server.requests) == 3


@pytest.mark.parametrize("settings", [{"segments.shots": "30-60"}])
def test_it_says_why_a_video_gets_no_sentence(site, caplog):
    with site.watched(conditions=()):
        site.record("short.mp4")
    assert "A video has no shot of 30 s or more, so it gets no sentence." in caplog.text


def test_the_backlog_alerts_once_when_asked_even_later(site):
    site.record("old.mp4")
    for for_backlog, alerted in ((False, []), (True, ["old"]), (True, ["old"])):
        with site.watched(for_backlog=for_backlog):
            pass
        assert (site.captions, site.alerted()) == (["old"], alerted)


def test_an_alert_has_what_a_person_needs_and_outlasts_a_receiver_that_is_down(site, caplog):
    with webhook() as receiver:
        receiver.status = lambda _: 503
        with site.watched(Webhook(receiver.address)):
            site.record("door/door_20261230_091500.mp4")
            wait_for(lambda: len(receiver.posts) > 1)
        assert len(warnings_about(caplog, "1 alert has not reached the webhook, and will be sent")) == 1
        with site.watched():
            assert len(warnings_about(caplog, "1 alert has not reached the webhook yet")) == 1
        shutil.rmtree(site.cameras / "door")
        receiver.status = lambda _: 204
        with site.watched(Webhook(receiver.address)):
            wait_for(lambda: receiver.accepted)
        with site.watched(Webhook(receiver.address)):
            site.record("yard/a.mp4")
            wait_for(lambda: len(receiver.accepted) > 1)
    alert, _ = receiver.accepted
    assert {each["id"] for each in receiver.posts[:-1]} == {alert["id"]}
    assert (alert["sentence"], alert["camera"], alert["unsure"]) == ("A dog barks.", "door", False)
    assert (alert["clock_time"], alert["answers"][DOG]["answer"]) == ("2026-12-30T09:15:00", "yes")
    assert base64.b64decode(alert["frame_base64"]) == Path(alert["frame"]).read_bytes()
    assert Image.open(io.BytesIO(base64.b64decode(alert["frame_base64"]))).size == (128, 96)
    assert len(warnings_about(caplog, "status 503")) == 1
    assert "plus any retries" not in caplog.text  # one file's count of frames would pass for the total
    stored = b"".join(path.read_bytes() for path in site.out.rglob("*") if path.is_file())
    assert SECRET not in stored.decode(errors="replace") + caplog.text


@pytest.mark.parametrize("settings", [{"objects.detect": True}])
@pytest.mark.parametrize("second", [0, 3])
def test_the_frame_shows_a_person_who_is_gone_by_the_middle_of_the_sentence(site, second):
    frames = [backdrop(1)] * 4 * RATE
    frames[second * RATE : (second + 1) * RATE] = [with_visitor(backdrop(1), 0.5)] * RATE
    with site.watched(conditions=["people>0"]):
        write_frames(site.root / "a.mp4", frames).rename(site.cameras / "a.mp4")
    (alert,) = site.alerts
    assert alert["timestamp"][0] < 2 < alert["timestamp"][1]
    assert np.array(Image.open(site.out / alert["frame"]).convert("L")).min() < 20


def test_only_a_camera_that_the_folder_lacks_is_warned_of(site, caplog):
    site.record("attic/a.mp4")
    site.record("door/a.mp4")
    with site.watched(conditions=["camera=door", "camera=dor", "video=door/*"]):
        (warning,) = warnings_about(caplog, "spelling")
    assert "'camera=dor'" in warning
    assert "'attic', 'door'" in warning
    assert warnings_about(caplog, "spelling") == [warning]


def test_a_camera_is_checked_at_the_first_video_of_an_empty_folder(site, caplog):
    with site.watched(conditions=["camera=dor"]):
        assert not warnings_about(caplog, "spelling")
        site.record("door/a.mp4")
    assert len(warnings_about(caplog, "spelling")) == 1


def test_a_watcher_that_falls_behind_says_so_and_names_the_files_that_it_lost(site, server, monkeypatch, caplog):
    monkeypatch.setattr(delay, "FIRST_WARNING_SECONDS", 0.2)
    monkeypatch.setattr(arrivals, "SECONDS_TO_REAPPEAR", 0)
    caplog.set_level("INFO", "videoprose")
    answer, may_answer = server.answer, threading.Event()
    server.answer = lambda *request: may_answer.wait(60) and answer(*request)
    with site.watched():
        first = site.record("a.mp4")
        wait_for(lambda: server.requests)
        deleted, renamed, _ = map(site.record, ("deleted.mp4", "renamed.mp4", "z.mp4"))
        wait_for(lambda: sum(seconds > 0.2 for seconds in site._arrivals.waits()) == 4)
        first.unlink()
        deleted.unlink()
        renamed.rename(renamed.with_stem("b"))
        wait_for(lambda: sorted(path.stem for path in list(site._arrivals._waiting)) == ["b", "z"])
        may_answer.set()
        wait_for(lambda: warnings_about(caplog, "Caught up"))
    assert warnings_about(caplog, "late, with")
    (lost,) = warnings_about(caplog, "went away")
    assert (lost.startswith("1 file "), "deleted.mp4" in lost) == (True, True)


def test_a_deleted_file_is_no_longer_counted_as_backlog(tmp_path):
    (tmp_path / "cameras").mkdir()
    for name in ("a.mp4", "b.mp4"):
        (tmp_path / "cameras" / name).touch()
    counts = []
    for name in ("a.mp4", "b.mp4"):
        found = Arrivals(tmp_path, [tmp_path / "cameras"], settle=0, redoes_quiet=False)
        found.find_backlog()
        counts.append(found.count_backlog())
        (tmp_path / "cameras" / name).unlink()
    assert counts == [2, 1]


def test_a_command_gets_the_caption_as_data_and_a_failing_webhook_holds_nothing_up(site, server):
    sentence = "A dog $(touch x) barks `touch y`; $HOME."
    server.answer, log = answering("yes", sentence), site.root / "a log.jsonl"
    with webhook() as receiver, webhook() as elsewhere:
        receiver.status, receiver.location = lambda _: 307, elsewhere.address
        with site.watched(Webhook(receiver.address), Command(f"tee -a '{log}'")):
            site.record("a.mp4")
            wait_for(lambda: log.exists() and log.read_text().endswith("\n") and len(receiver.posts) > 1)
    assert json.loads(log.read_text())["sentence"] == site.alerts[0]["sentence"]
    assert "$(touch x)" in site.alerts[0]["sentence"]
    assert elsewhere.posts == []


def test_the_cooldown_goes_by_the_recordings_clock_for_each_camera_and_survives_a_restart(site):
    with site.watched(cooldown=60):
        site.record("door/door_20261230_091500.mp4")
    with site.watched(cooldown=60):
        for name in ("door/door_20261230_091530", "yard/yard_20261230_091530", "door/door_20261230_091601"):
            site.record(f"{name}.mp4")
            site.catch_up()
    assert [name[5:] for name in site.alerted()] == [
        "door_20261230_091500",
        "yard_20261230_091530",
        "door_20261230_091601",
    ]


def test_an_event_that_runs_through_several_files_alerts_once(site):
    with site.watched(cooldown=0.5):
        for second in (0, 1, 2, 9):
            site.record(f"door_20261230_09150{second}.mp4", frames=30)
            site.catch_up()
    assert site.alerted() == ["door_20261230_091500", "door_20261230_091509"]


def test_without_a_clock_time_the_cooldown_goes_by_the_files_times_however_wrong(site, caplog):
    with site.watched(cooldown=60, conditions=[IS_DOG, "time=22:00..06:00"]):
        for name, seconds in (("door/a", 0), ("door/b", 30), ("yard/b", 30), ("door/c", 90)):
            path = site.clip(f"{name}.mp4")
            os.utime(path, (4e9 + seconds, 4e9 + seconds))
            os.renames(path, site.cameras / f"{name}.mp4")
            site.catch_up()
    assert site.alerted() == ["door/a", "yard/b", "door/c"]
    assert site.alerts[1]["camera"] == "yard"
    assert len(warnings_about(caplog, "has no clock time")) == 1


def test_unsure_is_sent_only_when_asked_for_says_so_and_holds_back_no_sure_alert(site, server):
    server.answer = answering("perhaps")
    with site.watched(cooldown=60, conditions=[IS_DOG, f"{DOG}!=no"]):
        site.record("a.mp4")
    with site.watched(cooldown=60, when_unsure=True):
        site.record("b.mp4")
        site.catch_up()
        server.answer = answering("yes")
        site.record("c.mp4")
    assert [(alert["video"], alert["unsure"]) for alert in site.alerts] == [("b", True), ("c", False)]


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.ts", None), ("a.mkv", None), ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}), ("a.mp4", None)],
    ids=["ts", "mkv", "fragmented", "index at the end"],
)
def test_a_file_that_pauses_and_is_then_renamed_is_one_video_with_one_alert(site, name, options):
    whole = write_video(site.root / name, range(90), container_options=options).read_bytes()
    path = site.cameras / name
    with site.watched():
        path.write_bytes(whole[: len(whole) * 2 // 3])
        site.catch_up()
        path.write_bytes(whole)
        site.catch_up()
        path.rename(path.with_stem("b"))
    assert (site.listed(), site.alerted()) == (["b"], ["a"])
    assert CaptionFolder(site.out).captions()["b"].duration == pytest.approx(3, abs=0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who has a file open")
def test_it_waits_for_a_writer_to_close_and_for_a_temporary_name_to_go(site):
    whole = site.clip("a.ts", frames=60).read_bytes()
    with site.watched(), (site.cameras / "a.ts").open("wb", buffering=0) as recorder:
        recorder.write(whole[: len(whole) // 2])
        site.record("b.part.mp4")
        site.record(".hidden/c.mp4")
        site.record("d.mp4")
        wait_for(lambda: site.captions)
        recorder.write(whole[len(whole) // 2 :])
    assert site.captions == ["d", "a"]


def test_a_ring_of_preallocated_files_keeps_every_caption(site, caplog):
    slot = site.cameras / "slot.mp4"
    with site.watched():
        for _ in range(2):
            slot.write_bytes(bytes(20_000))
            site.catch_up()
        assert len(warnings_about(caplog, "slot.mp4 is not a video")) == 1
        for _ in range(3):
            slot.write_bytes(site.clip("next.mp4").read_bytes().ljust(20_000, b"\0"))
            site.catch_up()
        slot.unlink()
    assert len(site.listed()) == len(set(site.alerted())) == len(list((site.out / "alerts").iterdir())) == 3
    assert (site.out / "failures.jsonl").read_text() == ""
    site.clip("next.mp4").rename(slot)
    library = Library(site.out, USERS_CACHE)
    assert [(library.path_of(name), library.video(name)) for name in site.alerted()[:2]] == [(None, None)] * 2


def test_a_share_without_notifications_may_vanish_and_return(site, monkeypatch, caplog):
    monkeypatch.setattr(scanning, "_is_plainly_inside", lambda *_: False)
    site.out, away = site.root / "captions", site.root / "away"
    with site.watched():
        site.record("a.mp4")
        wait_for(lambda: site.alerts)
        site.cameras.rename(away)
        wait_for(lambda: warnings_about(caplog, "is out of reach"))
    site.clip("b.mp4").rename(away / "b.mp4")
    with site.watched():
        away.rename(site.cameras)
        wait_for(lambda: len(site.alerts) > 1)
    assert site.captions == site.alerted() == ["a", "b"]


def test_a_large_share_is_asked_only_about_its_changed_folders(tmp_path):
    for name in ("door/monday/a.mp4", "yard/monday/a.mp4"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    os.utime(tmp_path / "door", (1, 1))
    signatures = {}
    assert len(list(scanning.all_videos(tmp_path, signatures))) == 2
    (tmp_path / "door/tuesday/09").mkdir(parents=True)
    (tmp_path / "door/tuesday/09/b.mp4").touch()
    assert list(scanning._videos_in_changed_folders(tmp_path, signatures)) == ["door/tuesday/09/b.mp4"]
    assert list(scanning._videos_in_changed_folders(tmp_path, signatures)) == []


def test_notifications_find_a_file_between_two_scans(site, monkeypatch):
    monkeypatch.setattr(scanning, "SECONDS_BETWEEN_SCANS", 600)
    with site.watched():
        path = site.record("a.mp4")
        wait_for(lambda: site.captions or path.touch() or time.sleep(0.5), 60)


def test_a_server_that_is_down_marks_no_file_as_bad(site, server, caplog):
    server.probed = lambda _: refused(503, "loading")
    with site.watched(waits=False):
        wait_for(lambda: warnings_about(caplog, "Waiting for the server"))
        site.record("a.mp4")
        for trouble in (lambda *_: 1 / 0, lambda *_: refused(503, "loading")):  # the first drops the connection
            server.answer, server.probed, enough = trouble, lambda _: said("OK"), len(server.requests) + 3
            wait_for(lambda enough=enough: len(server.requests) > enough)
        server.answer = answering("yes")
    assert (site.captions, site.alerted()) == (["a"], ["a"])
    assert len(warnings_about(caplog, "tried again")) == 1
    assert (site.out / "failures.jsonl").read_text() == ""


def test_the_folder_can_be_searched_and_corrected_while_it_is_watched(site):
    with site.watched():
        site.record("a.mp4")
        site.catch_up()
        assert "A dog barks." in pipeline("search", "dog", "--by", "words", "--out", site.out).out
        folder = CaptionFolder(site.out)
        (sentence,) = folder.captions()["a"].timed_sentences
        folder.correct("a", sentence, sentence._replace(text="A fox barks."))
        site.record("b.mp4")
    results = json.loads((site.out / "captions.json").read_text())["results"]
    assert [each[0]["sentence"] for each in results.values()] == ["A fox barks.", "A dog barks."]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--alert", "Is there a dgo?=yes"], "needs --ask as well"),
        (["--alert", "people>0"], "need --objects"),
        (["--alert", f"{DOG}=yse"], "is not yes, no or unsure"),
        (["--alert", f"{DOG}=yes and {DOG}=no"], "can never be true"),
        (["--alert", f"{DOG}>1"], "can never be true"),
        (["--alert", "people>1 and people<2", "--objects"], "can never be true"),
        (["--alert", "people<0", "--objects"], "can never be true"),
        (["--alert", "light=dusk", "--fields", "light: day|night"], "is one of 'day', 'night', 'unsure'"),
        (["--alert", "camera=door and camera=yard"], "can never be true"),
        (["--alert", "date<2020-01-01 and date>2021-01-01"], "can never be true"),
        (["--alert", IS_DOG, "--alert-webhook", f"htp://127.0.0.1/{SECRET}"], "starts with http://"),
        (["--alert", IS_DOG, "--alert-webhook", f"http://[{SECRET}"], "starts with http://"),
        (["--alert", IS_DOG, "--alert-command", f"./no-such-script {SECRET}"], "no program that can be run"),
        (["--alert", IS_DOG, "--alert-command", f"cat > {SECRET}"], "without a shell"),
        (["--alert", IS_DOG, "--shots", "3-10"], "can't go with --shots"),
        (["--alert-command", "cat"], "needs a condition"),
        (["--prune"], "can't go with --watch"),
        (["missing"], "is not a folder"),
    ],
)
def test_what_could_never_alert_is_refused_at_the_start_and_leaves_nothing(tmp_path, server, flags, message):
    (tmp_path / "cameras").mkdir()
    result = pipeline("caption", "cameras", *flags, "--watch", "--ask", DOG, *server.flags, cwd=tmp_path)
    assert (result.status, message in result.err, SECRET in result.err) == (2, True, False), result.err
    assert (list(tmp_path.iterdir()), server.probes) == ([tmp_path / "cameras"], [])


@pytest.mark.slow
def test_the_command_carries_on_after_a_kill_and_stops_cleanly_on_sigterm(fresh, server, monkeypatch):
    (fresh / "cameras").mkdir()
    server.answer = answering("yes")
    with webhook() as receiver:
        monkeypatch.setenv("HOOK", receiver.address)
        command = ["caption", "cameras", "--watch", "--config", "pipeline.yaml", *server.flags, "--ask", DOG]
        command += ["--set", "features.motion=null", "--set", "objects.detect=false"]
        command += ["--alert", IS_DOG, "--cooldown", "0", "--alert-webhook", "env:HOOK"]
        receiver.status = lambda _: 500
        with fresh.running(*command):
            wait_for(lambda: "Watching" in (fresh / "stderr.txt").read_text())
            shutil.copy(fresh / "raw_videos/v00.mp4", fresh / "cameras")
            wait_for(lambda: receiver.posts)
        shutil.copy(fresh / "raw_videos/v01.mp4", fresh / "cameras")
        receiver.status = lambda _: 200
        with fresh.running(*command) as process:
            wait_for(lambda: len(receiver.accepted) == 2)
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
    assert [alert["video"] for alert in receiver.accepted] == ["v00", "v01"]
    assert list(json.loads((fresh / "captions/captions.json").read_text())["results"]) == ["v00", "v01"]
    assert "v01: A dog barks." in (fresh / "stdout.txt").read_text()
    assert "done in" not in (fresh / "stderr.txt").read_text()
