"""The least that an operation on segments can be. It says whether each is bright, as the answer to a question."""

import numpy as np

from videoprose.pipeline.ops.processing import segment_op, with_frames


def add_brightness(run, corpus, captions):
    op = segment_op("brightness", corpus.folder / "brightness.jsonl", with_frames(corpus.frame_store, measure))
    answers = {caption.id: {} for caption in captions}
    for segment, record in run.map(op, corpus.all_segments()).done:
        answer, probability = "yes" if record["mean"] > 200 else "no", None
        answers[segment.video.id][segment] = [("Is it bright?", answer, probability)]
    return [caption.with_answers(answers[caption.id]) for caption in captions]


def measure(worker, segments, frames):
    return [{"mean": float(np.mean(of_segment))} for of_segment in frames]
