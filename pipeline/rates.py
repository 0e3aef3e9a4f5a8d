"""How fast this machine has been measured to be. `pipeline doctor` notes it, and estimates go by it."""

import platform
from contextlib import suppress

from platformdirs import user_cache_path

from videoprose.common.errors import UserError
from videoprose.common.files import digest
from videoprose.pipeline.engine.executors.job import usable_cores
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.families.base import Family


def note_rate(family: Family, seconds_per_segment: float) -> None:
    with suppress(UserError):  # a home that can't be written leaves estimates as they were
        _rates().add({_key(family): {"seconds": seconds_per_segment}})


def measured_rate(family: Family) -> float | None:
    """The seconds that this model takes for a segment, with all the cores or a GPU."""
    return _rates().records.get(_key(family), {}).get("seconds")


def _rates() -> Journal:
    return Journal(user_cache_path("videoprose") / "rates.jsonl")


def _key(family: Family) -> str:
    """With the machine, since several may share a home."""
    model = [family.caption_inputs(family.bundle), family.feature_inputs()]
    return digest([platform.node(), usable_cores(), family.config.device, model])
