"""The flags and help of `doctor`, `init` and `demo`."""

from argparse import ArgumentParser
from pathlib import Path

from videoprose.pipeline.cli.command import Command
from videoprose.pipeline.cli.options import MODEL_HELP, add_endpoint_flag, add_preset_flag, add_set_flag


def _add_doctor_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help=f"{MODEL_HELP} (default: the largest that suits this machine)")
    add_endpoint_flag(parser)
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings")
    add_set_flag(parser, "device=cpu")


def _add_demo_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path("demo"), metavar="DIR", help="where to write it (default: demo)"
    )


DOCTOR = Command(
    "doctor",
    "check this machine, and measure how fast it captions",
    "List this machine's hardware and optional packages, caption a generated clip, and measure the speed. "
    "`pipeline caption --dry-run` then estimates from that speed.",
    _add_doctor_flags,
    {"Check the default model": "pipeline doctor", "Check a larger one": "pipeline doctor --model medium"},
)
INIT = Command(
    "init",
    "write a pipeline.yaml that lists every setting",
    "Write pipeline.yaml in the current folder, with every setting, its default and its meaning.",
    add_preset_flag,
    {"Start from the defaults": "pipeline init", "Start from a benchmark's settings": "pipeline init --preset msvd"},
)
DEMO = Command(
    "demo",
    "generate a small dataset to try training on",
    "Generate short videos of moving shapes, with captions and settings for a small model.",
    _add_demo_flags,
    {"Generate it": "pipeline demo", "Then train on it": "pipeline run --config demo/pipeline.yaml"},
    arguments="[DIR]",
)
