"""Peak memory of captioning a video, against the same video ten times over: the command and its decoders together.

python benchmarks/memory.py ten_minutes.mp4 [flags for `pipeline caption`]
"""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from footage import ffmpeg


def peak_bytes(video: Path, flags: list[str]) -> int:
    command = [sys.executable, "-P", "-m", "videoprose.pipeline", "caption", str(video), "--executor", "local"]
    process, peak = psutil.Popen([*command, "--out", str(video.with_suffix("")), *flags], stdout=sys.stderr), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(0.2)
    if process.returncode:
        raise SystemExit(process.returncode)
    return peak


def main() -> None:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, 10):
            ffmpeg("-stream_loop", times - 1, "-i", sys.argv[1], "-c", "copy", video := Path(folder, f"{times}.mp4"))
            peaks.append(peak_bytes(video, sys.argv[2:]) / 2**20)
    print(f"Once {peaks[0]:.0f} MiB, ten times {peaks[1]:.0f} MiB: {peaks[1] / peaks[0]:.2f}×")


if __name__ == "__main__":
    main()
