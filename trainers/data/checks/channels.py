"""What in a table would fool a user. All is judged on a sample, so it is as quick for any size."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from ....common.blanks import names_no_class
from ....common.spellings import alike
from ...arrays import FloatArray, IntArray
from ...errors import listed
from ..clocks import clock_steps, outside_gaps
from ..pieces import Ranges
from ..remembering import remembered
from ..signals import RATE_RATIO, sensors_of
from ..table import Concern, Table
from .flaws import lost_files, lost_labels, telling_units

_SCALE_RATIOS = {"device": 4.0, "campaign": 7.0}  # g against m/s² is 9.8
_ROWS_A_DEVICE = 300_000


@remembered()
def table_concerns(table: Table) -> list[Concern]:
    """Lost files, and odd units, rates and spellings."""
    checks = (lost_files, lost_labels, telling_units, _scales, _rates, _spellings)
    return [concern for check in checks for concern in check(table)]


def _sample(table: Table) -> IntArray:
    rows = len(table.values)
    size = int(np.clip(2_000_000 // max(1, len(table.channels)), 2_000, 50_000))
    return np.random.default_rng(0).choice(rows, min(rows, size), replace=False)


def _scales(table: Table) -> Iterator[Concern]:
    rows = _sample(table)
    sensors = sensors_of(table.channels)
    squares = pd.DataFrame(table.values[rows].astype(np.float64) ** 2)
    for axis, ratio in _SCALE_RATIOS.items():
        if axis not in table.groups:
            continue
        grouped = squares.groupby(table.groups[axis].iloc[rows].to_numpy())
        means = pd.DataFrame(grouped.mean())[np.asarray(grouped.size()) >= 20]
        sizes = pd.DataFrame(means.T.groupby(sensors, sort=False).sum()) ** 0.5
        found = []
        for sensor, size in sizes.iterrows():
            size = size.loc[size > 0]
            if len(size) > 1 and size.max() > ratio * size.min():
                times = size.max() / size.min()
                found.append(
                    f"{sensor} is {times:.3g} times as large on {size.idxmax()} as on {size.idxmin()}"
                )
        if found:
            yield Concern(
                "other_units",
                f"Scales differ by {axis}: {listed(found, most=4)}. If the units differ (g against m/s², "
                "degrees against radians), convert them, or the study measures the units.",
            )


def device_rates(table: Table) -> dict[str, float]:
    """Each device's samples a second, outside gaps. Without a device column, the key is empty."""
    return {device: 1 / float(steps.mean()) for device, steps in _steps(table).items() if steps.sum() > 0}


def repeated_share(table: Table) -> float:
    """The share of steps in time that are zero, on the device that has most."""
    return max((float((steps == 0).mean()) for steps in _steps(table).values()), default=0.0)


def _steps(table: Table) -> dict[str, FloatArray]:
    """Each device's steps in time, from whole recordings spread over the table.

    A part of a recording's rows would show steps that its clock never took.
    """
    if table.time is None:
        return {}
    recordings: dict[str, list[Ranges]] = defaultdict(list)
    for rows in table.recordings().groups:
        device = str(table.groups["device"].iloc[rows.starts[0]]) if "device" in table.groups else ""
        recordings[device].append(rows)
    result = {}
    for device in sorted(recordings):
        stride = sum(map(len, recordings[device])) // _ROWS_A_DEVICE + 1
        steps = np.concatenate([clock_steps(table.time[rows[:]]) for rows in recordings[device][::stride]])
        if (steps > 0).any():
            result[device] = outside_gaps(steps)
    return result


def _rates(table: Table) -> Iterator[Concern]:
    rates = device_rates(table)
    if rates and max(rates.values()) >= 2 and max(rates.values()) > RATE_RATIO * min(rates.values()):
        each = listed(f"{device} {rate:.3g} Hz" for device, rate in rates.items())
        yield Concern(
            "other_rate",
            f"The devices recorded at different rates: {each}. Unless data.rate is set, a window covers "
            "a different time on each.",
        )
    coarse = [d for d, steps in _steps(table).items() if (steps == 0).mean() > 0.8 and 1 <= steps.max() <= 60]
    if coarse:
        yield Concern(
            "coarse_times",
            "Most timestamps repeat, as if a spreadsheet had cut off the fractions of a second. "
            "Use the original file, or set data.row_rate to time the rows by counting them.",
        )


def respelt_labels(labels: Iterable[str]) -> Iterator[Concern]:
    """One class under two names lowers chance, and goes unjudged where each side has its own spelling."""
    for names in alike(dict.fromkeys(labels)):
        yield Concern(
            "label_spellings",
            f"The labels {_quoted(names)} differ only in case, spaces, punctuation or zeros, and count as "
            "different classes. If they are one, merge them with data.label_map.",
            " and ".join(sorted(names)),
        )


def _spellings(table: Table) -> Iterator[Concern]:
    yield from respelt_labels(table.label.categories)
    for name in table.label.categories:
        if names_no_class(name):
            yield Concern(
                "blank_label",
                f'The label "{name}" counts as a class. '
                'In data.label_map, map it to "" if it means unlabelled, and else to a clearer name.',
                name,
            )
    for axis in table.groups.columns.drop("recording"):
        for names in alike(table.groups[axis].cat.categories):
            yield Concern(
                "group_spellings",
                f"The {axis} values {_quoted(names)} differ only in case, spaces, punctuation or zeros. "
                f"If they are one {axis}, correct the data, or it can stand on both sides of a split.",
                " and ".join(sorted(names)),
            )


def _quoted(names: Iterable[str]) -> str:
    return listed(f'"{name}"' for name in names)
