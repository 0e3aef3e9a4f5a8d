"""Videos that were captioned before probing gave a digest of their pictures, by which edits outlast a remux."""

from contextlib import closing

from videoprose.common.errors import VideoError
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.pipeline.inputs.source import UNREADABLE
from videoprose.pipeline.outputs.catalog import PICTURES, PLACE, Catalog
from videoprose.pipeline.outputs.video_registry import VideoRegistry

DEADLINE_SECONDS = 120


def identify_edited_videos(catalog: Catalog) -> None:
    """Probe, once, those that have edits and lie on this machine. The others have nothing to lose."""
    for content in catalog.edited_contents_without_pictures():
        for name in catalog.videos_with(content)[:1]:
            place = catalog.get(PLACE, name)
            video = VideoRegistry(catalog.path.parent).video(name, place) if place.get("info") else None
            if video and video.source and not video.source.is_remote and video.file_signature() != UNREADABLE:
                pictures = f"unknown for {content}"
                try:
                    with video.opened() as (path, _), closing(DecoderProcess(DEADLINE_SECONDS)) as decoder:
                        pictures = decoder.probe(path).pictures
                except VideoError:  # it has been replaced already
                    pass
                catalog.publish({(PICTURES, pictures): {"content": content, "duration": video.duration}})
