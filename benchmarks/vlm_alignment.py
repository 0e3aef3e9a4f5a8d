"""How well fine-tuning aligned untimed paragraphs with their videos, against true times that it never saw.

    python benchmarks/vlm_alignment.py artifacts events.json

`artifacts` is a run of `--model vlm` that has been trained. The nth sentence of each caption must be about the nth
event, as in stitched videos.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from runs import corpus_of, reading, settings_of

from videoprose.common.spans import Span
from videoprose.models.pretrained.alignment import align
from videoprose.models.text.prose import split_sentences
from videoprose.pipeline.families import load_family
from videoprose.pipeline.families.fine_tuning_examples import align_sentences, fit_segmentation, gather_examples


def overlap(found: Span, true: Span) -> tuple[bool, float]:
    """Whether it lies mostly inside, and the IoU."""
    shared = max(0, min(found[1], true[1]) - max(found[0], true[0]))
    return shared > (found[1] - found[0]) / 2, shared / (max(found[1], true[1]) - min(found[0], true[0]))


def main(out: Path, truth: dict[str, dict[str, list[Span]]]) -> None:
    config = settings_of(out)
    run, family = reading(config), load_family(config)
    corpus = corpus_of(run, family)
    settings = fit_segmentation(run, corpus, family.settings)
    untimed = gather_examples(run, corpus, settings).untimed
    backend = family.backend.with_settings(event_price=settings.event_price, clip_seconds=settings.clip_seconds)
    aligned = align_sentences(run, corpus, untimed, backend, backend.caption_journal_name())
    if run.unfinished:
        raise SystemExit(f"{out} has not been trained.")
    videos, by_video = corpus.split("train"), {video.id: segments for video, segments in untimed}
    results, random = defaultdict(list), np.random.default_rng(0)
    for video in videos:
        segments = by_video[video.id]
        spans, events = [(each.start, each.end) for each in segments], truth[video.id]["timestamps"]
        parts = np.linspace(0, video.duration, len(events) + 1)
        for sentences in map(split_sentences, video.captions):
            guessed = align(random.random((len(sentences), len(spans))))
            for number, (sentence, true) in enumerate(zip(sentences, events, strict=False)):
                given = next(each for each in segments if sentence in aligned.get(each, ()))
                results["by likelihood"].append(overlap((given.start, given.end), true))
                results["by chance, in order"].append(overlap(spans[guessed[number]], true))
                results["equal parts"].append(overlap(parts[number : number + 2], true))
    for method, some in results.items():
        inside, iou = np.mean(some, 0)
        print(f"{method}: {inside:.1%} of {len(some)} sentences lie mostly in their event; IoU {iou:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text()))
