"""A first study for recordings that nobody has described yet. Only `init` guesses."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ....common.spellings import names_people, plain
from ....trainers import InputError, listed
from ....trainers.data import DataSpec, Table, in_time_order, natural_key
from ....trainers.data.checks import (
    closeness_to_target,
    cue_concerns,
    example_measures,
    give_aways,
    is_bookkeeping,
    table_concerns,
)
from ....trainers.data.reading import Ambiguous, Survey, clock_channels, read_table, survey, usual_rate
from ....trainers.data.signals import Samples
from ....trainers.data.spec import CHANNELS, TRUST
from .paths import Unclear, guess_pattern, what_it_takes
from .timing import Timing, marks_moments, packet_rates, suggest_event_timing, suggest_timing

_COUNTERS = re.compile(
    r"column_1|unnamed_\d+|index_level_\d+|n|no|nr|row|sample|frame|counter|seq|sequence|packet|window"
    r"|date|year|month|week|day|hour|minute|second|age|sex|gender|height|weight|version"
)
_INERTIAL = r"(type_)?(acc|acce|accel|accelerometer|gyr|gyro|gyroscope|mag|magn|magnetometer|magnetic_field)"
_EXPORT_SENSORS = (rf"{_INERTIAL}_([xyz]|column_\d+)", r".*_[xyz]", r".*")
_MARKERS = re.compile(r"(\w+_)?(markers?|trig|trigger|stim|stimulus|events?|sti|status)(_\w+)?")
_CLOCKS = re.compile(r"time|date|stamp|clock|epoch")
_LARGE_FAMILY = 13  # columns whose names differ only in a number


@dataclass(frozen=True)
class Suggestion:
    spec: DataSpec
    table: Table
    survey: Survey
    left_out: dict[str, list[str]]  # reason -> columns
    guesses: dict[str, str]  # `data` key -> why it needs checking
    timing: Timing
    groups: dict[str, list[str]]  # the values of each default axis that has two in the first campaign
    warnings: list[str]
    to_do: list[str]  # what only the user can say

    @property
    def is_one_label_each(self) -> bool:
        """Whether there are several recordings, and each could be one example."""
        recordings = self.table.recordings()
        labels = self.table.label.codes
        answers = labels if self.table.targets is None else self.table.targets
        return len(recordings) > 1 and all(
            labels[rows].min() >= 0 and answers[rows].min() == answers[rows].max() for rows in recordings
        )


def suggest(spec: DataSpec) -> Suggestion:
    guesses: dict[str, str] = {}
    while True:
        try:
            return _suggest(spec, dict(guesses))
        except Ambiguous as doubt:  # its answer may change which columns there are
            spec = _settled(spec, doubt, guesses)
        except InputError as error:
            if spec.channels or CHANNELS not in error.args:
                raise
            raise InputError(
                "init took the channels of a typical file, but not all files are alike. Name them in ",
                *(CHANNELS, ", or see data.exclude, data.rename and data._target_.\n", *error.args),
            ) from None


def _suggest(spec: DataSpec, guesses: dict[str, str]) -> Suggestion:
    spec, found, to_do = _with_layout(spec, guesses)
    named = bool(spec.channels)
    if spec.events is None and found.annotators and not _has_label(spec, found):
        spec = replace(spec, events=found.annotators[0])
        guesses["events"] = "Each annotation is taken as one example. data.label_map can merge or drop some."
    left_out: dict[str, list[str]] = {}
    if not named:
        spec = replace(spec, channels=_by_name(found, spec, left_out))
    spec, table, is_checked = _first_reading(spec, guesses, named)
    if spec.events is None and (marker := _marker(spec, found, table)):
        guesses["events"] = f'"{marker}" seems to mark moments, so each mark is taken as one example.'
        columns = {role: name for role, name in spec.columns.items() if role != "label"}
        channels = spec.channels if named else ()
        return _suggest(replace(spec, events=marker, columns=columns, channels=channels), guesses)
    clocks = clock_channels(table)
    if not named:
        kept = _by_content(table, clocks, left_out)
        if len(kept) < len(table.channels) or not is_checked:
            spec, table = _read(replace(spec, channels=kept), guesses)
        spec = replace(spec, channels=_shortened(kept, found))
    if not (spec.row_rate or "time" in spec.columns or found.is_export):
        others = [name for name in (*found.numeric, *found.text) if name not in table.channels]
        like_clocks = {*found.like_times, *(name for name, counts_rows in clocks.items() if not counts_rows)}
        candidates = [name for name in others if _CLOCKS.search(name) or name in like_clocks]
        spec, table = _with_best_clock(spec, table, candidates, guesses)
    spec, table = _with_packets_counted(spec, table, guesses, to_do)
    left_out = {
        why: rest
        for why, names in left_out.items()
        if (rest := [n for n in names if n != spec.columns.get("time")])
    }
    if table.events is None:
        timing = suggest_timing(table, found.is_cut and "recording" in found.roles)
    else:  # WFDB marks a beat at its peak
        timing = suggest_event_timing(table, centred=spec.events in ("atr", "qrs", "ecg"))
    concerns = [*table_concerns(table), *cue_concerns(Samples.of(table), timing.length > 1)]
    warnings = [concern.text for concern in concerns]
    return Suggestion(spec, table, found, left_out, guesses, timing, _groups(table), warnings, to_do)


def _has_label(spec: DataSpec, found: Survey) -> bool:
    return "label" in (*found.roles, *spec.constants) or spec.intervals is not None


def _marker(spec: DataSpec, found: Survey, table: Table) -> str | None:
    """The label's column if it only marks moments of a signal; without a label, such a channel."""
    if table.time is None or found.is_export or not suggest_timing(table, found.is_cut).hertz:
        return None
    if column := found.roles.get("label"):
        # A rare 1 among zeros may as well be the label of single samples.
        is_likely = len(set(table.label.categories) - {"0"}) > 1 or _MARKERS.fullmatch(column)
        return column if is_likely and not spec.intervals and marks_moments(table.label) else None
    if _has_label(spec, found):
        return None
    for name in filter(_MARKERS.fullmatch, (*found.numeric, *found.text)):
        with suppress(InputError):
            channels = tuple(channel for channel in table.channels if channel != name)
            trial = replace(spec, channels=channels, columns={**spec.columns, "label": name}, trust=("*",))
            if marks_moments(read_table(trial, labelled=False).label):
                return name
    return None


def _with_layout(spec: DataSpec, guesses: dict[str, str]) -> tuple[DataSpec, Survey, list[str]]:
    """With a pattern and new names for columns, where those seem needed; and the questions that remain."""
    found = survey(spec)
    to_do = []
    if found.renames and not spec.rename:
        spec = replace(spec, rename=found.renames)
        found = survey(spec)
        guesses["rename"] = "The files' column names differ in one word, which is taken for a unit's serial."
    if spec.path and spec.path.exists() and not (spec.manifest or spec._target_) and len(found.sources) > 1:
        known = {*found.roles, *spec.constants}
        if spec.intervals or spec.events:
            known.add("label")
        try:
            if pattern := guess_pattern(found.sources, known):
                guesses["path"] = f"Are these right? {what_it_takes(pattern, found.sources)}"
                spec = replace(spec, path=spec.path / pattern)
                found = survey(spec)
        except Unclear as question:
            to_do.append(str(question))
    if "subject" not in (*found.roles, *spec.columns, *spec.constants) and (column := _people_column(found)):
        spec = replace(spec, columns={**spec.columns, "subject": column})
        found = survey(spec)
        guesses["columns.subject"] = f'"{column}" seems to name who was recorded.'
    if found.garbled and not spec.channels:
        name, cell = next(iter(found.garbled.items()))
        raise InputError(
            f'{listed(found.sources[:1])}, column "{name}" has cells such as "{cell[:60]}", which run '
            "numbers together. Set data.separator, or read it with a function of your own in data._target_."
        )
    return spec, found, to_do


def _people_column(found: Survey) -> str | None:
    """A column such as `patient`, which reading does not take for the person by itself."""
    columns = [name for name in (*found.text, *found.numeric) if names_people(name)]
    return columns[0] if len(columns) == 1 else None


def _first_reading(spec: DataSpec, guesses: dict[str, str], named: bool) -> tuple[DataSpec, Table, bool]:
    """Also gives whether the values passed the checks: a spare column may fail them, and be left out."""
    try:
        return *_read(spec, guesses), True
    except InputError as error:
        if named or TRUST not in error.args:
            raise
    trusting, table = _read(replace(spec, trust=("*",)), guesses)
    return replace(trusting, trust=spec.trust), table, False


def _read(spec: DataSpec, guesses: dict[str, str]) -> tuple[DataSpec, Table]:
    while True:
        try:
            return spec, read_table(spec, labelled=False)
        except Ambiguous as doubt:
            if doubt.setting.startswith("columns."):
                raise
            spec = _settled(spec, doubt, guesses)


def _settled(spec: DataSpec, doubt: Ambiguous, guesses: dict[str, str]) -> DataSpec:
    """Where a file is ambiguous, takes the likelier reading and flags it in the config."""
    if doubt.setting in guesses or not doubt.likely:
        raise InputError(*doubt.args)
    guesses[doubt.setting] = str(doubt).partition(" The same holds for")[0]
    key, _, role = doubt.setting.partition(".")
    return replace(spec, **{key: {**spec.columns, role: doubt.likely} if role else doubt.likely})


def _with_best_clock(
    spec: DataSpec, table: Table, candidates: Sequence[str], guesses: dict[str, str]
) -> tuple[DataSpec, Table]:
    """Of several clocks, the one that most often moves on: others say when a batch arrived, or the day."""
    best = (spec, table)
    earlier = dict(guesses)
    for name in candidates:
        if (share := _moving(best[1])) > 0.99:
            break
        tried = dict(earlier)
        with suppress(InputError):
            other = _read(replace(spec, columns={**spec.columns, "time": name}), tried)
            if _moving(other[1]) > share + 0.05 and (other[1].channels == table.channels):
                best = other
                guesses.clear()
                guesses |= tried | {
                    "columns.time": f'Of the columns like a clock, "{name}" runs most evenly.'
                }
    return best


def _with_packets_counted(
    spec: DataSpec, table: Table, guesses: dict[str, str], to_do: list[str]
) -> tuple[DataSpec, Table]:
    """Times of arrival say neither when a sample was taken, nor in which order a packet's samples were."""
    rates = np.array(packet_rates(table))
    known = rates[~np.isnan(rates)]
    if 2 * len(known) <= len(rates):
        return spec, table
    packets = "The times are those at which packets of samples arrived"
    if known.max() > 1.1 * known.min():
        to_do.append(
            f"{packets}, at {known.min():.3g} to {known.max():.3g} samples a second. Set data.row_rate if "
            "they share one rate, or else a data.max_gap longer than the time between two packets."
        )
        return spec, table
    guesses["row_rate"] = f"{packets}, so the rows are timed by counting them. Gaps cannot be seen then."
    return _read(replace(spec, row_rate=usual_rate(float(np.median(known)))), guesses)


def _moving(table: Table) -> float:
    """The share of steps in which the time moves on."""
    if table.time is None or len(table.time) < 2:
        return 0.0
    within = np.diff(table.groups["recording"].cat.codes.to_numpy()[:100_000]) == 0
    return float((np.diff(table.time[:100_000])[within] > 0).sum() / max(1, within.sum()))


def _by_name(found: Survey, spec: DataSpec, left_out: dict[str, list[str]]) -> tuple[str, ...]:
    if found.is_export:
        choices = ([name for name in found.numeric if re.fullmatch(p, name)] for p in _EXPORT_SENSORS)
        kept = sorted(next(filter(None, choices), []), key=natural_key)
        reason = "other sensors"
    else:
        counters = _COUNTERS.fullmatch if "column_2" not in found.numeric else lambda _: None
        kept = [n for n in found.numeric if not (is_bookkeeping(n) or counters(n) or n in found.like_roles)]
        reason = "named like a position, a time, a counter or a trait of the person"
    if dropped := [name for name in found.numeric if name not in kept]:
        left_out[reason] = dropped
    if isinstance(spec.events, str):
        kept = [name for name in kept if name != plain(spec.events)]
    if found.shared:
        left_out["several columns have this name"] = list(found.shared)
    for name, file in found.lacking.items():
        left_out.setdefault(f"not in {file}", []).append(name)
    return _some(kept, [*found.numeric, *found.text])


def _some(kept: Sequence[str], columns: Sequence[str]) -> tuple[str, ...]:
    if not kept:
        raise InputError(
            f"No column looks like a sensor channel (the candidates: {listed(columns)}). "
            "Name them: trueshift init DATA data.channels=[acc_x,acc_y,acc_z]."
        )
    return tuple(kept)


def _by_content(table: Table, clocks: Collection[str], left_out: dict[str, list[str]]) -> tuple[str, ...]:
    samples = Samples.of(table)
    following = closeness_to_target(samples)
    measures = example_measures(samples)
    revealing = _revealing(samples, measures)
    # Rows at even steps could miss every change of a channel that changes at even steps too.
    steps = max(0, len(table.values) - 1)
    rows = np.random.default_rng(0).choice(steps, min(steps, 20_000), replace=False)
    recording = table.groups["recording"].cat.codes.to_numpy()
    within = rows[recording[rows] == recording[rows + 1]]
    steady = {
        name
        for name, values in zip(table.channels, table.values.T, strict=True)
        if len(within) >= 20 and not np.nan_to_num(values[within + 1] - values[within]).any()
    }
    families = Counter(map(_family, table.channels))
    lively = {_family(name) for name in table.channels if name not in steady}
    kept = []
    for name, values in zip(table.channels, table.values.T, strict=True):
        # One access point of hundreds may be silent for now, and still belongs with the others.
        has_kin = _family(name) in lively and families[_family(name)] >= _LARGE_FAMILY
        reason = None
        if name in clocks:
            reason = "runs on like a clock or a counter"
        elif name in revealing:
            reason = "gives the label away"
        elif name in following and len(following) < len(table.channels):
            reason = "follows the target closely; put it back if a sensor measures it"
        elif rows.size and np.isnan(values[rows]).mean() > 0.5:
            reason = "mostly empty, and a row with a missing value is dropped"
        elif name in steady and not has_kin and name not in measures:
            reason = "constant within each recording"
        if reason:
            left_out.setdefault(reason, []).append(name)
        else:
            kept.append(name)
    return _some(kept, table.channels)


def _revealing(samples: Samples, measures: Collection[str]) -> set[str]:
    """The channels that give the label away. If all do, the task is easy, and a warning is enough."""
    names = {name for name, cue in give_aways(samples).items() if cue.blocks or name not in measures}
    if samples.events is not None:  # a second marker shows only at the events themselves
        names |= {name for name, cue in give_aways(samples.at_events()).items() if cue.blocks}
    return set() if len(names) == len(samples.channels) else names


def _family(name: str) -> str:
    return re.sub(r"\d+$|(?<=_)[xyz]$", "*", name)


def _shortened(kept: Sequence[str], found: Survey) -> tuple[str, ...]:
    """`ap*` for ap001 to ap620, where it matches nothing else."""
    columns = [*found.numeric, *found.text]
    patterns = {}
    for family in {_family(name) for name in kept if _family(name).endswith("*")}:
        matches = {name for name in columns if name.startswith(family[:-1])}
        if len(matches) >= _LARGE_FAMILY and family != "*" and matches <= set(kept):
            patterns |= dict.fromkeys(matches, family)
    return tuple(dict.fromkeys(patterns.get(name, name) for name in kept))


def _groups(table: Table) -> dict[str, list[str]]:
    groups = table.groups
    if "campaign" in groups:
        try:
            groups = groups.loc[groups["campaign"] == in_time_order(groups["campaign"].cat.categories)[0]]
        except InputError:  # `plan` asks for their order
            return {}
    values = {
        axis: sorted(groups[axis].unique(), key=natural_key)
        for axis in ("device", "subject")
        if axis in groups
    }
    return {axis: names for axis, names in values.items() if len(names) > 1}
