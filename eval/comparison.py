"""Whether one set of predictions beats another on the same videos: each metric's paired difference."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from videoprose.common.errors import UserError
from videoprose.eval.pooled import POOLED, Counts
from videoprose.eval.scoring import BOOTSTRAP_DRAWS

FORMAT_VERSION = 1
MOST_VIDEOS_NAMED = 5

Metrics = Mapping[str, Any]  # as in metrics.json


def compare(first: Metrics, second: Metrics) -> dict[str, Any]:
    """Return the second's scores minus the first's, over the videos that both scored."""
    if first["protocol"] != second["protocol"]:
        raise UserError(
            f"One was scored under the {first['protocol']} protocol and the other under {second['protocol']}, so "
            "their scores can't be compared. Score both with the same --protocol."
        )
    videos = sorted(first["per_video"].keys() & second["per_video"].keys())
    if not videos:
        raise UserError("The two have no video in common. Compare predictions for the same videos.")
    in_both = [metric for metric, value in first["scores"].items() if None not in (value, second["scores"].get(metric))]
    found = {metric: _difference(metric, videos, first, second) for metric in in_both}
    differences = {metric: difference for metric, difference in found.items() if difference}
    ranked_by = next((metric for metric in ("CIDEr", "ROUGE-L") if metric in differences), None)
    changes = {
        video: round(second["per_video"][video][ranked_by] - first["per_video"][video][ranked_by], 4)
        for video in (videos if ranked_by else ())
    }
    ranked = sorted(changes.items(), key=lambda pair: -abs(pair[1]))
    return {
        "format_version": FORMAT_VERSION,
        "protocol": first["protocol"],
        "videos": len(videos),
        "metrics": differences,
        "ranked_by": ranked_by,
        "gained": dict([pair for pair in ranked if pair[1] > 0][:MOST_VIDEOS_NAMED]),
        "lost": dict([pair for pair in ranked if pair[1] < 0][:MOST_VIDEOS_NAMED]),
    }


def _difference(metric: str, videos: list[str], *both: Metrics) -> dict[str, Any] | None:
    if metric in POOLED:
        kind, measure = POOLED[metric]
        if not all(kind in each.get("counts", {}) for each in both):
            whole = all(len(each["per_video"]) == len(videos) for each in both)
            return _row(*(each["scores"][metric] for each in both)) if whole else None
        counts = [np.array([each["counts"][kind][video].split() for video in videos], float) for each in both]
        return _paired(measure, *counts)
    videos = [video for video in videos if all(metric in each["per_video"][video] for each in both)]
    values = [np.array([[each["per_video"][video][metric], 1] for video in videos]) for each in both]
    return _paired(lambda sums: float(sums[0] / sums[1]), *values) if videos else None


def _paired(measure: Callable[[Counts], float], first: Counts, second: Counts) -> dict[str, Any]:
    """Compare two systems by a paired bootstrap, in which each draw scores both on the same sample of videos."""
    rng, size, drawn = np.random.default_rng(0), len(first), []
    for _ in range(BOOTSTRAP_DRAWS):
        times = np.bincount(rng.integers(size, size=size), minlength=size)
        drawn.append(measure(times @ second) - measure(times @ first))
    interval = [round(float(bound), 4) for bound in np.percentile(drawn, [2.5, 97.5])] if size > 1 else None
    return _row(measure(first.sum(0)), measure(second.sum(0)), interval)


def _row(first: float, second: float, interval: list[float] | None = None) -> dict[str, Any]:
    return {"a": round(first, 4), "b": round(second, 4), "difference": round(second - first, 4), "interval": interval}
