"""The training loop. Each epoch depends only on the checkpoint before it, so a resumed run equals an unbroken one."""

import copy
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from videoprose.common.devices import Hardware
from videoprose.common.errors import UserError
from videoprose.common.memory import keep_freed_memory
from videoprose.models.batch import Batch
from videoprose.models.caption_model import CaptionModel
from videoprose.models.fast_cpu import fast_layers
from videoprose.models.migrations import model_format
from videoprose.models.settings import TrainSettings
from videoprose.models.tensor_files import DamagedFileError, load_tensors, save_tensors
from videoprose.models.text import ngrams
from videoprose.models.training.data import TrainingData
from videoprose.models.training.stopping import EarlyStopping

log = logging.getLogger(__name__)

Validate = Callable[[CaptionModel], Sequence[float]]  # CIDEr of each validation video; none where there is no split


class Trainer:
    def __init__(
        self, model: CaptionModel, data: TrainingData, validate: Validate, settings: TrainSettings, checkpoint: Path
    ) -> None:
        self.model, self.data, self.validate = model, data, validate
        self.settings, self.checkpoint = settings, checkpoint
        self.model_format = model_format(checkpoint)
        self.averaged = copy.deepcopy(model) if settings.weight_averaging else model
        self.best = copy.deepcopy(model)
        self.optimizer = _optimizer(model, settings)
        self.stopping = EarlyStopping()
        self.history: list[dict[str, Any]] = []
        self.last_step: dict[str, float] = {}  # its loss and other measures
        self._uses_bfloat16 = settings.mixed_precision and Hardware.of(model.device.type).has_bfloat16

    @property
    def finished(self) -> bool:
        done, settings = len(self.history), self.settings
        # While the learning rate is high, scores wander however large the validation split is.
        stopped_early = 0 < settings.patience <= self.stopping.epochs_behind and 2 * done >= settings.epochs
        return done >= settings.epochs or stopped_early

    def resume(self) -> bool:
        """Load the checkpoint, and return whether there was a good one. If not, call `start`."""
        if self.checkpoint.exists():
            try:
                self._restore()
            except DamagedFileError as error:
                log.warning("%s Training starts again from the first epoch.", error)
        return bool(self.history)

    def start(self, earlier_idf: Tensor | None = None) -> None:
        """Fit the model's statistics of the features and of the captions, before the first epoch."""
        self.model.calibrate(self.data.rows, self.data.lengths)
        self.model.rarity.copy_(self.data.word_idf(earlier_idf))
        self.model.roles |= self.data.roles.to(self.model.device)
        seen = ngrams.commonest(pair.words for pair in self.data.pairs).to(self.model.device)
        self.model.ngrams = torch.cat([self.model.ngrams, seen]).unique()
        self.averaged.load_state_dict(self.model.state_dict())

    def epochs(self, on_step: Callable[[], object] = lambda: None) -> Iterator[dict[str, Any]]:
        """Train until finished, yielding each epoch's log record once its checkpoint is safe."""
        if self.model.device.type == "cpu":
            keep_freed_memory()
        while not self.finished:
            started, epoch = time.monotonic(), len(self.history) + 1
            record: dict[str, Any] = {"epoch": epoch, **self._train_epoch(epoch, on_step)}
            scores = self.validate(self.averaged)
            if self.stopping.record(epoch, scores):
                self.best.load_state_dict(self.averaged.state_dict())
            record["validation_cider"] = round(float(np.mean(scores)), 3) if len(scores) else None
            record["kept_epoch"] = self.stopping.best_epoch
            self.history.append({**record, "seconds": round(time.monotonic() - started, 2)})
            self._save()
            yield self.history[-1]

    def _train_epoch(self, epoch: int, on_step: Callable[[], object]) -> dict[str, float]:
        rng = np.random.default_rng([self.settings.seed, epoch])
        torch.manual_seed(int(rng.integers(2**63)))
        self.model.train()
        steps = self.data.steps_per_epoch
        sums: dict[str, float] = defaultdict(float)
        for step, batch in enumerate(self.data.epoch(rng), (epoch - 1) * steps):
            self.last_step = {name: value.item() for name, value in self.step(batch, step).items()}
            for name, value in self.last_step.items():
                sums[name] += value
            on_step()
        return {name: round(total / steps, 4) for name, total in sums.items()}

    def step(self, batch: Batch, step: int) -> dict[str, Tensor]:
        """Take one optimiser step, and return its loss and other measures."""
        settings = self.settings
        with self._forward_context():
            prediction = self.model(batch)
            targets = batch.words[batch.word_mask]
            word_loss = cross_entropy(prediction.logits, targets, label_smoothing=settings.label_smoothing)
            loss = word_loss + prediction.auxiliary_loss
        self.optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), settings.clip_norm)
        if not (loss + norm).isfinite():
            done = len(self.history)
            kept = f"The checkpoint of epoch {done} is kept in {self.checkpoint}. " if done else ""
            raise UserError(
                f"The loss turned NaN or infinite in epoch {done + 1}, so training stopped. {kept}"
                f"Lower train.learning_rate (now {settings.learning_rate:g}) and run again."
            )
        for group in self.optimizer.param_groups:
            group["lr"] = self._learning_rate(step)
        self.optimizer.step()
        self._update_average(step)
        return {"loss": loss, "word_loss": word_loss, **prediction.measures}

    def _forward_context(self) -> AbstractContextManager[object]:
        """Choose the arithmetic of the forward pass: autocast on a GPU, and the fast layers on a CPU if asked for."""
        device = self.model.device.type
        if device == "cpu" and self.settings.fast_cpu:
            return fast_layers(self._uses_bfloat16)
        return torch.autocast(device, torch.bfloat16, enabled=self._uses_bfloat16 and device == "cuda")

    def _learning_rate(self, step: int) -> float:
        """Return the learning rate at a step: a linear warm-up, times a cosine decay."""
        total = self.settings.epochs * self.data.steps_per_epoch
        warmup = min(1, (step + 1) / max(1, self.settings.warmup * total))
        return self.settings.learning_rate * warmup * (1 + math.cos(math.pi * step / total)) / 2

    @torch.no_grad()
    def _update_average(self, step: int) -> None:
        """Update the exponential moving average of the weights."""
        if self.averaged is self.model:
            return
        half_life = self.settings.weight_averaging * self.data.steps_per_epoch
        decay = min(0.5 ** (1 / half_life), step / (step + 9))  # at first, forget the random start quickly
        for average, current in zip(self.averaged.parameters(), self.model.parameters(), strict=True):
            average.lerp_(current, 1 - decay)

    def _networks(self) -> torch.nn.ModuleDict:
        return torch.nn.ModuleDict({"model": self.model, "averaged": self.averaged, "best": self.best})

    def _save(self) -> None:
        tensors = dict(self._networks().state_dict())
        for number, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{number}.{name}": value for name, value in moments.items()}
        note = {"history": self.history, "standing": asdict(self.stopping), "model_format": self.model_format}
        save_tensors(self.checkpoint, tensors, note)

    def _restore(self) -> None:
        tensors, note = load_tensors(self.checkpoint)
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key in [key for key in tensors if key.startswith("optimizer.")]:
            _, number, name = key.split(".")
            moments[int(number)][name] = tensors.pop(key)
        self._networks().load_state_dict(tensors)
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
        self.history, self.stopping = note["history"], EarlyStopping(**note["standing"])


def _optimizer(model: CaptionModel, settings: TrainSettings) -> torch.optim.Optimizer:
    groups = [
        {"params": [each for each in model.parameters() if each.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [each for each in model.parameters() if each.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.optimizer == "adamax":
        return torch.optim.Adamax(groups)
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
