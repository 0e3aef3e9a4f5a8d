"""CPU-seconds of two evaluations against the same references, the first of which starts with an empty cache.

Give two runs' predictions, so that only what depends on the references can be reused.
"""

import argparse
import json
import tempfile
from pathlib import Path
from unittest.mock import patch

import torch
from timing import cpu_seconds

from videoprose.eval import embedding_cache
from videoprose.eval.factuality import load_scorer
from videoprose.eval.scoring import score
from videoprose.eval.settings import EvaluateSettings
from videoprose.pipeline.inputs.predictions import pair_up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", type=Path, nargs=2)
    parser.add_argument("--references", type=Path, action="append", required=True, metavar="FILE")
    parser.add_argument("--json", type=Path, metavar="FILE", help="where to write the second evaluation's scores")
    options = parser.parse_args()
    torch.set_num_threads(1)
    encoder = str(EvaluateSettings().text_encoder)
    load_scorer(encoder)
    print(f"imports and the text encoder: {cpu_seconds():.1f} s")
    with tempfile.TemporaryDirectory() as cache, patch.object(embedding_cache, "cache_folder", lambda: Path(cache)):
        for name, file in zip(("first", "second"), options.predictions, strict=True):
            predictions, references, _ = pair_up(file, options.references)
            started = cpu_seconds()
            result = score(predictions, references, "coco", text_encoder=encoder)
            print(f"{name} evaluation of {result.videos} videos: {cpu_seconds() - started:.1f} s")
    if options.json:
        options.json.write_text(json.dumps(result.to_json()))


if __name__ == "__main__":
    main()
