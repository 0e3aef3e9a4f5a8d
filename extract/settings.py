"""What to extract, and the recipe that names the result. Importing this loads no torch."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, create_model, model_validator

from videoprose.common.errors import UsageError
from videoprose.common.files import content_digest, digest
from videoprose.common.settings import Settings, flatten

Stream = str
SPEECH = "speech"  # the one stream that is made from a transcript, and not from frames
# Each stream's default backbone, and what else it may be. A row here gives it its two settings, its files and its
# place in the models' input.
STREAM_TABLE: dict[Stream, tuple[str | None, str]] = {
    "appearance": (
        "resnet18.a1_in1k",
        "The backbone for single frames: any timm model, or a Hugging Face encoder such as facebook/dinov2-small.",
    ),
    "motion": (
        "microsoft/xclip-base-patch32",
        "The backbone for motion: an X-CLIP model, or a 3D CNN such as pytorchvideo/x3d_s or torchvision/r2plus1d_18.",
    ),
    SPEECH: (None, "A text encoder for the transcript, such as sentence-transformers/all-MiniLM-L6-v2."),
}
STREAMS = tuple(STREAM_TABLE)
PUBLISHED = "published"
MAY_DIFFER = {"precision", "computed_in", "revision", "transcriber"}  # between training and captioning


class Recipe(Settings):
    """Everything that decides one stream's features. It holds no path, so it is the same on every machine."""

    stream: Stream
    backbone: str
    weights: str  # PUBLISHED, or the digest of a local file or folder
    rate: float | None
    count: int | None
    decode_size: int
    precision: str
    # A field with a default counts only where it differs, so that adding one orphans no features.
    revision: str | None = None  # of a hub model, if not the one that the store was first filled with
    computed_in: str | None = None  # what `auto` came to, likewise
    transcriber: str | None = None  # a digest of what wrote the transcript

    def identity(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)

    @property
    def key(self) -> str:
        return f"{self.stream}-{digest(self.identity())}"


def recipe_differences(trained_on: Sequence[Recipe], chosen: Sequence[Recipe]) -> str:
    """Name the first few differences that would make a model misread its features. Empty if there are none."""
    then, now = (
        flatten({recipe.stream: recipe.model_dump(exclude=MAY_DIFFER) for recipe in recipes})
        for recipes in (trained_on, chosen)
    )
    # Published weights may be supplied from a folder, on a machine that can't download them.
    differences = [
        f"{key} is {now.get(key)}, not {then.get(key)}"
        for key in {**then, **now}
        if now.get(key) != then.get(key) and then.get(key) != PUBLISHED
    ]
    return "; ".join(differences[:3])


def _stream_settings() -> Iterator[tuple[str, Any]]:
    for stream, (backbone, choices) in STREAM_TABLE.items():
        weights = f"A local file or folder with the {stream} backbone's weights, to use instead of downloading them."
        yield stream, (str | None, Field(backbone, description=f"{choices} null leaves this stream out."))
        yield f"{stream}_weights", (Path | None, Field(None, description=weights))


_StreamSettings: Any = create_model("StreamSettings", __base__=Settings, **dict(_stream_settings()))


class FeatureSettings(_StreamSettings, Settings):
    """Feature extraction: the pretrained backbones that turn frames into vectors, and how frames are sampled."""

    rate: float = Field(1.0, gt=0, le=60)
    """How many frames are sampled per second of video. Each gives one feature vector per stream."""
    count: int | None = Field(None, ge=1, le=100_000)
    """Sample this many evenly spaced frames from every video, instead of using rate."""
    decode_size: int = Field(256, ge=16, le=2160)
    """Frames are scaled down while decoding, to this many pixels on the shorter side. Each backbone resizes them from
    there."""
    precision: Literal["auto", "float32", "int8"] = "auto"
    """The backbones' numeric precision. auto is float16 on a GPU and float32 on a CPU. int8 speeds up transformer
    backbones on x86 CPUs, and never uses a GPU."""
    store: Path | None = None
    """A folder for the features, which several runs and `pipeline caption` can share. null means 02_features in the
    output folder."""
    decode_deadline: float = Field(60.0, gt=0, le=86_400)
    """How many seconds a video decoder may hang before it is stopped. Large files and large frames get a multiple of
    this."""

    @model_validator(mode="after")
    def _has_a_stream(self) -> Self:
        if not self.backbones:
            raise ValueError(f"{' and '.join(STREAMS)} are each null; keep at least one")
        return self

    @property
    def backbones(self) -> dict[Stream, str]:
        return {stream: getattr(self, stream) for stream in STREAMS if getattr(self, stream) is not None}

    def weights_of(self, stream: Stream) -> Path | None:
        path: Path | None = getattr(self, f"{stream}_weights")
        return path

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
            for stream, backbone in self.backbones.items()
        ]

    def _weights_digest(self, stream: Stream) -> str:
        path = self.weights_of(stream)
        if path is not None and not path.exists():
            raise UsageError(f"features.{stream}_weights is {path}, which does not exist. Check the path.")
        return PUBLISHED if path is None else content_digest(path)
