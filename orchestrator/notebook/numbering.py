"""An estimator is fitted on class numbers, so its settings that name classes are turned into those."""

from collections.abc import Iterable, Mapping
from copy import copy, deepcopy
from typing import Any

from sklearn.metrics import get_scorer, get_scorer_names

from ...trainers import listed
from ...trainers.data import naturally
from ...trainers.data.reading import as_name
from ..errors import ConfigError

_GRIDS = ("param_grid", "param_distributions")
_BY_CLASS = ("class_weight", "sampling_strategy")
_BY_PLACE = ("priors", "class_prior", "scale_pos_weight", "monotonic_cst", "monotone_constraints")


def with_numbered_classes(estimator: Any, labels: Iterable[str]) -> Any:
    """The user's own estimator stays as it is."""
    numbered = numbered_settings(estimator, labels)
    return deepcopy(estimator).set_params(**numbered) if numbered else estimator


def numbered_settings(estimator: Any, labels: Iterable[str]) -> dict[str, Any]:
    """Those of its settings that change, for `set_params`."""
    numbering = _Numbering(labels)
    if all(name == str(number) for name, number in numbering.numbers.items()):
        return {}
    changed = {}
    for key, value in estimator.get_params().items():
        named = numbering.named
        numbered = numbering.setting(key, value)
        if numbering.named > named:
            changed[key] = numbered
    return changed


class _Numbering:
    def __init__(self, labels: Iterable[str]) -> None:
        self.numbers = {name: number for number, name in enumerate(naturally(list(labels)))}
        are_whole = all(name.removeprefix("-").isdecimal() for name in self.numbers)
        self.their_order = sorted(self.numbers, key=int if are_whole else str)  # scikit-learn's
        self.named = 0  # how often a setting has named a class

    def setting(self, key: str, value: Any) -> Any:
        name = key.rpartition("__")[2]
        is_reordered = self.their_order != list(self.numbers)
        if value is None:
            means_last = name == "pos_label" and is_reordered
            return self._number(key, self.their_order[-1]) if means_last else None
        if name in _BY_PLACE and is_reordered:
            raise ConfigError(
                f"{key} goes by the order of the classes, which here is {listed(self.numbers)}. Give y as "
                "numbers from 0."
            )
        if name in _GRIDS:
            grids = [value] if isinstance(value, Mapping) else value
            return [{inner: self._options(inner, own) for inner, own in grid.items()} for grid in grids]
        if name in _BY_CLASS and isinstance(value, Mapping):
            return {self._number(key, label): own for label, own in value.items()}
        if name == "pos_label":
            return self._number(key, value)
        if name == "scoring":
            return self._scoring(value)
        return value

    def _options(self, key: str, options: Any) -> Any:
        if isinstance(options, list | tuple):
            return [self.setting(key, option) for option in options]
        return options

    def _scoring(self, scoring: Any) -> Any:
        if isinstance(scoring, Mapping):
            return {name: self._scoring(own) for name, own in scoring.items()}
        if isinstance(scoring, list | tuple | set):
            return {name: self._scoring(name) for name in scoring}
        scorer: Any = get_scorer(scoring) if scoring in get_scorer_names() else scoring
        if not hasattr(scorer, "_get_pos_label"):
            return scoring
        named = {}
        if (labels := scorer._kwargs.get("labels")) is not None:
            named["labels"] = [self._number("labels", label) for label in labels]
        positive = scorer._get_pos_label()  # by default it is the class 1
        is_binary = len(self.numbers) == 2 and scorer._kwargs.get("average", "binary") == "binary"
        if positive is not None and is_binary:
            named["pos_label"] = self._number("The scorer's pos_label", positive)
        if not named:
            return scoring
        scorer = copy(scorer)
        scorer._kwargs = scorer._kwargs | named
        return scorer

    def _number(self, key: str, label: Any) -> int:
        name = as_name(label)
        if name not in self.numbers:
            raise ConfigError(f"{key} names {name}, but y has {listed(self.numbers)}.")
        self.named += 1
        return self.numbers[name]
