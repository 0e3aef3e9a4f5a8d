"""The file of zones that `caption` reads for a folder, as the page shows and changes it."""

import json
import os
import shlex
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import yaml

from videoprose.common.errors import UserError
from videoprose.common.files import content_digest, write_bytes, write_text
from videoprose.models.objects.detections import Box, Detection
from videoprose.models.objects.tracking import Position
from videoprose.models.objects.zones import Zone, zones_digest
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.inputs.sources import is_url
from videoprose.pipeline.inputs.zones import LONGEST_NAME, read_zones
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.direct_edits import ConflictError
from videoprose.pipeline.outputs.output_files import COPIES
from videoprose.pipeline.search.library import Library
from videoprose.pipeline.settings.last_run import LastRun
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.viewer.pages import Json

SETTING = "objects.zones"
USUAL_NAME = "zones.yaml"  # in the folder of captions, if its settings name no other file
MOST_ADDRESSES = 3  # that a command spells out


class ZoneChange(NamedTuple):
    """A zone to remove, and one to add."""

    old: Zone | None
    new: Zone | None


class ZoneFile:
    def __init__(self, library: Library) -> None:
        self._library, self._turn = library, threading.Lock()
        self._usual_path = library.path.resolve() / USUAL_NAME

    def shown_with(self, caption: Caption) -> Json:
        """Return the zones for one video's page, and whether its sentences' seconds were counted in other ones."""
        last = LastRun.read(self._library.run_folder)
        path = self._path(last)
        try:
            zones, error = self._read(last), ""
        except UserError as problem:
            zones, error = [], str(problem)
        info = self._library.last_seen(caption.id)
        outlines = [zone.in_shares(info.width, info.height) if info else zone for zone in zones]
        are_stale = not error and zones_digest(outlines) != caption.zones_digest
        shapes = [
            zone._asdict() | {"outline": outline.corners, "seconds": _occupied_seconds(outline, caption)}
            for zone, outline in zip(zones, outlines, strict=True)
        ]
        return {
            "file": _short(path),
            "shapes": shapes,
            "error": error,
            "areStale": are_stale,
            "command": self._command(last, path if zones else None),
        }

    def change(self, changes: Sequence[ZoneChange]) -> None:
        """Change the file, and have the folder remember it for the next `caption`."""
        with self._turn:
            last = LastRun.read(self._library.run_folder)
            if self._library.folder.is_read_only:
                raise UserError("This folder is read-only, so it can't remember a zone.")
            if (last.in_file | last.settings).get("objects.detect") is False:
                raise UserError("Zones need the detector. Caption this folder with --objects first.")
            path, before = self._path(last), self._read(last)
            zones = list(before)
            for change in changes:
                zones = _changed(zones, change)
            if not zones and (path != self._usual_path or last.in_file.get(SETTING)):
                raise UserError(
                    f"{_short(path)} must keep one zone. Draw another first, or caption with --set {SETTING}=null."
                )
            text = _checked_text(zones, path) if zones else None
            self._keep_copy(path, before)
            settings = {key: value for key, value in last.settings.items() if key != SETTING}
            if text is None:
                replace(last, settings=settings).write(self._library.run_folder)
                path.unlink(missing_ok=True)
            else:
                write_text(path, text)
                if not (last.in_file | last.settings).get(SETTING):
                    replace(last, settings=settings | {SETTING: path}).write(self._library.run_folder)

    def _path(self, last: LastRun) -> Path:
        return Path((last.in_file | last.settings).get(SETTING) or self._usual_path)

    def _read(self, last: LastRun) -> list[Zone]:
        path = self._path(last)
        if path == self._usual_path and not path.exists():
            return []
        return read_zones(path, (last.in_file | last.settings).get("encoding", Config().encoding))

    def _keep_copy(self, path: Path, zones: Sequence[Zone]) -> None:
        """Copy a file that a person wrote, since writing it anew loses its comments and its layout."""
        if path.exists() and path.read_bytes() != _as_text(zones, path).encode():
            copy = self._library.folder.work / COPIES / f"{content_digest(path)[:8]}-{path.name}"
            write_bytes(copy, path.read_bytes(), original=path)
            log.info("%s is written anew, without its comments. The earlier file is kept as %s.", path, copy)

    def _command(self, last: LastRun, path: Path | None) -> str:
        addresses = [each if is_url(each) else _short(Path(each)) for each in self._library.moved_to or last.videos]
        words = ["pipeline", "caption", *(addresses if 0 < len(addresses) <= MOST_ADDRESSES else ["VIDEOS"])]
        words += ["--out", _short(self._library.path)]
        words += ["--zones", _short(path)] if path else []
        words += ["--endpoint", last.endpoint] if last.endpoint else []
        return shlex.join(words)


def _changed(zones: Sequence[Zone], change: ZoneChange) -> list[Zone]:
    old, new = change
    kept = [zone for zone in zones if old is None or zones_digest([zone]) != zones_digest([old])]
    if old and len(kept) == len(zones):
        raise ConflictError(f"The zone {old.name!r} has been changed elsewhere.")
    if new is None:
        return kept
    if not (0 < len(new.name) <= LONGEST_NAME and new.name.isprintable()):
        raise UserError(f"Give the zone a name, of up to {LONGEST_NAME} characters.")
    if any(zone.name.casefold() == new.name.casefold() for zone in kept):
        raise UserError(f"There is a zone named {new.name!r} already. Choose another name, or delete that one.")
    return [*kept, new]


def _as_text(zones: Sequence[Zone], path: Path) -> str:
    shapes = {zone.name: [list(corner) for corner in zone.corners] for zone in zones}
    if path.suffix.lower() == ".json":
        lines = [f"  {json.dumps(name, ensure_ascii=False)}: {json.dumps(corners)}" for name, corners in shapes.items()]
        return "{\n" + ",\n".join(lines) + "\n}\n"
    return yaml.safe_dump(shapes, default_flow_style=None, sort_keys=False, allow_unicode=True)


def _checked_text(zones: Sequence[Zone], path: Path) -> str:
    """Return the file's text, after making sure that `caption` will take it."""
    text = _as_text(zones, path)
    with tempfile.TemporaryDirectory() as folder:
        trial = Path(folder, path.name)
        trial.write_text(text, "utf-8")
        try:
            read_zones(trial, "utf-8")
        except UserError as error:
            raise UserError(str(error).replace(str(trial), _short(path))) from error
    return text


def _occupied_seconds(zone: Zone, caption: Caption) -> float | None:
    """Work out from the tracks' boxes for how long anything is in a zone. None if they are stored without boxes."""
    tracks = caption.object_tracks or ()
    if zone.is_in_pixels or not all(track.path for track in tracks):
        return None
    positions = [
        Position(start, end, Detection(track.label, 1, Box(*box)))
        for track in tracks
        for start, end, *box in track.path
    ]
    return zone.occupied_seconds(positions, (caption.start, caption.end))


def _short(path: Path) -> str:
    """Write a path from the working folder, if it lies inside that."""
    absolute = Path(os.path.normpath(path.absolute()))
    return str(absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute)
