"""How often a verdict over people passes wrongly, and how often a single split would pass instead.

    python benchmarks/population.py            simulated people, judged by the real rule
    python benchmarks/population.py STUDY ...  the single splits within finished studies over people

A single split holds out a fifth of the people. It is estimated from their folds: the i-th trainings'
predictions are pooled, and the split passes if every such pool clears the rule. With 5 trainings in place of
59 that is a little lenient.
"""

import argparse
from functools import cache
from itertools import combinations

import numpy as np
from scipy import stats

from trueshift.analysis import Study, assess_population, measures
from trueshift.analysis.stats import decision_rule

STUDIES, REPEATS, FLOOR = 2000, 5, 0.8


@cache
def passes(shares: tuple[float, ...]) -> bool:
    return np.mean(shares) >= 0.8 and assess_population(shares).status == "pass"


def simulate(people: int, share: float, between: float, within: float) -> float:
    """The share of studies that pass, where `share` of all trainings clear the rule on a new person."""
    random, rule = np.random.default_rng(people), decision_rule(5, floor=FLOOR)
    centre = FLOOR + stats.norm.ppf(share) * np.hypot(between, within)
    scores = random.normal(
        random.normal(centre, between, (STUDIES, people, 1)), within, (STUDIES, people, REPEATS)
    )
    cleared = np.vectorize(lambda score: rule.cleared_by({rule.measure: score}))(scores)
    return float(np.mean([passes(tuple(np.sort(one))) for one in cleared.mean(axis=2)]))


def single_splits(study: Study) -> None:
    verdict = study.verdict().population
    assert verdict is not None, "It takes a study with protocol.population."
    people, classes = verdict.people, study.record(verdict.people[0].run_ids[0]).classes
    counts = np.array([[study.scoring(run).counts for run in one.run_ids] for one in people])
    rule, passed = decision_rule(len(classes), floor=people[0].threshold), []
    for held_out in combinations(range(len(people)), len(people) // 5):
        passed.append(all(rule.cleared_by(measures(pool)) for pool in counts[list(held_out)].sum(axis=0)))
    between = np.std([np.mean(one.scores) for one in people], ddof=1)
    within = np.sqrt(np.mean([np.var(one.scores, ddof=1) for one in people]))
    print(
        f"{study.name}: {verdict.status}, {verdict.mean:.0%} cleared, bound {verdict.bound:.3f}; "
        f"median {np.median([one.median for one in people]):.3f}, worst "
        f"{min(one.median for one in people):.3f}; "
        f"deviation between people {between:.3f}, between trainings {within:.3f}; "
        f"{np.mean(passed):.1%} of {len(passed):,} single splits pass"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*")
    studies = parser.parse_args().studies
    for study in studies:
        single_splits(Study.open(study).frozen())
    for share in () if studies else (0.799, 0.95):
        for between, within in ((0.058, 0.007), (0.03, 0.03)):
            rates = ", ".join(f"{n} people {simulate(n, share, between, within):.1%}" for n in (17, 26, 50))
            print(f"true share {share}, deviations {between} and {within}: passes with {rates}")


if __name__ == "__main__":
    main()
