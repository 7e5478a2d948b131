"""Tells the driver where a worker's job is stuck, and ends the worker if it stays so."""

import faulthandler
import os
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .messages import Event, Silent

_TOLD_AFTER = 600.0  # seconds, or half the limit if that is sooner
_GRACE = 30.0  # seconds, after which a worker is ended without a word
_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *(str(Path(__file__).parents[2] / room) for room in ("trainers", "orchestrator")),
)


class Watchdog:
    """Watches the thread that made it. `seconds` is how long that may go on without a word to the driver."""

    def __init__(self, seconds: float, send: Callable[[Event], object]) -> None:
        self.seconds = seconds
        self.send = send
        self.watched = threading.get_ident()
        self.since: float | None = None
        self.over = threading.Event()

    def __enter__(self) -> "Watchdog":
        self._wind()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.over.set()
        faulthandler.cancel_dump_traceback_later()

    @contextmanager
    def talking(self) -> Iterator[None]:
        """A driver that is slow to listen is no fault of the run's. Afterwards the time starts again."""
        self.since = None
        faulthandler.cancel_dump_traceback_later()
        try:
            yield
        finally:
            self._wind()

    def _wind(self) -> None:
        self.since = time.monotonic()
        # Compiled code that hangs with the interpreter's lock would stop our own thread too.
        faulthandler.dump_traceback_later(self.seconds + _GRACE, exit=True, file=2)

    def _watch(self) -> None:
        first = min(_TOLD_AFTER, self.seconds / 2)
        told = None
        while not self.over.wait(first / 10):
            if (since := self.since) is None or (silence := time.monotonic() - since) < first:
                continue
            if told != since:
                told = since
                self.send(Silent(first, self._where(), ended=False))
            elif silence >= self.seconds:
                self.send(Silent(self.seconds, self._where(), ended=True))
                os._exit(1)

    def _where(self) -> str:
        """The last line of the user's own code, or else the last that stands in a file."""
        stack = traceback.extract_stack(sys._current_frames()[self.watched])
        frames = [frame for frame in stack if not frame.filename.startswith("<frozen")]
        users = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
        last = (users or frames)[-1]
        return f"{last.filename}, line {last.lineno}, in {last.name}"
