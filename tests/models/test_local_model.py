"""The one way of running a model, on each architecture, against plain transformers."""

import copy
import logging
import math
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.narrators import FAMILIES, qwen_processor, save_narrator
from tokenizers import decoders

from videoprose.common.batching import Batcher, Request
from videoprose.common.devices import Hardware
from videoprose.common.errors import UserError
from videoprose.models.pretrained import local
from videoprose.models.pretrained.adapters import adapter_parameters, add_adapters
from videoprose.models.pretrained.base_model import with_model_defaults
from videoprose.models.pretrained.consensus import DocumentFrequency
from videoprose.models.pretrained.generator import LEAD_IN, VIDEO_PROMPT, CaptionGenerator
from videoprose.models.pretrained.loading import load_processor, load_prompt_encoder, load_runner
from videoprose.models.pretrained.local import LocalModel, batcher_for
from videoprose.models.pretrained.model import Conversation, Sampling
from videoprose.models.pretrained.precision import can_run, precision_on, warn_of_slow_kernels
from videoprose.models.pretrained.prompt_context import PromptContext
from videoprose.models.pretrained.prompt_encoder import PromptEncoder
from videoprose.models.settings import PICTURE_PROMPT, PretrainedSettings

CPU = torch.device("cpu")
SENTENCES = ["A man sings", "A man sings a song", "Dogs run", "I"]


def frames(seed, count, height=64, width=96):
    blocks = np.random.default_rng(seed).integers(0, 256, (count, height // 16, width // 16, 3), np.uint8)
    return list(blocks.repeat(16, 1).repeat(16, 2))


CONVERSATIONS = [
    Conversation("What happens?", frames(0, 4), (0.5, 1.5, 2.5, 3.5)),
    Conversation("What happens?", frames(1, 4), (0.5, 1.5, 2.5, 3.5)),
    Conversation("Say, at some length, what happens.", frames(2, 4, 96, 32), (5, 15, 25, 35), answer_prefix="It shows"),
    Conversation("What is this?", frames(3, 1), (1,)),
    Conversation("Sum it up."),
    Conversation("Sum this up, please."),
]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {family: str(save_narrator(tmp_path_factory.mktemp(family), family)) for family in FAMILIES}


@pytest.fixture(params=FAMILIES)
def settings(request, folders):
    return PretrainedSettings(model=folders[request.param], precision="float32")


def model_of(settings, store=None, adapters={}):  # noqa: B006
    runner = load_runner(settings, CPU, store, adapters)
    return LocalModel(runner.prompt_encoder, batcher_for(runner).submit)


def plain_likelihood(runner, conversation, tokens):
    """One pass over the prompt and the answer, with no cache and no padding."""
    inputs, answer = runner.prompt_encoder.prompt(conversation), torch.tensor([tokens])
    for name in inputs.keys() & {"attention_mask", "token_type_ids", "mm_token_type_ids"}:
        inputs[name] = torch.cat([inputs[name], torch.full_like(answer, name == "attention_mask")], 1)
    inputs["input_ids"] = torch.cat([inputs["input_ids"], answer], 1)
    logits = runner.module(**inputs, use_cache=False).logits[0, -len(tokens) - 1 : -1]
    return logits.log_softmax(1)[range(len(tokens)), tokens].sum()


def test_a_batch_says_what_generate_says_of_each_alone(settings):
    runner = load_runner(settings, CPU)
    answers = [each for (each,) in model_of(settings).generate(CONVERSATIONS, Sampling(8))]
    for conversation, answer in zip(CONVERSATIONS, answers, strict=True):
        prompt = runner.prompt_encoder.prompt(conversation)
        options = {"do_sample": False, "max_new_tokens": 8, "eos_token_id": sorted(runner._ends)}
        tokens = runner.module.generate(**prompt, **options)[0, prompt["input_ids"].shape[1] :].tolist()
        assert answer.text == runner.prompt_encoder.decode(tokens)
        expected = plain_likelihood(runner, conversation, tokens).item()
        assert sum(answer.log_probabilities) == pytest.approx(expected, abs=0.01)
    assert answers[0].log_probabilities != answers[1].log_probabilities  # it looks


def test_samples_differ_and_are_the_same_in_any_batch(settings):
    model, sampling = model_of(settings), Sampling(6, (0, 0, 0.5, 1, 1, 3, 3), lambda text: "e" in text)
    for conversation, together in zip(CONVERSATIONS, model.generate(CONVERSATIONS, sampling), strict=True):
        (alone,) = model.generate([conversation], sampling)
        assert (together[0], len({each.text for each in together}) > 2) == (together[1], True)
        for ours, theirs in zip(together, alone, strict=True):
            assert (ours.text, ours.is_finished) == (theirs.text, theirs.is_finished)
            assert ours.log_probabilities == pytest.approx(theirs.log_probabilities, abs=0.01)


def test_scores_are_those_of_a_plain_pass(settings):
    runner, asked = load_runner(settings, CPU), [SENTENCES * 9, SENTENCES[-1:], [], *[SENTENCES] * 3]
    for conversation, some, scores in zip(
        CONVERSATIONS, asked, model_of(settings).score(CONVERSATIONS, asked), strict=True
    ):
        expected = {
            each: plain_likelihood(runner, conversation, runner.prompt_encoder.encode(each)) for each in {*some}
        }
        assert scores == pytest.approx([expected[each].item() for each in some], abs=0.02)


def test_gradients_are_those_of_a_plain_pass_and_merged_adapters_score_alike(settings):
    runner, two = load_runner(settings, CPU), [CONVERSATIONS[0], replace(CONVERSATIONS[1], text="Who?")]
    before = model_of(settings).score(two, [SENTENCES] * 2)
    add_adapters(runner.module, rank=2)
    adapters, answers = adapter_parameters(runner.module), list(map(runner.prompt_encoder.encode, SENTENCES))
    for parameter in adapters.values():
        torch.nn.init.normal_(parameter, std=0.1)
    shared = torch.cat(runner.likelihoods(list(map(runner.prompt_encoder.prompt, two)), [answers] * 2))
    plain = sum(plain_likelihood(runner, conversation, each) for conversation in two for each in answers)
    ours, theirs = (
        torch.cat([each.ravel() for each in torch.autograd.grad(total, list(adapters.values()))])
        for total in (shared.sum(), plain)
    )
    assert (ours - theirs).norm() < 0.001 * theirs.norm()
    merged = np.ravel(model_of(settings, adapters=adapters).score(two, [SENTENCES] * 2))
    assert merged == pytest.approx(shared.tolist(), abs=0.02)
    assert merged != pytest.approx(np.ravel(before), abs=0.05)


@pytest.mark.parametrize("precision", ["int8", "mixed", "bfloat16"])
def test_another_precision_is_near_float32(settings, precision):
    if precision != "bfloat16" and not can_run(Hardware.of("cpu"), settings, precision):
        pytest.skip("this CPU has no kernels for it")
    exact, rough = (
        np.ravel(model_of(settings.model_copy(update={"precision": each})).score(CONVERSATIONS[:2], [SENTENCES] * 2))
        for each in ("float32", precision)
    )
    assert 0 < np.linalg.norm(rough - exact) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("family", "times"),
    [("qwen3_5", ["<10.0 seconds>", "<30.0 seconds>"]), ("qwen3_vl", ["<10.0 s"]), ("smolvlm", ["00:05", "00:35"])],
)
def test_a_model_that_takes_video_is_told_the_frames_times(folders, family, times):
    settings = PretrainedSettings(model=folders[family], tiles=False)
    prompt_encoder = load_runner(settings, CPU).prompt_encoder
    asked = prompt_encoder.decode(prompt_encoder.prompt(CONVERSATIONS[2])["input_ids"][0].tolist())
    assert ([each in asked for each in times], asked.endswith("It shows")) == ([True] * len(times), True)
    assert model_of(settings).generate(CONVERSATIONS[:3], Sampling(3))[2][0].log_probabilities


def test_an_answer_ends_as_its_template_does_and_special_tokens_in_it_stay_text(settings):
    prompt_encoder = load_runner(settings, CPU).prompt_encoder
    end = prompt_encoder._processor.tokenizer.decode([prompt_encoder.end])
    assert end in ("<end_of_utterance>", "<|im_end|>", "<end_of_turn>")
    assert prompt_encoder.decode(prompt_encoder.encode(f"An {end}")) == f"{' ' * ('utterance' in end)}An {end}"


def test_where_a_template_ends_an_answer_with_a_space_it_ends_as_a_text_does(folders):
    processor = copy.deepcopy(load_processor(Path(folders["gemma3"]), "tiny"))
    processor.chat_template = processor.chat_template.replace("<end_of_turn>\n", " ")
    processor.tokenizer.backend_tokenizer.decoder = decoders.Metaspace("Ġ")  # as SentencePiece drops a first space
    assert PromptEncoder(processor, None, torch.float32).end == processor.tokenizer.eos_token_id


def test_frames_that_a_processor_refuses_fail_their_segment_alone(folders):
    sliver = Conversation("What?", [np.zeros((2, 2048, 3), np.uint8)] * 2, (0, 1))
    (refused,), (other,) = model_of(PretrainedSettings(model=folders["qwen3_5"])).generate(
        [sliver, CONVERSATIONS[0]], Sampling(2)
    )
    assert ("aspect ratio" in refused.problem, other.problem) == (True, None)


def test_stored_tokens_score_as_the_tower_does_and_damaged_ones_are_made_again(folders, tmp_path):
    settings = PretrainedSettings(model=folders["smolvlm"], precision="float32", frames_per_picture=2)

    def scores(store):
        return np.ravel(model_of(settings, store).score(CONVERSATIONS[:4], [SENTENCES] * 4)).tolist()

    first = scores(tmp_path / "t")
    assert first == pytest.approx(scores(None), rel=0.01)
    damaged, altered, *_ = files = sorted(tmp_path.rglob("*.npy"))
    damaged.write_bytes(damaged.read_bytes()[:-9])
    assert (len(files), scores(tmp_path / "t")) == (7, first)
    np.save(altered, -np.load(altered))
    assert scores(tmp_path / "t") != first


def test_only_smolvlms_untuned_answer_to_the_default_prompt_is_begun_for_it(folders):
    def asked(family="smolvlm", rarity=None, **given):
        conversation = CaptionGenerator.of(PretrainedSettings(model=folders[family], **given), rarity).conversation(
            [], [], PromptContext()
        )
        return conversation.text, conversation.answer_prefix

    assert (asked(), asked(prompt="Who?")) == ((PICTURE_PROMPT, LEAD_IN), ("Who?", ""))
    assert (asked(rarity=DocumentFrequency.unknown()), asked("qwen3_5")) == ((PICTURE_PROMPT, ""), (VIDEO_PROMPT, ""))


def gpu(gigabytes, has_bfloat16=True):
    return Hardware("cuda", "a card", gigabytes, has_bfloat16, False)


def test_the_precision_suits_the_hardware(folders):
    x86, older_x86 = Hardware("cpu", "", 512, True, True), Hardware("cpu", "", 512, False, True)
    arm, apple = Hardware("cpu", "", 512, False, False), Hardware("mps", "", 16, True, False)
    machines = (x86, older_x86, arm, apple, gpu(8), gpu(8, False))
    small, other = (
        " ".join(precision_on(each, PretrainedSettings(model=folders[family])) for each in machines)
        for family in ("smolvlm", "qwen3_5")
    )
    assert small == "mixed int8 float32 bfloat16 bfloat16 float32"
    assert other == "bfloat16 float32 float32 bfloat16 bfloat16 float32"
    with pytest.raises(UserError, match="x86 CPUs that have bfloat16"):
        precision_on(older_x86, PretrainedSettings(precision="mixed"))


@pytest.mark.parametrize(
    ("model", "given", "expected"),
    [
        ("small", {}, (None, None, 4)),
        ("medium", {}, (1, 256, 8)),
        ("medium", {"visual_tokens": 512}, (1, 512, 16)),
        ("medium", {"visual_tokens": 2048}, (1, 2048, 16)),
        ("medium", {"visual_tokens": None, "samples": 9}, (9, None, 4)),
        ("large", {"frames_per_event": 4, "samples": None}, (None, 256, 4)),
        ("google/gemma-3-4b-it", {}, (1, 256, 4)),
    ],
)
def test_the_defaults_depend_on_the_model_and_give_way_to_the_users(model, given, expected):
    settings = with_model_defaults(PretrainedSettings(model=model, **given))
    assert (settings.samples, settings.visual_tokens, settings.frames_per_event) == expected


@pytest.mark.parametrize(
    ("count", "height", "width", "budget", "tokens"),
    [
        (4, 512, 910, None, 896),  # the processor alone scales nothing down
        (8, 512, 910, 256, 240),
        (8, 910, 512, 256, 240),
        (7, 512, 683, 256, 252),
        (16, 512, 910, 2048, 2016),
        (1, 512, 910, 256, 252),
        (8, 64, 96, 256, 24),
    ],
)
def test_a_segments_frames_keep_to_the_token_budget(folders, count, height, width, budget, tokens):
    prompt_encoder = load_prompt_encoder(PretrainedSettings(model=folders["qwen3_5"], visual_tokens=budget))
    shown = Conversation("What?", [np.zeros((height, width, 3), np.uint8)] * count, range(count))
    assert prompt_encoder.prompt(shown)["mm_token_type_ids"].count_nonzero() == tokens


@pytest.mark.parametrize("template", ["qwen3_5_think", "qwen3_5_nothink"])
def test_neither_of_qwens_templates_is_left_to_think(template):
    prompt_encoder = PromptEncoder(qwen_processor(template), None, torch.float32)
    asked = prompt_encoder.decode(prompt_encoder.prompt(CONVERSATIONS[0])["input_ids"][0].tolist())
    assert asked.endswith("What happens?\nassistant\n<think>\n\n</think>\n\n")
    assert prompt_encoder.decode(prompt_encoder.encode("A dog.")) == "A dog."


def test_no_kernel_is_fetched_and_a_gpu_is_told_of_the_slow_ones(folders, monkeypatch, caplog):
    hybrid, plain = (PretrainedSettings(model=folders[each]) for each in ("qwen3_5", "qwen3_vl"))
    assert not load_runner(hybrid, CPU).module.use_kernels
    monkeypatch.setattr("videoprose.models.pretrained.precision.find_spec", lambda _: None)
    monkeypatch.setattr("videoprose.models.pretrained.precision.log", logging.getLogger("of the test"))
    for hardware, settings in ((Hardware.of("cpu"), hybrid), (gpu(8), plain), (gpu(8), hybrid), (gpu(8), hybrid)):
        warn_of_slow_kernels(hardware, settings)
    assert [f"{hybrid.model} runs" in each and '".[cuda]"' in each for each in caplog.messages] == [True]


def test_a_gpus_batches_are_sized_once_its_cache_is_emptied(monkeypatch):
    free = [2**30]
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: free.append(10 * 2**30))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free[-1], None))
    runner = SimpleNamespace(module=SimpleNamespace(device=torch.device("cuda")))
    assert batcher_for(runner).capacity == 10 * local.CAPACITY_PER_GIGABYTE


def ask(batches, *numbers, kind=None):
    return batches.submit([Request(kind, 1, each) for each in numbers]).result()


def test_what_waits_meanwhile_shares_the_next_batch_unless_it_is_of_another_kind():
    ran, answers, started = [], {}, threading.Event()

    def run(requests):
        started.set()
        while not ran and len(batches._waiting) < 8:
            threading.Event().wait(0.001)
        ran.append([each.content for each in requests])
        return [-each.content for each in requests]

    def feed(number):
        answers[number] = ask(batches, number, kind=number == 7)

    batches, threads = Batcher(run, capacity=4), [threading.Thread(target=feed, args=[number]) for number in range(8)]
    for thread in threads:
        thread.start()
        started.wait()
    for thread in threads:
        thread.join()
    assert answers == {number: [-number] for number in range(8)}
    assert (sorted(map(len, ran)), [7] in ran) == ([1, 1, 2, 4], True)


def test_batches_halve_until_they_fit_and_one_that_never_does_says_what_to_lower():
    sizes = []

    def run(requests):
        sizes.append(len(requests))
        if len(requests) > 3 or any(math.isinf(each.content) for each in requests):
            raise torch.OutOfMemoryError("CUDA out of memory")
        return [each.content for each in requests]

    batches = Batcher(run, 64, local._explained)
    assert (ask(batches, *range(12)), sizes) == (list(range(12)), [12, 6, 3, 3, 3, 3])
    with pytest.raises(UserError, match="smaller --model"):
        ask(batches, 1, math.inf)
    assert ask(batches, 5) == [5]
