"""A rectangle of pixels inside a frame."""

import re
from typing import NamedTuple, Self


class CropBox(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read what `geometry` wrote."""
        width, height, left, top = map(int, re.split("[x+]", text))
        return cls(left, top, width, height)

    @property
    def geometry(self) -> str:
        """The box as WIDTHxHEIGHT+LEFT+TOP, as ImageMagick writes it."""
        return f"{self.width}x{self.height}+{self.left}+{self.top}"

    @property
    def slices(self) -> tuple[slice, slice]:
        """The rows and the columns, for indexing an image."""
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)
