"""The verdict over people, and how it is put into words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_UP, Context
from typing import Self

import pandas as pd

from ..stats import PopulationAssessment
from ..store import KNOWN_MEASURES
from ..tables import share_text
from .cells import CellResult
from .claim import ClaimVerdict
from .classes import ClassResult, RequirementResult
from .columns import Column

_ODDS = {
    0.5: "one time in two",
    0.75: "three times in four",
    0.8: "four times in five",
    0.9: "nine times in ten",
}


@dataclass(frozen=True, kw_only=True)
class PopulationVerdict(ClaimVerdict):
    """For at least `share` of new people, does a fresh training clear the rule? `bound` is what is shown.

    Where most people have one class, `by_label` has each class's assessment, and `bound` is the lowest.
    """

    axis: str
    counted: int
    share: float  # that is claimed
    given_models: bool = False  # it is about imported models, and not about a fresh training
    mean: float | None = None  # the share that was seen
    bound: float | None = None  # None while trainings are missing
    upper: float | None = None
    certain: bool = False  # a `fail` that more people would hardly overturn
    more_needed: int | None = None
    shown: float | None = None  # `share` of new people score at least this
    next_person: float | None = None  # the next one does, with that probability
    not_counted: tuple[str, ...] = ()
    people: tuple[CellResult, ...] = ()  # the worst first
    classes: tuple[ClassResult, ...] = ()
    requirements: tuple[RequirementResult, ...] = ()
    by_label: Mapping[str, PopulationAssessment] = field(default_factory=dict)

    METHOD = (
        "The lower bound is the share that can be shown with so few held out. To pass, it must reach the "
        "claim."
    )

    def to_frame(self) -> pd.DataFrame:
        """A row for each person, the worst first."""
        rows = [
            {
                "campaign": self.campaign,
                "group": person.name,
                "label": person.label,
                "n": len(person.scores),
                "cleared": person.share,
                "median": person.median,
                "lowest": min(person.scores, default=None),
                "highest": max(person.scores, default=None),
                "threshold": person.threshold,
            }
            for person in self.people
        ]
        columns = ["campaign", "group", "label", "n", "cleared", "median", "lowest", "highest", "threshold"]
        return pd.DataFrame(rows, columns=pd.Index(columns))

    @property
    def missed(self) -> tuple[str, ...]:
        """The people for whom some training missed the rule."""
        return tuple(dict.fromkeys(person.name for person in self.people if not all(person.cleared)))

    @property
    def cells(self) -> tuple[CellResult, ...]:
        return self.people

    @property
    def margin(self) -> float:
        deciding = self.mean if self.status == "fail" else self.bound
        return (deciding or 0) - self.share

    @property
    def gist(self) -> str:
        return (
            f"{share_text(self.mean)} of the trainings clear the rule, with a bound of "
            f"{share_text(self.bound)}"
        )

    @property
    def whom(self) -> str:
        return f"new {plural(self.axis)} like the {self.counted} who were held out"

    def columns(self) -> list[Column]:
        return [
            Column("counted", "Counted", str(self.counted)),
            Column("attempt", "Attempt", str(self.attempt), spare=True),
            Column("cleared", "Trainings that cleared the rule", share_text(self.mean)),
            Column("bound", "Lower bound of that share", share_text(self.bound)),
            Column("claim", "Claimed share", share_text(self.share)),
        ]

    def figures(self) -> dict[str, float | None]:
        return {
            "measured_share": self.mean,
            "bound": self.bound,
            "claimed_share": self.share,
            "counted": self.counted,
            "shown": self.shown,
            "next_person": self.next_person,
        }

    def shortfall(self) -> str:
        claim = f"for {share_text(self.share)} of new {plural(self.axis)}"
        if self.campaign is not None:
            claim += f" in campaign {self.campaign}"
        if self.status != "fail":
            text = f"It is not yet shown that {self._works} {claim}."
            if self.attempt > 1:
                text += f" This is attempt {self.attempt} on them, and each needs more evidence."
            if self.more_needed:
                text += f" {self.more_needed} more who all clear the rule would show it."
            return text
        label = min(self.by_label, key=lambda label: self.by_label[label].mean, default=None)
        people = [person for person in self.people if label is None or label in person.classes]
        missed = {person.name for person in people if not all(person.cleared)}
        why = f"it missed the rule on {len(missed)} of {len({person.name for person in people})}"
        if label is not None:
            why += f" of class {label}"
        failed = [wanted.name for wanted in self.requirements if wanted.status == "fail"]
        if failed and (self.mean or 0) >= self.share:
            why = f"it missed the limit on {failed[0]}"
        text = f"{self._judged.capitalize()} cannot be relied on {claim}: {why}."
        if not self.certain:
            text += f" More {plural(self.axis)} may overturn that."
        return text

    @classmethod
    def promise(cls, passed: Sequence[Self], alone: bool) -> str:
        first = passed[0]
        return (
            f"{first._works.capitalize()} for at least {share_text(first.share)} of new "
            f"{plural(first.axis)}, judged on {first.counted} of them."
        )

    def title_of(self, cell: CellResult) -> str:
        title = f"{self.axis} {cell.name}"
        return title if self.campaign is None else f"{title} in {self.campaign}"

    def outlook(self) -> list[str]:
        when = "" if self.campaign is None else f" in campaign {self.campaign}"
        sentences = []
        if self.shown is not None:
            score = self._at_least(self.shown)
            sentences.append(f"{share_text(self.share)} of new {plural(self.axis)}{when} score {score}.")
        if self.next_person is not None:
            odds = _ODDS.get(self.share, f"{share_text(self.share)} of the time")
            person = "person" if plural(self.axis) == "people" else self.axis
            sentences.append(f"The next {person}{when} scores {self._at_least(self.next_person)}, {odds}.")
        return sentences

    def class_rows(self) -> tuple[ClassResult, ...]:
        return self.classes

    @property
    def _judged(self) -> str:
        return "these models" if self.given_models else "a fresh training"

    @property
    def _works(self) -> str:
        return f"{self._judged} {'work' if self.given_models else 'works'}"

    def _at_least(self, score: float) -> str:
        """Rounded to the cautious side."""
        if KNOWN_MEASURES[self.measure].lower_is_better:
            digits = Context(prec=3, rounding=ROUND_UP).create_decimal(f"{score:.9g}")
            return f"{self.measure} {digits:f} or less"
        return f"at least {math.floor(score * 100 + 1e-6) / 100:.2f}"


def plural(axis: str) -> str:
    """What several groups of this axis are called."""
    if axis in ("subject", "person"):
        return "people"
    return axis if axis.endswith("s") else f"{axis}s"
