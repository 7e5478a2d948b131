import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.svm import SVC

from trueshift.trainers.models.svm import PairwiseSVM


@pytest.mark.skipif("probability" not in SVC().get_params(), reason="scikit-learn has dropped the reference")
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 5])
def test_probabilities_are_libsvms(classes):
    inputs, labels = make_blobs(900, centers=classes, cluster_std=3, random_state=0)
    train = (inputs[:600], labels[:600] * 2)
    ours, theirs = PairwiseSVM(random_state=0).fit(*train), SVC(probability=True, random_state=0).fit(*train)
    assert list(ours.classes_) == list(theirs.classes_)
    assert np.abs(ours.predict_proba(inputs[600:]) - theirs.predict_proba(inputs[600:])).mean() < 0.01


def test_a_class_of_one_example_still_gets_probabilities():
    inputs, labels = np.array([[0], [0.1], [0.2], [5], [5.1], [5.2], [9]]), np.array([0, 0, 0, 1, 1, 1, 2])
    probabilities = PairwiseSVM().fit(inputs, labels).predict_proba(inputs)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert (probabilities > 0).all()
    assert list(probabilities.argmax(axis=1)[:6]) == list(labels[:6])
