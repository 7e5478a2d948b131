"""Where a stuck worker is said to be."""

import queue
import threading

import pytest

from trueshift.orchestrator.cluster.watchdog import Watchdog

# It waits inside a module that has no file, as a worker does while it imports.
FROZEN = compile("made(Watchdog(60, print)); wait()", "<frozen importlib._bootstrap>", "exec")


def own_code(names):
    exec(FROZEN, names)


@pytest.mark.parametrize("own", [True, False])
def test_it_names_the_users_line_or_else_one_in_a_file(own):
    made, lock = queue.SimpleQueue(), threading.Lock()
    names = {"made": made.put, "Watchdog": Watchdog, "wait": lock.acquire}
    target, arguments = (own_code, [names]) if own else (exec, [FROZEN, names])
    with lock:
        threading.Thread(target=target, args=arguments, daemon=True).start()
        where = made.get()._where()
    assert where.partition(", line")[0] == (__file__ if own else threading.__file__)
