"""What captions invent, what they still say, and whether their confidence tells the two apart.

    python benchmarks/grounding.py old/captions.json new/captions.json --labels labels.csv

The labels have `video`, `caption` and `invents` (1 or 0), from a reading of the frames that saw no score. Inventions
are counted over the videos that every file has, and the confidence is checked on all of a file's labelled sentences.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from videoprose.common.files import read_json, read_text
from videoprose.eval.scoring import bootstrap_interval
from videoprose.models.text import spacy_model

BANDS = (0, 0.5, 0.7, 0.85, 1.01)


def area_under_curve(rows: np.ndarray) -> float:
    """Of rows of a confidence, and 1 where the sentence is true."""
    true, false = rows[rows[:, 1] == 1, 0], rows[rows[:, 1] == 0, 0]
    return float(np.mean(np.sign(true[:, None] - false) + 1) / 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("captions", type=Path, nargs="+")
    parser.add_argument("--labels", type=Path, required=True)
    options = parser.parse_args()
    rows = csv.DictReader(read_text(options.labels).splitlines())
    invents = {(row["video"], row["caption"]): int(row["invents"]) for row in rows}
    results, nlp = {path: read_json(path)["results"] for path in options.captions}, spacy_model.load("en_core_web_sm")
    shared = set.intersection(*map(set, results.values()))
    for path, by_video in results.items():
        said = [(video, each) for video, sentences in by_video.items() for each in sentences]
        compared = [(video, each["sentence"]) for video, each in said if video in shared]
        parsed = nlp.pipe(text for _, text in compared)
        nouns = {token.lemma_.lower() for each in parsed for token in each if token.pos_ == "NOUN"}
        print(
            f"{path}: {sum(invents[each] for each in compared)} of {len(compared)} sentences invent; "
            f"{np.mean([len(text.split()) for _, text in compared]):.1f} words each, {len(nouns)} distinct nouns"
        )
        judged = np.array([(each["confidence"], 1 - invents[video, each["sentence"]]) for video, each in said])
        print(f"  AUC {area_under_curve(judged):.2f} {bootstrap_interval(judged, area_under_curve)} of {len(judged)}")
        for band in range(1, len(BANDS)):
            some = judged[np.digitize(judged[:, 0], BANDS) == band]
            if len(some):
                print(f"  {len(some)} with a mean confidence of {some[:, 0].mean():.2f}: {some[:, 1].mean():.0%} true")


if __name__ == "__main__":
    main()
