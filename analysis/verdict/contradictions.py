"""Evidence that contradicts a claim: the same models on all windows, and on the selection groups."""

from collections.abc import Iterator
from dataclasses import replace

from ..stats import assess_rows, worst
from ..store import Finding, Snapshot
from ..tables import SELECTION
from .cells import Cell, Members
from .claim import Claim, ClaimVerdict


def contradictions(claim: Claim, snapshot: Snapshot, verdict: ClaimVerdict) -> Iterator[Finding]:
    """Each blocks a pass where the rule is missed there, and is a note otherwise."""
    yield from _on_all_windows(claim, snapshot, verdict)
    yield from _on_selection(claim, snapshot, verdict)


def cells_behind(claim: Claim, snapshot: Snapshot, verdict: ClaimVerdict) -> list[Cell]:
    """Those whose scores, and not merely their number, stood in the way of a pass."""
    if not any(cell.scores for cell in verdict.cells):
        return []
    verdicts = [verdict]
    if claim.mixed:
        verdicts.append(claim.on_all_windows().assess(snapshot))
    findings = [*_on_selection(claim, snapshot, verdict), *(one for own in verdicts for one in own.findings)]
    blocked = any(finding.blocks and finding.code.startswith("missed_on") for finding in findings)
    short = [own for own in verdicts if own.status != "pass" or blocked]
    names = {cell.name for own in short for cell in own.cells if cell.missed_on}
    if not names and (blocked or any(own.status == "fail" for own in verdicts)):
        return list(claim.cells)
    return [cell for cell in claim.cells if cell.name in names]


def missed_on_selection(claim: Claim, snapshot: Snapshot, verdict: ClaimVerdict) -> bool:
    """Whether that stood in the way of a pass."""
    return any(finding.blocks for finding in _on_selection(claim, snapshot, verdict))


def _on_all_windows(claim: Claim, snapshot: Snapshot, verdict: ClaimVerdict) -> Iterator[Finding]:
    if not claim.mixed:
        return
    wide = claim.on_all_windows().assess(snapshot)
    if _trainings(wide) < _trainings(verdict):
        text = "Some trainings are not scored yet on the windows that mix labels. `trueshift run` does that."
        yield Finding("unscored", text)
    elif _trainings(wide) and (verdict.status == "fail" or _is_whole(verdict)):
        text = f"On all the windows that `predict` answers, those that mix labels included, {wide.gist}"
        text += f". Without those, {verdict.gist}."
        known = {finding.key for finding in verdict.findings}
        further = [finding.text for finding in wide.findings if finding.blocks and finding.key not in known]
        if worst([wide.status, verdict.status]) != verdict.status:
            yield Finding("missed_on_all_windows", f"{text} {wide.reasons[0]}")
        elif further:
            yield Finding("missed_on_all_windows", f"{text} {further[0]}")
        else:
            yield Finding("scope", text)


def _on_selection(claim: Claim, snapshot: Snapshot, verdict: ClaimVerdict) -> Iterator[Finding]:
    if claim.support is not None:
        return  # no model is adapted to those groups
    for cell in claim.test_sets if claim.campaign is None else ():
        members = Members.of(snapshot, cell).on(SELECTION).having(cell.rule.measure)
        if not members.runs:
            continue
        # Those groups may have other classes, and they are not the held-out ones.
        floors = tuple(one for one in cell.rule.requirements if one.measure != "oops" and not one.group)
        rule = replace(cell.rule, requirements=floors)
        rows = members.measured(rule)
        assessed = assess_rows(rule, rows, members.planned, claim.attempt)
        low = sum(not rule.cleared_by(row) for row in rows)
        text = (
            f"On the selection groups, which they never trained on either, {low} of {assessed.n} trainings "
            f"miss the rule (median {assessed.median:.3f})."
        )
        measured = (check for check in assessed.checks if check.quantile is not None)
        missed = any(not check.requirement.met(check.quantile) for check in measured)
        yield Finding("missed_on_selection" if missed and verdict.status != "fail" else "selection", text)


def _trainings(verdict: ClaimVerdict) -> int:
    return sum(len(cell.scores) for cell in verdict.cells)


def _is_whole(verdict: ClaimVerdict) -> bool:
    return all(len(cell.scores) == cell.planned for cell in verdict.cells)
