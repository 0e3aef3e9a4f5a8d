"""What earlier releases stored, as `tests/released/write_fixtures.py` packed it."""

import atexit
import json
import re
import shutil
import tarfile
import tempfile
from functools import cache
from pathlib import Path

from support.projects import Project

ARCHIVES = Path(__file__).parents[1] / "released"


@cache
def _extracted(path):
    """A temporary folder with an archive's files, since copying them is quicker than extracting them again."""
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    with tarfile.open(path) as archive:
        archive.extractall(folder.name, filter="data")
    return folder.name


def unpack(release, root, parts=("*",)):
    """A project with these parts of a release, or with all of them."""
    for part in parts:
        for path in (ARCHIVES / release).glob(f"{part}.tar.xz"):
            shutil.copytree(_extracted(path), root, symlinks=True, dirs_exist_ok=True)
    return Project(root)


def worked_on(result):
    """The labels of its progress bars, apart from what every upgrade does.

    That is probing, reading the files' headers, and making the report's frames, which no earlier release has. None
    of the three loads a model.
    """
    assert result.status == 0, result.err
    return set(re.findall(r"^([^:\n]+): +\d+%", result.err, re.M)) - {"probing", "reading times", "report frames"}


def results(folder):
    return json.loads((folder / "captions.json").read_text())["results"]
