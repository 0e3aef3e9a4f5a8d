"""Fit `WEIGHTS` in models/pretrained/calibrated_answers.py, on clips and questions that are set aside for tuning.

The clips are those of validation, and enough training clips to give each question some of either answer. True yeses
and true noes weigh alike in all, so a probability is for a question whose answer is as often one as the other.
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from questions import Truths, derived_truths, detected_clips

from videoprose.models.pretrained.calibrated_answers import CalibratedAnswerer, Cues
from videoprose.models.pretrained.question_forms import form_of
from videoprose.models.pretrained.questions import YES, Question
from videoprose.pipeline.backends.image_text import ImageTextModel
from videoprose.pipeline.engine.worker import Device, ModelCache, Worker, usable_cores
from videoprose.pipeline.inputs.frames import FrameReader
from videoprose.pipeline.ops.questions import segment_question, specialists_of

FEWEST_OF_EACH_ANSWER, RIDGE = 9, 0.05
USED = {"man or woman": Cues(1, 0, 1), "detectable": Cues(1, 1, 1), "other": Cues(1, 0, 1)}


def tuning_truths(data: Path) -> Truths:
    uses = ["tuning", "both"]
    validation, training = derived_truths(data, ["val"], uses), derived_truths(data, ["train"], uses)
    every, videos = validation | training, {video for video, _ in validation}
    for (video, question), truth in random.Random(0).sample(list(training.items()), len(training)):
        if sum(every.get((each, question)) == truth for each in videos) < FEWEST_OF_EACH_ANSWER:
            videos.add(video)
    return {key: truth for key, truth in every.items() if key[0] in videos}


def logistic_regression(cues: NDArray[np.float64], is_yes: NDArray[np.bool_]) -> Cues:
    """Fit the weights by Newton's method."""
    balance, weights = np.where(is_yes, 0.5 / is_yes.mean(), 0.5 / (1 - is_yes.mean())), np.zeros(cues.shape[1])
    for _ in range(30):
        chances = 1 / (1 + np.exp(-cues @ weights))
        curvature = (cues.T * balance * chances * (1 - chances)) @ cues + RIDGE * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, cues.T @ (balance * (chances - is_yes)) + RIDGE * weights)
    return Cues(*weights.round(2).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds msrvtt/")
    parser.add_argument("work", type=Path)
    parser.add_argument("--clips", type=int, help="take only the first so many")
    options = parser.parse_args()
    truths = tuning_truths(options.data)
    videos = sorted({video for video, _ in truths})[: options.clips]
    files = [options.data / f"msrvtt/raw_videos/{video}.mp4" for video in videos]
    worker, answerer, rows = (
        Worker(Device("auto", usable_cores()), ModelCache()),
        CalibratedAnswerer(),
        defaultdict(list),
    )
    with detected_clips(files, options.work) as (_, corpus, backend):
        store = corpus.frame_store
        model, embedder = backend.open(worker, store), ImageTextModel(worker, backend.image_text_model, store)
        for segment in corpus.all_segments():
            frames = worker.load(FrameReader, store).frames(segment.video, segment.frame_times)
            texts = [text for video, text in truths if video == segment.video.id]
            questions = [Question(text, frames, segment.times_within, segment.context) for text in texts]
            for text, opinion in zip(texts, answerer.opinions(model, questions), strict=True):
                (claim,) = form_of(text).claims
                seen = specialists_of(embedder, segment_question(corpus, backend, segment, text), frames)
                cues = answerer.cues(claim, seen)._replace(model=opinion)
                rows[claim.subject].append((cues, truths[segment.video.id, text] == YES))
    for subject, used in USED.items():
        all_cues, is_yes = map(np.array, zip(*rows[subject], strict=True))
        print(subject, *(logistic_regression(all_cues * mask, is_yes) for mask in (used._replace(model=0), used)))


if __name__ == "__main__":
    main()
