"""Whether one claim holds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..errors import AnalysisError
from .answer import Answer, Claim
from .estimators import COARSE_ACTIVITIES
from .lexicon import KINDS
from .values import class_key, listed_values, quantity, spelled_number


@dataclass(frozen=True)
class Rules:
    tolerance: float = 0.10
    tolerances: Mapping[str, float] = field(default_factory=dict)  # by the claim's name
    taxonomy: Mapping[str, str] = field(default_factory=dict)  # class -> its parent

    def __post_init__(self) -> None:
        for tolerance in (self.tolerance, *self.tolerances.values()):
            if not 0 <= tolerance < math.inf:
                raise AnalysisError(f"the tolerance is {tolerance}. Give a share of 0 or more, such as 0.1.")
        for name in self._parents:
            _lineage(name, self._parents)

    @cached_property
    def _parents(self) -> dict[str, str]:
        links = ((class_key(child), class_key(parent)) for child, parent in self.taxonomy.items())
        return KINDS | {child: parent for child, parent in links if child != parent}

    def check(self, claim: Claim, answer: Answer) -> bool | None:
        """None where the facts can neither confirm nor refute the claim."""
        fact = answer.facts.get(claim.name)
        if fact is None or claim.value is None:
            return None
        true = quantity(fact)
        if true is None:
            parents = {**COARSE_ACTIVITIES, **self._parents} if answer.estimated else self._parents
            holds = _same_class(claim.value, listed_values(fact), parents)
        else:
            holds = self._close(claim, true)
        return None if holds is None else holds != claim.negated

    def _close(self, claim: Claim, true: float) -> bool | None:
        claimed = spelled_number(claim.value)
        if claimed is None:
            return None
        tolerance = (
            self.tolerances.get(claim.name, self.tolerance) if claim.tolerance is None else claim.tolerance
        )
        # 1.1 against 1 is exactly a tenth off, though floating point makes it a little more.
        return abs(claimed - true) / max(abs(true), 1e-6) <= tolerance + 1e-12


def _same_class(claimed: Any, true: list[Any], parents: Mapping[str, str]) -> bool | None:
    """A broader claim than the fact is true. A narrower one may be, so it cannot be checked."""
    name, facts = class_key(claimed), [class_key(fact) for fact in true]
    if any(name in _lineage(fact, parents) for fact in facts):
        return True
    if (number := quantity(claimed)) is not None and number in map(spelled_number, true):
        return None  # the number 1.1 does not say whether it was the code "1.1" or "1.10"
    return None if set(facts) & set(_lineage(name, parents)) else False


def _lineage(name: str, parents: Mapping[str, str]) -> list[str]:
    line = [name]
    while (parent := parents.get(line[-1], line[-1])) != line[-1]:
        if parent in line:
            raise AnalysisError(
                f"the taxonomy has the circle {' → '.join([*line, parent])}. Remove one link."
            )
        line.append(parent)
    return line
