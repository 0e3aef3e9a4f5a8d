"""CPU time of a segment with `medium`'s architecture and size, and random weights. It says nothing of the captions.

    OMP_NUM_THREADS=1 python benchmarks/vlm_medium.py [--precision float32] [--segments 8]

The frames are 16:9, at the default token budget, and each answer has 20 tokens. The model is built by the tests' code,
so this needs the dev extra. The last figure is the `gigaflop` of models/pretrained/sizes.py.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers.initialization import no_init_weights

from videoprose.common.memory import keep_freed_memory
from videoprose.models.pretrained.base_model import with_model_defaults
from videoprose.models.pretrained.model import Conversation, Sampling
from videoprose.models.pretrained.prompt_encoder import PromptEncoder
from videoprose.models.pretrained.runner import ModelRunner
from videoprose.models.settings import PretrainedSettings

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.narrators import qwen_processor, real_size_config

ANSWER_TOKENS = 20


def random_model(dtype: torch.dtype) -> Any:
    """Every matrix is cut from one block of noise, since drawing two billion numbers takes minutes."""
    with no_init_weights():
        model = transformers.AutoModelForImageTextToText.from_config(real_size_config("medium"), dtype=dtype)
    model.tie_weights()
    noise = (0.02 * torch.randn(2**22 + 1)).to(dtype)
    for name, parameter in model.eval().requires_grad_(False).named_parameters():
        if parameter.dim() > 1 or name.endswith(".bias"):
            for part in parameter.view(-1).split(len(noise)):
                part.copy_(noise[: len(part)])
        elif "norm" in name:
            parameter.fill_(1)
    return model


def gigaflops_of_a_core() -> float:
    """As `measure_gigaflops`, but by CPU time, which other work on the machine doesn't lengthen."""
    matrix, started = torch.ones(1024, 1024), time.process_time()
    for _ in range(20):
        matrix @ matrix
    return 20 * 2 * 1024**3 / (time.process_time() - started) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--precision", choices=("bfloat16", "float32"), default="bfloat16")
    parser.add_argument("--segments", type=int, default=8)
    options = parser.parse_args()
    settings, dtype = with_model_defaults(PretrainedSettings(model="medium")), getattr(torch, options.precision)
    encoder = PromptEncoder(qwen_processor("qwen3_5_nothink"), None, dtype, settings.visual_tokens)
    runner = ModelRunner(random_model(dtype), encoder)
    keep_freed_memory()
    frames = np.random.default_rng(0).integers(0, 256, (settings.frames_per_event, 512, 910, 3), np.uint8)
    conversation = Conversation("What?", list(frames), range(len(frames)))  # a letter is a token here

    started = time.process_time()
    prompts = [encoder.prompt(conversation) for _ in range(options.segments)]
    (answer,), *_ = runner.generate(prompts, Sampling(ANSWER_TOKENS))
    seconds = (time.process_time() - started) / options.segments
    megabytes = sum(each.nbytes for each in prompts[0].values()) / 1e6
    print(
        f"{prompts[0]['input_ids'].numel()} tokens read ({megabytes:.1f} MB), {len(answer.log_probabilities)} written"
    )
    speed = gigaflops_of_a_core()
    print(f"{seconds:.1f} CPU-seconds a segment; a core does {speed:.0f} GFLOPS in float32; {seconds * speed:.0f}")


if __name__ == "__main__":
    main()
