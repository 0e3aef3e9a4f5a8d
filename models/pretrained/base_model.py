"""Which pretrained model the settings name, where its files are, and its defaults. Importing this loads no torch."""

import re
from pathlib import Path

from videoprose.common.errors import UserError
from videoprose.common.files import content_digest, read_json
from videoprose.common.hub import folder_of
from videoprose.models.settings import PretrainedSettings

VISUAL_TOKENS = 256  # for a segment
FEWEST_TOKENS_PER_STEP = 64  # for a pair of frames, which is about 320 by 192 pixels
MOST_STEPS = 8  # beyond these, a larger budget buys pixels


def base_folder(settings: PretrainedSettings) -> Path:
    """Return the model's folder, downloading the model if need be."""
    return folder_of(settings.model, "pretrained.model", settings.revision)


def check_revision(settings: PretrainedSettings) -> None:
    """Refuse a folder other than the one that adapters were trained on. A copy of a hub model is taken on trust."""
    is_commit = re.fullmatch(r"[0-9a-f]{40}", settings.revision or "")
    folder = Path(settings.model)
    if settings.revision and not is_commit and folder.is_dir() and content_digest(folder) != settings.revision:
        raise UserError(
            f"{folder} is not the model that these adapters were trained on. Give that model's folder with --set "
            "pretrained.model=FOLDER, or train again."
        )


def with_model_defaults(settings: PretrainedSettings) -> PretrainedSettings:
    """Fill in the settings that the user left out, and whose defaults depend on the model.

    The fields' own defaults were fitted to SmolVLM. Any other model writes one answer, within a budget of tokens.
    """
    if is_small(settings.model):
        return settings
    given = settings.model_dump(exclude_unset=True)
    defaults = {"samples": 1, "visual_tokens": VISUAL_TOKENS}
    budget = given.get("visual_tokens", VISUAL_TOKENS)
    if budget and _fuses_frame_pairs(settings.model):
        steps = min(max(1, budget // FEWEST_TOKENS_PER_STEP), MOST_STEPS)
        defaults["frames_per_event"] = 2 * steps
    return settings.model_copy(update=defaults | given)


def is_small(model: str) -> bool:
    """Tell whether a name or a folder is SmolVLM. A name must do, since a finished folder opens without the model."""
    folder = Path(model)
    if (folder / "config.json").is_file():
        return is_smolvlm(folder)
    return "smolvlm" in model.lower()


def is_smolvlm(folder: Path) -> bool:
    return read_json(folder / "config.json").get("model_type") in ("smolvlm", "idefics3")


def takes_tiles(settings: PretrainedSettings) -> bool:
    return settings.tiles and is_smolvlm(base_folder(settings))


def _fuses_frame_pairs(model: str) -> bool:
    """Tell whether two frames cost the tokens of one. As in `is_small`, a hub model is told by its name."""
    config = Path(model, "config.json")
    if config.is_file():
        return bool(read_json(config).get("vision_config", {}).get("temporal_patch_size") == 2)
    return "qwen" in model.lower()
