"""Settings of scoring, and of the report."""

from typing import Literal

from pydantic import Field

from videoprose.common.settings import Settings


class EvaluateSettings(Settings):
    """Scoring captions against references."""

    protocol: Literal["paragraph", "coco"] = "paragraph"
    """paragraph scores letters only, as the SFG paper does. coco uses the PTB tokenizer, as the SGN paper does, and
    needs Java."""
    meteor: bool = True
    """Compute METEOR and the timed scores that compare words, which are slow."""
    text_encoder: str | None = "sentence-transformers/all-MiniLM-L6-v2"
    """The text encoder for the Factuality score, by Hugging Face name or folder. The score's weights were fitted to the
    default. null skips that score."""


class ReportSettings(Settings):
    """The HTML report."""

    videos: int = Field(200, ge=4, le=5000)
    """The most videos that report.html shows. To keep the page near 16 MB, or 80 kB per video if that is more, it
    shows smaller frames, then one frame per sentence, and then fewer videos."""
    thumbnails: bool = True
    """Show frames of the videos. Set it to false for a report that you will share."""
