"""The results of a conformal study, derived from its stored probabilities."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ..errors import AnalysisError
from ..stats import tested_frame
from ..store import Snapshot, Source
from ..tables import HELDOUT
from .declaration import STRATEGIES, ConformalDeclaration, conformal_declarations
from .sets import MEASURES, assurance, examples_needed, least_examples
from .tally import Answers, Patterns, Tally

_PAIR = ["strategy", "model"]
_CONDITIONAL = ["conditional_coverage", "conditional_set_size"]
_EXAMPLES = ["model", "examples", "coverage", "set_size", "share_tolerated", "assurance"]
ALL_MODELS = "all models"
# The paper's three hypotheses, and whether adapting changes the coverage.
_PAIRS = (
    ("mixed", "user_dependent"),
    ("user_dependent", "user_independent"),
    ("user_independent", "user_calibrated"),
    ("user_calibrated", "user_adaptive"),
    ("mixed", "user_independent"),
)
_COLUMNS = ["model", "a", "b", "difference", "p"]


@dataclass(frozen=True, repr=False)
class ConformalResults:
    """What `Study.conformal()` gives: the tables that docs/methods/conformal.md describes."""

    declaration: ConformalDeclaration  # with the confidence that these figures are for
    results: pd.DataFrame  # a row for each strategy and model: the measures, their `_sd`, and the worst
    iterations: pd.DataFrame  # the same for each iteration, as the mean over its users
    by_user: pd.DataFrame
    by_class: pd.DataFrame  # `conditional_` columns: with a threshold for each class
    tests: pd.DataFrame  # of the difference in coverage between two strategies
    examples: pd.DataFrame  # `user_calibrated` with only so many labelled examples
    examples_needed: int
    notes: tuple[str, ...]
    _patterns: Mapping[tuple[str, str], Patterns] = field(default_factory=dict)

    def __repr__(self) -> str:
        return self.results.loc[:, [*_PAIR, "accuracy", "coverage", "set_size"]].to_string(index=False)

    def patterns(self, strategy: str, model: str) -> Patterns:
        """Over all its users and iterations."""
        if (strategy, model) not in self._patterns:
            known = ", ".join(map(str, self._patterns))
            raise AnalysisError(f"There are no results for {(strategy, model)}, only for {known}.")
        return self._patterns[strategy, model]

    def tables(self) -> dict[str, pd.DataFrame]:
        """All its tables, by name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, pd.DataFrame)}


_LATEST: WeakKeyDictionary[Source, tuple[object, ConformalResults]] = WeakKeyDictionary()


def conformal_results(
    snapshot: Snapshot, confidence: float | None = None, class_conditional: bool | None = None
) -> ConformalResults:
    """The results of a study's latest conformal declaration, as declared or with the settings given."""
    declaration = next(reversed(conformal_declarations(snapshot).values()), None)
    if declaration is None:
        raise AnalysisError(
            "This study has no runs of the multi-user strategies. `trueshift conformal` makes them."
        )
    asked: dict[str, Any] = {"confidence": confidence, "class_conditional": class_conditional}
    declaration = replace(declaration, **{name: value for name, value in asked.items() if value is not None})
    # A command needs them for the report and again to print, and they take reading every run.
    state = (declaration, [run.run_id for run in snapshot.trainings.values()])
    if snapshot.source not in _LATEST or _LATEST[snapshot.source][0] != state:
        _LATEST[snapshot.source] = (state, _derived(snapshot, declaration))
    results = _LATEST[snapshot.source][1]
    return replace(results, **{name: table.copy() for name, table in results.tables().items()})


def _derived(snapshot: Snapshot, declaration: ConformalDeclaration) -> ConformalResults:
    tally, missing, diverged = _tallied(snapshot, declaration)
    if not tally.rows:
        raise AnalysisError("No iteration is whole yet. The same `trueshift conformal` command goes on.")
    each = pd.DataFrame(tally.rows["tests"])
    iterations = _means(each.drop(columns="too_few"), [*_PAIR, "iteration"])
    by_user = _over_iterations(pd.DataFrame(tally.rows["users"]), [*_PAIR, "user"])
    by_class = _over_iterations(pd.DataFrame(tally.rows["classes"]), [*_PAIR, "class"])
    return ConformalResults(
        declaration,
        _ordered(_results(each, iterations, by_user, by_class), declaration),
        _ordered(iterations, declaration),
        _ordered(by_user, declaration),
        _ordered(by_class, declaration),
        coverage_tests(iterations),
        _examples(tally, each),
        examples_needed(declaration.confidence),
        tuple(_notes(declaration, each, missing, diverged)),
        tally.patterns,
    )


def _tallied(snapshot: Snapshot, declaration: ConformalDeclaration) -> tuple[Tally, int, int]:
    """An iteration counts only with all its users: those who finish first are no fair sample."""
    tally = Tally(declaration)
    stored = snapshot.trainings
    missing = diverged = 0
    for model in declaration.models:
        for training, iterations in model.runs.items():
            strategies = [name for name in declaration.strategies if STRATEGIES[name][0] == training]
            for iteration, keys in enumerate(iterations):
                if lacking := sum(key not in stored for key in keys):
                    missing += lacking
                    continue
                for run in (stored[key] for key in keys):
                    diverged += run.outcome == "diverged"
                    test = Answers.read(snapshot, run.run_id, HELDOUT)
                    for strategy in strategies:
                        calibrating = Answers.read(snapshot, run.run_id, STRATEGIES[strategy][1])
                        tally.add(strategy, model.name, iteration, calibrating, test)
    return tally, missing, diverged


def _means(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return pd.DataFrame(rows.groupby(keys, sort=False, as_index=False).mean())


def _over_iterations(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return _means(_means(rows, [*keys, "iteration"]).drop(columns="iteration"), keys)


def _ordered(table: pd.DataFrame, declaration: ConformalDeclaration) -> pd.DataFrame:
    order = {"strategy": declaration.strategies, "model": [model.name for model in declaration.models]}
    order |= {"user": declaration.users, "class": declaration.classes}
    return table.sort_values(
        [name for name in order if name in table],
        key=lambda column: column.map({name: place for place, name in enumerate(order[str(column.name)])}),
        kind="stable",
        ignore_index=True,
    )


def _results(each: pd.DataFrame, iterations: pd.DataFrame, by_user: Any, by_class: Any) -> pd.DataFrame:
    grouped = iterations.groupby(_PAIR, sort=False)
    parts: list[Any] = [grouped[list(MEASURES)].mean(), grouped[list(MEASURES)].std().add_suffix("_sd")]
    for what, table in (("user", by_user), ("class", by_class)):
        worst = table.loc[table.groupby(_PAIR)["coverage"].idxmin()].set_index(_PAIR)
        parts.append(worst[[what, "coverage"]].set_axis([f"worst_{what}", f"worst_{what}_coverage"], axis=1))
    parts += [
        grouped[_CONDITIONAL].mean(),
        by_class.groupby(_PAIR)["conditional_coverage"].min().rename("conditional_worst_class_coverage"),
        grouped[["calibration_windows", "test_windows"]].mean(),
        each.groupby(_PAIR)[["too_few"]].mean(),
        grouped["iteration"].count().to_frame("iterations"),  # pyright: ignore[reportAttributeAccessIssue]
    ]
    return pd.concat(parts, axis=1).reset_index()


def _examples(tally: Tally, each: pd.DataFrame) -> pd.DataFrame:
    """Only sizes that every user has, or the rows would be of different people."""
    rows = pd.DataFrame(tally.rows["examples"])
    if not rows.empty:
        most = each.loc[each["strategy"] == "user_calibrated"].groupby("model")["calibration_windows"].min()
        rows = rows.loc[rows["examples"] <= rows["model"].map(most)].drop(columns="strategy")
        rows = _over_iterations(rows, ["model", "examples"])
        rows["assurance"] = [assurance(n, tally.declaration.confidence) for n in rows["examples"]]
    return rows.reindex(columns=_EXAMPLES)


def _notes(
    declaration: ConformalDeclaration, each: pd.DataFrame, missing: int, diverged: int
) -> Iterator[str]:
    if missing:
        yield f"{missing:,} declared runs are missing. Only iterations with all their users are counted."
    if declaration.left_out:
        named = "; ".join(
            f"{user} ({', '.join(f'{name}: {count}' for name, count in counts.items())})"
            for user, counts in declaration.left_out.items()
        )
        yield (
            f"Left out, for fewer than {max(1, declaration.min_examples)} examples of a class "
            f"(conformal.min_examples): {declaration.axis} {named}."
        )
    for strategy, few in each.groupby("strategy", sort=False)["too_few"]:
        if any(few):
            effect = "for some class, which is then in every set"
            yield (
                f"{strategy}: {few.sum():,} of {len(few):,} calibrations have fewer than the "
                f"{least_examples(declaration.confidence)} examples that this confidence needs"
                + (f" {effect}." if declaration.class_conditional else ", so their sets hold all classes.")
            )
    if diverged:
        yield f"{diverged:,} trainings diverged, and count. One without weights gives sets of all classes."
    if any(model.overlap for model in declaration.models):
        yield (
            "The windows overlap, so they are split in blocks that share no sample. Those of one block are "
            "alike: they count for less than their number, and the guarantee is only approximate."
        )
    yield from declaration.notes


def coverage_tests(iterations: pd.DataFrame) -> pd.DataFrame:
    """Welch's t-test over the iterations, for each model and, as in the paper, for all of them pooled.

    `difference` is a − b, and `significant` is Holm's decision among one model's tests.
    """
    models: dict[Any, Any] = dict(list(iterations.groupby("model", sort=False)))
    if len(models) > 1:
        models = {ALL_MODELS: iterations} | models
    frames = []
    for model, rows in models.items():
        coverage = {name: values.to_numpy() for name, values in rows.groupby("strategy")["coverage"]}
        few = len(set(rows["iteration"])) < 2
        tests = [
            {"model": model, "a": a, "b": b, **_welch(coverage[a], coverage[b], few)}
            for a, b in _PAIRS
            if a in coverage and b in coverage
        ]
        frames.append(tested_frame(tests, _COLUMNS))
    return pd.concat(frames, ignore_index=True)


def _welch(a: Any, b: Any, few: bool) -> dict[str, Any]:
    from scipy.stats import ttest_ind_from_stats  # slow to import

    row = {"difference": float(a.mean() - b.mean()), "p": np.nan, "reason": None}
    if few or min(len(a), len(b)) < 2:
        return row | {"reason": "not estimable: it takes two iterations"}
    if not (np.ptp(a) or np.ptp(b)):
        return row | {"reason": "not estimable: the coverage never varies"}
    test: Any = ttest_ind_from_stats(a.mean(), a.std(ddof=1), len(a), b.mean(), b.std(ddof=1), len(b), False)
    return row | {"p": float(test.pvalue)}
