"""Waits for a tracking server that is away."""

import errno
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ...analysis.store import format as fmt
from ...analysis.store.client import cause_of
from ..errors import RunsLost
from ..progress import say

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 3.0


@dataclass
class Patience:
    folder: Path  # the study's
    uri: str
    seconds: float
    over: bool = False  # then it waits no more

    def __call__(self, request: Callable[[], T]) -> T:
        began, pause, outbox = time.monotonic(), _FIRST_PAUSE, self.folder / fmt.OUTBOX
        while True:
            try:
                answer = request()
            except Exception as error:
                if self.over or not is_passing(error):
                    raise
                cause = cause_of(error)
                if time.monotonic() - began > self.seconds:
                    raise RunsLost(
                        f"The tracking server {self.uri} has been away or failing for over "
                        f"{self.seconds:g} s ({cause}). Results wait in {outbox}; "
                        "the same command sends them."
                    ) from None
                if pause == _FIRST_PAUSE:
                    say(f"note: the tracking server is away or failing ({cause}). Results wait in {outbox}.")
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                if pause > _FIRST_PAUSE:
                    say("note: the tracking server is back.")
                return answer


def is_passing(error: BaseException) -> bool:
    """Whether the server is away or overloaded, as opposed to refusing the request."""
    from mlflow.exceptions import MlflowException

    if isinstance(error, MlflowException):
        status = error.get_http_status_code()
    elif isinstance(error, OSError):
        status = getattr(getattr(error, "response", None), "status_code", 500)
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return False
    else:
        return error.__cause__ is not None and is_passing(error.__cause__)
    return status >= 500 or status in (408, 429)
