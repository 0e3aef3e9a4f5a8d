"""`caption --beside`: subtitles or text next to the videos, where players and trainers look for them."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from videoprose.common.video_names import strip_video_extension
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.outputs.own_files import OwnFiles
from videoprose.pipeline.outputs.subtitles import SUBTITLE_FORMATS

JOURNAL = "beside.jsonl"
KINDS = (*SUBTITLE_FORMATS, "txt")


def write_beside(catalog: Catalog, videos: Iterable[Video], kind: str) -> None:
    """Where two videos differ only in their extensions, their files keep those."""
    paths, texts = {each.id: each.address for each in videos}, {}
    stems = Counter(map(strip_video_extension, paths.values()))
    with catalog.connected():
        for video, path in paths.items():
            if (caption := catalog.shown(video)) and caption.timed_sentences:
                stem, cues = strip_video_extension(path), zip(caption.sentences, caption.timestamps or (), strict=True)
                text = f"{caption.paragraph}\n" if kind == "txt" else SUBTITLE_FORMATS[kind](cues)
                texts[Path(f"{stem if stems[stem] == 1 else path}.{kind}")] = text
    OwnFiles(catalog.path.with_name(JOURNAL)).write(texts)
