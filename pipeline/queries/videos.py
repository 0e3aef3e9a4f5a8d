"""Looking up a folder's videos."""

import re

from videoprose.common.errors import UserError
from videoprose.common.video_names import strip_video_extension
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.outputs.database import as_blob, as_text, folded
from videoprose.pipeline.queries.records import VideoPage, VideoRecord, next_offset

_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")  # as `as_unicode` writes it


class NotFoundError(UserError):
    pass


def caption_of(catalog: Catalog, video: str) -> Caption:
    """Return a video's caption as people have corrected it. `video` is its id as a record gives it, or its file."""
    unescaped = _ESCAPED_BYTE.sub(lambda found: chr(int(found[1], 16)), video)
    with catalog.connected():
        for name in dict.fromkeys([video, unescaped, strip_video_extension(unescaped)]):
            caption = catalog.corrected(name)
            if caption:
                return caption
    raise NotFoundError(f"This folder has no caption for {video!r:.200}. List the videos to see their ids.")


def list_videos(catalog: Catalog, containing: str, offset: int, limit: int) -> VideoPage:
    """List the videos whose ids hold this text, whatever its letter case and accents."""
    rows, text = "videos WHERE instr(casefold(video), ?)", as_blob(folded(containing))
    with catalog.connected():
        ((total,),) = catalog.rows(f"SELECT count(*) FROM {rows}", text)
        page = catalog.rows(f"SELECT video FROM {rows} ORDER BY 1 LIMIT ? OFFSET ?", text, limit, min(offset, total))
        captions = [catalog.corrected(as_text(video)) for (video,) in page]
    videos = [VideoRecord.of(caption) for caption in captions if caption]
    return VideoPage(total=total, next_offset=next_offset(total, offset, limit), videos=videos)
