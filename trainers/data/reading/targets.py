"""A number to predict. It is read as a label is, from a column, a path or a table, and then made a number."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...arrays import FloatArray
from ...errors import InputError, listed
from ..pieces import converted, run_starts
from ..spec import DataSpec
from ..table import TARGET, Table, check_classes
from .sheet import Column, matching, recoded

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


def refuse_bounds(column: Column) -> None:
    """To skip a target such as `>10` would leave out the highest, on which a model is often worst."""
    if not column.is_text:
        return
    is_bound = matching(column.cells.cast(pa.string()), r"\s*[<>≤≥]=?\s*-?[\d.,]+\s*|\s*[\d.,]+\+\s*")
    if is_bound.any():
        raise InputError(
            f"{column.quote(int(is_bound.argmax()))} is a bound and no number. "
            "Write the number that a model should answer there."
        )


def numerals(values: FloatArray) -> pd.Categorical:
    """A column's numbers as labels, each spelt as Python reads it, whichever decimal mark the file has."""
    codes, distinct = pd.factorize(np.where(np.isfinite(values), values, np.nan))
    return recoded(codes, [repr(value) for value in distinct.tolist()])


def with_truth(table: Table, spec: DataSpec) -> Table:
    """The table with its targets, if the spec names some; or else once its labels can be classes."""
    if spec.target:
        return _with_targets(table)
    _refuse_measurements(table.source, table.label)
    check_classes(table.source, len(table.label.categories))
    return table


def _with_targets(table: Table) -> Table:
    """The table with its labels as `targets`. Each row that has one is of the single class `TARGET`."""

    def numbered(marks: Any) -> Any:
        if marks is None:
            return None
        return replace(marks, label=_known(marks.label), targets=_numbers(marks.label, table.source))

    return replace(numbered(table), events=numbered(table.events), cuts=numbered(table.cuts))


def _refuse_measurements(source: str, label: pd.Categorical) -> None:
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
            "data.columns.target. If they are classes, begin their names with a letter."
        )


def _drifts(label: pd.Categorical, values: FloatArray) -> bool:
    """Whether it goes up and down in small steps, as a pulse does. Numbered classes jump, or count
    upwards."""
    codes = label.codes[run_starts(label.codes)]
    steps = np.diff(values[codes[codes >= 0]])
    steps = steps[np.isfinite(steps) & (steps != 0)]
    if len(steps) < 2 * len(values):
        return False
    is_small = np.abs(steps) <= (np.nanmax(values) - np.nanmin(values)) / 10
    small = steps[is_small]
    if is_small.mean() < 0.8 or not 0.2 < (small > 0).mean() < 0.8:
        return False
    # The segments of a route that is walked both ways go one by one, and seldom turn.
    return bool((np.abs(small) > 1).mean() > 0.2 or (np.diff(np.sign(small)) != 0).mean() > 0.2)


def _known(label: pd.Categorical) -> pd.Categorical:
    return recoded(label.codes, [TARGET] * len(label.categories))


def _numbers(label: pd.Categorical, source: str) -> FloatArray:
    values = np.asarray(pd.to_numeric(label.categories.astype(str), errors="coerce"), dtype=float)
    if not (finite := np.isfinite(values)).all():
        strangers = listed((f'"{name}"' for name in label.categories[~finite]), 4)
        raise InputError(
            f"data.columns.target must hold numbers with a decimal point, but {source} has {strangers}."
        )
    return converted(label.codes, np.append(values, np.nan).__getitem__)
