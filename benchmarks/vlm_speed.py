"""CPU time of captioning with the pretrained model: ours, a plain transformers loop, and llama.cpp.

    OMP_NUM_THREADS=1 taskset -c 0 python benchmarks/vlm_speed.py CLIP... [--gguf MODEL.gguf MMPROJ.gguf]

Each clip should hold one event, since only ours cuts them. Ours is all of `Captioner.caption`, which loads its models
and finds the events inside the timer. The others load theirs outside it. --gguf needs llama-server on the PATH.
"""

import argparse
import base64
import io
import json
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
import transformers
from PIL import Image
from timing import cpu_seconds
from transformers.video_utils import VideoMetadata

from videoprose.common.arrays import Pixels
from videoprose.common.hub import model_folder
from videoprose.extract.probe import probe
from videoprose.models.pretrained.pictures import tile_frames
from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline import Captioner

SETTINGS = PretrainedSettings()
MAX_TOKENS = 20  # about one sentence. The model card's 64 would only slow the others down
Describe = Callable[[Path], str]


def frames_of(video: Path, count: int | None = None) -> list[Pixels]:
    """Evenly spaced, and one a second unless `count` is given."""
    info = probe(video)
    count = count or max(1, round(info.duration))
    wanted = set(((np.arange(count) + 0.5) * info.frames / count).astype(int))
    with av.open(str(video)) as container:
        return [frame.to_ndarray(format="rgb24") for at, frame in enumerate(container.decode(video=0)) if at in wanted]


def transformers_loops() -> dict[str, Describe]:
    folder = model_folder(SETTINGS.model, "pretrained.model")
    processor = transformers.AutoProcessor.from_pretrained(folder)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.bfloat16)

    def ask(kind: str, **shown: Any) -> str:
        messages = [{"role": "user", "content": [{"type": kind}, {"type": "text", "text": SETTINGS.prompt}]}]
        text = processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        inputs = processor(text=text, return_tensors="pt", **shown).to(dtype=torch.bfloat16)
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=MAX_TOKENS, use_cache=True)
        return str(processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))

    def as_video(video: Path) -> str:
        frames = frames_of(video)
        times = VideoMetadata(len(frames), fps=1, duration=len(frames), frames_indices=list(range(len(frames))))
        return ask("video", videos=[[np.stack(frames)]], video_metadata=[times], do_sample_frames=False)

    return {
        "transformers, a frame a second as in the model card": as_video,
        "transformers, our tiled picture": lambda video: ask(
            "image", images=[[picture_of(video)]], do_image_splitting=False
        ),
    }


def picture_of(video: Path) -> Image.Image:
    return Image.fromarray(tile_frames(frames_of(video, 4), 4, 512)[0])


@contextmanager
def llama_server(model: Path, projector: Path) -> Iterator[Describe]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    flags = ["-m", model, "--mmproj", projector, "--host", "127.0.0.1", "--port", str(port), "-t", "1", "-c", "4096"]
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open

    def describe(video: Path) -> str:
        buffer = io.BytesIO()
        picture_of(video).save(buffer, "bmp")
        picture = {"url": f"data:image/bmp;base64,{base64.b64encode(buffer.getvalue()).decode()}"}
        content = [{"type": "image_url", "image_url": picture}, {"type": "text", "text": SETTINGS.prompt}]
        asked = {"messages": [{"role": "user", "content": content}], "temperature": 0, "max_tokens": MAX_TOKENS}
        url, headers = f"http://127.0.0.1:{port}/v1/chat/completions", {"Content-Type": "application/json"}
        with fetch(urllib.request.Request(url, json.dumps(asked).encode(), headers)) as response:
            reply = json.load(response)
        return f"{reply['choices'][0]['message']['content']} ({reply['usage']['prompt_tokens']} tokens asked)"

    with subprocess.Popen(["llama-server", *flags], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), fetch(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.2)
            yield describe
        finally:
            server.kill()


def ours(videos: Sequence[Path]) -> list[str]:
    return [caption.text for caption in Captioner.load(None, {"executor": "local", "device": "cpu"}).caption(videos)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--gguf", nargs=2, type=Path)
    options = parser.parse_args()
    minutes = sum(probe(video).duration for video in options.videos) / 60
    with ExitStack() as stack:
        loops = transformers_loops()
        if options.gguf:
            loops["llama.cpp, our tiled picture"] = stack.enter_context(llama_server(*options.gguf))
        ours(options.videos[:1])  # its imports, which the others have had too
        for name, run in {"videoprose": ours, **{name: partial(map, each) for name, each in loops.items()}}.items():
            started = cpu_seconds()
            first, *_ = run(options.videos)
            print(f"{(cpu_seconds() - started) / minutes:6.1f} CPU-seconds a minute  {name}: {first!r}", flush=True)


if __name__ == "__main__":
    main()
