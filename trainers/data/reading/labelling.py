"""From the labels as written to the labels of a study: intervals, background, label map, propagation."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from ...arrays import BoolArray, FloatArray, IntArray, rows_by_key
from ...errors import InputError, listed
from ..cache import cache_of
from ..clocks import nearest_rows, require_one_clock
from ..pieces import blank, editable, run_starts
from ..spec import ALL_CAMPAIGNS, EVENTS, OTHER_LABELS, DataSpec
from ..table import WALK, Events, Flaw
from .joining import Rows
from .journal import Journal
from .losses import with_blank_events, without_events, without_labels
from .sheet import combined, recoded, replaced, spelled, without_unused
from .synonyms import check_other_labels


def final_labels(rows: Rows, spec: DataSpec, journal: Journal) -> pd.Categorical:
    label = rows.label
    if not spec.primary_device:
        journal.flag(Flaw.UNLABELLED, without_labels(rows, label))
    if not spec.background and not spec.primary_device:
        return without_unused(_mapped(label, rows.groups, spec, journal))
    annotated = _in_annotated_recordings(rows, label)
    if spec.background:
        gaps = annotated & (label.codes < 0)
        journal.count("samples given the background label", gaps.sum())
        label = replaced(label, gaps, spelled(spec.background))
    label = _mapped(label, rows.groups, spec, journal)
    if spec.primary_device:
        label = _propagated(replace(rows, label=label), ~annotated, spec, journal)
    return without_unused(label)


def _each_once(events: Events, journal: Journal) -> Events:
    """An event that is listed twice is one example."""
    identity = pd.DataFrame({"row": events.rows, "time": events.time, "label": events.label.codes})
    is_repeated = identity.duplicated().to_numpy()
    journal.count("repeated events dropped", is_repeated.sum())
    return events[~is_repeated]


def with_events(rows: Rows, label_in_path: bool, spec: DataSpec, journal: Journal) -> Rows:
    """With the events of `data.events`, labelled. Each row takes the label of the nearest, for the checks.

    An event has its own label, unless the config gives the samples theirs.
    """
    events = rows.events
    if events is None or not len(events):
        raise InputError(EVENTS, f" is {spec.events}, but that gives no event in these recordings.")
    events = _each_once(events, journal)
    label = events.label
    is_in_recordings = spec.columns.get("label") and len(rows.label.categories)
    if label_in_path or is_in_recordings or spec.intervals or not len(label.categories):
        label = rows.label[events.rows]
        if len(rows.label.categories):
            journal.note("Each event has the label of the sample at which it falls.")
    journal.flag(Flaw.UNLABELLED, with_blank_events(rows, replace(events, label=label)))
    journal.flag(Flaw.UNLABELLED, without_events(rows, events))
    groups = {role: group[events.rows] for role, group in rows.groups.items()}
    label = without_unused(_mapped(label, groups, spec, journal))
    events = replace(events, label=label)
    codes = blank(len(rows.values), label.codes.dtype, cache_of(rows.values))
    codes[:] = -1
    codes[events.rows[label.codes >= 0]] = label.codes[label.codes >= 0]
    for members in rows.recordings():
        if len(marked := members[codes[members] >= 0]):
            codes[members] = codes[marked[nearest_rows(members.astype(float), marked.astype(float))]]
    return replace(rows, label=recoded(codes, list(label.categories)), events=events)


def _in_annotated_recordings(rows: Rows, label: pd.Categorical) -> BoolArray:
    annotated = np.zeros(len(label), bool)
    for members in rows.recordings():
        annotated[members] = (label.codes[members] >= 0).any()
    return annotated


def _mapped(
    label: pd.Categorical, groups: Mapping[str, pd.Categorical], spec: DataSpec, journal: Journal
) -> pd.Categorical:
    """Each label is renamed once: by its campaign's map, else by the map for all."""
    maps = {
        spelled(key): {spelled(old): spelled(new) for old, new in renames.items()}
        for key, renames in spec.label_map.items()
    }
    if not maps:
        return label
    campaign = groups.get("campaign")
    old_names = [str(name) for name in label.categories]
    for_all = maps.get(ALL_CAMPAIGNS, {})
    in_force = [for_all]
    codes = editable(label.codes, np.int32)  # a label has another code under each map
    for key, renames in maps.items():
        if key != ALL_CAMPAIGNS:
            if campaign is None or key not in campaign.categories:
                if key in old_names and not renames:
                    raise InputError(
                        f'data.label_map takes "{key}" for a campaign, but it is a label. To drop it, write '
                        f'data.label_map: {{"*": {{"{key}": ""}}}}.'
                    )
                journal.note(f'data.label_map has the campaign "{key}", which this data has not.')
                continue
            is_own = np.asarray(campaign == key) & (label.codes >= 0)
            np.add(codes, len(in_force) * len(old_names), out=codes, where=is_own)
            in_force.append(for_all | renames)
        if unknown := [f'"{old}"' for old in renames if old not in (*old_names, OTHER_LABELS)]:
            journal.note(f"data.label_map renames {listed(unknown)}, which no sample has.")
    used = set(np.unique(codes[run_starts(codes)]).tolist())
    names: list[str] = []
    for renames in in_force:
        met = [name for code, name in enumerate(old_names, len(names)) if code in used]
        check_other_labels(met, renames, label, groups, journal)
        names += [renames.get(name, renames.get(OTHER_LABELS, name)) for name in old_names]
    return recoded(codes, names)


def _propagated(rows: Rows, unannotated: BoolArray, spec: DataSpec, journal: Journal) -> pd.Categorical:
    device = rows.groups.get("device")
    name = spelled(spec.primary_device)
    if device is None or name not in device.categories:
        if not unannotated.any() or unannotated.all():  # a later campaign, or data to predict on
            journal.note(f'No labels were propagated: there is no device "{name}" (data.primary_device).')
            return rows.label
        has = "no device column" if device is None else listed(device.categories)
        raise InputError(f'data.primary_device names "{name}", but the data has {has}.')
    if rows.time is None:
        raise InputError("data.primary_device needs times. Set data.columns.time.")
    time = rows.time
    primary = np.asarray(device == name)
    takers = unannotated & ~primary
    timed = ~np.isnan(time)
    codes = rows.label.codes.copy()
    for members in rows_by_key(_walks(rows, primary, takers)):
        members = members[timed[members]]
        givers = members[primary[members]]
        taking = members[takers[members]]
        if len(givers) and len(taking):
            _require_one_giver(rows, time, givers)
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


def _require_one_giver(rows: Rows, time: FloatArray, givers: IntArray) -> None:
    """At any time, the label must come from one sample of the primary device."""
    spans = []
    for part in rows_by_key(rows.recording.codes[givers]):
        name = str(rows.recording[givers[part[0]]])
        clock = time[givers[part]]
        require_one_clock(clock, name, "data.primary_device")
        spans.append((clock.min(), clock.max(), name))
    for (_, end, first), (start, _, second) in pairwise(sorted(spans)):
        if start < end:
            raise InputError(
                f"The primary device's recordings {first} and {second} cover the same times, so either could "
                "label the other devices. Name the walk in data.columns.walk, or as {walk} in data.path."
            )
