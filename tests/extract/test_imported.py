import h5py
import numpy as np
import pytest

from videoprose.common.errors import UserError, VideoError
from videoprose.extract.imported import ImportedStream, side_by_side

ROWS = np.arange(6.0).reshape(3, 2)


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("-a_1.npy", ""),
        ("-a_1.mp4.npy", ""),
        ("-a_1_resnet.npy", "{id}_resnet.npy"),
        ("-a_1/rgb.npy", "{id}/rgb.npy"),
    ],
)
def test_npy_layouts(file, source, tmp_path):
    folder = tmp_path / "features [1]"
    (folder / file).parent.mkdir(parents=True)
    np.save(folder / file, ROWS)
    (folder / "._junk.npy").write_bytes(b"\0")
    stream = ImportedStream(folder / source)
    assert list(stream.ids) == ["-a_1"]
    assert np.array_equal(stream.read("-a_1"), ROWS)


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (np.empty((0, 4)), "empty"),
        (ROWS * np.nan, "NaN"),
        (np.ones((2, 3, 4)), "shape"),
        (["x"], "no array of numbers"),
    ],
)
def test_a_bad_array_fails_its_video_alone(array, reason, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["good"], file["bad"] = ROWS, array
    stream = ImportedStream(tmp_path / "a.h5")
    assert np.array_equal(stream.read("good"), ROWS)
    with pytest.raises(VideoError, match=reason):
        stream.read("bad")


def test_pickled_arrays_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"rows": 1}]))
    with pytest.raises(VideoError, match="no array of numbers"):
        ImportedStream(tmp_path).read("a")


def test_a_folder_of_two_streams_asks_for_a_pattern_for_each(tmp_path):
    for name in ("x_bn", "x_resnet", "y_bn", "y_resnet"):
        np.save(tmp_path / name, ROWS)
    with pytest.raises(UserError, match=r"\{id\}_bn.npy' --features .*\{id\}_resnet.npy"):
        ImportedStream(tmp_path)


def test_streams_of_different_lengths_meet_at_the_same_relative_time():
    joined = side_by_side([np.arange(2.0)[:, None], np.arange(6.0)[:, None]])
    assert joined.T.tolist() == [[0, 0, 0, 1, 1, 1], [0, 1, 2, 3, 4, 5]]
