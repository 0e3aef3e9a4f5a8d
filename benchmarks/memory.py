"""Peak memory of captioning a video, against the same video ten times over: the command and its decoders together.

python benchmarks/memory.py ten_minutes.mp4 [flags for `pipeline caption`]
"""

import sys
import tempfile
from pathlib import Path

from footage import ffmpeg
from timing import cost_of


def peak_bytes(video: Path, flags: list[str]) -> int:
    command = [sys.executable, "-P", "-m", "videoprose.pipeline", "caption", str(video), "--executor", "local"]
    return cost_of([*command, "--out", video.with_suffix(""), *flags]).peak_bytes


def main() -> None:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, 10):
            video = Path(folder, f"{times}.mp4")
            ffmpeg("-stream_loop", times - 1, "-i", sys.argv[1], "-c", "copy", video)
            peaks.append(peak_bytes(video, sys.argv[2:]) / 2**20)
    print(f"Once {peaks[0]:.0f} MiB, ten times {peaks[1]:.0f} MiB: {peaks[1] / peaks[0]:.2f}×")


if __name__ == "__main__":
    main()
