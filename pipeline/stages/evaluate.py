"""Stage 6: the captions' scores, as JSON and in the report."""

import re
import shutil
from dataclasses import replace
from typing import Any

from videoprose.common.files import content_digest, digest, read_json, write_json
from videoprose.common.hub import cached_folder, portable_name
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.stage import FAILURES, KeyedStage, read_mark
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.inputs.rows import Event
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.catalog import CORRECTION
from videoprose.pipeline.outputs.report_page import scored_card
from videoprose.pipeline.outputs.writers import REPORT
from videoprose.pipeline.settings.keys import keyed
from videoprose.pipeline.stages.captions import HeldOutCaptions
from videoprose.pipeline.stages.report import Report


class Evaluate(KeyedStage, Report):
    name, version = "evaluate", 2
    _captions: HeldOutCaptions

    def inputs(self) -> dict[str, Any]:
        from videoprose.eval.protocols import has_marks, is_unspaced

        encoder = portable_name(self.config.evaluate.text_encoder)
        texts = [text for video in self._captions.videos for text in video.captions]
        published = self._captions.published
        corrected, speech = published.corrections(), published.catalog.every(CORRECTION)
        # These count only where there are any.
        later = {
            "the references' times": self._timed_references(),
            "the splitting of words": has_marks(texts) or is_unspaced(texts),
            "the corrections": [[s[:4] for s in each.timed_sentences] for each in corrected if each.correction],
            "the checks": [[each.id, s.key] for each in corrected for s in each.timed_sentences if s.checked],
            "the corrected speech": {content: each["speech"] for content, each in speech if each["speech"] is not None},
        }
        return {name: digest(value) for name, value in later.items() if value} | {
            "the captions": content_digest(self._captions.home / "captions.json"),
            "the references": digest(self._references()),
            "the references' provenance": digest([video.model_labelled for video in self._captions.videos]),
            "the model": self._captions.train.home.name,
            "the failed videos": digest(self.earlier(FAILURES)),
            "evaluate": keyed("evaluate", self.config.evaluate.model_copy(update={"text_encoder": encoder})),
            "report": keyed("report", self.config.report),
        }

    def run(self, executor: Executor, policy: Policy) -> bool:
        if not self._captions.is_published:  # the run began here, and the report should show the latest edits
            self._captions.publish()
        return super().run(executor, policy)

    def outputs(self) -> list[str]:
        return ["metrics.json", REPORT]

    def intact(self) -> bool:
        """Scores that lacked a working Java, or a model, are tried again whenever there is one to try."""
        reasons, encoder = " ".join(self.metrics()["unavailable"].values()), self.config.evaluate.text_encoder
        has_java_now = "needs Java" in reasons and shutil.which("java")
        return not (has_java_now or ("Can't download" in reasons and encoder and cached_folder(encoder)))

    def metrics(self) -> dict[str, Any]:
        return dict(read_json(self.home / "metrics.json"))

    def work(self, executor: Executor, policy: Policy) -> str:
        from videoprose.eval.scoring import score
        from videoprose.eval.timed import Timed

        captions, train = {caption.id: caption for caption in self._captions.captions()}, self._captions.train
        predictions = {video: caption.sentences for video, caption in captions.items()}
        events = {
            video: [(each.start, each.end, each.text) for each in caption.timed_sentences]
            for video, caption in captions.items()
            if caption.duration is not None
        }
        timed = Timed(events, self._timed_references())
        settings = self.config.evaluate
        metrics = score(predictions, self._references(), settings.protocol, timed, settings.text_encoder).to_json()
        write_json(self.home / "metrics.json", metrics)
        shown, insights = self._captions.published.captions(), {video: each.insight for video, each in captions.items()}
        cards = [
            scored_card(
                replace(shown.get(each.id, Caption(each.id)), insight=insights.get(each.id, "{}")),
                each.captions,
                metrics,
            )
            for each in self._captions.videos
        ]
        author, summary = self._captions.describer.author, (read_mark(train.home) or {})["summary"]
        model = f"{author}, " + re.sub(rf"(?i)^{re.escape(author)}, ", "", summary)
        self.write_page(
            executor,
            self.folder,
            model,
            cards,
            metrics=metrics,
            epochs=train.epochs(),
            notes=[*self._notes(), *metrics["warnings"]],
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
        if corrected := sum(bool(each.correction) for each in self._captions.published.corrections()):
            notes.append(f"A person has reviewed {corrected:,} captions. The scores are of the model's own sentences.")
        return notes

    def _references(self) -> dict[str, tuple[str, ...]]:
        return {video.id: video.captions for video in self._captions.videos}

    def _timed_references(self) -> dict[str, tuple[tuple[Event, ...], ...]]:
        return {video.id: video.events for video in self._captions.videos if video.events}
