"""Folders with a file per sensor, as phyphox and Sensor Logger export them."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ....common.spellings import plain
from ...arrays import FloatArray
from ...errors import InputError, listed
from ..clocks import DATED, nearest_rows
from ..spec import CHANNELS, EVENTS, DataSpec
from ..table import CUT_SHORT, ROLES
from .alignment import Sensor, align, usual_rate
from .files import File
from .formats import open_sheets
from .header import Header, find_channels, find_roles
from .journal import Journal
from .net import Readings, wild_limits
from .numbers import NumberReader
from .sensors import identify, to_android
from .sheet import Annotations, Column, Sheet, words
from .sidetables import SideTable
from .times import seconds

ELAPSED = "seconds_elapsed"  # the app's own clock, from which people read off their intervals

_SENSOR = re.compile(
    r"(watch|wrist|total|linear)?_?(acc|accel|accelerometer|acceleration|gyr|gyro|gyroscope|mag|magnetometer"
    r"|gravity|barometer|pressure|orientation|location|light|proximity|compass|motion)_?(uncalibrated)?"
)
_LONG = 10  # seconds
_NOT_SENSORS = ("metadata", "annotation", "tags", "studymetadata")


def export_folders(files: Sequence[File]) -> dict[str, tuple[File, ...]]:
    """The folders that are exports, with their tables and those of their `meta` folder."""
    tables: dict[str, list[File]] = defaultdict(list)
    for file in files:
        if file.is_table:
            tables[file.name.rpartition("/")[0]].append(file)
    exports = {}
    for folder, held in tables.items():
        meta = [f for f in tables.get(f"{folder}/meta".lstrip("/"), []) if _stem(f) in ("time", "device")]
        stems = [_stem(file) for file in held]
        sensors = [file for file, stem in zip(held, stems, strict=True) if _SENSOR.fullmatch(stem)]
        if meta or (sensors and "metadata" in stems):
            exports[folder] = (*held, *meta)
        elif len(sensors) > 1:
            exports[folder] = tuple(sensors)
    return exports


def _stem(file: File) -> str:
    return plain(PurePosixPath(file.name.removesuffix(".gz")).stem)


def _is_meta(file: File) -> bool:
    return PurePosixPath(file.name).parent.name == "meta" and _stem(file) in ("time", "device")


@dataclass(frozen=True)
class SensorFile:
    sheet: Sheet
    roles: dict[str, int]
    channels: dict[str, int]  # accelerometer_x -> its column
    quantity: str
    factors: dict[int, float]  # by column

    def only(self, channels: Collection[str]) -> "SensorFile":
        return replace(self, channels={c: index for c, index in self.channels.items() if c in channels})


def _sensor_files(
    files: Sequence[File],
    sensor_words: Mapping[File, str],
    metadata: Mapping[str, str],
    spec: DataSpec,
    journal: Journal,
) -> list[SensorFile]:
    sensors = []
    for file in files:
        if _stem(file) == "annotation" and file.size:
            journal.note("is not read: give labelled stretches in data.intervals.", file.name)
        if _is_meta(file) or _stem(file) in _NOT_SENSORS:
            continue
        sheets = open_sheets(file, spec, journal)
        if not sheets:
            journal.count("empty files skipped")
            continue
        header = sheets[0].header
        roles = find_roles(header, ("time", "label", *ROLES), spec, Journal())
        if "time" not in roles:
            journal.note("passed over, since it has no time column.", file.name)
            continue
        others = [i for i, name in enumerate(header.names) if i not in roles.values() and name != ELAPSED]
        quantity, names = identify(sensor_words.get(file) or _stem(file), header, metadata)
        namings = [_channel_names(name, header, others) for name in names]
        asked = (named for named in namings if find_channels(Header("", list(named)), spec.channels, ())[0])
        factors = {index: to_android(name, metadata) for name, index in namings[0].items()}
        sensors.append(SensorFile(sheets[0], roles, next(asked, namings[0]), quantity, factors))
    return sensors


def _channel_names(sensor: str, header: Header, columns: Sequence[int]) -> dict[str, int]:
    """phyphox writes `X` on iOS and `Acceleration x` on Android: both are `accelerometer_x`."""
    names = [header.names[index] for index in columns]
    short = [re.sub(r".*_([xyzw])$", r"\1", name) for name in names]
    return {
        f"{sensor}_{axis if short.count(axis) == 1 else name}": index
        for index, name, axis in zip(columns, names, short, strict=True)
    }


def open_export(
    name: str, files: Sequence[File], sensor_words: Mapping[File, str], spec: DataSpec, journal: Journal
) -> Sheet:
    """One sheet for all the sensors. Only those whose channels are read decide its clock.

    `sensor_words` has the sensor of each file whose name says more than that.
    """
    metadata = _metadata(files, spec)
    sensors = _sensor_files(files, sensor_words, metadata, spec, journal)

    def cells(chosen: Collection[str]) -> dict[str, pa.ChunkedArray]:
        used = [sensor.only(chosen) for sensor in sensors if sensor.only(chosen).channels]
        aligned = aligned_cells(name, used, sensors, files, spec, journal)
        return {key: pa.chunked_array([column]) for key, column in aligned.items()}

    model = metadata.get("deviceModel") or metadata.get("device_name")
    return replace(aligned_sheet(name, sensors, cells, spec), defaults={"device": model} if model else {})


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
    files: Sequence[File],
    spec: DataSpec,
    journal: Journal,
) -> dict[str, pa.Array]:
    """The columns of the `used` sensors on one clock. `every` may hold targets, and `files` pauses."""
    readings = [_read_sensor(file, spec, journal) for file in used]
    sensors = [sensor for sensor, _, _ in readings]
    fastest = usual_rate(max(sensor.rate for sensor in sensors))
    rate = spec.align_rate or fastest or 1.0
    starts, offsets = _starts(files, spec)
    aligned = align(name, sensors, rate, starts[1:])
    if not len(aligned.time):
        raise InputError(
            f"{name}: {listed(file.sheet.name for file in used)} never ran at the same time. "
            "Leave one of them out of ",
            CHANNELS,
            ".",
        )
    journal.note(f"sensors aligned to one clock at {rate:g} Hz.", name, "data.align_rate")
    journal.count("sensor samples left out while another sensor had none", aligned.left_out)
    for sensor, texts, _ in readings:
        if _is_cut_short(sensor, None if spec.target else texts.get("label"), aligned.time, rate):
            note_cut_short(name, journal)
            break
    journal.count("pauses in exports", len(np.unique(aligned.segment)) - 1)
    microseconds = np.round((aligned.time + np.asarray(offsets)[aligned.segment]) * 1e6).astype(np.int64)
    channels = [channel for file in used for channel in file.channels]
    cells = dict(zip(channels, map(pa.array, aligned.values.T), strict=True))
    for sensor, texts, _ in readings:
        for role, values in texts.items():
            cells.setdefault(role, values.take(nearest_rows(aligned.time, sensor.time)))
    if spec.target and (holders := [file for file in every if "label" in file.roles]):
        cells["label"] = _targets_at(aligned.time, rate, holders, cells.get("label"), spec)
    elapsed = aligned.time - readings[0][2]
    return cells | {"time": pa.array(microseconds, pa.timestamp("us")), ELAPSED: pa.array(elapsed)}


def note_cut_short(name: str, journal: Journal) -> None:
    """What was never put on the clock cannot count as missed, so this blocks a pass."""
    journal.count(CUT_SHORT)
    journal.note("a sensor has no samples for much of a recording.", name)


def _is_cut_short(sensor: Sensor, labels: pa.Array | None, ticks: FloatArray, rate: float) -> bool:
    """Whether most of its samples, or of those of one class, are far from any tick, and for long."""
    is_lost = pd.Series(np.abs(ticks[nearest_rows(sensor.time, ticks)] - sensor.time) > 1 / rate)
    classes = np.zeros(len(is_lost)) if labels is None else labels.to_numpy(zero_copy_only=False)
    lost = is_lost.groupby(classes).agg(["sum", "mean"])
    return bool(np.any((lost["mean"] > 0.5) & (lost["sum"] > _LONG * sensor.rate)))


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


def _starts(files: Sequence[File], spec: DataSpec) -> tuple[list[float], FloatArray]:
    """phyphox stops its clock in a pause. Each stretch's start on that clock, and its offset to a date."""
    for table in _side_tables([file for file in files if _is_meta(file) and _stem(file) == "time"], spec):
        event, *times = table.require("event", "experiment time", "system time")
        if (started := np.asarray(words(event) == "START")).any():
            starts, dates = (table.numbers(column)[started] for column in times)
            return starts.tolist(), dates - starts
    return [0.0], np.zeros(1)


def _metadata(files: Sequence[File], spec: DataSpec) -> dict[str, str]:
    """phyphox writes a row for each property, and Sensor Logger a column."""
    metadata: dict[str, str] = {}
    for table in _side_tables([file for file in files if _stem(file) in ("metadata", "device")], spec):
        cells = dict(zip(table.header.names, map(Column.texts, table.columns), strict=True))
        metadata |= {name: texts[0] for name, texts in cells.items() if texts}
        metadata |= dict(zip(cells.get("property", []), cells.get("value", []), strict=False))
    return metadata


def _side_tables(files: Sequence[File], spec: DataSpec) -> Iterator[SideTable]:
    return filter(None, (SideTable.of(file, DataSpec(encoding=spec.encoding), Journal()) for file in files))
