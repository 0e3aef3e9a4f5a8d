"""Which pretrained model the settings name, and where it lies. Importing this loads no torch."""

import re
from pathlib import Path

from videoprose.common.errors import UserError
from videoprose.common.files import content_digest, read_json
from videoprose.common.hub import folder_of
from videoprose.models.settings import PretrainedSettings

TUNABLE = ("smolvlm", "idefics3")  # architectures whose tower's tokens simply take the place of words


def base_folder(settings: PretrainedSettings) -> Path:
    """Downloaded if need be, at the revision that is asked for."""
    return folder_of(settings.model, "pretrained.model", settings.revision)


def check_revision(settings: PretrainedSettings) -> None:
    """Adapters fit only the weights that they were trained on. A copy of a hub model has to be taken on trust."""
    is_commit = re.fullmatch(r"[0-9a-f]{40}", settings.revision or "")
    folder = Path(settings.model)
    if settings.revision and not is_commit and folder.is_dir() and content_digest(folder) != settings.revision:
        raise UserError(
            f"{folder} is not the model that these adapters were trained on. Say where that one is now, with "
            "--set pretrained.model=FOLDER, or train again."
        )


def is_tunable(folder: Path) -> bool:
    return read_json(folder / "config.json").get("model_type") in TUNABLE
