"""Whether one claim holds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..errors import AnalysisError
from .answer import Answer, Claim, as_number
from .estimators import COARSE_ACTIVITIES
from .lexicon import class_name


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
        return {class_name(child): class_name(parent) for child, parent in self.taxonomy.items()}

    def check(self, claim: Claim, answer: Answer) -> bool | None:
        """None where the facts can neither confirm nor refute the claim."""
        fact = answer.facts.get(claim.name)
        if fact is None or claim.value is None:
            return None
        true = as_number(fact)
        if true is None:
            parents = {**COARSE_ACTIVITIES, **self._parents} if answer.estimated else self._parents
            holds = _same_class(claim.value, fact if isinstance(fact, list) else [fact], parents)
        else:
            holds = self._close(claim, true)
        return None if holds is None else holds != claim.negated

    def _close(self, claim: Claim, true: float) -> bool | None:
        claimed = as_number(claim.value)
        if claimed is None:
            return None
        tolerance = (
            self.tolerances.get(claim.name, self.tolerance) if claim.tolerance is None else claim.tolerance
        )
        # 1.1 against 1 is exactly a tenth off, though floating point makes it a little more.
        return abs(claimed - true) / max(abs(true), 1e-6) <= tolerance + 1e-12


def _same_class(claimed: Any, true: list[Any], parents: Mapping[str, str]) -> bool | None:
    """A broader claim than the fact is true. A narrower one may be, so it cannot be checked."""
    name, facts = class_name(claimed), [class_name(fact) for fact in true]
    if any(name in _lineage(fact, parents) for fact in facts):
        return True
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
