import pytest
import torch

from videoprose.common.errors import UserError
from videoprose.models.text import spacy_model
from videoprose.models.text.sentence import ParsedSentence
from videoprose.models.text.triplets import parse_captions
from videoprose.models.text.vocabulary import END, STOP, UNKNOWN, Vocabulary
from videoprose.models.text.word_vectors import read_glove, start_from


@pytest.fixture(scope="module")
def parse():
    nlp = spacy_model.load("en_core_web_sm")
    return lambda caption: next(parse_captions(nlp, [caption]))


@pytest.mark.parametrize(
    ("caption", "triplet"),
    [
        ("A man plays a guitar.", "man / plays / guitar"),
        ("He picks up the ball.", "he / picks up / ball"),
        ("A woman is seen speaking to the camera.", "woman / speaking to / camera"),
        ("We see a boy jumping into a pool.", "boy / jumping into / pool"),
        ("The camera shows a man riding a horse.", "man / riding / horse"),
        ("There is a man talking about cars.", "man / talking about / cars"),
        ("The man begins to play the guitar.", "man / play / guitar"),
        ("The guitar is taken by a man.", "man / taken / guitar"),
        ("a man playing a guitar on stage", "man / playing / guitar"),
        ("A group of people are dancing.", "people / dancing / "),
        ("spread margarine on two slices of white bread", " / spread / margarine"),
        ("season the chicken", " / season / chicken"),
        ("A girl folds a t-shirt.", "girl / folds / t-shirt"),
        ("A red ball bounces.", "ball / bounces / "),
        ("a red car", "car /  / "),
    ],
)
def test_triplets(parse, caption, triplet):
    (sentence,) = parse(caption)
    assert " / ".join(sentence.to_json()["triplet"]) == triplet
    assert ParsedSentence.from_json(sentence.to_json()) == sentence


def test_sentences_end_at_full_stops_and_nowhere_else(parse):
    paragraph = parse("  Mr. Li’s dog runs 2.5 miles, it is tired he stops!\nA café opens... ?")
    assert [" ".join(each.words) for each in paragraph] == [
        "Mr Li's dog runs 2.5 miles it is tired he stops",
        "A café opens",
    ]


def test_a_spacy_model_that_cannot_be_fetched_says_how_to_supply_it(tmp_path, monkeypatch):
    (tmp_path / "micromamba").write_text("#!/bin/sh\necho no route >&2; exit 1")
    (tmp_path / "micromamba").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(spacy_model, "user_cache_path", lambda _: tmp_path / "cache")
    with pytest.raises(UserError, match=r"(?s)no route.*triplets.spacy_model=FOLDER"):
        spacy_model.locate("xx_not_installed")
    assert not list(tmp_path.glob("cache/*/xx_not_installed"))


def test_vocabulary_round_trip_gives_prose_in_the_usual_spelling():
    sentences = [
        ParsedSentence(tuple(text.split())) for text in ("The man likes TV", "the TV likes the man", "Man sleeps")
    ]
    vocabulary = Vocabulary.build(sentences, min_count=2)
    numbers = vocabulary.encode(sentences)
    assert (numbers.count(STOP), numbers[-2:]) == (2, [UNKNOWN, END])
    assert vocabulary.decode(numbers) == ["The man likes TV.", "The TV likes the man.", "Man."]


def test_rare_words_are_dropped_only_where_there_is_text_enough():
    rare, common = ParsedSentence(("an", "emu")), ParsedSentence(("a", "cat"))
    assert Vocabulary.build([rare, *[common] * 4], None).words == ["a", "cat", "an", "emu"]
    assert Vocabulary.build([rare, *[common] * 40], None).words == ["a", "cat"]


def test_word_vectors_start_from_glove_and_other_words_keep_their_noise(tmp_path):
    glove = tmp_path / "glove.txt"
    glove.write_bytes(b"\xef\xbb\xbfcat 1 0\r\n\r\nat name@domain.com 5 5\r\ndog -1 0\r\nat 0 0\r\n")
    vocabulary, embedding = Vocabulary(["Cat", "dog", "at", "emu"]), torch.nn.Embedding(9, 4)
    before = embedding.weight.clone()
    start_from(str(glove), embedding, vocabulary)
    cat, dog, at, emu = embedding.weight[5:]
    assert cat[0] == -dog[0] > 0
    assert cat[1] == dog[1] == at[0] == 0
    assert torch.equal(emu, before[8])


def test_wider_vectors_keep_their_distances(tmp_path):
    (tmp_path / "glove.txt").write_text("a 0 0 0 0 7\nb 0 0 1 0 7\nc 0 0 3 0 7\n")
    embedding = torch.nn.Embedding(8, 2)
    start_from(str(tmp_path / "glove.txt"), embedding, Vocabulary(["a", "b", "c"]))
    a, b, c = embedding.weight[5:]
    assert (torch.dist(a, c) / torch.dist(a, b)).item() == pytest.approx(3, rel=1e-4)


def test_word_vectors_from_a_hub_model_put_like_words_together():
    embedding = torch.nn.Embedding(10, 4)
    start_from(
        "sentence-transformers/all-MiniLM-L6-v2", embedding, Vocabulary(["car", "truck", "cooking", "baking", "sky"])
    )
    distances = torch.cdist(embedding.weight[5:], embedding.weight[5:]) + 99 * torch.eye(5)
    assert distances.argmin(1)[:4].tolist() == [1, 0, 3, 2]


def test_a_cut_glove_file_is_refused_by_line(tmp_path):
    (tmp_path / "glove.txt").write_text("cat 1 2 3\ndog 1 2")
    with pytest.raises(UserError, match=r"glove.txt, line 2: expected a word and then 3 numbers"):
        read_glove(tmp_path / "glove.txt", {"cat", "dog"})


def test_real_glove(real_data):
    found = read_glove(real_data / "formats/glove.6B.50d.sample.txt", {"the", "man", "qqqq"})
    assert {word: len(vector) for word, vector in found.items()} == {"the": 50, "man": 50}
