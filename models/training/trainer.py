"""The training loop. Each epoch depends only on the checkpoint before it, so a resumed run equals an unbroken one."""

import copy
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from videoprose.common.errors import UserError
from videoprose.models.batch import Batch
from videoprose.models.caption_model import CaptionModel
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

    @property
    def finished(self) -> bool:
        done, settings = len(self.history), self.settings
        # While the learning rate is high, scores wander however large the validation split is.
        given_up = 0 < settings.patience <= self.stopping.epochs_behind and 2 * done >= settings.epochs
        return done >= settings.epochs or given_up

    def resume(self) -> bool:
        """Returns whether there was a good checkpoint to carry on from. If not, call `start`."""
        if self.checkpoint.exists():
            try:
                self._restore()
            except DamagedFileError as error:
                log.warning("%s Training starts again from the first epoch.", error)
        return bool(self.history)

    def start(self, earlier_rarity: Tensor | None = None) -> None:
        self.model.calibrate(self.data.rows, self.data.lengths)
        self.model.rarity.copy_(self.data.word_rarity(earlier_rarity))
        self.model.roles |= self.data.roles.to(self.model.device)
        written = ngrams.commonest(pair.words for pair in self.data.pairs).to(self.model.device)
        self.model.ngrams = torch.cat([self.model.ngrams, written]).unique()
        self.averaged.load_state_dict(self.model.state_dict())

    def epochs(self, on_step: Callable[[], object] = lambda: None) -> Iterator[dict[str, Any]]:
        """Train until finished, yielding each epoch's log record once its checkpoint is safe."""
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
        settings, device = self.settings, self.model.device
        half = settings.mixed_precision and device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        with torch.autocast(device.type, torch.bfloat16, enabled=half):
            prediction = self.model(batch)
            targets = batch.words[batch.real_words]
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

    def _learning_rate(self, step: int) -> float:
        total = self.settings.epochs * self.data.steps_per_epoch
        rising = min(1, (step + 1) / max(1, self.settings.warmup * total))
        return self.settings.learning_rate * rising * (1 + math.cos(math.pi * step / total)) / 2

    @torch.no_grad()
    def _update_average(self, step: int) -> None:
        if self.averaged is self.model:
            return
        half_life = self.settings.weight_averaging * self.data.steps_per_epoch
        kept = min(0.5 ** (1 / half_life), step / (step + 9))  # at first, forget the random start quickly
        for average, current in zip(self.averaged.parameters(), self.model.parameters(), strict=True):
            average.lerp_(current, 1 - kept)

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
