"""What the flags of an import choose, and what an import gives."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from ...analysis import Study
from ...analysis.store import Declaration
from ...analysis.verdict import Limits, default_measure
from ..config import ProtocolSpec
from ..errors import ConfigError

_KEPT_ALONE = ("candidate", "simulated", "measure", "recall_floor", "ceiling", "share", "earlier_attempts")


@dataclass(frozen=True)
class Choices:
    """The claim, the candidate and the accepted findings. What is left out stays as an earlier import
    declared it."""

    k: float | None = None
    floor: float | None = None
    candidate: Sequence[str] = ()  # the start of a config hash, or key=value
    simulated: bool = False
    accept: Mapping[str, str] = field(default_factory=dict)  # as `protocol.accept`
    measure: str | None = None
    recall_floor: float | None = None
    ceiling: float | None = None
    share: float | None = None
    earlier_attempts: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.claimed_share <= 0.99:
            raise ConfigError(f"--share is {self.share}, but must be above 0 and at most 0.99.")
        if not 0 <= (self.earlier_attempts or 0) <= 1000:
            raise ConfigError(f"--earlier-attempts is {self.earlier_attempts}, but must be from 0 to 1,000.")

    @property
    def limits(self) -> Limits:
        """Those that make the rule."""
        measure = self.measure or default_measure(self.ceiling)
        return Limits(
            measure=measure, k=self.k, floor=self.floor, recall_floor=self.recall_floor, ceiling=self.ceiling
        )

    @property
    def claimed_share(self) -> float:
        """Of new people."""
        return ProtocolSpec.share if self.share is None else self.share

    def after(self, earlier: Declaration | None) -> "Choices":
        """With what an earlier import chose, where these are silent."""
        if earlier is None:
            return self
        silent = [name for name in _KEPT_ALONE if not getattr(self, name)]
        if self.k is None and self.floor is None:
            silent += ["k", "floor"]
        kept = {name: earlier.config[name] for name in silent if name in earlier.config}
        return replace(self, **kept, accept={**earlier.accepted, **self.accept})

    def written_into(self, declaration: Declaration) -> Declaration:
        """The declaration, from which the next import can read them again."""
        chosen = asdict(replace(self, candidate=list(self.candidate)))
        return replace(
            declaration,
            config={**declaration.config, **{name: value for name, value in chosen.items() if value}},
            simulated=self.simulated,
            accepted=self.accept,
            earlier_attempts=declaration.earlier_attempts + (self.earlier_attempts or 0),
        )


@dataclass(frozen=True)
class Imported:
    """The study after an import. Of the table's `runs`, it lacked so many as were `added`."""

    study: Study
    runs: int
    added: int
    report: Path


def latest_import(study: Study | None, of_predictions: bool) -> Declaration | None:
    """The study's latest declaration. Refuses a study that holds anything but this kind of import."""
    if study is None:
        return None
    for old in study.snapshot().declarations.values():
        if not old.imported or old.imported_predictions != of_predictions:
            other = "imported scores" if of_predictions else "imported predictions"
            raise ConfigError(
                f"{study.folder} holds {other if old.imported else 'runs that trueshift trained'}. Import "
                "into a new study, and set the two side by side with `trueshift report STUDY --beside OTHER`."
            )
    return study.declaration
