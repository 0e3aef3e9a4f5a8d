"""How far each precision of the small model strays from float32, what it costs, and what tree attention saves.

    OMP_NUM_THREADS=1 python benchmarks/vlm_precision.py validation_clips/ [--clips 12]

Each precision scores float32's sampled sentences and the answers to two questions. Unlike CIDEr, which near ties make
noisy, those numbers show a small loss on a few clips. It needs an x86 CPU that has bfloat16.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from vlm_speed import frames_of

from videoprose.models.pretrained import kv_cache
from videoprose.models.pretrained.generator import CaptionGenerator
from videoprose.models.pretrained.loading import load_runner
from videoprose.models.pretrained.local import LocalModel, batcher_for
from videoprose.models.pretrained.model import Conversation, Model, Sampling
from videoprose.models.pretrained.prompt_context import PromptContext
from videoprose.models.settings import PretrainedSettings

QUESTIONS = ("Is there a person? Answer yes or no.", "Is this outdoors? Answer yes or no.")
TOKENS = 12  # about one caption


def load(precision: str) -> Model:
    runner = load_runner(PretrainedSettings.model_validate({"precision": precision}), torch.device("cpu"))
    return LocalModel(runner.prompt_encoder, batcher_for(runner).submit)


def log_odds_of_yes(model: Model, conversations: Sequence[Conversation]) -> np.ndarray:
    asked = [Conversation(question, each.frames, each.times) for each in conversations for question in QUESTIONS]
    yes, no = np.array(model.score(asked, [["Yes", "No"]] * len(asked))).T
    return yes - no


def compare_precisions(conversations: Sequence[Conversation]) -> Model:
    """Returns the last model, whose vision tower has seen the frames."""
    exact = {}
    for precision in ("float32", "int8", "mixed"):
        model, started = load(precision), time.process_time()
        answers = model.generate(conversations, Sampling(TOKENS, (0, 0.7)))
        seconds = (time.process_time() - started) / len(conversations)
        sentences = exact.setdefault("sentences", [[each.text.strip() for each in some] for some in answers])
        found = {
            "a sentence's log-likelihood": np.array(model.score(conversations, sentences)),
            "the log-odds of yes": log_odds_of_yes(model, conversations),
        }
        same = sum(ours[0].text.strip() == theirs[0] for ours, theirs in zip(answers, sentences, strict=True))
        print(f"{precision}: {seconds:.2f} CPU-seconds a clip; {same} greedy sentences are float32's")
        for name, values in found.items():
            print(f"  mean error of {name}: {np.abs(values - exact.setdefault(name, values)).mean():.3f}", flush=True)
    return model


def compare_branching(model: Model, conversations: Sequence[Conversation]) -> None:
    for samples, clips in ((6, 8), (48, 2)):  # as published, and fine-tuned
        for name, branches in (("tree attention", kv_cache._Trees), ("a row for each", kv_cache._Rows)):
            with patch.object(kv_cache, "_Trees", branches):
                started = time.process_time()
                model.generate(conversations[:clips], Sampling(TOKENS, (0.7,) * samples))
            print(f"{samples} samples, {name}: {(time.process_time() - started) / clips:.2f} CPU-seconds a clip")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("videos", type=Path)
    parser.add_argument("--clips", type=int, default=12)
    options = parser.parse_args()
    generator = CaptionGenerator.of(PretrainedSettings())
    conversations = [
        generator.conversation(frames_of(video, 4), range(4), PromptContext())
        for video in sorted(options.videos.iterdir())[: options.clips]
    ]
    compare_branching(compare_precisions(conversations), conversations)


if __name__ == "__main__":
    main()
