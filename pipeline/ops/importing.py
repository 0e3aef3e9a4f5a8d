"""Importing: fingerprint and check features that were made elsewhere. It takes the place of probing."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from videoprose.common.files import digest
from videoprose.extract.imported import ImportedStream
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Op
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.source import file_signature
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.processing import one_by_one


def import_features(
    run: Run, journal: Path, videos: Collection[Video], streams: Sequence[ImportedStream]
) -> list[Video]:
    """Return the videos whose features can be read and are as wide as most, with their fingerprints."""
    results = run.map(importing_op(journal, streams), videos)
    counts = Counter(tuple(record["widths"]) for _, record in results.done)
    usual = list(counts.most_common(1)[0][0]) if counts else []
    usable = []
    for video, record in results.done:
        if record["widths"] == usual:
            usable.append(replace(video, fingerprint=record["fingerprint"]))
        else:
            problem = f"has features of width {record['widths']}, where most have {usual}"
            run.fail(video.id, f"{problem}; save them with the shape (time, width)")
    return usable


def importing_op(journal: Path, streams: Sequence[ImportedStream]) -> Op[Video]:
    signature = cache(file_signature)  # an HDF5 file is every video's file

    def key(video: Video) -> str:
        pairs = zip(streams, video.imported_as, strict=True)
        files = [stream.file_of(name) for stream, name in pairs if name in stream.ids]
        return digest([video.imported_as, [(file.name, signature(file)) for file in files]])

    return Op(
        label="importing",
        journal=journal,
        key=key,
        name=lambda video: video.id,
        process=one_by_one(_fingerprint, FeatureReader(imported=[stream.source for stream in streams])),
        needs=Needs(chunk_size=16, ray_above=50_000),
        fields=frozenset({"fingerprint", "widths"}),
    )


def lacking_a_stream(videos: Iterable[Video], streams: Sequence[ImportedStream]) -> list[str]:
    return [
        video.id
        for video in videos
        if any(name not in stream.ids for stream, name in zip(streams, video.imported_as, strict=True))
    ]


def _fingerprint(reader: FeatureReader, _: Worker, video: Video) -> Record:
    arrays = reader.read_imported(video).values()
    contents = [(array.shape, hashlib.sha256(array.tobytes()).hexdigest()) for array in arrays]
    return {"fingerprint": digest(contents), "widths": [array.shape[1] for array in arrays]}
