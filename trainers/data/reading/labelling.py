"""From the labels as written to the labels of a study: intervals, background, label map, propagation."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from ...arrays import BoolArray, FloatArray, IntArray, rows_by_key
from ...errors import InputError, listed
from ..clocks import require_one_clock
from ..spec import ALL_CAMPAIGNS, DataSpec
from .alignment import nearest_rows
from .intervals import interval_labels
from .joining import Rows
from .journal import Journal
from .words import combined, recoded, replaced, spelled, without_unused

WALK = "walk"  # the role that ties together what several devices recorded at once


def final_labels(rows: Rows, spec: DataSpec, journal: Journal) -> pd.Categorical:
    label = rows.label if spec.intervals is None else interval_labels(rows, spec.intervals, spec, journal)
    if not spec.background and not spec.primary_device:
        return without_unused(_mapped(label, rows, spec, journal))
    annotated = _in_annotated_recordings(rows, label)
    if spec.background:
        gaps = np.flatnonzero(annotated & (label.codes < 0))
        journal.count("samples given the background label", len(gaps))
        label = replaced(label, gaps, spelled(spec.background))
    label = _mapped(label, rows, spec, journal)
    if spec.primary_device:
        label = _propagated(replace(rows, label=label), ~annotated, spec, journal)
    return without_unused(label)


def _in_annotated_recordings(rows: Rows, label: pd.Categorical) -> BoolArray:
    annotated = np.zeros(len(label), bool)
    for members in rows.recordings():
        annotated[members] = (label.codes[members] >= 0).any()
    return annotated


def _mapped(label: pd.Categorical, rows: Rows, spec: DataSpec, journal: Journal) -> pd.Categorical:
    """Each label is renamed once: by its campaign's map, else by the map for all."""
    maps = {
        spelled(campaign): {spelled(old): spelled(new) for old, new in names.items()}
        for campaign, names in spec.label_map.items()
    }
    if not maps:
        return label
    campaign, old_names = rows.groups.get("campaign"), [str(name) for name in label.categories]
    for_all = maps.get(ALL_CAMPAIGNS, {})
    codes, names = label.codes.astype(np.int32), [for_all.get(name, name) for name in old_names]
    for key, renames in maps.items():
        if key != ALL_CAMPAIGNS:
            if campaign is None or key not in campaign.categories:
                journal.note(f'data.label_map has the campaign "{key}", which this data has not.')
                continue
            codes[np.asarray(campaign == key) & (label.codes >= 0)] += len(names)
            names += [(for_all | renames).get(name, name) for name in old_names]
        if unknown := [f'"{old}"' for old in renames if old not in old_names]:
            journal.note(f"data.label_map renames {listed(unknown)}, which no sample has.")
    return recoded(codes, names)


def _propagated(rows: Rows, unannotated: BoolArray, spec: DataSpec, journal: Journal) -> pd.Categorical:
    device, name = rows.groups.get("device"), spelled(spec.primary_device)
    if device is None or name not in device.categories:
        if not unannotated.any() or unannotated.all():  # a later campaign, or data to predict on
            journal.note(f'No labels were propagated: there is no device "{name}" (data.primary_device).')
            return rows.label
        has = "no device column" if device is None else listed(device.categories)
        raise InputError(f'data.primary_device names "{name}", but the data has {has}.')
    if rows.time is None:
        raise InputError("data.primary_device needs times. Set data.columns.time.")
    time, primary = rows.time, np.asarray(device == name)
    takers = unannotated & ~primary
    timed = ~np.isnan(time)
    codes = rows.label.codes.copy()
    for members in rows_by_key(_walks(rows, primary, takers)):
        givers, taking = (
            members[(primary[members] & timed[members])],
            members[takers[members] & timed[members]],
        )
        if len(givers) and len(taking):
            _refuse_simultaneous(rows, time, givers)
            for own in rows_by_key(rows.recording.codes[givers]):
                require_one_clock(
                    time[givers[own]], str(rows.recording[givers[own[0]]]), "data.primary_device"
                )
            givers = givers[np.argsort(time[givers], kind="stable")]
            nearest = givers[nearest_rows(time[taking], time[givers])]
            near = np.abs(time[nearest] - time[taking]) <= spec.propagation_reach + 1e-6
            codes[taking[near]] = codes[nearest[near]]
    journal.count(f"samples labelled from {name}", (takers & (codes >= 0)).sum())
    journal.count(f"samples with no label of {name} in reach", (takers & (codes < 0)).sum())
    return recoded(codes, list(rows.label.categories))


def _walks(rows: Rows, primary: BoolArray, takers: BoolArray) -> IntArray:
    """The walk column, else the recording name where devices share it, else the clock alone."""
    keys = [rows.groups[role] for role in ("subject", "campaign", "site", WALK) if role in rows.groups]
    written = rows.groups["recording"]
    if WALK not in rows.groups and np.intersect1d(written.codes[primary], written.codes[takers]).size:
        keys.append(written)
    return combined(keys, len(primary))


def _refuse_simultaneous(rows: Rows, time: FloatArray, givers: IntArray) -> None:
    recordings: Sequence[IntArray] = [givers[part] for part in rows_by_key(rows.recording.codes[givers])]
    spans = sorted((time[part].min(), time[part].max(), str(rows.recording[part[0]])) for part in recordings)
    for (_, end, first), (start, _, second) in pairwise(spans):
        if start < end:
            raise InputError(
                f"The primary device's recordings {first} and {second} cover the same times, so either could "
                "label the other devices. Name the walk in data.columns.walk, or as {walk} in data.path."
            )
