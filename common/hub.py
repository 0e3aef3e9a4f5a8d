"""Pretrained models, from the model hub or from a folder."""

import json
from contextlib import suppress
from pathlib import Path

from videoprose.common.errors import UserError, first_line
from videoprose.common.files import content_digest

# Files are fetched by name, since a mirror may serve them and no listing. A model has only some of these.
_PROCESSORS = ("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json")
_TOKENIZERS = (
    "tokenizer.json",
    "vocab.json",
    "vocab.txt",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
)
_SMALL_FILES = (
    *_PROCESSORS,
    *_TOKENIZERS,
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "generation_config.json",
    "merges.txt",
    "normalizer.json",
    "special_tokens_map.json",
    "spm.model",
    "tokenizer_config.json",
)
# The first that it has is taken. Older repositories hold only PyTorch's own format.
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")


def folder_of(name_or_folder: str, setting: str) -> Path:
    return Path(name_or_folder) if Path(name_or_folder).is_dir() else model_folder(name_or_folder, setting)


def model_folder(name: str, setting: str) -> Path:
    """The folder that holds a hub model. The hub is contacted only if the model is not whole in its cache yet."""
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        cached = Path(snapshot_download(name, allow_patterns=list(_SMALL_FILES), local_files_only=True))
        if _has_weights(cached) and _has_preprocessing(cached):
            return cached
    try:
        return _download(name)
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise UserError(
            f"Can't download the model {name!r}: {first_line(error)}\nCheck the name, or get it on another machine "
            f"with `hf download {name} --local-dir FOLDER` and pass --set {setting}=FOLDER."
        ) from error


def weight_files(folder: Path) -> list[Path]:
    return [*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")]


def portable_name(name_or_path: str | None) -> str | None:
    """A model's name as it is, and a local file or folder by its content."""
    is_local = name_or_path is not None and Path(name_or_path).exists()
    return content_digest(Path(str(name_or_path))) if is_local else name_or_path


def _download(name: str) -> Path:
    """The weights come last, so that a model which has them has everything."""
    folder = _fetch(name, "config.json").parent
    for file in _SMALL_FILES:
        _fetch_if_there(name, file)
    if (weights := next(filter(None, (_fetch_if_there(name, file) for file in _WEIGHTS)), None)) is None:
        raise FileNotFoundError(f"it has neither {' nor '.join(_WEIGHTS[::2])}")
    for shard in _shards(weights):
        _fetch(name, shard)
    if not _has_weights(folder):
        raise OSError("it changed while it was being fetched, or its weights are damaged")
    return folder


def _fetch(name: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    path = Path(hf_hub_download(name, file))
    return path if _is_whole(path) else Path(hf_hub_download(name, file, force_download=True))


def _fetch_if_there(name: str, file: str) -> Path | None:
    try:
        return _fetch(name, file)
    except OSError as error:
        # A mirror says so without the hub's own headers, and one that lies in a bucket says "forbidden".
        responses = (getattr(each, "response", None) for each in (error, error.__cause__))
        if any(getattr(response, "status_code", None) in (403, 404) for response in responses):
            return None
        raise


def _shards(weights: Path) -> list[str]:
    return sorted(set(json.loads(weights.read_bytes())["weight_map"].values())) if weights.suffix == ".json" else []


def _has_weights(folder: Path) -> bool:
    weights = next((folder / file for file in _WEIGHTS if (folder / file).exists()), None)
    return weights is not None and _is_whole(weights) and all(_is_whole(folder / each) for each in _shards(weights))


def _has_preprocessing(folder: Path) -> bool:
    """Other programs fetch the files in any order, and may have been stopped."""
    config = json.loads((folder / "config.json").read_bytes()).keys()
    has_processor, has_tokenizer = (
        any(_is_whole(folder / file) for file in kind) for kind in (_PROCESSORS, _TOKENIZERS)
    )
    takes_signals = config & {"vision_config", "image_size", "num_channels", "num_mel_bins"}
    return (has_processor or not takes_signals) and (has_tokenizer or not config & {"text_config", "vocab_size"})


def _is_whole(path: Path) -> bool:
    from safetensors import SafetensorError, safe_open

    try:
        if path.suffix == ".safetensors":
            with safe_open(path, "numpy"):  # compares the header with the length, and reads no tensor
                return True
        return path.stat().st_size > 0
    except (OSError, SafetensorError):
        return False
