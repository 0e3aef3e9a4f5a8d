import re
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from videoprose.models.objects.tracking import TrackSummary
from videoprose.models.pretrained.model import Completion
from videoprose.models.pretrained.paragraph_prompt import ParagraphPrompt
from videoprose.models.pretrained.prompt_context import PromptContext
from videoprose.models.text import spacy_model
from videoprose.models.text.chapters import chapters, gist, unusual
from videoprose.models.text.paragraphs import built_paragraph, plain_paragraph
from videoprose.models.text.prose import words_of
from videoprose.models.text.visits import visits_paragraph

SITS, STANDS = "A man is sitting on a chair.", "A man is standing up."


def in_a_row(*texts, gap=0):
    return [(text, at * (5 + gap), at * (5 + gap) + 5) for at, text in enumerate(texts)]


def test_one_long_shot_that_was_cut_in_three_is_said_once_and_not_counted():
    assert built_paragraph(in_a_row(SITS, SITS, SITS)) == SITS
    assert plain_paragraph(in_a_row("Ein Hund rennt.", "Ein Hund rennt.", "Es regnet.")) == "Ein Hund rennt. Es regnet."


def test_events_keep_their_order_even_where_one_comes_back():
    on, off = "The light is on.", "The light is off."
    assert built_paragraph(in_a_row(on, off, on)) == f"{on} Then the light is off. {on}"
    assert built_paragraph(in_a_row(on, off, gap=9)) == f"{on} Later, the light is off."


def test_two_men_stay_two_and_a_reverse_is_not_swallowed():
    assert built_paragraph(in_a_row(SITS, STANDS)) == f"{SITS} Then a man is standing up."
    gives, takes = "A man hands a box to a woman.", "A woman hands a box to a man."
    assert built_paragraph(in_a_row(gives, takes)) == f"{gives} Then a woman hands a box to a man."


SUBJECTS, DOINGS = ("A man is", "Ingeborg is", "Two dogs are"), ("walking", "sitting", "eating cake")
PLACES = ("", " in a room", " in front of a wall")


@given(st.lists(st.tuples(*map(st.sampled_from, (SUBJECTS, DOINGS, PLACES))), min_size=1, max_size=6))
def test_a_paragraph_is_its_sentences_word_for_word_with_links(parts):
    texts = [f"{subject} {doing}{place}." for subject, doing, place in parts]
    paragraph = built_paragraph(in_a_row(*texts))
    assert words_of(paragraph.replace("Then ", "")) == words_of(" ".join(text for text, _ in groupby(texts)))
    assert "ingeborg" not in paragraph


def test_nobody_arrives_or_leaves_in_a_moment_that_the_detector_did_not_look_at():
    paragraphs = [visits_paragraph([TrackSummary("person", *span)], [], (0, 5)) for span in ((0.4, 3), (2, 4.6))]
    assert paragraphs == [
        "At the start, one person is there, and is last seen at 0:03.",
        "At 0:02, one person comes into view, and is still there at the end.",
    ]


def test_a_still_cameras_paragraph_takes_who_and_when_from_the_tracks():
    tracks = [
        TrackSummary("person", 6, 19, "left", "right"),
        TrackSummary("person", 62, 90),
        TrackSummary("car", 0, 90),
    ]
    sentences = [(SITS, 6, 12), (SITS, 12, 19), ("A door is opening.", 30, 33), (SITS, 61, 90)]
    assert visits_paragraph(tracks, sentences, (0, 90)) == (
        "There are two visits, by one person each. One vehicle is there throughout. "
        f"At 0:06, one person comes in from the left, and leaves by the right at 0:19. {SITS} "
        "At 0:30, a door is opening. "
        f"At 1:02, one person comes into view, and is still there at the end. {SITS}"
    )


def test_tracks_that_overlap_are_one_visit_which_counts_only_those_seen_at_once():
    tracks = [TrackSummary("person", start, end) for start, end in ((5, 30), (8, 12), (15, 20))]
    assert visits_paragraph(tracks, [], (0, 60)) == "From 0:05 to 0:30, up to two people can be seen at once."


@pytest.mark.parametrize(
    ("draft", "stands"),
    [
        ("A man sits on chairs, and says that 12 apples cost a euro.", True),
        ("In the video a man sits on a chair, while a voice counts twelve apples.", True),
        ("A man sits on a chair twice.", False),
        ("A man sits on a chair, and then he sits again.", False),
        ("A man sits on a chair in a kitchen.", False),
        ("A man sits on a chair five times.", False),
        ("A man sits on a chair in 1999.", False),
        ("Bob sits on a chair.", False),
        ("Sure!", False),
    ],
)
def test_a_draft_that_brings_in_a_noun_a_number_or_a_link_between_events_is_dropped(draft, stands, nlp):
    notes = ParagraphPrompt([(SITS, 0, 5), (SITS, 9, 15)], [("12 apples for a euro", 1, 2)])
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
    assert (
        len(" ".join([*(text for text, _, _ in gist(parts, sentences)), *(each.title for each in parts)]).split()) < 200
    )


def test_title_cards_start_and_name_the_chapters():
    cards = [("Soil", 2, 8), ("Bees\nPart two", 300, 308), ("Bees again", 304, 308), ("Thanks", 895, 900)]
    assert chapters((0, 900), [("A slide.", 0, 900)], [], cards, cards) == [("Soil", 0, 300), ("Bees", 300, 900)]


@pytest.mark.parametrize("place", [0, 17, 47])
@pytest.mark.parametrize("event", ["A man collapses and lies motionless on the floor.", "A man falls."])
def test_one_unusual_event_in_a_routine_is_in_the_summary_and_names_a_chapter(event, place):
    routine = ["A man is walking in a corridor.", "A woman is pushing a trolley.", "Two people are talking at a desk."]
    sentences = [(event if at == place else routine[at // 4 % 3], 15 * at, 15 * at + 15) for at in range(48)]
    parts = chapters((0, 720), sentences, [], [], [])
    assert (event.removesuffix("."), 15 * place, 15 * place + 15) in parts
    summary = [text for text, _, _ in gist(parts, sentences, unusual(sentences))]
    assert (event in summary, len(summary) > 1) == (True, True)


def test_a_sentence_without_a_full_stop_does_not_run_into_the_next():
    sentences = [("A van parks", 0, 2), ("Zoe gets out!", 2, 4), ("it rains", 4, 6)]
    assert built_paragraph(sentences) == "A van parks. Zoe gets out! it rains"
