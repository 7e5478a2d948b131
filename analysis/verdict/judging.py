"""Judges a declaration: each of its claims by its bound, and then against all that speaks against it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ..errors import StoreError
from ..stats import worst
from ..store import MAJORITY, Declaration, Finding, Snapshot, gravest_first, settled
from ..tables import CROSS_TIME, RANDOM
from . import caveats, evidence
from .baselines import Baselines
from .breaches import breaches, condition
from .candidate import Candidate
from .cells import Members
from .claim import Claim, ClaimVerdict
from .contradictions import contradictions
from .design import of_design
from .events import unmarked_hours
from .history import History
from .result import UpperBound, Verdict

_NO_CANDIDATE = "The screening has not yet chosen a candidate."


def judge(
    snapshot: Snapshot, declaration: Declaration | None = None, known: Iterable[Finding] = ()
) -> Verdict:
    """The verdict on a declaration, by default the store's latest. `known` are findings from elsewhere."""
    declaration = declaration or snapshot.declaration
    if declaration is None:
        raise StoreError(
            f'The study "{snapshot.source.name}" has declared nothing to judge. `trueshift run` does.'
        )
    candidate = Candidate(snapshot, declaration)
    history = History(snapshot, declaration)
    findings = [
        *caveats.of_study(declaration),
        *of_design(snapshot, declaration, history.claims),
        *history.of_study(),
        *known,
    ]
    of_study = settled(findings, declaration.accepted)
    claims = [_judged(claim, candidate, history, of_study) for claim in history.claims]
    return Verdict(
        status=worst({claim.status for claim in claims} or {"provisional"}),
        findings=gravest_first([*of_study, *(finding for claim in claims for finding in claim.findings)]),
        candidate=declaration.candidate,
        upper_bound=_upper_bound(candidate),
        claims=tuple(claims),
        rotations=tuple(_looked_at(rotation.assess(snapshot)) for rotation in history.rotations),
        never_scored=_never_scored(claims),
        not_run=_not_run(declaration),
        notes=tuple(finding.text for finding in of_study),
        candidate_values=declaration.candidate_values,
        condition=condition(declaration),
        adapted=declaration.support is not None,
        simulated=declaration.simulated,
        verifiable=not declaration.imported,
    )


def _judged(
    claim: Claim, candidate: Candidate, history: History, of_study: Sequence[Finding]
) -> ClaimVerdict:
    """A blocking finding, its own or the study's, leaves it provisional at best."""
    declaration = candidate.declaration
    verdict = claim.assess(candidate.snapshot)
    findings = settled(_findings(claim, verdict, candidate, history), declaration.accepted, claim.title)
    status = verdict.status
    reasons = verdict.reasons if declaration.candidate else (_NO_CANDIDATE,)
    blocking = [finding.text for finding in (*findings, *of_study) if finding.blocks]
    if blocking and status != "fail":
        status = "provisional"
        reasons = (*reasons, *blocking)
    notes = tuple(dict.fromkeys([*reasons, *(finding.text for finding in findings)]))
    baselines = Baselines(claim, candidate.snapshot, declaration)
    verdict = baselines.told(verdict)
    verdict = replace(verdict, rule=_rule_in_words(claim, candidate), never_scored=claim.never_scored)
    return replace(verdict, status=status, reasons=reasons, findings=findings, notes=notes)


def _rule_in_words(claim: Claim, candidate: Candidate) -> tuple[str, ...]:
    """Imported scores are not held to a measure that their table lacks."""
    rule = claim.usual_requirements
    if claim.cells and not rule:
        return (f"{claim.measure} above a threshold that follows from each person's number of classes",)
    if candidate.declaration.scores_only:
        ensembles = zip(claim.cells, claim.members(candidate.snapshot), strict=True)
        rows = [row for cell, members in ensembles for row in members.measured(cell.rule)]
        rule = [wanted for wanted in rule if any(row.get(wanted.name) is not None for row in rows)]
    return tuple(
        "the commonest answer is right" if wanted.measure == MAJORITY else wanted.text for wanted in rule
    )


def _findings(
    claim: Claim, verdict: ClaimVerdict, candidate: Candidate, history: History
) -> Iterator[Finding]:
    snapshot = candidate.snapshot
    yield from verdict.findings
    yield from caveats.of_claim(claim, snapshot, verdict)
    for cell in claim.test_sets:
        yield from (finding for finding in cell.data.findings if finding.code not in claim.UNSAID)
    if claim.campaign is None and claim.cells:
        screened = candidate.screening_run(claim.name)
        score = snapshot.score(screened, claim.measure) if screened and not claim.support else None
        yield from caveats.of_screening(score, verdict.cells[0].scores)
        yield from evidence.identical_members(Members.of(snapshot, claim.cells[0]))
    yield from history.of_claim(claim, verdict)
    if candidate.declaration.scores_only:
        yield from evidence.unchecked_recall(claim, snapshot)
        return  # all that follows needs predictions
    yield from breaches(claim, snapshot)
    yield from Baselines(claim, snapshot, candidate.declaration).findings()
    sample = evidence.first_scorings(claim, snapshot, all_windows=True)
    yield from evidence.missing_evidence(claim, sample, verdict)
    yield from unmarked_hours(claim, sample, snapshot)
    yield from contradictions(claim, snapshot, verdict)
    if verdict.status != "pass":
        return
    if doubt := evidence.unconfirmed(claim, snapshot):
        yield doubt
    else:
        scorings = [scoring for _, scoring in evidence.first_scorings(claim, snapshot)]
        yield from evidence.sampling_error(scorings, claim.typical(snapshot, verdict))


def _looked_at(rotation: ClaimVerdict) -> ClaimVerdict:
    """A rotation meets none of the guards of a claim, so it never shows a status of its own."""
    return replace(rotation, status="provisional", reasons=("A rotation decides nothing.",), findings=())


def _never_scored(claims: Sequence[ClaimVerdict]) -> tuple[str, ...]:
    first = (claim for claim in claims if claim.campaign is None)
    return tuple(dict.fromkeys(label for claim in first for label in claim.never_scored))


def _not_run(declaration: Declaration) -> dict[str, str]:
    not_run = dict(declaration.not_run)
    for later in declaration.unjudged_campaigns:
        not_run[f"{CROSS_TIME} {later.campaign} ({later.trained_under})"] = later.not_judged or ""
    is_a_stage = declaration.stage(CROSS_TIME) is not None  # as in an import
    if not declaration.campaigns and not is_a_stage:
        not_run.setdefault(CROSS_TIME, "no later campaign")
    return not_run


def _upper_bound(candidate: Candidate) -> UpperBound | None:
    run = candidate.screening_run(RANDOM)
    score = candidate.snapshot.score(run, candidate.measure) if run else None
    if run is None or score is None:
        return None  # as with segment F1: the scattered windows of `random` make no records
    return UpperBound(score, run.figures.get("overlap"), run.figures.get("measured_overlap"))
