"""Real processes: Ray, Ctrl-C and kill -9."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from support.projects import still_running, wait_for

pytestmark = pytest.mark.slow

COMMAND = (sys.executable, "-P", "-m", "videoprose.pipeline")
RUN = ("run", "--to", "captions")


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def name_of(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return " ".join(process.cmdline())[:200]
    return ""


def assert_same_result(project, other):
    assert (project.weights(), project.captions()) == (other.weights(), other.captions())


def test_killed_in_extraction_and_again_in_training_a_run_ends_as_if_unbroken(fresh, finished_project):
    with fresh.running(*RUN) as process:
        wait_for(lambda: len(fresh.feature_files()) >= 4)
        process.send_signal(signal.SIGSTOP)
        refused, children = fresh.pipeline(*RUN), family(process)
        process.kill()
    assert refused.status == 1
    assert "Another run is working" in refused.err
    assert children
    wait_for(lambda: not still_running(children), 30)
    assert fresh.status()["features"].startswith("partial")
    kept = fresh.feature_files()

    with fresh.running(*RUN) as process:
        wait_for(lambda: any(log.read_text() for log in fresh.root.glob("artifacts/04_train/runs/*/log.jsonl")))
        process.kill()
    assert re.match(r"partial \([12] of 3 epochs", fresh.status()["train"])
    assert "epoch 1:" not in fresh.pipeline(*RUN).err
    assert kept.items() <= fresh.feature_files().items()
    assert_same_result(fresh, finished_project)


@pytest.mark.parametrize(
    ("executor", "how"), [("local", signal.SIGINT), ("ray", signal.SIGINT), ("ray", signal.SIGKILL)]
)
def test_nothing_keeps_running_and_no_video_is_blamed(fresh, finished_project, executor, how):
    with fresh.running(*RUN, "--executor", executor) as process:
        wait_for(fresh.feature_files)
        children = family(process)
        (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
        process.wait(120)
    wait_for(lambda: not still_running(children), 30)
    if how == signal.SIGINT:
        assert process.returncode == 130
        assert "Traceback" not in (fresh / "stderr.txt").read_text()
    assert fresh.pipeline(*RUN).status == 0
    assert_same_result(fresh, finished_project)


def test_a_ray_worker_killed_mid_run_loses_nothing(fresh, finished_project):
    def extracting():
        return [child.parent() for child in family(process) if "decoder_child" in name_of(child)]

    with fresh.running("run", "--to", "features", "--executor", "ray", "--set", "workers=1") as process:
        wait_for(fresh.feature_files)
        wait_for(extracting)[0].kill()
        assert process.wait(300) == 0
    assert "A Ray worker died" in (fresh / "stderr.txt").read_text()
    assert fresh.pipeline(*RUN).status == 0
    assert_same_result(fresh, finished_project)


def can_trace():
    return shutil.which("strace") and subprocess.run(["strace", "true"], capture_output=True).returncode == 0


@pytest.mark.skipif(not can_trace(), reason="strace is not installed, or not allowed")
def test_ray_equals_in_process_and_stays_on_loopback_beside_a_users_own_modules(fresh, finished_project):
    for name in ("eval.py", "models.py", "extract.py", "pipeline.py", "common.py"):
        (fresh / name).write_text("raise SystemExit('the user\\'s own file was imported')")
    trace = ("strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto", "-o", "calls.txt")
    with fresh.running(*RUN, "--executor", "ray", command=(*trace, *COMMAND)) as process:
        assert process.wait(600) == 0
    addresses = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', (fresh / "calls.txt").read_text()))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert_same_result(fresh, finished_project)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "pydantic", "torch", "ray"}),
        (["status"], {"torch", "ray", "spacy", "av"}),
        (list(RUN), {"torch", "ray", "spacy", "av"}),
        (["caption", "raw_videos", "--model", "artifacts/04_train/model"], {"ray", "spacy", "decord"}),
    ],
    ids=["help", "status", "a finished run", "a handful of videos"],
)
def test_what_a_command_does_not_need_is_not_imported(finished, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    result = subprocess.run(command, cwd=finished.root, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"(?m)\| +(\w+)$", result.stderr))
    assert "videoprose" in imported
    assert not imported & unwanted
