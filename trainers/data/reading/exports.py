"""Folders with a file per sensor, as phyphox and Sensor Logger export them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from ....common.spellings import plain
from ..spec import DataSpec
from ..table import ROLES
from .files import File
from .formats import open_sheets
from .header import Header, find_channels, find_roles
from .journal import Journal
from .sensor_files import ELAPSED, SensorFile, Stretches, aligned_cells, aligned_sheet
from .sensors import OTHER_SENSOR, identify, to_android
from .sheet import Column, Sheet, words
from .sidetables import SideTable

_SENSOR = re.compile(
    r"(watch|wrist|total|linear)?_?(acc|accel|accelerometer|acceleration|gyr|gyro|gyroscope|mag|magnetometer"
    r"|gravity|barometer|pressure|orientation|location|light|proximity|compass|motion)_?(uncalibrated)?"
)
_NOT_SENSORS = ("metadata", "annotation", "tags", "studymetadata")


def export_folders(files: Sequence[File], channels: Sequence[str]) -> dict[str, tuple[File, ...]]:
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
            others = [file for file in held if file not in sensors and _is_asked_too(_stem(file), channels)]
            exports[folder] = (*sensors, *others)
    return exports


def _is_asked_too(stem: str, channels: Sequence[str]) -> bool:
    """Whether it names a sensor such as `emg`, and some of the channels are its, though not all."""
    are_its = {channel.lower().startswith(stem) for channel in channels}
    return OTHER_SENSOR.fullmatch(stem) is not None and len(are_its) == 2


def _stem(file: File) -> str:
    return plain(PurePosixPath(file.name.removesuffix(".gz")).stem)


def _is_meta(file: File) -> bool:
    return PurePosixPath(file.name).parent.name == "meta" and _stem(file) in ("time", "device")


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
        namings.append({header.names[i]: i for i in others if header.names[i].startswith(names[0])})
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
        aligned = aligned_cells(name, used, sensors, _stretches(files, spec), spec, journal)
        return {key: pa.chunked_array([column]) for key, column in aligned.items()}

    model = metadata.get("deviceModel") or metadata.get("device_name")
    return replace(aligned_sheet(name, sensors, cells, spec), defaults={"device": model} if model else {})


def _stretches(files: Sequence[File], spec: DataSpec) -> Stretches:
    """phyphox stops its clock in a pause."""
    for table in _side_tables([file for file in files if _is_meta(file) and _stem(file) == "time"], spec):
        event, *times = table.require("event", "experiment time", "system time")
        if (started := np.asarray(words(event) == "START")).any():
            starts, dates = (table.numbers(column)[started] for column in times)
            return Stretches(starts.tolist(), (dates - starts).tolist())
    return Stretches()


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
