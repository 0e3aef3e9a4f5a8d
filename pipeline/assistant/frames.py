"""A video's frames as pictures: from its file, or from the frame store once a recorder has deleted the file."""

import io
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from PIL import Image

from videoprose.common.arrays import Pixels
from videoprose.common.errors import UserError, VideoError
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.pipeline.inputs.frames import ChosenFrames
from videoprose.pipeline.inputs.video import Video, content_of, fingerprint
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.search.library import Library
from videoprose.pipeline.settings.tree import Config

SHORT_SIDE, LONG_SIDE, JPEG_QUALITY = 480, 1280, 80


class Frame(NamedTuple):
    seconds: float  # on a player's clock
    jpeg: bytes
    is_stand_in: bool = False  # the nearest one that the store has, which is not of the time that was asked for


def read_frames(library: Library, caption: Caption, times: Sequence[float]) -> list[Frame]:
    """Return the frames at these times on a player's clock, in order of time."""
    if caption.duration is None or not caption.fingerprint:
        raise UserError(f"{caption.id!r} was captioned from features, so it has no frames.")
    for time in times:
        if not caption.start <= time <= caption.end + 0.001:
            raise UserError(
                f"{caption.id!r} runs from {caption.start:g} to {caption.end:g} s, and {time:g} is outside."
            )
    offsets = sorted({min(time - caption.start, caption.duration) for time in times})
    return _from_file(library, caption, offsets) or _from_store(library, caption, offsets)


def _from_file(library: Library, caption: Caption, offsets: Sequence[float]) -> list[Frame]:
    """Decode the frames. There are none if the file is gone, or now holds another recording."""
    video = library.video(caption.id)
    if not (video and video.source and video.file):
        return []
    with (
        video.source.local_path(video.file) as path,
        closing(DecoderProcess(Config().features.decode_deadline)) as decoder,
    ):
        try:
            if content_of(fingerprint(path)) != caption.content:
                return []
            pictures = list(decoder.frames(path, video.info or decoder.probe(path), offsets, SHORT_SIDE))
        except (VideoError, OSError):
            return []
    return [Frame(caption.start + offset, _as_jpeg(pixels)) for offset, pixels in zip(offsets, pictures, strict=True)]


def _from_store(library: Library, caption: Caption, offsets: Sequence[float]) -> list[Frame]:
    store, video = library.frame_store(Config()), Video(caption.id, caption.fingerprint or "")
    shown = ChosenFrames(store).between(video, 0, caption.end - caption.start + 1)
    stored = [time for time in shown if store.path(video, time).exists()]
    nearest = {min(stored, key=lambda time: abs(time - offset)) for offset in offsets} if stored else set()
    pictures = {time: store.read(video, time) for time in sorted(nearest)}
    frames = [Frame(caption.start + time, _as_jpeg(each), True) for time, each in pictures.items() if each is not None]
    if not frames:
        raise UserError(f"The file of {caption.id!r} has been moved, deleted or overwritten. Its captions are kept.")
    return frames


def _as_jpeg(pixels: Pixels) -> bytes:
    picture, buffer = Image.fromarray(pixels), io.BytesIO()
    picture.thumbnail((LONG_SIDE, LONG_SIDE))
    picture.save(buffer, "jpeg", quality=JPEG_QUALITY)
    return buffer.getvalue()
