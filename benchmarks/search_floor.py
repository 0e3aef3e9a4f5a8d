"""The cosine under which a hit is weak: how many present things it keeps, and how many absent ones it refuses.

A query is a reference, or a noun that a third of a clip's references have. It is present if its clip is in the folder.
It is absent if it is of another clip, one of whose nouns no reference in the folder has. References leave much unsaid,
so some of those are there all the same. A query is refused if all of its hits are weak.
"""

import argparse
import csv
import random
from collections import Counter, defaultdict
from pathlib import Path
from unittest import mock

import numpy as np

from videoprose.models.text import spacy_model
from videoprose.pipeline.search import DEFAULT_MODEL, FLOORS
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.settings.tree import Config

QUERIES = 100  # of each kind
NOT_THINGS = {"video", "clip", "scene", "something", "someone", "thing"}


def is_refused(archive: SearchIndex, query: str, floor: float) -> bool:
    with mock.patch.dict(FLOORS, {DEFAULT_MODEL: floor}):
        return archive.search(query, 1)[0].is_weak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder of captions")
    parser.add_argument("references", type=Path, help="a table of video and caption, with other clips too")
    options = parser.parse_args()
    archive = SearchIndex(options.out)
    archive.update_pictures(Config(executor="local"))
    here, nlp = archive.library.folder.captions(), spacy_model.load("en_core_web_sm")
    rows, said = list(csv.DictReader(options.references.read_text("utf-8").splitlines())), defaultdict(list)
    for row, parsed in zip(rows, nlp.pipe(row["caption"] for row in rows), strict=True):
        said[row["video"]].append(
            (row["caption"], {each.lemma_ for each in parsed if each.pos_ == "NOUN"} - NOT_THINGS)
        )
    known, queries = {noun for video in here for _, nouns in said[video] for noun in nouns}, defaultdict(dict)
    for video, references in said.items():
        counts = Counter(noun for _, nouns in references for noun in nouns)
        things = {noun for noun, count in counts.items() if 3 * count >= len(references)}
        things -= set() if video in here else known
        queries[video in here, "nouns"] |= dict.fromkeys(sorted(things), video)
        queries[video in here, "sentences"] |= {text: video for text, nouns in references if nouns & things}
    floors = sorted({0.03, 0.04, 0.05, 0.06, FLOORS[DEFAULT_MODEL]})
    print(f"Floors: {floors}")
    for (is_present, kind), some in sorted(queries.items()):
        chosen = random.Random(0).sample(sorted(some), min(QUERIES, len(some)))
        refused = np.mean([[is_refused(archive, query, floor) for floor in floors] for query in chosen], 0)
        verb, shares = ("kept", 1 - refused) if is_present else ("refused", refused)
        print(f"{verb} of {len(chosen)} {kind}: {', '.join(f'{each:.0%}' for each in shares)}")


if __name__ == "__main__":
    main()
