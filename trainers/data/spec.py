"""Where the recordings are and how to read them: the `data` keys of a config."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..errors import Key

ALL_CAMPAIGNS = "*"
OTHER_LABELS = "*"

# The keys that `import` and `score` have under other names. Errors and notes carry them as they are here.
PATH, CHANNELS, ROW_RATE = Key("data.path"), Key("data.channels"), Key("data.row_rate")
TIME_UNIT, TIME_FORMAT, DAY_FIRST = Key("data.time_unit"), Key("data.time_format"), Key("data.day_first")
SEPARATOR, DECIMAL, ENCODING = Key("data.separator"), Key("data.decimal"), Key("data.encoding")
HEADER_ROW, SHEET = Key("data.header_row"), Key("data.sheet")
EXCLUDE, BAD_ROWS, MISSING_WORDS = Key("data.exclude"), Key("data.bad_rows"), Key("data.missing")
SKIP_ROWS, SENSOR, TRUST = Key("data.skip_rows"), Key("data.columns.sensor"), Key("data.trust")
ARRAY_AXES = Key("data.array_axes")
EVENTS = Key("data.events")


def names_a_table(text: str) -> bool:
    """Whether the value of a key that takes a name or a file is a file."""
    return bool(re.search(r"(?i)[.](csv|tsv|tab|txt|dat|parquet|pq|xls[xm]?)([.]gz)?$", text))


@dataclass(frozen=True)
class DataSpec:
    """What `read_table` takes.

    Each field is the `data` key of its name, which docs/reference/data.md explains.
    """

    path: Path | None = None  # a file, a folder, a zip, a glob or a pattern such as {subject}/{label}.csv
    manifest: Path | None = None  # a table with a row per file: `file`, then its groups and label
    examples: Path | None = None  # for a command: a table with an `id`, a label and groups in each row
    channels: tuple[str, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)  # role (time, label, subject, ...) -> column
    constants: Mapping[str, str] = field(default_factory=dict)  # role -> value, where nothing else gives one
    group_map: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # role -> old -> new

    events: str | Path | None = None  # an annotator, `annotations`, a marker column, or a table
    label_map: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # campaign -> old -> new
    intervals: Path | None = None  # a table of labelled intervals: recording, start, end, label
    interval_origin: Literal["auto", "clock", "recording"] = "auto"  # what their times are counted from
    interval_format: str | None = None  # as `time_format`, for their start and end
    background: str | None = None  # the label of samples that have none
    primary_device: str | None = None  # the annotated device, whose labels the others take
    propagation_reach: float = 2.0  # seconds

    time_unit: Literal["auto", "s", "ms", "us", "ns", "min", "h", "days"] = "auto"
    time_format: str | None = None  # as for strptime
    day_first: bool | None = None
    row_rate: float | None = None  # Hz: time the rows by counting them, and read no time column
    align_rate: float | None = None  # Hz: the one clock of an export's sensors

    separator: str | None = None
    decimal: Literal["auto", ".", ","] = "auto"
    encoding: str | None = None
    header_row: int | None = None  # counted from 1; 0 for a file without a header
    sheet: str | None = None
    skip_rows: int | None = None  # rows of a text file or a worksheet that stand before the first sample
    array_axes: tuple[str, ...] = ()  # of a matrix or of cut windows, such as (window, channel, time)

    _target_: str | None = None  # a user's function that takes `path` and yields DataFrames
    exclude: tuple[str, ...] = ()  # globs of files
    rename: Mapping[str, str] = field(default_factory=dict)  # a pattern of column names -> the new name
    missing: tuple[str, ...] = ()  # words and numbers that stand for no value
    bad_rows: Literal["refuse", "skip"] = "refuse"
    copies: Literal["refuse", "drop"] = "refuse"
    trust: tuple[str, ...] = ()  # channels that are signals, however much they look like a clock or a fault

    cache: Path | bool = True  # where large recordings are kept once prepared; True is the user's own folder
    cache_gb: float = 50.0

    def __post_init__(self) -> None:
        """A path may be given as text, and one name stands for a list of it."""
        for key in ("path", "manifest", "examples", "intervals", "cache"):
            if not isinstance(value := getattr(self, key), Path | bool | None):
                object.__setattr__(self, key, Path(value).expanduser())
        if isinstance(self.events, str) and names_a_table(self.events):
            object.__setattr__(self, "events", Path(self.events).expanduser())
        for key in ("channels", "exclude", "missing", "trust", "array_axes"):
            value = getattr(self, key)
            object.__setattr__(self, key, (value,) if isinstance(value, str) else tuple(map(str, value)))

    @property
    def target(self) -> str | None:
        """The column of the number to predict, where that stands in the place of a label."""
        return self.columns.get("target") or None

    @property
    def background_class(self) -> str | None:
        """The class of the samples without a label, once the map for all campaigns has renamed it."""
        if not self.background:
            return None
        renames = self.label_map.get(ALL_CAMPAIGNS, {})
        return renames.get(self.background, renames.get(OTHER_LABELS, self.background)) or None

    def label_rules(self, campaigns: Collection[str]) -> dict[str, Any]:
        """What decides the labels of these campaigns, for the config hash. It holds no path."""
        defaults = DataSpec()
        settings = ("interval_origin", "background", "primary_device", "propagation_reach")
        rules = {key: getattr(self, key) for key in settings if getattr(self, key) != getattr(defaults, key)}
        wanted = {ALL_CAMPAIGNS, *campaigns}
        maps = {campaign: dict(names) for campaign, names in self.label_map.items() if campaign in wanted}
        given = {
            "label_map": maps,
            "label_column": self.columns.get("label"),
            "walk_column": self.columns.get("walk"),
            "constant_label": self.constants.get("label"),
            "intervals": self.intervals is not None,
        }
        return rules | {key: value for key, value in given.items() if value}
