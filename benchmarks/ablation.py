"""Train and score each row of a table of settings, and print the results as Markdown.

Each row is an ordinary run in one output folder, so the same command carries on after an interruption, and a further
row or seed trains only what is new.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from videoprose.common.errors import UserError
from videoprose.common.files import read_text
from videoprose.common.settings import flatten
from videoprose.eval.scoring import bootstrap_interval
from videoprose.models.tensor_files import load_tensors
from videoprose.pipeline import runner
from videoprose.pipeline.config import build_config, checked_layer, parse_assignments, read_config_file
from videoprose.pipeline.engine import console
from videoprose.pipeline.settings import Config
from videoprose.pipeline.stages.train import CHECKPOINT

OTHER_METRICS = ("BLEU-4", "METEOR", "R@4")


@dataclass(frozen=True)
class Run:
    validation: list[float]  # each video's CIDEr, at the epoch that was kept
    test: list[float]
    scores: dict[str, float | None]


def train_and_score(config: Config) -> Run:
    metrics = runner.run(config).metrics
    assert metrics is not None
    if metrics["scores"]["CIDEr"] is None:
        raise UserError(f"CIDEr is unavailable: {metrics['unavailable']['CIDEr']}.")
    train = next(stage for stage in runner.build_stages(config) if stage.name == "train")
    _, note = load_tensors(train.home / CHECKPOINT)
    test = [scores["CIDEr"] for scores in metrics["per_video"].values()]
    return Run(note["standing"]["best_scores"], test, metrics["scores"])


def with_interval(by_video: Sequence[float], sign: str = "") -> str:
    if not len(by_video):
        return "–"
    low, high = bootstrap_interval(by_video)
    return f"{np.mean(by_video):{sign}.1f} ({low:{sign}.1f} to {high:{sign}.1f})"


def markdown(rows: dict[str, list[Run]]) -> str:
    """Each video's score is averaged over the seeds. A gain is on the first row, and is resampled video by video."""
    header = ["Row", "Validation CIDEr", "Gain", "Test CIDEr", "Gain", "Test by seed", *OTHER_METRICS]
    lines, first = [header, ["---"] * len(header)], None
    for name, runs in rows.items():
        validation, test = np.mean([run.validation for run in runs], 0), np.mean([run.test for run in runs], 0)
        others = [[run.scores[metric] for run in runs] for metric in OTHER_METRICS]
        lines.append(
            [
                name,
                f"{validation.mean():.1f}" if len(validation) else "–",
                "" if first is None else with_interval(validation - first[0], "+"),
                with_interval(test),
                "" if first is None else with_interval(test - first[1], "+"),
                ", ".join(f"{np.mean(run.test):.1f}" for run in runs),
                *("–" if None in values else f"{np.mean(values):.1f}" for values in others),
            ]
        )
        first = first or (validation, test)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="shared `settings`, and `rows` of what differs; see benchmarks/tables")
    parser.add_argument("--features", dest="imported_features", action="append", metavar="PATH")
    parser.add_argument("--videos", metavar="DIR")
    parser.add_argument("--annotations", action="append", metavar="FILE")
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--config", type=Path, metavar="FILE", help="settings that win over the table's shared ones")
    parser.add_argument("--seeds", type=int, default=1, help="how often each row is trained")
    parser.add_argument("--row", action="append", metavar="START", help="only the rows whose names start so")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every row")
    options = parser.parse_args()

    console.show_messages()
    table = yaml.safe_load(read_text(options.table))
    inputs = {
        key: value for key in ("imported_features", "videos", "annotations", "out") if (value := vars(options)[key])
    }
    shared = checked_layer(flatten(table.get("settings", {})), str(options.table))
    shared |= read_config_file(options.config) if options.config else {}
    shared |= parse_assignments(options.set) | checked_layer(inputs, "flags")
    # All are checked before the first one trains. Seeds go round the rows, so an unfinished table is still even.
    configs = [
        (name, build_config(shared, checked_layer(flatten(own or {}), f"row {name!r}"), {"train.seed": seed}))
        for seed in range(options.seeds)
        for name, own in table["rows"].items()
        if str(name).startswith(tuple(options.row or [""]))
    ]
    rows: dict[str, list[Run]] = {}
    for name, config in configs:
        console.log.info("Row %s, seed %d", name, config.train.seed)
        rows.setdefault(str(name), []).append(train_and_score(config))
    print(markdown(rows))


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        raise SystemExit(f"error: {error}") from error
