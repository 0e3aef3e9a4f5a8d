import os

import numpy as np
import pytest

from videoprose.eval import embedding_cache
from videoprose.eval.embedding_cache import cached_embeddings, trim_cache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(embedding_cache, "cache_folder", lambda: tmp_path / "references")
    return tmp_path / "references"


def stored(encoder, references, fresh):
    """The value that the cache holds, which is `fresh` if it had to be computed."""
    return cached_embeddings(encoder, references, lambda: np.full((2, 3), fresh, np.float32))[0, 0]


def test_only_another_encoder_or_other_references_are_embedded_again(folder):
    assert stored("small", ["A man runs."], fresh=1) == 1
    assert stored("small", ["A man runs."], fresh=2) == 1
    assert stored("large", ["A man runs."], fresh=3) == 3
    assert stored("small", ["A man runs.", "He stops."], fresh=4) == 4


def test_a_damaged_file_is_replaced(folder):
    stored("small", ["A man runs."], fresh=1)
    (file,) = folder.iterdir()
    file.write_bytes(file.read_bytes()[:-5])
    assert [stored("small", ["A man runs."], fresh) for fresh in (2, 3)] == [2, 2]


def test_a_cache_that_cannot_be_written_costs_only_time(folder):
    folder.write_text("not a folder")
    assert [stored("small", ["A man runs."], fresh) for fresh in (1, 2)] == [1, 2]
    trim_cache()


def test_trimming_deletes_what_was_used_longest_ago(folder, monkeypatch):
    for text in ("used again", "forgotten"):
        stored("small", [text], fresh=1)
    for file in folder.iterdir():
        os.utime(file, (0, 0))
    stored("small", ["used again"], fresh=2)
    monkeypatch.setattr(embedding_cache, "MAX_BYTES", file.stat().st_size)
    trim_cache()
    assert [stored("small", [text], fresh=3) for text in ("used again", "forgotten")] == [1, 3]
