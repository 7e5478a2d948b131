"""How often a verdict over people passes wrongly, and how often a single split would pass instead.

    python benchmarks/population.py            simulated people, judged by the real bound
    python benchmarks/population.py STUDY ...  the single splits within finished studies over people

A single split holds out a fifth of the people. It is estimated from their folds: the i-th trainings'
predictions are pooled, and the split passes if every such pool clears the rule. With 5 trainings in place of
59 that is a little lenient.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import special

from trueshift.analysis import Study, assess_population, measures
from trueshift.analysis.stats import decision_rule

STUDIES = 1000
REPEATS = 5
CLAIM = 0.8
WRONG, RIGHT = 0.799, 0.95  # true shares at which a pass is that
FOLDS = 60
FRESH = 2000  # new people, on whom a study's truth is measured


@dataclass(frozen=True)
class Learner:
    """Tells two classes apart by their nearest mean. Each person has class means of their own."""

    name: str
    dimensions: int
    steadiness: float  # a training weighs its people by a gamma distribution of this shape

    def people(self, random: Generator, count: int) -> NDArray:
        """[people, classes, dimensions]"""
        means = random.normal(0, 0.7, (count, 2, self.dimensions))
        means[:, :, 0] += [-2, 2]
        return means

    def train(self, random: Generator, people: NDArray, trained_on: NDArray) -> tuple[NDArray, NDArray]:
        """`trained_on` is [trainings, people]. It gives the direction and the offset of each training."""
        weights = random.gamma(self.steadiness, size=trained_on.shape) * trained_on
        weights /= weights.sum(axis=1, keepdims=True)
        means = (weights @ people.reshape(len(people), -1)).reshape(len(weights), 2, -1)
        direction = means[:, 1] - means[:, 0]
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        return direction, (direction * means.mean(axis=1)).sum(axis=1)

    def recalls(self, direction: NDArray, offset: NDArray, people: NDArray) -> NDArray:
        """[people, classes]: of the i-th training on the i-th person."""
        beyond = (people * direction[:, None]).sum(axis=2) - offset[:, None]
        return special.ndtr(beyond * [-1, 1])


LEARNERS = (Learner("steady", 4, 20.0), Learner("erratic", 30, 0.5))


@cache
def passes(values: tuple[float, ...], claim: float) -> bool:
    return np.mean(values) >= claim and assess_population(values, claim).status == "pass"


def one_study(learner: Learner, random: Generator, count: int) -> tuple[NDArray, NDArray, NDArray]:
    """Each person's fold, their [trainings, people, classes] recalls, and those of new people under fresh
    trainings on everyone. The folds share their training data, as real ones do."""
    people = learner.people(random, count)
    fold = np.arange(count) % FOLDS
    others = fold != np.arange(fold.max() + 1)[:, None]
    held_out = []
    for _ in range(REPEATS):
        direction, offset = learner.train(random, people, others)
        held_out.append(learner.recalls(direction[fold], offset[fold], people))
    direction, offset = learner.train(random, people, np.ones((FRESH // 10, count)))
    fresh = learner.recalls(direction.repeat(10, axis=0), offset.repeat(10), learner.people(random, FRESH))
    return fold, np.array(held_out), fresh


def by_fold(fold: NDArray, values: NDArray) -> tuple[float, ...]:
    means = pd.Series(values).groupby(fold).mean()
    return tuple(np.sort(means.to_numpy()))


def simulate(learner: Learner, count: int, having: int | None = None) -> str:
    """The share of studies that pass, by what is asked. Each study's limit is set so that the true share is
    exactly the one named. With `having`, it is on the recall of a class that only so many people have."""
    random = np.random.default_rng(count)
    passed = defaultdict(list)
    for _ in range(STUDIES):
        fold, recalls, fresh = one_study(learner, random, count)
        if having is None:
            scores, truth = recalls.mean(axis=2), fresh.mean(axis=1)
        else:
            fold, scores, truth = fold[:having], recalls[:, :having, 1], fresh[:, 1]
            just_too_high = round(truth.mean() + 0.0005, 4)
            passed["mean too low"].append(passes(by_fold(fold, scores.mean(axis=0)), just_too_high))
        for share in (WRONG, RIGHT):
            cleared = scores > np.quantile(truth, 1 - share)
            passed[f"share {share}"].append(passes(by_fold(fold, cleared.mean(axis=0)), CLAIM))
            passed[f"share {share}, one training"].append(passes(by_fold(fold, 1.0 * cleared[0]), CLAIM))
    return ", ".join(f"{name}: {np.mean(outcomes):.1%}" for name, outcomes in passed.items())


def heavy_tails(count: int, windows: int = 30) -> str:
    """The share of studies of a target that pass. People's sizes of error are log-normal, and each window's
    error follows Student's t with 1.5 degrees of freedom, which has no variance."""
    random = np.random.default_rng(count)

    def errors(people: int) -> NDArray:
        sizes = random.lognormal(0, 0.7, people)
        return sizes * np.abs(random.standard_t(1.5, (people, windows))).mean(axis=1)

    truth = errors(200_000)
    passed = defaultdict(list)
    for share in (WRONG, RIGHT):
        ceiling = np.quantile(truth, share)
        for _ in range(STUDIES):
            passed[share].append(passes(tuple(np.sort(1.0 * (errors(count) < ceiling))), CLAIM))
    return ", ".join(f"share {share}: {np.mean(outcomes):.1%}" for share, outcomes in passed.items())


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
    for count in () if studies else (17, 26, 50):
        print(f"a heavy-tailed error, {count} people. {heavy_tails(count)}", flush=True)
    for learner in () if studies else LEARNERS:
        for count in (17, 26, 50, 300):
            print(f"{learner.name}, {count} people. {simulate(learner, count)}", flush=True)
        print(f"{learner.name}, 20 of 100 have the class. {simulate(learner, 100, having=20)}", flush=True)


if __name__ == "__main__":
    main()
