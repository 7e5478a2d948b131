"""Knows a recording, or a stretch of one, by a hash of its exact or its rounded values."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ....arrays import BoolArray, FloatArray, IntArray
from ....errors import InputError, listed
from ...pieces import editable, pieces
from ...remembering import remembered
from ...signals import Samples, canonical
from ..layout import batches, once, recording_of, scattered
from .links import Link

_SHORTEST = 8  # samples; shorter or constant recordings can be equal by chance
_STRETCH = 32  # samples
_ONE_IN = 8  # stretches is compared, picked by content, so that a trimmed copy picks the same ones
_STORED = 8192  # stretches
FEWEST_STRETCHES = 4  # that make an excerpt
DECIMALS = (0, 1, 2)  # a finer rounding leaves the ups and downs
_MOST_ROUNDED = 64  # stretches of each rounded recording are looked up


@dataclass(frozen=True)
class Stretches:
    """Sorted hashes of the stretches of some recordings: all that are at most `limit`."""

    hashes: np.ndarray
    limit: int = 2**64 - 1

    @staticmethod
    @remembered()
    def of(samples: Samples) -> "Stretches":
        """All that the recordings have. One that is too short for a stretch counts as one."""
        is_short = np.diff(samples.bounds) < _STRETCH
        whole = [int(digest, 16) for digest, own in recordings_by_hash(samples).items() if is_short[own]]
        ranked = np.sort(np.concatenate([hashed_stretches(samples)[1], np.array(whole, dtype=np.uint64)]))
        return Stretches(ranked[np.append(True, ranked[1:] != ranked[:-1])[: len(ranked)]])

    def to_text(self, most: int = _STORED) -> str:
        """The smallest are a fair sample, which other recordings can be cut down to as well."""
        return base64.b64encode(self.hashes[:most].astype("<u8").tobytes()).decode()

    @classmethod
    def from_text(cls, text: str, most: int = _STORED) -> "Stretches":
        """What `to_text` wrote."""
        hashes = np.frombuffer(base64.b64decode(text), "<u8")
        return cls(hashes, int(hashes[-1])) if len(hashes) == most else cls(hashes)

    def share_of(self, other: "Stretches") -> float | None:
        """The share of the other's that are among these. None if there is nothing to tell by."""
        compared = other.hashes[other.hashes <= np.uint64(self.limit)]
        return float(np.isin(compared, self.hashes).mean()) if len(compared) else None

    def beside_others(self, other: "Stretches") -> int:
        """How many of these are the other's too. It is 0 if all are, as for a part of the other."""
        is_shared = np.isin(self.hashes[self.hashes <= np.uint64(other.limit)], other.hashes)
        return 0 if is_shared.all() else int(is_shared.sum())


def content_hashes(samples: Samples) -> dict[str, str]:
    """Each recording's name by the hash of its values. Refuses any that are the same."""
    names = samples.recordings["recording"].tolist()
    return {digest: names[number] for digest, number in recordings_by_hash(samples).items()}


@once
@remembered("Looking for copies")
def recordings_by_hash(samples: Samples) -> dict[str, int]:
    """As `content_hashes`, with the recordings' numbers."""
    by_content: dict[str, list[int]] = defaultdict(list)
    for recording, span in enumerate(samples.spans()):
        content = canonical(samples.values[span], 0)
        size = span.stop - span.start
        if size >= _SHORTEST and content != content[: len(content) // size] * size:
            by_content[hashlib.sha256(content).hexdigest()[:16]].append(recording)
    if copies := [recordings for recordings in by_content.values() if len(recordings) > 1]:
        raise _identical(samples, copies)
    return {digest: first for digest, (first,) in by_content.items()}


def usable_by_hash(samples: Samples, recordings: BoolArray) -> dict[str, int]:
    """The usable samples of each of these [recordings] that is long enough to have a hash."""
    hashes, counts = _hash_of_each(samples), _usable_counts(samples)
    return {hashes[own]: int(counts[own]) for own in np.flatnonzero(recordings).tolist() if own in hashes}


@once
def _hash_of_each(samples: Samples) -> dict[int, str]:
    return {number: digest for digest, number in recordings_by_hash(samples).items()}


@once
@remembered()
def _usable_counts(samples: Samples) -> IntArray:
    """[recordings]: the samples that have every channel, and a label unless the events have those."""
    counts = np.zeros(len(samples.recordings), dtype=np.int64)
    for piece in pieces(len(samples)):
        is_usable = np.isfinite(samples.values[piece]).all(axis=1)
        if samples.events is None:
            is_usable &= samples.labels[piece] >= 0
        counts += np.diff(np.searchsorted(piece.start + np.flatnonzero(is_usable), samples.bounds))
    return counts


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


@remembered()
def sorted_content(samples: Samples) -> str:
    """A hash of each channel's values, in whatever order and recordings they stand."""
    columns = []
    for channel in samples.values.T:
        column = editable(channel, channel.dtype)
        for piece in pieces(len(column)):
            np.nan_to_num(column[piece], copy=False)
        column.sort()
        columns.append(column)
    digest = hashlib.sha256()
    for piece in pieces(len(samples)) if columns else ():
        digest.update(np.column_stack([column[piece] for column in columns]).tobytes())
    return digest.hexdigest()[:16]


def refuse_trained(later: Samples, trained: Mapping[str, str], stretches: Stretches) -> None:
    """Refuses a later campaign that holds a training recording, whole or for the most part."""
    for digest, name in content_hashes(later).items():
        if digest in trained:
            raise InputError(
                f"The recording {name} of the later campaign in {later.source} is identical to "
                f"{trained[digest]}, which the study trained on. Remove it."
            )
    owner, hashes = hashed_stretches(later)
    recordings = len(later.recordings)
    sizes = np.bincount(owner[hashes <= np.uint64(stretches.limit)], minlength=recordings)
    counts = np.bincount(owner[np.isin(hashes, stretches.hashes)], minlength=recordings)
    # Of a large study's stretches few are stored, so the evidence is added up over the recordings.
    copied = np.where(2 * counts > sizes, counts, 0)
    if copied.sum() >= FEWEST_STRETCHES:
        raise InputError(
            f"Most of the recording {later.name(int(copied.argmax()))} of the later campaign in "
            f"{later.source} also stands in the study's own recordings. Remove the copy."
        )


@once
@remembered()
def hashed_stretches(samples: Samples) -> tuple[IntArray, np.ndarray]:
    """The recording and the hash of each stretch that is compared."""
    hashes = [_compared(samples.values[span]) for span in samples.spans()]
    owner = np.repeat(np.arange(len(hashes), dtype=np.int32), list(map(len, hashes)))
    return owner, np.concatenate(hashes)


def _compared(values: FloatArray) -> np.ndarray:
    """Hashes of stretches that vary throughout and occur once, unlike a resting or a periodic signal."""
    if len(values) < _STRETCH:
        return np.zeros(0, dtype=np.uint64)
    hashes, changes = _hashes(values)
    picked = (changes > _STRETCH // 2) & ((hashes >> np.uint64(40)) % _ONE_IN == 0)
    unique, counts = np.unique(hashes[picked], return_counts=True)
    return unique[counts == 1]


def rounded_copies(coarse: Samples, fine: Samples, channels: IntArray) -> Iterator[Link]:
    """Links each recording of `coarse` to the one of `fine` that it is, for the most part, once rounded."""
    for decimals in DECIMALS:
        copies = decimals_of(coarse) == decimals
        sources = decimals_of(fine) > decimals
        if not (copies.any() and sources.any()):
            continue
        asked = pd.concat(map(_few_of_each, rounded_stretches(coarse, copies, channels, decimals)))
        asked = asked.drop_duplicates("hash", keep=False)
        held = pd.concat(
            part.loc[part["hash"].isin(asked["hash"])]
            for part in rounded_stretches(fine, sources, channels, decimals)
        )
        held = held.drop_duplicates("hash", keep=False)
        sizes = np.bincount(asked["recording"], minlength=len(copies))
        shared = asked.merge(held, on="hash").value_counts(["recording_x", "recording_y"])
        for copy, source, count in shared.reset_index().to_numpy().tolist():
            if count >= _STRETCH // 2 and 2 * count > sizes[copy]:
                yield Link(copy, source, 1.0, f"once both are rounded to {10**-decimals:g}")


@once
def decimals_of(samples: Samples) -> IntArray:
    """[recordings]: how many decimals a few of its rows need, or one more than is looked for."""
    rows = samples.bounds[:-1, None] + np.diff(samples.bounds)[:, None] * scattered(16)[:8] // 16
    values = np.nan_to_num(samples.values[:, :32][rows]).astype(np.float64)
    too_few = [(values.round(count).astype(np.float32) != values).any(axis=(1, 2)) for count in DECIMALS]
    return np.sum(too_few, axis=0)


def rounded_stretches(
    samples: Samples, chosen: BoolArray, channels: IntArray, decimals: int
) -> Iterator[pd.DataFrame]:
    """Batch by batch, the recording and the hash of each rounded stretch that varies."""
    for batch in batches(samples):
        values = samples.values[batch.rows][:, channels]
        padded = np.pad(values, ((0, _STRETCH - 1), (0, 0)))  # so that a stretch begins at every row
        hashes, changes = _hashes(np.round(padded * np.float32(10**decimals)))
        starts = np.flatnonzero(changes >= _STRETCH // 4)
        recording = recording_of(batch.bounds, starts)
        kept = chosen[batch.first + recording] & (starts + _STRETCH <= batch.bounds[recording + 1])
        yield pd.DataFrame({"recording": batch.first + recording[kept], "hash": hashes[starts[kept]]})


def _few_of_each(stretches: pd.DataFrame) -> pd.DataFrame:
    """Of those that occur once, each recording's smallest hashes, which are a fair sample."""
    single = stretches.drop_duplicates("hash", keep=False)
    return single.sort_values("hash").groupby("recording").head(_MOST_ROUNDED)


def _hashes(values: FloatArray) -> tuple[np.ndarray, IntArray]:
    """For the stretch that begins at each row: its hash, and how often its rows change."""
    # These hashes are stored, and NumPy's generators may change from one version to the next.
    weights = np.frombuffer(hashlib.shake_128(b"stretches").digest(8 * values.shape[1]), "<u8") | np.uint64(1)
    hashes = np.ascontiguousarray(values + np.float32(0)).view(np.uint32) @ weights
    changes = np.concatenate([[0], np.cumsum(hashes[1:] != hashes[:-1])])
    for shift in (1, 2, 4, 8, 16):
        hashes = (hashes ^ (hashes >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
        hashes = hashes[:-shift] * np.uint64(0xBF58476D1CE4E5B9) + hashes[shift:]
    return hashes, changes[_STRETCH - 1 :] - changes[: 1 - _STRETCH]
