"""The names of journals and the keys of stages, as earlier releases computed them. These formulas never change.

`settings` are those of one group, such as `pretrained`, by their names in it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from videoprose.common.files import digest

Settings = Mapping[str, Any]

LOCAL_PROMPT = "Provide a one-sentence caption for the provided image."
SERVED_PROMPT = "These frames are from one scene of a video, in order. Say what happens in one short sentence."
# The second release stored only the settings that differed from these.
LOCAL_DEFAULTS = {
    "model": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
    "prompt": LOCAL_PROMPT,
    "max_tokens": 60,
    "samples": None,
    "frames_per_picture": 4,
    "precision": "auto",
    "revision": None,
}
SERVED_DEFAULTS = {
    "model": None,
    "endpoint": None,
    "prompt": SERVED_PROMPT,
    "frame_size": 448,
    "frames_per_event": 4,
    "max_frames": None,
    "event_price": 1.5,
}


def first_release_events_journal(recipe_key: str, event_price: float, max_frames: int | None, frames: int) -> str:
    cutting = {"event_price": event_price, "max_frames": max_frames, "frames_per_event": frames}
    return f"{digest([1, [recipe_key], cutting])}.jsonl"


def first_release_captions_journal(revision: str | None, max_tokens: int) -> str:
    return f"{digest([1, revision, 'Write a short caption for this video.', max_tokens])}.jsonl"


def local_model_key(settings: Settings, revision: str | None) -> dict[str, Any]:
    """Return the second release's key of a local model's captions."""
    names = ("prompt", "max_tokens", "samples", "frames_per_picture", "precision")
    model = Path(settings["model"]).name if Path(settings["model"]).is_dir() else settings["model"]
    return {name: settings[name] for name in names} | {"model": model, "revision": revision, "version": 3}


def local_captions_journal(settings: Settings, revision: str | None, adapters_checksum: str | None) -> str:
    """Return the second release's name for the journal of a local model's captions."""
    return f"{digest({'the model': adapters_checksum, 'pretrained': local_model_key(settings, revision)})}.jsonl"


def served_model_key(settings: Settings) -> dict[str, Any]:
    """Return the third release's key of a served model's captions, for settings that the second could have."""
    names = ("model", "prompt", "frame_size", "endpoint", "frames_per_event", "max_frames", "event_price")
    return {name: settings[name] for name in names}


def served_captions_journal(settings: Settings, with_endpoint: bool) -> str:
    """Return the name of the journal of a served model's captions. The second release left the endpoint out."""
    names = ["model", "prompt", "frame_size", *(["endpoint"] if with_endpoint else [])]
    return f"{digest(['served', {name: settings[name] for name in names}])}.jsonl"
