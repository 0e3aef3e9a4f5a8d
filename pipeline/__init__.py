"""The command line, its stages and executors, and the Python front door, `Captioner`."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from videoprose.pipeline.captioner import Captioner
    from videoprose.pipeline.outputs.caption import Caption

__all__ = ["Caption", "Captioner"]

# PyTorch's threads would spin while they wait for one another, which beside other work takes many times as long.
# It is read when PyTorch is loaded.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def __getattr__(name: str) -> object:
    # Imported on demand, so that `pipeline --help` loads next to nothing.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from videoprose.pipeline import captioner

    return getattr(captioner, name)
