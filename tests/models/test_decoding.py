import itertools
import re

import pytest
import torch
from support.toy_models import CPU, VOCABULARY, random_videos, toy_model

from videoprose.eval.diversity import repetition
from videoprose.models.batch import Videos
from videoprose.models.caption_model import DecodingState
from videoprose.models.decoding.beam import beam_search
from videoprose.models.decoding.describe import describe
from videoprose.models.decoding.rules import Rules
from videoprose.models.settings import DecodingSettings
from videoprose.models.text import ngrams
from videoprose.models.text.grammar import FINITE, word_roles
from videoprose.models.text.sentence import Length, ParsedSentence
from videoprose.models.text.vocabulary import END, START, STOP, UNKNOWN, Vocabulary

ONE_VIDEO = Videos.stack(random_videos([3]), CPU)


class Bigrams(torch.nn.Module):
    """A captioner whose next word depends on the last one alone."""

    max_frames, device, rarity, ngrams = 10, CPU, torch.ones(len(VOCABULARY)), torch.zeros(0)
    roles, length = torch.zeros(len(VOCABULARY), dtype=torch.uint8), None

    def __init__(self, logits):
        super().__init__()
        self.logits = logits

    def start(self, videos):
        return DecodingState({}, {})

    def planned_length(self, state):
        return self.length

    def step(self, state, words):
        return self.logits[words[:, -1]].clone()


def following(*chain):
    logits = torch.rand(len(VOCABULARY), len(VOCABULARY), generator=torch.Generator().manual_seed(0))
    for word, successor in itertools.pairwise([START, *chain]):
        logits[word, successor] = 10
    return Bigrams(logits)


@pytest.mark.parametrize("length_penalty", [0, 1.6])
@pytest.mark.parametrize("seed", range(5))
def test_a_wide_beam_finds_what_trying_every_caption_finds(seed, length_penalty):
    logits = 2 * torch.randn(8, 8, generator=torch.Generator().manual_seed(seed))
    logits[:, STOP] = -torch.inf

    def merit(words):
        total = sum(logits.log_softmax(1)[pair] for pair in itertools.pairwise([START, *words]))
        return total / ((5 + len(words)) / 6) ** length_penalty

    closed = [[*words, END] for length in (1, 2) for words in itertools.product([5, 6, 7], repeat=length)]
    every = closed + [list(words) for words in itertools.product([5, 6, 7], repeat=3)]
    settings = DecodingSettings(beam_width=50, length_penalty=length_penalty, block_ngrams=0, max_words=3)
    rules = Rules(Vocabulary(["x", "y", "z"]), Bigrams.roles[:8], 0)
    assert beam_search(Bigrams(logits), ONE_VIDEO, settings, rules) == [max(every, key=merit)]


def caption(model, **settings):
    return describe(model, VOCABULARY, random_videos([3]), DecodingSettings(**settings))[0]


def test_consensus_prefers_what_many_sentences_share_to_the_single_likeliest():
    man, dog, runs, jumps, ball, red = VOCABULARY.numbers(["man", "dog", "runs", "jumps", "ball", "red"])
    chances = torch.zeros(len(VOCABULARY), len(VOCABULARY))
    chances[START, [man, red]] = torch.tensor([0.35, 0.65])
    chances[red, dog] = 1
    chances[dog, [runs, jumps, ball]] = torch.tensor([0.4, 0.3, 0.3])
    chances[chances.sum(1) == 0, END] = 1
    assert caption(Bigrams(chances.log()), search="beam", beam_width=5, length_penalty=0) == ["Man."]
    assert caption(Bigrams(chances.log()), search="consensus")[0].startswith("Red dog")


def test_consensus_passes_over_a_join_that_no_person_wrote_unless_it_is_sure():
    man, dog, runs, ball = VOCABULARY.numbers(["man", "dog", "runs", "ball"])

    def written(chance_of_ball, **settings):
        chances = torch.zeros(len(VOCABULARY), len(VOCABULARY))
        chances[START, man] = chances[man, runs] = 1
        chances[runs, [ball, dog]] = torch.tensor([chance_of_ball, 1 - chance_of_ball])
        chances[chances.sum(1) == 0, END] = 1
        model = Bigrams(chances.log())
        model.ngrams = ngrams.commonest([[dog, END], [ball, STOP, man, runs, dog, END]]).unique()
        return caption(model, search="consensus", **settings)

    assert written(0.65, fluency=0) == written(1.0) == ["Man runs ball."]
    assert written(0.65) == ["Man runs dog."]


def test_consensus_writes_the_length_that_is_planned():
    man, runs, fast, over, park = VOCABULARY.numbers(["man", "runs", "fast", "over", "park"])
    chances = torch.zeros(len(VOCABULARY), len(VOCABULARY))
    chances[START, man] = chances[man, runs] = chances[fast, over] = chances[over, park] = 1
    chances[runs, [fast, END]] = torch.tensor([0.36, 0.64])
    chances[chances.sum(1) == 0, END] = 1
    model, written = Bigrams(chances.log()), []
    for words in (2, 6):
        model.length = Length(1, words)
        written += caption(model, search="consensus", consensus_samples=2000)
    assert written == ["Man runs.", "Man runs fast over park."]


def taught_by(texts):
    """Whether each of some sentences may end, by rules that are learned from captions: subject, verb and the rest."""
    sentences = [
        ParsedSentence(tuple(text.split()), (subject,), tuple(verb.split())) for text, subject, verb in texts * 20
    ]
    vocabulary = Vocabulary.build(sentences, 1)
    rules = Rules(vocabulary, word_roles(sentences, vocabulary), 0)

    def may_end(text):
        words = vocabulary.numbers(text.split())
        scores = torch.zeros(1, len(vocabulary))
        rules.forbid_broken_prose(scores, torch.tensor([[START, *words]]))
        return bool(scores[0, END].isfinite()) and rules.is_whole(words)

    return may_end


@pytest.mark.parametrize(
    ("text", "is_whole"),
    [
        ("a man in the car", False),
        ("a man walked to the car", True),
        ("a man walked to", False),
        ("a man got out", True),
        ("a man talking to a woman", False),
        ("two men are talking to a man", False),
        ("a man is talking to a man", False),
        ("a man is talking to another man", True),
        ("two men are talking to a woman", True),
        ("a woman is talking to a man", True),
    ],
)
def test_only_a_whole_sentence_may_end(text, is_whole):
    captions = [
        ("a man in a hat walked to the car", "man", "walked to"),
        ("a man got out", "man", "got out"),
        ("two men are talking to a woman", "men", "talking to"),
        ("a woman is talking to another man", "woman", "talking to"),
    ]
    assert taught_by(captions)(text) == is_whole


def test_where_captions_are_phrases_no_verb_is_asked_for():
    assert taught_by([("red ball", "ball", ""), ("green cone", "cone", ""), ("cone is red", "cone", "is")])(
        "green ball"
    )


@pytest.mark.parametrize(("chance_of_a_verb", "expected"), [(0.4, "Man runs."), (0.02, "Man park.")])
def test_consensus_prefers_a_whole_sentence_but_leaves_a_phrase_that_the_model_is_sure_of(chance_of_a_verb, expected):
    man, runs, park = VOCABULARY.numbers(["man", "runs", "park"])
    chances = torch.zeros(len(VOCABULARY), len(VOCABULARY))
    chances[START, man] = 1
    chances[man, [runs, park]] = torch.tensor([chance_of_a_verb, 1 - chance_of_a_verb])
    chances[chances.sum(1) == 0, END] = 1
    model = Bigrams(chances.log())
    assert caption(model, search="consensus") == ["Man park."]
    model.roles = FINITE * (torch.arange(len(VOCABULARY)) == runs)
    assert caption(model, search="consensus") == [expected]


both_searches = pytest.mark.parametrize("search", ["beam", "consensus"])


@both_searches
def test_blocking_breaks_a_loop(search):
    model = following(6, 8, 12, 7, 6)
    assert repetition(caption(model, search=search, block_ngrams=0, max_words=30)) > 0.5
    assert repetition(caption(model, search=search, block_ngrams=4, max_words=30)) == 0


@both_searches
def test_a_short_sentence_is_not_written_twice(search):
    assert caption(following(6, 8, STOP, 6), search=search, max_words=11) == ["Man runs."]


@both_searches
@pytest.mark.parametrize("chain", [[END], [UNKNOWN, END], [6, 8, 13, END], [6, STOP, STOP]], ids=str)
def test_a_model_that_wants_broken_prose_does_not_get_it(chain, search):
    sentences = caption(following(*chain), search=search, max_words=20)
    assert sentences
    assert all(re.fullmatch(r"[A-Z][a-z ]*\.", each) and not each.endswith(" the.") for each in sentences)


def test_without_whole_sentences_the_search_writes_what_the_model_wants():
    assert caption(following(6, 8, 13, END), search="beam", whole_sentences=False) == ["Man runs the."]
    cut_short = {"search": "beam", "max_words": 4}
    assert caption(following(6, 8, STOP, 7, 9, END), **cut_short) == ["Man runs."]
    assert caption(following(6, 8, STOP, 7, 9, END), **cut_short, whole_sentences=False) == ["Man runs.", "Dog."]


@both_searches
@pytest.mark.parametrize("name", ["sfg", "sgn"])
def test_captions_keep_within_max_words(name, search):
    settings = DecodingSettings(search=search, beam_width=2, max_words=5)
    captions = describe(toy_model(name), VOCABULARY, random_videos([4, 900]), settings)
    assert all(1 <= len(" ".join(sentences).split()) <= 5 for sentences in captions)
