"""Peak memory of extracting a 20-minute video, against a 2-minute one: the run and its decoder together."""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from footage import sample_project


def peak_bytes(folder: Path, minutes: int) -> int:
    command = [sys.executable, "-P", "-m", "videoprose.pipeline", "run", "--to", "features", "--set", "device=cpu"]
    process, peak = psutil.Popen([*command, *sample_project(folder, 1, 60 * minutes)], cwd=folder), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(process.returncode)
    return peak


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        short, long = (peak_bytes(Path(folder, str(minutes)), minutes) for minutes in (2, 20))
    print(f"2 minutes {short / 2**20:.0f} MiB, 20 minutes {long / 2**20:.0f} MiB: {long / short:.2f}×")


if __name__ == "__main__":
    main()
