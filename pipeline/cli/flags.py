"""A command's flags, merged with its settings file and with the last run's."""

import os
import re
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from videoprose.common.errors import UsageError, UserError
from videoprose.models.served import same_origin
from videoprose.pipeline.ablation.plan import Table, Trial
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.families import FAMILIES, UNTRAINED_DEFAULT, settings_for_model
from videoprose.pipeline.inputs.sources import is_url
from videoprose.pipeline.inputs.video_tables import read_lines
from videoprose.pipeline.presets.reading import read_preset
from videoprose.pipeline.settings.common import results_folder
from videoprose.pipeline.settings.last_run import INPUT_KEYS, LastRun, described, inputs_of, lasting, portable
from videoprose.pipeline.settings.layers import (
    Layer,
    build_config,
    checked_layer,
    default_paths,
    parse_assignments,
    read_config_file,
)
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.settings.unused import check_use, matching, tell_recalled, unused

CONFIG_FILE = Path("pipeline.yaml")
# An experiment's other flags don't add up, but to lose these would cost answers or transcripts, or bring back pictures.
ALWAYS_RECALLED = (
    "report.*",
    "served.*",
    "speech.*",
    *(f"pretrained.{key}" for key in ("model", "revision", "prompt")),
)
INPUT_ORDER = ({"videos", "imported_features"}, {"annotations"}, {"splits"})  # each goes with those before it
SHARED_FLAGS = {
    "executor": "executor",
    "ray_address": "ray_address",
    "speech": "speech.transcribe",
    "endpoint": "served.endpoint",
    "read_text": "screen_text.read",
    "language": "language",
}


def project_config(options: Namespace) -> tuple[Config, LastRun]:
    """For `run` and `status` alike: defaults, the file, and the flags; or the last run's, if this one sets nothing."""
    from videoprose.pipeline import migrations
    from videoprose.pipeline.settings.model_choice import first_choice

    file = options.config or (CONFIG_FILE if CONFIG_FILE.exists() else None)
    in_file = read_config_file(file) if file else {}
    named = _project_flags(options, in_file)
    where = default_paths(file.parent if file else Path()) | in_file | named
    out, name = where["out"], build_config({"name": where.get("name")}).name
    migrations.on_opening(out)
    last = LastRun() if options.reset else LastRun.of_name(out, name)

    if name and options.command == "status" and not results_folder(out, name).exists():
        log.warning("%s has no run named %s, so this is how a new one would stand.", out, name)

    carries_on, told = not options.preset and _sets_nothing(named, options.config, last), {}
    if carries_on and last.file and not options.config and not (file and file.resolve() == last.file.resolve()):
        file, told["--config"] = last.file, last.file
        in_file = lasting(read_config_file(file)) if file.exists() else last.in_file
    recalled = _recalled(last, named, portable(last.in_file, out), portable(in_file, out), carries_on)

    flags, defaults = _preset(options) | recalled | named, default_paths(file.parent if file else Path())
    chosen = _for_endpoint(in_file, named) | flags | {"out": out}
    if "videos" in flags:
        chosen.pop("imported_features", None)
    if carries_on and chosen.get("model") == "served" and last.endpoint and not chosen.get("served.endpoint"):
        if options.command == "run":
            raise last.server_not_named()
        chosen["served.endpoint"] = last.endpoint
    config = build_config(defaults, chosen)
    if options.command == "run" and (suited := first_choice(config, last, trains=True)):
        flags, chosen, config = flags | suited, chosen | suited, build_config(defaults, chosen, suited)
    if not config.has_inputs and chosen.keys().isdisjoint(INPUT_KEYS):
        config = build_config(defaults, last.inputs, chosen)
    check_use(config, named, in_file if options.command == "run" else (), trains=True)
    _tell_changes(config, last, told | recalled, {*flags, *in_file})
    return config, LastRun(flags, config.endpoint, file, in_file, inputs_of(config))


def ablation_runs(options: Namespace, table: Table) -> dict[Trial, tuple[Config, LastRun]]:
    """Each as `run` would take it. Of the folder's unnamed run, the inputs are recalled."""
    from videoprose.pipeline import migrations

    file = options.config or (CONFIG_FILE if CONFIG_FILE.exists() else None)
    in_file, defaults = read_config_file(file) if file else {}, default_paths(file.parent if file else Path())
    named = _project_flags(options, in_file)
    migrations.on_opening(out := (defaults | in_file | named)["out"])
    last = LastRun() if options.reset else LastRun.read(out).of_inputs()
    if recalled := _recalled(last, named, {}, {}, carries_on=False):
        log.info("As before in %s: %s. --reset forgets them.", out, described(recalled))
    runs = {}
    for trial, own in table.trials(_preset(options) | recalled, named, in_file, options.seeds).items():
        chosen = _for_endpoint(in_file, named) | own | ({"imported_features": ()} if "videos" in own else {})
        config = build_config(defaults, chosen)
        runs[trial] = config, LastRun(own, config.endpoint, file, in_file, inputs_of(config))
    return runs


def caption_settings(options: Namespace) -> tuple[Layer, Layer]:
    """Those of --set and the other flags, and those of the file."""
    if options.config is None and CONFIG_FILE.exists():
        with suppress(UsageError):  # it is another command's file
            group = FAMILIES[UNTRAINED_DEFAULT].group
            if any(key.startswith(f"{group}.") for key in read_config_file(CONFIG_FILE)):
                log.warning("%s has %s settings, which are read only with --config.", CONFIG_FILE, group)
    named = parse_assignments(options.set) | _shared_flags(options) | _request_flags(options)
    return named, _for_endpoint(read_config_file(options.config), named) if options.config else {}


def _preset(options: Namespace) -> Layer:
    return read_preset(options.preset) if options.preset else {}


def _project_flags(options: Namespace, in_file: Layer) -> Layer:
    if options.videos and options.imported_features:
        raise UsageError("--features takes the place of --videos. Drop one of them.")
    for path in filter(None, [options.videos, *(options.splits or ()), *(options.annotations or ())]):
        if not is_url(path) and not Path(path).exists():
            raise UserError(f"{path} does not exist. Check the path.")
    assigned = parse_assignments(options.set)
    flags = {key: getattr(options, key, None) for key in (*INPUT_KEYS, "model", "out", "name")} | _shared_flags(options)
    if options.model and options.model.lower() not in FAMILIES:
        flags |= settings_for_model(options.model, in_file | assigned | flags) or {}
    return assigned | checked_layer({key: value for key, value in flags.items() if value}, "flags")


def _sets_nothing(named: Layer, file: Path | None, last: LastRun) -> bool:
    """To name the inputs, the same file, or the same model on its server is to set nothing."""
    again = ("model", "served.model") if "served.endpoint" in named else ()
    new = [key for key in lasting(named) if not (key in again and named[key] == last.settings.get(key))]
    is_same_file = file is None or (last.file is not None and file.resolve() == last.file.resolve())
    return is_same_file and set(new) <= set(INPUT_KEYS)


def _recalled(last: LastRun, named: Layer, file_then: Layer, file_now: Layer, carries_on: bool) -> Layer:
    """Of the last run's flags, those that neither this command nor an edit to the file has overtaken."""
    kept = last.settings if carries_on else matching(last.settings, [*ALWAYS_RECALLED, *INPUT_KEYS])
    first = min((at for at, keys in enumerate(INPUT_ORDER) if named.keys() & keys), default=len(INPUT_ORDER))
    replaced = {*named, *(key for keys in INPUT_ORDER[first:] for key in keys)}
    if "pretrained.model" in named and named["pretrained.model"] != last.settings.get("pretrained.model"):
        replaced.add("pretrained.revision")
    return {key: last.settings[key] for key in kept if key not in replaced and file_then.get(key) == file_now.get(key)}


def _tell_changes(config: Config, last: LastRun, recalled: Layer, still_set: set[str]) -> None:
    tell_recalled(config, recalled, config.results, trains=True)
    idle = unused(config, last.settings, trains=True)
    if dropped := {key: value for key, value in last.settings.items() if key not in {*still_set, *idle}}:
        log.info("Unlike the last run in %s, this one is without %s.", config.results, described(dropped))


def _for_endpoint(in_file: Layer, named: Layer) -> Layer:
    """A file's key is for the file's own server."""
    endpoint = named.get("served.endpoint")
    if endpoint and not same_origin(endpoint, in_file.get("served.endpoint") or ""):
        return {key: value for key, value in in_file.items() if key != "served.key_variable"}
    return in_file


def _request_flags(options: Namespace) -> Layer:
    """Of two ways to say one thing, each takes the place of the other."""
    named: Layer = {}
    if asked := getattr(options, "ask", None):
        lines = (read_lines(Path(each)) if _is_file(each) else [each] for each in asked)
        named["questions"] = [line for some in lines for line in some]
    if (context := getattr(options, "context", None)) is not None:
        is_table = _is_file(context)
        named |= {"context": None if is_table else context, "context_table": Path(context) if is_table else None}
    if getattr(options, "shots", None) or getattr(options, "segments", None):
        named |= {"segments.shots": options.shots, "segments.table": options.segments}
    build_config(named)  # what is past a limit is refused before any model is looked for
    return named


def _is_file(text: str) -> bool:
    """Or was meant to be one: a mistyped name must not be told to the model."""
    return os.path.isfile(text) or bool(re.fullmatch(r"[^?]*\.(csv|tsv|txt|xlsx?|ods)", text, re.I))  # noqa: PTH113 - any length


def _shared_flags(options: Namespace) -> Layer:
    return {key: value for flag, key in SHARED_FLAGS.items() if (value := getattr(options, flag, None))}
