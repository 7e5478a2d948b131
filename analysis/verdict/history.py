"""What earlier declarations of a study were judged to be. Making a missed test easier blocks a pass."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from ..stats import GUARDED, Status, worst
from ..store import (
    KNOWN_MEASURES,
    Counts,
    Declaration,
    DeclaredCampaign,
    Finding,
    Groups,
    Snapshot,
    describe_groups,
    first_declared,
)
from .cells import Cell, Members
from .claim import Claim, ClaimVerdict, Look
from .contradictions import cells_behind, missed_on_selection
from .declared import claims_of, rotations_of
from .losses import Losses


class History:
    """Deleted runs count here, and so do those that were purged after a driver had shown their verdict."""

    def __init__(self, snapshot: Snapshot, declaration: Declaration) -> None:
        self.snapshot = snapshot
        self.declaration = declaration
        self._ever = snapshot.ever
        self._behind = cache(self._cells_behind)
        everything = (*self._ever.declarations.values(), declaration)
        self._elsewhere = max(old.earlier_attempts for old in everything)
        self._standing = {(later.campaign, later.fingerprint) for later in declaration.campaigns}
        self.looks: list[Look] = []  # oldest first
        self._take_looks()
        self.claims = self._as_attempts(claims_of(declaration), declaration)
        self.rotations = self._as_attempts(rotations_of(declaration), declaration)

    def of_claim(self, claim: Claim, verdict: ClaimVerdict) -> Iterator[Finding]:
        """What was tried before on its data, and what was changed since."""
        if claim.campaign is None:
            yield from self._attempts(claim)
        earlier = [look for look in self.looks if claim.succeeds(look.claim) and self._stands(look)]
        for look in earlier:
            if look.claim.identity != claim.identity:
                yield from self._left_out(look, claim)
                yield from self._eased(look, claim, verdict)
                yield from self._topped_up(look, claim)
                yield from self._no_longer_measured(look, claim)
        if self._ever is not self.snapshot and any(cell.scores for cell in verdict.cells):
            yield from self._deleted(claim, verdict)

    def of_study(self) -> Iterator[Finding]:
        """The claims that were dropped, and the later campaigns that were replaced."""
        gone: dict[str, list[Look]] = {}
        replaced: dict[str, list[Look]] = {}
        for look in self.looks:
            if look.claim.campaign is not None and not self._stands(look):
                replaced.setdefault(look.claim.campaign, []).append(look)
            succeeded = any(claim.succeeds(look.claim) for claim in self.claims)
            if look.claim.campaign is None and look.claim.decides and not succeeded:
                gone.setdefault(look.claim.title, []).append(look)
        for title, looks in gone.items():
            text = (
                f"The verdict on {title} is no longer part of the study. It was judged before: "
                f"{self._worst(looks)}."
            )
            yield self._finding("stage_dropped", looks, text, title)
        for name, looks in replaced.items():
            contents = {old.content for old in looks[0].declaration.campaigns if old.campaign == name} - {""}
            today = self.declaration.campaigns
            if any(later.campaign == name or later.content in contents for later in today):
                text = (
                    f"The later campaign {name} was judged before by another name, or with other data or "
                    f"labels: {self._worst(looks)}."
                )
                yield self._finding("campaign_replaced", looks, text, name)
            elif any(finding.key == f"partly_trained/{name}" for finding in self.declaration.findings):
                text = f"Campaign {name} is pooled, but not all trained on. Before: {self._worst(looks)}."
                yield self._finding("campaign_replaced", looks, text, name)
            else:
                text = f"The later campaign {name} is trained on now. The models that it judged before: "
                yield Finding("history", f"{text}{self._worst(looks)}.")

    def _take_looks(self) -> None:
        today = {claim.run_keys for claim in (*claims_of(self.declaration), *rotations_of(self.declaration))}
        stored = {run.run_key for run in self._ever.stored}
        known = set()
        for number, old in self._ever.declarations.items():
            for claim in self._as_attempts([*claims_of(old), *rotations_of(old)], old):
                if not claim.run_keys or claim.identity in known:
                    continue
                # A driver went through with its runs, and yet some have left no trace.
                untraced = claim.campaign is None and claim.run_keys not in today and claim.run_keys - stored
                purged = bool(untraced) and self._ever.was_reported(number)
                begun = any(Members.of(self._ever, cell).runs for cell in claim.cells)
                if purged and begun:  # the others may have been spared by an early stop
                    purged = not cells_behind(claim, self._ever, claim.assess(self._ever))
                if begun or purged:
                    known.add(claim.identity)
                    self.looks.append(Look(self._ever, old, claim, purged))

    def _as_attempts(self, claims: Sequence[Claim], declaration: Declaration) -> list[Claim]:
        """Each as the attempt that it is after the looks so far. A later campaign shares its models'."""
        counted: list[Claim] = []
        for claim in claims:
            if claim.campaign is None:
                counted.append(claim.after(self.looks, declaration, self._elsewhere))
            else:
                attempt = next(base.attempt for base in counted if base.name == claim.name)
                counted.append(replace(claim, attempt=attempt))
        return counted

    def _stands(self, look: Look) -> bool:
        """Whether its data are still part of the study, where they are a later campaign."""
        data = look.claim.cells[0].data
        if not isinstance(data, DeclaredCampaign) or (data.campaign, data.fingerprint) in self._standing:
            return True
        if look.declaration.channels == self.declaration.channels:
            return False
        today = (fingerprint for name, fingerprint in self._standing if name == data.campaign)
        return self._extent(data.fingerprint) in map(self._extent, today)

    def _extent(self, fingerprint: str) -> tuple[int | None, Counts]:
        """What shows a campaign to be the same under other channels."""
        _, first = first_declared((*self._ever.declarations.values(), self.declaration), fingerprint)
        return first.recordings, first.labelled

    def _cells_behind(self, look: Look) -> list[Cell]:
        if look.purged:
            return list(look.claim.cells)
        return cells_behind(look.claim, self._ever, look.verdict)

    def _missed(self, look: Look) -> list[Cell]:
        """An ensemble that missed the rule on a campaign which still stands has missed its own test too."""
        missed = list(self._behind(look))
        for later in self._aged(look):
            folds = {cell.fold.split for cell in self._behind(later)}
            missed += [cell for cell in look.claim.cells if cell.fold.split in folds]
        return missed

    def _aged(self, look: Look) -> list[Look]:
        """The looks at its models on the later campaigns that still stand."""
        return [later for later in self._later(look) if self._stands(later)]

    def _later(self, look: Look) -> list[Look]:
        """The looks at its models on any later campaign."""
        if look.claim.campaign is not None:
            return []
        return [later for later in look.later(self.looks) if later.claim.name == look.claim.name]

    def _worst(self, looks: Sequence[Look]) -> str:
        traced = [look for look in looks if not look.purged]
        if not traced:
            return "its runs are deleted"
        aged = [later for look in traced for later in self._aged(look) if self._behind(later)]
        blocked: set[Status] = {"provisional" for look in traced if self._behind(look)}
        return worst({look.verdict.status for look in (*traced, *aged)} | blocked)

    def _finding(self, code: str, looks: Sequence[Look], text: str, case: str | None = None) -> Finding:
        """It blocks only where the earlier test was missed. Otherwise the change picked nothing."""
        if any(self._missed(look) for look in looks):
            return Finding(code, text, case=case)
        return Finding("history", text)

    def _attempts(self, claim: Claim) -> Iterator[Finding]:
        shared = {look.claim.run_keys: look for look in self.looks if claim.shares_data_with(look.claim)}
        # Fewer repeats of the same ensemble, and the study's other stages, are no other attempts.
        today = frozenset().union(*(own.run_keys for own in (*self.claims, *self.rotations)))
        earlier = [look for keys, look in shared.items() if not keys <= today]
        if earlier:
            each = "; ".join(
                f"{look.declaration.candidate_name} with n = {len(look.claim.run_keys)}, "
                f"{self._worst([look])}"
                for look in earlier
            )
            text = (
                f"This held-out data has judged a candidate {len(earlier) + 1} times. Earlier attempts: "
                f"{each}."
            )
            yield Finding("history", text)
        elif shared and not self.declaration.imported:
            yield Finding("history", "This is the first model that this held-out data judges in this study.")

    def _left_out(self, look: Look, claim: Claim) -> Iterator[Finding]:
        """Held-out groups that were changed, and held-out data that were thinned."""
        yield from self._misses_that_choose(look, claim)
        losses = Losses(look, self.declaration)
        cells = look.claim.cells
        unreached = [cell for cell in cells if losses.lost_windows(cell, claim)]
        yield from self._changed(
            look, unreached, "Parts of the held-out data lost their windows, as to a longer window or step,"
        )
        if claim.campaign is not None:  # other data there are another campaign
            yield from self._no_longer_scored(look, claim)
            return
        yield from self._other_selection(look, claim)
        moved = [cell for cell in cells if claim.successors(cell) is None]
        yield from self._changed(look, moved, "The held-out groups were changed")
        yield from self._moved_since_pooling(look, moved, claim)
        altered = [cell for cell in cells if losses.has_other_targets(cell, claim)]
        yield from self._changed(look, altered, "The held-out targets were changed")
        thinned = [cell for cell in cells if losses.is_thinned(cell, claim.successors(cell))]
        yield from self._changed(look, thinned, "The held-out data lost recordings, classes or samples")

    def _changed(self, look: Look, cells: Sequence[Cell], what: str) -> Iterator[Finding]:
        """It blocks if the rule was missed on one of these cells."""
        if not cells:
            return
        missed = [cell for cell in self._missed(look) if any(cell is changed for changed in cells)]
        groups = describe_groups(_groups_in(missed or cells))
        which = "they were" if len(missed or cells) == len(look.claim.cells) else "among them were"
        text = f"{what} after a verdict was seen; {which} {groups} ({self._worst([look])})."
        yield Finding("split_changed" if missed else "history", text)

    def _moved_since_pooling(self, look: Look, moved: Sequence[Cell], claim: Claim) -> Iterator[Finding]:
        """A campaign may be trained on after a miss, but the held-out groups that missed stay held out."""
        gone = _beyond(_groups_in(moved), _groups_in(claim.cells))
        today = {later.campaign for later in self.declaration.campaigns}
        for later in self._later(look) if gone else ():
            if later.claim.campaign in today:
                continue
            missed = _groups_in(self._behind(later))
            if lost := _beyond(missed, _beyond(missed, gone)):
                yield Finding(
                    "split_changed",
                    f"The rule was missed on {describe_groups(lost)} in campaign {later.claim.campaign}, and "
                    "now others are held out. Name those in protocol.holdout again.",
                )

    def _no_longer_scored(self, look: Look, claim: Claim) -> Iterator[Finding]:
        """A later campaign is scored on new groups only, so it loses those that have joined the training."""
        now = _groups_in(claim.cells)
        missed = [cell for cell in self._missed(look) if claim.successors(cell) != ()]  # less who now choose
        lost = _beyond(_groups_in(missed), now)
        if lost and now:
            yield Finding(
                "split_changed",
                f"The rule was missed on campaign {claim.campaign}, whose recordings of "
                f"{describe_groups(lost)} are now neither scored nor trained on.",
            )

    def _other_selection(self, look: Look, claim: Claim) -> Iterator[Finding]:
        if (
            look.purged
            or not self._behind(look)
            or not missed_on_selection(look.claim, self._ever, look.verdict)
        ):
            return
        earlier = look.claim.cells[0]
        if any(Losses(look, self.declaration).thinned_selection(earlier, cell) for cell in claim.cells):
            text = "The rule was missed on the selection groups, and now less of their data is scored."
            yield Finding("split_changed", text)
        lost = earlier.fold.selection
        for cell in claim.cells:
            lost = _beyond(_beyond(lost, cell.fold.selection), cell.groups)
        if lost:
            text = (
                f"The rule was missed on the selection groups, which no longer have {describe_groups(lost)}."
            )
            yield Finding("split_changed", text)

    def _misses_that_choose(self, look: Look, claim: Claim) -> Iterator[Finding]:
        """A search takes a fifth of the people, and so may take a batch on which the rule was missed."""
        missed = {cell.name: cell for cell in self._missed(look)}
        choosing = [cell for cell in missed.values() if claim.successors(cell) == ()]
        if len(choosing) > max(1, len(missed) / 2):
            yield Finding(
                "split_changed",
                f"Most of those on whom the rule was missed now choose the model, and are not counted: "
                f"{describe_groups(_groups_in(choosing))}. Search in a new study, with them in "
                "protocol.holdout, and with protocol.earlier_attempts.",
            )

    def _eased(self, look: Look, claim: Claim, verdict: ClaimVerdict) -> Iterator[Finding]:
        """A rule that was eased after a miss still binds: it is no longer in the way once it is met."""
        earlier = look.claim
        if not earlier.decides or not claim.shares_data_with(earlier):
            return
        eased = claim.asks_less_than(earlier)
        if not eased and (earlier.name != claim.name or earlier.demand == claim.demand):
            return
        text = f"The threshold or its guards were changed after a verdict was seen; {earlier.demand}."
        if eased and self._missed(look) and not self._meets(claim.under(earlier), verdict):
            yield Finding("rule_relaxed", text)
        else:
            yield Finding("history", text)

    def _no_longer_measured(self, look: Look, claim: Claim) -> Iterator[Finding]:
        """Imported scores are not held to a measure that their table lacks."""
        if not self.declaration.scores_only or not self._missed(look):
            return
        ensembles = claim.members(self.snapshot)
        for name in dict.fromkeys(name for cell in look.verdict.cells for name in cell.missed_on):
            if name in KNOWN_MEASURES and not any(members.values(name) for members in ensembles):
                text = f"The rule was missed on {name} before, and this candidate's runs lack it. Add it."
                yield Finding("rule_relaxed", text, case=name)

    def _meets(self, stricter: Claim | None, verdict: ClaimVerdict) -> bool:
        """Whether today's members do as well under an earlier rule as under today's."""
        if stricter is None:
            return False
        ensembles = zip(stricter.cells, stricter.members(self.snapshot), strict=True)
        if not all(members.values(cell.rule.measure) for cell, members in ensembles):
            return False  # as where they have no activity records
        again = stricter.assess(self.snapshot)
        whole = all(len(cell.scores) == cell.planned > 0 for cell in again.cells)
        no_worse = worst([again.status, verdict.status]) == verdict.status
        return whole and no_worse and not cells_behind(stricter, self.snapshot, again)

    def _deleted(self, claim: Claim, verdict: ClaimVerdict) -> Iterator[Finding]:
        ever = {cell.name for cell in cells_behind(claim, self._ever, claim.assess(self._ever))}
        if ever - {cell.name for cell in cells_behind(claim, self.snapshot, verdict)}:
            yield Finding(
                "runs_deleted", "Trainings that missed the rule were deleted in MLflow. Restore them there."
            )

    def _topped_up(self, look: Look, claim: Claim) -> Iterator[Finding]:
        """Where an ensemble grew from one that was large enough to pass and did not. Only imports can."""
        keys = look.claim.run_keys
        if not (self.declaration.imported and len(keys) >= GUARDED and keys < claim.run_keys):
            return
        then = look.claim.under(claim)
        if then is not None and (status := then.assess(self._ever).status) != "pass":
            yield Finding(
                "topped_up",
                f"The ensemble was topped up after its first {len(keys)} trainings were {status}. "
                "That raises false passes, so only a fresh ensemble can pass.",
            )


def _groups_in(cells: Sequence[Cell]) -> Groups:
    groups: dict[str, tuple[str, ...]] = {}
    for cell in cells:
        for axis, names in cell.groups.items():
            groups[axis] = tuple(dict.fromkeys((*groups.get(axis, ()), *names)))
    return groups


def _beyond(groups: Groups, others: Groups) -> Groups:
    """Those that are not among the others."""
    rest = {
        axis: tuple(one for one in names if one not in others.get(axis, ())) for axis, names in groups.items()
    }
    return {axis: names for axis, names in rest.items() if names}
