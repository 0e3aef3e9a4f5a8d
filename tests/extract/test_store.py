import shutil

import h5py
import numpy as np
import pytest

from videoprose.common.errors import UserError
from videoprose.extract.settings import FeatureSettings
from videoprose.extract.store import DamagedFeaturesError, Features, StreamStore

ROWS = np.random.default_rng(0).normal(size=(20, 64)).astype(np.float16)


@pytest.fixture
def store(tmp_path):
    store = StreamStore(tmp_path, FeatureSettings().recipes()[0])
    store.write("abcd", Features(ROWS, np.arange(20) + 0.5, "is damaged"))
    return store


def test_rows_come_back_with_their_times(store):
    features = store.read("abcd")
    assert np.array_equal(features.rows, ROWS)
    assert (features.times[1], features.warning) == (1.5, "is damaged")


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-100], lambda data: data.replace(ROWS[3].tobytes(), bytes(128))]
)
def test_a_damaged_file_is_never_read_as_good(store, damage):
    store.path("abcd").write_bytes(damage(store.path("abcd").read_bytes()))
    with pytest.raises(DamagedFeaturesError, match=r"abcd\.h5"):
        store.read("abcd")


def test_a_newer_format_is_refused_by_name(store):
    with h5py.File(store.path("abcd"), "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(UserError, match=r"abcd\.h5 has format version 99"):
        store.read("abcd")


def test_another_recipe_is_refused_by_name(store, tmp_path):
    other = StreamStore(tmp_path, FeatureSettings(rate=2).recipes()[0])
    shutil.copytree(store.folder, other.folder)
    with pytest.raises(UserError, match=r"other feature settings: rate is 1\.0, not 2\.0"):
        other.read("abcd")
