"""Attaching to a cluster of two nodes on loopback."""

import socket
import subprocess
import sys
from collections import Counter

import h5py
import numpy as np
import psutil
import pytest
from support.cluster import cluster
from support.projects import read_lines, wait_for

from videoprose.common.errors import UsageError
from videoprose.pipeline.engine.executors.placement import Placement, place
from videoprose.pipeline.engine.op import Needs

ONE_CPU = {"num_cpus": 1}
# Ray hands out GPUs by number alone. This lets the servers that it places on them compute on the CPU.
PRETEND_GPU = """
import sys
if any("default_worker" in argument for argument in sys.orig_argv):
    from videoprose.pipeline.ops import features

    def load_backbones(settings, recipes, device, real=features.load_backbones):
        import os, torch
        from videoprose.extract import inference

        with open(os.environ["SERVER_LOG"], "a") as log:
            print(os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES"), file=log)
        inference.start_inference = lambda backbones, *_: inference.GpuRunner(
            backbones, torch.device("cpu"), torch.float32
        )
        return real(settings, recipes, type(device)("cpu", 1))

    features.load_backbones = load_backbones
"""


def assert_each_video_done_once(project, reference, tolerance=0.0):
    (journal,) = (project / "artifacts/02_features/journals").iterdir()
    records = read_lines(journal)
    assert set(Counter(key for key, _ in records).values()) == {1}
    assert len(records) == 12
    assert project.failures("02_features") == {}
    for paths in zip(sorted(project.feature_files()), sorted(reference.feature_files()), strict=True):
        np.testing.assert_allclose(*(h5py.File(path)["rows"][:] for path in paths), atol=tolerance, rtol=0)


def is_decoding(raylet):
    try:
        return any("decoder_child" in " ".join(child.cmdline()) for child in psutil.Process(raylet).children(True))
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
def test_a_node_is_killed_mid_run_and_the_cluster_outlives_the_command(fresh, finished_project, monkeypatch, tmp_path):
    assert fresh.pipeline("run", "--only", "raw_videos").status == 0
    # The second node's decoder stalls, so it is sure to hold a video when it is killed.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys, time\n"
        "if 'videoprose.extract.decoder_child' in sys.orig_argv and os.environ.get('STALL'): time.sleep(20); exit()"
    )
    stalling = ONE_CPU | {"env_vars": {"STALL": "1", "PYTHONPATH": str(tmp_path)}}
    with cluster(monkeypatch, tmp_path, ONE_CPU, stalling) as nodes:
        with fresh.running("run", "--to", "features", "--ray-address", nodes.address) as process:
            wait_for(lambda: is_decoding(nodes.raylets[1]))
            nodes.kill_last_node()
            assert process.wait(300) == 0
        assert "A Ray worker died" in (fresh / "stderr.txt").read_text()
        assert_each_video_done_once(fresh, finished_project)

        model = finished_project / "artifacts/04_train/model"
        with fresh.running(
            "caption", "raw_videos/v10.mp4", "--model", model, "--ray-address", nodes.address
        ) as process:
            assert process.wait(300) == 0
        assert "Attaching" in (fresh / "stderr.txt").read_text()
        assert finished_project.captions()["v10"][0]["sentence"] in (fresh / "captions/captions.csv").read_text()


@pytest.mark.slow
def test_cpu_workers_feed_one_server_a_gpu_and_outlive_it(fresh, finished_project, monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(PRETEND_GPU)
    assert fresh.pipeline("run", "--only", "raw_videos").status == 0
    log, gpu_alone = tmp_path / "servers.txt", {"num_cpus": 0, "num_gpus": 1}
    environment = {"PYTHONPATH": str(tmp_path), "SERVER_LOG": str(log)}
    with (
        cluster(monkeypatch, tmp_path, {"num_cpus": 3}, gpu_alone, **environment) as nodes,
        fresh.running("run", "--to", "features", "--ray-address", nodes.address) as process,
    ):
        first = psutil.Process(int(wait_for(lambda: log.exists() and log.read_text()).split()[0]))
        assert nodes.raylets[1] in [parent.pid for parent in first.parents()]
        first.kill()
        assert process.wait(300) == 0
    assert [line.split()[1] for line in log.read_text().splitlines()] == ["0", "0"]
    assert_each_video_done_once(fresh, finished_project, tolerance=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["auto", "cpu"])
def test_a_cluster_tells_its_hardware_though_its_gpu_has_no_cores(monkeypatch, tmp_path, device):
    with cluster(monkeypatch, tmp_path, ONE_CPU, {"num_cpus": 0, "num_gpus": 1}) as nodes:
        asking = (
            "from videoprose.pipeline.settings.layers import build_config\n"
            "from videoprose.pipeline.engine.executors import Executor\n"
            f"with Executor(build_config(dict(ray_address='{nodes.address}', device='{device}'))) as executor:\n"
            "    print(executor.hardware().gigabytes * executor.gigaflops() > 0)"
        )
        assert "True" in subprocess.check_output([sys.executable, "-P", "-c", asking], text=True, timeout=120)


@pytest.mark.slow
def test_nodes_that_see_other_files_are_named_before_any_work(fresh, monkeypatch, tmp_path):
    (tmp_path / "nodes/raw_videos").mkdir(parents=True)  # as an empty mount point would be
    with cluster(monkeypatch, tmp_path / "nodes", ONE_CPU) as nodes:
        # /proc/self/cwd is another folder in each process.
        for flag, folder in (("--videos", "/proc/self/cwd/raw_videos"), ("--out", "/proc/self/cwd/out")):
            with fresh.running("run", flag, folder, "--ray-address", nodes.address) as process:
                assert process.wait(300) == 1
            assert f"doesn't see {folder}" in (fresh / "stderr.txt").read_text()
    assert not list(fresh.root.rglob("journal*"))


def test_a_wrong_address_is_refused_at_once(fresh):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        result = fresh.pipeline("run", "--ray-address", f"127.0.0.1:{unheard.getsockname()[1]}")
    assert (result.status, "No Ray cluster answers" in result.err) == (1, True)
    assert fresh.pipeline("run", "--ray-address", "head").status == 2
    assert fresh.pipeline("run", "--ray-address", "auto", "--executor", "local").status == 2


def node(cpus, gigabytes=100, gpus=0):
    return {"CPU": cpus, "memory": gigabytes * 2**30, "GPU": gpus}


GB = 2**30
PLAIN, WITH_BACKBONES = Needs(gigabytes=2), Needs(gigabytes=2, gpu="shared")


@pytest.mark.parametrize(
    ("needs", "nodes", "chunks", "workers", "expected"),
    [
        (PLAIN, [node(8), node(4)], 99, None, Placement(12, 1, worker_bytes=2 * GB)),
        (PLAIN, [node(16, gigabytes=8)], 99, None, Placement(4, 4, worker_bytes=2 * GB)),
        (PLAIN, [node(2, gigabytes=1)], 99, None, Placement(1, 2)),
        (PLAIN, [node(8), node(8)], 1, None, Placement(1, 8, worker_bytes=2 * GB)),
        (PLAIN, [node(8)], 99, 2, Placement(2, 4)),
        (PLAIN, [node(0)], 99, None, Placement(1, 1)),
        (PLAIN, [node(8, gpus=2)], 99, None, Placement(2, 1, worker_gpus=0.999)),
        (WITH_BACKBONES, [node(8, gpus=2), node(32)], 99, None, Placement(38, 1, 0, GB * 3 // 4, gpu_servers=2)),
    ],
)
def test_placement(needs, nodes, chunks, workers, expected):
    assert place(needs, nodes, chunks, workers, "auto") == expected


def test_asking_for_cuda_on_a_cluster_without_it():
    with pytest.raises(UsageError, match="no Ray node has a GPU"):
        place(PLAIN, [node(8)], 9, None, "cuda")
