"""Stage 4: a model bundle, trained on one split and chosen on another."""

from functools import cached_property
from pathlib import Path
from typing import Any

from videoprose.common.errors import UsageError, UserError
from videoprose.common.files import digest, read_json_lines, read_text
from videoprose.common.hub import model_folder, portable_name
from videoprose.models.bundle import DESCRIPTION, WEIGHTS, Bundle, write_decoding
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.stage import KeyedStage
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.settings import Config
from videoprose.pipeline.stages.features import Features
from videoprose.pipeline.stages.triplets import Triplets

CHECKPOINT, LOG, BUNDLE = "checkpoint.safetensors", "log.jsonl", "model"


class Train(KeyedStage):
    name, number = "train", 4

    def __init__(self, config: Config, features: Features, triplets: Triplets) -> None:
        super().__init__(config, features, triplets)
        self._features, self._triplets = features, triplets

    def inputs(self) -> dict[str, Any]:
        config = self.config
        training, validation = self._features.usable_videos("train"), self._features.usable_videos("val")
        return {
            "model": config.model,
            config.model: getattr(config, config.model).model_dump(),
            "train": {**config.train.model_dump(), "word_vectors": self._word_vectors},
            **self._features.recipe_inputs(),
            **self._triplets.inputs(),
            "the triplets' version": self._triplets.version,
            "the training videos": digest([[video.id, video.fingerprint] for video in training]),
            "the validation videos": digest([[video.fingerprint, video.captions] for video in validation]),
        }

    def outputs(self) -> list[str]:
        return [f"{BUNDLE}/{DESCRIPTION}", f"{BUNDLE}/{WEIGHTS}", LOG]

    @property
    def bundle(self) -> Path:
        return self.home / BUNDLE

    def check(self) -> None:
        source = self.config.train.word_vectors
        if source is None or Path(source).exists():
            return
        if source.count("/") != 1 or Path(source).suffix in (".txt", ".vec", ".zip"):
            raise UsageError(f"train.word_vectors is {source}, which does not exist. Check the path.")
        if not self.has_run_with("train.word_vectors", source):
            model_folder(source, "train.word_vectors")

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

    def publish(self) -> None:
        write_decoding(self.bundle, self.config.captions)
        super().publish()

    def work(self, executor: Executor, policy: Policy) -> str:
        from videoprose.pipeline.steps.training import Corpus, train_bundle

        executor.release()  # training runs in this process, and wants the memory and the cores
        features, triplets = self._features, self._triplets
        training, validation = features.usable_videos("train"), features.usable_videos("val")
        if not training:
            raise UserError(f"No video of the train split has features. See {features.folder / 'failures.jsonl'}.")
        paragraphs, vocabulary = triplets.paragraphs(), triplets.vocabulary()
        corpus = Corpus(training, validation, features.reader, features.recipes, paragraphs, vocabulary)
        return train_bundle(self.config, corpus, self.home / CHECKPOINT, self.home / LOG, self.bundle)

    @cached_property
    def _word_vectors(self) -> str | None:
        return portable_name(self.config.train.word_vectors)
