"""This process's signals, which must stop a command for certain, and its environment.

Python drops a KeyboardInterrupt that strikes during garbage collection, so the request is also remembered.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout

received_signals: list[int] = []
_deferring = False


@contextmanager
def stopping_on(*signals: int) -> Iterator[None]:
    """A signal that is ignored, as Ctrl-C is in a shell's background, stays so."""
    heeded = [number for number in signals if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, _stop) for number in heeded}
    try:
        yield
    except Exception:
        stop_if_asked()  # a library that is interrupted halfway may fail as it cleans up
        raise
    finally:
        received_signals[:] = [number for number in received_signals if number not in heeded]
        for number, handler in before.items():
            signal.signal(number, handler)


def stop_if_asked() -> None:
    if received_signals:
        raise KeyboardInterrupt


@contextmanager
def signals_deferred() -> Iterator[None]:
    """For a step that cannot be undone halfway. A second signal stops it all the same."""
    global _deferring
    _deferring = True
    try:
        yield
    finally:
        _deferring = False
    stop_if_asked()


def _stop(number: int, _: object) -> None:
    received_signals.append(number)
    if not _deferring or len(received_signals) > 1:
        raise KeyboardInterrupt


@contextmanager
def stderr_discarded() -> Iterator[None]:
    """Also what compiled code writes there."""
    sys.stderr.flush()
    kept = os.dup(2)
    void = os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(void, 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
        os.close(void)


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """Keeps standard output clear of what a model prints, also from compiled code or a child process."""
    sys.stdout.flush()
    kept = os.dup(1)
    try:
        os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)  # C has buffers of its own
        os.dup2(kept, 1)
        os.close(kept)


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets them for a while, and leaves the caller's as they were."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
