"""Tasks read the cache at the same time, whenever the system chooses to switch between them."""

import ast
import threading
import time

import boaw_mlops
from tests.support import BOAW_ONLY, tiny
from tests.tracking.projects import SMALL


def test_no_two_tasks_parse_an_arrays_header_at_once(manifest, workspace, monkeypatch):
    """Some Pythons then raise SystemError, if the garbage collector lets the second one in."""
    parse, inside, overlaps = ast.literal_eval, threading.Lock(), []

    def preempted(text):
        if "fortran_order" not in str(text):
            return parse(text)
        if not inside.acquire(blocking=False):
            overlaps.append(text)
            return parse(text)
        try:
            time.sleep(0.002)
            return parse(text)
        finally:
            inside.release()

    monkeypatch.setattr(ast, "literal_eval", preempted)
    for name in ("cold", "warm"):
        boaw_mlops.run(
            manifest, tiny(BOAW_ONLY, SMALL, {"streams.boaw.members": 3}), name=name, jobs=4
        )
    assert not overlaps
