import pytest

from videoprose.common.wording import plural


@pytest.mark.parametrize(
    ("count", "words", "expected"),
    [
        (0, ["video"], "0 videos"),
        (1, ["video"], "1 video"),
        (1200, ["video"], "1,200 videos"),
        (1, ["video is", "videos are"], "1 video is"),
        (2, ["video is", "videos are"], "2 videos are"),
    ],
)
def test_a_count_agrees_with_its_noun_and_verb(count, words, expected):
    assert plural(count, *words) == expected
