"""A forest is stored packed, and comes back whole."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from trueshift.trainers import Configuration
from trueshift.trainers.models.estimators import FittedEstimator


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_a_stored_forest_has_the_same_trees(kind):
    generator = np.random.default_rng(0)
    inputs = generator.normal(size=(300, 5))
    forest = kind(7, random_state=0).fit(inputs, generator.integers(3, size=300), generator.random(300))
    stored = FittedEstimator(Configuration(), 3, forest, np.zeros(5), np.ones(5), None).to_bytes()
    loaded = FittedEstimator.from_bytes(Configuration(), 3, stored).estimator
    assert len(forest.estimators_) == 7
    for tree, same in zip(forest.estimators_, loaded.estimators_, strict=True):
        assert tree.get_params() == same.get_params()
        np.testing.assert_equal(tree.tree_.__getstate__(), same.tree_.__getstate__())
    np.testing.assert_array_equal(forest.predict(inputs), loaded.predict(inputs))
