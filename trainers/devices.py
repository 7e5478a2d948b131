"""Which device the work in hand computes on. Torch shows a card only to work that was given one.

So the usual `"cuda" if torch.cuda.is_available() else "cpu"` in a user's code names the device of its
windows, and a training on the CPU opens no context on a card that it was not given.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from .patching import replaced

_devices = ["cpu"]  # the innermost last


@contextmanager
def computing_on(device: str) -> Iterator[None]:
    """For work on this device. Outside any, a user's code is on the CPU."""
    _devices.append(device)
    try:
        with only_own_cards():
            yield
    finally:
        _devices.pop()


@contextmanager
def only_own_cards() -> Iterator[None]:
    """Hides the cards, for as long as the work in hand is on the CPU."""
    import torch

    is_available = torch.cuda.is_available
    with replaced(torch.cuda, "is_available", lambda: _devices[-1] != "cpu" and is_available()):
        yield
