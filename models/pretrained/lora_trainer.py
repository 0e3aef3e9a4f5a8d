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
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from videoprose.common.devices import Hardware, is_out_of_memory
from videoprose.common.errors import UserError, first_line
from videoprose.models.pretrained.adapters import adapter_parameters, add_adapters
from videoprose.models.pretrained.generator import CaptionGenerator
from videoprose.models.pretrained.loading import load_runner
from videoprose.models.pretrained.local import LocalModel, batcher_for
from videoprose.models.pretrained.model import Conversation, TrainingExample
from videoprose.models.pretrained.prompt_encoder import ModelInputs, Tokens
from videoprose.models.pretrained.runner import shapes_of
from videoprose.models.settings import PretrainedSettings, TrainSettings
from videoprose.models.tensor_files import DamagedFileError, load_tensors, save_tensors
from videoprose.models.text.prose import as_answer

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 60
VALIDATED_AT_ONCE = 64

Lesson = tuple[ModelInputs, list[Tokens]]


@dataclass(frozen=True)
class LoraJob:
    """All that a training process is told."""

    pretrained: PretrainedSettings
    token_store: Path | None
    settings: TrainSettings
    training: Sequence[TrainingExample]
    validation: Sequence[Any]  # segments
    generator: CaptionGenerator
    conversation: Callable[[Any], Conversation]  # about a segment
    score: Callable[[list[str]], float]  # of a sentence for each validation segment
    checkpoint: Path
    device: str = "cpu"

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.training) / self.settings.batch_size)


@dataclass
class TrainerState:
    steps: int = 0
    loss: float = 0  # summed over this epoch's steps
    last_loss: float = 0
    seconds: float = 0  # of this epoch
    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0


def best_adapters(checkpoint: Path) -> tuple[dict[str, Tensor], TrainerState]:
    tensors, note = load_tensors(checkpoint)
    return _under("best", tensors), TrainerState(**note)


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(f"{prefix}/"): each for name, each in tensors.items() if name.startswith(f"{prefix}/")}


def _turns(example: TrainingExample, seed: Sequence[int]) -> NDArray[np.intp]:
    """Return its sentences' indices, shuffled. Each comes as often as its weight says, to the nearest whole."""
    random, count = np.random.default_rng(seed), len(example.sentences)
    order = random.permutation(count)
    if not example.weights:
        return order
    marks = np.cumsum(np.array(example.weights)[order])
    return random.permutation(order[np.searchsorted(marks, np.arange(count) + random.random()).clip(max=count - 1)])


def _parts(lessons: Sequence[Lesson], size: int) -> Iterator[Sequence[Lesson]]:
    alike = defaultdict(list)
    for lesson in lessons:
        alike[shapes_of(lesson[0])].append(lesson)
    return (some[at : at + size] for some in alike.values() for at in range(0, len(some), size))


class LoraTrainer:
    """One process's part. Several share each step's segments, and so compute what one would alone."""

    def __init__(self, tuning: LoraJob) -> None:
        self._tuning, self._accelerator = tuning, Accelerator(cpu=tuning.device == "cpu", mixed_precision="no")
        self._runner = load_runner(tuning.pretrained, self._accelerator.device, tuning.token_store, trains=True)
        torch.manual_seed(tuning.settings.seed)
        add_adapters(self._runner.module, tuning.pretrained.rank)
        self._adapters = adapter_parameters(self._runner.module)
        self._at_once = tuning.settings.batch_size  # segments; halved whenever memory runs out
        precision = tuning.pretrained.precision
        self._narrows = precision == "bfloat16" or (precision != "float32" and Hardware.of(tuning.device).has_bfloat16)
        self._optimizer = torch.optim.AdamW(
            self._adapters.values(), betas=(0.9, 0.98), weight_decay=tuning.settings.weight_decay, fused=True
        )
        self._best: dict[str, Tensor] = {}
        self._progress = TrainerState()

    def run(self) -> Iterator[TrainerState]:
        """Train, yielding on resuming and after each step. An epoch's last yields once its checkpoint is saved."""
        self._resume()
        tuning, progress, saved = self._tuning, self._progress, time.monotonic()
        yield progress
        while progress.steps < tuning.settings.epochs * tuning.steps_per_epoch:
            started = time.monotonic()
            progress.last_loss = self._step(progress.steps)
            progress.loss += progress.last_loss
            progress.steps += 1
            progress.seconds += time.monotonic() - started
            ends_epoch = progress.steps % tuning.steps_per_epoch == 0
            if ends_epoch:
                self._end_epoch()
            if ends_epoch or time.monotonic() - saved > CHECKPOINT_SECONDS:
                self._save()
                saved = time.monotonic()
            yield progress

    def _batch(self, step: int) -> list[tuple[TrainingExample, list[Tokens]]]:
        tuning, size, prompt_encoder = self._tuning, self._tuning.settings.batch_size, self._runner.prompt_encoder
        epoch, number = divmod(step, tuning.steps_per_epoch)
        order = np.random.default_rng([tuning.settings.seed, epoch]).permutation(len(tuning.training))
        batch = []
        for place in order[number * size : (number + 1) * size]:
            example, most = tuning.training[place], tuning.pretrained.sentences_per_segment
            chosen = np.roll(_turns(example, [tuning.settings.seed, place]), -epoch * most)[:most]  # on from the last
            answers = [(*prompt_encoder.encode(as_answer(example.sentences[at])), prompt_encoder.end) for at in chosen]
            batch.append((example, [answer[: tuning.pretrained.max_tokens] for answer in answers]))
        return batch

    def _step(self, step: int) -> float:
        batch, accelerator, settings = self._batch(step), self._accelerator, self._tuning.settings
        tokens = sum(len(answer) for _, answers in batch for answer in answers)
        mine = batch[accelerator.process_index :: accelerator.num_processes]
        prompt, conversation = self._runner.prompt_encoder.prompt, self._tuning.conversation
        loss = self._gradients([(prompt(conversation(each.segment)), answers) for each, answers in mine], tokens)
        if accelerator.num_processes > 1:  # summed only now, since one may have needed more passes than another
            gradients = [parameter.grad for parameter in self._adapters.values() if parameter.grad is not None]
            vector_to_parameters(accelerator.reduce(parameters_to_vector(gradients), "sum"), gradients)
        if not torch.nn.utils.clip_grad_norm_(self._adapters.values(), settings.clip_norm).isfinite():
            raise UserError(
                f"The loss turned NaN or infinite at step {step + 1}, so training stopped. "
                f"Lower train.learning_rate (now {settings.learning_rate:g}) and run again."
            )
        total = settings.epochs * self._tuning.steps_per_epoch
        share = min(1, (step + 1) / max(3, settings.warmup * total), (total - step) / ((1 - settings.warmup) * total))
        self._optimizer.param_groups[0]["lr"] = share * settings.learning_rate
        self._optimizer.step()
        return float(accelerator.reduce(loss, "sum"))

    def _gradients(self, lessons: Sequence[Lesson], tokens: int) -> Tensor:
        """Compute the gradients of this process's share of the loss, and return that share."""
        while True:
            for parameter in self._adapters.values():
                parameter.grad = torch.zeros_like(parameter)
            try:
                losses = [self._backward(part, tokens) for part in _parts(lessons, self._at_once)]
                return torch.tensor(sum(losses), dtype=torch.float32, device=self._accelerator.device)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                tried = min(self._at_once, len(lessons))
                if tried == 1:
                    raise UserError(
                        f"Ran out of memory on a single segment: {first_line(error)}\nLower "
                        "pretrained.sentences_per_segment or pretrained.frames_per_event, or choose a smaller "
                        "--model."
                    ) from error
                self._at_once = tried // 2

    def _backward(self, lessons: Sequence[Lesson], tokens: int) -> float:
        with self._autocast():
            likelihoods = self._runner.likelihoods(*zip(*lessons, strict=True))
        loss = -torch.cat(likelihoods).sum() / tokens
        self._accelerator.backward(loss)
        return loss.item()

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self._accelerator.device.type, torch.bfloat16, enabled=self._narrows)

    def _end_epoch(self) -> None:
        """Validate, and keep the best adapters. A tie goes to the later epoch, as does having no validation."""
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
        generator, model = tuning.generator, LocalModel(self._runner.prompt_encoder, batcher_for(self._runner).submit)
        said = []
        with self._accelerator.split_between_processes(list(tuning.validation)) as mine, self._autocast():
            for at in range(0, len(mine), VALIDATED_AT_ONCE):
                for answers in generator.generate(
                    model, list(map(tuning.conversation, mine[at : at + VALIDATED_AT_ONCE]))
                ):
                    ranked = generator.choose(answers)
                    said.append(generator.caption(ranked[0].text) if ranked else "")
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
        self._best, self._progress = _under("best", tensors), TrainerState(**note)
