"""One person on both sides of a split: under two spellings, or because no split goes by people."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ....common.columns import holds_people
from ....common.spellings import alike, folded, names_people, numbers_a_person, plain
from ...arrays import BoolArray, IntArray
from ...errors import listed
from ..names import naturally
from ..pieces import run_starts, taken
from ..signals import BLOCK, Samples
from ..splits import Fold, Groups, groups_in
from ..table import Concern, Table
from .layout import facing, once, recording_of

_NAME = re.compile(r"((first|last|full|sur|nick)_?)?name|initials|who")
_NAMESAKES = 0.75  # of the subjects have different names, even if some share a first name


def unused_people(table: Table, samples: Samples, splits: Sequence[Sequence[Fold]]) -> Iterator[Concern]:
    """Columns that name people, whom no split keeps apart. A split is a stage, or a population's folds."""
    axes = {axis for split in splits for axis in split[0].held_out}
    groups = [axis for axis in samples.recordings.columns if names_people(axis) and axis not in axes]
    columns = {**table.others, **{axis: table.group(axis) for axis in groups}}
    for name, column in columns.items():
        if not _are_people(name, column, samples):
            continue
        recording, person = _who_is_where(samples, column)
        people = len(np.unique(person))
        if people < 2:
            continue
        mixing = [split for split in splits if _mixes(split, recording, person)]
        over_people = [split for split in mixing if any(map(names_people, split[0].held_out))]
        if len(mixing) == len(splits) or over_people:
            remedy = f"Set data.columns.subject={name}, or give each file its subject in a manifest."
            if name in groups:
                remedy = f"Put {name} in protocol.axes."
            yield Concern(
                "unused_people",
                f"The column {name} names {people} people, but a split has some on both sides, so a model "
                f"can pass by knowing them. {remedy}",
                name,
            )
    yield from _misfiled_people(samples, splits)


def _misfiled_people(samples: Samples, splits: Sequence[Sequence[Fold]]) -> Iterator[Concern]:
    """Recordings that bear one subject's name and are given to several, as by a slip in a manifest."""
    over_people = [split for split in splits if "subject" in split[0].held_out]
    if not over_people:
        return
    subjects = samples.recordings["subject"].to_numpy()
    for names in _people_in_names(samples):
        person, _ = pd.factorize(names)
        if any(_mixes(split, np.arange(len(names)), person) for split in over_people):
            whose = pd.Series(subjects).groupby(names).unique()
            name = max(whose.index, key=lambda own: len(whose[own]))
            yield Concern(
                "unused_people",
                f"The recordings that are named after {name} are given to the subjects "
                f"{listed(naturally(whose[name]), 4)}, so a model can pass by knowing that person. Correct "
                "the manifest, or the column of subjects.",
                "recording",
            )
            return


def _people_in_names(samples: Samples) -> Iterator[NDArray[np.object_]]:
    """[recordings], for each place at which their names tell a person: that one."""
    subjects = samples.recordings["subject"]
    known = {folded(name, zeros=True) for name in samples.groups("subject")}
    paths = samples.recordings["recording"].astype(str)
    pairs = zip(map(plain, subjects), map(plain, paths), strict=True)
    is_longer = ["_" in subject and f"_{subject}_" in f"_{path}_" for subject, path in pairs]
    for _, words in paths.str.split(r"[\W_]+", regex=True, expand=True).items():
        if _tell_people(words, subjects, known):
            yield np.where(is_longer, subjects, words.to_numpy(object))  # `anna k` is not `anna`


def _tell_people(words: Any, subjects: Any, known: set[str]) -> bool:
    """A trial's number may be spelt like a subject, but goes with most subjects. A site's is one of few."""
    subjects_of_each = subjects.groupby(words).nunique()
    if words.isna().any() or subjects_of_each.max() > (len(known) + 1) // 2:
        return False
    names = {folded(word, zeros=True) for word in subjects_of_each.index}
    if all(map(numbers_a_person, names)) and len(names) > 2 * subjects_of_each.median():
        return True
    return names == known if any(map(str.isdecimal, names)) else 2 * len(names & known) > len(names)


def unread_people(later: Samples, known: Groups) -> Iterator[Concern]:
    """A later campaign has no groups of people, but a column of another name says who they are."""
    for axis in known:
        if not names_people(axis) or later.groups(axis):
            continue
        for name, column in later.others.items():
            if _are_people(name, column, later):
                yield Concern(
                    "unused_people",
                    f"The column {name} names people, but is not read as the {axis}. So models are scored on "
                    f"people whom they trained on. Set data.columns.{axis}={name}.",
                    name,
                )


def _are_people(name: str, column: pd.Categorical, samples: Samples) -> bool:
    """A column `id` or `name` may stand for anything, so its values must show it."""
    values = [str(value) for value in column.categories]
    if name == "id":
        return all(map(numbers_a_person, values))
    if not _NAME.fullmatch(name):
        return holds_people(name, values)
    are_words = all(re.fullmatch(r"\D+", value) for value in values)
    if not are_words or len(values) <= max(2, len(samples.classes)):  # fewer may describe the classes
        return False
    if len(samples.groups("subject")) < 2:
        return True
    recording, person = _who_is_where(samples, column)
    subjects = samples.recordings["subject"].to_numpy()[recording]
    has_one_each = len(set(zip(subjects, person, strict=True))) == len(set(subjects))
    return has_one_each and len(values) <= _NAMESAKES * len(set(subjects))


def _who_is_where(samples: Samples, column: pd.Categorical) -> tuple[IntArray, IntArray]:
    """Each recording and person that meet. Two spellings of a name are one person."""
    spelt, names = pd.factorize(np.array([folded(name, zeros=True) for name in column.categories]))
    codes = taken(column.codes, samples.rows)
    rows = np.union1d(run_starts(codes), samples.bounds[:-1])
    rows = rows[codes[rows] >= 0]
    pairs = np.unique(recording_of(samples.bounds, rows) * len(names) + spelt[codes[rows]])
    return np.divmod(pairs, len(names))


def _mixes(split: Sequence[Fold], recording: IntArray, person: IntArray) -> bool:
    return any(
        np.isin(person[sides.side[recording]], person[sides.other[recording]]).any()
        for fold in split
        for sides in facing(fold)
    )


def spelt_twice(samples: Samples, fold: Fold) -> Iterator[Concern]:
    """Groups on two sides of the fold whose names differ only in case, accents, punctuation or zeros."""
    for axis in fold.held_out:
        spellings = _spellings(samples).get(axis, [])
        for sides in facing(fold) if spellings else ():
            own = groups_in(samples, sides.side, [axis])[axis]
            others = groups_in(samples, sides.other, [axis])[axis]
            where = f"stand on the {sides.name} and the {sides.other_name} side"
            yield from _two_spellings(axis, spellings, own, others, where)


@once
def _spellings(samples: Samples) -> dict[str, list[list[str]]]:
    """By axis: the sets of groups that seem to be one."""
    axes = samples.recordings.columns.drop(["recording", BLOCK], errors="ignore")
    return {axis: alike(samples.groups(axis), people=names_people(axis)) for axis in axes}


def spelt_anew(campaign: str, later: Samples, scored: BoolArray, seen: Groups) -> Iterator[Concern]:
    """Groups that a later campaign scores as new, though they look like some that the stage has seen."""
    axes = {axis: () for axis in seen if axis in later.recordings and axis not in ("recording", BLOCK)}
    for axis, groups in groups_in(later, scored, axes).items():
        spellings = alike(dict.fromkeys([*groups, *seen[axis]]), people=names_people(axis))
        where = f"stand in campaign {campaign} and in the training"
        yield from _two_spellings(axis, spellings, groups, seen[axis], where)


def counted_twice(later: Samples, axis: str) -> Iterator[Concern]:
    """A later campaign's groups that seem to be one person."""
    for names in _spellings(later).get(axis, ()):
        is_renumbered = len({name.isdecimal() for name in names}) > 1  # `renamed_people` judges those
        if not is_renumbered:
            yield _one_group(axis, names, "count as several")
    for name, column in later.others.items():
        if not _are_people(name, column, later):
            continue
        recording, person = _who_is_where(later, column)
        groups_of_each = later.recordings[axis].iloc[recording].groupby(person).nunique()
        if len(groups_of_each) > 1 and groups_of_each.max() > 1:
            yield Concern(
                "unused_people",
                f"The column {name} names {len(groups_of_each)} people, and some are counted as several. "
                f"Set data.columns.{axis}={name}.",
                name,
            )


def renamed_people(campaign: str, later: Samples, known: Groups) -> Iterator[Concern]:
    """Newcomers who bear the number of someone who did not return, as `1` or `subj1` does of `s01`."""
    for axis in filter(names_people, known):
        before = {folded(name, zeros=True): name for name in known[axis]}
        now = {folded(name, zeros=True): name for name in later.groups(axis)}
        gone = {_parts(name): before[name] for name in before.keys() - now.keys()}
        pairs = []
        for name in naturally(now.keys() - before.keys()):
            letters, number = _parts(name)
            for (other, their_number), old in gone.items():
                is_shortened = other.startswith(letters) or letters.startswith(other)
                if number and number == their_number and is_shortened:
                    pairs.append(f'"{now[name]}" like "{old}"')
        if pairs:
            yield Concern(
                "two_spellings",
                f"Campaign {campaign} has new people who look like earlier ones: {listed(pairs, 3)}. Models "
                "that trained on them would judge them. Give them their earlier names in data.group_map.",
                campaign,
            )


def _parts(name: str) -> tuple[str, str]:
    """What stands before the number at its end, and that number."""
    letters = name.rstrip("0123456789")
    return letters, name.removeprefix(letters)


def _two_spellings(
    axis: str, spellings: Sequence[Sequence[str]], own: Sequence[str], others: Sequence[str], where: str
) -> Iterator[Concern]:
    sides = (set(own), set(others) - set(own))
    for spelt in spellings:
        here, there = (side.intersection(spelt) for side in sides)
        if here and there:
            yield _one_group(axis, here | there, where)


def _one_group(axis: str, names: Collection[str], where: str) -> Concern:
    quoted = listed((f'"{name}"' for name in naturally(names)), most=4)
    return Concern(
        "two_spellings",
        f"The {axis} values {quoted} {where}, and look like one {axis}. "
        "Spell them the same, as with data.group_map, or clearly apart.",
        " and ".join(sorted(names)),
    )
