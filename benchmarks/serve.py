"""Twenty clients at once on `pipeline serve`: whether a job is lost, and how long a search takes meanwhile.

    python benchmarks/serve.py [--clients 20] [--jobs 5] [--kills 0] [--archive 2000]
    python benchmarks/serve.py --model small --videos clips/ --jobs 1

The captions come from a mock of a served model, unless --model names a real one. Each client submits its videos one
after another, by upload and by path in turn, waits out each 429, and then follows its jobs. One more client searches
five times a second: first with an empty queue, and then for as long as there are jobs. With --kills, the server gets
SIGKILL at random moments and is started again. The folder starts with --archive captions of ten sentences each.
"""

import argparse
import http.client
import json
import os
import random
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import psutil

from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.chat_server import chat_server, said
from support.videos import write_video

SUBJECTS = ("man", "woman", "child", "dog", "car", "van", "cyclist", "courier")
ACTIONS = ("waits at", "passes", "leaves", "approaches", "stops beside")
PLACES = ("gate", "door", "garage", "fence", "ramp", "kiosk", "stairs")
MODEL_SECONDS = 0.5  # for each answer of the mock
SEARCH_PAUSE, IDLE_SEARCHES = 0.2, 50


class Server:
    """The command, on a port that stays the same through restarts."""

    def __init__(self, root: Path, flags: Sequence[str]) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.root, self.token, self._flags = root, secrets.token_hex(16), flags
        self.cpu_seconds = 0.0

    def start(self) -> None:
        command = [sys.executable, "-P", "-m", "videoprose.pipeline", "serve", "--port", str(self.port), *self._flags]
        environment = os.environ | {"VIDEOPROSE_TOKEN": self.token}
        self._process = subprocess.Popen(command, cwd=self.root, env=environment, stdout=subprocess.PIPE)
        assert self._process.stdout
        if not self._process.stdout.readline():
            raise SystemExit("The server did not start.")

    def stop(self, kills: bool = False) -> None:
        self.cpu_seconds += sum(psutil.Process(self._process.pid).cpu_times()[:4])
        if kills:
            self._process.kill()
        else:
            self._process.terminate()
        self._process.communicate()

    def ask(self, method: str, path: str, body: bytes | dict[str, Any] | None = None) -> tuple[int, Any, str | None]:
        """Return the status, the JSON and Retry-After. A request that a kill cuts off is sent again."""
        headers = {"Authorization": f"Bearer {self.token}"}
        if isinstance(body, dict):
            body, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
        deadline = time.monotonic() + 300
        while True:
            try:
                with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
                    connection.request(method, path, body, headers)
                    response = connection.getresponse()
                    return response.status, json.load(response), response.headers["Retry-After"]
            except (OSError, http.client.HTTPException):
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.5)


@contextmanager
def started_server(archive: int, flags: Sequence[str], model: str | None = None) -> Iterator[Server]:
    """Start a server in a temporary folder, in which it allows videos/."""

    def answer(number: int, _request: object) -> object:
        time.sleep(MODEL_SECONDS)
        return said(sentence(random.Random(number)))

    with tempfile.TemporaryDirectory() as folder, chat_server(wants_key=False) as mock:
        root, mock.answer, chance = Path(folder), answer, random.Random(0)
        (root / "videos").mkdir()
        blanks = (Caption(f"archive/{number}", duration=60, model="mock") for number in range(archive))
        captions = [blank.with_sentences([sentence(chance) for _ in range(10)]) for blank in blanks]
        CaptionFolder(root / "captions").write(captions)
        server = Server(root, [*(["--model", model] if model else mock.flags), "--allow", "videos", *flags])
        server.start()
        try:
            yield server
        finally:
            server.stop()


def sentence(chance: random.Random) -> str:
    return f"A {chance.choice(SUBJECTS)} {chance.choice(ACTIONS)} the {chance.choice(PLACES)}."


def make_videos(folder: Path, count: int, real: Path | None) -> list[Path]:
    paths = [folder / f"clip{number:04d}.mp4" for number in range(count)]
    if real:
        for path, original in zip(paths, sorted(real.iterdir())[:count], strict=True):
            path.write_bytes(original.read_bytes())
    else:
        for number, path in enumerate(paths):
            write_video(path, range(30), colour=(200, 8 * (number // 32 % 32), 8 * (number % 32)))
    return paths


def run_client(server: Server, videos: Sequence[Path]) -> Counter[str]:
    """Submit these videos and follow their jobs. Returns how often each thing happened."""
    events: Counter[str] = Counter()
    accepted = []
    for video in videos:
        while True:
            if int(video.stem[-1]) % 2:
                status, job, wait = server.ask("POST", "/v1/jobs", {"path": video.name})
            else:
                status, job, wait = server.ask("POST", f"/v1/uploads?name={video.name}", video.read_bytes())
            events[f"answered {status}"] += 1
            if status != 429:
                break
            time.sleep(int(wait or 0))
        accepted.append((video, job["id"]))
    for video, job_id in accepted:
        status, job = 200, {"state": "queued"}
        while status == 200 and job["state"] in ("queued", "running"):
            status, job, _ = server.ask("GET", f"/v1/jobs/{job_id}?wait=30")
        events[job["state"] if status == 200 else "lost"] += 1
        if job.get("video") == video.stem and server.ask("GET", f"/v1/videos/{video.stem}")[1]["sentences"]:
            events["with sentences under their own name"] += 1
    return events


def time_search(server: Server, chance: random.Random) -> tuple[float, bool]:
    """Return how many seconds a search took, and whether it searched pictures too."""
    time.sleep(SEARCH_PAUSE)
    query = urlencode({"q": f"{chance.choice(SUBJECTS)} {chance.choice(ACTIONS)} {chance.choice(PLACES)}"})
    started = time.perf_counter()
    status, found, _ = server.ask("GET", f"/v1/search?{query}")
    assert status == 200, found
    return time.perf_counter() - started, found["searched_pictures"]


def describe(searches: Sequence[tuple[float, bool]]) -> str:
    times = sorted(1000 * seconds for seconds, _ in searches)
    return (
        f"{len(times)} searches ({sum(by_pictures for _, by_pictures in searches)} of pictures too): "
        f"median {statistics.median(times):.0f} ms, 95th percentile {times[int(0.95 * len(times))]:.0f} ms, "
        f"slowest {times[-1]:.0f} ms; load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
    )


def kill_repeatedly(server: Server, kills: int, finished: threading.Event) -> int:
    chance = random.Random(1)
    for done in range(kills):
        if finished.wait(chance.uniform(0.2, 6)):
            return done
        server.stop(kills=True)
        server.start()
    return kills


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clients", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=5, help="of each client")
    parser.add_argument("--max-jobs", type=int, default=50, help="the server's limit")
    parser.add_argument("--kills", type=int, default=0)
    parser.add_argument("--archive", type=int, default=2000)
    parser.add_argument("--model", help="a real model, in place of the mock")
    parser.add_argument("--videos", type=Path, help="a folder of real clips, in place of generated ones")
    parser.add_argument("--index", action="store_true", help="index and search the new videos' pictures too")
    options = parser.parse_args()
    count, chance = options.clients * options.jobs, random.Random(0)
    flags = ["--max-jobs", str(options.max_jobs), *([] if options.index else ["--no-index"])]

    with started_server(options.archive, flags, options.model) as server:
        videos = make_videos(server.root / "videos", count, options.videos)
        print("idle:", describe([time_search(server, chance) for _ in range(IDLE_SEARCHES)]))
        started, finished, searches = time.monotonic(), threading.Event(), []
        with ThreadPoolExecutor(options.clients + 1) as pool:
            kills = pool.submit(kill_repeatedly, server, options.kills, finished)
            shares = (videos[first :: options.clients] for first in range(options.clients))
            clients = [pool.submit(run_client, server, share) for share in shares]
            while not all(client.done() for client in clients):
                searches.append(time_search(server, chance))
            finished.set()
        seconds = time.monotonic() - started
        events = sum((client.result() for client in clients), Counter[str]())
        added = server.ask("GET", "/v1/status")[1]["videos"] - options.archive

    if not options.kills:  # or the slowest would be the wait for a restart
        print("while captioning:", describe(searches))
    print(f"{count} videos from {options.clients} clients in {seconds:.0f} s, through {kills.result()} kills")
    print(", ".join(f"{number} {event}" for event, number in sorted(events.items())))
    print(f"The folder gained {added} videos. The server took {server.cpu_seconds:.0f} CPU-seconds.")
    if not events["done"] == events["with sentences under their own name"] == added == count:
        raise SystemExit("A job was lost, failed or was repeated.")


if __name__ == "__main__":
    main()
