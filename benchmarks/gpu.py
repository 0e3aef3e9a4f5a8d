"""Ready frames through the real GPU inference path, against the bare model; and their agreement with the CPU.

It runs from a checkout with nothing installed but torch, torchvision, timm and transformers. Several threads hand over
bytes, as decoding workers do. The bare model gets a half-precision batch that is already prepared and on the GPU.
"""

import argparse
import sys
import tempfile
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import numpy as np
import timm
import torch
import transformers

if find_spec("videoprose") is None:  # not installed, so the checkout's folders stand in for the package
    sys.modules["videoprose"] = ModuleType("videoprose")
    sys.modules["videoprose"].__path__ = [str(Path(__file__).resolve().parents[1])]

from videoprose.extract.backbone_runner import Output
from videoprose.extract.backbones import load_backbone
from videoprose.extract.backbones.base import Backbone
from videoprose.extract.inference import CpuRunner, GpuRunner
from videoprose.extract.video import Pixels

BACKBONES = {"appearance": "resnet18.a1_in1k", "motion": "microsoft/xclip-base-patch32"}
HEIGHT, WIDTH = 256, 456  # 16:9, as the decoder leaves it
TARGET_SHARE = 0.85
LARGEST_ERROR = 0.05  # up to 2.6% is from resizing alone, which a CPU does in bytes and a GPU in floats


def save_random_weights(stream: str, folder: Path) -> Path:
    if stream == "appearance":
        torch.save(timm.create_model(BACKBONES[stream]).state_dict(), folder / "weights.pth")
        return folder / "weights.pth"
    transformers.XCLIPModel(transformers.XCLIPConfig()).save_pretrained(folder)
    transformers.VideoMAEImageProcessor().save_pretrained(folder)
    return folder


def smooth_frames(windows: int, size: int) -> Pixels:
    """Blotches, since white noise would mostly measure how differently two devices resize it."""
    coarse = 255 * torch.rand(windows * size, 3, 8, 14)
    frames = torch.nn.functional.interpolate(coarse, (HEIGHT, WIDTH), mode="bilinear").byte()
    return frames.permute(0, 2, 3, 1).unflatten(0, (windows, size)).contiguous().numpy()


def fed_rate(runner: GpuRunner, stream: str, request: Pixels, feeders: int, seconds: float) -> float:
    def feed(_: int) -> int:
        running: deque[Future[Output]] = deque()
        sent = 0
        while not sent or time.monotonic() < started + seconds:
            if len(running) >= runner.layout().requests_in_flight:
                running.popleft().result()
            running.append(runner.submit(stream, request))
            sent += request.shape[0] * request.shape[1]
        for answer in running:
            answer.result()
        return sent

    started = time.monotonic()
    with ThreadPoolExecutor(feeders) as pool:
        return sum(pool.map(feed, range(feeders))) / (time.monotonic() - started)


@torch.inference_mode()
def bare_rate(backbone: Backbone, pixels: Pixels, device: torch.device, seconds: float) -> float:
    windows = torch.from_numpy(pixels).to(device).permute(0, 1, 4, 2, 3)
    batch = backbone.prepare(windows).to(next(backbone.parameters()).dtype)
    backbone(batch).cpu()
    started, passes = time.monotonic(), 0
    while not passes or time.monotonic() < started + seconds:
        rows, passes = backbone(batch), passes + 1
    rows.cpu()  # waits for the device
    return passes * pixels.shape[0] * pixels.shape[1] / (time.monotonic() - started)


def measure(stream: str, weights: Path | None, options: argparse.Namespace) -> bool:
    """Returns whether the device agrees with the CPU."""
    backbone, device = load_backbone(stream, BACKBONES[stream], weights), torch.device(options.device)
    size = backbone.window.size
    sample = smooth_frames(8 // size, size)
    with closing(CpuRunner({stream: backbone}, 1)) as on_cpu:
        exact = on_cpu.submit(stream, sample).result().astype(float)
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    with closing(GpuRunner({stream: backbone}, device, dtype)) as runner:
        runner.batcher.capacity = options.batch or runner.batcher.capacity
        rows = runner.submit(stream, sample).result()
        error = (np.linalg.norm(rows - exact, axis=1) / np.linalg.norm(exact, axis=1)).max()
        request = smooth_frames(min(runner.layout().frames_per_request, runner.batcher.capacity) // size, size)
        fed_rate(runner, stream, request, options.feeders, options.seconds / 5)  # warms up, and finds the batch size
        ours = fed_rate(runner, stream, request, options.feeders, options.seconds)
    bare = bare_rate(backbone, smooth_frames(runner.batcher.capacity // size, size), device, options.seconds)
    print(
        f"{BACKBONES[stream]}: {ours:,.0f} frames a second, bare {bare:,.0f}: {ours / bare:.0%} "
        f"(target {TARGET_SHARE:.0%}), in batches of {runner.batcher.capacity}; rows within {error:.2%} of the CPU's"
    )
    return bool(error < LARGEST_ERROR)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random-weights", action="store_true", help="for a machine that can't download the models")
    parser.add_argument("--device", default="cuda", choices=("cuda", "cpu"), help="cpu only tries the command out")
    parser.add_argument("--streams", nargs="+", default=list(BACKBONES), choices=BACKBONES)
    parser.add_argument("--feeders", type=int, default=12)
    parser.add_argument("--batch", type=int, help="frames, at least 8; default: as in a run")
    parser.add_argument("--seconds", type=float, default=15)
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no CUDA GPU.")
    print(torch.cuda.get_device_name() if options.device == "cuda" else "CPU", f"with torch {torch.__version__}")
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        agreed = [
            measure(stream, save_random_weights(stream, Path(folder)) if options.random_weights else None, options)
            for stream in options.streams
        ]
    if not all(agreed):
        raise SystemExit(f"The rows differ from the CPU's by more than {LARGEST_ERROR:.0%}.")


if __name__ == "__main__":
    main()
