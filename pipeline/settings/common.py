"""The settings that every family of models shares. `Config` adds each family's own."""

import io
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator

from videoprose.common.settings import Settings
from videoprose.eval.settings import EvaluateSettings, ReportSettings
from videoprose.extract.settings import SPEECH, FeatureSettings
from videoprose.models.settings import DecodingSettings, TrainSettings, TripletSettings
from videoprose.pipeline.inputs.documents import Reading
from videoprose.pipeline.inputs.frames import FOLDER, FrameStore
from videoprose.pipeline.inputs.source import USERS_CACHE, Cache
from videoprose.pipeline.inputs.sources import is_url, source_at
from videoprose.pipeline.settings.requests import (
    Context,
    Fields,
    Language,
    ObjectSettings,
    ParagraphSettings,
    Questions,
    ScreenTextSettings,
    SegmentSettings,
)

FRAME_GIGABYTES = 5
NAMED = "named"
ONLY_FOR_CAPTION = (
    *("questions", "describe", "fields", "context", "context_table", "language"),
    *("segments", "screen_text", "objects", "paragraphs"),
)


def results_folder(out: Path, name: str | None) -> Path:
    return out if name is None else out / NAMED / name


def shared_folder(results: Path) -> Path:
    """Return the --out folder of the run that published these results. It has the videos, the features and the lock."""
    here = results.resolve()
    return here.parents[1] if here.parent.name == NAMED and (here.parents[1] / "01_raw_videos").is_dir() else results


class ColumnSettings(Settings):
    video: str | None = None
    """The annotations' column, or field, that names the video. null finds it."""
    caption: str | None = None
    """The one that holds the caption."""
    split: str | None = None
    """The one that holds the split."""
    start: str | None = None
    """The one that says when a sentence's event starts."""
    end: str | None = None
    """The one that says when it ends."""


class SpeechSettings(Settings):
    transcribe: bool = False
    """Write down what is said, from a subtitle track where there is one. --speech sets it."""
    model: str = "openai/whisper-base"
    """A Whisper model, by hub name or folder."""
    language: str | None = None
    """Such as en or de. null detects it."""
    in_prompt: bool = False
    """Tell a vision-language model the words of each segment. For SFG and SGN, see features.speech."""


class GroundingSettings(Settings):
    model: str = "google/siglip-base-patch16-224"
    """The SigLIP or CLIP model, by hub name or folder, that checks a vision-language model's sentences."""


class CacheSettings(Settings):
    folder: Path | None = None
    """Where videos from a bucket are kept while they are needed. null is your cache folder, on each machine."""
    gigabytes: float = Field(USERS_CACHE.bytes / 1e9, gt=0)
    """Its size. The oldest files make room."""
    frame_gigabytes: float | None = Field(None, ge=0)
    """Of the frames that --out keeps, so that they are decoded once. null is 5, or 0 without report.thumbnails."""


class CommonSettings(Settings):
    videos: Annotated[Path | str, BeforeValidator(lambda value: value if is_url(value) else Path(value))] = Path(
        "raw_videos"
    )
    """The folder of videos, searched at any depth, or an address such as s3://bucket/prefix."""
    imported_features: tuple[Path, ...] = ()
    """Features made elsewhere, in place of videos: for each stream a .h5, a folder of .npy, or a path with {id}."""
    annotations: tuple[Path, ...] = (Path("captions.csv"),)
    """A table of video, caption and optionally split, a benchmark's own files, or a folder of subtitles."""
    splits: tuple[Path, ...] = ()
    """A table of video and split, or lists of ids with train, val or test in their names. They beat the annotations."""
    encoding: str = "utf-8"
    """Of your tables, subtitles and text. Spreadsheets also save cp1252 and utf-16. JSON is always UTF-8."""
    only_reviewed: bool = False
    """Leave out model-labelled annotations, and so take only the sentences that a person has written or confirmed."""
    draw_splits: bool = True
    """Draw missing splits from a hash of each id. When false, a missing split is an error."""
    out: Path = Path("artifacts")
    """Where the stages write."""
    name: str | None = None
    """Of this run, whose model, captions and scores then go to named/NAME under out, and displace no other's."""
    model: str = "sfg"
    executor: Literal["auto", "ray", "local"] = "auto"
    """Where per-video work runs. auto starts Ray when there is enough to do."""
    ray_address: str | None = None
    """A running Ray cluster to do that work on: its head's host:port, or auto. null starts Ray on this machine."""
    workers: int | None = Field(None, ge=1)
    """Ray workers. null is one per core as far as memory allows, or one per GPU for work that needs no decoding."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """auto uses CUDA when there is a GPU that PyTorch can use. mps, Apple's GPU, is untried."""
    max_failure_share: float = Field(0.5, gt=0, le=1)
    """Stop early once clearly more than this share of the videos fails. 1 never stops."""
    questions: Questions = ()
    """For `caption` to ask of each segment. They join those that the folder has. --ask adds one."""
    describe: Literal["sentence", "detailed"] = "sentence"
    """What `caption` writes for each segment. detailed is a paragraph: subject, action, setting and camera."""
    fields: Fields = ()
    """Columns for `caption` to fill in, such as mood, "light: day|night" or "guests: number". --fields sets them."""
    context: Context = None
    """A line that `caption` tells the model about every video, such as names or the place."""
    context_table: Path | None = None
    """The same for each video: a table with its name and any other columns. --context sets either."""
    language: Language = None
    """In which `caption` writes, such as de. null is English."""
    segments: SegmentSettings = SegmentSettings()
    screen_text: ScreenTextSettings = ScreenTextSettings()
    objects: ObjectSettings = ObjectSettings()
    paragraphs: ParagraphSettings = ParagraphSettings()
    cache: CacheSettings = CacheSettings()
    columns: ColumnSettings = ColumnSettings()
    features: FeatureSettings = FeatureSettings()
    speech: SpeechSettings = SpeechSettings()
    grounding: GroundingSettings = GroundingSettings()
    triplets: TripletSettings = TripletSettings()
    train: TrainSettings = TrainSettings()
    captions: DecodingSettings = DecodingSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    report: ReportSettings = ReportSettings()

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError as error:
            raise ValueError("it should be an encoding such as utf-8, utf-16 or cp1252") from error
        return encoding

    @field_validator("name")
    @classmethod
    def _suits_a_folder(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"\w([\w.=+-]{0,78}\w)?", name):
            raise ValueError("it should be up to 80 letters and digits, with any of . = + - _ between them")
        return name

    @property
    def results(self) -> Path:
        """Where this run's model, captions and scores are published, and its settings are remembered."""
        return results_folder(self.out, self.name)

    @property
    def video_cache(self) -> Cache:
        return Cache(self.cache.gigabytes * 1e9, self.cache.folder and self.cache.folder.absolute())

    def frame_store(self, work: Path) -> FrameStore:
        """Return the cache of decoded frames. With thumbnails turned off, it stores no pictures by default."""
        usual, chosen = FRAME_GIGABYTES if self.report.thumbnails else 0, self.cache.frame_gigabytes
        gigabytes = usual if chosen is None else chosen
        return FrameStore(work.absolute() / FOLDER, gigabytes * 1e9, self.features.decode_deadline)

    def without_requests(self) -> Self:
        return self.model_copy(update={name: CommonSettings.model_fields[name].default for name in ONLY_FOR_CAPTION})

    @property
    def hears_speech(self) -> bool:
        return self.speech.transcribe or self.speech.in_prompt or SPEECH in self.features.backbones

    @property
    def reading(self) -> Reading:
        return Reading(self.encoding, self.columns.model_dump(exclude_none=True), self.only_reviewed)

    @property
    def has_inputs(self) -> bool:
        return bool(self.imported_features or source_at(self.videos).exists()) and all(
            map(Path.exists, self.annotations)
        )
