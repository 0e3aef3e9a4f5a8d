"""The small model's answers, with stand-ins for it and for the specialists."""

import math

import numpy as np
import pytest

from videoprose.models.objects.findings import Sighting
from videoprose.models.pretrained.calibrated_answers import NOISE, CalibratedAnswerer, Specialists
from videoprose.models.pretrained.model import Completion
from videoprose.models.pretrained.prompt_context import PromptContext
from videoprose.models.pretrained.questions import Question

NOBODY, TWO_PEOPLE, CROWD = Sighting(0, 0, True), Sighting(0.99, 2, True), Sighting(0.99, 14, False)


class Naysayer:
    """It always prefers no, and by `opinion` less than for noise."""

    def __init__(self, opinion=0.0, written="10", token_probability=0.9):
        self.opinion, self.asked = opinion, 0
        self.written = Completion(written, (math.log(token_probability),))

    def score(self, conversations, _):
        self.asked += len(conversations)
        return [[-3 + (0 if each.frames[0] is NOISE else self.opinion), -30, -0.1, -30] for each in conversations]

    def generate(self, conversations, _):
        return [[self.written] for _ in conversations]


def answer(text, z_scores=None, model=None, people=None):
    """`z_scores` says how far each phrase stands out among the concepts."""

    def embed(texts):
        return np.array([[(z_scores or {}).get(text, 0)] for text in texts])

    seen = Specialists(np.ones((4, 1)), np.array([[-1.0], [1.0]]), embed, {("person",): people} if people else {})
    question = Question(text, [NOISE // 2] * 4, range(4), PromptContext())
    return CalibratedAnswerer().answer(model or Naysayer(), [question], [seen])[0].text


@pytest.mark.parametrize(
    ("z_score", "opinion", "expected"),
    [(4.4, 0, "yes"), (1.5, 0.6, "yes"), (1.5, 0, "unsure"), (1.5, -0.6, "no"), (4.4, -0.6, "unsure"), (0, 0, "no")],
)
def test_the_pictures_and_the_model_decide_together_and_are_unsure_where_they_differ(z_score, opinion, expected):
    assert answer("Is there a hard hat?", {"a hard hat": z_score}, Naysayer(opinion)) == expected


def test_the_detector_says_whether_there_is_a_person_and_spares_the_model():
    model = Naysayer(opinion=2)
    assert answer("Is there a person?", {"a person": 5}, model, NOBODY) == "no"
    assert (answer("Is anyone there?", {"someone": -5}, model, TWO_PEOPLE), model.asked) == ("yes", 0)
    assert answer("Is there a woman?", {"a woman": 5}, model, NOBODY) == "no"
    assert answer("Is there a woman?", {"a woman": 0, "a man": -2}, model, TWO_PEOPLE) == "yes"
    assert answer("Is there a person?", {"a person": 5}, model, people=None) == "unsure"


@pytest.mark.parametrize(
    ("question", "people", "expected"),
    [
        ("How many people are there?", NOBODY, "0"),
        ("How many people are there?", TWO_PEOPLE, "2"),
        ("How many people are there?", CROWD, "unsure"),
        ("How many people are wearing a hat?", TWO_PEOPLE, "unsure"),
        ("Is there more than one person?", TWO_PEOPLE, "yes"),
        ("Is there more than one person?", CROWD, "yes"),
        ("Are there three people?", TWO_PEOPLE, "no"),
        ("Are there 14 people?", CROWD, "unsure"),
    ],
)
def test_a_count_is_the_detectors_and_never_the_models(question, people, expected):
    assert answer(question, people=people) == expected


@pytest.mark.parametrize(
    ("indoors", "outdoors", "expected"),
    [(2.5, -1, "indoors"), (0, 2, "outdoors"), (2, 1.8, "unsure"), (-1, -4, "unsure")],
)
def test_a_choice_is_one_of_its_options_if_that_stands_out(indoors, outdoors, expected):
    assert answer("Is it indoors or outdoors?", {"indoors": indoors, "outdoors": outdoors}) == expected


@pytest.mark.parametrize(
    ("question", "phrase", "expected"),
    [
        ("Is anyone wearing a hard hat?", "someone wearing a hard hat", "yes"),
        ("Is the man sitting or standing?", "the man sitting", "sitting"),
        ("What is the person wearing?", "Red person", "Red."),
    ],
)
def test_nothing_is_affirmed_of_a_person_where_nobody_is_seen(question, phrase, expected):
    model = Naysayer(written="Red.")
    assert answer(question, {phrase: 5}, model, TWO_PEOPLE) == expected
    assert answer(question, {phrase: 5}, model, NOBODY) == "unsure"


@pytest.mark.parametrize("phrase", ["someone without a helmet", "everyone in a helmet", "the man on the left"])
def test_a_question_that_turns_on_logic_is_not_answered_by_its_nouns(phrase):
    assert answer(f"Is {phrase}?", {phrase: 5}, Naysayer(1)) == "unsure"


@pytest.mark.parametrize(
    ("z_score", "token_probability", "expected"), [(4, 0.9, "Red."), (0, 0.9, "unsure"), (4, 0.2, "unsure")]
)
def test_an_open_answer_stands_only_if_the_frames_show_it(z_score, token_probability, expected):
    model = Naysayer(written="Red.", token_probability=token_probability)
    assert answer("What colour is the car?", {"Red car": z_score}, model) == expected
