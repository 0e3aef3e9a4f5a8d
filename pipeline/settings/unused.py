"""Settings that a command would have no use for, and so must not take in silence."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatch
from pathlib import Path

from videoprose.common.errors import UsageError
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.families import FAMILIES, family_named
from videoprose.pipeline.settings.common import ONLY_FOR_CAPTION
from videoprose.pipeline.settings.last_run import described
from videoprose.pipeline.settings.layers import Layer
from videoprose.pipeline.settings.tree import Config

ONLY_FOR_RUN = (
    *("videos", "imported_features", "annotations", "splits", "only_reviewed", "draw_splits", "out", "name"),
    *("columns.*", "triplets.*", "train.*", "evaluate.*"),
)
ONLY_FOR_SEARCH = {"beam": ("beam_width", "length_penalty"), "consensus": ("consensus_samples", "fluency")}


def unused(config: Config, keys: Iterable[str], trains: bool) -> list[str]:
    family = family_named(config.model)
    is_fixed = family.needs_bundle and not trains  # by the bundle
    others = [f"{each.group}.*" for each in FAMILIES.values() if each.group != family.group or is_fixed]
    of_other_command = [f"{name}{rest}" for name in ONLY_FOR_CAPTION for rest in ("", ".*")] if trains else ONLY_FOR_RUN
    return matching(keys, [*others, *family.ignores, *of_other_command])


def matching(keys: Iterable[str], patterns: Collection[str]) -> list[str]:
    return [key for key in keys if any(fnmatch(key, pattern) for pattern in patterns)]


def check_use(config: Config, named: Collection[str], in_file: Collection[str], trains: bool) -> None:
    """A file may serve several models and commands, so what it sets in vain is only pointed out."""
    user = f"{'run' if trains else 'caption'} with the model {config.model}"
    if "served.endpoint" in (refused := unused(config, named, trains)):
        raise UsageError("--endpoint needs --model, with the server's name for the model.")
    if refused:
        raise UsageError(f"{', '.join(refused)} would have no effect on {user}. Remove it, or choose another --model.")
    if idle := unused(config, in_file, trains):
        log.warning("These in the settings file have no effect on %s: %s.", user, _by_group(idle, in_file))
    if not config.hears_speech and (idle := matching(named, ["speech.model", "speech.language"])):
        log.warning("%s has no effect without --speech.", " and ".join(idle))
    for search, names in ONLY_FOR_SEARCH.items():
        idle = [key for name in names if (key := f"captions.{name}") in named]
        if idle and search != config.captions.search:
            log.warning("%s has no effect without captions.search=%s.", " and ".join(idle), search)


def tell_recalled(config: Config, recalled: Layer, out: Path, trains: bool) -> None:
    idle = unused(config, recalled, trains)
    if used := {key: value for key, value in recalled.items() if key not in idle}:
        log.info("As before in %s: %s. --reset forgets them.", out, described(used))


def _by_group(idle: Collection[str], every: Collection[str]) -> str:
    """A group stands for its settings where there are several, and all are idle."""

    def name(key: str) -> str:
        members = [each for each in every if each.partition(".")[0] == key.partition(".")[0]]
        return f"{key.partition('.')[0]}.*" if members[1:] and set(members) <= set(idle) else key

    return ", ".join(dict.fromkeys(map(name, idle)))
