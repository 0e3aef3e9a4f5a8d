"""Time and memory of finding duplicates among made-up segments, a tenth of which are noisy copies of others.

A fifth come from one still camera, and so crowd into the same buckets.
"""

import argparse
import time
import tracemalloc

import numpy as np

from videoprose.models.duplicates import GRID, PARTS, group_duplicates, signature


def made_up(count: int) -> tuple[list[str], np.ndarray]:
    random, copies, still = np.random.default_rng(0), count // 10, count // 5
    coarse = random.normal(110, 45, (count - copies, 1, GRID // 2, GRID // 2))
    coarse[:still] = coarse[0]
    pictures = coarse.repeat(2, 2).repeat(2, 3) + random.normal(0, 8, (count - copies, PARTS, GRID, GRID))
    originals = random.choice(count - copies, copies, replace=False)
    pictures = np.concatenate([pictures, pictures[originals] + random.normal(0, 1.5, (copies, PARTS, GRID, GRID))])
    return list(map(signature, pictures.clip(0, 255).astype(np.uint8))), np.r_[: count - copies, originals]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[10_000, 100_000])
    for count in parser.parse_args().counts:
        (signatures, truth), started = made_up(count), time.process_time()
        found, seconds = np.array(group_duplicates(signatures)), time.process_time() - started
        tracemalloc.start()
        group_duplicates(signatures)
        peak, is_copy = tracemalloc.get_traced_memory()[1], truth != np.arange(count)
        tracemalloc.stop()
        print(
            f"{count:,}: {seconds:.2f} CPU-seconds, {peak / 2**20:.0f} MiB; {(found == truth)[is_copy].sum()} of "
            f"{is_copy.sum()} copies found, {(found != truth)[~is_copy].sum()} others grouped"
        )


if __name__ == "__main__":
    main()
