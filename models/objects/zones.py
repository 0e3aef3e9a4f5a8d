"""Named areas of a still camera's picture, and the time that tracks spend in them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from videoprose.common.files import digest
from videoprose.common.spans import Span
from videoprose.models.objects.detections import Box
from videoprose.models.objects.tracking import Position

Point = tuple[float, float]

INSIDE_EDGE = 0.999  # so that someone whom the picture's lower edge cuts off is in a zone that reaches that edge


class Zone(NamedTuple):
    name: str
    corners: Sequence[Point]  # of a polygon: in shares of the picture, or in pixels if any is over 1

    @property
    def is_in_pixels(self) -> bool:
        return max(max(corner) for corner in self.corners) > 1

    def in_shares(self, width: int, height: int) -> "Zone":
        if not self.is_in_pixels:
            return self
        return self._replace(corners=[(x / width, y / height) for x, y in self.corners])

    def holds(self, box: Box) -> bool:
        """Say whether an object stands in the zone, by the middle of its box's lower edge."""
        x, y = box.centre[0], min(box.bottom, INSIDE_EDGE)
        crossings = 0  # of a ray from there to the right
        for (x1, y1), (x2, y2) in zip(self.corners, [*self.corners[1:], self.corners[0]], strict=True):
            if (y1 > y) != (y2 > y) and x < x1 + (y - y1) * (x2 - x1) / (y2 - y1):
                crossings += 1
        return crossings % 2 == 1

    def occupied_seconds(self, positions: Iterable[Position], within: Span) -> float:
        """Return for how long, within a span, at least one of these positions is in the zone."""
        seconds, counted_to = 0.0, within[0]
        for start, end in sorted((each.start, each.end) for each in positions if self.holds(each.detection.box)):
            end = min(end, within[1])
            seconds += max(0, end - max(start, counted_to))
            counted_to = max(counted_to, end)
        return round(seconds, 1)


def zones_digest(zones: Iterable[Zone]) -> str:
    """Return a digest of these zones in any order, or "" if there are none."""
    shapes = sorted((zone.name, [(float(x), float(y)) for x, y in zone.corners]) for zone in zones)
    return digest(shapes) if shapes else ""
