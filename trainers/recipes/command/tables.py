"""The tables that pass between trueshift and a command: its split, its predictions and its curves."""

import csv
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from ...arrays import FloatArray, IntArray
from ...data import DataSpec
from ...data.reading import Column, Journal, NumberReader, SideTable, filled, unique_ids
from ...errors import InputError, listed
from ...task import CURVE_NAMES, NO_ANSWER, Epoch, Names, Predictions, Task

PREDICTIONS = "predictions.csv"
CURVES = "curves.csv"
_MOST_CURVES = 50
_CHANCE = re.compile(r"p\s*[(\uff08](.*)[)\uff09]", re.DOTALL | re.IGNORECASE)
_ROUNDING = 0.02  # by which a row's probabilities may miss 1


def write_split(task: Task, path: Path) -> None:
    """A row for each example, in the order of the index. A test row has no label or target."""
    names = _names(task)
    sides = []
    for side, windows in (("train", task.train), ("stopping", task.stopping)):
        truth = {"target": windows.targets}
        if windows.targets is None:
            truth = {"label": np.array(names.classes, dtype=object)[windows.labels]}
        sides.append(pd.DataFrame({"sample": windows.starts, "side": side, **truth}))
    sides.append(pd.DataFrame({"sample": _tested(task), "side": "test"}))
    split = pd.concat(sides, ignore_index=True)
    samples = split.pop("sample").to_numpy()
    split.insert(0, "id", names.ids[samples])
    split.iloc[np.argsort(names.rows[samples])].to_csv(path, index=False)


def read_predictions(task: Task, output: Path) -> dict[str, Predictions]:
    """The answers on each of the task's test sets. They are refused unless each example has exactly one."""
    if not (output / PREDICTIONS).is_file():
        written = listed(sorted(path.name for path in output.glob("*")))
        raise InputError(f"It wrote no {PREDICTIONS} into {{output}}. Its files there: {written}.")
    table = SideTable.read(output / PREDICTIONS, "{output}", DataSpec(), Journal())
    names = _names(task)
    tested = _tested(task)
    ids, answers = table.require("id", "predicted")
    rows = _rows_of(names.ids[tested], ids)
    if task.configuration.target is None:
        predicted = _classes(answers, names)
        # A script may know a class that this split does not train. Such an answer is never right.
        predicted[predicted >= task.classes] = NO_ANSWER
        probabilities = _probabilities(table, names)
        diverged = np.zeros(len(predicted), bool) if probabilities is None else probabilities.sum(axis=1) == 0
    else:
        predicted = np.zeros(len(rows), np.int16)
        estimates = NumberReader([answers], DataSpec(), Journal()).read(answers)
        diverged = ~np.isfinite(estimates)
        probabilities = np.where(diverged, 0, estimates)[:, None]
    if probabilities is None and task.ranked:
        raise InputError(
            f"The rule has a measure of the ranking, so {PREDICTIONS} needs a column p(CLASS) for each class."
        )
    predicted[diverged] = NO_ANSWER
    by_set = {}
    for name, starts in task.scored.items():
        of_set = rows[np.searchsorted(tested, starts)]
        chances = None if probabilities is None else probabilities[of_set, : task.classes]
        answer = Predictions(predicted[of_set], chances, int(diverged[of_set].sum()))
        by_set[name] = answer.kept(task.keep_probabilities)
    return by_set


def read_curves(output: Path, known: int, whole: bool) -> list[Epoch]:
    """The epochs after the `known` ones, a row each. Unless the file is `whole`, its last line may be cut."""
    rows = []
    with suppress(OSError, csv.Error):  # curves are only shown, so they never fail a run
        text = (output / CURVES).read_text("utf-8-sig", "replace")
        rows = list(csv.DictReader((text if whole else text.rpartition("\n")[0]).splitlines()))
    epochs = []
    for number, row in enumerate(rows[known:], known + 1):
        values = {}
        for name, cell in list(row.items())[:_MOST_CURVES]:
            with suppress(TypeError, ValueError):
                if name and name.strip() != "epoch":
                    values[name.strip()[:100]] = float(cell)
        lacking = tuple(name for name in CURVE_NAMES if name not in values)
        usual = [values.pop(name, math.nan) for name in CURVE_NAMES]
        epochs.append(Epoch(number, *usual, others=values, lacking=lacking))
    return epochs


def _names(task: Task) -> Names:
    assert task.names is not None  # a command is refused without an index
    return task.names


def _tested(task: Task) -> IntArray:
    """All that does not train, scored or not: many a script trains on whatever is not on the test side."""
    trained = np.concatenate([task.train.starts, task.stopping.starts])
    return np.setdiff1d(np.arange(len(_names(task).ids)), trained)


def _rows_of(wanted: np.ndarray, column: Column) -> IntArray:
    """The row of each wanted id."""
    given = unique_ids(column)
    rows = given.get_indexer(pd.Index(wanted, dtype=object))
    missing = wanted[rows < 0]
    foreign = given[~given.isin(wanted)]
    faults = []
    if len(missing):
        faults.append(f"lacks {len(missing):,} of the {len(wanted):,} test ids ({_some(missing)})")
    if len(foreign):
        faults.append(f"has {len(foreign):,} ids that are not on the test side ({_some(foreign)})")
    if faults:
        hint = " Read the ids as text, or 007 becomes 7." if len(faults) > 1 else ""
        raise InputError(f"{PREDICTIONS} {', and '.join(faults)}. Write one row for each test id.{hint}")
    return rows


def _code(text: str, classes: Sequence[str]) -> int:
    """-1 for no class. A script that reads the split with pandas or R gives 2.0 for 2, or TRUE for True."""
    if text in classes:
        return classes.index(text)
    alike = [code for code, name in enumerate(classes) if _value(name) == _value(text)]
    return alike[0] if len(alike) == 1 else -1


def _value(text: str) -> float | str:
    with suppress(ValueError):
        return float({"true": "1", "false": "0"}.get(text.lower(), text))
    return text


def _classes(column: Column, names: Names) -> IntArray:
    answers = filled(column)
    codes = np.array([_code(text, names.classes) for text in answers.categories])[answers.codes]
    if (codes < 0).any():
        raise InputError(
            f"{column.quote(int((codes < 0).argmax()))} is no class. Write the labels as the split has them: "
            f"{listed(names.classes)}."
        )
    return codes.astype(np.int16)


def _probabilities(table: SideTable, names: Names) -> FloatArray | None:
    """[rows, classes]. A class without a column has 0, and so has a row without any finite number."""
    named = [(_CHANCE.fullmatch(column.name), column) for column in table.columns]
    columns = [(match[1], column) for match, column in named if match]
    if not columns:
        return None
    given = np.array([table.numbers(column) for _, column in columns])
    diverged = ~np.isfinite(given).any(axis=0)
    given[:, diverged] = 0
    probabilities = np.zeros((given.shape[1], len(names.classes)), np.float32)
    for (label, column), values in zip(columns, given, strict=True):
        if (code := _code(label, names.classes)) < 0:
            raise InputError(f"{column.place} is of no class. The classes are {listed(names.classes)}.")
        if not (sound := (values >= 0) & (values <= 1 + _ROUNDING)).all():
            raise InputError(f"{column.quote(int(sound.argmin()))} is no probability.")
        probabilities[:, code] = values
    sums = np.where(diverged, 1, probabilities.sum(axis=1))
    if (off := np.abs(sums - 1) > max(_ROUNDING, 0.001 * len(columns))).any():
        row = int(off.argmax())
        raise InputError(
            f"The probabilities of {PREDICTIONS}, row {columns[0][1].rows[row]} add up to {sums[row]:.3g}, "
            "and not to 1. Write a column p(CLASS) for every class, or for none."
        )
    return probabilities


def _some(ids: np.ndarray | pd.Index) -> str:
    return ", ".join(f'"{name[:60]}"' for name in ids[:3]) + (", …" if len(ids) > 3 else "")
