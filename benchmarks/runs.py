"""For the benchmarks that look into a run."""

from pathlib import Path

from videoprose.pipeline import migrations
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.families import load_family
from videoprose.pipeline.families.base import Family
from videoprose.pipeline.flows import prepare_corpus
from videoprose.pipeline.inputs.manifest import read_manifest
from videoprose.pipeline.inputs.sources import source_at
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER
from videoprose.pipeline.settings.common import shared_folder
from videoprose.pipeline.settings.last_run import LastRun
from videoprose.pipeline.settings.layers import build_config
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.stages.layout import MANIFEST, caption_stages, run_stages
from videoprose.pipeline.stages.raw_videos import list_videos, probe_new_videos


def settings_of(results: Path) -> Config:
    """Of a run's --out, or of a named run's folder in it."""
    out = shared_folder(results)
    migrations.on_opening(out)
    last, name = LastRun.read(results), None if out == results else results.name
    chosen = {"out": out, "name": name, "served.endpoint": last.endpoint}
    return build_config(last.in_file, last.settings, last.inputs, chosen)


def corpus_of(run: Run, family: Family) -> Corpus:
    """Return what a finished run's features stage found."""
    config = family.config
    videos = read_manifest(run.stage_named("raw_videos").folder / MANIFEST, source=source_at(config.videos))
    with run.stage("features") as stage:
        return prepare_corpus(run, stage, family, videos)


def reading(config: Config) -> Run:
    """Return a run that only reads the project's journals."""
    return Run(None, run_stages(config))


def prepared_videos(config: Config, videos: Path) -> Corpus:
    """Take videos through `caption` as far as the model."""
    family, listed = load_family(config), list_videos(config, [str(videos)])
    with Executor(config) as executor:
        run = Run(executor, caption_stages(config.out / WORK_FOLDER))
        with run.stage("raw_videos") as stage:
            probed = probe_new_videos(run, stage, config, listed, assigns_ids=True)
        with run.stage("features") as stage:
            return prepare_corpus(run, stage, family, probed)
