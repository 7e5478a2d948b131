"""What every reader hands over: all the rows, as they were read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from ..arrays import FloatArray

ROLES = ("recording", "device", "subject", "campaign", "site")


@dataclass(frozen=True)
class Table:
    """N rows in the order of their files. Nothing is sorted or dropped yet."""

    source: str  # names the data in messages, such as "walks.parquet"
    channels: tuple[str, ...]
    values: FloatArray  # [N, channels], float32; NaN where missing
    time: (
        FloatArray | None
    )  # [N] seconds, float64, from the epoch where the file has dates; NaN where missing
    label: pd.Categorical  # [N] text, after the label map; missing where unlabelled
    groups: pd.DataFrame  # [N] categorical text, none missing: `recording`, and each role or axis found
    counts: Mapping[str, int] = field(default_factory=dict)  # what the reader skipped or mended, for `plan`
    notes: tuple[str, ...] = ()  # what the reader assumed, for `plan`
    simulated: bool = False
