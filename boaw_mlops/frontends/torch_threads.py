"""Runs torch on one thread, so that its sums do not depend on the machine or the host program."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

_SETTING = threading.Lock()


@contextmanager
def one_thread() -> Iterator[None]:
    before = _set_own_count(1)
    try:
        yield
    finally:
        _set_own_count(before)


def _set_own_count(count: int) -> int:
    """Change the count for the calling thread alone, and give its last one."""
    # torch also makes each count the default of new threads, so another thread puts that back.
    with _SETTING, ThreadPoolExecutor(1) as other:
        before, default = torch.get_num_threads(), other.submit(torch.get_num_threads).result()
        torch.set_num_threads(count)
        other.submit(torch.set_num_threads, default)
    return before
