"""The `conformal` keys."""

from dataclasses import dataclass
from typing import Literal

from ...trainers.configuration import require

Strategy = Literal["mixed", "user_dependent", "user_independent", "user_calibrated", "user_adaptive"]


@dataclass(frozen=True)
class ConformalSpec:
    iterations: int = 20
    confidence: float = 0.95
    strategies: tuple[Strategy, ...] = ("mixed", "user_dependent", "user_independent", "user_calibrated")
    user: str = "subject"  # the group column that tells users apart
    min_examples: int = 5  # of every class, or the user is left out
    class_conditional: bool = False  # a threshold for each class
    seed: int = 0  # of the splits
    staged: bool = False  # `trueshift run` also measures prediction sets at every stage

    def __post_init__(self) -> None:
        require(self.iterations > 0, "conformal.iterations", self.iterations, "at least 1")
        require(
            0 < self.confidence < 1, "conformal.confidence", self.confidence, "between 0 and 1, such as 0.95"
        )
        require(bool(self.strategies), "conformal.strategies", "empty", "a list such as [mixed]")
        require(self.user not in ("", "time", "label"), "conformal.user", f'"{self.user}"', "a group column")
        require(self.min_examples >= 0, "conformal.min_examples", self.min_examples, "at least 0")
        require(self.seed >= 0, "conformal.seed", self.seed, "at least 0")
