"""What a detector finds in a frame, and the counts that follow from several frames."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

LOWEST_SCORE = 0.3  # of a detection that is stored
SURE_SCORE = 0.9  # of one that shows that an object is there
DOUBTFUL_SCORE = 0.5  # of one that may be real
SAME_OBJECT_IOU = 0.7  # DETR may call one thing both a car and a truck

PEOPLE, VEHICLES, ANIMALS = "people", "vehicles", "animals"
# COCO's labels, with the spellings of Pascal VOC that some detectors have.
GROUPS = {
    PEOPLE: ("person",),
    VEHICLES: ("car", "truck", "bus", "motorcycle", "motorbike", "bicycle", "train", "boat", "airplane", "aeroplane"),
    ANIMALS: ("dog", "cat", "bird", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"),
}
GROUP_OF_LABEL = {label: group for group, labels in GROUPS.items() for label in labels}


class Box(NamedTuple):
    """In shares of the picture, from its top left corner."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def area(self) -> float:
        return max(0, self.right - self.left) * max(0, self.bottom - self.top)

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def distance(self, other: "Box") -> float:
        return math.dist(self.centre, other.centre)

    def iou(self, other: "Box") -> float:
        """Return the area of the intersection over that of the union."""
        shared = Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:])).area
        return shared / (self.area + other.area - shared) if shared else 0


class Detection(NamedTuple):
    label: str
    score: float
    box: Box


Frames = Sequence[Sequence[Detection]]  # the detections of each frame of a segment


def distinct(detections: Sequence[Detection], labels: Collection[str], lowest_score: float) -> list[Detection]:
    """Return the detections with these labels, the surest first, after non-maximum suppression."""
    kept: list[Detection] = []
    for detection in sorted(detections, key=lambda each: -each.score):
        is_wanted = detection.label in labels and detection.score >= lowest_score
        if is_wanted and all(detection.box.iou(other.box) < SAME_OBJECT_IOU for other in kept):
            kept.append(detection)
    return kept


def count(frames: Frames, labels: Collection[str], lowest_score: float = SURE_SCORE) -> int:
    """Return the most objects with these labels that are seen at once."""
    return max(len(distinct(frame, labels, lowest_score)) for frame in frames)


def highest_score(frames: Frames, labels: Collection[str]) -> float:
    return max((each.score for frame in frames for each in frame if each.label in labels), default=0)
