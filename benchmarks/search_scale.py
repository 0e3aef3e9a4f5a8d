"""Search at 100,000 videos of ten sentences each.

The folder, its index and the queries are real, with the default model's text tower. The sentences are drawn from a
small grammar, so each word is in tens of thousands of them. The picture embeddings are synthetic, and clustered as
SigLIP's are: all lie in one cone, with topics in it, videos in a topic and segments in a video. They have nothing to
do with the queries, so no match stands out from the rest.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from videoprose.common.files import digest
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.moments import moments_of
from videoprose.pipeline.search import DEFAULT_MODEL
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.search.model import embed_text

SENTENCES, TOPICS, WIDTH, QUERIES, BATCH = 10, 2000, 768, 50, 2000
# Shares of a vector's squared length. Unrelated MSR-VTT clips have a cosine of 0.63.
CONE, TOPIC, VIDEO, SEGMENT = 0.63, 0.13, 0.12, 0.12
GRAMMAR = [
    "red blue green small large old young wet dusty bright",
    "car dog woman man child bus horse boat robot bird cyclist tractor",
    "passes enters leaves circles crosses approaches watches climbs",
    "bridge kitchen beach market forest stadium office station garden harbour",
]


def sentence(rng: random.Random) -> str:
    return "A {} {} {} the {}.".format(*(rng.choice(words.split()) for words in GRAMMAR))


def caption(number: int) -> Caption:
    rng, name = random.Random(number), f"{number // 1000:03d}/{number:06d}"
    blank = Caption(name, duration=100, model="synthetic", fingerprint=digest(name))
    return blank.with_sentences([sentence(rng) for _ in range(SENTENCES)])


def embeddings(videos: int) -> Iterator[NDArray[np.float32]]:
    rng = np.random.default_rng(0)
    spectrum = rng.permutation(np.arange(10, WIDTH + 10, dtype=np.float32) ** -0.5)  # variance falls as 1 / rank

    def directions(count: int, share: float) -> NDArray[np.float32]:
        return rng.standard_normal((count, WIDTH), np.float32) * (spectrum * share**0.5 / np.linalg.norm(spectrum))

    topics = directions(1, CONE) + directions(TOPICS, TOPIC)
    popularity = 1 / np.arange(10, TOPICS + 10)
    for first in range(0, videos, BATCH):
        count = min(BATCH, videos - first)
        centres = topics[rng.choice(TOPICS, count, p=popularity / popularity.sum())] + directions(count, VIDEO)
        rows = centres.repeat(SENTENCES, 0) + directions(count * SENTENCES, SEGMENT)
        yield rows / np.linalg.norm(rows, axis=1, keepdims=True)


def time_each(label: str, calls: list[Callable[[], object]]) -> None:
    cpu, wall = [], []
    for call in calls:
        started = time.process_time(), time.monotonic()
        call()
        cpu.append(time.process_time() - started[0])
        wall.append(time.monotonic() - started[1])
    figures = (f"median {statistics.median(each):.2f}, slowest {max(each):.2f}" for each in (cpu, wall))
    print("{}: CPU-s {}; wall {}".format(label, *figures), flush=True)


def build(out: Path, videos: int, queries: NDArray[np.float32]) -> None:
    """Leaves the cosine of every segment with every query, from which exact search's results are read."""
    captions = list(map(caption, range(videos)))
    CaptionFolder(out / "05_captions", of_run=True).write(captions)
    archive, cosines = SearchIndex(out), []
    for first, rows in zip(range(0, videos, BATCH), embeddings(videos), strict=True):
        moments = (moment for each in captions[first : first + BATCH] for moment in moments_of(each))
        archive.pictures.add([each.segment.key for each in moments if each.segment], rows)
        cosines.append(queries @ rows.T)
    np.save(out / "cosines.npy", np.hstack(cosines))


def measure_search(out: Path, queries: list[str]) -> None:
    ask = SearchIndex(out).search
    time_each("the first query, which reads the index from disk", [partial(ask, "a first query")])
    time_each("a query", [partial(ask, f"Then {query}") for query in queries])  # new to the text tower's cache
    found, archive = [], SearchIndex(out)
    for query, cosines in zip(queries, np.load(out / "cosines.npy"), strict=True):
        hits = archive.search(query, by="pictures")
        rows = {int(hit.video[4:]) * SENTENCES + round(hit.timestamp[0] / 10) for hit in hits if hit.timestamp}
        found.append(len(rows & set(np.argpartition(-cosines, 10)[:10].tolist())) / 10)
    print(f"of exact search's top ten: {statistics.mean(found):.1%}, and {min(found):.0%} for the worst query")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder for about 3 GB, which a second run reuses")
    parser.add_argument("--videos", type=int, default=100_000)
    options = parser.parse_args()
    queries = [sentence(random.Random(-number)) for number in range(1, QUERIES + 1)]
    if not (options.out / "cosines.npy").exists():
        build(options.out, options.videos, np.stack([embed_text(DEFAULT_MODEL, query) for query in queries]))
    embed_text(DEFAULT_MODEL, "loads the model")
    measure_search(options.out, queries)


if __name__ == "__main__":
    main()
