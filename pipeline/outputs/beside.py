"""`caption --beside`: subtitles or text next to the videos, where players and trainers look for them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from videoprose.common.errors import UserError
from videoprose.common.video_names import strip_video_extension
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.catalog import PLACE, Catalog
from videoprose.pipeline.outputs.own_files import OwnFiles
from videoprose.pipeline.outputs.subtitles import SUBTITLE_FORMATS
from videoprose.pipeline.outputs.video_registry import VideoRegistry

JOURNAL = "beside.jsonl"
KINDS = (*SUBTITLE_FORMATS, "txt")


class BesideFiles:
    """Once written, they follow their captions for as long as they are there."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._journal = catalog, catalog.path.with_name(JOURNAL)

    def write(self, videos: Iterable[Video], kind: str) -> None:
        """Write a file of this kind beside each video.

        Where two videos differ only in their extensions, their files keep those.
        """
        paths, texts = {each.id: each.address for each in videos}, {}
        stems = Counter(map(strip_video_extension, paths.values()))
        with self._catalog.connected():
            for video, path in paths.items():
                caption, stem = self._catalog.corrected(video), strip_video_extension(path)
                if caption:
                    texts[Path(f"{stem if stems[stem] == 1 else path}.{kind}")] = _text(caption, kind)
        self._files.write(texts)

    def update(self, captions: Sequence[Caption]) -> None:
        """Write again those that these captions have."""
        if not self._journal.exists():
            return
        registry, texts = VideoRegistry(self._journal.parent), {}
        for caption in captions:
            place = self._catalog.get(PLACE, caption.id)
            if "file" in place and not place.get("overwritten"):
                path = registry.video(caption.id, place).address
                for kind in KINDS:
                    candidates = (Path(f"{path}.{kind}"), Path(f"{strip_video_extension(path)}.{kind}"))
                    ours = next((each for each in candidates if each in self._files), None)
                    if ours:
                        texts[ours] = _text(caption, kind)
        try:
            self._files.write(texts)
        except UserError as error:  # the videos' disk may be read-only now, which shouldn't stop the folder's own files
            log.warning("The files beside the videos are out of date. %s", error)

    @cached_property
    def _files(self) -> OwnFiles:
        return OwnFiles(self._journal)


def _text(caption: Caption, kind: str) -> str | None:
    """Return the file's text, or None if there is nothing to put in it."""
    if not caption.timed_sentences:
        return None
    return (
        f"{caption.paragraph}\n"
        if kind == "txt"
        else SUBTITLE_FORMATS[kind](each.cue for each in caption.timed_sentences)
    )
