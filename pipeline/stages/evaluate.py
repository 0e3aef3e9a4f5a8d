"""Stage 6: the captions' scores, as JSON and as a page."""

import shutil
from typing import Any

from videoprose.common.files import content_digest, digest, read_json, write_json, write_text
from videoprose.pipeline.datasets.predictions import read_predictions
from videoprose.pipeline.executors import Executor
from videoprose.pipeline.settings import Config
from videoprose.pipeline.stages.captions import Captions
from videoprose.pipeline.stages.stage import KeyedStage
from videoprose.pipeline.steps.step import Policy


class Evaluate(KeyedStage):
    name, number = "evaluate", 6

    def __init__(self, config: Config, captions: Captions) -> None:
        super().__init__(config, captions)
        self._captions = captions

    def inputs(self) -> dict[str, Any]:
        return {
            "the captions": content_digest(self._captions.home / "captions.json"),
            "the references": digest(self._references()),
            "evaluate": self.config.evaluate.model_dump(),
        }

    def outputs(self) -> list[str]:
        return ["metrics.json", "report.html"]

    def intact(self) -> bool:
        """Scores that lacked a working Java are tried again whenever there is one to try."""
        return not (shutil.which("java") and any("needs Java" in why for why in self.metrics()["unavailable"].values()))

    def metrics(self) -> dict[str, Any]:
        return dict(read_json(self.home / "metrics.json"))

    def work(self, executor: Executor, policy: Policy) -> str:
        from videoprose.eval.report import render_report
        from videoprose.eval.scoring import score

        predictions, references = read_predictions(self._captions.home / "captions.json"), self._references()
        metrics = score(predictions, references, self.config.evaluate.protocol).to_json()
        write_json(self.home / "metrics.json", metrics)
        write_text(self.home / "report.html", render_report(metrics, predictions, references))
        cider = metrics["scores"]["CIDEr"]
        return f"{metrics['protocol']} protocol" + ("" if cider is None else f", CIDEr {cider:.1f}")

    def _references(self) -> dict[str, tuple[str, ...]]:
        return {video.id: video.captions for video in self._captions.videos}
