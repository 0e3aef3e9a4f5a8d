"""Settings that a command would have no use for, and so must not take in silence."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatch

from videoprose.common.errors import UsageError
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.families import MODEL_TYPES
from videoprose.pipeline.settings.common import ONLY_FOR_CAPTION
from videoprose.pipeline.settings.tree import Config

ONLY_FOR_RUN = (
    *("videos", "imported_features", "annotations", "splits", "only_reviewed", "draw_splits", "out", "name"),
    *("columns.*", "triplets.*", "train.*", "evaluate.*"),
)
ONLY_FOR_SEARCH = {"beam": ("beam_width", "length_penalty"), "consensus": ("consensus_samples", "fluency")}


def unused(config: Config, keys: Iterable[str], trains: bool) -> list[str]:
    """Return those of these keys that have no effect on `run` (if it `trains`) or `caption` with this model."""
    model_type = MODEL_TYPES[config.model]
    is_fixed_by_bundle = model_type.needs_bundle and not trains
    groups = [each.group for each in MODEL_TYPES.values() if each is not model_type or is_fixed_by_bundle]
    patterns = [*(f"{group}.*" for group in groups), *model_type.ignores]
    if trains:
        patterns += [*ONLY_FOR_CAPTION, *(f"{name}.*" for name in ONLY_FOR_CAPTION)]
    else:
        patterns += ONLY_FOR_RUN
    return matching(keys, patterns)


def matching(keys: Iterable[str], patterns: Collection[str]) -> list[str]:
    return [key for key in keys if any(fnmatch(key, pattern) for pattern in patterns)]


def check_use(config: Config, named: Collection[str], in_file: Collection[str], trains: bool) -> None:
    """Refuse a flag that would have no effect. A file may serve several models, so its idle settings only warn."""
    user = f"`pipeline {'run' if trains else 'caption'}` with the model {config.model}"
    refused = unused(config, named, trains)
    if "served.endpoint" in refused:
        raise UsageError("--endpoint needs --model, with the server's name for the model.")
    if refused:
        raise UsageError(f"{', '.join(refused)} would have no effect on {user}. Remove it, or choose another --model.")
    idle = unused(config, in_file, trains)
    if idle:
        log.warning("These settings in the file have no effect on %s: %s.", user, _by_group(idle, in_file))
    of_speech = matching(named, ["speech.model", "speech.language"])
    if of_speech and not config.hears_speech:
        log.warning("%s has no effect without --speech.", " and ".join(of_speech))
    for search, names in ONLY_FOR_SEARCH.items():
        of_search = matching(named, [f"captions.{name}" for name in names])
        if of_search and search != config.captions.search:
            log.warning("%s has no effect without captions.search=%s.", " and ".join(of_search), search)


def _by_group(idle: Collection[str], every: Collection[str]) -> str:
    """List the unused settings for a message, with `group.*` where a whole group of several is unused."""

    def name(key: str) -> str:
        members = [each for each in every if each.partition(".")[0] == key.partition(".")[0]]
        return f"{key.partition('.')[0]}.*" if members[1:] and set(members) <= set(idle) else key

    return ", ".join(dict.fromkeys(map(name, idle)))
