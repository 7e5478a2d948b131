"""Finds one recording under two names, by its content. A copy on the other side would be leakage."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...arrays import FloatArray, IntArray
from ...errors import InputError, listed
from ..signals import Samples
from ..splits import Fold
from .layout import once

_SHORTEST = 8  # samples; shorter or constant recordings can be equal by chance
STRETCH = 32  # samples
_ONE_IN = 8  # stretches is compared, picked by content, so that a trimmed copy picks the same ones
_STORED = 8192  # stretches


@dataclass(frozen=True)
class Stretches:
    """Sorted hashes of the stretches of some recordings: all that are at most `limit`."""

    hashes: np.ndarray
    limit: int = 2**64 - 1

    @classmethod
    def of(cls, samples: Samples) -> "Stretches":
        return cls(np.unique(_marks(samples)[1]))

    def to_text(self, most: int = _STORED) -> str:
        """The smallest are a fair sample, which other recordings can be cut down to as well."""
        return base64.b64encode(self.hashes[:most].astype("<u8").tobytes()).decode()

    @classmethod
    def from_text(cls, text: str) -> "Stretches":
        hashes = np.frombuffer(base64.b64decode(text), "<u8")
        return cls(hashes, int(hashes[-1])) if len(hashes) == _STORED else cls(hashes)

    def hold(self, other: "Stretches") -> bool | None:
        """Whether most of the other's are among these. None if there is nothing to tell by."""
        compared = other.hashes[other.hashes <= np.uint64(self.limit)]
        return bool(np.isin(compared, self.hashes).mean() > 0.5) if len(compared) else None


def content_hashes(samples: Samples) -> dict[str, str]:
    """Each recording's name by the hash of its values. Refuses any that are the same."""
    by_content: dict[str, list[int]] = defaultdict(list)
    for recording, span in enumerate(samples.spans()):
        values = np.nan_to_num(samples.values[span] + np.float32(0))
        if len(values) >= _SHORTEST and (values != values[0]).any():
            by_content[hashlib.sha256(values.tobytes()).hexdigest()[:16]].append(recording)
    if copies := [recordings for recordings in by_content.values() if len(recordings) > 1]:
        raise _identical(samples, copies)
    names = samples.recordings["recording"].tolist()
    return {digest: names[first] for digest, (first,) in by_content.items()}


def _identical(samples: Samples, copies: Sequence[Sequence[int]]) -> InputError:
    """Lists every set of identical recordings, under the advice that applies to it."""
    spans = list(samples.spans())
    sets_by_advice = defaultdict(list)
    for recordings in copies:
        subjects = set(samples.recordings["subject"].iloc[recordings]) if samples.groups("subject") else ()
        if len(subjects) > 1:
            advice = "These name different subjects, so find out whose they are, and exclude the others"
        elif len({samples.labels[spans[recording]].tobytes() for recording in recordings}) > 1:
            advice = "These have different labels, so find out which is right, and exclude the others"
        else:
            advice = "Set data.copies=drop to keep the first of each of these"
        sets_by_advice[advice].append(f"\n- {listed(map(samples.name, recordings), most=100)}")
    return InputError(
        f"Some recordings of {samples.source} are identical, so a model could be scored on a copy.",
        *(f"\n{advice}:{''.join(sets)}" for advice, sets in sets_by_advice.items()),
    )


def refuse_trained(later: Samples, trained: Mapping[str, str], stretches: Stretches) -> None:
    """Refuses a later campaign that holds a training recording, whole or for the most part."""
    for digest, name in content_hashes(later).items():
        if digest in trained:
            raise InputError(
                f"The recording {name} of the later campaign in {later.source} is identical to "
                f"{trained[digest]}, which the study trained on. Remove it."
            )
    (owner, hashes), recordings = _marks(later), len(later.recordings)
    sizes = np.bincount(owner[hashes <= np.uint64(stretches.limit)], minlength=recordings)
    counts = np.bincount(owner[np.isin(hashes, stretches.hashes)], minlength=recordings)
    # Of a large study's stretches few are stored, so the evidence is added up over the recordings.
    copied = np.where(2 * counts > sizes, counts, 0)
    if copied.sum() >= 4:
        raise InputError(
            f"Most of the recording {later.name(int(copied.argmax()))} of the later campaign in "
            f"{later.source} also stands in the study's own recordings. Remove the copy."
        )


def refuse_excerpts(samples: Samples, folds: Sequence[Fold]) -> None:
    """Refuses a scored recording most of which also stands in a training one, or the other way round."""
    (owner, hashes, sizes), recordings = _repeated(samples), len(samples.recordings)
    for fold in folds:
        other = fold.scored if fold.selecting is None else fold.scored | fold.selecting
        for mine, theirs in ((other, fold.training), (fold.training, other)):
            found = mine[owner] & np.isin(hashes, hashes[theirs[owner]])
            counts = np.bincount(owner[found], minlength=recordings)
            for recording in np.flatnonzero((counts >= 4) & (2 * counts > sizes))[:1]:
                source = owner[theirs[owner] & np.isin(hashes, hashes[owner == recording])][0]
                raise InputError(
                    f"Most of the recording {samples.name(recording)} of {samples.source} also stands in "
                    f"{samples.name(source)}, on the other side of {fold.name}. Remove the copy."
                )


@once
def _repeated(samples: Samples) -> tuple[IntArray, np.ndarray, IntArray]:
    """The marks that stand in several recordings, and how many marks each recording has in all."""
    owner, hashes = _marks(samples)
    twice = pd.Index(hashes).duplicated(keep=False)
    return owner[twice], hashes[twice], np.bincount(owner, minlength=len(samples.recordings))


@once
def _marks(samples: Samples) -> tuple[IntArray, np.ndarray]:
    """The recording and the hash of each stretch."""
    marks = [_stretches(samples.values[span]) for span in samples.spans()]
    return np.repeat(np.arange(len(marks)), [len(mark) for mark in marks]), np.concatenate(marks)


def _stretches(values: FloatArray) -> np.ndarray:
    """Hashes of stretches that vary throughout and occur once, unlike a resting or a periodic signal."""
    if len(values) < STRETCH:
        return np.zeros(0, dtype=np.uint64)
    hashes, changes = hash_stretches(values)
    lively = changes > STRETCH // 2
    unique, counts = np.unique(
        hashes[lively & ((hashes >> np.uint64(40)) % _ONE_IN == 0)], return_counts=True
    )
    return unique[counts == 1]


def hash_stretches(values: FloatArray) -> tuple[np.ndarray, IntArray]:
    """For the stretch that begins at each row: its hash, and how often its rows change."""
    # These hashes are stored, and NumPy's generators may change from one version to the next.
    weights = np.frombuffer(hashlib.shake_128(b"stretches").digest(8 * values.shape[1]), "<u8") | np.uint64(1)
    hashes = np.ascontiguousarray(values + np.float32(0)).view(np.uint32) @ weights
    changes = np.concatenate([[0], np.cumsum(hashes[1:] != hashes[:-1])])
    for shift in (1, 2, 4, 8, 16):
        hashes = (hashes ^ (hashes >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
        hashes = hashes[:-shift] * np.uint64(0xBF58476D1CE4E5B9) + hashes[shift:]
    return hashes, changes[STRETCH - 1 :] - changes[: 1 - STRETCH]
