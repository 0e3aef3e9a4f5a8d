"""What the page is told of a folder and what it may do to it, and the upkeep that goes on meanwhile."""

import io
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from PIL import Image

from videoprose.common.errors import UserError
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.video import VideoInfo
from videoprose.pipeline.common_settings import CommonSettings
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.inputs.source import UNREADABLE, Source
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.search import MOST_HITS
from videoprose.pipeline.search.archive import Archive
from videoprose.pipeline.search.library import BusyError

Item = TypeVar("Item")
Json = dict[str, Any]

PAGE = 50
PREVIEW = 200  # characters of a paragraph
STILL_SIZE = 360
# Writing the files holds up edits, so it waits for a pause in them: a longer one the more there is to write.
PAUSE_SECONDS, PAUSE_SECONDS_PER_VIDEO = 1.0, 0.002


class MissingError(UserError):
    pass


class Session:
    def __init__(self, archive: Archive, config: CommonSettings) -> None:
        self.archive, self._config = archive, config
        self.note = ""  # on the state of the index
        self._edited_at: float | None = None  # unless the files show every edit
        self._doubts: tuple[object, list[tuple[float, str, int]]] = (None, [])
        self._editing, self._sorting, self._decoding = (threading.Lock() for _ in range(3))
        self._decoder = DecoderProcess(config.features.decode_deadline)
        self._probe = lru_cache(1000)(self._probe_anew)
        archive.update_words()
        archive.captions()
        archive.videos()

    def status(self) -> Json:
        name = self.archive.library.path.resolve().name
        return {"folder": name, "videos": len(self.archive.captions()), "note": self.note}

    def videos(self, page: int, named: str = "") -> Json:
        named = named.casefold()
        captions = [each for each in self.archive.captions().values() if named in each.id.casefold()]
        return _page(
            captions, page, lambda each: {"video": each.id, "sentence": each.text[:PREVIEW], "duration": each.duration}
        )

    def least_confident(self, page: int) -> Json:
        """Sentences that no person has corrected."""

        def item(doubt: tuple[float, str, int]) -> Json:
            confidence, video, number = doubt
            sentence = captions[video].timed_sentences[number]
            timestamp = captions[video].duration and [sentence.start, sentence.end]
            return {"video": video, "sentence": sentence.text, "timestamp": timestamp, "confidence": confidence}

        with self._sorting:
            captions = self.archive.captions()
            if self._doubts[0] is not captions:
                self._doubts = captions, sorted(doubt for each in captions.values() for doubt in _doubts(each))
            return _page(self._doubts[1], page, item)

    def search(self, query: str, page: int) -> Json:
        self.archive.update_words()
        hits = self.archive.search(query, min(MOST_HITS, 4 * PAGE))
        return _page(hits, page, lambda hit: asdict(hit) | {"still": self._is_local(hit.video)})

    def caption(self, video: str) -> Json:
        caption = self._caption(video)
        confidences = caption.confidences or [None] * len(caption.sentences)
        sentences = [
            {"text": text, "start": start, "end": end, "corrected": author == PERSON, "confidence": confidence}
            for (text, start, end, author), confidence in zip(caption.timed_sentences, confidences, strict=True)
        ]
        return {
            "video": video,
            "timed": caption.duration is not None,
            "provenance": caption.provenance,
            "sentences": sentences,
            "speech": caption.speech or [],
            "reachable": self._place(video) is not None,
        }

    def correct(self, video: str, old: tuple[str, float, float] | None, new: tuple[str, float, float] | None) -> Json:
        with self._editing, self._sorting:
            caption = self._caption(video)
            before = next((each for each in caption.timed_sentences if each[:3] == old), None)
            if old and not before:
                raise BusyError("This sentence has been changed elsewhere. Open the video again to see it.")
            if new and caption.duration and new[1] >= (end := caption.start + caption.duration):
                raise UserError(f"The video ends at {end:.1f} s, so no sentence can start at {new[1]:g} s.")
            corrected = self.archive.correct(video, before, Sentence(*new) if new else None)
            self._edited_at = time.monotonic()
            others = [doubt for doubt in self._doubts[1] if doubt[1] != video]
            self._doubts = self._doubts[0], sorted(others + _doubts(corrected))
        return self.caption(video)

    def file(self, video: str) -> tuple[Source, str]:
        """By the id of a caption, so that no request names a path."""
        self._caption(video)
        if (place := self._place(video)) is None:
            raise MissingError("This video is not where it was captioned. Start the viewer with --videos.")
        return place

    def still(self, video: str, seconds: float) -> bytes:
        """The frame at that time on a player's clock, as a JPEG."""
        source, name = self.file(video)
        with source.lend(name) as path, self._decoding:
            info = self._probe(path, source.stamp(name))
            moment = min(max(seconds - self._caption(video).start, 0), info.duration)
            with closing(self._decoder.frames(path, info, [moment], STILL_SIZE)) as frames:
                (pixels,) = frames
        Image.fromarray(pixels).save(buffer := io.BytesIO(), "jpeg", quality=80)
        return buffer.getvalue()

    def keep_up(self, indexes: bool, retry_failed: bool = False) -> NoReturn:
        """On the main thread, where Ray can start and Ctrl-C arrives. Writes edits out, and embeds pictures."""
        threading.Thread(target=self._write_in_pauses, daemon=True).start()
        indexed = None
        while True:
            if indexes and indexed != (version := self.archive.words.version) and self._edited_at is None:
                indexed, self.note = version, "Pictures are being indexed. Until then, search may miss some."
                try:
                    self.note = self.archive.update_pictures(self._config, retry_failed)
                except UserError as error:
                    log.warning("%s", error)
                    self.note, indexes = str(error), False
                retry_failed = False
            time.sleep(1)

    def write_edits(self) -> None:
        with self._editing:
            if self._edited_at is not None:
                self.archive.write_files()
                self._edited_at = None

    def close(self) -> None:
        self._decoder.close()
        try:
            self.write_edits()
            self.archive.update_words()  # edits to the files may have been taken in since the last query
        except BusyError:
            log.info("Your corrections are saved. The run that is working in the folder will put them in its files.")

    def _write_in_pauses(self) -> NoReturn:
        while True:
            time.sleep(PAUSE_SECONDS)
            if (edited_at := self._edited_at) is None:
                continue
            try:
                if time.monotonic() - edited_at > PAUSE_SECONDS_PER_VIDEO * len(self.archive.captions()):
                    self.write_edits()
            except UserError as error:  # the corrections are saved, and it is tried again
                self.note, self._edited_at = str(error), time.monotonic() + 10

    def _caption(self, video: str) -> Caption:
        if (caption := self.archive.captions().get(video)) is None:
            raise MissingError("This folder has no caption for that video.")
        return caption

    def _place(self, video: str) -> tuple[Source, str] | None:
        found = self.archive.videos().get(video)
        return (
            (found.source, found.file)
            if found and found.source and found.file and found.stamp() != UNREADABLE
            else None
        )

    def _is_local(self, video: str) -> bool:
        """A thumbnail isn't worth a download."""
        return (found := self.archive.videos().get(video)) is not None and not (found.source and found.source.is_remote)

    def _probe_anew(self, path: Path, _stamp: str) -> VideoInfo:
        return self._decoder.probe(path)


def _doubts(caption: Caption) -> list[tuple[float, str, int]]:
    return [(value, caption.id, number) for number, value in enumerate(caption.confidences) if value is not None]


def _page(items: Sequence[Item], page: int, describe: Callable[[Item], Json]) -> Json:
    pages = max(1, -(-len(items) // PAGE))
    page = min(max(page, 1), pages)
    shown = items[(page - 1) * PAGE : page * PAGE]
    return {"total": len(items), "page": page, "pages": pages, "items": list(map(describe, shown))}
