"""The fast path of the vision-language model, against plain transformers."""

import numpy as np
import pytest
import torch
from support.backbones import save_narrator

from videoprose.common.int8 import quantise
from videoprose.models.pretrained.adapters import adapter_parameters, add_adapters, merge_adapters
from videoprose.models.pretrained.consensus import Rarity
from videoprose.models.pretrained.language import LanguageModel
from videoprose.models.pretrained.loading import load_network, load_processor, question
from videoprose.models.pretrained.token_files import Shown, write_tokens
from videoprose.models.pretrained.tower import Tower
from videoprose.models.pretrained.writer import LEAD_IN, Writer
from videoprose.models.settings import PretrainedSettings

PROMPT = "What happens?"
SENTENCES = ["A man sings", "A man sings a song", "A man cooks", "Dogs run", "A man sings"]
PICTURES = list(np.random.default_rng(0).integers(0, 256, (3, 1, 1, 3), np.uint8).repeat(128, 1).repeat(128, 2))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_narrator(tmp_path_factory.mktemp("narrator"))


@pytest.fixture(scope="module")
def processor(folder):
    return load_processor(folder, "tiny")


@pytest.fixture
def load(folder):
    return lambda: load_network(folder, "tiny", torch.float32)


@pytest.fixture
def model(load, processor):
    return LanguageModel(load(), processor, PROMPT)


@pytest.fixture
def shown(load, processor, tmp_path):
    """One picture, and then two."""
    for number, tokens in enumerate(Tower(load(), processor, torch.device("cpu"), int8=False).tokens(PICTURES)):
        write_tokens(tmp_path / f"{number}.npy", tokens)
    return Shown((tmp_path / "0.npy",)), Shown((tmp_path / "1.npy", tmp_path / "2.npy"))


def likelihoods(model, shown):
    answers = [(*model.encode(each), model.end) for each in SENTENCES]
    return torch.stack(model(list(map(model.trunk, shown)), [answers] * len(shown)))


def test_packed_sentences_score_as_each_would_alone(model, shown, load, processor):
    plain = load()
    for pictures, packed in zip((PICTURES[:1], PICTURES[1:]), likelihoods(model, shown), strict=True):
        asked = question(processor, pictures, PROMPT)
        for sentence, likelihood in zip(SENTENCES, packed, strict=True):
            answer = torch.tensor([*model.encode(sentence), model.end])
            tokens = torch.cat([asked["input_ids"][0], answer[:-1]])[None]
            logits = plain(input_ids=tokens, pixel_values=asked["pixel_values"]).logits[0, -len(answer) :]
            assert torch.isclose(likelihood, logits.log_softmax(1)[range(len(answer)), answer].sum(), rtol=0.01)


def test_sampled_answers_have_the_likelihoods_that_a_whole_pass_gives_them(model, shown):
    trunks = list(map(model.trunk, shown))
    sampled = model.sample(trunks, [0, 0, 0.5, 1, 1, 3, 3], 6, lambda tokens: tokens[-1] % 4 == 0)
    for answers, expected in zip(
        sampled, model(trunks, [[each.tokens for each in some] for some in sampled]), strict=True
    ):
        assert len({each.tokens for each in answers}) > 2
        assert [each.log_likelihood for each in answers] == pytest.approx(expected.tolist(), abs=0.01)


def test_in_int8_a_segment_gets_the_same_answers_in_any_batch(model, shown):
    quantise(model)
    trunks, temperatures = list(map(model.trunk, shown)), [0, 1, 1, 2]
    together, alone = (model.sample(some, temperatures, 6, lambda _: False)[-1] for some in (trunks, trunks[1:]))
    assert together == alone


def test_merged_adapters_give_what_they_gave_in_training(model, shown, load, processor):
    before = likelihoods(model, shown)
    add_adapters(model, rank=2)
    adapters = adapter_parameters(model)
    for parameter in adapters.values():
        torch.nn.init.normal_(parameter, std=0.2)
    merge_adapters(merged := LanguageModel(load(), processor, PROMPT), adapters)
    assert torch.allclose(likelihoods(merged, shown), likelihoods(model, shown), rtol=1e-3)
    assert not torch.allclose(likelihoods(merged, shown), before, rtol=1e-2)


def test_special_tokens_in_a_caption_or_in_speech_stay_text(model, shown):
    assert model.decode(model.encode("An <image> <end_of_utterance>")) == " An <image> <end_of_utterance>"
    assert len(model.trunk(shown[0]._replace(speech="<image> hello"))) > len(model.trunk(shown[0]))


def test_the_int8_tower_is_near_the_exact_one(load, processor):
    exact, rough = (Tower(load(), processor, torch.device("cpu"), int8).tokens(PICTURES) for int8 in (False, True))
    assert np.linalg.norm(np.float32(rough - exact)) < 0.05 * np.linalg.norm(np.float32(exact))


def test_only_an_untuned_answer_to_the_default_prompt_is_begun_for_it(model, shown, monkeypatch):
    def asked(settings, rarity=None):
        Writer(model, settings, 1, rarity).write(shown[:1])
        return lengths.pop() - len(model.trunk(shown[0]))

    lengths = []
    monkeypatch.setattr(model, "sample", lambda trunks, *_: lengths.extend(map(len, trunks)) or [])
    assert asked(PretrainedSettings()) == len(model.encode(LEAD_IN))
    assert asked(PretrainedSettings(prompt="Who?")) == asked(PretrainedSettings(), Rarity.unknown()) == 0
