"""A worker that decodes for itself, past the frame store."""

from typing import Any

from videoprose.common.errors import VideoError
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.pipeline.engine.executors.job import ItemWorker, Resources
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.inputs.video import Video


class DecodingWorker(ItemWorker):
    """Each of its items has a `video`."""

    def __init__(self, deadline: float, _: Resources) -> None:
        self._decoder = DecoderProcess(deadline)

    def failure(self, item: Any, error: VideoError) -> Record:
        video: Video = item.video
        return video.failure(error)

    def close(self) -> None:
        self._decoder.close()
