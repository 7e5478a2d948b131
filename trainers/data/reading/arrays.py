"""Named arrays as sheets: which of their axes is the time, and which columns they give."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ....common.spellings import plain
from ...arrays import IntArray
from ...errors import InputError
from .. import table as limits
from ..spec import ARRAY_AXES, DataSpec
from .files import OWN_FUNCTION, File, parsing
from .header import SYNONYMS, Header, role_named
from .journal import Ambiguous, Journal
from .layout import FIRST_ROWS
from .sheet import Column, Sheet, arrow_cells, column_of
from .variables import Variable, read_variables

CASE = "recording"  # the column that numbers cut windows
_WINDOW, _TIME, _CHANNEL = _AXES = ("window", "time", "channel")
_LABELS = ("y", "target", "targets")  # too common to be taken as the label, but they show which axis it has
_FEWEST_SAMPLES = 16  # in a usual window
_MOST_CHANNELS = 256  # in a usual recording


@dataclass(frozen=True)
class _Placed:
    """A variable, with a name for each of its axes."""

    variable: Variable
    sizes: dict[str, int]  # in the variable's order
    is_doubtful: bool = False

    @property
    def length(self) -> int:
        """Arrays of one length form one table."""
        return self.sizes.get(_WINDOW) or self.sizes[_TIME]

    @property
    def names(self) -> list[str]:
        name = self.variable.name
        if len(self.sizes) == 1:
            return [name]
        # One that is too wide is refused only if it is used.
        width = min(self.sizes.get(_CHANNEL, 1), limits.MAX_CHANNELS)
        return [f"{name}_{number + 1}" for number in range(width)]

    def matrix(self) -> np.ndarray:
        """[rows, channels], with windows end to end."""
        axes = list(self.sizes)
        array = self.variable.load().reshape(tuple(self.sizes.values()))
        array = array.transpose([axes.index(axis) for axis in _AXES if axis in axes])
        return array.reshape(-1, self.sizes.get(_CHANNEL, 1))

    def __str__(self) -> str:
        return f"{self.variable.name} as " + " × ".join(f"{size} {axis}" for axis, size in self.sizes.items())


def open_arrays(file: File, kind: str, spec: DataSpec, journal: Journal) -> list[Sheet]:
    """A sheet for each length that the arrays have.

    A vector is a column, a matrix a column for each channel, and a single value stands in every row.
    """
    _check_axes(spec.array_axes)
    variables = [variable for variable in read_variables(file, kind, spec) if variable.size]
    singles = [variable for variable in variables if variable.size == 1]
    vectors = [variable for variable in variables if len(_long_axes(variable)) == 1]
    by_length: dict[int, list[_Placed]] = defaultdict(list)
    for variable in variables:
        if variable.size > 1 and len(_long_axes(variable)) <= 3:
            placed = _place(variable, vectors, spec)
            by_length[placed.length].append(placed)
        elif variable.size > 1:
            journal.note(f"passed over {variable.name}, of the shape {variable.shape}.", file.name)
    if len(singles) < len(variables) and not by_length:
        raise InputError(f"{file.name} has only arrays of over three dimensions. {OWN_FUNCTION}")
    titles = {f"{length} rows": arrays for length, arrays in by_length.items()}
    return [
        _sheet(file, file.name if len(titles) == 1 else f"{file.name}/{title}", arrays, singles, journal)
        for title, arrays in titles.items()
        if spec.sheet not in titles or spec.sheet == title
    ]


def _check_axes(axes: Sequence[str]) -> None:
    if axes and not (_TIME in axes and 1 < len(axes) == len(set(axes) & set(_AXES))):
        raise InputError(
            ARRAY_AXES,
            f" is [{', '.join(axes)}]. List time, and window or channel or both, in the array's order.",
        )


def _long_axes(variable: Variable) -> tuple[int, ...]:
    return tuple(size for size in variable.shape if size != 1)


def _place(variable: Variable, vectors: Sequence[Variable], spec: DataSpec) -> _Placed:
    shape = _long_axes(variable)
    if len(shape) == 1:
        return _Placed(variable, {_TIME: shape[0]})
    for candidate in (variable.shape, shape):
        if len(candidate) == len(spec.array_axes):
            return _Placed(variable, dict(zip(spec.array_axes, candidate, strict=True)))
    if len(variable.shape) == 3 and variable.shape[0] > 1:  # windows may well have one channel
        shape = variable.shape
    told: dict[int, set[str]] = defaultdict(set)
    for vector in vectors:
        if vector.size in shape:
            told[vector.size].add(_meaning(vector, spec))
    axes, is_doubtful = (_matrix_axes if len(shape) == 2 else _window_axes)(shape, told)
    return _Placed(variable, dict(zip(axes, shape, strict=True)), is_doubtful)


def _meaning(vector: Variable, spec: DataSpec) -> str:
    """What the axis is that a vector shares: a label's is that of the windows, or else of the rows."""
    name = plain(vector.name)
    named = {plain(column): role for role, column in spec.columns.items()}
    role = named.get(name) or role_named(name)
    if role == "time" or name == "times":
        return _TIME
    is_free = name not in named and role not in SYNONYMS.keys() - {"label"}  # to some, a name is a label
    may_be_names = is_free and vector.kind in "SUO" and vector.size <= _MOST_CHANNELS
    if may_be_names and len(set(vector.first(vector.size))) == vector.size:
        return _CHANNEL
    return _WINDOW if role in SYNONYMS or name in named or name in _LABELS else ""


def _matrix_axes(shape: Sequence[int], told: dict[int, set[str]]) -> tuple[tuple[str, ...], bool]:
    """The likelier order of the axes, and whether the other is possible too."""
    short, long = sorted(shape)
    if told[long] - {_CHANNEL} or told[short] == {_CHANNEL}:
        rows, is_doubtful = long, False
    elif told[short] & {_TIME, _WINDOW} or told[long]:
        rows, is_doubtful = short, False
    else:
        is_wide = shape[0] < shape[1] and short >= _FEWEST_SAMPLES and long < 10 * short
        rows, is_doubtful = long, is_wide or bool(told[short])
    return (_TIME, _CHANNEL) if shape[0] == rows else (_CHANNEL, _TIME), is_doubtful or short == long


def _window_axes(shape: Sequence[int], told: dict[int, set[str]]) -> tuple[tuple[str, ...], bool]:
    """The same for cut windows."""
    labelled = [axis for axis, size in enumerate(shape) if _WINDOW in told[size]]
    window = next(iter(labelled), 0)
    channel, time = sorted({0, 1, 2} - {window}, key=lambda axis: (shape[axis], -axis))
    short, long = shape[channel], shape[time]
    if _TIME in told[short] or _CHANNEL in told[long]:
        channel, time = time, channel
    is_told = short != long and bool((told[short] | told[long]) & {_TIME, _CHANNEL})
    could_swap = long < 2 * short or (short >= _FEWEST_SAMPLES and long <= _MOST_CHANNELS)
    # EEGLAB, for one, puts the channels first and the windows last.
    could_end = not labelled and (shape[0] < short or bool(told[shape[0]] & {_TIME, _CHANNEL}))
    is_brief = short == 1 and long < _FEWEST_SAMPLES  # or a matrix with a spare axis
    names = {window: _WINDOW, time: _TIME, channel: _CHANNEL}
    return tuple(names[axis] for axis in range(3)), (could_swap and not is_told) or could_end or is_brief


def _sheet(
    file: File, name: str, arrays: Sequence[_Placed], singles: Sequence[Variable], journal: Journal
) -> Sheet:
    count = arrays[0].length
    lengths = {placed.sizes[_TIME] for placed in arrays if _WINDOW in placed.sizes}
    if len(lengths) > 1:
        raise InputError(f"{file.name} holds windows of several lengths. {OWN_FUNCTION}")
    length = max(lengths, default=1)
    rows = count * length
    places = [(p, n, column) for p in arrays for n, column in enumerate(p.names)]
    written = [column for _, _, column in places] + [single.name for single in singles]
    if lengths:
        written = [f"{column}_as_saved" if column == CASE else column for column in written] + [CASE]
    header = Header(name, written)

    def read(wanted: Collection[int]) -> dict[int, Column]:
        matrices: dict[str, np.ndarray] = {}
        columns = {}
        for index in wanted:
            if index < len(places):
                placed, number, _ = places[index]
                if placed.variable.name not in matrices:
                    matrices[placed.variable.name] = _loaded(file, placed, journal)
                values = matrices[placed.variable.name][:, number]
            elif index < len(places) + len(singles):
                values = singles[index - len(places)].load().ravel()
            else:
                values = case_names(file, np.full(count, length))
            with parsing(file.name, "arrays"):
                if isinstance(values, np.ndarray):
                    values = values.astype(values.dtype.newbyteorder("="), copy=False)
                    values = values if len(values) == rows else values.repeat(rows // len(values))
                columns[index] = column_of(header, index, arrow_cells(pd.Series(values, copy=False)), 0)
        return columns

    def head(wanted: Collection[int]) -> dict[int, list[str]]:
        """Of the vectors and single values that can name something."""
        heads = {}
        for index in wanted:
            if index < len(places) and len(places[index][0].sizes) == 1:
                variable = places[index][0].variable
                if variable.kind in "OSUiu":
                    heads[index] = [*map(str, variable.first(FIRST_ROWS).repeat(min(length, FIRST_ROWS)))]
            elif 0 <= index - len(places) < len(singles) and singles[index - len(places)].kind in "OSUiu":
                heads[index] = [str(singles[index - len(places)].load().item())]
        return {index: cells[:FIRST_ROWS] for index, cells in heads.items()}

    kinds = [placed.variable.kind for placed, _, _ in places] + [single.kind for single in singles]
    numeric = {index for index, kind in enumerate(kinds) if kind in "biuf"}
    return Sheet(header, read, rows, head=head, numeric=numeric, is_cut=bool(lengths))


def _loaded(file: File, placed: _Placed, journal: Journal) -> np.ndarray:
    if placed.is_doubtful:
        raise Ambiguous(
            f"{file.name} does not show which axis is which. To read {placed}, set ",
            ARRAY_AXES,
            f" to [{', '.join(placed.sizes)}]. Else list the axes in their true order.",
            likely=tuple(placed.sizes),
        )
    channels = placed.sizes.get(_CHANNEL, 1)
    limits.check_size(file.name, math.prod(placed.sizes.values()) // channels, channels)
    if len(placed.sizes) > 1 and list(placed.sizes) != [_TIME, _CHANNEL]:
        journal.note(f"read {placed.variable.name} as {' × '.join(placed.sizes)}.", file.name, ARRAY_AXES)
    return placed.matrix()


def case_names(file: File, lengths: IntArray) -> pd.Categorical:
    """The recording of each row, for cut windows of these lengths."""
    names = pd.Index([f"{file.name}/{number}" for number in range(1, len(lengths) + 1)])
    return pd.Categorical.from_codes(np.repeat(np.arange(len(lengths)), lengths), names)
