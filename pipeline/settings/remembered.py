"""The one rule by which `run` and `caption` remember settings.

1. An output folder remembers its settings, and each command starts from them. The latest word wins: a flag of this
   command, then a line of the settings file that has changed, then an earlier flag.
2. Experiments don't add up. Naming another model or settings file, or any setting in `EXPERIMENT`, forgets the earlier
   flags in `EXPERIMENT`.
3. Where the work runs, and which server it may contact, are never remembered (see `last_run.OF_ONE_COMMAND`).
"""

from pathlib import Path
from typing import NamedTuple

from videoprose.models.served import same_origin
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.settings.last_run import LastRun, described, lasting, portable
from videoprose.pipeline.settings.layers import Layer, read_config_file
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.settings.unused import matching, unused

EXPERIMENT = (
    *("features.*", "triplets.*", "train.*", "sfg.*", "sgn.*", "captions.*", "evaluate.*"),
    *("pretrained.rank", "pretrained.sentences_per_segment"),
)
# A setting that only makes sense beside another is forgotten when that one is named anew.
DEPENDS_ON = {
    "videos": ("imported_features",),
    "imported_features": ("videos",),
    "annotations": ("videos", "imported_features"),
    "splits": ("videos", "imported_features", "annotations"),
}


class Recalled(NamedTuple):
    flags: Layer  # the earlier commands' that still hold
    file: Path | None
    in_file: Layer


def recall(
    last: LastRun,
    folder: Path,
    flags: Layer,
    file: Path | None,
    usual_file: Path | None = None,
    is_new_model: bool = False,
) -> Recalled:
    """Return what a command inherits from the `last` one in its folder.

    `file` is the settings file that the command names, and `usual_file` the one that it reads if it knows no other.
    """
    is_new_file = file is not None and not _same_file(file, last.file)
    if file or last.file is None or _same_file(last.file, usual_file):
        file = file or usual_file
        in_file = read_config_file(file) if file else {}
    else:  # a file that is only remembered may name no server
        file = last.file
        in_file = lasting(read_config_file(file)) if file.exists() else last.in_file

    forgotten = {*flags, *(key for key, others in DEPENDS_ON.items() if flags.keys() & set(others))}
    then, now = portable(last.in_file, folder), portable(in_file, folder)
    forgotten |= {key for key in last.settings if then.get(key) != now.get(key)}
    if is_new_model or is_new_file or matching(flags, EXPERIMENT):
        forgotten.update(matching(last.settings, EXPERIMENT))
    if "pretrained.model" in forgotten | flags.keys() and flags.get("pretrained.model") != last.settings.get(
        "pretrained.model"
    ):
        forgotten.add("pretrained.revision")
    kept = {key: value for key, value in last.settings.items() if key not in forgotten}
    return Recalled(kept, file, _without_foreign_key(in_file, flags))


def announce(config: Config, last: LastRun, recalled: Layer, still_set: set[str], folder: Path, trains: bool) -> None:
    """Tell the user which earlier settings this command has kept, and which it has dropped."""
    idle = unused(config, {*last.settings, *recalled}, trains)
    kept = {key: value for key, value in recalled.items() if key not in idle}
    if kept:
        log.info("As before in %s: %s. --reset forgets them.", folder, described(kept))
    dropped = {key: value for key, value in last.settings.items() if key not in {*still_set, *idle}}
    if dropped:
        log.info("Unlike the last command in %s, this one is without %s.", folder, described(dropped))


def _same_file(first: Path | None, second: Path | None) -> bool:
    return first is not None and second is not None and first.resolve() == second.resolve()


def _without_foreign_key(in_file: Layer, flags: Layer) -> Layer:
    """Drop the file's `served.key_variable` if a flag names another server, which must not be sent that key."""
    endpoint = flags.get("served.endpoint")
    if endpoint and not same_origin(endpoint, in_file.get("served.endpoint") or ""):
        return {key: value for key, value in in_file.items() if key != "served.key_variable"}
    return in_file
