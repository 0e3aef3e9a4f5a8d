"""How busy the workers keep a stand-in for a GPU, which takes a fixed time for a batch of any size.

    python benchmarks/feeding.py [--feeders 1 2 4 8] [--batch-seconds 4]

All but the network is real: the executor's threads, decoding 720p, the frame store, the processor and the batching.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from threading import Event
from unittest import mock

from footage import sample_video

from videoprose.common.batching import Batcher, Request
from videoprose.extract.probe import probe
from videoprose.models.pretrained.local import PROMPT_COST
from videoprose.models.pretrained.model import Completion
from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline.backends import local
from videoprose.pipeline.engine.executors import in_process
from videoprose.pipeline.engine.op import Needs
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.inputs.source import Folder
from videoprose.pipeline.inputs.video import Segment, Video, fingerprint
from videoprose.pipeline.ops.captioning import write_sentences
from videoprose.pipeline.ops.processing import with_frames
from videoprose.pipeline.settings.tree import Config

SEGMENT_SECONDS = 5


def measure(videos: Sequence[Video], feeders: int, batch_seconds: float, batch_size: int) -> str:
    spans: list[tuple[float, float, int]] = []

    def stand_in(requests: Sequence[Request]) -> list[list[Completion]]:
        started = time.monotonic()
        time.sleep(batch_seconds)
        spans.append((started, time.monotonic(), len(requests)))
        return [[Completion("A pattern.")] for _ in requests]

    batcher = Batcher(stand_in, batch_size * (PROMPT_COST + 1))
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(in_process, "usable_cores", return_value=feeders),
        mock.patch.object(local, "load_batched_model", return_value=batcher),
    ):
        backend = local.LocalBackend(PretrainedSettings(precision="bfloat16", samples=1), Config(), None)
        store, pool = FrameStore(Path(folder), 1e9, 60), in_process.LocalPool()
        process, chunks = with_frames(store, write_sentences, backend, store), list(map(segments_of, videos))
        answered = sum(len(records) for _, records in pool.map(process, Needs(gpu="shared"), chunks, "meta", Event()))
        pool.close()
    busy, whole = sum(end - start for start, end, _ in spans), spans[-1][1] - spans[0][0]
    rates = f"{answered / len(spans):.0f} segments a batch, {answered / whole:.1f} a second"
    return f"busy {busy / whole:.0%} from its first batch on; {rates}"


def segments_of(video: Video) -> list[Segment]:
    starts = range(0, int(video.duration or 0), SEGMENT_SECONDS)
    return [Segment(video, at, at + SEGMENT_SECONDS, tuple(at + part + 0.5 for part in range(4))) for at in starts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--feeders", type=int, nargs="+", default=[1, 2, 4, 8])
    parser.add_argument("--batch-seconds", type=float, default=4)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--videos", type=int, default=24)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        paths = [sample_video(Path(folder, f"{number}.mp4"), 8 * SEGMENT_SECONDS) for number in range(options.videos)]
        videos = [Video(at.stem, fingerprint(at), file=at.name, info=probe(at), source=Folder(folder)) for at in paths]
        for feeders in options.feeders:
            print(
                f"{feeders} feeders: {measure(videos, feeders, options.batch_seconds, options.batch_size)}", flush=True
            )


if __name__ == "__main__":
    main()
