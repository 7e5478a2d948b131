"""Marks a checkpoint with the engine that wrote it. The plain trainer reads a marked one like any other."""

import safetensors.torch
import torch

from ..checkpoint import under_prefix
from ..task import Epoch, Listener


def stamped(checkpoint: bytes, engine: str) -> bytes:
    if engine == "plain":
        return checkpoint
    return safetensors.torch.save(safetensors.torch.load(checkpoint) | {f"engine.{engine}": torch.zeros(1)})


def written_by(checkpoint: bytes) -> str:
    return next(iter(under_prefix("engine", safetensors.torch.load(checkpoint))), "plain")


class Stamping(Listener):
    """Passes everything on, with each run's checkpoints marked as `engines` says."""

    def __init__(self, listener: Listener, engines: dict[str, str]) -> None:
        self.listener, self.engines = listener, engines

    def started(self, key: str) -> bool:
        return self.listener.started(key)

    def epoch(self, key: str, epoch: Epoch) -> bool:
        return self.listener.epoch(key, epoch)

    def wants_checkpoint(self, key: str) -> bool:
        return self.listener.wants_checkpoint(key)

    def checkpoint(self, key: str, state: bytes) -> None:
        self.listener.checkpoint(key, stamped(state, self.engines[key]))

    def note(self, text: str) -> None:
        self.listener.note(text)
