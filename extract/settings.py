"""What to extract, and the recipe that names the result. Importing this loads no torch."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from videoprose.common.errors import UsageError
from videoprose.common.files import content_digest, digest
from videoprose.common.settings import Settings

Stream = Literal["appearance", "motion"]
STREAMS: tuple[Stream, ...] = ("appearance", "motion")
PUBLISHED = "published"


class Recipe(Settings):
    """Everything that decides one stream's rows. It holds no path, so it is the same on every machine."""

    stream: Stream
    backbone: str
    weights: str  # PUBLISHED, or the digest of a local file or folder
    rate: float | None
    count: int | None
    decode_size: int
    precision: str

    @property
    def key(self) -> str:
        return f"{self.stream}-{digest(self.model_dump())}"


class FeatureSettings(Settings):
    appearance: str | None = "resnet18.a1_in1k"
    """Any timm model by name, or an image encoder on the hub such as facebook/dinov2-small. null leaves it out."""
    appearance_weights: Path | None = None
    """A file or folder to load that backbone from, instead of downloading it."""
    motion: str | None = "microsoft/xclip-base-patch32"
    """X-CLIP by hub name, or a 3D CNN such as pytorchvideo/x3d_s or torchvision/r2plus1d_18. null leaves it out."""
    motion_weights: Path | None = None
    """A file or folder to load that backbone from, instead of downloading it."""
    rate: float = Field(1.0, gt=0, le=60)
    """Rows per second of video."""
    count: int | None = Field(None, ge=1, le=100_000)
    """A fixed number of evenly spaced rows per video. It takes the place of rate."""
    decode_size: int = Field(256, ge=16, le=2160)
    """The decoder shrinks frames until their shorter side is this long. Each backbone resizes from there."""
    precision: Literal["auto", "float32", "int8"] = "auto"
    """auto is float16 on a GPU and float32 on a CPU. int8 speeds up transformers, and always runs on the CPU."""
    store: Path | None = None
    """A folder that several runs, and `pipeline caption`, can share. null is 02_features under out."""
    decode_deadline: float = Field(60.0, gt=0, le=86_400)
    """Seconds that a decoder may stay silent before it is ended. Large files and frames get a multiple of it."""

    @model_validator(mode="after")
    def _has_a_stream(self) -> Self:
        if self.appearance is None and self.motion is None:
            raise ValueError("appearance and motion are both null; keep at least one")
        return self

    def weights_of(self, stream: Stream) -> Path | None:
        return self.appearance_weights if stream == "appearance" else self.motion_weights

    def recipes(self) -> list[Recipe]:
        return [
            Recipe(
                stream=stream,
                backbone=backbone,
                weights=self._weights_digest(stream),
                rate=None if self.count else self.rate,
                count=self.count,
                decode_size=self.decode_size,
                precision=self.precision,
            )
            for stream in STREAMS
            if (backbone := getattr(self, stream)) is not None
        ]

    def _weights_digest(self, stream: Stream) -> str:
        path = self.weights_of(stream)
        if path is not None and not path.exists():
            raise UsageError(f"features.{stream}_weights is {path}, which does not exist. Check the path.")
        return PUBLISHED if path is None else content_digest(path)
