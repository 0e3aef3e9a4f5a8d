"""Which video a name in somebody's file means."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from videoprose.common.errors import UserError, examples
from videoprose.common.video_names import strip_video_extension
from videoprose.pipeline.inputs.addresses import as_uploaded, is_address, path_in, uploaded_name


def _tidy(name: str) -> str:
    """Normalize a path's spelling.

    macOS stores accents decomposed, Windows writes backslashes, and we spell out bytes that aren't UTF-8.
    """
    spelt = name.encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", spelt).replace("\\", "/").removeprefix("./")


# From the strictest to the loosest. The first under which a name finds anything decides.
_LOOSENINGS: tuple[Callable[[str], str], ...] = (
    str,
    strip_video_extension,
    str.casefold,
    lambda name: strip_video_extension(name).casefold(),
    lambda name: strip_video_extension(name.strip()).strip().casefold(),
    lambda name: strip_video_extension(name).casefold().removeprefix("v_"),  # last, since one real id is "v_dkYNq8G9Y"
)


class IdIndex:
    def __init__(self, files: Mapping[str, str], folder: str = "") -> None:
        """`files` has each id's path inside `folder`, or the id again where there are no files."""
        self._files, self._folder = files, folder
        self._tables: dict[tuple[object, bool], dict[str, list[str]]] = {}

    def match(self, names: Iterable[str]) -> dict[str, str | None]:
        """Find each name's video, or None.

        Where one row says "sub/x", a row that says "x" means another video, which is missing.
        """
        by_path = {name: self.find(name, by_file_name=False) for name in dict.fromkeys(names)}
        claimed = set(by_path.values())
        by_name = {name: self.find(name) for name, video in by_path.items() if video is None}
        # Likewise where two addresses end alike, and the folders that told them apart aren't here.
        places = defaultdict(set)
        for name in filter(is_address, by_name):
            places[by_name[name]].add(uploaded_name(name) or strip_video_extension(path_in(name)))
        claimed |= {video for video, paths in places.items() if len(paths) > 1}
        return by_path | {name: video for name, video in by_name.items() if video not in claimed}

    def find(self, name: str, by_file_name: bool = True) -> str | None:
        if name in self._files:
            return name
        tidy = _tidy(path_in(name))
        below_folder = f"/{tidy}".rpartition(f"/{self._folder}/")[2].lstrip("/") if self._folder else tidy
        for loosen in _LOOSENINGS:
            for by_ending in (False, True) if by_file_name else (False,):
                video = self._look_up(name, [tidy, below_folder], loosen, by_ending)
                if video:
                    return video
        if is_address(name):
            return self._find_address(name, _endings(tidy)) if by_file_name else None
        # "v_v_dkYNq8G9Y" loses one prefix above, but the id that it means loses one too.
        return tidy[2:] if tidy.startswith("v_") and tidy[2:] in self._files else None

    def _find_address(self, address: str, endings: list[str]) -> str | None:
        """Match an address by its longest suffix. A file that was fetched or uploaded may lie in any folder."""
        for loosen in _LOOSENINGS:
            video = self._look_up(address, endings, loosen, False)
            if video:
                return video
        uploaded = uploaded_name(address)
        if uploaded:
            return self.find(uploaded) or self._look_up(address, [_tidy(uploaded)], as_uploaded, True)
        return self._look_up(address, endings, strip_video_extension, True) if path_in(address) != address else None

    def _look_up(self, name: str, spellings: list[str], loosen: Callable[[str], str], by_ending: bool) -> str | None:
        table = self._table(loosen, by_ending)
        found = next(filter(None, (table.get(loosen(each)) for each in spellings)), [])
        if len(found) > 1:
            choices = examples(self._files[video] for video in found)
            raise UserError(f"The annotations name {name!r}, which could be {choices}. Write it as one of those.")
        return found[0] if found else None

    def _table(self, loosen: Callable[[str], str], by_ending: bool) -> dict[str, list[str]]:
        """Index the ids by whole path or by every suffix. It is built lazily, since most names match exactly."""
        if (loosen, by_ending) not in self._tables:
            table = self._tables[loosen, by_ending] = defaultdict(list)
            for video, file in self._files.items():
                path = _tidy(file)
                for key in dict.fromkeys(map(loosen, _endings(path) if by_ending else [path])):
                    table[key].append(video)
        return self._tables[loosen, by_ending]


def _endings(path: str) -> list[str]:
    """List a path's suffixes, from the whole path down to the file's name."""
    parts = path.split("/")
    return ["/".join(parts[at:]) for at in range(len(parts))]
