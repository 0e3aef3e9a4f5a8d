"""Pretrained models, from the model hub or from a folder."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError, first_line
from videoprose.common.files import content_digest

# The commit of each model that is some setting's default, so that a release means the same on every machine and day.
PINNED = {
    "HuggingFaceTB/SmolVLM2-256M-Video-Instruct": "9cda5c165b28c68a52e9bb542d2b89f0f6963709",
    "Qwen/Qwen3.5-2B": "15852e8c16360a2fea060d615a32b45270f8a8fc",
    "Qwen/Qwen3.5-9B": "c202236235762e1c871ad0ccb60c8ee5ba337b9a",
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "microsoft/xclip-base-patch32": "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}

# For every `from_pretrained` of a model. On CUDA, transformers would otherwise fetch unpinned kernels and run them.
NO_REMOTE_CODE: dict[str, Any] = {"weights_only": True, "trust_remote_code": False, "use_kernels": False}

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


def folder_of(name_or_folder: str, setting: str, revision: str | None = None) -> Path:
    return Path(name_or_folder) if Path(name_or_folder).is_dir() else model_folder(name_or_folder, setting, revision)


def model_folder(name: str, setting: str, revision: str | None = None) -> Path:
    """Return a hub model's folder. The hub is contacted only if the model is not whole in its cache yet."""
    revision = revision or PINNED.get(name)
    try:
        return cached_folder(name, revision) or _download(name, revision)
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        at_revision = f" --revision {revision}" if revision else ""
        command = f"hf download {name}{at_revision} --local-dir FOLDER"
        # The client blames the connection even where the server has answered.
        status = _http_status(error)
        cause = f"Hugging Face, or its mirror, answered with HTTP status {status}." if status else first_line(error)
        advice = (
            "Get it" if name in PINNED else "Check the name, and run `hf auth login` if the model is gated. Or get it"
        )
        raise UserError(
            f"Can't download the model {name!r}: {cause}\n{advice} on another machine "
            f"with `{command}`, and pass --set {setting}=FOLDER."
        ) from error


def cached_folder(name: str, revision: str | None = None) -> Path | None:
    """Return a hub model's folder if the model is whole in the cache."""
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        wanted: dict[str, Any] = {"revision": revision or PINNED.get(name), "allow_patterns": list(_SMALL_FILES)}
        cached = Path(str(snapshot_download(name, local_files_only=True, **wanted)))
        if _has_weights(cached) and _has_preprocessing(cached):
            return cached
    return None


def known_revision(name: str | None) -> str | None:
    """Return the commit that a hub model's name means: the pinned one, or that in the cache. It contacts nothing."""
    if name is None or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) or Path(name).exists():
        return None
    repository = name if "/" in name else f"timm/{name}"
    if repository in PINNED:
        return PINNED[repository]
    reference = _in_cache(repository) / "refs/main"
    return reference.read_text().strip() if reference.is_file() else None


def cached_revisions(name: str) -> list[str]:
    return sorted(path.name for path in _in_cache(name).glob("snapshots/*"))


def _in_cache(repository: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")


def weight_files(folder: Path) -> list[Path]:
    return [*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")]


def portable_name(name_or_path: str | None) -> str | None:
    """Return a model's name as it is, and the digest of a local file or folder."""
    is_local = name_or_path is not None and Path(name_or_path).exists()
    return content_digest(Path(str(name_or_path))) if is_local else name_or_path


def _download(name: str, revision: str | None) -> Path:
    """Fetch a model's files. The weights come last, so that a model which has them has everything."""
    folder = _fetch(name, "config.json", revision).parent
    for file in _SMALL_FILES:
        _fetch_if_there(name, file, revision)
    weights = next(filter(None, (_fetch_if_there(name, file, revision) for file in _WEIGHTS)), None)
    if weights is None:
        raise FileNotFoundError(f"it has neither {' nor '.join(_WEIGHTS[::2])}")
    for shard in _shards(weights):
        _fetch(name, shard, revision)
    if not _has_weights(folder):
        raise OSError("it changed while it was being fetched, or its weights are damaged")
    return folder


def _fetch(name: str, file: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    path = Path(hf_hub_download(name, file, revision=revision))
    return path if _is_whole(path) else Path(hf_hub_download(name, file, revision=revision, force_download=True))


def _fetch_if_there(name: str, file: str, revision: str | None) -> Path | None:
    try:
        return _fetch(name, file, revision)
    except OSError as error:
        # A mirror says so without the hub's own headers, and one that lies in a bucket says "forbidden".
        if _http_status(error) in (403, 404):
            return None
        raise


def _http_status(error: Exception) -> int | None:
    """Return the status of the HTTP error that this is, or that caused it."""
    for each in (error, error.__cause__):
        status = getattr(getattr(each, "response", None), "status_code", 0)
        if status >= 400:
            return status
    return None


def _shards(weights: Path) -> list[str]:
    return sorted(set(json.loads(weights.read_bytes())["weight_map"].values())) if weights.suffix == ".json" else []


def _has_weights(folder: Path) -> bool:
    weights = next((folder / file for file in _WEIGHTS if (folder / file).exists()), None)
    return weights is not None and _is_whole(weights) and all(_is_whole(folder / each) for each in _shards(weights))


def _has_preprocessing(folder: Path) -> bool:
    """Tell whether it has its processor and tokenizer. Other programs fetch in any order, and may be stopped."""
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


def folder_digest(folder: Path) -> str:
    """Return the `content_digest` of a model's folder. Its files are read again only if one has changed."""
    statuses = {file.name: file.stat() for file in folder.iterdir() if file.is_file()}
    signatures = sorted((name, status.st_size, status.st_ctime_ns) for name, status in statuses.items())
    return _folder_digest(folder.absolute(), tuple(signatures))


@lru_cache(8)
def _folder_digest(folder: Path, _signatures: object) -> str:
    return content_digest(folder)
