"""What stands for "no reading" among targets or labels. A model gains by recognising it."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_CODES = (0, -1, -9, -99, -100, -999, -9999, -32768, 255, 999, 9999, 32767, 65535)
_NO_CLASS = re.compile(r"(?i)nan|null|#?n/?a|-(100|99+)(\.0)?|[<\[_]*(pad(ding)?|ignored?(_index)?)[>\]_]*")
_APART = 0.4  # of the range of the other targets
_STRAYS = 0.01  # of the targets may be faulty readings
_FEWEST_VALUES = 10


class Code(NamedTuple):
    """A target that is often written for "no reading"."""

    value: float
    apart: str | None  # how it stands apart from all other targets, if it does


def codes_among(values: NDArray[Any], counts: NDArray[Any]) -> list[Code]:
    """From the distinct targets in rising order, and how often each occurs."""
    is_code = np.isin(values, _CODES)
    if np.count_nonzero(~is_code) < _FEWEST_VALUES:
        return []
    ends = values[[0, -1]]
    is_other = ~(is_code & np.isin(values, ends))
    shares = np.cumsum(counts[is_other]) / counts[is_other].sum()
    low, high = values[is_other][np.searchsorted(shares, [_STRAYS, 1 - _STRAYS])]
    others = f"nearly all others lie from {low:.4g} to {high:.4g}"
    codes = []
    for code in values[is_code].tolist():
        is_apart = code in ends and max(low - code, code - high) > _APART * (high - low)
        codes.append(Code(code, others if is_apart else None))
    return codes


def names_no_class(label: str) -> bool:
    """Whether it is what programs write for a missing label, or pad a sequence with."""
    return bool(_NO_CLASS.fullmatch(label))
