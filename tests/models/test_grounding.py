from collections import Counter

import numpy as np
import pytest

from videoprose.models.pretrained.consensus import DocumentFrequency
from videoprose.models.pretrained.generator import CaptionGenerator
from videoprose.models.pretrained.grounding import Evidence, concepts, reference_weights
from videoprose.models.pretrained.lora_trainer import _turns
from videoprose.models.pretrained.model import Completion, Conversation, Model, TrainingExample
from videoprose.models.text.clauses import shorter_forms, with_verb

WRITER = CaptionGenerator("Describe it.", "first sentence", 60, samples=9)


def seeing(*words):
    """Evidence for which a text's cosine is 0.05 for each of these words that it has."""

    def embed(texts):
        return np.array([[0.05 * sum(word in text for word in words)] for text in texts])

    return Evidence(np.ones(1), embed(concepts()), embed)


def best(evidence, plain, hinted):
    (choice,) = WRITER.choose([Completion(text) for text in (*(plain * 6)[:6], *(hinted * 3)[:3])], evidence)
    return choice


@pytest.mark.parametrize(
    "whole",
    [
        "A man [is ]singing on stage.",
        "Two women [are ]sitting and talking.",
        "A man and woman [are ]dancing.",
        "A small cat and a black dog [are ]sitting on a bed.",
        "A white airplane [is ]flying.",
        "A group of people [is ]standing.",
        "A man in a suit [is ]driving a bus.",
        "A man wearing a red shirt [is ]speaking.",
        "A woman [is ]wearing a hat.",
        "A bus [is ]turning.",
        "A young smiling woman.",
        "A black steering wheel.",
        "A red fishing boat on a lake.",
        "A car racing game.",
        "A baby changing table.",
        "A hand drawing of a house.",
        "A man holding a cup walks in.",
        "A man in a dining room.",
        "A man in a cooking show.",
        "A large swimming pool.",
        "A stage with a man singing.",
        "A close-up of a person cutting bread.",
        "A man walks home singing.",
        "A game, showing a player running.",
        "A man is sitting and eating.",
        "Ein Mann im Ring.",
    ],
)
def test_a_phrase_gets_its_verb_only_where_its_subject_is_plain(whole):
    phrase = whole.replace("[is ]", "").replace("[are ]", "")
    assert with_verb(phrase) == with_verb(with_verb(phrase)) == whole.replace("[", "").replace("]", "")


@pytest.mark.parametrize(
    ("sentence", "forms"),
    [
        ("A man in a red shirt is singing.", ["A man is singing."]),
        ("A dog is running on a beach with a ball.", ["A dog is running on a beach.", "A dog is running."]),
        ("A man and a woman are standing in front of a wall.", ["A man and a woman are standing."]),
        ("A young man and a woman in a room.", ["A young man and a woman."]),
        ("A big room with a fire in the background.", ["A big room."]),
        ("A talk show.", []),
    ],
)
def test_a_sentence_stays_whole_without_a_phrase(sentence, forms):
    assert [form for form, _ in shorter_forms(sentence)] == forms


def test_the_frames_choose_between_sentences_that_are_said_as_often():
    said = ["A dog is running.", "A cat is running."]
    assert [best(seeing(animal), said, said).text for animal in ("dog", "cat")] == said


def test_answers_that_all_copy_a_hint_dont_outvote_the_others():
    assert best(seeing("dinosaur"), ["A man is boxing."], ["A dinosaur is roaring."]).text == "A man is boxing."


@pytest.mark.parametrize("loop", ["A video of a video of a video.", "A cartoon character and a cartoon character."])
def test_a_sentence_that_loops_is_chosen_only_if_all_do(loop):
    evidence, sound = seeing("video", "cartoon"), "A man and a woman are in a room."
    assert best(evidence, [loop], [loop, sound]).text == sound
    assert best(evidence, [loop], [loop]).text == loop


def test_a_phrase_goes_only_if_neither_the_frames_nor_the_other_sentences_have_it():
    long, others = "A dog is running on a beach.", ["A dog runs.", "A puppy is running.", "Dogs play."] * 2
    assert best(seeing("dog is running"), [long, *others], [long]).text == "A dog is running."
    assert best(seeing("dog is running", "beach"), [long, *others], [long]).text == long
    assert best(seeing("dog is running"), [long], [long]).text == long


def test_confidence_rises_with_agreement_and_with_the_frames_support():
    dog, others = "A dog is running.", ["A car stops.", "A bell rings.", "Rain falls.", "Eggs fry.", "Men row."]
    alone, agreed = (best(seeing("running"), [dog, *rest], [dog]) for rest in (others, []))
    seen = best(seeing("running", "dog is"), [dog], [dog])
    assert {alone.text, agreed.text, seen.text} == {dog}
    assert 0 < alone.confidence < 0.5 < agreed.confidence < seen.confidence < 1


class Parrot(Model):
    score = None

    def generate(self, conversations, sampling):
        return [[Completion(each.text)] * len(sampling.temperatures) for each in conversations]


@pytest.mark.parametrize(("samples", "hinted"), [(1, 0), (2, 1), (9, 3), (10, 3)])
def test_a_third_of_the_answers_have_hints_unless_the_model_is_tuned_or_the_prompt_is_the_users(samples, hinted):
    def with_hints(part, idf=None):
        writer = CaptionGenerator("Describe it.", part, 60, samples, idf=idf)
        (answers,) = writer.generate(Parrot(), [Conversation(writer.prompt)], [seeing("zebra")])
        assert len(answers) == samples
        return sum(each.text.startswith("Hints: a zebra, ") for each in answers)

    assert (with_hints("first sentence"), with_hints("all, as a sentence", DocumentFrequency.unknown())) == (hinted, 0)
    assert with_hints("all") == 0


def test_a_reference_is_trained_on_as_often_as_the_frames_can_show_it():
    said = ["a man cooks", "a man is talking about cooking", "a rocket lands"] * 10
    supports = [0.02, 0.02, -0.1] * 10
    turns = Counter(
        said[at] for at in _turns(TrainingExample(None, said, reference_weights(said, supports, False)), [0])
    )
    assert (turns.total(), turns[said[0]] >= 24, turns[said[1]] <= 5, turns[said[2]] <= 3) == (30, True, True, True)
    heard = reference_weights(said, supports, True)
    assert (heard[0], np.mean(heard)) == (heard[1], pytest.approx(1))
