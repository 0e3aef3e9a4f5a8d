"""The cosine under which a hit for a picture is weak: how many present pictures it keeps, and absent ones it refuses.

Each clip is one moment, the mean of four frames. Its middle frame, which is none of those, is a query. The query is
present in the archive of all the clips, and absent from the archive of the others. It is refused if all hits are weak.
"""

import argparse
import csv
from contextlib import closing
from pathlib import Path

import numpy as np

from videoprose.extract.decoder_process import DecoderProcess
from videoprose.pipeline.inputs.frames import SIDE
from videoprose.pipeline.search import DEFAULT_MODEL, PICTURE_FLOORS
from videoprose.pipeline.search.model import embed_picture

SHARES, QUERY = (0.125, 0.375, 0.5, 0.625, 0.875), 2  # of a clip's length, and which of them is the query


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, help="a folder of clips, each named <video>.mp4")
    parser.add_argument("table", type=Path, help="a table of video and split")
    parser.add_argument("split")
    parser.add_argument("--clips", type=int, default=100, help="at most so many")
    options = parser.parse_args()
    rows = csv.DictReader(options.table.read_text("utf-8").splitlines())
    names = sorted({row["video"] for row in rows if row["split"] == options.split})[: options.clips]

    clips = []
    with closing(DecoderProcess(60)) as decoder:
        for path in (options.videos / f"{name}.mp4" for name in names):
            info = decoder.probe(path)
            frames = decoder.frames(path, info, [share * info.duration for share in SHARES], SIDE)
            clips.append([embed_picture(DEFAULT_MODEL, frame) for frame in frames])
    vectors = np.array(clips)
    moments = np.delete(vectors, QUERY, axis=1).mean(1)
    cosines = vectors[:, QUERY] @ (moments / np.linalg.norm(moments, axis=1, keepdims=True)).T
    own, best_other = cosines.diagonal(), np.where(np.eye(len(names)), -1, cosines).max(1)

    print(f"{len(names)} clips. The query's own clip comes first for {np.mean(own > best_other):.0%}.")
    for floor in sorted({0.6, 0.65, 0.7, 0.72, 0.75, 0.78, 0.8, 0.85, PICTURE_FLOORS[DEFAULT_MODEL]}):
        print(f"floor {floor}: kept {np.mean(own >= floor):.0%}, refused {np.mean(best_other < floor):.0%}")


if __name__ == "__main__":
    main()
