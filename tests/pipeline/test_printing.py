"""What `caption` prints."""

import pytest

from videoprose.pipeline.cli.printing import _span


@pytest.mark.parametrize(
    ("start", "end", "text"),
    [
        (4.2, 3726.0, "0:04-1:02:06"),
        (1.8, 2.3, "0:01.8-0:02.3"),
        (59.96, 59.99, "0:59.96-0:59.99"),
        (59.7, 59.99, "0:59.7-1:00.0"),
        (2, 2, "0:02"),
    ],
)
def test_a_span_has_as_many_decimals_as_tell_its_ends_apart(start, end, text):
    assert _span(start, end) == text
