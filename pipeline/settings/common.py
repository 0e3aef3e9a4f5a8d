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
from videoprose.pipeline.inputs.clock import ClockSettings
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
    *("segments", "screen_text", "objects", "paragraphs", "clock"),
)


def results_folder(out: Path, name: str | None) -> Path:
    return out if name is None else out / NAMED / name


def shared_folder(results: Path) -> Path:
    """Return the --out folder of the run that published these results. It has the videos, the features and the lock."""
    here = results.resolve()
    return here.parents[1] if here.parent.name == NAMED and (here.parents[1] / "01_raw_videos").is_dir() else results


class ColumnSettings(Settings):
    """Which columns or JSON fields of the annotations to read. With null, a column is found by its usual names."""

    video: str | None = None
    """The column with the video's name."""
    caption: str | None = None
    """The column with the caption."""
    split: str | None = None
    """The column with the split: train, val or test."""
    start: str | None = None
    """The column with a sentence's start time."""
    end: str | None = None
    """The column with a sentence's end time."""


class SpeechSettings(Settings):
    """Transcribing speech."""

    transcribe: bool = False
    """Transcribe speech. A video's subtitle track is used if it has one, and Whisper otherwise. --speech sets it."""
    model: str = "openai/whisper-base"
    """The Whisper model, by Hugging Face name or folder."""
    language: str | None = None
    """The spoken language, such as en or de. null detects it."""
    in_prompt: bool = False
    """Add each segment's transcript to the vision-language model's prompt. For SFG and SGN, use features.speech."""


class GroundingSettings(Settings):
    """Checking a vision-language model's sentences against the frames."""

    model: str = "google/siglip-base-patch16-224"
    """The SigLIP or CLIP model that scores how well a sentence matches its frames, by Hugging Face name or folder."""


class CacheSettings(Settings):
    """Disk space for downloaded videos and decoded frames."""

    folder: Path | None = None
    """Where videos from a bucket are downloaded to. null means your user cache folder, on each machine."""
    gigabytes: float = Field(USERS_CACHE.bytes / 1e9, gt=0)
    """The size limit of that folder, in GB. The oldest files are deleted to make room."""
    frame_gigabytes: float | None = Field(None, ge=0)
    """The size limit, in GB, of the decoded frames that the output folder keeps so as not to decode them twice. null
    means 5, or 0 if report.thumbnails is false."""


class CommonSettings(Settings):
    videos: Annotated[Path | str, BeforeValidator(lambda value: value if is_url(value) else Path(value))] = Path(
        "raw_videos"
    )
    """The folder of videos, which is searched recursively, or a URL such as s3://bucket/prefix."""
    imported_features: tuple[Path, ...] = ()
    """Precomputed features to use instead of videos. Give one entry per stream: an .h5 file, a folder of .npy files, or
    a path with {id} in it."""
    annotations: tuple[Path, ...] = (Path("captions.csv"),)
    """The reference captions: a table of video, caption and optionally split, a benchmark's own files, or a folder of
    subtitles."""
    splits: tuple[Path, ...] = ()
    """A table of video and split, or lists of video ids with train, val or test in their file names. These override the
    splits in the annotations."""
    encoding: str = "utf-8"
    """The text encoding of your tables, subtitles and text files. Spreadsheets often save cp1252 or utf-16. JSON is
    always read as UTF-8."""
    only_reviewed: bool = False
    """Use only the annotations that a person has written or confirmed, and leave out model-labelled ones."""
    draw_splits: bool = True
    """Assign a split to each video that has none, from a hash of its id. With false, a missing split is an error."""
    out: Path = Path("artifacts")
    """The output folder of `pipeline run`."""
    name: str | None = None
    """A name for this run. Its model, captions and scores then go in named/NAME in the output folder, and don't replace
    those of other runs."""
    model: str = "sfg"
    executor: Literal["auto", "ray", "local"] = "auto"
    """Where videos are processed: in parallel with Ray, or in this process (local). auto starts Ray for large jobs."""
    ray_address: str | None = None
    """The host:port of a running Ray cluster's head node, or auto to find the cluster that this machine belongs to.
    null starts Ray on this machine."""
    workers: int | None = Field(None, ge=1)
    """The number of Ray workers. null means one per core, as far as memory allows, or one per GPU for work that decodes
    no video."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """The device that models run on. auto uses CUDA if PyTorch can use a GPU, and the CPU otherwise. mps, Apple's GPU,
    is untested."""
    max_failure_share: float = Field(0.5, gt=0, le=1)
    """Stop early once it is clear that more than this share of the videos fails. 1 never stops."""
    questions: Questions = ()
    """Questions to ask about every segment. They are added to those that the output folder already has. --ask adds
    one."""
    describe: Literal["sentence", "detailed"] = "sentence"
    """What to write for each segment: a sentence, or a detailed paragraph on its subject, action, setting and camera.
    --describe sets it."""
    fields: Fields = ()
    """Extra columns for the model to fill in, such as mood, "light: day|night" or "guests: number". --fields sets
    them."""
    context: Context = None
    """Background that the model is given for every video, such as names or the place. --context sets it."""
    context_table: Path | None = None
    """A table of background for each video: a video column, and any other columns. --context sets it when given a
    file."""
    language: Language = None
    """The language to write captions in, such as de. null means English. --language sets it."""
    segments: SegmentSettings = SegmentSettings()
    screen_text: ScreenTextSettings = ScreenTextSettings()
    objects: ObjectSettings = ObjectSettings()
    paragraphs: ParagraphSettings = ParagraphSettings()
    clock: ClockSettings = ClockSettings()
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
