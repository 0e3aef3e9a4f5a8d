"""Scores for people: a few lines for the terminal, and a page that opens offline."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

MOST_VIDEOS_SHOWN = 500


def summary(metrics: Mapping[str, Any]) -> str:
    lines = [f"{metrics['protocol']} protocol, {metrics['videos']} videos, {metrics['missing']} without a prediction"]
    for metric, value in metrics["scores"].items():
        text = f"unavailable: {metrics['unavailable'][metric]}" if value is None else f"{value:6.2f}"
        if interval := metrics["intervals"].get(metric):
            text += f"  (95% interval {interval[0]:.2f} to {interval[1]:.2f})"
        lines.append(f"  {metric:8}{text}")
    return "\n".join(lines)


def render_report(
    metrics: Mapping[str, Any], predictions: Mapping[str, Sequence[str]], references: Mapping[str, Sequence[str]]
) -> str:
    """Videos run from the best CIDEr to the worst, thinned evenly where there are many."""
    cider = {video: metrics["per_video"].get(video, {}).get("CIDEr") for video in references}
    ranked = sorted(references, key=lambda video: (-(cider[video] or 0), video))
    shown = ranked[:: -(-len(ranked) // MOST_VIDEOS_SHOWN)]
    page = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(page)
    return template.render(metrics=metrics, shown=shown, cider=cider, predictions=predictions, references=references)
