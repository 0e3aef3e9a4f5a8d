"""Which video a name in somebody's file means."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from videoprose.common.errors import UserError, examples
from videoprose.common.video_names import strip_video_extension


def _tidy(name: str) -> str:
    """macOS stores accents decomposed, and Windows writes backslashes."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


# From the strictest to the loosest. The first under which a name finds anything decides.
_LOOSENINGS: tuple[Callable[[str], str], ...] = (
    str,
    strip_video_extension,
    str.casefold,
    lambda name: strip_video_extension(name).casefold(),
    lambda name: strip_video_extension(name).casefold().removeprefix("v_"),  # last, since one real id is "v_dkYNq8G9Y"
)


class IdIndex:
    def __init__(self, files: Mapping[str, str], folder: str = "") -> None:
        """`files` has each id's path inside `folder`, or the id again where there are no files."""
        self._files, self._folder = files, folder
        self._tables: dict[tuple[object, bool], dict[str, list[str]]] = {}

    def match(self, names: Iterable[str]) -> dict[str, str | None]:
        """Where one row says "sub/x", a row that says "x" means another video, which is missing."""
        by_path = {name: self.find(name, by_file_name=False) for name in dict.fromkeys(names)}
        claimed = set(by_path.values())
        by_name = {name: self.find(name) for name, video in by_path.items() if video is None}
        return by_path | {name: video for name, video in by_name.items() if video not in claimed}

    def find(self, name: str, by_file_name: bool = True) -> str | None:
        if name in self._files:
            return name
        tidy = _tidy(name)
        below_folder = f"/{tidy}".rpartition(f"/{self._folder}/")[2].lstrip("/") if self._folder else tidy
        for loosen in _LOOSENINGS:
            for name_alone in (False, True) if by_file_name else (False,):
                table = self._table(loosen, name_alone)
                found = table.get(loosen(tidy)) or table.get(loosen(below_folder)) or []
                if len(found) > 1:
                    choices = examples(self._files[video] for video in found)
                    raise UserError(
                        f"The annotations name {name!r}, which could be {choices}. Write it as one of those."
                    )
                if found:
                    return found[0]
        # "v_v_dkYNq8G9Y" loses one prefix above, but the id that it means loses one too.
        return tidy[2:] if tidy.startswith("v_") and tidy[2:] in self._files else None

    def _table(self, loosen: Callable[[str], str], by_file_name: bool) -> dict[str, list[str]]:
        """The ids by whole path or by file name. Made on first use, since most names are found in the first."""
        if (loosen, by_file_name) not in self._tables:
            table = self._tables[loosen, by_file_name] = defaultdict(list)
            for video, file in self._files.items():
                path = _tidy(file)
                table[loosen(path.rpartition("/")[2] if by_file_name else path)].append(video)
        return self._tables[loosen, by_file_name]
