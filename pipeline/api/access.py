"""Who may use the API, and which of this machine's files they may name."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from videoprose.common.errors import UsageError, UserError
from videoprose.common.files import read_text
from videoprose.pipeline.inputs.sources import is_url
from videoprose.pipeline.queries.videos import NotFoundError

TOKEN_VARIABLE = "VIDEOPROSE_TOKEN"
SHORTEST_TOKEN = 16


class ForbiddenError(UserError):
    pass


def read_fixed_token(file: Path | None) -> str | None:
    """Return the operator's token, from the file or else the environment. No message quotes it."""
    in_environment = os.environ.pop(TOKEN_VARIABLE, "").strip()  # so that no child process inherits it
    if file is None and not in_environment:
        return None
    token = read_text(file).strip() if file else in_environment
    if len(token) < SHORTEST_TOKEN or not re.fullmatch(r"[!-~]+", token):
        raise UsageError(
            f"The token in {file or TOKEN_VARIABLE} should be at least {SHORTEST_TOKEN} ASCII characters, without "
            "spaces. `openssl rand -hex 32` makes one."
        )
    return token


class AllowedFile(NamedTuple):
    folder: Path  # the allowed one that holds it
    name: str  # its path inside that


class AllowedFolders:
    """The folders whose videos may be named by path. Every comparison is made after links are resolved."""

    def __init__(self, folders: Sequence[Path]) -> None:
        for folder in folders:
            if not folder.is_dir():
                raise UsageError(f"--allow names {folder}, which is not a folder on this machine. Check the path.")
        self.folders = [folder.resolve() for folder in folders]

    def find(self, path: str) -> AllowedFile:
        """Return the file at an absolute path, or at a relative one in the first allowed folder that has it.

        A path outside them gets the same answer whether or not it exists.
        """
        if is_url(path):
            raise ForbiddenError("This server fetches no URLs. Download the video, and upload it.")
        if not self.folders:
            raise ForbiddenError("This server takes no paths. Upload the video, or start the server with --allow DIR.")
        resolved = [Path(os.path.realpath(folder / path)) for folder in self.folders]
        inside = [(folder, each) for each in resolved for folder in self.folders if each.is_relative_to(folder)]
        if not inside:
            raise ForbiddenError(f"{path!r:.200} is outside the folders that the server was started with by --allow.")
        for folder, each in inside:
            # realpath leaves a path as it is from a loop of links onwards, so what follows one may still be a link.
            if os.path.isfile(each) and each == Path(os.path.realpath(each)):  # noqa: PTH113 - takes any length
                return AllowedFile(folder, each.relative_to(folder).as_posix())
        raise NotFoundError(
            f"There is no file at {path!r:.200}. Name one video, by its path inside "
            f"{' or '.join(map(str, self.folders))}, or by its absolute path on the server."
        )

    def leads_out(self, path: Path) -> bool:
        """Whether a path lies in an allowed folder, and yet a link takes it outside all of them."""
        real = Path(os.path.realpath(path))
        return any(map(path.is_relative_to, self.folders)) and not any(map(real.is_relative_to, self.folders))
