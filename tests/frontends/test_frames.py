import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boaw_mlops.frontends import frames
from boaw_mlops.frontends.frames import write_frames


@given(st.lists(st.integers(0, 59)), st.sampled_from([1, 10**6]))
def test_rows_are_taken_as_numpy_takes_them(rows, in_memory):
    values, rows = np.arange(180, dtype=np.float32).reshape(60, 3), np.array(rows, int)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frames, "IN_MEMORY", in_memory)
        patch.setattr(frames, "_SPAN", 100)
        np.testing.assert_array_equal(
            write_frames(np.split(values, 6), None).take(rows), values[rows]
        )


@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux tells how much of a mapping is resident")
def test_mapped_frames_leave_memory_once_they_are_read(tmp_path, monkeypatch):
    def resident():
        return sum(m.rss for m in psutil.Process().memory_maps() if str(tmp_path) in m.path)

    monkeypatch.setattr(frames, "IN_MEMORY", 1)
    mapped = write_frames((np.full((1024, 64), n) for n in range(64)), None, tmp_path)
    assert mapped.values.max() == 63
    assert resident() >= mapped.values.nbytes
    for number, rows in enumerate(mapped):
        assert (rows == number).all()
    assert resident() == 0
    assert mapped.take(mapped.offsets[:-1])[:, 0].tolist() == list(range(64))
    assert resident() == 0
