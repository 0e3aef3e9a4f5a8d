"""What is needed to open the bundles and checkpoints of earlier formats. Importing this loads no torch."""

from pathlib import Path
from typing import Any

FORMAT_VERSION = 3  # of bundles
# Settings that format 1 lacks, at the values that give its mathematics.
AS_IN_FORMAT_1 = {"sfg": {"selector": "projections"}, "sgn": {"phrase_attention": "projections"}}
# Tensors that later formats added or lengthened. Zeros in what an earlier one lacks change none of its captions.
ZERO_PADDED = ("ngrams", "roles", "decoder.plan.count_weights")
# What every pretrained model had before their defaults came to depend on the model. A bundle or a folder keeps these.
EARLIER_PRETRAINED_DEFAULTS = {"frames_per_event": 4, "visual_tokens": None, "samples": None}
# How SGN was trained before version 0.4.0. The folder of such a run keeps these, so that it isn't trained again.
EARLIER_SGN_DEFAULTS = {"sgn.feature_dropout": 0.3, "sgn.feature_noise": 0.0, "train.temporal_dropout": 0.3}


def as_in_format(version: int | None, model: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings under which today's code computes what a model of that format computed."""
    return settings | AS_IN_FORMAT_1.get(model, {}) if version == 1 else settings


def model_format(checkpoint: Path) -> int:
    """Return the bundle format of the release that began a run. The run keeps that format's model to the end."""
    from videoprose.models.tensor_files import DamagedFileError, load_tensors

    try:
        return int(load_tensors(checkpoint)[1].get("model_format", 1))
    except DamagedFileError:  # or missing: either way, training starts afresh
        return FORMAT_VERSION


def with_durations(training: dict[str, Any], settings: dict[str, Any], recipes: list[dict[str, Any]]) -> dict[str, Any]:
    """Add the durations of the training videos to a bundle of format 1, as a guess from how many frames it reads."""
    if "longest_seconds" in training or not (recipes and settings.get("max_frames")):
        return training
    seconds_read = settings["max_frames"] / (recipes[0].get("rate") or 1)
    return training | {"usual_seconds": min(seconds_read, 60), "longest_seconds": max(0.625 * seconds_read, 60)}
