"""For the benchmarks that look into a finished run."""

from pathlib import Path

from videoprose.pipeline import migrations
from videoprose.pipeline.config import build_config
from videoprose.pipeline.last_run import LastRun
from videoprose.pipeline.settings import Config


def settings_of(out: Path) -> Config:
    migrations.on_opening(out)
    last = LastRun.read(out)
    return build_config(last.in_file, last.settings, last.inputs, {"out": out, "served.endpoint": last.endpoint})
