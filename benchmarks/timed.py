"""The timed scores of a finished run, beside those of the same sentences spread over equal parts of each video.

The events file gives the true times, and the durations that imported features lack.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from runs import corpus_of, reading, settings_of

from videoprose.common.files import read_json
from videoprose.eval.scoring import score
from videoprose.eval.timed import Timed
from videoprose.models.insight import Stretch
from videoprose.pipeline import Caption
from videoprose.pipeline.families import load_family
from videoprose.pipeline.families.vision_language import resolve_precision
from videoprose.pipeline.stages.captions import HeldOut

METRICS = ("SODA_c", "Event-recall", "Event-precision", "Event-METEOR", "Event-CIDEr")
TIMES: dict[str, Callable[[Caption], Sequence[Stretch]]] = {
    "the model's": lambda caption: caption.stretches,
    "equal parts": lambda caption: [
        (at / len(caption.sentences), (at + 1) / len(caption.sentences)) for at in range(len(caption.sentences))
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("events", type=Path, help="in the format of ActivityNet Captions")
    options = parser.parse_args()
    config, truth = settings_of(options.out), read_json(options.events)
    run, folder = reading(config), config.out / "05_captions"
    corpus = corpus_of(run, load_family(config))
    held_out, family = HeldOut.of(corpus, corpus.videos).corpus, load_family(config, config.results / "04_train/model")
    family = resolve_precision(run, family, held_out, folder, folder / "journals")
    captions = family.caption(run, held_out, folder / "journals")
    true_events = {
        each.id: [[(*span, text) for span, text in zip(known["timestamps"], known["sentences"], strict=True)]]
        for each in captions
        for known in [truth[each.id]]
    }
    paragraphs = {each.id: [" ".join(truth[each.id]["sentences"])] for each in captions}
    print(f"| Times | {' | '.join(METRICS)} |")
    for name, shares in TIMES.items():
        events = {
            each.id: [
                (start * truth[each.id]["duration"], end * truth[each.id]["duration"], text)
                for text, (start, end) in zip(each.sentences, shares(each), strict=True)
            ]
            for each in captions
        }
        said = {each.id: each.sentences for each in captions}
        result = score(said, paragraphs, "paragraph", Timed(events, true_events))
        cells = ("{:.1f} ({:.1f} to {:.1f})".format(result.scores[each], *result.intervals[each]) for each in METRICS)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
