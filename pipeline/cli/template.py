"""The commented pipeline.yaml of `pipeline init`, written from the settings themselves so that it can't go stale."""

import json
import textwrap

from videoprose.common.settings import flatten
from videoprose.pipeline.presets.reading import files_of, read_preset
from videoprose.pipeline.settings.layers import build_config
from videoprose.pipeline.settings.tree import FIELDS, MODEL_NAMES

INTRODUCTION = """\
# Settings for `pipeline run`, and for `pipeline caption --config pipeline.yaml`.
# Each commented line shows a default: uncomment it to change it. Paths are relative to this file."""


def config_template(preset: str | None = None) -> str:
    lines, chosen = [INTRODUCTION], {}
    if preset is not None:
        chosen, texts = read_preset(preset), (file.read_text(encoding="utf-8") for file in files_of(preset))
        lines += ["#", *(line for text in texts for line in text.splitlines() if line.startswith("#"))]
    config = build_config(chosen)
    other_models = set(MODEL_NAMES) - {config.model} if preset else set()
    open_groups: list[str] = []
    for key, value in flatten(config.model_dump(mode="json")).items():
        *groups, name = key.split(".")
        if other_models.intersection(groups):
            continue
        if groups != open_groups:
            lines += ["", f"{'  ' * (len(groups) - 1)}{groups[-1]}:"]
            open_groups = groups
        indent = "  " * len(groups)
        lines += textwrap.wrap(
            FIELDS[key].description or "", 118, initial_indent=f"{indent}## ", subsequent_indent=f"{indent}## "
        )
        lines.append(f"{indent}{'' if key in chosen else '# '}{name}: {_scalar(value)}")
    return "\n".join(lines) + "\n"


def _scalar(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
