"""The verdict on a whole study: its claims, and the one sentence that sums them up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from html import escape
from statistics import median
from typing import Any

import pandas as pd

from ..errors import some
from ..measures import direction
from ..stats import WORST_FIRST, Status
from ..store import Finding, finding_lines, note_texts
from ..tables import score_text, share_text
from .claim import ClaimVerdict, by_kind
from .people_verdict import PopulationVerdict
from .stages import StageVerdict

_BASELINES = {
    "constant": "with a constant answer",
    "unadapted": "without adaptation",
    "support_only": "with their support alone",
}
_STAGE_COLUMNS = (
    *("stage", "campaign", "trained_under", "status", "n", "classes", "chance", "threshold"),
    *("median", "q05", "q05_lower_bound", "q95", "q95_upper_bound", "factor"),
)
_MOST_SHOWN = 100  # people, in a notebook


@dataclass(frozen=True)
class UpperBound:
    """The candidate on the random split. Its overlap tends to flatter it, and it gets no verdict."""

    precision: float  # or whichever measure binds
    overlap: float | None
    measured_overlap: float | None


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The worst of its `claims`. `findings` has those of the claims too; `notes` are the study's own."""

    status: Status
    findings: tuple[Finding, ...] = ()
    candidate: str | None
    upper_bound: UpperBound | None
    claims: tuple[ClaimVerdict, ...] = field(repr=False)
    rotations: tuple[ClaimVerdict, ...] = field(default=(), repr=False)  # they decide nothing
    never_scored: tuple[str, ...] = ()  # trained classes that the held-out data of some claim lack
    not_run: Mapping[str, str]
    notes: tuple[str, ...] = ()
    candidate_values: Mapping[str, object] = field(default_factory=dict, repr=False)
    condition: str | None = None  # what must hold in use for it to apply
    adapted: bool = False  # its claims are after a support, which `upper_bound` is not
    simulated: bool = False
    verifiable: bool = True

    def __repr__(self) -> str:
        return f"Verdict({self.status!r}, {self.headline!r})"

    @property
    def blocked(self) -> bool:
        """Whether a finding stands in the way of a pass, whatever the scores."""
        return any(finding.blocks for finding in self.findings)

    @property
    def deciding(self) -> ClaimVerdict | None:
        """The claim that decided the status: the worst, and among its equals in kind the weakest."""
        equals = [claim for claim in self.claims if claim.status == self.status]
        return min(next(iter(by_kind(equals).values()), []), key=standing, default=None)

    @property
    def detailed(self) -> ClaimVerdict | None:
        """The claim whose people and classes are listed: the deciding one, or else the first with any."""
        claims = (*filter(None, [self.deciding]), *self.claims)
        return next((claim for claim in claims if len(claim.cells) > 1), None)

    @property
    def worst(self) -> str | None:
        """The held-out group that did worst in the deciding claim."""
        return self.deciding.worst if self.deciding else None

    @property
    def rule(self) -> tuple[str, ...]:
        """What the deciding claim asks of each training, in words."""
        return self.deciding.rule if self.deciding else ()

    @property
    def baselines(self) -> Mapping[str, float]:
        """What the deciding claim's median person would score without the model, by the kind of answer."""
        return self.deciding.baselines if self.deciding else {}

    @property
    def comparison(self) -> str:
        """The `baselines` as a sentence."""
        if self.deciding is None or not self.baselines:
            return ""
        own = f"{score_text(self.deciding.median_person)} in {self.deciding.measure}"
        each = [f"{score_text(score)} {_BASELINES[name]}" for name, score in self.baselines.items()]
        scores = "The median person scores" if self.population else "The median score is"
        return f"{scores} {own}, against {', '.join(each)}."

    @property
    def random_split(self) -> str:
        """The candidate's score there, against the deciding claim's, in two sentences."""
        if (random := self.upper_bound) is None:
            return ""
        overlap = f"overlap {share_text(random.overlap)}, measured {share_text(random.measured_overlap)}"
        if random.overlap is None:
            overlap = "overlap not recorded"
        text = f"A random split gives {score_text(random.precision)} ({overlap})"
        first = [
            claim for claim in self.claims if claim.campaign is None
        ]  # the random split is of those data
        claim = next((claim for claim in first if self.deciding and claim.name == self.deciding.name), None)
        if self.adapted:
            text += " before any adaptation"
        elif claim and (scores := [score for cell in claim.cells for score in cell.scores]):
            held_out = median(scores)
            gain = direction(claim.measure) * (round(random.precision, 3) - round(held_out, 3))
            how = "better" if gain > 0 else "no better"
            text += f", which is {how} than the held-out median of {score_text(held_out)} ({claim.title})"
        return f"{text}. It gets no verdict, since the model trained on those recordings."

    @property
    def outlook(self) -> list[str]:
        """Sentences on what can be claimed of new people, whatever the status."""
        sources = (*filter(None, [self.deciding]), *self.claims, *self.rotations)
        return next(filter(None, (claim.outlook() for claim in sources)), [])

    def reasons_of(self, claim: ClaimVerdict) -> list[str]:
        """Why one of its claims is no pass, but for the findings that have a line of their own."""
        told = {finding.text for finding in self.findings if finding.blocks or finding.accepted}
        return [reason for reason in claim.reasons if reason not in told]

    @property
    def headline(self) -> str:
        """In a few plain sentences: what can be claimed, what was shown, and for whom."""
        outlook = " ".join(self.outlook)
        if self.blocked and outlook:
            sentences = [
                self._conclusion,
                f"If the scores stand: {outlook}",
                self.condition,
                self._support_alone,
            ]
        else:
            sentences = [outlook, self._conclusion, self.condition, self._support_alone]
        return " ".join(filter(None, sentences))

    @property
    def stages(self) -> tuple[StageVerdict, ...]:
        """The claims on one split: each stage, and then each later campaign under each stage."""
        return tuple(claim for claim in self.claims if isinstance(claim, StageVerdict))

    @property
    def populations(self) -> tuple[PopulationVerdict, ...]:
        """The claims over people: `population`, and then `later_populations`."""
        return tuple(claim for claim in self.claims if isinstance(claim, PopulationVerdict))

    @property
    def population(self) -> PopulationVerdict | None:
        """The claim over people, if the study makes one."""
        return next(iter(self.populations), None)

    @property
    def later_populations(self) -> tuple[PopulationVerdict, ...]:
        """The same on each later campaign."""
        return self.populations[1:]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        names = ["status", "headline", "worst", "rule"]
        names += [own.name for own in fields(self) if own.name != "claims"]
        names += ["stages", "population", "later_populations", "baselines"]
        deciding = self.deciding and self.deciding.title
        return {name: getattr(self, name) for name in names} | {"deciding": deciding}

    def to_frame(self) -> pd.DataFrame:
        """A row for each of its `stages`."""
        rows = [{name: getattr(stage, name) for name in _STAGE_COLUMNS} for stage in self.stages]
        return pd.DataFrame(rows, columns=pd.Index(_STAGE_COLUMNS))

    def tables(self) -> dict[str, pd.DataFrame]:
        """Its stages and findings, and over people also each person and each class, by name."""
        tables = {"verdict": self.to_frame(), "findings": pd.DataFrame(self.findings)}
        if self.populations:
            tables["people"] = pd.concat(claim.to_frame() for claim in self.populations)
            classes = [
                {"campaign": one.campaign, **vars(row)} for one in self.populations for row in one.classes
            ]
            tables["classes"] = pd.DataFrame(classes)
        return tables

    def _repr_html_(self) -> str:
        page = f"<p>Verdict: <b>{self.status}</b>. {escape(self.headline)}</p>"
        if self.rule:
            page += f"<p>Rule: {escape(some(self.rule, 5))}</p>"
        for claims in by_kind(self.claims).values():
            rows = [
                {"claim": claim.title, "status": claim.status}
                | {one.meaning: one.text for one in claim.columns()}
                for claim in claims
            ]
            page += pd.DataFrame(rows).to_html(index=False)
        for line in finding_lines(self.findings):
            finding = line.first
            state = "Blocks a pass" if finding.blocks else f"Accepted ({finding.accepted})"
            page += f"<p><b>{escape(state)}</b>, {escape(finding.code)}: {escape(line.text)}</p>"
        if claim := self.detailed:
            classes = pd.DataFrame([vars(row) for row in claim.class_rows()])
            cells = [
                {"held out": cell.title, claim.measure: cell.median, "missed": ", ".join(cell.missed_on)}
                for cell in claim.cells[:_MOST_SHOWN]
            ]
            page += _html(classes) + _folded(f"The worst {len(cells)} first", _html(pd.DataFrame(cells)))
        if notes := note_texts(self.findings):
            page += _folded("Notes", "".join(f"<p>{escape(note)}</p>" for note in notes))
        return f'<div class="tex2jax_ignore mathjax_ignore">{page}</div>'  # a $ in a name stays text

    @property
    def _support_alone(self) -> str | None:
        claim = self.deciding
        if claim is None or claim.median_person is None or "support_only" not in claim.baselines:
            return None
        alone = claim.baselines["support_only"]
        if direction(claim.measure) * (claim.median_person - alone) > 0:
            return None
        return (
            f"Their support alone, with no model from other people, is as good: {score_text(alone)} against "
            f"{score_text(claim.median_person)}."
        )

    @property
    def _conclusion(self) -> str:
        if self.status == "pass":
            return self._promise
        if self.status == "provisional" and self.blocked:
            return "The scores cannot be trusted for a pass until the findings that block it are resolved."
        return self.deciding.shortfall() if self.deciding else "Nothing is judged yet."

    @property
    def _promise(self) -> str:
        kinds = by_kind([claim for claim in self.claims if claim.campaign is None])
        sentences = [kind.promise(claims, alone=len(kinds) == 1) for kind, claims in kinds.items()]
        if self.never_scored:
            sentences.append(
                f"It says nothing of {_classes(self.never_scored)}, which the held-out data lack."
            )
        if lacking := self._lacking_later:
            sentences.append(f"It says nothing of {some(lacking, 3)}.")
        if any(finding.accepted for finding in self.findings):
            sentences.append("That rests on findings that were accepted.")
        return " ".join(sentences)

    @property
    def _lacking_later(self) -> list[str]:
        """The classes that were judged at first, and that a later campaign does not have."""
        places = []
        for claim in self.claims:
            if lacking := [label for label in claim.never_scored if label not in self.never_scored]:
                places.append(f"{_classes(lacking)} in campaign {claim.campaign}")
        return list(dict.fromkeys(places))


def _classes(labels: Sequence[str]) -> str:
    return f"the {'class' if len(labels) == 1 else 'classes'} {some(labels, 6)}"


def _html(table: pd.DataFrame) -> str:
    return "" if table.empty else table.to_html(index=False, na_rep="", float_format="{:.3f}".format)


def _folded(title: str, content: str) -> str:
    return f"<details><summary>{title}</summary>{content}</details>"


def standing(claim: ClaimVerdict) -> tuple[int, float]:
    """Sorts the worst first: by status, and then by the margin of the figure that decided it."""
    return WORST_FIRST.index(claim.status), claim.margin
