from functools import partial
from itertools import count
from threading import Event

import pytest

from boaw_mlops.base.interruption import Backlog, interruptible
from tests.support import PATIENCE


def test_steps_are_done_in_order_beside_the_block_and_before_it_ends():
    done, go = [], Event()
    with Backlog() as backlog:
        backlog.add(partial(go.wait, PATIENCE))
        for number in range(50):
            backlog.add(partial(done.append, number))
        assert not done
        go.set()
    assert done == list(range(50))


def test_a_failed_step_is_raised_and_is_the_last():
    done, go = [], Event()

    def work():
        with Backlog() as backlog:
            backlog.add(partial(go.wait, PATIENCE))
            backlog.add(lambda: 1 / 0)
            backlog.add(partial(done.append, "later"))
            go.set()

    with pytest.raises(ZeroDivisionError):
        work()
    assert not done


def test_a_failed_block_calls_off_the_step_under_way_and_drops_the_rest():
    done, begun = [], Event()

    def work():
        with Backlog() as backlog:
            backlog.add(lambda: any(begun.set() for _ in interruptible(count())))
            backlog.add(partial(done.append, "later"))
            begun.wait(PATIENCE)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        work()
    assert not done
