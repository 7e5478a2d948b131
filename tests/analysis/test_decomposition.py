import numpy as np
import pandas as pd
import pytest

from trueshift.analysis import AnalysisError, ageing_trend, decompose

BEFORE = np.array([[90, 5, 3, 2], [4, 88, 6, 2], [1, 7, 85, 7], [3, 3, 4, 90]])
CHAIN = {0: [1], 1: [0, 2], 2: [1, 3], 3: [2]}
PERFECT = 100 * np.eye(4, dtype=int)


def terms(found):
    return [found.inventory, found.composition, found.boundary, found.residual]


def precisions(counts, tolerated):
    """Of each class, counted answer by answer."""
    right = [sum(counts[true, said] for true in [said, *tolerated.get(said, ())]) for said in range(4)]
    return np.array(right) / counts.sum(axis=0)


@pytest.mark.parametrize("seed", range(20))
def test_each_term_is_what_its_definition_gives(seed):
    random, tolerated = np.random.default_rng(seed), CHAIN if seed % 2 else {}
    before, after = random.integers(1, 50, size=(2, 4, 4))
    after[random.permutation(4)[: seed % 3]] = 0
    there = after.any(axis=1)
    matched = before / before.sum(axis=1, keepdims=True) * after.sum(axis=1, keepdims=True)
    early, late = precisions(before, {}).mean(), precisions(after, {}).mean()
    unchanged, unchanged_near, strict, near = (
        precisions(counts, rule)[there].mean() for counts in (matched, after) for rule in ({}, tolerated)
    )
    found = decompose(before, after, tolerated=tolerated or None)
    boundary = (near - strict) - (unchanged_near - unchanged)
    expected = [strict - late, early - unchanged, boundary, unchanged_near - near]
    assert terms(found) == pytest.approx(expected, abs=1e-12)
    assert (found.loss, found.real_change_bound) == pytest.approx((early - late, unchanged - strict))


def test_no_change_gives_four_zeros():
    assert terms(decompose(BEFORE, 3 * BEFORE, tolerated=CHAIN)) == pytest.approx([0] * 4, abs=1e-12)


def test_absent_classes_and_other_counts_move_only_inventory_and_composition():
    found = decompose(BEFORE, BEFORE * np.array([[1], [5], [0], [0]]), tolerated=CHAIN)
    present = (90 / 110 + 440 / 445) / 2
    assert terms(found) == pytest.approx([present / 2, found.before - present, 0, 0], abs=1e-12)


def test_errors_on_neighbours_go_to_boundary_and_others_to_residual():
    near, far = (PERFECT * 0.8 + 20 * np.eye(4)[order] for order in ([1, 0, 3, 2], [2, 3, 0, 1]))
    assert terms(decompose(PERFECT, near, tolerated=CHAIN)) == pytest.approx([0, 0, 0.2, 0], abs=1e-12)
    assert terms(decompose(PERFECT, far, tolerated=CHAIN)) == pytest.approx([0, 0, 0, 0.2], abs=1e-12)


def test_frames_are_aligned_by_their_labels():
    before, after = (pd.DataFrame(m, list("abcd"), list("abcd")) for m in (BEFORE, BEFORE.T + 9))
    shuffled = after.loc[list("dbca"), list("cadb")]
    assert terms(decompose(before, shuffled)) == pytest.approx(terms(decompose(BEFORE, BEFORE.T + 9)))
    with pytest.raises(AnalysisError, match="not one model's"):
        decompose(before, after.drop(columns="a"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (BEFORE * [[1], [1], [1], [0]], BEFORE),
        (BEFORE, np.vstack([BEFORE, [1, 0, 0, 0]])),
        (BEFORE, 0 * BEFORE),
    ],
    ids=["absent before", "never trained", "no answers"],
)
def test_not_estimable(before, after):
    found = decompose(before, after)
    assert found.reason.startswith("not estimable") and np.isnan(terms(found)).all()


def test_the_trend_follows_the_given_order_and_shrugs_off_one_bad_campaign():
    medians = [0.9, 0.88, 0.2, 0.84, 0.82, 0.8]
    steps = pd.DataFrame({"trained_under": "cross_device", "campaign": list("918273"), "median": medians})
    assert ageing_trend(steps)["slope"].iloc[0] == pytest.approx(-0.02)
    assert np.isnan(ageing_trend(steps.head(2))["slope"].iloc[0])


def test_a_score_that_rises_as_classes_go_missing_is_no_trend():
    steps = pd.DataFrame(
        {"trained_under": "random", "campaign": list("1234"), "median": [0.3, 0.2, 0.1, 0.9]}
    )
    (alike,) = ageing_trend(steps.assign(classes=[8, 8, 8, 2])).to_dict("records")
    assert (alike["n"], alike["last"], alike["slope"]) == (3, 0.1, pytest.approx(-0.1))
    assert "8-class campaign" in ageing_trend(steps.assign(classes=[8, 5, 4, 2]))["reason"].iloc[0]
