"""The flags and help of the commands that train and evaluate models."""

from argparse import ArgumentParser
from pathlib import Path

from videoprose.pipeline.cli.command import Command
from videoprose.pipeline.cli.options import (
    FlagGroup,
    add_endpoint_flag,
    add_execution_flags,
    add_preset_flag,
    add_set_flag,
    add_settings_flags,
    add_speech_flag,
)
from videoprose.pipeline.presets import TABLES
from videoprose.pipeline.stages import STAGE_NAMES


def _add_run_flags(parser: ArgumentParser) -> None:
    _add_project_flags(parser, has_name=True)
    group = parser.add_argument_group(f"stages ({', '.join(STAGE_NAMES)})")
    group.add_argument("--from", dest="first", choices=STAGE_NAMES, metavar="STAGE", help="start at this stage")
    group.add_argument("--to", dest="last", choices=STAGE_NAMES, metavar="STAGE", help="stop after this stage")
    group.add_argument("--only", choices=STAGE_NAMES, metavar="STAGE", help="run only this stage")
    group.add_argument("--force", action="store_true", help="redo the chosen stages, even if they are up to date")
    group.add_argument(
        "--dry-run",
        action="store_true",
        help="check that videos and captions match and estimate the time, without running any stage",
    )
    add_execution_flags(parser)


def _add_status_flags(parser: ArgumentParser) -> None:
    _add_project_flags(parser, has_name=True)


def _add_ablate_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("experiments")
    tables = " or ".join(TABLES)
    group.add_argument("table", metavar="TABLE", help=f"a YAML file of settings to try, or a paper's table: {tables}")
    group.add_argument("--seeds", type=int, default=3, metavar="N", help="train each row with N seeds (default: 3)")
    group.add_argument("--row", action="append", default=[], metavar="NAME", help="run only this row; repeatable")
    _add_project_flags(parser, has_name=False)
    add_execution_flags(parser)


def _add_evaluate_flags(parser: ArgumentParser) -> None:
    parser.add_argument("predictions", type=Path, metavar="PREDICTIONS", help="the file of captions to score")
    parser.add_argument("--json", action="store_true", help="print JSON, which includes each video's scores")
    _add_scoring_flags(parser, "scoring", required=True)


def _add_runs_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("artifacts"),
        metavar="DIR",
        help="the output folder of `pipeline run` (default: artifacts)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def _add_compare_flags(parser: ArgumentParser) -> None:
    kinds = "a name from `pipeline runs`, a run's output folder, or a file of predictions"
    parser.add_argument("a", metavar="A", help=f"the baseline: {kinds}")
    parser.add_argument("b", metavar="B", help="what to compare with it, in any of the same forms")
    _add_runs_flags(parser)
    _add_scoring_flags(parser, "scoring, for files of predictions", required=False)


def _add_project_flags(parser: ArgumentParser, has_name: bool) -> None:
    data = parser.add_argument_group("input and output")
    data.add_argument("--videos", metavar="DIR", help="a folder of videos, or s3://bucket/prefix (default: raw_videos)")
    data.add_argument(
        "--features",
        dest="imported_features",
        action="append",
        metavar="PATH",
        help="precomputed features to use instead of videos: an .h5 file, a folder of .npy files, or a path with {id} "
        "in it; repeat it for each feature stream",
    )
    data.add_argument(
        "--annotations",
        action="append",
        metavar="FILE",
        help="the reference captions: a table, a benchmark's own file, or a folder of subtitles; repeatable "
        "(default: captions.csv)",
    )
    _add_splits_flag(data)
    data.add_argument("--out", metavar="DIR", help="the output folder (default: artifacts)")
    if has_name:
        data.add_argument("--name", help="the run's name; its model, captions and scores go in named/NAME under --out")

    model = parser.add_argument_group("model")
    model.add_argument(
        "--model",
        metavar="NAME",
        help="sfg (the default) writes paragraphs and sgn one sentence, both trained from scratch; vlm, or the size or "
        "name of a pretrained vision-language model, fine-tunes that model",
    )
    add_preset_flag(model)
    add_endpoint_flag(model)
    add_speech_flag(model)
    add_settings_flags(parser, "a YAML file of settings (default: pipeline.yaml, if it exists)")


def _add_scoring_flags(parser: ArgumentParser, title: str, required: bool) -> None:
    group = parser.add_argument_group(title)
    group.add_argument(
        "--references",
        type=Path,
        action="append",
        required=required,
        metavar="FILE",
        help="the reference captions to score against; repeatable",
    )
    _add_splits_flag(group)
    group.add_argument(
        "--protocol",
        type=str.lower,
        choices=("coco", "paragraph"),
        default="paragraph",
        help="score as for ActivityNet and YouCook2 paragraphs (the default), or as for MSVD and MSR-VTT (coco)",
    )
    add_set_flag(group, "encoding, columns.*, evaluate.meteor or evaluate.text_encoder")


def _add_splits_flag(group: FlagGroup) -> None:
    group.add_argument(
        "--splits",
        action="append",
        metavar="FILE",
        help="a table of video and split, or a list of video ids with train, val or test in its file name; repeatable",
    )


RUN = Command(
    "run",
    "train a model on your videos and captions, and score it",
    "Extract features, train a captioning model, caption the test split and score it. Stages that are up to date are "
    "skipped, so run it again to resume or after changing a setting.",
    _add_run_flags,
    {
        "Train on raw_videos/ and captions.csv": "pipeline run --from raw_videos",
        "Check the inputs first": "pipeline run --videos my_videos/ --annotations my_captions.csv --dry-run",
        "Fine-tune the pretrained vision-language model": "pipeline run --model vlm",
        "Try a setting, and keep the result under a name": "pipeline run --set train.epochs=20 --name longer",
    },
)
STATUS = Command(
    "status",
    "show which stages are done, partial or out of date, and why",
    "Show the state of each stage in the output folder of `pipeline run` or `pipeline caption`. Give it the flags that "
    "you would give `pipeline run` to see which stages they would redo.",
    _add_status_flags,
    {
        "Check a training run": "pipeline status",
        "Check a folder of captions": "pipeline status --out captions",
        "See what a new setting would redo": "pipeline status --set train.epochs=20",
    },
)
EVALUATE = Command(
    "evaluate",
    "score a file of predicted captions against references",
    "Score captions from any model with BLEU, METEOR, ROUGE-L, CIDEr and other metrics, with 95% confidence intervals.",
    _add_evaluate_flags,
    {
        "Score paragraphs": "pipeline evaluate predictions.json --references captions.csv",
        "Score single sentences": "pipeline evaluate predictions.json --references captions.csv --protocol coco",
    },
    arguments="PREDICTIONS --references FILE",
)
RUNS = Command(
    "runs",
    "list your training runs, with their scores",
    "List the finished runs in an output folder, with their scores and the settings that differ between them.",
    _add_runs_flags,
    {"List the runs in artifacts/": "pipeline runs"},
)
COMPARE = Command(
    "compare",
    "compare the scores of two runs or two files of predictions",
    "Show each metric's difference, B minus A, with a 95% confidence interval that is paired by video, and the videos "
    "whose scores changed most.",
    _add_compare_flags,
    {
        "Compare two named runs": "pipeline compare baseline longer",
        "Compare two files of predictions": "pipeline compare old.json new.json --references captions.csv",
    },
    arguments="A B",
)
ABLATE = Command(
    "ablate",
    "train and score several settings, each with several seeds",
    "Run an ablation study: train and score each row of a table of settings with several seeds, and write the results "
    "as Markdown, CSV and LaTeX.",
    _add_ablate_flags,
    {
        "Run the SGN paper's ablations on your data": "pipeline ablate sgn",
        "Run your own table, with five seeds": "pipeline ablate my_table.yaml --seeds 5",
    },
    arguments="TABLE",
)
