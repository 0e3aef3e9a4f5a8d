"""Whether a fine-tuned model looks, and whether its confidence means anything, from a finished run on clips.

python benchmarks/vlm_checks.py artifacts
"""

import json
import sys
from pathlib import Path

import numpy as np

from videoprose.eval.cider import Cider
from videoprose.eval.protocols import letters_only
from videoprose.pipeline.inputs.manifest import read_manifest


def main(out: Path) -> None:
    references = {video.id: video.captions for video in read_manifest(out / "01_raw_videos/manifest.jsonl")}
    results = json.loads((out / "05_captions/captions.json").read_text())["results"]
    captions = [sentence for (sentence,) in results.values()]
    cider = Cider([list(map(letters_only, references[name])) for name in results])

    def scores(shift: int) -> list[float]:
        """The model sees only frames, so giving a video another's frames gives it that one's caption."""
        return [cider.score(at, letters_only(captions[at - shift]["sentence"])) for at in range(len(captions))]

    swapped = np.mean([scores(shift) for shift in range(1, min(len(captions), 21))])
    print(f"CIDEr {np.mean(scores(0)):.1f}; from another video's frames {swapped:.1f}")
    ranked = np.array(scores(0))[np.argsort([each["confidence"] for each in captions])]
    print("By fifths of confidence, lowest first:", *(f"{fifth.mean():.1f}" for fifth in np.array_split(ranked, 5)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
