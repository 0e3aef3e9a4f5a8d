"""Stage 6: the captions' scores, as JSON and in the report."""

import shutil
from pathlib import Path
from typing import Any

from videoprose.common.files import content_digest, digest, read_json, write_json
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.stage import FAILURES, KeyedStage, read_mark
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.keys import keyed
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.writers import REPORT
from videoprose.pipeline.stages.captions import HeldOutCaptions
from videoprose.pipeline.stages.report import Report, card_for


class Evaluate(KeyedStage, Report):
    name, version = "evaluate", 2
    _captions: HeldOutCaptions

    def __init__(self, folder: Path, captions: HeldOutCaptions) -> None:
        super().__init__(folder, captions, folder)

    def inputs(self) -> dict[str, Any]:
        return {
            "the captions": content_digest(self._captions.home / "captions.json"),
            "the references": digest(self._references()),
            "the references' provenance": digest([video.model_labelled for video in self._captions.videos]),
            "the model": self._captions.train.home.name,
            "the failed videos": digest(self.earlier(FAILURES)),
            "evaluate": keyed("evaluate", self.config.evaluate),
            "report": keyed("report", self.config.report),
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

        captions, train = {caption.id: caption for caption in self._captions.captions()}, self._captions.train
        predictions = {video: caption.sentences for video, caption in captions.items()}
        metrics = score(predictions, self._references(), self.config.evaluate.protocol).to_json()
        write_json(self.home / "metrics.json", metrics)
        ciders = {video: scores.get("CIDEr") for video, scores in metrics["per_video"].items()}
        cards = [
            card_for(captions.get(each.id, Caption(each.id)), each.captions, ciders.get(each.id))
            for each in self._captions.videos
        ]
        model = (read_mark(train.home) or {})["summary"].replace(self.config.model, self.config.model.upper(), 1)
        self.write_page(
            executor, self.folder, model, cards, metrics=metrics, epochs=train.epochs(), notes=self._notes()
        )
        cider = metrics["scores"]["CIDEr"]
        return f"{metrics['protocol']} protocol" + ("" if cider is None else f", CIDEr {cider:.1f}")

    def _notes(self) -> list[str]:
        notes = []
        if self._captions.split == "val":
            notes.append("There is no test split. These are the validation videos, on which the model was chosen.")
        if labelled := sum(video.model_labelled for video in self._captions.videos):
            notes.append(
                f"{labelled:,} of these videos have model-labelled references. Unless someone has corrected them, "
                "the scores measure agreement with that model."
            )
        return notes

    def _references(self) -> dict[str, tuple[str, ...]]:
        return {video.id: video.captions for video in self._captions.videos}
