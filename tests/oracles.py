"""librosa, without the twenty seconds in which its first import compiles what no test calls."""

from functools import cache
from unittest.mock import patch

import librosa
import numba

__all__ = ["librosa"]


def _on_first_call(compiler):
    def with_options(*arguments, **options):
        def decorate(function):
            compiled = cache(lambda: compiler(*arguments, **options)(function))
            return lambda *inputs, **more: compiled()(*inputs, **more)

        return decorate

    return with_options


with patch.multiple(
    numba, vectorize=_on_first_call(numba.vectorize), guvectorize=_on_first_call(numba.guvectorize)
):
    _ = librosa.load, librosa.feature.mfcc  # These import their modules.
