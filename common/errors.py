"""Errors that are meant for the user. The command line prints them without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice


class UserError(Exception):
    """Something the user can put right. The message names the file, the cause and the way out."""


class UsageError(UserError):
    """A wrong flag or setting, found before any work starts."""


class VideoError(UserError):
    """One video can't be used. It is listed with this reason, and the rest go on."""


class NewerFormatError(UserError):
    """A later release wrote this file. Unlike a damaged one, it must not be made again."""


def unreadable_video(error: OSError) -> VideoError:
    return VideoError(f"can't be read ({error.strerror}); check the file and its permissions")


def check_format_version(found: object, supported: int, source: object) -> None:
    if not isinstance(found, int):
        raise UserError(f"{source} has no format version, so videoprose did not write it. Check the path.")
    if found > supported:
        raise NewerFormatError(
            f"{source} has format version {found}, and this videoprose reads up to {supported}. Upgrade videoprose."
        )


def examples(names: Iterable[object], most: int = 3) -> str:
    shown = [repr(str(name)) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


@contextmanager
def missing_extra(extra: str) -> Iterator[None]:
    """Around the import of a package that only some users install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs {error.name}, from the {extra} extra. In videoprose's source folder, run: pip install "
            f'".[{extra}]"'
        ) from error
