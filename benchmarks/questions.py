"""How right a folder's answers are, by a table of video and caption, or of video and one yes-or-no column.

By captions, a video is a yes if four or more of them match the pattern, a no if none does, and otherwise left out. Its
probability is the highest of its sentences'.
"""

import argparse
import csv
import json
import re
from collections import Counter
from pathlib import Path

import numpy as np

FEWEST_MENTIONS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("question")
    parser.add_argument("pattern", help="or the column's name")
    options = parser.parse_args()
    mentions = Counter[str]()
    for row in csv.DictReader(options.table.read_text("utf-8-sig").splitlines()):
        if options.pattern in row:
            mentions[row["video"]] = FEWEST_MENTIONS * (row[options.pattern] == "yes")
        else:
            mentions[row["video"]] += bool(re.search(options.pattern, row["caption"], re.I))
    results = json.loads((options.folder / "captions.json").read_text())["results"].items()
    chances = {
        video: max(each["answers"][options.question]["probability"] for each in said) for video, said in results if said
    }
    yes = np.array([each for video, each in chances.items() if mentions[video] >= FEWEST_MENTIONS])
    no = np.array([each for video, each in chances.items() if not mentions[video]])
    auc = (np.sign(yes[:, None] - no).mean() + 1) / 2
    print(f"AUC {auc:.2f}; right: {(yes >= 0.5).sum()} of {len(yes)} yeses, {(no < 0.5).sum()} of {len(no)} noes")


if __name__ == "__main__":
    main()
