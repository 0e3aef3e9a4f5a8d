"""`--where`: each value is parsed by its field's type, and one that can't be meant is refused."""

import pytest
from support.folders import Folder, caption

from videoprose.common.errors import UsageError
from videoprose.pipeline.outputs.caption import Observation
from videoprose.pipeline.search.index import SearchIndex

DOG, BOTH, COLOUR = "Is there a dog?", "Is it big and red?", "What colour is it?"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """`never` was asked nothing. `yes` is checked, and `no` has a cell of the user's."""

    def asked(name, duration, answer, probability, colour, camera):
        answers = ((DOG, answer, probability), (BOTH, answer, None), (COLOUR, colour, None))
        observed = Observation(0, duration, answers, (("camera", camera), ("black", 0.1)))
        return caption(name, [], duration=duration, observations=(observed,)).with_sentences(["A."], (), [probability])

    folder = Folder(tmp_path_factory.mktemp("captions"))
    captions = [
        caption("never", ["A."], duration=2),
        asked("no", 4, "no", 0.2, "Black and white.", "still"),
        asked("yes", 70, "yes", 0.95, "Red.", "pan"),
    ]
    folder.write(*captions)
    sheet = folder.sheet()
    sheet.rows[1] |= {"keep": "x", "stars": "4,5", "consent": "N"}
    sheet.rows[2] |= {"checked": "x", "stars": "many", "consent": "WAHR"}
    sheet.save()
    folder.write(*captions)
    return SearchIndex(folder.path)


@pytest.mark.parametrize(
    ("condition", "videos"),
    [
        ("checked", "yes"),
        ('checked="no"', "never no"),
        ("checked=unchecked", "never no"),
        ("Checked == TRUE", "yes"),
        ("checked=rejected", ""),
        (DOG, "yes"),
        (f'{DOG}="yes"', "yes"),
        (f"'{DOG}' = true", "yes"),
        ("is there a dog=“No”", "no"),
        (f"{DOG}=1", "yes"),
        (f"{DOG}!=yes", "no"),
        (f"{DOG}=unsure", ""),
        (f"{DOG}>10%", "no yes"),
        (f"{DOG} probability<0,5", "no"),
        ("confidence>90%", "yes"),
        ("length>=4s", "no yes"),
        ("length>1:00", "yes"),
        ("camera!=still", "yes"),
        (f"{COLOUR}=red", "yes"),
        (f"{COLOUR}=black and white", "no"),
        (f"{COLOUR}!=red", "no"),
        ("keep", "no"),
        ("keep=X", "no"),
        ("keep!=x", "never yes"),
        ('keep=""', "never yes"),
        ("keep=yes", "no"),
        ("consent=yes", "yes"),
        ("consent=False", "no"),
        ("consent!=no", "never yes"),
        ("stars>4", "no"),
        ("stars=4.5", "no"),
        (f"length>=4 and {DOG}=no", "no"),
        (f"{BOTH} AND checked and length>4", "yes"),
        (f"{COLOUR}=black and white and keep", "no"),
        (f'{COLOUR}="red" && black<0.5', "yes"),
    ],
)
def test_a_condition_finds_what_it_says(archive, condition, videos):
    assert sorted(hit.video for hit in archive.search("", where=[condition])) == videos.split()


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        (f"{DOG}=yse", "'yse' is not yes, no or unsure"),
        (f"{DOG}=yes or checked", "is not yes, no or unsure"),
        ("checked=perhaps", "is not yes, no or rejected"),
        ("camera=dolly", "is not still, pan"),
        ("confidence>90", "between 0 and 1"),
        ("length>long", "is not a time"),
        ("length", "as in length>0.5"),
        (f"{BOTH}>0.5", "no numbers or probabilities"),
        ("lenght>4", "Can't filter by 'lenght'"),
        ("keep=x and lenght>4", "Can't filter by 'lenght'"),
        ("checked and", "Can't filter by"),
        ("keep=y", "It has 'x'"),
        ("stars=yes", "'many'"),
        (f"{COLOUR}=rde", "'Red.'"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_refused(archive, condition, cause):
    with pytest.raises(UsageError) as refusal:
        archive.search("", where=[condition])
    assert cause in str(refusal.value)
