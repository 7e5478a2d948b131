"""A stored study, as an analyst reads it."""

from collections.abc import Hashable, Sequence
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from .conformal import ConformalResults, conformal_results, stage_sets
from .errors import AnalysisError, StoreError
from .measures import ERRORS, direction
from .segments import SegmentScores
from .stats import (
    Correlation,
    Decomposition,
    Regret,
    Superiority,
    ageing_by_stage,
    ageing_trend,
    comparable,
    compute_cost,
    distributions,
    effects,
    feature_set_transfer,
    hyperparameter_importance,
    hyperparameters,
    optimism_gaps,
    overlap_correlation,
    overlap_scores,
    rank_transfer,
    rotation_spread,
    selection_regret,
    superiority,
)
from .store import (
    Declaration,
    RunRecord,
    Scoring,
    Snapshot,
    Source,
    Verification,
    describe_configuration,
    open_source,
    require_own,
    segment_scores,
    undelivered,
    verify,
)
from .store import format as fmt
from .tables import HELDOUT, RANDOM
from .verdict import (
    Candidate,
    Comparison,
    Idea,
    Verdict,
    binding_measure,
    compare_snapshots,
    declared_rows,
    decompose_ensembles,
    decompose_scorings,
    judge,
    learning_curve,
    rotated_scores,
    support_curve,
    tried_ideas,
    uncertainty_budget,
)
from .why import Explanation, agreements, error_table, explain, predictions, signals_of

_JUDGED = ("stage", "campaign", "trained_under", "status", "n", "classes", "chance", "threshold", "median")
_FIGURES = (*_JUDGED, "q05", "q05_lower_bound", "q95", "q95_upper_bound", "factor")
_ACROSS = ("pairs", "gap", "gap_low", "gap_high", "overlap", "rho")


class Study:
    """Every call sees the store as it is now, also while the study runs. Reading changes nothing."""

    def __init__(self, source: Source, folder: Path | None = None) -> None:
        self.source, self.folder = source, folder
        self._documents: dict[str, Any] = {}
        self._latest: tuple[Hashable, Snapshot] | None = None

    @classmethod
    def open(cls, where: str | PathLike[str], experiment: str | None = None) -> "Study":
        """`where` is a study's folder, or a tracking URI with the name of the `experiment`."""
        return cls(*open_source(where, experiment))

    def __repr__(self) -> str:
        return f"Study({self.name!r}, {len(self.snapshot().trainings)} runs)"

    def _repr_html_(self) -> str:
        study = self.frozen()
        runs = len(study.snapshot().trainings)
        page = f"<p>Study <b>{escape(self.name)}</b>, with {runs:,} runs"
        if self.folder is not None and (self.folder / fmt.REPORT).is_file():
            page += f". Its report is <code>{escape(str(self.folder / fmt.REPORT))}</code>"
        if study.declaration is None:
            return f"{page}. It has declared nothing to judge.</p>"
        return f"{page}.</p>{study.verdict()._repr_html_()}"

    @property
    def name(self) -> str:
        """That of its experiment in MLflow."""
        return self.source.name

    def snapshot(self) -> Snapshot:
        """The store at this moment. It is read again only if it may have changed."""
        revision = self.source.revision()
        if self._latest is None or revision is None or revision != self._latest[0]:
            self._latest = (revision, Snapshot(self.source, self._documents, folder=self.folder))
        return self._latest[1]

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each scoring of each whole run, and one for each pruned run."""
        return self.snapshot().table.copy()

    @property
    def declaration(self) -> Declaration | None:
        """The latest, which the verdict judges."""
        return self.snapshot().declaration

    def verdict(self) -> Verdict:
        """The verdict on the latest declaration, with all its findings."""
        snapshot = self.snapshot()
        require_own(self.folder, snapshot)
        return judge(snapshot, known=undelivered(self.folder))

    def ideas(self) -> list[Idea]:
        """All that `trueshift develop` has tried, in that order, with each development person's score."""
        return tried_ideas(self.snapshot())

    def record(self, run_id: str) -> RunRecord:
        """All that a training recorded of itself. The start of its id is enough."""
        return self.snapshot().record(self._rows(run_id)["run_id"].iloc[0])

    def scoring(self, run_id: str, scored_on: str = HELDOUT) -> Scoring:
        """A run's predictions and confusion matrix on one data set: `heldout`, `selection` or a campaign.

        With a support they are those that were judged, after adapting. `heldout, unadapted` gives the others.
        """
        rows = self._rows(run_id)
        keys = dict(zip(rows["scored_on"], rows["scoring"], strict=True))
        support = self.declaration and self.declaration.support
        if support and support.scored_on(str(scored_on)) in keys:
            return self.scoring(run_id, support.scored_on(str(scored_on)))
        scored_on = str(scored_on).removesuffix(", unadapted")
        if scored_on not in keys:
            raise AnalysisError(f'Run {run_id} was not scored on "{scored_on}", only on {", ".join(keys)}.')
        snapshot = self.snapshot()
        return snapshot.as_declared(snapshot.scoring(rows["run_id"].iloc[0], keys[str(scored_on)]))

    def confusion(self, run_id: str, scored_on: str = HELDOUT) -> pd.DataFrame:
        """Rows are true classes, those never trained last; columns are the trained classes."""
        return self.scoring(run_id, scored_on).confusion

    def predictions(self, run_id: str, scored_on: str = HELDOUT) -> pd.DataFrame:
        """A row for each scored window: its groups, `start` and `end`, `label`, `predicted`, and `p(CLASS)`.

        A run of format 1 has no times and no probabilities, and `attrs["notes"]` says so.
        """
        rows = self._rows(run_id)
        snapshot = self.snapshot()
        scoring = self.scoring(run_id, scored_on)
        row = rows.loc[rows["scored_on"] == scoring.about.scored_on].iloc[0]
        return predictions(scoring, signals_of(snapshot, snapshot.trainings[row["run_key"]], row["scoring"]))

    def errors(self, by: str | Sequence[str] = ()) -> pd.DataFrame:
        """The candidate's scores in each stage and later campaign, by groups, other columns or `label`.

        Each is the median over its trainings, and the worst of each stage stands first.
        """
        return error_table(self._candidate(), [by] if isinstance(by, str) else list(by))

    def agreement(self) -> pd.DataFrame:
        """With a target: the bias and the limits of agreement, in each stage and on each later campaign."""
        rows = [{"title": title, **vars(agreement)} for title, _, agreement in agreements(self._candidate())]
        return pd.DataFrame(rows)

    def why(self, verdict: Verdict | None = None) -> list[Explanation]:
        """For the stages and people that fall short: where the errors gather, and how the signals differ.

        Give the `verdict` if you have it already.
        """
        study = self.frozen()
        return explain(study._candidate(), verdict or study.verdict())

    def segments(self, run_id: str, scored_on: str = HELDOUT) -> SegmentScores:
        """The run's activity records and their measures, in a study judged by `segment_f1`."""
        return segment_scores(self.scoring(run_id, scored_on))

    def curves(self, run_id: str) -> pd.DataFrame:
        """A row for each epoch. It also works for a run that is still training."""
        matching = [run.run_id for run in self.snapshot().ever.stored if run.run_id.startswith(run_id)]
        run_id = matching[0] if len(matching) == 1 else self._rows(run_id)["run_id"].iloc[0]
        curves = {name: pd.Series(self.source.history(run_id, name), dtype=float) for name in fmt.CURVES}
        return pd.DataFrame(curves).sort_index().rename_axis("epoch")

    def declared_runs(self) -> pd.DataFrame:
        """Those of `runs` that are on the latest declaration's data, splits and campaigns."""
        return self._declared()[0].copy()

    def optimism_gaps(self) -> pd.DataFrame:
        """A row for each structural stage: the median of random − stage over matched configurations."""
        return optimism_gaps(*self._declared())

    def rank_transfer(self) -> pd.DataFrame:
        """Spearman's ρ between each two stages, over all configurations and over two subsets."""
        return rank_transfer(*self._declared())

    def feature_set_transfer(self) -> pd.DataFrame:
        """Kendall's τ between each two stages' rankings of the feature sets."""
        return feature_set_transfer(*self._declared())

    def scores(self) -> pd.DataFrame:
        """A row for each configuration: the overlaps of its random split, and its score in each stage."""
        return overlap_scores(*self._declared())

    def configurations(self) -> pd.DataFrame:
        """A row for each configuration, with the hyperparameters that were searched."""
        rows, measure, _ = self._declared()
        return hyperparameters(comparable(rows, measure))

    def selection_regret(self) -> Regret:
        """The candidate's held-out score less that of the winner of `random`, in the stage that selects."""
        study = self.frozen()
        declaration = study._candidate().declaration
        rows, measure, stages = study._declared()
        stage = declaration.stage(declaration.select_on or stages[-1]) or declaration.stages[-1]
        if declaration.candidate is None:
            return Regret(stage=stage.name, candidate=None, reason="not estimable: no candidate yet")
        return selection_regret(rows, stage.name, declaration.candidate, measure, bool(declaration.chosen_on))

    def overlap_correlation(self) -> Correlation:
        """Spearman's ρ between the windows' overlap and the score on the random split."""
        return overlap_correlation(*self._declared()[:2])

    def effects(self, key: str | None = None, values: tuple[Any, Any] | None = None) -> pd.DataFrame:
        """The paired difference between configurations that differ in one hyperparameter alone."""
        return effects(*self._declared(), key=key, values=values)

    def distributions(self, by: str | None = None) -> pd.DataFrame:
        """The quantiles of the scores and the best one, in each stage by feature set or by another column."""
        return distributions(*self._declared(), by=by)

    def importance(self) -> pd.DataFrame:
        """Each searched hyperparameter's share in the variance of each stage's scores."""
        return hyperparameter_importance(*self._declared())

    def compare_ensembles(self, a: str, b: str, stage: str) -> Superiority:
        """The probability that a repeat of configuration `a` beats one of `b`. Both are config hashes,
        or their starts."""
        rows, measure, _ = self._declared()
        rows = comparable(rows, measure)
        repeats = rows.loc[(rows["stage"] == stage) & (rows["role"] == "repeat")]
        known = list(repeats["config_hash"].unique())
        pair = self._config_hash(a), self._config_hash(b)
        if missing := [name for name in pair if name not in known]:
            others = "; ".join(map(self.describe, known)) or "none"
            raise AnalysisError(f'"{missing[0]}" has no repeats in {stage}. These have: {others}.')
        merits = direction(measure) * repeats[measure]
        return superiority(*(merits.loc[repeats["config_hash"] == name] for name in pair))

    def describe(self, config_hash: str) -> str:
        """A configuration by its model and searched values. The start of its hash is enough."""
        snapshot = self.snapshot()
        name = self._config_hash(config_hash)
        run = next((run for run in snapshot.trainings.values() if run.config_hash == name), None)
        if run is None:
            raise AnalysisError(f'The study "{self.name}" has no configuration "{name}".')
        searched = {key: None for old in snapshot.declarations.values() for key in old.searched}
        return describe_configuration(name, run.hyperparameters, searched)

    def compute(self) -> pd.DataFrame:
        """Runs and device hours in each stage, and what 10, 30 and 59 repeats would cost."""
        snapshot = self.snapshot()
        return compute_cost(snapshot.table, snapshot.declaration and snapshot.declaration.candidate)

    def descent(self) -> pd.DataFrame:
        """The candidate in each stage and on each later campaign: quantiles over its ensembles."""
        return self._candidate().descent()

    def decomposition(self, run_id: str, campaign: str) -> Decomposition:
        """One model's loss on a later campaign, in four terms."""
        study = self.frozen()
        declaration = study._candidate().declaration
        rows = study._rows(run_id)
        before, after = study.scoring(run_id), study.scoring(run_id, campaign)
        keys = set(rows.loc[rows["scored_on"] == str(campaign), "scoring"])
        declared = [later for old in study.snapshot().declarations.values() for later in old.campaigns]
        all_rows = any(later.all_rows for later in declared if later.key in keys)
        return decompose_scorings(before, after, declaration.tolerated, all_rows)

    def ageing(self, most: int | None = None) -> pd.DataFrame:
        """The mean decomposition of each ensemble on each later campaign, over its first `most` models."""
        return decompose_ensembles(self._candidate(), most)

    def ageing_trend(self) -> pd.DataFrame:
        """The change from campaign to campaign. Recordings that stand under two names count once."""
        candidate = self._candidate()
        steps = candidate.descent()
        latest_first = reversed(candidate.declaration.campaigns)
        first = {later.stretches or later.content or later.key: later.campaign for later in latest_first}
        return ageing_trend(steps.loc[steps["campaign"].isin(list(first.values()))])

    def ageing_by_stage(self, campaign: str | None = None) -> pd.DataFrame:
        """How the models of each two stages differ on later campaigns, over matched configurations."""
        study = self.frozen()
        names = list(dict.fromkeys(later.campaign for later in study._candidate().declaration.campaigns))
        if campaign is not None and str(campaign) not in names:
            raise AnalysisError(
                f'There is no later campaign "{campaign}", only: {", ".join(names) or "none"}.'
            )
        return ageing_by_stage(*study._declared(), names if campaign is None else [str(campaign)])

    def rotation(self) -> pd.DataFrame:
        """A row for each group that `protocol.rotate` held out, the worst of each axis first."""
        candidate = self._candidate()
        return rotation_spread(rotated_scores(candidate), candidate.measure in ERRORS)

    def learning_curve(self) -> pd.DataFrame:
        """With `protocol.learning_curve`: a row for each number of people trained on, with the median
        person's score, and its paired difference to training on all the others."""
        candidate = self._candidate()
        return learning_curve(candidate.snapshot, candidate.declaration)

    def support_curve(self) -> pd.DataFrame:
        """With `protocol.support`: the median person's score by the size of their support, and by that
        alone."""
        candidate = self._candidate()
        return support_curve(candidate.snapshot, candidate.declaration)

    def uncertainty_budget(self) -> pd.DataFrame:
        """A row for each source of uncertainty, which is quantified, bounded or only declared."""
        candidate = self._candidate()
        return uncertainty_budget(candidate, decompose_ensembles(candidate))

    def conformal(
        self, confidence: float | None = None, class_conditional: bool | None = None
    ) -> ConformalResults:
        """Prediction sets under the multi-user strategies; as declared, or as the arguments say."""
        return conformal_results(self.snapshot(), confidence, class_conditional)

    def stage_sets(
        self, confidence: float | None = None, class_conditional: bool | None = None
    ) -> pd.DataFrame:
        """Coverage and set size at each stage, with and without calibrating on the held-out group."""
        return stage_sets(self.snapshot(), confidence, class_conditional)

    def verify(self) -> Verification:
        """Derives every stored metric again from the stored predictions."""
        return verify(self.snapshot())

    def frozen(self) -> "Study":
        """The study as it is now, so that figures agree while it runs, and a server is read only once."""
        return _Frozen(self.snapshot(), self.folder)

    def _candidate(self) -> Candidate:
        snapshot = self.snapshot()
        if snapshot.declaration is None:
            raise StoreError(f'The study "{self.name}" has declared nothing yet. `trueshift run` does.')
        return Candidate(snapshot, snapshot.declaration)

    def _declared(self) -> tuple[pd.DataFrame, str, list[str]]:
        """The rows on the latest declaration's data and splits, its measure and its stages."""
        snapshot = self.snapshot()
        declaration = snapshot.declaration
        stages = [stage.name for stage in declaration.stages] if declaration else []
        return declared_rows(snapshot.table, declaration), binding_measure(declaration), stages

    def _config_hash(self, start: str) -> str:
        """The whole hash; or `start` itself, if no run has such a one."""
        known = {run.config_hash for run in self.snapshot().trainings.values()}
        hashes = [start] if start in known else [name for name in known if name.startswith(start)]
        if len(hashes) > 1:
            raise AnalysisError(f'{len(hashes)} config hashes begin with "{start}". Give more of it.')
        return next(iter(hashes), start)

    def _rows(self, run_id: str) -> pd.DataFrame:
        """The start of an id is enough, if only one run has it. So is a run key."""
        table = self.snapshot().table
        rows = table.loc[table["run_id"].astype(str).str.startswith(run_id) | (table["run_key"] == run_id)]
        if (count := rows["run_id"].nunique()) != 1:
            many = f"{count} runs whose ids begin with" if count else "no finished run"
            raise AnalysisError(f'The study "{self.name}" has {many} "{run_id}". See `study.runs` or the UI.')
        return rows


class _Frozen(Study):
    def __init__(self, snapshot: Snapshot, folder: Path | None) -> None:
        super().__init__(snapshot.source, folder)
        self._snapshot = snapshot

    def snapshot(self) -> Snapshot:
        return self._snapshot


def side_by_side(*studies: Study) -> pd.DataFrame:
    """A row for each study and judged ensemble: its verdict, its optimism gap, and ρ against `random`."""
    if len(studies) < 2:
        raise AnalysisError("It takes two studies or more to set them side by side.")
    rows = []
    for name, study in zip(study_names(*studies), (study.frozen() for study in studies), strict=True):
        across = _across(study)
        for stage in study.verdict().stages:
            figures = {column: getattr(stage, column) for column in _FIGURES}
            if not stage.campaign:
                figures |= across.get(stage.stage, {})
            rows.append({"study": name, **figures})
    frame = pd.DataFrame(rows, columns=pd.Index(["study", *_FIGURES, *_ACROSS]))
    numbers = ("median", "q05", "q05_lower_bound", "q95", "q95_upper_bound", "factor", *_ACROSS)
    return frame.astype(dict.fromkeys(numbers, float) | {"pairs": "Int64"})


def compare(
    a: Study | str | PathLike[str],
    b: Study | str | PathLike[str],
    margin: float | None = None,
    comparisons: int = 1,
) -> Comparison:
    """Compares two candidates person by person: better, not worse by `margin`, or not shown.

    Each is a study, for its latest candidate, or `"FOLDER:HASH"`. Both need a fold for each person, and the
    same people and classes. `comparisons` is how many such you make in all. The margin is 0.05 by
    default, or for an error a twentieth of its ceiling.
    """
    return compare_snapshots(_named(a), _named(b), margin, comparisons)


def _named(candidate: Study | str | PathLike[str]) -> tuple[Snapshot, str | None]:
    start = None
    if not isinstance(candidate, Study):
        folder, _, ending = str(candidate).rpartition(":")
        if folder and ending and not Path(candidate).exists():
            candidate, start = folder, ending
        candidate = Study.open(candidate)
    snapshot = candidate.snapshot()
    require_own(candidate.folder, snapshot)
    return snapshot, start


def study_names(*studies: Study) -> list[str]:
    """Numbered where two share a name, as a study and its copy do."""
    names = [study.name for study in studies]
    return [f"{name} ({n})" if names.count(name) > 1 else name for n, name in enumerate(names, 1)]


def _across(study: Study) -> dict[str, dict[str, Any]]:
    ranks = study.rank_transfer().to_dict("records")
    rho = {row["stage_b"]: row["rho"] for row in ranks if (row["stage_a"], row["subset"]) == (RANDOM, "all")}
    return {
        gap["stage"]: {
            "pairs": gap["pairs"],
            "gap": gap["median"],
            "gap_low": gap["low"],
            "gap_high": gap["high"],
            "overlap": gap["overlap"],
            "rho": rho.get(gap["stage"]),
        }
        for gap in study.optimism_gaps().to_dict("records")
    }
