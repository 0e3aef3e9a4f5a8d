"""The picture that a search is asked to find."""

import io
import os
import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from videoprose.common.errors import UsageError, UserError
from videoprose.extract.video import Pixels
from videoprose.pipeline.inputs.frames import SIDE

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
MOST_BYTES, MOST_PIXELS = 50_000_000, 80_000_000
_PICTURE_SUFFIX = re.compile(r"\S\.(jpe?g|jfif|png|webp|gif|bmp|tiff?|heic|heif|avif)$", re.IGNORECASE)


def refuse_path_as_text(query: str) -> None:
    """Raise UsageError for a query that is a picture's path. As words, it would give hits that mean nothing."""
    text = query.strip().strip("\"'")
    if _PICTURE_SUFFIX.search(text):
        name = os.path.splitext(text)[0].rpartition("/")[2]  # noqa: PTH122 - any text
        raise UsageError(
            f"{text!r:.200} is the name of a picture, and would be searched as words. To search by the picture, use "
            f"--image. To search for its name, leave the extension out: {name!r:.80}."
        )


def read_picture(picture: bytes | Path) -> Pixels:
    """Return a picture upright and in RGB, no larger than the frames that were indexed."""
    name = "The picture" if isinstance(picture, bytes) else str(picture)
    data = picture if isinstance(picture, bytes) else _read(picture)
    if len(data) > MOST_BYTES:
        raise UserError(f"{name} is larger than the limit of {MOST_BYTES // 10**6} MB. Scale it down.")
    too_large = UserError(f"{name} has more than the limit of {MOST_PIXELS // 10**6} megapixels. Scale it down.")
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MOST_PIXELS:
            raise too_large
        upright = _as_rgb(ImageOps.exif_transpose(image))
    except Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, ValueError, SyntaxError) as error:
        raise UserError(f"{name} is not a picture that can be read. Save it as JPEG, PNG or WebP.") from error
    scale = min(1, SIDE / min(upright.size))
    return np.array(upright.resize((max(1, round(upright.width * scale)), max(1, round(upright.height * scale)))))


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MOST_BYTES + 1)
    except OSError as error:
        raise UserError(f"Can't read {path} ({error.strerror}). Name a picture on this machine.") from error


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # converting would clip it to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if not image.has_transparency_data:
        return image.convert("RGB")
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
