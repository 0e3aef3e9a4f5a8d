import math

import pytest

from videoprose.models.pretrained.model import Completion
from videoprose.models.pretrained.question_forms import form_of
from videoprose.models.pretrained.questions import Answer


@pytest.mark.parametrize(
    ("question", "phrases", "labels"),
    [
        ("Is there a person?", ["a person"], [("person",)]),
        ("IS ANYONE THERE", ["someone"], [("person",)]),
        ("Are there any cars in the video?", ["cars"], [("car",)]),
        ("Can you see a dog?", ["a dog"], [("dog",)]),
        ("Is a bus visible, yes or no?", ["a bus"], [("bus",)]),
        ("Is there a cat or a dog?", ["a cat", "a dog"], [("cat",), ("dog",)]),
        ("Is there a red car?", ["a red car"], []),
        ("Is there a person on the roof?", ["a person on the roof"], [("person",)]),
        ("Does anyone trip or fall?", ["someone trip or fall"], [("person",)]),
        ("Is it raining or not?", ["raining"], []),
        ("Is there anyone in the lobby?", ["someone in the lobby"], [("person",)]),
        ("Is somebody around?", ["someone around"], [("person",)]),
        ("Is there a person in the room with a dog?", ["a person in the room with a dog"], [("person",)]),
        ("Anyone there?", ["someone"], [("person",)]),
        ("Any cars?", ["cars"], [("car",)]),
        ("Is there a  car ?", ["a car"], [("car",)]),
        ("In the video, is there a car?", ["a car"], [("car",)]),
        ("Could you please tell me if there is a car?", ["a car"], [("car",)]),
        ("Can you spot a dog?", ["you spot a dog"], []),
        ("Is there a car or truck?", ["a car", "truck"], [("car",), ("truck",)]),
        ("Is there a dog, a cat or a bird?", ["a dog", "a cat", "a bird"], [("dog",), ("cat",), ("bird",)]),
        ("Is there a red or blue car?", ["a red or blue car"], []),
    ],
)
def test_the_detector_is_asked_only_whether_a_thing_or_a_person_is_there(question, phrases, labels):
    form = form_of(question)
    assert (form.kind, [claim.phrase for claim in form.claims], form.detected) == ("yes or no", phrases, labels)


@pytest.mark.parametrize(
    ("question", "options", "second_claim"),
    [
        ("Is it indoors or outdoors?", ("indoors", "outdoors"), "Is it outdoors?"),
        ("Which is it, day or night?", ("day", "night"), "Is it night?"),
        ("Is the door open or closed?", ("open", "closed"), "Is the door closed?"),
        ("Is it a video game or a film?", ("a video game", "a film"), "Is it a film?"),
        ("Is this a cartoon or real footage?", ("a cartoon", "real footage"), "Is this real footage?"),
        ("Is the car red, green, or blue?", ("red", "green", "blue"), "Is the car green?"),
        ("Is the man in a kitchen or in a garden?", ("in a kitchen", "in a garden"), "Is the man in a garden?"),
        ("Is it day or is it night?", ("day", "night"), "Is it night?"),
        ("Day or night?", ("day", "night"), "Is it night?"),
    ],
)
def test_a_choice_has_its_options(question, options, second_claim):
    form = form_of(question)
    assert (form.kind, form.options, form.claims[1].question) == ("choice", options, second_claim)


@pytest.mark.parametrize(
    ("question", "kind", "labels", "count_range"),
    [
        ("How many people are there?", "count", ("person",), None),
        ("how many cars can you see in this scene", "count", ("car",), None),
        ("How many people are wearing a hat?", "count", (), None),
        ("How many bottles are there?", "count", (), None),
        ("Is there more than one person?", "yes or no", ("person",), (2, math.inf)),
        ("Are there 3 or more people?", "yes or no", ("person",), (3, math.inf)),
        ("Are there two dogs?", "yes or no", ("dog",), (2, 2)),
        ("How many people are in the room?", "count", ("person",), None),
        ("How many people are in the car?", "count", (), None),
        ("Can you tell me how many people there are?", "count", ("person",), None),
        ("Count the cars, please.", "count", ("car",), None),
        ("Number of people", "count", ("person",), None),
        ("Is there only one person in the office?", "yes or no", ("person",), (1, 1)),
        ("Are there multiple people?", "yes or no", ("person",), (2, math.inf)),
        ("Can you tell me what he is doing?", "open", (), None),
        ("Could you describe the room?", "open", (), None),
        ("Do you know who this is?", "open", (), None),
        ("What colour is the car?", "open", (), None),
        ("Why does he run or hide?", "open", (), None),
    ],
)
def test_only_what_the_detector_knows_is_counted(question, kind, labels, count_range):
    form = form_of(question)
    assert (form.kind, form.labels, form.count_range) == (kind, labels, count_range)


@pytest.mark.parametrize(
    ("question", "written", "answer"),
    [
        ("How many people?", "There are **three** people.", "3"),
        ("How many people?", "1,200", "1200"),
        ("How many people?", "There are no people.", "0"),
        ("How many people?", "No one.", "0"),
        ("How many people?", "Two or three.", "unsure"),
        ("How many people?", "Twenty-two.", "unsure"),
        ("How many people?", "At least 10.", "unsure"),
        ("How many people?", "A crowd.", "unsure"),
        ("Is it indoors or outdoors?", "It is Outdoors.", "outdoors"),
        ("Is it indoors or outdoors?", "Yes.", "unsure"),
        ("Is it indoors or outdoors?", "Indoors and outdoors.", "unsure"),
        ("Is it a cat or a dog?", "Dog", "a dog"),
        ("Is it a car or a race car?", "A race car.", "a race car"),
        ("Is there a dog?", "**No**, a cat.", "no"),
        ("Is there a dog?", "No one can tell from these frames.", "unsure"),
        ("Is there a dog?", "No idea.", "unsure"),
        ("Is there a dog?", "No, I can't see one.", "no"),
        ("How many people?", "I can't tell: one of the frames is blurred.", "unsure"),
        ("Is it day or night?", "It is hard to say whether it is night.", "unsure"),
        ("Is there a dog?", "Nothing can be made out.", "unsure"),
    ],
)
def test_a_written_answer_is_of_the_kind_that_was_asked_for_or_unsure(question, written, answer):
    assert Answer.from_completion(Completion(written), form_of(question)).text == answer


def test_a_person_on_the_floor_is_beyond_the_small_model_unless_the_posture_is_named():
    ambiguous = ["Is there a person on the floor?", "Is anyone on the ground?", "Tell me if someone is on the floor"]
    plain = ["Is someone lying on the floor?", "Is there a box on the floor?", "Is there a phone on the floor?"]
    assert [form_of(question).needs_logic for question in ambiguous + plain] == [True] * 3 + [False] * 3
