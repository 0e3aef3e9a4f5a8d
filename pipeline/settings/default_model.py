"""The pretrained model that a new folder gets when the user names none."""

from functools import cache
from pathlib import Path

from videoprose.common.errors import UserError, first_line
from videoprose.common.hub import cached_folder, folder_of
from videoprose.models.pretrained.sizes import COSTS, choose_size
from videoprose.models.settings import SIZES
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.families import load_family
from videoprose.pipeline.settings.last_run import LastRun
from videoprose.pipeline.settings.layers import Layer
from videoprose.pipeline.settings.tree import Config


def default_model(config: Config, last: LastRun, executor: Executor, trains: bool, is_dry_run: bool) -> Layer:
    """Return the setting for the model that suits this machine, or nothing if the user or the folder has one.

    Unless this is a dry run, a model larger than `small` is downloaded now, so that `small` can stand in if that fails.
    """
    if config.model != "vlm" or (last.in_file | last.settings).get("model") == "vlm":
        return {}
    settings = load_family(config).settings
    if "model" in settings.model_fields_set or settings.revision:
        return {}
    size, reason = choose_size(executor.hardware(), executor.gigaflops, trains and config.train.epochs > 0)
    others = " or ".join(each for each in SIZES if each != size)
    log.info("Using the %s: %s. --model takes %s, or a Hugging Face model's name.", _described(size), reason, others)
    problem = None if size == "small" or is_dry_run else _download(SIZES[size])
    if problem:
        log.warning(
            "%s\nUsing the %s instead, a much weaker one. The folder keeps it until you pass --model %s.",
            *(problem, _described("small"), size),
        )
        size = "small"
    return {"pretrained.model": SIZES[size]}


@cache  # a `Captioner` without a folder chooses again on every call, and must come to the same model
def _download(model: str) -> str | None:
    """Download a model, and return the reason if that fails."""
    try:
        folder_of(model, "pretrained.model")
    except UserError as error:
        return first_line(error)
    return None


def _described(size: str) -> str:
    model = SIZES[size]
    if Path(model).is_dir() or cached_folder(model):
        return f"{size} model ({model}, on disk)"
    return f"{size} model ({model}, a {COSTS[size].download_gigabytes:g} GB download)"
