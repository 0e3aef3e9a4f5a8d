"""Finding spaCy's English model, and fetching it once into the user's cache."""

import importlib.util
import logging
import shutil
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from platformdirs import user_cache_path

from videoprose.common.errors import UserError, first_line
from videoprose.common.files import replacing_folder

if TYPE_CHECKING:
    from spacy.language import Language

log = logging.getLogger(__name__)

SPACY_SERIES = "3.8"


def locate(name: str) -> str:
    """Return what `spacy.load` opens for this folder or model name."""
    if Path(name).is_dir():
        return name
    if not name.isidentifier():
        raise UserError(f"triplets.spacy_model is {name!r}, which is neither a folder nor a model's name. Check it.")
    if importlib.util.find_spec(name):
        return name
    cache = user_cache_path("videoprose") / f"spacy-{SPACY_SERIES}" / name
    cache.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(cache.with_suffix(".lock")):
        if not cache.exists():
            _download(name, cache)
    return str(cache)


def load(name: str) -> "Language":
    import spacy

    location = locate(name)
    try:
        nlp = spacy.load(location, exclude=["ner"])
        # Left alone, the parser also starts sentences where a caption has no full stop.
        nlp.add_pipe("sentencizer", name="sentence_marks", before="parser", config={"overwrite": True})
    except (OSError, ValueError) as error:
        raise UserError(
            f"{location} is not a spaCy model with a parser: {first_line(error)}\nCheck triplets.spacy_model."
        ) from error
    return nlp


def _download(name: str, target: Path) -> None:
    log.info("Downloading spaCy's %s to %s", name, target)
    with replacing_folder(target) as folder:
        prefix = folder / "download"
        if shutil.which("micromamba"):
            command = ["micromamba", "create", "--yes", "--no-deps", "--override-channels", "-c", "conda-forge"]
            command += ["-p", str(prefix), f"spacy-model-{name}={SPACY_SERIES}"]
        else:
            command = [sys.executable, "-P", "-m", "spacy", "download", name, "--no-deps", "--target", str(prefix)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
        config = next(prefix.rglob("config.cfg"), None)
        if result.returncode or config is None:
            cause = (result.stdout + result.stderr).strip().rpartition("\n")[2]
            raise UserError(
                f"Can't download spaCy's model {name!r}: {cause}\nGet it from https://spacy.io/models on another "
                "machine, and pass --set triplets.spacy_model=FOLDER."
            )
        shutil.copytree(config.parent, folder, dirs_exist_ok=True)
        shutil.rmtree(prefix)
