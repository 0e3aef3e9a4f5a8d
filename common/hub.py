"""Pretrained models, from the model hub or from a folder."""

from contextlib import suppress
from pathlib import Path

from videoprose.common.errors import UserError, first_line
from videoprose.common.files import content_digest

_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]


def folder_of(name_or_folder: str, setting: str) -> Path:
    return Path(name_or_folder) if Path(name_or_folder).is_dir() else model_folder(name_or_folder, setting)


def model_folder(name: str, setting: str) -> Path:
    """The folder that holds a hub model. The hub is contacted only if the model is not in its cache yet."""
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        cached = Path(snapshot_download(name, allow_patterns=_FILES, local_files_only=True))
        if (cached / "config.json").exists() and weight_files(cached):
            return cached
    try:
        folder = Path(snapshot_download(name, allow_patterns=_FILES))
        if not weight_files(folder):  # older repositories hold only PyTorch's own format
            snapshot_download(name, allow_patterns=["pytorch_model*.bin"])
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise UserError(
            f"Can't download the model {name!r}: {first_line(error)}\nCheck the name, or get it on another machine "
            f"with `hf download {name} --local-dir FOLDER` and pass --set {setting}=FOLDER."
        ) from error
    return folder


def weight_files(folder: Path) -> list[Path]:
    return [*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")]


def portable_name(name_or_path: str | None) -> str | None:
    """A model's name as it is, and a local file or folder by its content."""
    is_local = name_or_path is not None and Path(name_or_path).exists()
    return content_digest(Path(str(name_or_path))) if is_local else name_or_path
