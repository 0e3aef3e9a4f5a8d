"""The toy projects' backbones, loaded once and run once on each batch, since most tests show them the same videos.

Only weights in a folder named `weights`, where a toy project has them, are treated so. The tests of extraction keep
theirs elsewhere, and so compute everything, as do commands in other processes.
"""

import hashlib
from contextlib import contextmanager
from copy import deepcopy

import pytest

from support.backbones import TINY_TIMM, TINY_XCLIP
from videoprose.common.files import content_digest
from videoprose.extract import backbones, inference

_loaded, _outputs = {}, {}


def _load(stream, name, weights, load=backbones.load_backbone):
    is_toy = name in (TINY_TIMM, TINY_XCLIP) and weights and weights.parent.name == "weights" and weights.exists()
    if not is_toy:
        return load(stream, name, weights)
    origin = stream, name, content_digest(weights)
    if origin not in _loaded:
        _loaded[origin] = load(stream, name, weights)
        _loaded[origin].origin = origin
    return deepcopy(_loaded[origin])  # quantising changes it


class _RememberingRunner(inference.CpuRunner):
    def __init__(self, backbones, threads):
        super().__init__(backbones, threads)
        # Its text tells a quantised backbone from a plain one.
        self._toys = {stream: (each.origin, str(each)) for stream, each in backbones.items() if hasattr(each, "origin")}

    def _infer(self, stream, pixels):
        if stream not in self._toys:
            return super()._infer(stream, pixels)
        key = self._toys[stream], pixels.shape, hashlib.sha256(pixels.tobytes()).digest()
        if key not in _outputs:
            _outputs[key] = super()._infer(stream, pixels)
        return _outputs[key].copy()


@contextmanager
def remembered_backbones():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backbones, "load_backbone", _load)
        patch.setattr(inference, "CpuRunner", _RememberingRunner)
        yield
