"""The command line, its stages and executors, and the Python front door, `Captioner`."""

import sys
from typing import TYPE_CHECKING

from videoprose.pipeline.moved import OldPaths

if TYPE_CHECKING:
    from videoprose.pipeline.captioner import Captioner
    from videoprose.pipeline.outputs.caption import Caption

__all__ = ["Caption", "Captioner"]

sys.meta_path.insert(0, OldPaths())


def __getattr__(name: str) -> object:
    # Imported on demand, so that `pipeline --help` loads next to nothing.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from videoprose.pipeline import captioner

    return getattr(captioner, name)
