"""FFmpeg's filters, applied to decoded frames: deinterlacing, turning and cropping."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import groupby

import av
import av.filter

from videoprose.common.box import CropBox
from videoprose.extract.video import VideoInfo

Filter = tuple[str, str | None]  # a name, and its options
TimedFrame = tuple[float, av.VideoFrame]  # seconds from the video's first frame

# One progressive frame for each frame that is flagged as interlaced. The others pass through.
DEINTERLACE: Filter = ("bwdif", "mode=send_frame:deint=interlaced")
QUARTER_TURNS: dict[int, list[Filter]] = {
    0: [],
    1: [("transpose", "cclock")],
    2: [("hflip", None), ("vflip", None)],
    3: [("transpose", "clock")],
}


class FilterChain:
    """Filters in a row, for frames of the same size and pixel format as `template`."""

    def __init__(self, template: av.VideoFrame, filters: Sequence[Filter]) -> None:
        self._graph = av.filter.Graph()
        self._graph.threads = 1
        source = self._graph.add(
            "buffer",
            video_size=f"{template.width}x{template.height}",
            pix_fmt=template.format.name,
            time_base=str(template.time_base or Fraction(1, 25)),
            colorspace=str(int(template.colorspace)),
            range=str(int(template.color_range)),
        )
        nodes = [self._graph.add(name, options) for name, options in filters]
        self._graph.link_nodes(source, *nodes, self._graph.add("buffersink")).configure()

    def push(self, frame: av.VideoFrame | None) -> list[av.VideoFrame]:
        """Feed in a frame, or None at the end, and return the frames that are ready."""
        self._graph.vpush(frame)
        ready = []
        while True:
            try:
                ready.append(self._graph.vpull())
            except (av.BlockingIOError, av.EOFError):
                return ready


def frame_format(frame: av.VideoFrame) -> tuple[int, int, str]:
    """Return what a `FilterChain` is built for. It can change in the middle of a video."""
    return frame.width, frame.height, frame.format.name


def deinterlace(frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
    """Yield the same frames at the same times, with the interlaced ones made progressive."""
    for _, same_format in groupby(frames, lambda timed: frame_format(timed[1])):
        chain = None
        waiting: deque[float] = deque()  # the filter holds a frame back until it has seen the next
        for number, (time, frame) in enumerate(same_format):
            if chain is None and not frame.interlaced_frame:
                yield time, frame
                continue
            chain = chain or FilterChain(frame, [DEINTERLACE])
            waiting.append(time)
            frame.pts = number  # the filter needs a time on every frame, and raw streams have none
            for progressive in chain.push(frame):
                yield waiting.popleft(), progressive
        if chain is not None:
            yield from zip(waiting, chain.push(None), strict=False)


class Cropper:
    """Sets frames upright, and crops them to a box. The box is in the pixels of `info`'s width and height."""

    def __init__(self, info: VideoInfo, box: CropBox) -> None:
        self._filters: list[Filter] = [("hflip", None)] if info.mirrored else []
        self._filters += QUARTER_TURNS[info.turns]
        if box != CropBox(0, 0, info.width, info.height):
            # As shares of the frame, since its stored pixels need not be square.
            width, left = (f"round(iw*{pixels}/{info.width})" for pixels in (box.width, box.left))
            height, top = (f"round(ih*{pixels}/{info.height})" for pixels in (box.height, box.top))
            self._filters.append(("crop", f"{width}:{height}:{left}:{top}"))
        self._chains: dict[tuple[int, int, str], FilterChain] = {}

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        if not self._filters:
            return frame
        key = frame_format(frame)
        if key not in self._chains:
            self._chains[key] = FilterChain(frame, self._filters)
        (cropped,) = self._chains[key].push(frame)
        return cropped
