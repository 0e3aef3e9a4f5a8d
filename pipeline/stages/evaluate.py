"""Stage 6: the captions' scores, as JSON and as a page."""

import shutil
from typing import Any

from videoprose.common.files import content_digest, digest, read_json, read_json_lines, write_json
from videoprose.eval.report.content import Report
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.stage import KeyedStage, read_mark
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.reporting import REPORT, card_for, write_report
from videoprose.pipeline.settings import Config
from videoprose.pipeline.stages.captions import Captions
from videoprose.pipeline.stages.features import Features
from videoprose.pipeline.stages.train import Train


class Evaluate(KeyedStage):
    name, number, version = "evaluate", 6, 2

    def __init__(self, config: Config, features: Features, train: Train, captions: Captions) -> None:
        super().__init__(config, captions)
        self._features, self._train, self._captions = features, train, captions

    def inputs(self) -> dict[str, Any]:
        return {
            "the captions": content_digest(self._captions.home / "captions.json"),
            "the references": digest(self._references()),
            "the references' provenance": digest([video.model_labelled for video in self._captions.videos]),
            "the model": self._train.home.name,
            "the failed videos": digest(self._earlier_failures()),
            "evaluate": self.config.evaluate.model_dump(),
            "report": self.config.report.model_dump(),
        }

    def outputs(self) -> list[str]:
        return ["metrics.json", REPORT]

    def intact(self) -> bool:
        """Scores that lacked a working Java are tried again whenever there is one to try."""
        return not (shutil.which("java") and any("needs Java" in why for why in self.metrics()["unavailable"].values()))

    def metrics(self) -> dict[str, Any]:
        return dict(read_json(self.home / "metrics.json"))

    def work(self, executor: Executor, policy: Policy) -> str:
        from videoprose.eval.scoring import score

        captions = {caption.id: caption for caption in self._captions.step.captions()}
        predictions = {video: caption.sentences for video, caption in captions.items()}
        metrics = score(predictions, self._references(), self.config.evaluate.protocol).to_json()
        write_json(self.home / "metrics.json", metrics)
        footage = self._features.step.items
        write_report(self.home / REPORT, self._report(captions, metrics), footage, self.folder, self.config, executor)
        cider = metrics["scores"]["CIDEr"]
        return f"{metrics['protocol']} protocol" + ("" if cider is None else f", CIDEr {cider:.1f}")

    def _report(self, captions: dict[str, Caption], metrics: dict[str, Any]) -> Report:
        videos = self._captions.videos
        cider = {video: scores.get("CIDEr") for video, scores in metrics["per_video"].items()}
        cards = [
            card_for(captions.get(each.id, Caption(each.id)), each.captions, cider.get(each.id)) for each in videos
        ]
        marks = {stage.name: mark for stage in self.upstream() if (mark := read_mark(stage.home))}
        notes = []
        if self._captions.split == "val":
            notes.append("There is no test split. These are the validation videos, on which the model was chosen.")
        if labelled := sum(video.model_labelled for video in videos):
            notes.append(
                f"{labelled:,} of these videos have model-labelled references. Unless someone has corrected them, "
                "the scores measure agreement with that model."
            )
        return Report(
            model=marks["train"]["summary"].replace(self.config.model, self.config.model.upper(), 1),
            cards=cards,
            seconds={name: mark["seconds"] for name, mark in marks.items()},
            failures=self._earlier_failures(),
            warnings=self._features.step.warnings(),
            metrics=metrics,
            epochs=self._train.epochs(),
            notes=notes,
        )

    def _earlier_failures(self) -> dict[str, str]:
        """From the stages' lists, which are there even where the videos aren't."""
        lists = [stage.home / "failures.jsonl" for stage in self.upstream() if "failures.jsonl" in stage.outputs()]
        return {line["id"]: line["reason"] for path in lists for line in read_json_lines(path)}

    def _references(self) -> dict[str, tuple[str, ...]]:
        return {video.id: video.captions for video in self._captions.videos}
