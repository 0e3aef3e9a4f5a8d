"""A training run's record: a line for each epoch in log.jsonl, and curves for TensorBoard."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from torch.utils.tensorboard import SummaryWriter

from videoprose.common.files import write_json_lines
from videoprose.pipeline.engine.console import log, progress
from videoprose.pipeline.families.base import CURVES, LOG

History = Sequence[Mapping[str, Any]]  # a record for each epoch so far


class TrainingLog:
    def __init__(self, folder: Path, history: History, steps: int, total: int) -> None:
        """`history` and `steps` are what the checkpoint holds."""
        self._file, self._steps = folder / LOG, steps
        write_json_lines(self._file, history)  # a kill may have come between the last checkpoint and its log
        # Steps that a kill undid are taken again, and TensorBoard forgets their first values.
        self._curves = SummaryWriter(str(folder / CURVES), purge_step=steps + 1, flush_secs=10)
        self._bar = progress("train", total, steps, "step")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
        self._curves.close()

    def step(self, measures: Mapping[str, float]) -> None:
        self._steps += 1
        self._bar.update()
        self._draw("step", measures)

    def epoch(self, history: History) -> None:
        last = history[-1]
        write_json_lines(self._file, history)
        self._draw("epoch", {name: value for name, value in last.items() if name != "epoch" and value is not None})
        self._curves.flush()
        log.info("epoch %d: loss %.3f%s", last["epoch"], last["loss"], with_score(last))

    def _draw(self, group: str, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._curves.add_scalar(f"{group}/{name}", value, self._steps)


def with_score(record: Mapping[str, Any]) -> str:
    return "" if record["validation_cider"] is None else f", validation CIDEr {record['validation_cider']:.1f}"
