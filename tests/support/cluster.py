"""A Ray cluster on loopback, in a process of its own. It prints its address, and each line it reads kills a node."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
from dataclasses import dataclass

from videoprose.pipeline.engine.executors.ray_start import LOOPBACK_ONLY, loopback_only


@dataclass
class RunningCluster:
    process: subprocess.Popen
    address: str
    raylets: list[int]

    def kill_last_node(self):
        print(file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "killed\n"


@contextlib.contextmanager
def cluster(monkeypatch, folder, *nodes, **environment):
    """Each node is a dictionary of resources, and the first is the head. Commands started meanwhile can attach."""
    for name, value in (LOOPBACK_ONLY | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}).items():
        monkeypatch.setenv(name, value)
    command = [sys.executable, "-P", __file__, json.dumps(nodes)]
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield RunningCluster(process, *json.loads(process.stdout.readline()))


def serve(nodes):
    with loopback_only():
        from ray.cluster_utils import Cluster

        running = Cluster()
        try:
            options = {"include_dashboard": False, "object_store_memory": 100 << 20, "memory": 8 << 30}
            started = [running.add_node(**options, **node) for node in nodes]
            raylets = [node.all_processes["raylet"][0].process.pid for node in started]
            print(json.dumps([running.address, raylets]), flush=True)
            for _ in sys.stdin:
                running.remove_node(started.pop(), allow_graceful=False)
                print("killed", flush=True)
        finally:
            running.shutdown()


if __name__ == "__main__":
    serve(json.loads(sys.argv[1]))
