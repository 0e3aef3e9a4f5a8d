"""Extraction's CPU time on one core, against the limit: ffmpeg decoding to nowhere, plus the bare forward passes.

Ours is all that a run does for a video: probing, fingerprinting, decoding in a child process, preparing, the forward
passes, and writing and reading back the features. Both sides have their models loaded before the clock starts.
"""

import argparse
import os
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch
from footage import ffmpeg, sample_video
from timing import cpu_seconds, side_by_side

from videoprose.extract.backbones import load_backbone
from videoprose.extract.probe import probe
from videoprose.extract.sampling import sample_times
from videoprose.extract.settings import FeatureSettings
from videoprose.extract.store import StreamStore
from videoprose.extract.video import VideoInfo
from videoprose.pipeline.engine.worker import Device, ModelCache, Worker
from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.ops.features import Backbones, ExtractionTask, extract_video
from videoprose.pipeline.ops.probing import probe_video

FRAMES_PER_BATCH = 8
CASES = {
    "ResNet-18, 2 frames a second": FeatureSettings(motion=None, rate=2),
    "default backbones, 1 frame a second": FeatureSettings(),
    "default backbones in int8": FeatureSettings(precision="int8"),
}


class Ours:
    def __init__(self, settings: FeatureSettings, store: Path, cleanup: ExitStack) -> None:
        self._streams = tuple(recipe.stream for recipe in settings.recipes())
        recipes = tuple(settings.recipes())
        self._backbones = Backbones(settings, recipes, [StreamStore(store, recipe) for recipe in recipes])
        self._worker = Worker(Device("cpu", 1), ModelCache())
        cleanup.callback(self._worker.own.clear)
        self._backbones.extractor(self._worker)  # so that loading isn't timed

    def extract(self, video: Path) -> None:
        (found,) = find_videos([video]).values()
        record = probe_video(self._backbones.settings.decode_deadline, self._worker, found)
        probed = replace(found, fingerprint=record["fingerprint"], info=VideoInfo(**record["info"]))
        extract_video(self._backbones, self._worker, ExtractionTask(probed, self._streams, probed.fingerprint))


def measure(video: Path, settings: FeatureSettings, store: Path, rounds: int) -> dict[str, float]:
    """CPU-seconds for each second of video."""
    duration = probe(video).duration
    batches = len(sample_times(duration, settings.rate, None)) / FRAMES_PER_BATCH
    networks = [load_backbone(recipe.stream, recipe.backbone, None) for recipe in settings.recipes()]
    frames = torch.randint(256, (FRAMES_PER_BATCH, 3, 256, 456), dtype=torch.uint8)
    ready = [network.prepare(frames.unflatten(0, (-1, network.window.size))) for network in networks]

    @torch.inference_mode()
    def forward() -> None:
        for _ in range(round(batches)):
            for network, batch in zip(networks, ready, strict=True):
                network(batch)

    with ExitStack() as cleanup:
        ours = Ours(settings, store, cleanup)
        contestants = {
            "ours": lambda: ours.extract(video),
            "decode": lambda: ffmpeg("-threads", 1, "-i", video, "-an", "-f", "null", "-"),
            "forward": forward,
        }
        return {name: seconds / duration for name, seconds in side_by_side(contestants, rounds, cpu_seconds).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="*", type=Path, help="default: a generated one, with and without B-frames")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    # Two cores may be halves of one. Our decoder and backbones would then slow each other, and the limit's would not.
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        videos = options.videos or [
            sample_video(folder / "B-frames.mp4", 40),
            sample_video(folder / "no B-frames.mp4", 40, b_frames=0),
        ]
        print("CPU-seconds for each second of video. The limit's forward passes are always in float32.")
        for video in videos:
            for case, settings in CASES.items():
                cost = measure(video, settings, folder, options.rounds)
                ratio = cost["ours"] / (cost["decode"] + cost["forward"])
                print(
                    f"{video.stem}, {case}: ours {cost['ours']:.3f}, decode {cost['decode']:.3f}, "
                    f"forward {cost['forward']:.3f}: {ratio:.2f}× the limit",
                    flush=True,
                )


if __name__ == "__main__":
    main()
