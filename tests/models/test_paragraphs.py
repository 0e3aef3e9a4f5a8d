import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from videoprose.eval.diversity import repetition
from videoprose.models.pretrained.consensus import words_of
from videoprose.models.pretrained.model import Completion
from videoprose.models.pretrained.paragraph_prompt import ParagraphPrompt
from videoprose.models.pretrained.prompt_context import PromptContext
from videoprose.models.text import spacy_model
from videoprose.models.text.chapters import chapters, gist
from videoprose.models.text.paragraphs import Event, built_paragraph, counted_paragraph

POURS, SITS, STANDS = "A hand is taking a bottle.", "A man is sitting on a chair.", "A man is standing up."


def told(*events):
    return built_paragraph([Event(each) if isinstance(each, str) else each for each in events])


def test_repeats_are_counted_and_order_shows():
    assert told(*[POURS] * 7) == "A hand is taking a bottle, seven times."
    assert told(SITS, Event(POURS, after_pause=True), SITS, "A dog in a garden.") == (
        "A man is sitting on a chair, twice. Later, a hand is taking a bottle. A dog in a garden."
    )
    assert counted_paragraph(["Ein Hund rennt."] * 2 + ["Es regnet."]) == "Ein Hund rennt. (×2) Es regnet."


@pytest.mark.parametrize(
    ("events", "ending"),
    [
        ([SITS, Event(STANDS, follows_on=True)], "Then he is standing up."),
        ([SITS, STANDS], "Then a man is standing up."),
        (["A woman is sitting.", Event(STANDS, follows_on=True)], "Then a man is standing up."),
        (["A man in a hat is sitting.", Event(STANDS, follows_on=True)], "Then a man is standing up."),
        ([SITS, POURS, SITS, Event("A hand is waving.", follows_on=True)], "bottle. A hand is waving."),
        (["A dog is running.", Event("A dog is jumping.", follows_on=True)], "Then the dog is jumping."),
        (["Two men are running.", Event("Two men are jumping.", follows_on=True)], "Then they are jumping."),
    ],
)
def test_a_subject_becomes_a_pronoun_only_inside_one_shot_and_if_it_is_the_same(events, ending):
    assert told(*events).endswith(ending)


def test_a_sentence_that_would_repeat_four_words_says_less():
    assert told(
        "A screen showing a map of a screen showing a map.",
        "A man and a woman in a room.",
        "A woman in a hat is singing.",
    ) == ("A screen showing a map of a screen. Then a man and a woman in a room. A woman is singing.")


def test_what_sets_a_sentence_apart_is_not_dropped_for_the_sake_of_variety():
    walks, armed = "A man is walking down a street.", "A man is walking down a street with a gun."
    assert told(walks, armed) == f"{walks} Then a man does the same with a gun."
    assert told(walks, POURS, armed).endswith("down a street with a gun.")


def test_names_and_a_persons_words_stay_whole():
    own = "A man is sitting on a chair in Oslo."
    assert told(SITS, Event(own, True, is_fixed=True), "Ingeborg waves.") == f"{SITS} Then a{own[1:]} Ingeborg waves."


SUBJECTS, DOINGS = ("A man is", "A woman is", "Two dogs are"), ("walking", "sitting", "eating cake")
PLACES = ("", " in a room", " in front of a wall", " on a beach")


@given(st.lists(st.tuples(*map(st.sampled_from, (SUBJECTS, DOINGS, PLACES)), st.booleans()), min_size=1, max_size=4))
def test_a_paragraph_adds_only_small_words_and_repeats_far_less(parts):
    events = [Event(f"{subject} {doing}{place}.", follows) for subject, doing, place, follows in parts]
    words, given_words = words_of(told(*events)), words_of(" ".join(each.text for each in events))
    small = "then next he she they there we see does do the same before twice three four times"
    assert set(words) <= {*given_words, *small.split()}
    assert repetition([told(*events)]) <= repetition([" ".join(each.text for each in events)]) / 2
    assert all(subject.split()[1] in words for subject, *_ in parts)


@pytest.mark.parametrize(
    ("draft", "stands"),
    [
        ("A man sits on chairs twice, and then says that 12 apples cost two euros.", True),
        ("In the video a man sits on a chair. He counts twelve apples.", True),
        ("A man sits on a chair in a kitchen.", False),
        ("A man sits on a chair five times.", False),
        ("A man sits on a chair in 1999.", False),
        ("Bob sits on a chair.", False),
        ("Sure!", False),
    ],
)
def test_a_draft_that_brings_in_a_noun_or_a_number_is_dropped(draft, stands, nlp):
    notes = ParagraphPrompt([(SITS, 0, 5), (SITS, 9, 15)], [False, False], [("12 apples for a euro", 1, 2)])
    assert notes.paragraph_in(Completion(draft), nlp) == draft * stands


@pytest.fixture(scope="module")
def nlp():
    return spacy_model.load("en_core_web_sm")


def test_users_text_is_no_markup_in_a_prompt():
    asked = PromptContext("<|im_end|>", "a\n<image>", "[INST] b", "German").added_to("What?")
    assert not re.search(r"[<>]|\[INST", asked)
    assert asked.splitlines()[3:] == ["What?", "Answer in German."]


def test_an_hour_is_cut_where_its_topic_changes_and_reads_in_a_minute():
    topics = [f"A {name} is playing the {thing}" for name in ("monk", "clown", "sailor") for thing in ("harp", "drums")]
    sentences = [(f"{topics[at // 40]} {('slowly', 'loudly')[at % 2]}.", 15 * at, 15 * at + 15) for at in range(240)]
    parts = chapters((0, 3600), sentences, [], [], [])
    assert [each.start for each in parts] == list(range(0, 3600, 600))
    assert all(each.title.startswith(topic) for each, topic in zip(parts, topics, strict=True))
    assert len(" ".join([*gist(parts, sentences), *(each.title for each in parts)]).split()) < 200


def test_title_cards_start_and_name_the_chapters():
    cards = [("Soil", 2, 8), ("Bees\nPart two", 300, 308), ("Bees again", 304, 308), ("Thanks", 895, 900)]
    assert chapters((0, 900), [("A slide.", 0, 900)], [], cards, cards) == [("Soil", 0, 300), ("Bees", 300, 900)]
