"""A preset's settings. Its paths are relative to where the command runs."""

from pathlib import Path

from videoprose.pipeline.presets import AS_PRINTED, FOLDER
from videoprose.pipeline.settings.layers import Layer, read_config_file


def files_of(preset: str) -> list[Path]:
    benchmark = FOLDER / f"{preset.removesuffix(AS_PRINTED)}.yaml"
    paper = FOLDER / "papers" / f"{read_config_file(benchmark)['model']}.yaml"
    return [benchmark, paper] if preset.endswith(AS_PRINTED) else [benchmark]


def read_preset(preset: str) -> Layer:
    return {key: value for file in files_of(preset) for key, value in read_config_file(file, base=Path()).items()}
