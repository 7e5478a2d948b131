"""The verdict on a stored study, and the evidence around it."""

from .baselines import support_curve
from .candidate import Candidate, Step, declared_rows, rotated_scores
from .cells import Cell, CellResult, Figures, Members, find_members
from .claim import Claim, ClaimVerdict, by_kind
from .classes import ClassResult
from .columns import Column
from .comparing import Comparison, compare_snapshots
from .declared import binding_measure, claims_of
from .evidence import missing_evidence, sampling_error
from .history import History
from .ideas import Idea, tried_ideas
from .judging import judge
from .learning import learning_curve
from .people import PeopleClaim
from .people_verdict import PopulationVerdict, plural
from .result import Verdict, standing
from .rules import Limits, default_measure, is_diagnosis, person_rule, whole_rule
from .stages import StageVerdict, ensemble_tries
from .uncertainty import ALL_ROWS, decompose_ensembles, decompose_scorings, uncertainty_budget

__all__ = [
    "ALL_ROWS", "Candidate", "Cell", "CellResult", "Claim", "ClaimVerdict", "ClassResult", "Column",
    "Comparison", "Figures", "History", "Idea", "Limits", "Members", "PeopleClaim", "PopulationVerdict",
    "StageVerdict", "Step", "Verdict", "binding_measure", "by_kind", "claims_of", "compare_snapshots",
    "declared_rows", "decompose_ensembles", "decompose_scorings", "default_measure", "ensemble_tries",
    "find_members", "is_diagnosis", "judge", "learning_curve", "missing_evidence", "person_rule", "plural",
    "rotated_scores", "sampling_error", "standing", "support_curve", "tried_ideas", "uncertainty_budget",
    "whole_rule",
]  # fmt: skip
