"""A class under another name, which the `"*"` of a label map would take for one of all the others."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from ....common.spellings import folded
from ...errors import InputError, listed
from ..pieces import run_starts
from ..spec import OTHER_LABELS
from .journal import Journal

_LONGEST_CODE = 2  # in a code such as `a`, case tells
_NEARLY_ALL = 0.9


def check_other_labels(
    met: Sequence[str],
    renames: Mapping[str, str],
    label: pd.Categorical,
    groups: Mapping[str, pd.Categorical],
    journal: Journal,
) -> None:
    """Notes the labels that the map has `met` and does not name. Refuses one that seems to be a named one."""
    others = [name for name in met if name not in renames]
    if OTHER_LABELS not in renames or not others:
        return
    journal.note(f'In data.label_map, "{OTHER_LABELS}" stands for {listed(others, 20)}.')
    journal.other_labels.update(others)
    kept = [old for old, new in renames.items() if new != renames[OTHER_LABELS]]
    has = _who_has(label, groups).reindex(columns=[*others, *renames], fill_value=False)
    for other, known in product(others, kept):
        if len(other) > _LONGEST_CODE and (other == renames[known] or _seem_one(other, known, has)):
            raise InputError(
                f'data.label_map names "{known}", but the data have "{other}", which may be that class and '
                f'would fall under "{OTHER_LABELS}". Give it an entry of its own.'
            )


def _who_has(label: pd.Categorical, groups: Mapping[str, pd.Categorical]) -> pd.DataFrame:
    """[people, labels]. A person counts once in each campaign, since its labels may have other names."""
    whose = [groups[role].codes for role in ("subject", "campaign") if role in groups]
    starts = run_starts(label.codes, *whose)
    people = [codes[starts] for codes in whose] or [np.zeros(len(starts))]
    return pd.crosstab(people, np.asarray(label[starts], dtype=object)) > 0


def _seem_one(other: str, known: str, has: pd.DataFrame) -> bool:
    """By their spelling; or nobody has both, and they begin alike or everybody has one of them."""
    shorter, longer = sorted((folded(other, zeros=True), folded(known, zeros=True)), key=len)
    if shorter == longer:
        return True
    pair = has[[other, known]].to_numpy()
    if pair.all(axis=1).any():
        return False
    if len(shorter) > _LONGEST_CODE and longer.startswith(shorter) and longer[len(shorter)].isalpha():
        return True
    have_several = np.median(has.to_numpy().sum(axis=1)) > 2  # unlike people with a diagnosis each
    return bool(have_several and pair[:, 1].any() and pair.any(axis=1).mean() >= _NEARLY_ALL)
