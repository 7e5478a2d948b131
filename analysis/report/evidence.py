"""What several sections share, all from one moment of the store."""

from functools import cached_property
from typing import Any

import pandas as pd

from ..measures import ERRORS
from ..store import Declaration
from ..study import Study
from ..verdict import Candidate, ClaimVerdict, standing

_MOST_LATER = 8
_SCORINGS_READ = 400  # for the decomposition, over all campaigns and stages


class Evidence:
    def __init__(self, study: Study, beside: Study | None = None, draws_windows: bool = False) -> None:
        self.draws_windows = draws_windows
        self.study, self.beside = study.frozen(), beside and beside.frozen()
        self.verdict = self.study.verdict()
        declaration = self.study.declaration
        assert declaration is not None  # or there would be no verdict
        self.declaration: Declaration = declaration
        self.candidate = Candidate(self.study.snapshot(), declaration)
        self.measure = self.candidate.measure
        self.has_target = self.measure in ERRORS

    @cached_property
    def scores(self) -> Any:
        return self.study.scores()

    @cached_property
    def descent(self) -> pd.DataFrame:
        return self.candidate.descent()

    @cached_property
    def ageing(self) -> pd.DataFrame:
        return self.study.ageing(most=max(3, _SCORINGS_READ // max(1, len(self.declaration.campaigns))))

    @cached_property
    def shown(self) -> list[ClaimVerdict]:
        """Every claim. Of many later campaigns: the first, the last and the worst under each."""
        later = [claim for claim in self.verdict.claims if claim.campaign is not None]
        if len(later) > _MOST_LATER:
            names = dict.fromkeys(claim.name for claim in later)
            worst = [min((claim for claim in later if claim.name == name), key=standing) for name in names]
            ends = (later[0].campaign, later[-1].campaign)
            later = [claim for claim in later if claim.campaign in ends or claim in worst]
        return [claim for claim in self.verdict.claims if claim.campaign is None] + later

    @cached_property
    def worst_first(self) -> list[ClaimVerdict]:
        """Those `shown`: the one that decided the status, and then the others by their standing."""
        return sorted(self.shown, key=lambda claim: (claim is not self.verdict.deciding, standing(claim)))

    def place(self, claim: ClaimVerdict) -> int:
        """Of one of the verdict's claims, which is also its place among the candidate's."""
        return next(place for place, own in enumerate(self.verdict.claims) if own is claim)
