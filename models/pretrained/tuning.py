"""Fine-tuning. Each step depends only on the checkpoint before it, so a resumed run equals an unbroken one."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor

from videoprose.common.errors import UserError
from videoprose.common.memory import keep_freed_memory
from videoprose.models.pretrained.adapters import adapter_parameters, add_adapters
from videoprose.models.pretrained.consensus import Rarity
from videoprose.models.pretrained.language import LanguageModel, Tokens
from videoprose.models.pretrained.loading import fastest_float, load_network, load_processor
from videoprose.models.pretrained.prose import as_answer
from videoprose.models.pretrained.token_files import Shown
from videoprose.models.pretrained.writer import Writer
from videoprose.models.settings import PretrainedSettings, TrainSettings
from videoprose.models.tensor_files import DamagedFileError, load_tensors, save_tensors

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 60


@dataclass(frozen=True)
class Example:
    """A segment, and what people said of it."""

    shown: Shown
    sentences: Sequence[str]


@dataclass(frozen=True)
class Tuning:
    """All that a training process is told."""

    folder: Path  # of the base model
    pretrained: PretrainedSettings
    settings: TrainSettings
    training: Sequence[Example]
    validation: Sequence[Shown]
    validation_samples: int
    rarity: Rarity
    score: Callable[[list[str]], float]  # of a sentence for each validation segment
    checkpoint: Path
    device: str = "cpu"

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.training) / self.settings.batch_size)


@dataclass
class Progress:
    steps: int = 0
    loss: float = 0  # summed over this epoch's steps
    last_loss: float = 0
    seconds: float = 0  # of this epoch
    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0


def best_adapters(checkpoint: Path) -> tuple[dict[str, Tensor], Progress]:
    tensors, note = load_tensors(checkpoint)
    return _under("best", tensors), Progress(**note)


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(f"{prefix}/"): each for name, each in tensors.items() if name.startswith(f"{prefix}/")}


class Tuner:
    """One process's part. Several share each step's segments, and so compute what one would alone."""

    def __init__(self, tuning: Tuning) -> None:
        self._tuning, self._accelerator = tuning, Accelerator(cpu=tuning.device == "cpu", mixed_precision="no")
        keep_freed_memory()
        name, device = tuning.pretrained.model, self._accelerator.device
        network = load_network(tuning.folder, name, fastest_float(device))
        self._model = LanguageModel(network, load_processor(tuning.folder, name), tuning.pretrained.prompt)
        torch.manual_seed(tuning.settings.seed)
        add_adapters(self._model, tuning.pretrained.rank)
        self._synchronised = self._accelerator.prepare(self._model)
        self._adapters = adapter_parameters(self._model)
        self._optimizer = torch.optim.AdamW(
            self._adapters.values(), betas=(0.9, 0.98), weight_decay=tuning.settings.weight_decay, fused=True
        )
        self._best: dict[str, Tensor] = {}
        self._progress = Progress()

    def run(self) -> Iterator[Progress]:
        """Yields on resuming and after each step; after an epoch's last, only once its checkpoint is safe."""
        self._resume()
        tuning, progress, saved = self._tuning, self._progress, time.monotonic()
        yield progress
        while progress.steps < tuning.settings.epochs * tuning.steps_per_epoch:
            started = time.monotonic()
            progress.last_loss = self._step(progress.steps)
            progress.loss += progress.last_loss
            progress.steps += 1
            progress.seconds += time.monotonic() - started
            if ends_epoch := progress.steps % tuning.steps_per_epoch == 0:
                self._end_epoch()
            if ends_epoch or time.monotonic() - saved > CHECKPOINT_SECONDS:
                self._save()
                saved = time.monotonic()
            yield progress

    def _batch(self, step: int) -> list[tuple[Example, list[Tokens]]]:
        tuning, size = self._tuning, self._tuning.settings.batch_size
        epoch, number = divmod(step, tuning.steps_per_epoch)
        order = np.random.default_rng([tuning.settings.seed, epoch]).permutation(len(tuning.training))
        batch = []
        for place in order[number * size : (number + 1) * size]:
            example, most = tuning.training[place], tuning.pretrained.sentences_per_segment
            turns = np.random.default_rng([tuning.settings.seed, place]).permutation(len(example.sentences))
            chosen = np.roll(turns, -epoch * most)[:most]  # each epoch takes up where the last left off
            answers = [(*self._model.encode(as_answer(example.sentences[at])), self._model.end) for at in chosen]
            batch.append((example, [answer[: tuning.pretrained.max_tokens] for answer in answers]))
        return batch

    def _step(self, step: int) -> float:
        batch, accelerator, settings = self._batch(step), self._accelerator, self._tuning.settings
        tokens = sum(len(answer) for _, answers in batch for answer in answers)
        mine = batch[accelerator.process_index :: accelerator.num_processes]
        examples, answers = zip(*(mine or batch[:1]), strict=True)  # with no share, it must still join in the average
        with self._autocast():
            likelihoods = self._synchronised([self._model.trunk(each.shown) for each in examples], answers)
        loss = -torch.cat(likelihoods).sum() / tokens * (accelerator.num_processes if mine else 0)
        self._optimizer.zero_grad()
        accelerator.backward(loss)
        if not torch.nn.utils.clip_grad_norm_(self._adapters.values(), settings.clip_norm).isfinite():
            raise UserError(
                f"The loss turned NaN or infinite at step {step + 1}, so training stopped. "
                f"Lower train.learning_rate (now {settings.learning_rate:g}) and run again."
            )
        total = settings.epochs * self._tuning.steps_per_epoch
        share = min(1, (step + 1) / max(3, settings.warmup * total), (total - step) / ((1 - settings.warmup) * total))
        self._optimizer.param_groups[0]["lr"] = share * settings.learning_rate
        self._optimizer.step()
        return float(accelerator.reduce(loss.detach(), "mean"))

    def _autocast(self) -> torch.autocast:
        device = self._accelerator.device
        return torch.autocast(device.type, torch.bfloat16, enabled=fastest_float(device) == torch.bfloat16)

    def _end_epoch(self) -> None:
        """A tie goes to the later epoch, as does having no validation at all."""
        progress, started = self._progress, time.monotonic()
        score = self._validate() if self._tuning.validation else None
        if score is None or all(score >= earlier["validation_cider"] for earlier in progress.history):
            progress.best_epoch = len(progress.history) + 1
            self._best = {name: each.detach().clone() for name, each in self._adapters.items()}
        progress.history.append(
            {
                "epoch": len(progress.history) + 1,
                "loss": round(progress.loss / self._tuning.steps_per_epoch, 4),
                "validation_cider": score,
                "seconds": round(progress.seconds + time.monotonic() - started, 2),
            }
        )
        progress.loss = progress.seconds = 0

    def _validate(self) -> float:
        tuning = self._tuning
        writer = Writer(self._model, tuning.pretrained, tuning.validation_samples, tuning.rarity)
        with self._accelerator.split_between_processes(list(tuning.validation)) as mine, self._autocast():
            said = [some[0].text if some else "" for some in writer.write(mine)]
        return round(tuning.score(gather_object(said)[: len(tuning.validation)]), 3)

    def _save(self) -> None:
        if self._accelerator.is_main_process:
            tensors = {f"best/{name}": each for name, each in self._best.items()}
            for name, parameter in self._adapters.items():
                tensors[f"adapters/{name}"] = parameter
                tensors |= {f"adam/{name}/{kind}": each for kind, each in self._optimizer.state[parameter].items()}
            save_tensors(self._tuning.checkpoint, tensors, asdict(self._progress))

    def _resume(self) -> None:
        if not self._tuning.checkpoint.exists():
            return
        try:
            tensors, note = load_tensors(self._tuning.checkpoint)
        except DamagedFileError as error:
            log.warning("%s Training starts again from the first step.", error)
            return
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for number, (name, parameter) in enumerate(self._adapters.items()):
            parameter.data.copy_(tensors[f"adapters/{name}"])
            moments[number] = _under(f"adam/{name}", tensors)
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": moments})
        self._best, self._progress = _under("best", tensors), Progress(**note)
