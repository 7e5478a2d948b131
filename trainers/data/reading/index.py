"""Reads an index of examples: an id, a label and the groups of each. Their signals are never read."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from ....common.spellings import names_people
from ...errors import InputError, MissingGroup
from ..spec import DataSpec
from ..table import ROLES, Table
from .header import check_role_keys, find_roles
from .joining import MOST_OTHER_VALUES, Part, join
from .journal import Journal
from .labelling import final_labels
from .numbers import NumberReader
from .sheet import Column, repeated, spelled, words
from .sidetables import SideTable
from .targets import as_labels, numerals, with_truth

ID = "id"


def read_index(spec: DataSpec, axes: Sequence[str] = ()) -> Table:
    """The table of `spec.examples`, which has ids and no channels. `axes` are groups that must exist."""
    journal = Journal()
    spec = as_labels(spec) if spec.target else spec
    index = _opened(spec, journal)
    groups = list(dict.fromkeys([*ROLES, *axes]))
    check_role_keys(spec, [*groups, ID])
    role_columns = find_roles(index.header, [ID, "label", *groups], spec, journal)
    for role in (ID, "label", *axes, *filter(spec.columns.get, groups)):
        if role not in role_columns and role not in spec.constants:
            key = "target" if role == "label" and spec.target else role
            other = ", or a number to predict in data.columns.target" if key == "label" else ""
            raise MissingGroup(
                f'{index.name} has no column "{spec.columns.get(role, role)}". It has '
                f"{index.header.describe()}. Name the right one in data.columns.{key}{other}.",
                role,
            )
    used = set(role_columns.values())
    ids = unique_ids(index.columns[role_columns.pop(ID)])
    texts = {role: repeated(spelled(spec.constants[role]), len(ids)) for role in spec.constants}
    texts.setdefault("recording", repeated("index", len(ids)))
    for role, place in role_columns.items():
        column = index.columns[place].without(spec.missing)
        if role != "label":
            texts[role] = filled(column)
        elif spec.target:
            texts[role] = numerals(NumberReader([column], spec, journal).samples(column))
        else:
            texts[role] = words(column)
    others = _other_columns(index, used)
    nothing = np.zeros((len(ids), 0), np.float32)
    part = Part(index.name, nothing, texts, others)
    rows = join([part], spec, ["label", *groups], journal, None)
    if len(rows.values) < len(ids):
        raise InputError(f"data.group_map leaves examples of {index.name} without a group. Give each one.")
    label = final_labels(rows, spec, journal)
    table = Table(
        source=index.name,
        channels=(),
        values=nothing,
        time=None,
        label=label,
        groups=pd.DataFrame({role: rows.groups[role] for role in groups if role in rows.groups}),
        counts=dict(journal.counts),
        notes=journal.notes,
        others=rows.others,
        ids=ids.to_numpy(object),
    )
    return with_truth(table, spec)


def unique_ids(column: Column) -> pd.Index:
    """The column's cells as text. An empty one is refused, and so is one that stands twice."""
    ids = pd.Index(np.asarray(filled(column), dtype=object), dtype=object)
    if len(again := np.flatnonzero(ids.duplicated())):
        first = column.rows[int((ids == ids[again[0]]).argmax())]
        raise InputError(
            f"{column.quote(again[0])} stands in row {first} too, but an example has one row. "
            f"Rows that repeat an id: {len(again):,}."
        )
    return ids


def filled(column: Column) -> pd.Categorical:
    """The column's cells as text. An empty one is refused."""
    values = words(column)
    if len(empty := np.flatnonzero(values.codes < 0)):
        raise InputError(f"{column.place}, row {column.rows[empty[0]]} has no value.")
    return values


def _other_columns(index: SideTable, used: Collection[int]) -> dict[str, pd.Categorical]:
    """Those that name people or have few values, such as a hospital. The leak checks look at them."""
    others = {}
    for place, name in enumerate(index.header.names):
        if place in used:
            continue
        with suppress(InputError):  # as for a column of lists
            values = words(index.columns[place])
            if names_people(name) or len(values.categories) <= MOST_OTHER_VALUES:
                others[name] = values
    return others


def _opened(spec: DataSpec, journal: Journal) -> SideTable:
    assert spec.examples is not None
    if not spec.examples.is_file():
        raise InputError(f"data.examples names {spec.examples}, which is not a file.")
    sheets = SideTable.sheets(spec.examples, [spec.columns.get(ID, ID)], spec, journal)
    if len(sheets) > 1:
        raise InputError(f"{spec.examples} has several sheets. Name the index in data.sheet.")
    if not sheets or not len(sheets[0].columns[0].cells):
        raise InputError(f"data.examples names {spec.examples}, which has no rows.")
    return sheets[0]
