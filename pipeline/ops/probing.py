"""Probing: each video's fingerprint, duration, size and tracks."""

from collections.abc import Collection
from dataclasses import asdict, fields, replace
from pathlib import Path

from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.video import VideoInfo
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Op, Results
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.video import Video, fingerprint
from videoprose.pipeline.ops.processing import one_by_one

DOWNLOADS_AT_ONCE = 4
INFO_FIELDS = {field.name for field in fields(VideoInfo)}


def probe(run: Run, journal: Path, videos: Collection[Video], deadline: float) -> Results[Video]:
    return run.map(probing_op(journal, videos, deadline), videos)


def probed_videos(results: Results[Video]) -> list[Video]:
    """Return the videos that could be read, with what probing found."""
    return [
        replace(video, fingerprint=record["fingerprint"], info=VideoInfo(**record["info"]))
        for video, record in results.done
    ]


def probing_op(journal: Path, videos: Collection[Video], deadline: float) -> Op[Video]:
    is_remote = any(video.source and video.source.is_remote for video in videos)
    return Op(
        label="probing",
        journal=journal,
        key=probe_key,
        name=lambda video: video.id,
        process=one_by_one(probe_video, deadline),
        needs=Needs(gigabytes=0.5, ray_above=500, io_threads=DOWNLOADS_AT_ONCE if is_remote else None),
        fields=frozenset({"fingerprint", "info"}),
        is_valid=lambda video, record: "failure" in record or record["info"].keys() <= INFO_FIELDS,
    )


def probe_key(video: Video) -> str:
    """Return a probe's cache key, which changes with the file's size or modification time."""
    return f"{video.file}|{video.file_signature()}"


def probe_video(deadline: float, worker: Worker, video: Video) -> Record:
    assert video.source
    assert video.file
    with video.source.local_path(video.file) as path:
        # First, so that a file past a limit isn't read to its end.
        info = worker.load(DecoderProcess, deadline).probe(path)
        return {"fingerprint": fingerprint(path), "info": asdict(info)}
