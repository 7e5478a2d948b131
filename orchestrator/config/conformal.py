"""The `conformal` keys."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ConformalSpec:
    iterations: int = 20
    confidence: float = 0.95
