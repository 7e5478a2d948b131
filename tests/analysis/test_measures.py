import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from trueshift.analysis import AnalysisError, measures


@given(st.integers(2, 9), st.integers(0, 3), st.integers(0, 2), st.integers(0, 10_000))
def test_measures_agree_with_scikit_learn(trained, absent, unknown, seed):
    random = np.random.default_rng(seed)
    present = list(range(max(2, trained - absent)))
    truth = np.concatenate([present, random.choice([*present, *range(trained, trained + unknown)], 60)])
    predicted = np.where(
        random.random(len(truth)) < 0.5, truth % trained, random.integers(trained, size=len(truth))
    )
    confusion = metrics.confusion_matrix(truth, predicted, labels=range(trained + unknown))[:, :trained]
    ours, known = measures(confusion), truth < trained

    def macro(score, labels):
        return score(truth, predicted, labels=labels, average="macro", zero_division=0)

    assert ours["precision_macro"] == pytest.approx(macro(metrics.precision_score, range(trained)))
    assert ours["precision_present"] == pytest.approx(macro(metrics.precision_score, present))
    assert ours["recall_macro"] == pytest.approx(macro(metrics.recall_score, present))
    assert ours["f1_macro"] == pytest.approx(macro(metrics.f1_score, present))
    assert ours["accuracy"] == pytest.approx(metrics.accuracy_score(truth[known], predicted[known]))
    assert ours["oops"] == pytest.approx(np.mean(~np.isin(predicted, present)))
    assert ours["unknown_share"] == pytest.approx(np.mean(~known))


def test_a_present_class_without_a_window_scores_zero():
    confusion = [[5, 0, 0], [0, 5, 0], [0, 0, 0]]
    assert measures(confusion)["precision_present"] == 1
    for present in ([0, 1, 2], [True, True, True]):
        found = measures(confusion, present)
        assert (found["precision_present"], found["recall_macro"]) == pytest.approx((2 / 3, 2 / 3))


def test_a_frame_is_aligned_by_its_labels():
    frame = pd.DataFrame([[1, 0], [1, 3], [4, 0]], index=["new", "b", "a"], columns=["a", "b"])
    assert measures(frame) == measures([[4, 0], [1, 3], [1, 0]])


def test_no_answers_score_zero_with_oops_one():
    found = measures(np.zeros((3, 3)), [0, 1])
    assert (found["precision_present"], found["recall_macro"], found["oops"]) == (0, 0, 1)


def test_neighbours_count_as_right():
    near = {0: [1], 1: [0, 2], 2: [1]}
    found = measures([[2, 2, 2], [2, 2, 0], [0, 0, 2]], tolerated=near)
    assert found["precision_neighbour"] == pytest.approx((1 + 1 + 0.5) / 3)


@pytest.mark.parametrize(
    ("confusion", "present"),
    [([1, 2], None), ([[1, 2]], None), ([[1, -1], [0, 1]], None), (np.eye(2), [0]), (np.eye(2), [0, 1, 7])],
)
def test_what_is_no_confusion_matrix_is_refused(confusion, present):
    with pytest.raises(AnalysisError):
        measures(confusion, present)
