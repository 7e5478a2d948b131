"""Runs one command, and ends all that it has started: once it is over, or its worker says so or dies.

It is run as a script, and imports nothing of trueshift's. Its input is a line of JSON. Any further byte asks
it to stop, and so does the end of the input, which comes when the worker is gone.
"""

import ctypes
import json
import os
import select
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

_GRACE_SECONDS = 5.0  # between SIGTERM and SIGKILL
_SET_CHILD_SUBREAPER = 36
_NOT_STARTED = 127


def main() -> int:
    """Gives the command's exit code; as in a shell, that is 128 plus the signal that killed it."""
    order = json.loads(sys.stdin.buffer.readline())
    if child := os.fork():  # Ray kills the children of a worker that ends, so a grandchild does the work
        return _as_in_a_shell(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    if sys.platform == "linux":  # orphans become ours, even those in a session of their own as torchrun's are
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        command = subprocess.Popen(
            order["arguments"],
            cwd=order["folder"],
            env=order["variables"],
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        print(f"The command cannot be started: {error}", flush=True)
        return _NOT_STARTED
    signal.signal(signal.SIGTERM, lambda *_: command.terminate())
    while (code := command.poll()) is None:
        if select.select([sys.stdin], [], [], 0.02)[0]:
            code = -signal.SIGTERM
            break
    _end_descendants(command.pid)
    return _as_in_a_shell(code)


def _as_in_a_shell(code: int) -> int:
    return code if code >= 0 else 128 - code


def _end_descendants(group: int) -> None:
    number = signal.SIGTERM
    while living := psutil.Process().children(recursive=True):
        for process in living:
            with suppress(psutil.Error):
                process.send_signal(number)
        psutil.wait_procs(living, _GRACE_SECONDS)
        number = signal.SIGKILL
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    sys.exit(main())
