"""An estimator's trainings share their window statistics, and one that draws nothing is fitted once."""

import numpy as np
import pytest
from recordings import walks
from tables import small, task_of

from trueshift.trainers import Member
from trueshift.trainers.models import estimators, statistics
from trueshift.trainers.recipes import train_bundle


def test_kept_statistics_are_the_computed_ones_and_never_those_of_other_samples():
    random = np.random.default_rng(0)
    for length, kind in ((8, "full"), (8, "full"), (5, "full"), (5, "triaxial")):
        values = random.normal(size=(300, 3)).astype(np.float32)
        shared = values.view()
        shared.flags.writeable = False
        for _ in range(4):
            starts = random.integers(290, size=random.integers(60))
            expected = statistics.window_statistics(values, starts, length, kind)
            kept = statistics.window_statistics(shared, starts, length, kind)
            np.testing.assert_array_equal(kept, expected)
            kept[:] = 0  # as an estimator might


@pytest.mark.parametrize(("name", "fits"), [("knn", 1), ("naive_bayes", 1), ("forest", 3), ("svm", 3)])
def test_only_a_model_that_draws_is_fitted_for_each_repeat(monkeypatch, name, fits):
    seeds = []
    fit = estimators.fit_estimator
    monkeypatch.setattr(estimators, "fit_estimator", lambda task, seed: seeds.append(seed) or fit(task, seed))
    task, _ = task_of(walks(4), small(name))
    finished = train_bundle([Member(str(seed), seed, task) for seed in (1, 2, 3)])
    assert [member.key for member, _ in finished] == ["1", "2", "3"]
    assert len(seeds) == fits
