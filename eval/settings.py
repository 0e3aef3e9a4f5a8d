"""Settings of scoring, and of the report."""

from typing import Literal

from pydantic import Field

from videoprose.common.settings import Settings


class EvaluateSettings(Settings):
    protocol: Literal["paragraph", "coco"] = "paragraph"
    """paragraph scores letters only, as SFG's tables do. coco uses the PTB tokenizer, as SGN's do, and needs Java."""
    meteor: bool = True
    """false leaves out METEOR and the timed scores of words, which are slow."""
    text_encoder: str | None = "sentence-transformers/all-MiniLM-L6-v2"
    """For Factuality, whose weights were fitted to this one: its name, or a folder. null leaves that score out."""


class ReportSettings(Settings):
    videos: int = Field(200, ge=4, le=5000)
    """The most videos that report.html shows. With thumbnails, each adds about 30 kB."""
    thumbnails: bool = True
    """false leaves all pictures of the videos out, as for a report that will be shared."""
