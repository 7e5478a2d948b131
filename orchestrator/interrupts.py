"""Makes a signal stop a command for certain.

Python drops a KeyboardInterrupt that strikes during garbage collection, so the request is also remembered.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

received: list[int] = []
_deferring = False


@contextmanager
def stopping_on(*signals: int) -> Iterator[None]:
    """A signal that is ignored, as Ctrl-C is in a shell's background, stays so."""
    heeded = [number for number in signals if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, _stop) for number in heeded}
    try:
        yield
    finally:
        received[:] = [number for number in received if number not in heeded]
        for number, handler in before.items():
            signal.signal(number, handler)


def stop_if_asked() -> None:
    if received:
        raise KeyboardInterrupt


@contextmanager
def deferred() -> Iterator[None]:
    """For a step that cannot be undone halfway. A second signal stops it all the same."""
    global _deferring
    _deferring = True
    try:
        yield
    finally:
        _deferring = False
    stop_if_asked()


def _stop(number: int, _: object) -> None:
    received.append(number)
    if not _deferring or len(received) > 1:
        raise KeyboardInterrupt
