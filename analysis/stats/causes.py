"""How groups of new signals differ from known ones, and the sentences that tell it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

Kind = Literal["dead", "scale", "offset", "flipped", "swapped", "rate", "other"]
_MOST_TOLD = 6  # causes


@dataclass(frozen=True)
class Cause:
    """One way in which signals differ. `amount` is the factor of a scale or rate, or the largest offset."""

    kind: Kind
    channels: tuple[str, ...]
    text: str
    amount: float | None = None

    def is_like(self, other: "Cause") -> bool:
        """Whether one sentence can tell both."""
        if self.amount is None or not other.amount:
            return self == other
        same = (self.kind, set(self.channels)) == (other.kind, set(other.channels))
        return same and 0.8 < self.amount / other.amount < 1.25

    def is_beyond(self, ratio: float) -> bool:
        """Whether it is a scale of more than `ratio`, up or down."""
        return self.kind == "scale" and not 1 / ratio < (self.amount or 1) < ratio


@dataclass(frozen=True)
class GroupShift:
    """One group of new windows. Above 1, `distance` is beyond how far the known groups lie apart."""

    group: Mapping[str, str]
    windows: int
    distance: float
    causes: tuple[Cause, ...] = ()

    @property
    def unlike(self) -> bool:
        """Whether the group lies beyond the known ones, or has a cause that can be named."""
        return self.distance > 1 or bool(self.causes)

    @property
    def name(self) -> str:
        """`device d2 with subject s3`"""
        return " with ".join(f"{axis} {name}" for axis, name in self.group.items())


def listed(names: Sequence[str], most: int = 4) -> str:
    """`a, b and c`, as part of a sentence."""
    *first, last = [*names[:most], f"{len(names) - most} more"] if len(names) > most + 1 else names
    return f"{', '.join(first)} and {last}" if first else last


def are(names: Sequence[str]) -> str:
    return f"{listed(names)} {'is' if len(names) == 1 else 'are'}"


def describe_shifts(shifts: Sequence[GroupShift]) -> list[str]:
    """A sentence for each cause, with the groups that have it. Amounts that are much alike count as one."""
    causes = _groups_by_cause(shifts)
    sentences = []
    for cause, names in sorted(causes, key=lambda pair: -len(pair[1]))[:_MOST_TOLD]:
        where = "these signals" if len(names) == len(shifts) else f"the signals of {listed(names, 3)}"
        sentences.append(f"In {where}, {cause.text}.")
    if len(causes) > _MOST_TOLD:
        sentences.append(f"These are the {_MOST_TOLD} most common of {len(causes)} causes that were found.")
    if rest := sum(shift.unlike and not shift.causes for shift in shifts):
        sentences.append(f"The signals differ in {rest} more of the groups, where no cause was looked for.")
    return sentences


def _groups_by_cause(shifts: Sequence[GroupShift]) -> list[tuple[Cause, list[str]]]:
    """Each cause with the groups that have it. Those are named only by the axes on which they differ."""
    varied = {"recording"}
    for shift in shifts:
        varied |= {axis for axis, name in shift.group.items() if name != shifts[0].group.get(axis)}
    causes: list[tuple[Cause, list[str]]] = []
    for shift in shifts:
        shortened = replace(shift, group={axis: name for axis, name in shift.group.items() if axis in varied})
        name = shortened.name or shift.name or "the small groups"
        for cause in shift.causes:
            if alike := [names for known, names in causes if known.is_like(cause)]:
                alike[0].append(name)
            else:
                causes.append((cause, [name]))
    return causes
