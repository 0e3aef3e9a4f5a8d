import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from videoprose.extract.sampling import CentredClip, SampledFrames, sample_times

durations, rates = st.floats(0.01, 2000), st.floats(0.01, 60)


@given(durations, rates)
def test_sampling_by_rate_covers_the_video_evenly(duration, rate):
    times = sample_times(duration, rate, None)
    assert 0 < times[0] <= times[-1] < duration
    assert np.allclose(np.diff(times), 1 / rate)
    assert max(times[0], duration - times[-1]) <= 1 / rate + 1e-9


@given(durations, st.integers(1, 100))
def test_sampling_by_count_takes_the_middles_of_equal_parts(duration, count):
    edges = np.linspace(0, duration, count + 1)
    assert np.allclose(sample_times(duration, None, count), (edges[:-1] + edges[1:]) / 2)


@given(st.integers(1, 50), st.integers(1, 16))
def test_windows_of_sampled_frames_give_each_time_one_row(count, size):
    times = sample_times(10, None, count)
    windows, kept = SampledFrames(size).layout(times, 10)
    assert windows.shape == (-(-count // size), size)
    assert np.array_equal(windows.ravel()[kept], times)
    assert (np.diff(windows.ravel()) >= 0).all()


@given(durations, st.integers(1, 20), st.integers(1, 32))
def test_clips_are_centred_on_their_rows_and_stay_inside_the_video(duration, count, size):
    times = sample_times(duration, None, count)
    windows, kept = CentredClip(size, 0.2).layout(times, duration)
    assert np.array_equal(windows[kept, size // 2], times)
    assert 0 <= windows.min() <= windows.max() <= duration
    assert np.diff(windows).max(initial=0) < 0.2 + 1e-9
