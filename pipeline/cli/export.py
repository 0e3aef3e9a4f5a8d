"""`pipeline export`. Its flags are declared here too, so this file imports nothing heavy until the command runs."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from videoprose.common.errors import UsageError
from videoprose.pipeline.cli.command import Command
from videoprose.pipeline.cli.options import add_folder_flags, add_where_flag, folder_config

if TYPE_CHECKING:
    from videoprose.pipeline.dataset.export import ExportOptions

KEPT_ON_REQUEST = ("black", "frozen", "duplicates", "small", "cut-off")
TRAINER_NAMES = ("musubi", "ltx", "diffusion-pipe", "finetrainers")
FOR_CAPTIONS: tuple[str, ...] = ("for", "format", "where", "split", "keep", "videos", "trigger")
FOR_CAPTIONS += ("keep_bars", "size", "buckets", "fps", "frames")


def add_flags(parser: ArgumentParser) -> None:
    _add_output_flags(parser)
    _add_selection_flags(parser)
    _add_shape_flags(parser)
    add_folder_flags(parser)


def _add_output_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("input and output")
    group.add_argument(
        "source",
        nargs="?",
        type=Path,
        default=Path("artifacts/04_train/model"),
        metavar="FOLDER",
        help="a folder of captions, or a fine-tuned model (default: artifacts/04_train/model)",
    )
    group.add_argument(
        "--out", type=Path, default=Path("exported"), metavar="DIR", help="the output folder (default: exported)"
    )
    group.add_argument(
        "--for",
        type=str.lower,
        choices=TRAINER_NAMES,
        help="set the frame counts, frame rate and sizes for this trainer, and write its config file; all but ltx are "
        "set up for the video model Wan 2.1",
    )
    group.add_argument(
        "--format",
        type=str.lower,
        choices=("files", "parquet", "webdataset"),
        help="an .mp4 and a .txt file for each clip (the default), or Parquet or WebDataset shards",
    )
    group.add_argument("--trigger", metavar="WORD", help="put this trigger word before every caption")


def _add_selection_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("which clips to export")
    add_where_flag(group)
    group.add_argument(
        "--split", type=str.lower, choices=("train", "val", "test"), help="export only this split (default: all)"
    )
    group.add_argument(
        "--keep",
        action="append",
        default=[],
        type=str.lower,
        choices=(*KEPT_ON_REQUEST, "all"),
        metavar="KIND",
        help="keep clips that are left out by default: black, frozen, duplicates, small (would need upscaling), "
        "cut-off (the caption reached the token limit), or all; repeatable",
    )


def _add_shape_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("size and length of the clips")
    group.add_argument("--size", help="the shorter side in pixels, such as 480; or a size to crop to, such as 832x480")
    group.add_argument(
        "--buckets",
        type=int,
        metavar="N",
        help="group clips into aspect ratio buckets whose sides are multiples of N, such as 16 or 32",
    )
    group.add_argument("--fps", metavar="N", help="the frame rate (default: each video's own)")
    group.add_argument(
        "--frames", metavar="COUNT", help="frames per clip: a number (81), a list (33,49,81) or a rule (4n+1)"
    )
    group.add_argument("--keep-bars", action="store_true", help="don't crop black bars")


COMMAND = Command(
    "export",
    "cut captioned videos into a training set, or export a model",
    "Given a folder of captions, cut the videos into captioned clips for training a video model. Given a fine-tuned "
    "vision-language model, merge its adapters into the weights so that other programs can load it.",
    add_flags,
    {
        "Write an .mp4 and a .txt file for each clip": "pipeline export captions --out dataset",
        "Prepare the clips for a trainer": "pipeline export captions --out dataset --for musubi",
        "Export a fine-tuned model": "pipeline export artifacts/04_train/model --out my_model",
    },
    arguments="[FOLDER]",
)


def export(options: Namespace) -> int:
    from videoprose.models.bundle import DESCRIPTION
    from videoprose.pipeline.search.library import holds_captions

    if (options.source / DESCRIPTION).is_file():
        return _export_model(options)
    if holds_captions(options.source):
        return _export_captions(options)
    raise UsageError(
        f"{options.source} is neither a folder of captions nor a trained model. `export` takes the --out folder of "
        "`pipeline caption`, or the model that `pipeline run --model vlm` leaves in artifacts/04_train/model."
    )


def _export_model(options: Namespace) -> int:
    from videoprose.pipeline.backends.local import LocalBackend
    from videoprose.pipeline.families import load_family
    from videoprose.pipeline.settings.layers import parse_assignments
    from videoprose.pipeline.settings.model_choice import TrainedModel, for_bundle

    bundle, out = options.source, options.out
    idle = [f"--{name.replace('_', '-')}" for name in FOR_CAPTIONS if getattr(options, name)]
    if idle:
        raise UsageError(
            f"{bundle} is a model, and {', '.join(idle)} is for a folder of captions. Remove that from the command."
        )
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} already exists. Name a new folder with --out.")
    choice = for_bundle(TrainedModel.read(bundle), parse_assignments(options.set))
    choice.check()
    backend = load_family(choice.config, bundle).backend
    if not isinstance(backend, LocalBackend):
        raise UsageError(
            f"{bundle} holds {choice.config.model}, which no other program runs. To use it elsewhere with videoprose, "
            "copy its folder."
        )
    from videoprose.pipeline.families.fine_tuning import export_merged

    print(export_merged(backend, out))
    return 0


def _export_captions(options: Namespace) -> int:
    from videoprose.pipeline.dataset.export import export
    from videoprose.pipeline.engine.console import log
    from videoprose.pipeline.search.index import SearchIndex

    config, export_options = folder_config(options), _export_options(options)
    with redirect_stdout(sys.stderr):  # where Ray prints its messages
        library = SearchIndex(options.source, None, options.videos, config.video_cache).library
        exported = export(library, options.out, export_options, config)
    print(f"{options.out} has {exported.summary}", flush=True)
    for note in exported.notes:
        log.info("%s", note)
    if exported.trouble:
        log.warning("%s", exported.trouble)
    return 3 if exported.trouble else 0


def _export_options(options: Namespace) -> "ExportOptions":
    """Read the flags. Each that is given takes the place of what --for sets."""
    from videoprose.pipeline.dataset.export import FILES, ExportOptions
    from videoprose.pipeline.dataset.shapes import FrameRule, Shape, parse_rate, parse_size
    from videoprose.pipeline.dataset.trainers import TRAINERS

    trainer = TRAINERS.get(getattr(options, "for"))
    keeps = KEPT_ON_REQUEST if "all" in options.keep else options.keep
    shape = Shape(
        size=None if options.size is None else parse_size(options.size),
        rate=None if options.fps is None else parse_rate(options.fps),
        frames=None if options.frames is None else FrameRule.parse(options.frames),
        bucket_multiple=options.buckets,
        keeps_bars=options.keep_bars,
        upscales="small" in keeps,
    )
    shape = trainer.complete(shape) if trainer else shape
    trigger = options.trigger or ""
    return ExportOptions(options.format or FILES, options.where, keeps, shape, trigger, trainer, options.split)
