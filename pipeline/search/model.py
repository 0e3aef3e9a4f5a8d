"""A query, as the image-text model embeds it. Each of its towers is loaded once, when it is first needed."""

import threading
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from videoprose.common.devices import choose_device
from videoprose.common.errors import UserError
from videoprose.extract.video import Pixels
from videoprose.pipeline.backends import image_text

_ONE_QUERY = threading.Lock()  # a tokenizer can't be shared between threads


def revision(name: str) -> str:
    try:
        return image_text.revision(name)
    except UserError as error:
        advice = str(error).replace("--set grounding.model=", "--model ")
        raise UserError(f"{advice} `--by words` needs no model.") from error


def embed_text(name: str, text: str) -> NDArray[np.float32]:
    with _ONE_QUERY:
        return _text_encoder(name, revision(name))(text)


def embed_picture(name: str, pixels: Pixels) -> NDArray[np.float32]:
    with _ONE_QUERY:
        vector: NDArray[np.float32] = _picture_encoder(name, revision(name))([pixels])[0]
        return vector


@lru_cache(1)
def _picture_encoder(name: str, _revision: str) -> Callable[[list[Pixels]], NDArray[np.float32]]:
    from videoprose.models.text_video import FrameEncoder

    return FrameEncoder(image_text.model_folder(name), choose_device("cpu"))


@lru_cache(1)
def _text_encoder(name: str, _revision: str) -> Callable[[str], NDArray[np.float32]]:
    from videoprose.models import siglip_text

    folder = image_text.model_folder(name)
    encoder: Callable[[list[str]], NDArray[np.float32]]
    if siglip_text.is_supported(folder):
        encoder = siglip_text.SiglipTextEncoder(folder)
    else:
        from videoprose.models.text_video import TextEncoder

        encoder = TextEncoder(folder)
    return lru_cache(100)(lambda text: encoder([text])[0])  # the viewer asks again for each page
