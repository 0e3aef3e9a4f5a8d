"""Whether imported features are of the kind that a trained SFG or SGN reads."""

import re
import statistics
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import torch

from videoprose.common.errors import UsageError
from videoprose.extract.imported import side_by_side
from videoprose.models.bundle import Bundle
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.video import Video

MOST_SAMPLED = 50
MOST_SPREAD = 4  # times that of the training videos. Unfamiliar videos come to less than 2


def check_streams(folder: Path, reader: FeatureReader, videos: Sequence[Video]) -> None:
    bundle = Bundle.read(folder)
    names = bundle.training.get("imported_streams") or [recipe["backbone"] for recipe in bundle.recipes]
    sample = list(islice(reader.readable(videos), MOST_SAMPLED))
    widths = list(statistics.mode(tuple(rows.shape[1] for rows in each.values()) for each in sample))

    def misfit(why: str) -> UsageError:
        return UsageError(
            f"The model was trained on {_described(names, bundle.stream_widths)}, and {why}. "
            "Give features that were made in the same way, with a --features for each stream, in that order."
        )

    if widths != bundle.stream_widths:
        raise misfit(f"these are {_described(reader.file_names, widths)}")
    if in_another_order(reader.file_names, names):
        raise misfit(f"by their names, {' and '.join(reader.file_names)} are in another order")
    normalise = bundle.load_model(folder, torch.device("cpu")).normalise
    joined = (side_by_side(list(each.values())) for each in sample)
    whole = (rows for rows in joined if rows.shape[1] == sum(widths))
    squares = torch.stack([normalise(torch.from_numpy(rows)).square().mean(0) for rows in whole])
    for name, stream in zip(reader.file_names, squares.split(widths, 1), strict=True):
        spread = stream.mean().sqrt()
        if not 1 / MOST_SPREAD < spread < MOST_SPREAD:
            raise misfit(f"the values in {name} are {spread:.2g} times as far from the mean as they were in training")


def in_another_order(given: Sequence[str], trained: Sequence[str]) -> bool:
    """Tell whether the files' names pair off with those of training in another order, as new_flow.h5 with flow.h5."""
    if sorted(given) == sorted(trained):  # shared words can't tell i3d.h5 from i3d_flow.h5
        return list(given) != list(trained)
    places = []
    for name in given:
        shared = [len(_words(name) & _words(other)) for other in trained]
        best = [place for place, count in enumerate(shared) if count == max(shared)]
        if len(best) != 1:
            return False
        places += best
    return places != sorted(places) and len(set(places)) == len(places)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.lower()))


def _described(names: Sequence[str], widths: Sequence[int]) -> str:
    """Describe feature streams for a message. An older bundle may have no names for them."""
    named = names or ["a stream"] * len(widths)
    return " and ".join(f"{name} ({width} wide)" for name, width in zip(named, widths, strict=True))
