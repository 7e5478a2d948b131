"""What several sections share, all from one moment of the store."""

from functools import cached_property
from typing import Any

import pandas as pd

from ..store import Declaration
from ..study import Study
from ..verdict import Candidate, StageVerdict

_SCORINGS_READ = 400  # for the decomposition, over all campaigns and stages


class Evidence:
    def __init__(self, study: Study, beside: Study | None = None) -> None:
        self.study, self.beside = study.frozen(), beside and beside.frozen()
        self.verdict = self.study.verdict()
        declaration = self.study.declaration
        assert declaration is not None  # or there would be no verdict
        self.declaration: Declaration = declaration
        self.candidate = Candidate(self.study.snapshot(), declaration)
        self.measure = self.candidate.measure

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
    def shown(self) -> list[StageVerdict]:
        """Every structural ensemble. Of many later campaigns: the first, the last and the worst of each."""
        later = [stage for stage in self.verdict.stages if stage.campaign is not None]
        if len(later) > 8:
            worst = [
                min((one for one in later if one.trained_under == stage), key=standing)
                for stage in dict.fromkeys(one.trained_under for one in later)
            ]
            ends = (later[0].campaign, later[-1].campaign)
            later = [one for one in later if one.campaign in ends or one in worst]
        return [stage for stage in self.verdict.stages if stage.campaign is None] + later


def standing(stage: StageVerdict) -> tuple[int, float]:
    """Sorts the worst first: by status, and then by the margin of the figure that decided it."""
    deciding = stage.q05_lower_bound if stage.status == "pass" else stage.q05
    return ("fail", "provisional", "pass").index(stage.status), (deciding or 0) - stage.threshold
