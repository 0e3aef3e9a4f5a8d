"""For the benchmarks that look into a finished run."""

from pathlib import Path

from videoprose.pipeline import migrations
from videoprose.pipeline.settings.common import shared_folder
from videoprose.pipeline.settings.last_run import LastRun
from videoprose.pipeline.settings.layers import build_config
from videoprose.pipeline.settings.tree import Config


def settings_of(results: Path) -> Config:
    """Of a run's --out, or of a named run's folder in it."""
    migrations.on_opening(out := shared_folder(results))
    last, name = LastRun.read(results), None if out == results else results.name
    chosen = {"out": out, "name": name, "served.endpoint": last.endpoint}
    return build_config(last.in_file, last.settings, last.inputs, chosen)
