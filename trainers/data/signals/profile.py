"""The rates and sizes of the recordings that a model knows, and where others depart from them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...arrays import FloatArray
from ...errors import listed
from ..clocks import clock_steps, outside_gaps
from ..remembering import remembered
from .samples import Samples

RATE_RATIO = 1.2
_SIZE_RATIO = 3.0
_FEWEST_STEPS = 10
_ROWS_A_RECORDING = 2000


@dataclass(frozen=True)
class Profile:
    """Each range is the least, the median and the greatest over the recordings."""

    rates: tuple[float, ...]  # Hz; empty without a clock
    sizes: Mapping[str, tuple[float, ...]]  # each sensor's root mean square

    @staticmethod
    @remembered()
    def of(samples: Samples) -> "Profile":
        rates, squares = [], []
        for span in samples.spans():
            rows = samples.values[span][:: (span.stop - span.start) // _ROWS_A_RECORDING + 1]
            rows = rows[np.isfinite(rows).all(axis=1)].astype(np.float64)
            if len(rows):
                squares.append((rows**2).mean(axis=0))
            steps = np.zeros(0) if samples.time is None else clock_steps(samples.elapsed(span))
            if (steps > 0).sum() >= _FEWEST_STEPS:
                rates.append(1 / outside_gaps(steps).mean())
        table = pd.DataFrame(squares, columns=pd.Index(samples.channels), dtype=float)
        sums = pd.DataFrame(table.T.groupby(np.array(sensors_of(samples.channels)), sort=False).sum())
        sizes = zip(sums.index, np.sqrt(np.asarray(sums)), strict=True)
        return Profile(_range(rates), {str(sensor): _range(size) for sensor, size in sizes if size.any()})

    def other_rate(self, new: "Profile") -> str | None:
        """The note on recordings that have to be resampled for the models that know these."""
        if not self.rates or not new.rates:
            return None
        if self.rates[0] / RATE_RATIO <= new.rates[0] and new.rates[-1] <= self.rates[-1] * RATE_RATIO:
            return None
        return (
            f"The recordings have {new.hertz}, and those of the study {self.hertz}. They are resampled to "
            f"{self.rates[1]:g} Hz."
        )

    def suited(self, later: Samples) -> Samples:
        """Samples for the models that know these recordings. A window must span the time that it did."""
        return _for_rate(later, self.rates[1]) if self.other_rate(Profile.of(later)) else later

    def other_sizes(self, new: "Profile") -> str | None:
        apart = [
            f"{sensor} is {new.sizes[sensor][1] / median:.2g} times as large"
            for sensor, (least, median, most) in self.sizes.items()
            if sensor in new.sizes
            and median > 0
            and not least / _SIZE_RATIO <= new.sizes[sensor][1] <= most * _SIZE_RATIO
        ]
        if not apart:
            return None
        return f"Against the study's recordings, {listed(apart, most=4)}. If the units differ, convert them."

    @property
    def hertz(self) -> str:
        least, median, most = self.rates
        return f"{least:g} to {most:g} Hz" if most > 1.02 * least else f"{median:g} Hz"


def sensors_of(channels: Sequence[str]) -> list[str]:
    """The axes of a sensor are judged together, since holding a device otherwise moves gravity among them."""
    stems = [re.sub(r"[xyz]$|^[xyz](?=_)", "*", name) for name in channels]
    uses = Counter(stems)
    return [stem if uses[stem] > 1 else name for name, stem in zip(channels, stems, strict=True)]


@remembered()
def _for_rate(samples: Samples, rate: float) -> Samples:
    return replace(samples, model_rate=rate)


def _range(values: Sequence[float] | FloatArray) -> tuple[float, ...]:
    return tuple(float(f"{v:.4g}") for v in np.quantile(values, [0, 0.5, 1])) if len(values) else ()
