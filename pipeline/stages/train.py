"""Stage 4: a model bundle, trained on one split and chosen on another."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError
from videoprose.common.files import digest, read_json_lines, read_text
from videoprose.models.bundle import DESCRIPTION, WEIGHTS, Bundle, write_decoding
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.stage import FAILURES, KeyedStage
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.families.base import BUNDLE, CHECKPOINT, CURVES, LOG
from videoprose.pipeline.stages.features import Features
from videoprose.pipeline.stages.triplets import Triplets


class Train(KeyedStage):
    name = "train"

    def __init__(self, folder: Path, features: Features, triplets: Triplets) -> None:
        super().__init__(folder, features, triplets)
        self.family, self.config, self._features, self._triplets = features.family, features.config, features, triplets

    def inputs(self) -> dict[str, Any]:
        corpus, triplets = self._features.corpus, self._triplets
        return {
            "model": self.config.model,
            **self.family.training_inputs(corpus),
            **self._features.recipe_inputs(),
            "the training captions": digest({video.id: video.captions for video in corpus.split("train")}),
            **({} if triplets.skipped else {**triplets.inputs(), "the triplets' version": triplets.version}),
            "the training videos": digest([[video.id, video.fingerprint] for video in corpus.split("train")]),
            "the validation videos": digest([[video.fingerprint, video.captions] for video in corpus.split("val")]),
        }

    def outputs(self) -> list[str]:
        return [f"{BUNDLE}/{DESCRIPTION}", f"{BUNDLE}/{WEIGHTS}", LOG]

    @property
    def bundle(self) -> Path:
        return self.home / BUNDLE

    def check(self) -> None:
        self.family.check_training()
        if not self.has_run_with("model", self.config.model):
            self.family.fetch()

    def progress(self) -> tuple[int, int, str]:
        epochs = read_text(self.home / LOG).count("\n") if (self.home / LOG).exists() else 0
        return epochs, self.config.train.epochs, "epochs"

    def epochs(self) -> list[dict[str, Any]]:
        return read_json_lines(self.home / LOG)

    def open_outputs(self) -> None:
        Bundle.read(self.bundle)

    def forget(self) -> None:
        super().forget()
        for name in (CHECKPOINT, LOG):
            (self.home / name).unlink(missing_ok=True)
        shutil.rmtree(self.home / CURVES, ignore_errors=True)

    def publish(self) -> None:
        self.family.check_trained(self.bundle)
        write_decoding(self.bundle, self.config.captions)
        super().publish()

    def work(self, executor: Executor, policy: Policy) -> str:
        corpus, triplets = self._features.corpus, self._triplets
        if self.config.train.epochs and not corpus.split("train"):
            raise UserError(f"No video of the train split has features. See {self._features.folder / FAILURES}.")
        for step in self.family.prepare_training(corpus):
            step.run(executor, policy)
        executor.release()  # training runs on this machine, and wants its memory and its cores
        if not triplets.skipped:
            corpus = replace(corpus, paragraphs=triplets.paragraphs(), vocabulary=triplets.vocabulary())
        return self.family.train(corpus, self.home)
