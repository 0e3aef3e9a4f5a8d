"""Which pretrained model the settings name, and where it lies. Importing this loads no torch."""

import re
from pathlib import Path

from videoprose.common.errors import UserError, first_line
from videoprose.common.files import content_digest, read_json
from videoprose.common.hub import folder_of
from videoprose.models.settings import PretrainedSettings

TUNABLE = ("smolvlm", "idefics3")  # architectures whose tower's tokens simply take the place of words


def base_folder(settings: PretrainedSettings) -> Path:
    """Downloaded if need be, at the revision that is asked for."""
    folder = folder_of(settings.model, "pretrained.model")
    if settings.revision in (None, folder.name) or Path(settings.model).is_dir():
        return folder
    from huggingface_hub import snapshot_download

    try:
        files = [file.name for file in folder.iterdir()]
        return Path(snapshot_download(settings.model, revision=settings.revision, allow_patterns=files))
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise UserError(
            f"Can't download revision {settings.revision} of {settings.model}: {first_line(error)}\nGet it with "
            "`hf download NAME --revision REVISION --local-dir FOLDER`, and pass --set pretrained.model=FOLDER."
        ) from error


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
