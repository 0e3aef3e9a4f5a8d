"""Scores as a few lines for the terminal."""

from collections.abc import Mapping
from typing import Any

from videoprose.common.wording import plural


def summary(metrics: Mapping[str, Any]) -> str:
    videos = plural(metrics["videos"], "video")
    lines = [f"{metrics['protocol']} protocol, {videos}, {metrics['missing']} without a prediction"]
    width = max(map(len, metrics["scores"]), default=0) + 1
    for metric, value in metrics["scores"].items():
        text = f"unavailable: {metrics['unavailable'][metric]}" if value is None else f"{value:6.2f}"
        interval = metrics["intervals"].get(metric)
        if interval:
            text += f"  (95% interval {interval[0]:.2f} to {interval[1]:.2f})"
        overlaps = metrics.get("by_overlap", {}).get(metric)
        if overlaps:
            text += "  at IoU " + ", ".join(f"{threshold}: {score:.2f}" for threshold, score in overlaps.items())
        lines.append(f"  {metric:{width}}{text}")
    return "\n".join(lines)


def comparison_summary(comparison: Mapping[str, Any]) -> str:
    width = max(map(len, comparison["metrics"]), default=0) + 1
    lines = [
        f"{comparison['protocol']} protocol, {plural(comparison['videos'], 'video')} in common",
        f"  {'':{width}}{'A':>8}{'B':>8}{'B - A':>9}  95% interval",
    ]
    for metric, row in comparison["metrics"].items():
        text = f"{row['a']:8.2f}{row['b']:8.2f}{row['difference']:+9.2f}"
        if row["interval"]:
            low, high = row["interval"]
            text += f"  {low:+.2f} to {high:+.2f}" + ("" if low <= 0 <= high else "  (excludes 0)")
        lines.append(f"  {metric:{width}}{text}")
    for key in ("gained", "lost"):
        if comparison[key]:
            lines.append(f"B {key} most {comparison['ranked_by']} on:")
            lines += [f"  {change:+8.2f}  {video!r}" for video, change in comparison[key].items()]
    return "\n".join(lines)
