"""A claim: cells, and a bound over them. Each kind of bound is a subclass of `Claim` and of `ClaimVerdict`.

All else is written once, for any claim: the evidence, the history, early stopping and every output.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

from ..measures import ERRORS
from ..stats import Check, Requirement, Rule, Status
from ..store import Declaration, DeclaredSupport, Finding, Snapshot
from ..store import format as fmt
from .cells import Cell, CellResult, Figures, Members
from .classes import ClassResult
from .columns import Column


@dataclass(frozen=True, kw_only=True)
class ClaimVerdict(ABC):
    """What the store shows of one claim. `notes` are its `reasons`, and then the texts of its findings."""

    name: str  # of its claim: the same on every campaign
    title: str
    status: Status
    measure: str
    attempt: int = 1
    campaign: str | None = None
    worst: str | None = None  # the held-out group that did worst, such as `subject s3`
    rule: tuple[str, ...] = ()  # what most of its trainings must reach, in words
    never_scored: tuple[str, ...] = ()  # trained classes that none of its cells is judged on
    reasons: tuple[str, ...] = ()  # why it is no pass
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    median_person: float | None = None  # their score, where there are baselines to hold it against
    baselines: Mapping[str, float] = field(default_factory=dict)  # the median person's score under each

    METHOD: ClassVar[str]  # how to read its row of the table

    @property
    @abstractmethod
    def cells(self) -> tuple[CellResult, ...]:
        """The worst first."""

    @property
    @abstractmethod
    def margin(self) -> float:
        """By how much the figure that decided its status is on the good side of its limit."""

    @property
    @abstractmethod
    def gist(self) -> str:
        """Its main figures, as a clause."""

    @property
    @abstractmethod
    def whom(self) -> str:
        """Those whom it is about."""

    @abstractmethod
    def columns(self) -> list[Column]:
        """Its row of a table, without its title and status."""

    @abstractmethod
    def figures(self) -> dict[str, float | None]:
        """The numbers of that row, by the names of their metrics in MLflow."""

    @abstractmethod
    def shortfall(self) -> str:
        """One sentence on what failed, or is not shown yet."""

    @classmethod
    @abstractmethod
    def promise(cls, passed: Sequence[Any], alone: bool) -> str:
        """What these claims of its kind show together. `alone`: the study has no other kind."""

    def title_of(self, cell: CellResult) -> str:
        """Of one of its cells."""
        return self.title

    def outlook(self) -> list[str]:
        """Sentences on what can be claimed, whatever the status."""
        return []

    def class_rows(self) -> tuple[ClassResult, ...]:
        """The table of classes, where it has one."""
        return ()


@dataclass(frozen=True, kw_only=True)
class Claim(ABC):
    """A view of a declaration: what it claims for one stage, or for its people, on one campaign."""

    name: str  # the same on every campaign
    stage: str  # in tables of stages
    campaign: str | None = None  # None for the training campaigns
    cells: tuple[Cell, ...]
    measure: str
    attempt: int = 1
    decides: bool = True  # False for a rotation, which is only looked at
    support: DeclaredSupport | None = None  # its models are adapted to so much of each person

    UNSAID: ClassVar[tuple[str, ...]] = ()  # the codes of its cells' findings that it does not repeat

    @property
    @abstractmethod
    def title(self) -> str:
        """As every output names it."""

    @property
    @abstractmethod
    def axes(self) -> tuple[str, ...]:
        """Those that it holds out."""

    @abstractmethod
    def assess(self, snapshot: Snapshot) -> ClaimVerdict:
        """What the scores alone show. Its findings are those that the bound itself gives rise to."""

    @abstractmethod
    def certain_to_fail(self, figures: Sequence[Sequence[Figures]]) -> bool:
        """Whether training may stop, given each cell's first members in their declared order."""

    @abstractmethod
    def typical(self, snapshot: Snapshot, verdict: Any) -> list[Check]:
        """For the allowance for few windows: the figure that a pass rests on, for each requirement."""

    @abstractmethod
    def scope(self, verdict: Any) -> Iterator[Finding]:
        """Whom and what the verdict covers."""

    @abstractmethod
    def after(self, looks: Sequence["Look"], declaration: Declaration, elsewhere: int) -> Self:
        """The same, as the attempt that it is after these looks and so many in other studies."""

    @abstractmethod
    def shares_data_with(self, earlier: "Claim") -> bool:
        """Whether an earlier claim was judged on its held-out data."""

    @abstractmethod
    def succeeds(self, earlier: "Claim") -> bool:
        """Whether it stands in the place of an earlier claim."""

    @abstractmethod
    def successors(self, cell: Cell) -> tuple[Cell, ...] | None:
        """Its cells that score the groups of an earlier claim's cell. None if it leaves some of those out."""

    @abstractmethod
    def asks_less_than(self, earlier: "Claim") -> bool:
        """Whether it is easier than a claim that it succeeds."""

    @abstractmethod
    def under(self, earlier: "Claim") -> Self | None:
        """The same, with all that a claim which it succeeds asked for. None if that cannot apply to it."""

    @cached_property
    def run_keys(self) -> frozenset[str]:
        """Of all its members."""
        return frozenset(key for cell in self.cells for key in cell.run_keys)

    @property
    def identity(self) -> Hashable:
        """Claims of two declarations that have the same were judged alike."""
        cells = tuple((cell.fold.ensemble, cell.key, cell.name, cell.rule) for cell in self.cells)
        return self.name, self.campaign, cells

    @property
    def mixed(self) -> bool:
        """Whether it is scored on all windows too, since some mix labels."""
        return any(cell.data.mixed for cell in self.cells)

    @cached_property
    def test_sets(self) -> list[Cell]:
        """One whole cell for each of its scorings."""
        cells = {(cell.fold.split, cell.key): cell for cell in self.cells}.values()
        return [replace(Cell.whole(cell.fold, cell.data, cell.rule), key=cell.key) for cell in cells]

    @cached_property
    def requirements(self) -> Mapping[Requirement, int]:
        """All that its cells ask for, each with how many do."""
        return Counter(wanted for cell in self.cells for wanted in cell.rule.requirements)

    @property
    def usual_requirements(self) -> list[Requirement]:
        """Those of most of its cells. People with fewer classes have other limits than the rest."""
        return [wanted for wanted, count in self.requirements.items() if 2 * count > len(self.cells)]

    @property
    def never_scored(self) -> tuple[str, ...]:
        """The trained classes that none of its cells is judged on."""
        scored = {label for cell in self.cells for label in cell.classes}
        trained = dict.fromkeys(label for cell in self.test_sets for label in cell.fold.trained)
        return tuple(label for label in trained if label not in scored)

    @property
    def usual_rule(self) -> Rule:
        """The commonest among its cells."""
        return Counter(cell.rule for cell in self.cells).most_common(1)[0][0]

    @property
    def demand(self) -> str:
        """What it asks for, as a clause on the past."""
        return (
            f"the {'ceiling' if self.measure in ERRORS else 'threshold'} was {self.usual_rule.threshold:.3f}"
        )

    def could_pass(self, attempt: int) -> bool:
        """Whether it has enough people to spend an attempt of a claim over people."""
        return False

    def passes_without(self, doubted: Sequence[Cell], verdict: Any) -> bool:
        """Whether its pass would stand if these cells had missed their rule."""
        return not doubted

    def measure_of(self, cell: Cell) -> str:
        """That of a cell's scores."""
        return self.measure

    def members(self, snapshot: Snapshot) -> list[Members]:
        """Of each cell."""
        return [Members.of(snapshot, cell).having(self.measure_of(cell)) for cell in self.cells]

    def after_support(self, support: DeclaredSupport | None) -> Self:
        """The same, on the scorings of the models that were adapted to this support."""
        if support is None:
            return self
        cells = tuple(replace(cell, key=support.key(cell.key)) for cell in self.cells)
        return replace(self, cells=cells, support=support)

    def on_all_windows(self) -> Self:
        """The same, on all the windows that `predict` answers."""
        cells = (
            replace(cell, key=fmt.all_windows(cell.key)) if cell.data.mixed else cell for cell in self.cells
        )
        return replace(self, cells=tuple(cells))

    def result(self, cell: Cell, members: Members) -> CellResult:
        """Each of the members against the cell's rule."""
        rows = members.measured(cell.rule)
        missed = {wanted for row in rows for wanted in cell.rule.missed_by(row)}
        measure = self.measure_of(cell)
        return CellResult(
            name=cell.name,
            label=cell.label,
            classes=cell.classes,
            planned=members.planned,
            scores=tuple(members.values(measure)),
            cleared=tuple(cell.rule.cleared_by(row) for row in rows),
            threshold=cell.rule.limit(measure),
            lower_is_better=measure in ERRORS,
            missed_on=tuple(dict.fromkeys(one.name for one in cell.rule.requirements if one in missed)),
            run_ids=tuple(run.run_id for run in members.runs),
        )


@dataclass(frozen=True, eq=False)
class Look:
    """A claim of an earlier declaration. It counts from its first finished member, which `verdict` shows."""

    snapshot: Snapshot  # with the deleted runs
    declaration: Declaration
    claim: Claim
    purged: bool = False  # its verdict was shown, but its runs have left no trace

    @cached_property
    def verdict(self) -> ClaimVerdict:
        """What its scores showed."""
        return self.claim.assess(self.snapshot)

    def later(self, looks: Sequence["Look"]) -> list["Look"]:
        """Those of the looks that scored its models on a later campaign."""
        keys = self.claim.run_keys
        return [one for one in looks if one.claim.campaign is not None and one.claim.run_keys <= keys]


def by_kind(verdicts: Sequence[ClaimVerdict]) -> Mapping[type[ClaimVerdict], list[ClaimVerdict]]:
    """The verdicts that share one table, in their order."""
    kinds = dict.fromkeys(type(verdict) for verdict in verdicts)
    return {kind: [verdict for verdict in verdicts if type(verdict) is kind] for kind in kinds}
