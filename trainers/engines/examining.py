"""Checks and times each engine of a device on made-up data, for `trueshift doctor`."""

from collections.abc import Iterator
from typing import NamedTuple

import torch

from ..configuration import ModelSpec, Part, TrainSpec
from ..devices import computing_on
from ..randomness import own_randomness
from .choice import ENGINES, examine
from .probe import Probe

_PLACES = {"cpu": 4, "cuda": 16}  # members that step together
_LSTM = ModelSpec("lstm", {"hidden": 32, "layers": 1, "dropout": 0.0})
_CNN = ModelSpec("cnn", {"hidden": 32, "layers": 2, "dropout": 0.0})


class Examined(NamedTuple):
    """How one engine did."""

    engine: str
    model: str
    members: int
    doubt: str | None
    speed: float  # against plain PyTorch, one run at a time


def examined_engines(device: str) -> Iterator[Examined]:
    """Each that may be chosen there, on a small network with augmentation."""
    spec = TrainSpec(batch_size=64, max_epochs=6)
    for name, engine in ENGINES.items():
        if device not in engine.devices or (device == "cpu" and device not in engine.automatic_on):
            continue
        model = _LSTM if engine.takes(_LSTM) and not engine.may_fail_on_a_model else _CNN
        members = _PLACES[device] if engine.batches else 1
        if missing := engine.why_missing():
            yield Examined(name, model.name, members, missing, 0.0)
            continue
        probe = Probe(
            model, model.name, channels=6, classes=8, length=50, spec=spec, augment=(Part("jitter"),)
        )
        try:
            with own_randomness(), computing_on(device):
                doubt, speed = examine(name, probe, torch.device(device), members)
        except (MemoryError, RuntimeError) as error:  # the latter after a kernel's fault
            doubt = str(error).partition("\n")[0] or "it ran out of memory"
            speed = 0.0
        yield Examined(name, model.name, members, doubt, speed)
