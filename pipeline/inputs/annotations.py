"""Any number of annotation files, as one clean list."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from videoprose.common.errors import UserError, examples
from videoprose.common.video_names import CLIPS_WORK_FOLDER, WORK_FOLDER, is_passed_over, strip_video_extension
from videoprose.common.wording import plural
from videoprose.pipeline.inputs.addresses import is_address, names_a_video
from videoprose.pipeline.inputs.documents import AS_USUAL, Reading, decoded_text, read_document
from videoprose.pipeline.inputs.formats import read_rows
from videoprose.pipeline.inputs.rows import Event, Row, TimedTable
from videoprose.pipeline.inputs.sidecars import SIDECAR_SUFFIXES, sidecar_row
from videoprose.pipeline.inputs.tables import MODEL_LABELLED, SPLIT_NAMES

log = logging.getLogger(__name__)

MAX_CAPTION_CHARACTERS = 20_000
LEFT_OUT = "none"
ENGLISH = "en"
NAMES_OF_ENGLISH = {ENGLISH, "eng", "english", "englisch", "anglais", "inglés", "inglese", "inglês", "engels", "英语"}
UNSTATED = {None, "", "n/a", "nan", "none", "null", "und", "unknown"}
FOLDER_TABLE = re.compile(r"(metadata|captions)\.(csv|tsv|jsonl|xlsx)", re.I)


class Annotation(NamedTuple):
    video: str
    caption: str | None  # None where only the split is given
    split: str | None
    model_labelled: bool = False
    events: tuple[Event, ...] = ()  # the caption's sentences in time order, where they have times
    other_name: str | None = None  # what a second column calls the video
    language: str | None = None
    timed_by: TimedTable | None = None
    path: str | None = None  # of the file with that name beside the table, if there is one


def read_annotations(paths: Sequence[Path], reading: Reading = AS_USUAL) -> list[Annotation]:
    annotations: list[Annotation] = []
    files: dict[Path, Path] = {}
    for path in {path.resolve(): path for path in paths}.values():
        if not path.exists():
            raise UserError(f"{path} does not exist. Name a table with the columns video and caption.")
        inside = _files_in(path) if path.is_dir() else []
        tables = [file for file in inside if FOLDER_TABLE.fullmatch(file.name)]
        if path.is_dir() and not tables:
            annotations += _read_sidecars(path, inside, reading.encoding)
        else:
            files |= {Path(os.path.abspath(file)): file for file in tables or [path]}  # noqa: PTH100 - links stay
    shared = Path(os.path.commonpath([place.parent for place in files] or [Path()]))
    for place, path in files.items():
        rows, split_in_file_name = read_rows(read_document(path, reading))
        # A lone table's name says nothing: "captions_test.csv" may well be somebody's first try.
        by_name = (split_in_file_name or len(files) > 1) and not any(row.split for row in rows)
        split = split_in_path(place.relative_to(shared)) if by_name else None
        annotations += _placed(clean(rows, path, split), _files_beside(place.parent))
    if reading.only_reviewed:
        annotations = [each for each in annotations if not each.model_labelled]
    if not any(annotation.caption for annotation in annotations):
        way_out = (
            "Confirm or correct some, or set only_reviewed=false"
            if reading.only_reviewed
            else "Add a row for each video"
        )
        raise UserError(f"There are no captions in {', '.join(map(str, paths))}. {way_out}.")
    return _in_one_language(annotations, paths)


def _in_one_language(annotations: list[Annotation], paths: Sequence[Path]) -> list[Annotation]:
    """Keep the English captions, or those of the only language. A caption that names none counts as English."""
    counts = Counter(each.language or ENGLISH for each in annotations if each.caption)
    if len(counts) == 1:
        return annotations
    if not counts.pop(ENGLISH, None):
        raise UserError(
            f"The captions in {', '.join(map(str, paths))} are in {examples(counts)}, and none is in English. "
            "Keep one language."
        )
    left_out = plural(counts.total(), "caption")
    log.warning("Left out %s in %s. The English ones are used.", left_out, examples(counts))
    return [each._replace(caption=None, events=()) if each.language in counts else each for each in annotations]


def _language(name: str | None) -> str | None:
    """Normalize a language's name or code, and drop its region, as in en-GB or English (US)."""
    word = name and re.split(r"[-_ (]", name.strip().lower())[0]
    return None if word in UNSTATED else ENGLISH if word in NAMES_OF_ENGLISH else word


def _files_in(folder: Path) -> list[Path]:
    """List the files below a folder, but for those in a subfolder of captions or clips that we wrote."""
    found = []
    for parent, folders, names in os.walk(folder):
        if Path(parent) != folder and not {WORK_FOLDER, CLIPS_WORK_FOLDER}.isdisjoint(folders):
            log.info(
                "%s holds captions that videoprose wrote, so it is skipped. To use them, name it with --annotations.",
                parent,
            )
            folders.clear()
            continue
        folders[:] = [name for name in folders if not is_passed_over(name)]
        found += [Path(parent, name) for name in names if not is_passed_over(name)]
    return sorted(found)


def _read_sidecars(folder: Path, files: Sequence[Path], encoding: str) -> list[Annotation]:
    """Read the files that are named after videos.

    The same words in a video's .srt, .vtt and .txt are one reference, which keeps its times.
    """
    sidecars = [file for suffix in SIDECAR_SUFFIXES for file in files if file.suffix.lower() == suffix]
    if not sidecars:
        raise UserError(
            f"{folder} holds no metadata.csv, and no .srt, .vtt or .txt named after a video. Name the annotation files."
        )
    log.info("%s: found %s, matched to the videos by file name.", folder, plural(len(sidecars), "caption file"))
    distinct: dict[tuple[str, str | None], Annotation] = {}
    for file in sidecars:
        for each in clean([sidecar_row(file, decoded_text(file, encoding), folder)], file):
            distinct.setdefault((strip_video_extension(each.video), each.caption), each)
    return list(_placed(distinct.values(), _files_beside(folder.absolute())))


def _files_beside(folder: Path) -> Callable[[str], str | None]:
    """Return a function that finds the video file for a name relative to `folder`."""

    @cache
    def videos_in(parent: str) -> set[str]:
        try:
            names = [entry.name for entry in (folder / parent).iterdir() if names_a_video(entry.name)]
        except (OSError, ValueError):
            return set()
        return {*names, *map(strip_video_extension, names)}

    @cache
    def find(name: str) -> str | None:
        parent, _, last = name.replace("\\", "/").rpartition("/")
        is_there = not is_address(name) and last in videos_in(parent)
        return os.path.normpath(folder / parent / last) if is_there else None

    return find


def _placed(annotations: Iterable[Annotation], find: Callable[[str], str | None]) -> Iterator[Annotation]:
    for each in annotations:
        path = find(each.video)
        yield each._replace(path=path) if path else each


def clean(rows: Iterable[Row], path: Path, default_split: str | None = None) -> Iterator[Annotation]:
    for row in rows:
        video = row.video
        where = f"{path}, line {row.line}" if row.line else f"{path}, video {video!r:.200}"
        if isinstance(video, bool) or not isinstance(video, str | int) or not str(video).strip():
            raise UserError(
                f"{where}: a row names no video. Give its name as text or a whole number, or remove the row."
            )
        split = _split(row.split, where) or default_split
        model_labelled = str(row.provenance).lower().startswith(MODEL_LABELLED)
        about = row.other_name, _language(row.language), row.timed_by
        events = tuple(event._replace(sentence=_one_line(event.sentence)) for event in row.events)
        for caption in (row.caption or [None]) if isinstance(row.caption, list) else [row.caption]:
            text = _caption(caption, where)
            yield Annotation(str(video), text, split, model_labelled, events if text else (), *about)


def _caption(caption: object, where: str) -> str | None:
    if caption is None:
        return None
    if not isinstance(caption, str):
        raise UserError(f"{where}: the caption is {caption!r:.60}, not text. Put it in quotes.")
    if len(caption) > MAX_CAPTION_CHARACTERS:
        raise UserError(
            f"{where}: the caption has {len(caption):,} characters, past the limit of {MAX_CAPTION_CHARACTERS:,}. "
            "Shorten it, or look for a quote that isn't closed."
        )
    return _one_line(caption) if any(map(str.isalpha, caption)) else None


def _one_line(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())  # JSON can hold half of an emoji


def _split(split: object, where: str) -> str | None:
    name = "" if split is None else str(split).strip().lower()
    if name in ("", LEFT_OUT):
        return name or None
    if name not in SPLIT_NAMES:
        raise UserError(
            f"{where}: the split is {split!r:.60}. Write train, val or test, or none to leave the video out."
        )
    return SPLIT_NAMES[name]


def split_in_path(path: Path) -> str | None:
    """Find a split in the file's name, or else the nearest folder's. val_1 is val, and two splits count as none."""
    for name in (path.stem, *reversed(path.parent.parts)):
        named = {SPLIT_NAMES[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_NAMES}
        if named:
            return named.pop() if len(named) == 1 else None
    return None
