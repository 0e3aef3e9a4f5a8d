"""Which size a machine gets, and the memory figures behind that."""

import weakref
from contextlib import nullcontext

import pytest
import torch
import transformers
from support.narrators import real_size_config
from torch.nn.functional import cross_entropy
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from videoprose.common.devices import Hardware
from videoprose.models.pretrained.adapters import adapter_parameters, add_adapters
from videoprose.models.pretrained.base_model import VISUAL_TOKENS
from videoprose.models.pretrained.sizes import COSTS, choose_size
from videoprose.models.settings import PretrainedSettings

PROMPT_TOKENS = VISUAL_TOKENS + 128  # with the frames' times, the template and a line of context
SENTENCE_TOKENS = 32
SEGMENTS = 8


def gpu(gigabytes, has_bfloat16=True):
    return Hardware("cuda", "card", gigabytes, has_bfloat16, False)


def cpu(gigabytes, has_bfloat16=False):
    return Hardware("cpu", "CPU", gigabytes, has_bfloat16, True)


@pytest.mark.parametrize(
    ("hardware", "gigaflops", "to_caption", "to_fine_tune"),
    [
        (gpu(3.8), None, "small", "small"),
        (gpu(7.6), None, "medium", "small"),
        (gpu(7.6, has_bfloat16=False), None, "small", "small"),
        (gpu(11.6), None, "medium", "medium"),
        (gpu(14.6, has_bfloat16=False), None, "medium", "small"),
        (gpu(23.5), None, "large", "medium"),
        (gpu(39.4), None, "large", "large"),
        (cpu(64, has_bfloat16=True), 2 * 85, "small", "small"),
        (cpu(64, has_bfloat16=True)._replace(threads=2), None, "small", "small"),
        (cpu(15.4, has_bfloat16=True), 8 * 50, "medium", "small"),
        (cpu(15.4), 8 * 65, "medium", "small"),
        (cpu(7.6, has_bfloat16=True), None, "small", "small"),  # too little memory, so its speed isn't measured
        (cpu(256, has_bfloat16=True), 64 * 85, "large", "large"),
        (Hardware("mps", "Apple M2", 16, True, False), 2500, "medium", "medium"),
        (Hardware("mps", "Apple M2", 8, True, False), None, "small", "small"),
    ],
)
def test_a_machine_gets_the_largest_size_that_fits_and_is_quick_enough(hardware, gigaflops, to_caption, to_fine_tune):
    chosen = [choose_size(hardware, lambda: gigaflops, trains).size for trains in (False, True)]
    assert chosen == [to_caption, to_fine_tune]


def test_the_reason_says_what_keeps_out_the_next_size():
    assert "medium would take about" in choose_size(cpu(64), lambda: 100, trains=False).reason
    assert "GiB of memory, and the card has 12" in choose_size(gpu(12), lambda: 0, trains=False).reason


class PeakMemory(TorchDispatchMode):
    """Counts the bytes of the tensors that are made under it and still alive."""

    def __init__(self, existing):
        super().__init__()
        self._seen = weakref.WeakSet(each.untyped_storage() for each in existing)
        self._live = self.peak = sum(storage.nbytes() for storage in self._seen)

    def __torch_dispatch__(self, function, _, arguments=(), options=None):
        result = function(*arguments, **options or {})
        for storage in (each.untyped_storage() for each in tree_leaves(result) if isinstance(each, torch.Tensor)):
            if storage not in self._seen:
                self._seen.add(storage)
                self._live += storage.nbytes()
                weakref.finalize(storage, self._free, storage.nbytes())
        self.peak = max(self.peak, self._live)
        return result

    def _free(self, size):
        self._live -= size


def run_language_model(model, rows, tokens, cache, **options):
    """With the masks given, since transformers would look at their values, which the meta device doesn't have."""
    masks = {"full_attention": None, "linear_attention": None}
    ids, positions = torch.zeros(rows, tokens, dtype=torch.long), torch.zeros(3, rows, tokens, dtype=torch.long)
    return model(ids, attention_mask=masks, position_ids=positions, cache=cache, use_cache=True, **options).logits


def peak_gigabytes(size, trains):
    """Take a step as `ModelRunner` does, in bfloat16 and with the reference kernels, which need the most memory.

    The vision tower's weights count. Its activations are gone before the language model starts, and are smaller.
    """
    with torch.device("meta"):
        model = transformers.AutoModelForImageTextToText.from_config(real_size_config(size), dtype=torch.bfloat16)
        model.eval().requires_grad_(False)
        optimizer_states = []
        if trains:
            add_adapters(model, PretrainedSettings().rank)
            for layer in model.modules():  # autocast, which does this in training, has no meta backend
                if type(layer) is torch.nn.Linear and layer.weight.requires_grad:
                    layer.bfloat16()
            optimizer_states = [each.float() for each in adapter_parameters(model).values() for _ in range(4)]
        cache = transformers.DynamicCache(config=model.config)
        with (
            PeakMemory([*model.parameters(), *optimizer_states]) as memory,
            nullcontext() if trains else torch.no_grad(),
        ):
            first = run_language_model(model, 1 if trains else SEGMENTS, PROMPT_TOKENS, cache, logits_to_keep=1)
            if trains:
                sentences = PretrainedSettings().sentences_per_segment
                cache.reorder_cache(torch.zeros(sentences, dtype=torch.long))
                cache.update_recurrent_state = lambda state, *_, **__: state
                later = run_language_model(model, sentences, SENTENCE_TOKENS, cache).flatten(0, 1)
                logits = torch.cat([first[0], later.clone()])
                cross_entropy(logits.float(), torch.zeros(len(logits), dtype=torch.long)).backward()
    return memory.peak / 2**30


@pytest.mark.slow
@pytest.mark.parametrize("size", ["medium", "large"])
@pytest.mark.parametrize("trains", [False, True])
def test_the_memory_figures_are_the_peak_on_the_meta_device_and_a_margin(size, trains):
    figure, peak = COSTS[size].to_fine_tune if trains else COSTS[size].to_caption, peak_gigabytes(size, trains)
    assert 1.05 * peak <= figure <= 1.2 * peak, peak
