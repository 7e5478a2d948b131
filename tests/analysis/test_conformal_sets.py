import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_ind

from trueshift.analysis import AnalysisError, conformal
from trueshift.analysis.conformal import Calibration, plots
from trueshift.analysis.conformal.results import coverage_tests
from trueshift.analysis.conformal.sets import with_examples
from trueshift.analysis.conformal.tally import Patterns


def drawn(n, seed, classes=4):
    random = np.random.default_rng(seed)
    probabilities = random.dirichlet([0.6] * classes, n)
    return probabilities, (probabilities.cumsum(axis=1) < random.random((n, 1))).sum(axis=1)


def test_the_rank_is_exact_where_floats_round_up():
    for percent in range(1, 100):
        ranks = [conformal.threshold_rank(n, percent / 100) for n in range(200)]
        assert ranks == [-(-(n + 1) * percent // 100) for n in range(200)]
    assert np.ceil(100 * 0.55) == 56 != conformal.threshold_rank(99, 0.55)
    assert [conformal.least_examples(level) for level in (0.9, 0.95, 0.99, 0.7)] == [9, 19, 99, 3]


def test_a_tie_with_the_threshold_is_in_and_too_few_scores_give_all_classes():
    probabilities, truth = np.tile([0.75, 0.25, 0], (19, 1)), np.zeros(19, int)
    enough, short = Calibration.of(probabilities, truth), Calibration.of(probabilities[1:], truth[1:])
    assert enough.sets(probabilities[:1], 0.95).tolist() == [[True, False, False]]
    assert enough.p_values(probabilities[:1]).tolist() == [[1, 0.05, 0.05]]
    assert short.sets(probabilities, 0.95).all()
    assert short.too_few(0.95) and not enough.too_few(0.95)


@given(st.integers(1, 60), st.sampled_from([0.5, 0.8, 0.9, 0.95]), st.booleans(), st.integers(0, 99))
def test_a_class_is_in_the_set_if_its_p_value_exceeds_alpha(n, confidence, conditional, seed):
    probabilities, truth = drawn(n + 30, seed)
    probabilities = probabilities.round(1)
    calibration = Calibration.of(probabilities[:n], truth[:n], conditional)
    expected = calibration.p_values(probabilities[n:]) > 1 - confidence + 1e-9
    assert np.array_equal(calibration.sets(probabilities[n:], confidence), expected)


def test_leaving_each_one_out_covers_exactly_the_rank():
    probabilities, truth = drawn(50, 1)
    covered = 0
    for out in range(50):
        calibration = Calibration.of(np.delete(probabilities, out, 0), np.delete(truth, out))
        covered += calibration.sets(probabilities[[out]], 0.9)[0, truth[out]]
    assert covered == 45


@pytest.mark.parametrize(
    ("n", "confidence"), [(39, 0.95), (60, 0.95), (100, 0.9), (199, 0.95), (574, 0.95), (57, 0.8)]
)
def test_sets_are_mapies_but_for_one_rank(n, confidence):
    from mapie.classification import SplitConformalClassifier
    from sklearn.linear_model import LogisticRegression

    inputs, truth = drawn(n + 3200, n)
    model = LogisticRegression().fit(inputs[:200], truth[:200])
    held, test = slice(200, 200 + n), inputs[200 + n :]
    mapie = SplitConformalClassifier(model, confidence_level=confidence, conformity_score="lac", prefit=True)
    theirs = mapie.conformalize(inputs[held], truth[held]).predict_set(test)[1][:, :, 0]
    calibration, probabilities = (
        Calibration.of(model.predict_proba(inputs[held]), truth[held]),
        model.predict_proba(test),
    )
    higher = calibration.scores[0][conformal.threshold_rank(n, confidence)]
    options = (calibration.sets(probabilities, confidence), conformal.prediction_sets(probabilities, higher))
    assert any(np.array_equal(theirs, sets) for sets in options)


def test_a_threshold_for_each_class_covers_the_hard_class():
    probabilities, truth = drawn(8000, 2)
    probabilities[:, 0] /= 10
    hard = probabilities[4000:][truth[4000:] == 0]
    one, each = (Calibration.of(probabilities[:4000], truth[:4000], by_class) for by_class in (False, True))
    assert one.sets(hard, 0.9)[:, 0].mean() < 0.75
    assert each.sets(hard, 0.9)[:, 0].mean() == pytest.approx(0.9, abs=0.03)


def test_the_measures_by_hand():
    sets = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 0], [1, 0, 1]], dtype=bool)
    p_values = np.array([[0.8, 0.02, 0.01], [0.3, 0.4, 0.04], [0.01, 0.02, 0.03], [0.5, 0.05, 0.2]])
    truth = np.array([0, 0, 2, 1])
    found = conformal.answer_measures(truth, np.array([0, 1, 2, 0]), 3) | conformal.set_measures(
        sets, p_values, truth
    )
    assert list(found) == list(conformal.MEASURES)
    expected = [0.5, 0.5, (1 / 2 + 2 / 3 + 1) / 3, 0.5, 0.5, 0.375, 1.25, 0.25, 0.5]
    expected += [0.65 / 4, 0.5, 1.2 / 4, 0.94 / 4, 0.75]
    assert list(found.values()) == pytest.approx(expected)


def test_an_untrained_class_calibrates_nothing_and_is_never_covered():
    probabilities, truth = np.full((3, 2), 0.5), np.array([0, 1, 2])
    calibration = Calibration.of(probabilities, truth)
    assert len(calibration.scores[0]) == 2
    found = conformal.set_measures(
        calibration.sets(probabilities, 0.9), calibration.p_values(probabilities), truth
    )
    assert found["coverage"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "call",
    [
        lambda: conformal.threshold([0.1], 95),
        lambda: conformal.prediction_sets([0.2, 0.8], 0.5),
        lambda: conformal.prediction_sets([[2.5, -1.0]], 0.5),
        lambda: conformal.prediction_sets([[np.nan, 1.0]], 0.5),
        lambda: Calibration.of([[0.5, 0.5]], ["a"]),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(AnalysisError):
        call()


def test_fewer_examples_are_the_mean_over_all_subsets():
    random = np.random.default_rng(0)
    scores, every = np.sort(random.random(9).round(1)), random.random((40, 3)).round(1)
    thresholds = [conformal.threshold(some, 0.7) for some in combinations(scores, 6)]
    coverage = np.array([(every[:, 0] <= value).mean() for value in thresholds])
    sizes = [(every <= value).sum(axis=1).mean() for value in thresholds]
    found = with_examples(6, scores, np.sort(every[:, 0]), np.sort(every, axis=None), 0.7)
    assert list(found.values()) == pytest.approx([coverage.mean(), np.mean(sizes), (coverage >= 0.4).mean()])


@pytest.mark.parametrize("confidence", [0.8, 0.9, 0.95])
def test_the_examples_needed_are_the_least_that_always_suffice(confidence):
    needed = conformal.examples_needed(confidence)
    assert conformal.assurance(needed - 1, confidence) < 0.95
    assert min(conformal.assurance(n, confidence) for n in range(needed, 400)) >= 0.95
    coverage = np.sort(np.random.default_rng(0).random((20000, needed)))[
        :, conformal.threshold_rank(needed, confidence) - 1
    ]
    assert (coverage >= 2 * confidence - 1).mean() == pytest.approx(
        conformal.assurance(needed, confidence), abs=0.006
    )


def test_patterns_by_hand_and_their_plots_keep_names_as_text():
    patterns = Patterns(("$a_$", "b", "c"))
    sets = np.array([[1, 1, 0], [1, 1, 0], [1, 1, 1], [0, 0, 0]], dtype=bool)
    patterns.add(sets, np.array([0, 0, 0, 1]), np.array([0, 1, 1, 1]))
    assert patterns.pairs().to_numpy().tolist() == [[0, 3, 1], [3, 0, 1], [1, 1, 0]]
    assert patterns.co_occurrence()["b"].tolist() == [0.75, 0, 0.25]
    assert patterns.confusion()["$a_$"].tolist() == pytest.approx([1 / 3, 2 / 3, 0])
    assert patterns.confusion(zero_diagonal=True).to_numpy().tolist() == [[0, 0, 0], [1, 0, 0], [0, 0, 0]]
    assert dict(patterns.multisets()[["set", "windows"]].to_numpy()) == {
        ("$a_$", "b"): 2,
        ("$a_$", "b", "c"): 1,
        (): 1,
    }
    for figure in (
        plots.matrix(patterns.confusion()),
        plots.graph(patterns.pairs()),
        plots.multisets(patterns.multisets()),
    ):
        figure.savefig(page := io.StringIO(), format="svg")
        assert "$a_$" in page.getvalue()


def test_coverage_tests_are_welchs_and_say_when_there_is_none():
    values = {"mixed": [0.95, 0.96, 0.94], "user_independent": [0.8, 0.86, 0.83]}
    rows = [(name, "m", n, value) for name, own in values.items() for n, value in enumerate(own)]
    frame = pd.DataFrame(rows, columns=["strategy", "model", "iteration", "coverage"])
    assert coverage_tests(frame)["p"].item() == pytest.approx(
        ttest_ind(*values.values(), equal_var=False).pvalue
    )
    for hopeless in (frame[frame["iteration"] == 0], frame.assign(coverage=1.0)):
        assert coverage_tests(hopeless)["reason"].item().startswith("not estimable")
