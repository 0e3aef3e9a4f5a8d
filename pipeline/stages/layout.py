"""The stages of each flow: their folders, their outputs, and which builds on which."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from videoprose.common.errors import NewerFormatError, UserError
from videoprose.models.bundle import DESCRIPTION, WEIGHTS
from videoprose.pipeline.engine.stage import FAILURES, WARNINGS, Stage
from videoprose.pipeline.families import MODEL_TYPES
from videoprose.pipeline.families.base import BUNDLE, LOG
from videoprose.pipeline.outputs.writers import REPORT, RESULTS
from videoprose.pipeline.settings.common import CommonSettings

MANIFEST, MISMATCHES = "manifest.jsonl", "mismatches.json"
TRIPLETS, VOCABULARY = "triplets.jsonl", "vocabulary.json"
METRICS = "metrics.json"


def caption_stages(work: Path) -> list[Stage]:
    """Return the stages of `caption`. They work in a hidden folder, which leaves --out to the captions."""
    no_caption = "got no caption, or only part of one"
    return [
        Stage("raw_videos", work / "raw_videos", (FAILURES,), failure_phrase="can't be read"),
        Stage("features", work / "features", (FAILURES, WARNINGS), ("raw_videos",), failure_phrase="gave no features"),
        Stage("captions", work / "captions", (FAILURES,), ("features",), version=2, failure_phrase=no_caption),
        Stage("report", work / "report", (FAILURES, WARNINGS, REPORT), ("captions",)),
    ]


def run_stages(config: CommonSettings) -> list[Stage]:
    """Return the stages of `run`."""
    out, results = config.out, config.results
    raw_videos, features, captions, _ = caption_stages(out)
    skipped = None if MODEL_TYPES[config.model].needs_triplets else f"{config.model} needs none"
    model_files = (f"{BUNDLE}/{DESCRIPTION}", f"{BUNDLE}/{WEIGHTS}", LOG)
    return [
        replace(raw_videos, folder=out / "01_raw_videos", outputs=(MANIFEST, FAILURES, MISMATCHES)),
        replace(features, folder=out / "02_features"),
        Stage("triplets", out / "03_triplets", (TRIPLETS, VOCABULARY), ("raw_videos",), skipped=skipped),
        Stage("train", out / "04_train", model_files, ("features", "triplets"), published=results / "04_train"),
        replace(
            captions,
            folder=out / "05_captions",
            outputs=(RESULTS, FAILURES),
            needs=("features", "train"),
            published=results / "05_captions",
        ),
        Stage(
            "evaluate",
            out / "06_evaluate",
            (METRICS, REPORT),
            ("captions",),
            version=2,
            published=results / "06_evaluate",
        ),
    ]


@contextmanager
def refusing_newer_formats() -> Iterator[None]:
    """Around the reading of a stage's earlier output: one that is damaged is made again, but a newer one never is."""
    try:
        yield
    except NewerFormatError:
        raise
    except UserError:
        pass
