"""A command's flags, merged with its settings file."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from videoprose.common.errors import UsageError, UserError
from videoprose.pipeline.config import (
    Layer,
    build_config,
    checked_layer,
    default_paths,
    parse_assignments,
    read_config_file,
)
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.families import FAMILIES, UNTRAINED_DEFAULT, settings_for_model
from videoprose.pipeline.inputs.sources import is_url
from videoprose.pipeline.last_run import INPUT_KEYS, recall
from videoprose.pipeline.settings import Config

CONFIG_FILE = Path("pipeline.yaml")
SHARED_FLAGS = {
    "executor": "executor",
    "ray_address": "ray_address",
    "speech": "speech.transcribe",
    "endpoint": "served.endpoint",
}


def project_config(options: Namespace, recall_all: bool) -> Config:
    """Defaults, the file, --set, and then the other flags. The last run fills in where a command names nothing."""
    file = options.config or (CONFIG_FILE if CONFIG_FILE.exists() else None)
    flags = {key: getattr(options, key, None) for key in (*INPUT_KEYS, "model", "out")} | _shared_flags(options)
    chosen: Layer = read_config_file(file) if file else {}
    if options.videos and options.imported_features:
        raise UsageError("--features takes the place of --videos. Drop one of them.")
    for path in filter(None, [options.videos, options.splits, *(options.annotations or ())]):
        if not is_url(path) and not Path(path).exists():
            raise UserError(f"{path} does not exist. Check the path.")
    if options.videos:
        chosen.pop("imported_features", None)
    chosen |= parse_assignments(options.set)
    if options.model and options.model.lower() not in FAMILIES:
        flags |= settings_for_model(options.model, chosen | flags) or {}
    chosen |= checked_layer({key: value for key, value in flags.items() if value}, "flags")
    defaults = default_paths(file.parent if file else Path())
    config = build_config(defaults, chosen)
    if recall_all and file is None and chosen.keys() <= {"out"}:
        return build_config(defaults, recall(config.out), chosen)
    if not config.has_inputs and chosen.keys().isdisjoint(INPUT_KEYS):
        return build_config(
            defaults, {key: value for key, value in recall(config.out).items() if key in INPUT_KEYS}, chosen
        )
    return config


def caption_settings(options: Namespace) -> Layer:
    """The file, --set, and then the other flags. The model that is chosen supplies the defaults."""
    if options.config is None and CONFIG_FILE.exists():
        with suppress(UsageError):  # it is another command's file
            group = FAMILIES[UNTRAINED_DEFAULT].group
            if any(key.startswith(f"{group}.") for key in read_config_file(CONFIG_FILE)):
                log.warning("%s has %s settings, which are read only with --config.", CONFIG_FILE, group)
    flags = _shared_flags(options)
    return (read_config_file(options.config) if options.config else {}) | parse_assignments(options.set) | flags


def _shared_flags(options: Namespace) -> Layer:
    if getattr(options, "endpoint", None) and not options.model:
        raise UsageError("--endpoint needs --model, with the server's name for the model.")
    return {key: value for flag, key in SHARED_FLAGS.items() if (value := getattr(options, flag, None))}
