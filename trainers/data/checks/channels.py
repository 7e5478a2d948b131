"""What in a table would fool a user. All is judged on a sample, so it is as quick for any size."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from ....common.spellings import alike
from ...arrays import FloatArray, IntArray
from ...errors import listed
from ..clocks import clock_steps, outside_gaps
from ..pieces import Ranges
from ..remembering import remembered
from ..signals import RATE_RATIO, sensors_of
from ..table import CUT_SHORT, UNGROUPED, UNITS_BY_CLASS, WALK, Concern, Table

_SCALE_RATIOS = {"device": 4.0, "campaign": 7.0}  # g against m/s² is 9.8
_ROWS_A_DEVICE = 300_000


@remembered()
def table_concerns(table: Table) -> list[Concern]:
    """Lost files, and odd units, rates and spellings."""
    return [*lost_files(table), *lost_labels(table), *_scales(table), *_rates(table), *_spellings(table)]


def lost_files(table: Table) -> Iterator[Concern]:
    """A file that another logger wrote is the likeliest to have shifted."""
    if table.lost:
        yield Concern(
            "unscored_group",
            f"Nothing was read from {listed(table.lost, 4)}: there are no rows or none of the channels, or "
            "the name does not fit data.path. If the columns have other names, set data.rename. If the files "
            "may go, list them in data.exclude.",
            "files",
        )


def lost_labels(table: Table) -> Iterator[Concern]:
    """As where one session calls its label column otherwise, or one of its sensors stopped."""
    if count := table.counts.get(CUT_SHORT):
        yield Concern(
            "low_coverage",
            f"{count} recordings lose most of their time or of a class, since one of their sensors has no "
            "samples there; `plan` names the files. Leave that sensor out of data.channels, or accept this.",
            "sensors",
        )
    if count := table.counts.get(UNGROUPED):
        empty = [role for role in (*table.groups, WALK) if f"rows without a {role} dropped" in table.counts]
        yield Concern(
            "unscored_group",
            f"{count} people, campaigns, recordings or classes lose most of their rows, which have no "
            f'{listed(empty)}. Fill that in, or ignore the column, as with data.columns.{empty[0]}="".',
            "groups",
        )
    if table.unlabelled:
        yield Concern(
            "unscored_group",
            f"Nothing in the recordings {listed(table.unlabelled, 4)} has a label, so they are not scored. "
            "If their labels stand under another name, set data.rename. Look for rows that a table of labels "
            "or events lacks. If they have none, accept this.",
            "labels",
        )


def _sample(table: Table) -> IntArray:
    rows = len(table.values)
    size = int(np.clip(2_000_000 // max(1, len(table.channels)), 2_000, 50_000))
    return np.random.default_rng(0).choice(rows, min(rows, size), replace=False)


def _scales(table: Table) -> Iterator[Concern]:
    if UNITS_BY_CLASS in table.counts:
        yield Concern(
            "label_in_channel",
            "By their headers, the files of some classes are in other units, which tells the label. `plan` "
            "names the channels. Convert them.",
            "units",
        )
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
        if name.lower() in ("nan", "null", "n/a", "na", "#n/a"):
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
