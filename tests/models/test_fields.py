"""The user's own fields, and detailed captions, from what models really answer."""

import pytest

from videoprose.models.descriptions import camera_sentence, paragraph_in, with_camera
from videoprose.models.fields import UserField, read_fields
from videoprose.models.pretrained.model import Completion

FIELDS = [UserField.parse(text) for text in ("mood", "Light : Day | night", "people: number", "has text")]


@pytest.mark.parametrize(
    ("answer", "cells"),
    [
        ('{"mood": "calm", "Light": "Day", "people": 2, "has text": "no"}', ["calm", "Day", "2", "no"]),
        (
            '```json\n{"Mood": "a\\nb", "light": "DAY", "people": "2.0", "has text": true}\n```',
            ["a b", "Day", "2", "yes"],
        ),
        (
            '<think>{</think>Sure: {"mood": ["a", "b"], "Light": null, "people": 0, "has text": "", "x": 1} Done.',
            ["a, b", "unsure", "0", "unsure"],
        ),
    ],
)
def test_an_answer_is_read_however_it_is_wrapped(answer, cells):
    assert read_fields(FIELDS, answer) == dict(zip(["mood", "Light", "people", "has text"], cells, strict=True))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("It is calm.", "no whole JSON"),
        ('{"mood": "calm", "Light": "Da', "no whole JSON"),
        ('{"mood": "calm", "Light": "Day", "has text": "no"}', 'lacks "people"'),
        ('{"mood": "calm", "Light": "dusk", "people": 2, "has text": "no"}', "not one of Day, night"),
        ('{"mood": "calm", "Light": "Day", "people": NaN, "has text": "no"}', "not a number"),
        ('{"mood": {"a": 1}, "Light": "Day", "people": 2, "has text": "no"}', "not a few words"),
    ],
)
def test_an_invalid_answer_is_refused_with_its_cause(answer, cause):
    with pytest.raises(ValueError, match=cause):
        read_fields(FIELDS, answer)


def test_a_paragraph_has_no_lead_in_no_cut_sentence_and_only_the_measured_camera():
    answer = (
        "Sure! Here is a description:\n\nThe video shows a **brown** dog on a lawn. The camera slowly zooms in.\n"
        "In the video, it looks at the camera. The light is"
    )
    camera = camera_sentence({"camera": "pan", "camera_direction": "left"})
    assert with_camera(paragraph_in(Completion(answer, is_finished=False)), camera) == (
        "A brown dog on a lawn. It looks at the camera. The camera pans left."
    )


def test_nothing_is_said_of_a_camera_that_could_not_be_followed():
    assert with_camera("A dog runs.", camera_sentence({"camera": "unknown"})) == "A dog runs."


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("She walks to a café as the camera slowly pans left.", "She walks to a café."),
        ("She waves, and the camera zooms in on her face.", "She waves."),
        ("She pours tea, with the camera remaining static.", "She pours tea."),
        ("As the camera pans left, she walks to a café.", "She walks to a café."),
        ("The camera follows him as he runs down the street.", "He runs down the street."),
        ("The camera remains still while the dog eats.", "The dog eats."),
        ("The camera pans across a harbour at dusk.", "A harbour at dusk."),
        ("A handheld camera follows a man in a red coat.", "A man in a red coat."),
        ("The camera tilts up, revealing a tower, and then the camera zooms in.", "A tower."),
        ("The camera pans in a slow arc.", ""),
        ("Throughout the shot, the camera stays fixed.", ""),
        ("Meanwhile, the camera moves closer.", ""),
        ("A woman with a camera follows a dog.", "A woman with a camera follows a dog."),
        ("A man holds the camera steady.", "A man holds the camera steady."),
        ("She walks to the camera slowly moving her arms.", "She walks to the camera slowly moving her arms."),
    ],
)
def test_a_guess_at_the_cameras_movement_goes_and_what_happens_stays(written, expected):
    assert (
        with_camera(f"{written} It rains.", "The camera is still.")
        == f"{expected} It rains. The camera is still.".strip()
    )


def test_a_number_field_may_have_a_name_that_begins_like_a_question():
    assert UserField.parse("can count: number").is_number
