"""Settings of scoring."""

from typing import Literal

from videoprose.common.settings import Settings


class EvaluateSettings(Settings):
    protocol: Literal["paragraph", "coco"] = "paragraph"
    """paragraph scores letters only, as SFG's tables do. coco uses the PTB tokenizer, as SGN's do, and needs Java."""
