"""Makes one sheet of sensors that each have their own rows, as in an export or a log."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import FloatArray
from ...errors import InputError, listed
from ..clocks import DATED, nearest_rows
from ..spec import CHANNELS, EVENTS, DataSpec
from ..table import ROLES
from .alignment import Sensor, align, note_left_out, usual_rate
from .header import Header
from .journal import Journal
from .net import Readings, wild_limits
from .numbers import NumberReader
from .sheet import Annotations, Column, Sheet, words
from .times import seconds

ELAPSED = "seconds_elapsed"  # the app's own clock, from which people read off their intervals


@dataclass(frozen=True)
class SensorFile:
    sheet: Sheet
    roles: dict[str, int]
    channels: dict[str, int]  # accelerometer_x -> its column
    quantity: str
    factors: dict[int, float]  # by column

    def only(self, channels: Collection[str]) -> "SensorFile":
        return replace(self, channels={c: index for c, index in self.channels.items() if c in channels})


@dataclass(frozen=True)
class Stretches:
    """The parts of a recording between its pauses."""

    starts: Sequence[float] = (0.0,)  # on the app's clock
    offsets: Sequence[float] = (0.0,)  # from that clock to a date


def aligned_sheet(
    name: str,
    sensors: Sequence[SensorFile],
    cells: Callable[[Collection[str]], Mapping[str, pa.ChunkedArray]],
    spec: DataSpec,
) -> Sheet:
    """`cells` takes the channels that are read, and gives their columns and those of the roles."""
    channels = [channel for sensor in sensors for channel in sensor.channels]
    carried = sorted({role for sensor in sensors for role in sensor.roles} - {"time"})
    written = [spec.columns.get(role) or role for role in carried]
    header = Header(name, [spec.columns.get("time") or "time", ELAPSED, *written, *channels])
    keys = ["time", ELAPSED, *carried, *channels]
    first_channel = 2 + len(carried)

    def read(wanted: Collection[int]) -> dict[int, Column]:
        by_key = cells({keys[index] for index in wanted if index >= first_channel})
        absent = pa.chunked_array([pa.nulls(len(by_key["time"]), pa.string())])
        rows = range(1, len(absent) + 1)
        return {i: Column(name, keys[i], by_key.get(keys[i], absent), rows) for i in wanted}

    def events(_: str) -> Annotations:
        raise InputError(
            f"The sensors of {name} are brought to one clock, which would lose markers. Give a table in ",
            EVENTS,
            ".",
        )

    quantities = dict(enumerate((s.quantity for s in sensors for _ in s.channels), first_channel))
    return Sheet(header, read, quantities=quantities, numeric=range(first_channel, len(keys)), events=events)


def aligned_cells(
    name: str,
    used: Sequence[SensorFile],
    every: Sequence[SensorFile],
    stretches: Stretches,
    spec: DataSpec,
    journal: Journal,
) -> dict[str, pa.Array]:
    """The columns of the `used` sensors on one clock. `every` may hold targets."""
    readings = [_read_sensor(file, spec, journal) for file in used]
    sensors = [sensor for sensor, _, _ in readings]
    fastest = usual_rate(max(sensor.rate for sensor in sensors))
    rate = spec.align_rate or fastest or 1.0
    aligned = align(name, sensors, rate, stretches.starts[1:])
    if not len(aligned.time):
        raise InputError(
            f"{name}: {listed(file.sheet.name for file in used)} never ran at the same time. "
            "Leave one of them out of ",
            CHANNELS,
            ".",
        )
    journal.note(f"sensors aligned to one clock at {rate:g} Hz.", name, "data.align_rate")
    classes = [None if spec.target else texts.get("label") for _, texts, _ in readings]
    note_left_out(name, aligned.left_out, any(map(aligned.loses_most_of, sensors, classes)), journal)
    journal.count("pauses in exports", len(np.unique(aligned.segment)) - 1)
    offsets = np.asarray(stretches.offsets)[aligned.segment]
    microseconds = np.round((aligned.time + offsets) * 1e6).astype(np.int64)
    channels = [channel for file in used for channel in file.channels]
    cells = dict(zip(channels, map(pa.array, aligned.values.T), strict=True))
    for sensor, texts, _ in readings:
        for role, values in texts.items():
            cells.setdefault(role, values.take(nearest_rows(aligned.time, sensor.time)))
    if spec.target and (holders := [file for file in every if "label" in file.roles]):
        cells["label"] = _targets_at(aligned.time, rate, holders, cells.get("label"), spec)
    elapsed = aligned.time - readings[0][2]
    return cells | {"time": pa.array(microseconds, pa.timestamp("us")), ELAPSED: pa.array(elapsed)}


def _targets_at(
    ticks: FloatArray, rate: float, holders: Sequence[SensorFile], nearest: pa.Array | None, spec: DataSpec
) -> pa.Array:
    """A tick without the `nearest` sample's target takes one that any sensor has within a step of it."""
    cells = np.full(len(ticks), None, dtype=object)
    for file in holders:
        columns = file.sheet.read([file.roles["time"], file.roles["label"]])
        clock, targets = columns[file.roles["time"]], words(columns[file.roles["label"]])
        time = seconds(clock, spec, NumberReader([clock], spec, Journal()), Journal())
        places = nearest_rows(time, ticks)
        is_near = (targets.codes >= 0) & (np.abs(ticks[places] - time) <= 1 / rate)
        cells[places[is_near]] = np.asarray(targets, dtype=object)[is_near]
    found = pa.array(cells, pa.string())
    return found if nearest is None else pc.coalesce(nearest, found)  # pyright: ignore[reportAttributeAccessIssue]


def _read_sensor(
    file: SensorFile, spec: DataSpec, journal: Journal
) -> tuple[Sensor, dict[str, pa.Array], float]:
    """The sensor, its label and group cells, and the time at which the app's own clock showed zero."""
    elapsed = file.sheet.header.find(ELAPSED)
    numeric = [file.roles["time"], *file.channels.values(), *([] if elapsed is None else [elapsed])]
    columns = file.sheet.read({*numeric, *file.roles.values()})
    numbers = NumberReader([columns[index] for index in numeric], spec, journal)
    time = seconds(columns[file.roles["time"]], spec, numbers, journal)
    values = np.column_stack([numbers.samples(columns[index]) for index in file.channels.values()])
    factors = [file.factors[index] for index in file.channels.values()]
    if set(factors) != {1}:
        values *= factors
        journal.note("brought from the signs and units of iOS to those of Android.", file.sheet.name)
    whole = np.flatnonzero(np.isfinite(values).all(axis=1) & ~np.isnan(time))
    if not len(whole):
        raise InputError(f"{file.sheet.name} has no samples. Leave its channels out of ", CHANNELS, ".")
    rows = columns[file.roles["time"]].rows
    for channel, samples in zip(file.channels, values.T, strict=True):  # interpolation would smear wild ones
        peak = float(np.abs(samples[whole]).max())
        limits = wild_limits([Readings(file.sheet.name, channel, samples, peak, rows)], spec, journal)
        samples[np.abs(samples) > limits.get(channel, np.inf)] = np.nan
    whole = whole[np.isfinite(values[whole]).all(axis=1)]
    journal.count("sensor samples with a missing value left out", len(time) - len(whole))
    order = whole[np.argsort(time[whole], kind="stable")]
    sensor = Sensor(time[order], values[order], list(file.channels))
    texts = {role: words(columns[index]) for role, index in file.roles.items() if role != "time"}
    steps = np.diff(time[whole])
    restarts = (steps < -sensor.max_gap).any() and (steps > 0).any()
    if restarts or any(len(texts[role].categories) > 1 for role in ROLES if role in texts):
        raise InputError(
            f"{file.sheet.name} holds more than one recording, so it cannot be aligned with the others. "
            "Give each recording a folder of its own."
        )
    if elapsed is None:
        zero = 0.0 if sensor.time[0] < DATED else float(sensor.time[0])
    else:
        zero = float(sensor.time[0] - numbers.read(columns[elapsed])[order[0]])
    carried = {
        role: pa.array(cells[order].astype(object), pa.string(), from_pandas=True)
        for role, cells in texts.items()
    }
    return sensor, carried, zero
