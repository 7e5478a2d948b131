"""A number to predict. It is read as a label is, from a column, a path or a table, and then made a number."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...arrays import FloatArray
from ...errors import InputError, listed
from ..spec import DataSpec
from ..table import TARGET, Table
from .numbers import NumberReader
from .sheet import Column, recoded

_MANY_VALUES = 20


def as_labels(spec: DataSpec) -> DataSpec:
    """The spec by which the target's values are read in the label's place."""
    beside = {
        "data.columns.label": spec.columns.get("label"),
        "data.constants.label": spec.constants.get("label"),
        "data.label_map": spec.label_map,
        "data.background": spec.background,
    }
    if keys := [key for key, value in beside.items() if value]:
        raise InputError(f"data.columns.target is set, so there are no classes. Remove {listed(keys)}.")
    return replace(spec, columns={**spec.columns, "label": spec.columns[TARGET]})


def numerals(column: Column, numbers: NumberReader) -> pd.Categorical:
    """The column's numbers, each spelt as Python reads it, whichever decimal mark the file has."""
    values = numbers.samples(column)
    codes, distinct = pd.factorize(np.where(np.isfinite(values), values, np.nan))
    return recoded(codes, [repr(value) for value in distinct.tolist()])


def with_targets(table: Table) -> Table:
    """The table with its labels as `targets`. Each row that has one is of the single class `TARGET`."""
    events = table.events
    if events is not None:
        events = replace(events, label=_known(events.label), targets=_numbers(events.label, table.source))
    targets = _numbers(table.label, table.source)
    return replace(table, label=_known(table.label), targets=targets, events=events)


def refuse_measurements(source: str, label: pd.Categorical) -> None:
    """Many numbers, most of them with decimals, are no names of classes. Nor are hundreds of whole ones."""
    names = label.categories.astype(str).str.replace(",", ".")
    if len(names) <= _MANY_VALUES:
        return
    values = np.asarray(pd.to_numeric(names, errors="coerce"), dtype=float)
    if np.isnan(values).mean() > 0.1:
        return
    if np.mean(values % 1 > 0) > 0.25 or _drifts(label, values):
        raise InputError(
            f"The labels of {source} are {len(names):,} different numbers, from {np.nanmin(values):g} to "
            f"{np.nanmax(values):g}, so they are measurements and no classes. Name that column in "
            "data.columns.target. If they are classes, put a letter before each with data.label_map."
        )


def _drifts(label: pd.Categorical, values: FloatArray) -> bool:
    """Whether it goes up and down in small steps, as a pulse does. Numbered classes jump, or count upwards."""
    steps = np.diff(values[label.codes[label.codes >= 0]])
    steps = steps[np.isfinite(steps) & (steps != 0)]
    if len(steps) < 2 * len(values):
        return False
    is_small = np.abs(steps) <= (np.nanmax(values) - np.nanmin(values)) / 10
    turns = np.diff(np.sign(steps[is_small])) != 0
    return bool(is_small.mean() > 0.8 and turns.mean() > 0.2)


def _known(label: pd.Categorical) -> pd.Categorical:
    return recoded(np.minimum(label.codes, 0), [TARGET] if len(label.categories) else [])


def _numbers(label: pd.Categorical, source: str) -> FloatArray:
    values = np.asarray(pd.to_numeric(label.categories.astype(str), errors="coerce"), dtype=float)
    if not (finite := np.isfinite(values)).all():
        strangers = listed((f'"{name}"' for name in label.categories[~finite]), 4)
        raise InputError(
            f"data.columns.target must hold numbers with a decimal point, but {source} has {strangers}."
        )
    return np.append(values, np.nan)[label.codes]
