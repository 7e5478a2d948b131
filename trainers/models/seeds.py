"""The seeds among an estimator's parameters. Each run sets them, or all repeats would be alike."""

import re
from typing import Any

from ..fixed_seeds import BOOSTED

_LIBRARIES = ("sklearn", "numpy", "pandas", *BOOSTED)
_UNREACHED = ("param_grid", "param_distributions", "kw_args")


def set_random_state(estimator: Any, state: int) -> None:
    """Sets every seed of the estimator, its steps and their splitters."""
    if keys := random_states(estimator):
        estimator.set_params(**dict.fromkeys(keys, state))
    for part in parts_of(estimator):
        if hasattr(part, "get_n_splits") and getattr(part, "random_state", None) is not None:
            part.random_state = state
        elif _is_boosted(part):
            # These have further names for a seed, and CatBoost lists none that was not given.
            keys = [name for name in _parameters(part) if name.endswith(("seed", "random_state"))]
            part.set_params(**dict.fromkeys(keys or ["random_state"], state % 2**31))


def forget_random_state(fitted: Any) -> None:
    """For the draws in its answers. A library may refuse `set_params` once it is fitted."""
    for part in parts_of(fitted):
        if "random_state" in getattr(part, "__dict__", {}) and not isinstance(part, type):
            part.random_state = None


def takes_every_seed(estimator: Any) -> bool:
    """Whether all its parts are of known libraries, and `set_random_state` reaches all its seeds."""
    for name, value in _parameters(estimator).items():
        if name.endswith(_UNREACHED) and re.search("random_state|seed", repr(value)):
            return False
    acting = filter(_acts, parts_of(estimator))
    return all(str(getattr(part, "__module__", "")).partition(".")[0] in _LIBRARIES for part in acting)


def random_states(estimator: Any) -> list[str]:
    """The names of those parameters, as `set_params` takes them."""
    return [name for name in _parameters(estimator) if name.split("__")[-1] == "random_state"]


def parts_of(estimator: Any) -> list[Any]:
    """The estimator, and the values of its parameters and of theirs."""
    return [estimator, *_parameters(estimator).values()]


def _is_boosted(part: Any) -> bool:
    return hasattr(part, "fit") and any(kind.__module__.startswith(BOOSTED) for kind in type(part).__mro__)


def _acts(part: Any) -> bool:
    return callable(part) or hasattr(part, "fit") or hasattr(part, "get_n_splits")


def _parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}
