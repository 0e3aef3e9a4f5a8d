"""Scores as a few lines for the terminal."""

from collections.abc import Mapping
from typing import Any


def summary(metrics: Mapping[str, Any]) -> str:
    lines = [f"{metrics['protocol']} protocol, {metrics['videos']} videos, {metrics['missing']} without a prediction"]
    for metric, value in metrics["scores"].items():
        text = f"unavailable: {metrics['unavailable'][metric]}" if value is None else f"{value:6.2f}"
        if interval := metrics["intervals"].get(metric):
            text += f"  (95% interval {interval[0]:.2f} to {interval[1]:.2f})"
        lines.append(f"  {metric:8}{text}")
    return "\n".join(lines)
