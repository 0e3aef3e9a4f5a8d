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
