import gc

import numpy as np
import pytest
from av.filter import Graph

from boaw_mlops.waveform import effects


@pytest.mark.parametrize("codec", effects.CODECS)
def test_coding_and_resampling_leave_no_filters_to_the_garbage_collector(codec):
    def graphs():
        return sum(type(each) is Graph for each in gc.get_objects())

    gc.disable()
    try:
        before = graphs()
        effects.compressed(np.sin(np.arange(8000) / 9) / 4, codec, 24_000)
        assert graphs() == before
    finally:
        gc.enable()
