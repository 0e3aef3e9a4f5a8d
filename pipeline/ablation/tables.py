"""Means, spreads and paired gains, written as Markdown, CSV and LaTeX."""

import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from videoprose.common.files import write_text
from videoprose.eval.scoring import bootstrap_interval
from videoprose.pipeline.ablation.plan import AblationRun
from videoprose.pipeline.inputs.tables import table_text

VALIDATION = "Validation CIDEr"
METRICS = ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr", "R@4")
PAIRED = ("CIDEr", "R@4")
LATEX = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$"}
LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"} | {sign: f"{{{sign}}}" for sign in "[]*"}


class RunScores(NamedTuple):
    metrics: Mapping[str, Any]  # as in metrics.json
    epochs: Sequence[Mapping[str, Any]]  # as in log.jsonl

    def score(self, metric: str) -> float | None:
        if metric != VALIDATION:
            return self.metrics["scores"][metric]
        by_epoch = {
            each["epoch"]: each["validation_cider"] for each in self.epochs if each["validation_cider"] is not None
        }
        return by_epoch.get(self.epochs[-1].get("kept_epoch"), max(by_epoch.values())) if by_epoch else None


class Mean(NamedTuple):
    value: float
    deviation: float | None  # between seeds

    def __str__(self) -> str:
        return f"{self.value:.1f}" + ("" if self.deviation is None else f" ± {self.deviation:.1f}")


class Gain(NamedTuple):
    """On the first row. Each video's score is averaged over the seeds, and the videos are resampled."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:+z.1f} ({self.low:+z.1f} to {self.high:+z.1f})"


Cells = dict[str, Mean | Gain | None]  # by column


def write_tables(results: Mapping[AblationRun, RunScores], stem: Path) -> str:
    """Returns the Markdown."""
    by_row: dict[str, list[RunScores]] = {}
    for trial, result in results.items():
        by_row.setdefault(trial.row, []).append(result)
    first = next(iter(by_row.values()))
    rows = {row: _cells(runs, first) for row, runs in by_row.items()}
    columns = [column for column in next(iter(rows.values())) if any(cells[column] for cells in rows.values())]
    rows = {row: {column: cells[column] for column in columns} for row, cells in rows.items()}
    texts = {"md": _markdown(rows), "csv": _csv(rows, len(first)), "tex": _latex(rows)}
    for suffix, text in texts.items():
        write_text(stem.with_name(f"{stem.name}.{suffix}"), text)
    return texts["md"]


def _cells(runs: Sequence[RunScores], first: Sequence[RunScores]) -> Cells:
    cells: Cells = {}
    for metric in (VALIDATION, *METRICS):
        scores = [score for score in (run.score(metric) for run in runs) if score is not None]
        deviation = statistics.stdev(scores) if len(scores) > 1 else None
        cells[metric] = Mean(statistics.mean(scores), deviation) if len(scores) == len(runs) else None
        if metric in PAIRED:
            cells[f"{metric} gain"] = None if runs is first else _gain(metric, runs, first)
    return cells


def _gain(metric: str, runs: Sequence[RunScores], first: Sequence[RunScores]) -> Gain | None:
    """Return a row's gain over the first row, or None unless both were scored alike and on the same videos."""
    if len({(run.metrics["protocol"], *sorted(run.metrics["per_video"])) for run in (*runs, *first)}) > 1:
        return None
    ours, theirs = _by_video(metric, runs), _by_video(metric, first)
    gains = [ours[video] - theirs[video] for video in ours if video in theirs]
    return Gain(statistics.mean(gains), *bootstrap_interval(gains)) if len(gains) > 1 else None


def _by_video(metric: str, runs: Sequence[RunScores]) -> dict[str, float]:
    scores = [run.metrics["per_video"] for run in runs]
    videos = [video for video in scores[0] if all(metric in each[video] for each in scores)]
    return {video: statistics.mean(each[video][metric] for each in scores) for video in videos}


def _lines(rows: Mapping[str, Cells], escape: Callable[[str], str]) -> list[list[str]]:
    lines = [["Row", *next(iter(rows.values()))]]
    lines += [[row, *(str(cell or "") for cell in cells.values())] for row, cells in rows.items()]
    return [list(map(escape, line)) for line in lines]


def _markdown(rows: Mapping[str, Cells]) -> str:
    header, *body = _lines(rows, lambda text: re.sub(r"[\\|<>\[\]*_`&$~]", r"\\\g<0>", text))
    return "".join(f"| {' | '.join(line)} |\n" for line in (header, ["---"] * len(header), *body))


def _latex(rows: Mapping[str, Cells]) -> str:
    header, *body = _lines(rows, lambda text: text.translate(str.maketrans(LATEX)))
    head, *rest = (" & ".join(line) + r" \\" for line in (header, *body))
    opening = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
    return "\n".join([opening, r"\hline", head, r"\hline", *rest, r"\hline", r"\end{tabular}", ""])


def _csv(rows: Mapping[str, Cells], seeds: int) -> str:
    records: list[dict[str, Any]] = [{"row": row, "seeds": seeds} | _numbers(cells) for row, cells in rows.items()]
    header = list(dict.fromkeys(name for record in reversed(records) for name in record))  # the first has no gains
    return table_text(header, (dict.fromkeys(header, "") | record for record in records))


def _numbers(cells: Cells) -> dict[str, Any]:
    return {
        f"{column} {part}".removesuffix(" value"): round(number, 4)
        for column, cell in cells.items()
        for part, number in (cell._asdict() if cell else {}).items()
        if number is not None
    }
