"""Recall of a video from one of its references, by pictures, words and both.

Caption the videos first, with a model that has not seen their references. Hits are moments; a video's rank is that of
its best moment among the distinct videos.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from videoprose.pipeline.engine.console import show_messages
from videoprose.pipeline.search import SEARCH_BY
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.settings.tree import Config

CUTOFFS = (1, 5, 10)


def rank(archive: SearchIndex, query: str, video: str, by: str) -> float:
    videos = list(dict.fromkeys(hit.video for hit in archive.search(query, 200, by)))
    return videos.index(video) + 1 if video in videos else np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder of captions")
    parser.add_argument("references", type=Path, help="a table of video and caption")
    parser.add_argument("--queries", type=int, default=1, help="how many of each video's references, from the first")
    parser.add_argument("--model")
    options = parser.parse_args()
    show_messages()
    archive = SearchIndex(options.out, options.model)
    archive.update_pictures(Config(executor="local"))
    references: dict[str, list[str]] = {video: [] for video in archive.library.folder.captions()}
    for row in csv.DictReader(options.references.read_text("utf-8").splitlines()):
        references.get(row["video"], []).append(row["caption"])
    queries = [(query, video) for video, texts in references.items() for query in texts[: options.queries]]
    ranks = np.array([[rank(archive, *query, by) for by in SEARCH_BY] for query in queries])
    print(f"{len(queries)} queries, {len(references)} videos")
    for by, column in zip(SEARCH_BY, ranks.T, strict=True):
        recalls = "  ".join(f"R@{cutoff} {np.mean(column <= cutoff):.1%}" for cutoff in CUTOFFS)
        print(f"{by:9}{recalls}  MRR {np.mean(1 / column):.3f}")
    gains = 1 / ranks[:, 0] - 1 / ranks[:, 1]
    print(f"MRR of both over pictures: {gains.mean():+.3f} ± {1.96 * gains.std(ddof=1) / len(gains) ** 0.5:.3f}")


if __name__ == "__main__":
    main()
