"""Recordings as people keep them, read into one table. docs/data.md has the rules."""

import math
from collections.abc import Sequence

import pandas as pd

from ...errors import InputError, MissingGroup
from .. import table as limits
from ..spec import DataSpec
from ..table import ROLES, Table
from .encodings import find_encoding
from .files import forget_archives, single
from .finding import find_sources, is_manifest, split_pattern
from .formats import frame_sheet, open_sheets
from .joining import join
from .journal import Ambiguous, Journal
from .labelling import WALK, final_labels
from .names import LONG_UNITS, SYNONYMS, TIME_UNITS, plain
from .numbers import NumberReader
from .parts import Part, read_part, read_parts
from .roles import check_role_keys
from .sheet import Column, Sheet
from .sidetables import read_side_table
from .survey import Survey, survey
from .times import sparse_seconds
from .words import without_unused, words

__all__ = [
    "LONG_UNITS",
    "SYNONYMS",
    "TIME_UNITS",
    "Ambiguous",
    "Column",
    "Journal",
    "NumberReader",
    "Sheet",
    "Survey",
    "find_encoding",
    "is_manifest",
    "open_sheets",
    "plain",
    "read_side_table",
    "read_table",
    "single",
    "sparse_seconds",
    "split_pattern",
    "survey",
    "words",
]


def read_table(
    spec: DataSpec, axes: Sequence[str] = (), frame: pd.DataFrame | None = None, *, labelled: bool = True
) -> Table:
    """Reads `frame`, or else the files of `spec`. `axes` are groups that must exist."""
    groups = list(dict.fromkeys([*ROLES, *axes]))
    roles = ["label", *groups]
    if spec.primary_device and WALK not in roles:
        roles.append(WALK)
    _check_settings(spec, axes)
    journal = Journal()
    source, parts = _read(spec, roles, frame, journal)
    _check_roles(source, parts, spec, axes, roles, labelled)
    rows = join(parts, spec, roles, journal)
    del parts
    label = final_labels(rows, spec, journal)
    if labelled and not len(label.categories):
        raise InputError(f"No sample of {source} has a label. Check data.columns.label and data.label_map.")
    limits.check_classes(source, len(label.categories))
    columns = {role: rows.groups[role] for role in groups if role in rows.groups}
    columns["recording"] = without_unused(rows.recording)
    counts = dict(journal.counts)
    return Table(
        source, rows.channels, rows.values, rows.time, label, pd.DataFrame(columns), counts, journal.notes
    )


def _read(
    spec: DataSpec, roles: Sequence[str], frame: pd.DataFrame | None, journal: Journal
) -> tuple[str, list[Part]]:
    if frame is not None:
        source = "the DataFrame"
        parts = [read_part(frame_sheet(frame, source), {}, spec, roles, journal)] if len(frame) else []
    else:
        try:
            source, sources = find_sources(spec, journal)
            parts = list(read_parts(sources, spec, roles, journal))
        finally:
            forget_archives()
    if not parts:
        raise InputError(f"{source} has no rows of data. Export it again, or point data.path elsewhere.")
    return source, parts


def _check_settings(spec: DataSpec, axes: Sequence[str]) -> None:
    if not spec.channels:
        raise InputError(
            "data.channels is not set. Name the sensor columns, as in data.channels=[acc_x,acc_y,acc_z], "
            "or let `trueshift init` suggest them."
        )
    for key in ("row_rate", "align_rate", "propagation_reach"):
        value = getattr(spec, key)
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"data.{key} is {value}. Give a number above 0.")
    if spec.header_row is not None and spec.header_row < 0:
        raise InputError(f"data.header_row is {spec.header_row}. Count rows from 1, or give 0 for no header.")
    for axis in {"label", "time"}.intersection(axes):
        raise InputError(f'protocol.axes names "{axis}", which is not a group. Name columns such as subject.')
    check_role_keys(spec, [*ROLES, WALK, *axes])


def _check_roles(
    source: str,
    parts: Sequence[Part],
    spec: DataSpec,
    axes: Sequence[str],
    roles: Sequence[str],
    labelled: bool,
) -> None:
    has = f"{source} has {parts[0].columns}"
    present = {role for part in parts for role in part.texts}
    filled = {role for part in parts for role, values in part.texts.items() if len(values.categories)}
    for role in roles:
        elsewhere = role == "label" and spec.intervals is not None
        if labelled and spec.columns.get(role) and role not in present and not elsewhere:
            raise MissingGroup(f'data.columns.{role} names "{spec.columns[role]}", but {has}.', role)
        if role in axes and role != "recording" and role not in filled:
            raise MissingGroup(
                f'protocol.axes or protocol.rotate names "{role}", but no row has one; {has}. '
                f"Name its column in data.columns.{role}, or put {{{role}}} in data.path.",
                role,
            )
    if labelled and "label" not in present and spec.intervals is None:
        raise InputError(
            f"There is no label: {has}. Name its column in data.columns.label, put {{label}} in data.path, "
            "or give a table in data.intervals."
        )
