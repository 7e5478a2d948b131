"""ASHA on the stopping loss: at each rung, only the best share of the runs so far goes on."""

import math
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from .config.sections import SearchSpec

_LONGEST = 1_000_000  # epochs; runs end by their own rules, never by the scheduler's


class Pruner:
    """Tune's scheduler, asked by the driver, so that it can be refilled from the stored curves."""

    def __init__(self, search: SearchSpec) -> None:
        from ray.tune.schedulers import ASHAScheduler

        steps = range(int(math.log(_LONGEST / search.grace_epochs, search.reduction)))
        self.rungs = tuple(search.grace_epochs * search.reduction**step for step in steps)
        self._scheduler: Any = ASHAScheduler(
            "epoch", "loss", "min", _LONGEST, search.grace_epochs, search.reduction
        )
        self._trials: dict[str, SimpleNamespace] = {}

    def remember(self, key: str, losses: Mapping[int, float]) -> None:
        for rung in self.rungs:
            if rung in losses:
                self.may_go_on(key, rung, losses[rung])

    def may_go_on(self, key: str, epoch: int, loss: float) -> bool:
        if key not in self._trials:
            self._trials[key] = SimpleNamespace(trial_id=key)
            self._scheduler.on_trial_add(None, self._trials[key])
        result = {"epoch": epoch, "loss": loss}
        return self._scheduler.on_trial_result(None, self._trials[key], result) != self._scheduler.STOP
