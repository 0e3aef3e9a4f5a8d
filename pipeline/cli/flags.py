"""A command's flags, merged with its settings file and with the last run's."""

import os
import re
from argparse import Namespace
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from videoprose.common.errors import UsageError, UserError
from videoprose.pipeline.ablation.plan import AblationRun, AblationTable
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.families import MODEL_TYPES, UNTRAINED_DEFAULT
from videoprose.pipeline.families.vision_language import settings_for_model
from videoprose.pipeline.inputs.sources import is_url
from videoprose.pipeline.inputs.video_tables import read_lines
from videoprose.pipeline.presets.reading import read_preset
from videoprose.pipeline.settings.common import results_folder
from videoprose.pipeline.settings.last_run import INPUT_KEYS, LastRun, described, inputs_of
from videoprose.pipeline.settings.layers import (
    Layer,
    build_config,
    checked_layer,
    default_paths,
    parse_assignments,
    read_config_file,
)
from videoprose.pipeline.settings.remembered import announce, recall
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.settings.unused import check_use

CONFIG_FILE = Path("pipeline.yaml")
SHARED_FLAGS = {
    "executor": "executor",
    "ray_address": "ray_address",
    "speech": "speech.transcribe",
    "endpoint": "served.endpoint",
    "read_text": "screen_text.read",
    "objects": "objects.detect",
    "zones": "objects.zones",
    "timezone": "clock.timezone",
    "name_pattern": "clock.patterns",
    "language": "language",
    "describe": "describe",
}


def project_config(options: Namespace) -> tuple[Config, LastRun]:
    """Return the settings of `run` or `status`, and what their folder is to remember of them."""
    from videoprose.pipeline.settings.default_model import default_model

    named, out, name = _flags_and_folder(options)
    last = LastRun() if options.reset else LastRun.of_name(out, name)
    if name and options.command == "status" and not results_folder(out, name).exists():
        log.warning("%s has no run named %s, so this is the status of a new one.", out, name)

    preset = _preset(options)
    preset_inputs = {key: preset.pop(key) for key in INPUT_KEYS if key in preset}  # which give way to the folder's
    last_model = (last.in_file | last.settings).get("model", Config().model)
    is_new_model = (preset | named).get("model", last_model) != last_model
    recalled, file, in_file = recall(last, out, preset | named, options.config, _usual_file(), is_new_model)
    flags, defaults = preset_inputs | recalled | preset | named, default_paths(file.parent if file else Path())
    chosen = in_file | flags | {"out": out}
    if "videos" in flags:
        chosen.pop("imported_features", None)
    if chosen.get("model") == "served" and last.endpoint and not chosen.get("served.endpoint"):
        if options.command == "run":
            raise last.server_not_named()
        chosen["served.endpoint"] = last.endpoint

    config = build_config(defaults, chosen)
    if options.command == "run":
        with Executor(config) as executor:
            suited = default_model(config, last, executor, trains=True, is_dry_run=options.dry_run)
        flags, chosen = flags | suited, chosen | suited
        config = build_config(defaults, chosen)
    if not config.has_inputs and chosen.keys().isdisjoint(INPUT_KEYS):
        config = build_config(defaults, last.inputs, chosen)
    check_use(config, named, in_file if options.command == "run" else (), trains=True)
    recalled_file = {"--config": file} if file not in (options.config, _usual_file()) else {}
    announce(config, last, recalled_file | recalled, {*flags, *in_file}, config.results, trains=True)
    return config, LastRun(flags, config.endpoint, file, in_file, inputs_of(config))


def ablation_runs(options: Namespace, table: AblationTable) -> dict[AblationRun, tuple[Config, LastRun]]:
    """Return each trial's settings, as `run` would take them. Only the inputs are recalled, from the unnamed run."""
    named, out, _ = _flags_and_folder(options)
    last = LastRun() if options.reset else LastRun.read(out).of_inputs()
    recalled, file, in_file = recall(last, out, named, options.config, _usual_file())
    if recalled:
        log.info("As before in %s: %s. --reset forgets them.", out, described(recalled))
    runs, defaults = {}, default_paths(file.parent if file else Path())
    for trial, own in table.trials(_preset(options) | recalled, named, in_file, options.seeds).items():
        chosen = in_file | own | ({"imported_features": ()} if "videos" in own else {})
        config = build_config(defaults, chosen)
        runs[trial] = config, LastRun(own, config.endpoint, file, in_file, inputs_of(config))
    return runs


def caption_flags(options: Namespace) -> Layer:
    """Return the settings that the flags of `caption` or `doctor` stand for."""
    if options.config is None and CONFIG_FILE.exists():
        with suppress(UsageError):  # it is another command's file
            group = MODEL_TYPES[UNTRAINED_DEFAULT].group
            if any(key.startswith(f"{group}.") for key in read_config_file(CONFIG_FILE)):
                log.warning("%s has %s settings, which are read only with --config.", CONFIG_FILE, group)
    return parse_assignments(options.set) | _shared_flags(options) | _request_flags(options)


def _usual_file() -> Path | None:
    return CONFIG_FILE if CONFIG_FILE.exists() else None


def _flags_and_folder(options: Namespace) -> tuple[Layer, Path, str | None]:
    """Return the settings that the flags stand for, the output folder, and the run's name. It opens that folder."""
    from videoprose.pipeline import migrations

    file = options.config or _usual_file()
    in_file = read_config_file(file) if file else {}
    named = _project_flags(options, in_file)
    given = default_paths(file.parent if file else Path()) | in_file | named
    migrations.on_opening(given["out"])
    return named, given["out"], build_config({"name": given.get("name")}).name


def _preset(options: Namespace) -> Layer:
    return read_preset(options.preset) if options.preset else {}


def _project_flags(options: Namespace, in_file: Layer) -> Layer:
    if options.videos and options.imported_features:
        raise UsageError("--features takes the place of --videos. Remove one of them.")
    for path in filter(None, [options.videos, *(options.splits or ()), *(options.annotations or ())]):
        if not is_url(path) and not Path(path).exists():
            raise UserError(f"{path} does not exist. Check the path.")
    assigned = parse_assignments(options.set)
    flags = {key: getattr(options, key, None) for key in (*INPUT_KEYS, "model", "out", "name")} | _shared_flags(options)
    if options.model and options.model.lower() not in MODEL_TYPES:
        flags |= settings_for_model(options.model, in_file | assigned | flags) or {}
    return assigned | checked_layer({key: value for key, value in flags.items() if value}, "flags")


def _request_flags(options: Namespace) -> Layer:
    """Return the settings of flags such as --ask, --context and --shots. Each also clears its alternative."""
    named: Layer = {}
    asked, context = getattr(options, "ask", None), getattr(options, "context", None)
    if asked:
        lines = (read_lines(Path(each)) if _is_file(each) else [each] for each in asked)
        named["questions"] = [line for some in lines for line in some]
    if getattr(options, "fields", None):
        named["fields"] = [field for text in options.fields for field in _fields_in(text)]
    if context is not None:
        is_table = _names_a_table(context)
        named |= {"context": None if is_table else context, "context_table": Path(context) if is_table else None}
    if getattr(options, "shots", None) or getattr(options, "segments", None):
        named |= {"segments.shots": options.shots, "segments.table": options.segments}
    build_config(named)  # what is past a limit is refused before any model is looked for
    return named


def _fields_in(text: str) -> list[str]:
    """Read a value of --fields: a file with a field on each line, or fields between commas."""
    if _is_file(text):
        return read_lines(Path(text))
    fields = [field.strip() for field in text.split(",") if field.strip()]
    for field, following in pairwise(fields):
        if ":" in field and ":" not in following and not re.search(r"\||:\s*number$", field, re.IGNORECASE):
            raise UsageError(
                f"In --fields, {following!r:.60} could be a field, or part of the description of {field!r:.60}. Put | "
                "between choices, give each field a --fields of its own, or list them in a file, where a line may "
                "have commas."
            )
    return fields


def _is_file(text: str) -> bool:
    """Whether a text names a file, or was meant to: a mistyped name must not be told to the model."""
    return os.path.isfile(text) or bool(re.fullmatch(r"[^?]*\.(csv|tsv|txt|xlsx?|ods)", text, re.I))  # noqa: PTH113 - any length


def _names_a_table(context: str) -> bool:
    """Tell a table's path from words that end in a file's name, such as "Editing budget.xlsx"."""
    if not _is_file(context):
        return False
    if os.path.isfile(context) or " " not in context or "/" in context:  # noqa: PTH113 - any length
        return True
    log.warning("There is no file named %r, so --context passes it to the model as text.", context)
    return False


def _shared_flags(options: Namespace) -> Layer:
    return {key: getattr(options, flag) for flag, key in SHARED_FLAGS.items() if getattr(options, flag, None)}
