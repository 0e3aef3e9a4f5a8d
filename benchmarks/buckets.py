"""The time to caption videos from a bucket, with an empty cache, against the same files on disk.

python benchmarks/buckets.py s3://bucket/prefix folder [flags for `pipeline caption`]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import cpu_seconds


def main() -> None:
    if len(sys.argv) < 3:
        raise SystemExit(__doc__)
    captions = []
    for address in sys.argv[1:3]:
        with tempfile.TemporaryDirectory() as folder:
            flags = ["--out", f"{folder}/out", "--set", f"cache.folder={folder}/cache", *sys.argv[3:]]
            command = [sys.executable, "-P", "-m", "videoprose.pipeline", "caption", address, *flags]
            wall, cpu = time.monotonic(), cpu_seconds()
            subprocess.run(command, check=True, capture_output=True)
            print(f"{address}: {time.monotonic() - wall:.1f} s, {cpu_seconds() - cpu:.1f} CPU-seconds", flush=True)
            captions.append(Path(folder, "out/captions.json").read_text())
    print("The captions are", "the same." if captions[0] == captions[1] else "different.")


if __name__ == "__main__":
    main()
