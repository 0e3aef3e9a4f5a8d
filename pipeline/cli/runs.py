"""`runs` and `compare`: the runs that an output folder keeps, and whether one of them beats another."""

import json
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from videoprose.common.errors import UsageError, UserError, check_format_version
from videoprose.common.files import digest, read_json
from videoprose.models.bundle import Bundle
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.stage import MARKER, read_marker
from videoprose.pipeline.families.base import BUNDLE
from videoprose.pipeline.settings.common import NAMED
from videoprose.pipeline.settings.layers import build_config, parse_assignments

METRICS = "metrics.json"
LISTED_METRICS = ("CIDEr", "BLEU-4", "METEOR", "R@4", "SODA_c", "Factuality")
# Parts of a key that only tie the stages together, or that change nothing but the report.
_NOT_SETTINGS = ("the stage's version", "the model", "the captions", "the corrections", "report.")

Marker = dict[str, Any]


@dataclass(frozen=True)
class KeptRun:
    """A trained model, with the captions that were made with it and their scores."""

    settings: dict[str, Any]  # and digests of its data
    folder: Path  # of its last stage
    model: Path
    names: list[str]  # that people gave it

    @property
    def name(self) -> str:
        return digest(self.settings)[:8]

    def metrics(self) -> dict[str, Any] | None:
        return _read_metrics(self.folder / METRICS) if (self.folder / METRICS).exists() else None


def find_runs(out: Path) -> list[KeptRun]:
    """Return the finished runs of an output folder, the oldest first."""
    captioned, scored = _markers_of_runs(out / "05_captions"), _markers_of_runs(out / "06_evaluate")
    named = {each.name: _published(each) for each in sorted(out.glob(f"{NAMED}/*"))}
    found = []
    for folder, trained in _markers_of_runs(out / "04_train").items():
        chains = list(_chains(folder, captioned, scored)) or [(folder, [])]
        for last, markers in chains:
            inputs = {key: value for marker in (trained, *markers) for key, value in marker["inputs"].items()}
            settings = {key: value for key, value in inputs.items() if not key.startswith(_NOT_SETTINGS)}
            own = [marker["inputs"] for marker in (trained, *markers)]
            names = [name for name, published in named.items() if published[: len(own)] == own]
            found.append(KeptRun(settings, last, folder / BUNDLE, names))
    found.sort(key=lambda run: (run.folder / MARKER).stat().st_mtime_ns)
    return list({run.name: run for run in found}.values())


def print_runs(options: Namespace) -> None:
    found = find_runs(options.out)
    if not found:
        raise UserError(f"{options.out} holds no finished run. Start one with `pipeline run`, or name another --out.")
    differing = _differing(found)
    rows: list[dict[str, Any]] = [
        {
            "run": run.name,
            "names": run.names,
            "folder": str(run.folder),
            "model": str(run.model),
            "settings": {key: run.settings[key] for key in differing if key in run.settings},
            "scores": (run.metrics() or {}).get("scores"),
        }
        for run in found
    ]
    if options.json:
        print(json.dumps(rows, indent=1))
        return
    metrics = [name for name in LISTED_METRICS if any((row["scores"] or {}).get(name) is not None for row in rows)]
    labels = [" ".join(run.names) or run.name for run in found]
    width = max(map(len, labels))
    header = f"{'run':{width}}" + "".join(f"{name:>11}" for name in metrics)
    print(f"{header}  settings that differ" if differing else header)
    for label, row in zip(labels, rows, strict=True):
        scores = [(row["scores"] or {}).get(name) for name in metrics]
        cells = "".join(f"{'-':>11}" if value is None else f"{value:11.2f}" for value in scores)
        settings = [_shown(key, value) for key, value in row["settings"].items()]
        if not row["scores"]:
            settings.append("not scored")
        print(f"{label:{width}}{cells}  {', '.join(settings)}".rstrip())


def print_comparison(options: Namespace) -> None:
    from videoprose.eval import comparison
    from videoprose.eval.summary import comparison_summary

    (first, references), (second, other_references) = (_scores_of(name, options) for name in (options.a, options.b))
    found = comparison.compare(first, second)
    if first["per_video"].keys() != second["per_video"].keys():
        log.warning("A and B were scored on different videos, so CIDEr weighs their words differently.")
    elif references and other_references and references != other_references:
        log.warning("A and B were scored against different references, which may explain a difference in their scores.")
    print(json.dumps(found, indent=1) if options.json else comparison_summary(found))


def score_file(path: Path, options: Namespace, named_as_references: bool = False) -> dict[str, Any]:
    from videoprose.eval.scoring import score
    from videoprose.pipeline.inputs.predictions import pair_up

    config = build_config(parse_assignments(options.set))
    splits = [Path(each) for each in options.splits or ()]
    predictions, references, timed = pair_up(path, options.references, named_as_references, config.reading, splits)
    settings = config.evaluate
    return score(predictions, references, options.protocol, timed, settings.text_encoder, settings.meteor).to_json()


def _scores_of(name: str, options: Namespace) -> tuple[dict[str, Any], str | None]:
    """Return the scores of a run or a file, and the digest of their references where that was kept."""
    named = options.out / NAMED / name
    path = named if name and named.is_dir() else Path(name)
    if path.is_file() and path.name != METRICS:
        if not options.references:
            raise UsageError(f"{path} is read as a file of predictions, so it needs --references FILE.")
        return score_file(path, options, named_as_references=True), None
    if not path.exists():
        runs = [run for run in find_runs(options.out) if name and run.name.startswith(name)]
        if len(runs) != 1:
            raise UsageError(
                f"{name} is neither a file nor the name of a single run in {options.out}. `pipeline runs` lists the "
                "runs."
            )
        path = runs[0].folder
    for file in (path, path / METRICS, path / "06_evaluate" / METRICS):
        if file.is_file():
            return _read_metrics(file), (read_marker(file.parent) or {}).get("inputs", {}).get("the references")
    raise UserError(f"{name} has no scores. Finish it with `pipeline run`, or name its predictions and --references.")


def _read_metrics(path: Path) -> dict[str, Any]:
    from videoprose.eval.scoring import FORMAT_VERSION

    metrics = read_json(path)
    check_format_version(metrics.get("format_version") if isinstance(metrics, dict) else None, FORMAT_VERSION, path)
    return dict(metrics)


def _published(results: Path) -> list[Marker | None]:
    return [(read_marker(results / stage) or {}).get("inputs") for stage in ("04_train", "05_captions", "06_evaluate")]


def _markers_of_runs(stage: Path) -> dict[Path, Marker]:
    markers = {folder: read_marker(folder) for folder in sorted(stage.glob("runs/*"))}
    return {folder: marker for folder, marker in markers.items() if marker}


def _chains(
    trained: Path, captioned: Mapping[Path, Marker], scored: Mapping[Path, Marker]
) -> Iterator[tuple[Path, list[Marker]]]:
    """Yield each scoring of a trained model: its folder, and the markers of its captions and its scores.

    The weights are compared too, because two models can write the same captions.
    """
    weights = None
    with suppress(UserError):
        weights = Bundle.read(trained / BUNDLE).weights_checksum
    for folder, scores in scored.items():
        for captions in captioned.values() if scores["inputs"]["the model"] == trained.name else ():
            is_its_own = weights is None or captions["inputs"].get("the model") in (weights, None)
            if is_its_own and captions["outputs"]["captions.json"] == scores["inputs"]["the captions"]:
                yield folder, [captions, scores]


def _differing(found: Sequence[KeptRun]) -> list[str]:
    """Return the settings that differ between runs. One that only some families have is compared within those."""

    def differs(key: str) -> bool:
        families = {run.settings.get("model") for run in found if key in run.settings}
        return len({digest(run.settings.get(key)) for run in found if run.settings.get("model") in families}) > 1

    return list(filter(differs, dict.fromkeys(key for run in found for key in run.settings)))


def _shown(key: str, value: object) -> str:
    return f"{key} {str(value)[:6]}" if " " in key else f"{key}={value}"
