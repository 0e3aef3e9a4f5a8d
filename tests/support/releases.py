"""What earlier releases stored, as `tests/released/write_fixtures.py` packed it."""

import json
import re
import tarfile
from pathlib import Path

from support.projects import Project

ARCHIVES = Path(__file__).parents[1] / "released"


def unpack(release, root, parts=("*",)):
    """A project with these parts of a release, or with all of them."""
    for part in parts:
        for path in (ARCHIVES / release).glob(f"{part}.tar.xz"):
            with tarfile.open(path) as archive:
                archive.extractall(root, filter="data")
    return Project(root)


def worked_on(result):
    """The labels of its progress bars, apart from what every upgrade does: probing, or reading the files' headers."""
    assert result.status == 0, result.err
    return set(re.findall(r"^([a-z ]+): +\d+%", result.err, re.M)) - {"probing", "reading times"}


def results(folder):
    return json.loads((folder / "captions.json").read_text())["results"]
