"""Files arrive in a watched folder while the watcher is killed at random. Is any caption or alert lost or repeated?

    python benchmarks/watch_kills.py SCRATCH [--files 1000] [--kills 12] [--seed 0]
    python benchmarks/watch_kills.py SCRATCH --kills 0     # for memory, since a restart would hide its growth

The model is a mock on loopback, and the videos and the backbone are tiny. Four cameras write files, half of them in
place with a pause and half under a temporary name, and delete them some time after they are captioned. A third of the
files are red, for which the mock answers yes. The webhook turns down a tenth of its requests. A quarter of the kills
are followed by another during the restart. It exits with 1 if a caption or an alert is missing or doubled.
"""

import argparse
import base64
import io
import json
import random
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.backbones import TINY_TIMM, save_timm
from support.chat_server import chat_server, said
from support.videos import write_video
from support.webhooks import webhook

QUESTION = "Is there a dog?"
SECONDS_APART, MOST_AHEAD, FILES_KEPT = 0.25, 12, 50  # the cameras wait if they are so many files ahead
PATIENCE_SECONDS = 600


def name_of(number: int) -> str:
    return f"camera{number % 4}/clip{number:05d}"


def is_red(number: int) -> bool:
    return number % 3 == 0


def answer(_: int, body: dict[str, Any]) -> Any:
    *pictures, prompt = body["messages"][0]["content"]
    if QUESTION not in prompt["text"]:
        return said("A shadow moves.")
    data = base64.b64decode(pictures[0]["image_url"]["url"].partition(",")[2])
    red, _, blue = np.array(Image.open(io.BytesIO(data)))[-1, -1].astype(int)
    return said("yes" if red > blue else "no")


def record(cameras: Path, number: int) -> None:
    """Write a clip of a third of a second, whose frames show its number."""
    colour = (220, 10 * (number // 250), 30) if is_red(number) else (30, 10 * (number // 250), 220)
    draft = write_video(cameras.with_name("draft.mp4"), range(number % 250, number % 250 + 10), colour=colour)
    data, path = draft.read_bytes(), cameras / f"{name_of(number)}.mp4"
    target = path.with_suffix(".mp4.part") if number // 4 % 2 else path
    path.parent.mkdir(exist_ok=True)
    with target.open("wb", buffering=0) as file:
        file.write(data[: len(data) // 2])
        time.sleep(SECONDS_APART / 2)
        file.write(data[len(data) // 2 :])
    target.rename(path)


class Watcher:
    def __init__(self, scratch: Path, flags: list[str]) -> None:
        self._scratch, self._command = scratch, [sys.executable, "-m", "videoprose.pipeline", "caption", *flags]
        self.start()

    def start(self) -> None:
        with (self._scratch / "stdout.txt").open("a") as out, (self._scratch / "stderr.txt").open("a") as err:
            self.process = psutil.Popen(self._command, cwd=self._scratch, stdout=out, stderr=err)

    def kill_and_restart(self) -> None:
        self.process.kill()
        self.process.wait()
        self.start()

    def megabytes(self) -> float:
        """Return the resident memory of the watcher and its decoders."""
        total = 0
        for process in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total / 1e6

    def printed(self) -> Counter[str]:
        lines = (self._scratch / "stdout.txt").read_text().splitlines()
        return Counter(line.partition(":")[0] for line in lines if line.startswith("camera"))

    def waiting(self) -> Iterator[None]:
        """Yield again and again, for a loop that waits. It gives up if the watcher ends, or after a long time."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            yield
            time.sleep(0.05)
        raise SystemExit(f"The watcher ended or got stuck: see {self._scratch / 'stderr.txt'}")


def run_cameras(watcher: Watcher, cameras: Path, options: argparse.Namespace) -> tuple[int, dict[int, float]]:
    """Write the files, and kill the watcher meanwhile. Returns the kills, and its memory at each file."""
    lot, kills, memory = random.Random(options.seed), 0, {}
    kill_after = set(lot.sample(range(options.files), options.kills))
    for number in range(options.files):
        for _ in watcher.waiting():
            printed = watcher.printed()
            if number - len(printed) < MOST_AHEAD:
                break
        memory[number] = watcher.megabytes()
        record(cameras, number)
        time.sleep(lot.uniform(0, SECONDS_APART))
        if name_of(number - FILES_KEPT) in printed:
            (cameras / f"{name_of(number - FILES_KEPT)}.mp4").unlink()
        if number in kill_after:
            for seconds in [lot.uniform(0, 3), lot.uniform(0, 10)][: 1 + (lot.random() < 0.25)]:
                time.sleep(seconds)
                watcher.kill_and_restart()
                kills += 1
    return kills, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scratch", type=Path, help="a folder that doesn't exist yet")
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    scratch, lot = options.scratch.absolute(), random.Random(options.seed)
    (scratch / "cameras").mkdir(parents=True)
    save_timm(scratch / "backbone.safetensors")
    names = {name_of(number) for number in range(options.files)}
    red_names = {name_of(number) for number in range(options.files) if is_red(number)}

    with chat_server(wants_key=False) as model, webhook() as receiver:
        model.answer, receiver.status = answer, lambda _: 503 if lot.random() < 0.1 else 200
        settings = [f"features.appearance={TINY_TIMM}", "features.appearance_weights=backbone.safetensors"]
        flags = ["cameras", "--watch", *model.flags, "--ask", QUESTION, "--alert", f"{QUESTION}=yes", "--cooldown=0"]
        flags += [
            "--alert-webhook",
            receiver.address,
            *(f"--set={each}" for each in [*settings, "objects.detect=false"]),
        ]
        watcher = Watcher(scratch, flags)
        try:
            for _ in watcher.waiting():
                if "Watching" in (scratch / "stderr.txt").read_text():
                    break
            kills, memory = run_cameras(watcher, scratch / "cameras", options)
            for _ in watcher.waiting():
                if watcher.printed().keys() >= names and {each["video"] for each in receiver.accepted} >= red_names:
                    break
        finally:
            watcher.process.terminate()
            watcher.process.wait()

    listed = json.loads((scratch / "captions/captions.json").read_text())["results"]
    alerts = {each["id"]: each for each in receiver.accepted}
    contents = (body["messages"][0]["content"] for _, body in model.requests)
    requests = sum(QUESTION not in content[-1]["text"] for content in contents)
    print(f"{options.files} files and {kills} kills; load {psutil.getloadavg()[1]:.1f} on {psutil.cpu_count()} cores")
    print(f"captions: {len(listed)} listed, {watcher.printed().total()} printed, {requests} asked of the model")
    print(f"alerts: {len(red_names)} due, {len(alerts)} ids delivered, {len(receiver.accepted) - len(alerts)} repeats")
    print(f"requests that the webhook turned down: {len(receiver.posts) - len(receiver.accepted)}")
    for first in range(0, options.files, 100):
        some = [memory[number] for number in range(first, min(first + 100, options.files))]
        print(f"memory from file {first}: median {statistics.median(some):.0f} MB, most {max(some):.0f} MB")
    print(f"CPU-seconds of the watchers: {sum(psutil.Process().cpu_times()[2:4]):.0f}")
    is_right = listed.keys() == names and all(len(sentences) == 1 for sentences in listed.values())
    is_right &= sorted(each["video"] for each in alerts.values()) == sorted(red_names)
    is_right &= all(each["frame_base64"] for each in alerts.values())
    raise SystemExit(0 if is_right else "A caption or an alert is missing or doubled.")


if __name__ == "__main__":
    main()
