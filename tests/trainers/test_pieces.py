"""Work that goes piece by piece, or by intervals, gives what NumPy gives on whole arrays and masks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trueshift.trainers.data import pieces
from trueshift.trainers.data.pieces import Listed, Ranges, Tally, rows_by_group, run_starts
from trueshift.trainers.data.signals import Cover
from trueshift.trainers.task import fit_normalisation

CODES = st.lists(st.integers(-1, 2), min_size=1, max_size=30).map(np.array)
STARTS = st.lists(st.integers(0, 40), max_size=8).map(lambda starts: np.array(starts, dtype=int))


@pytest.fixture(scope="module", autouse=True)
def small_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "PIECE", 4)
        yield


def mask_of(starts, length):
    mask = np.zeros(60, bool)
    for start in starts:
        mask[start : start + length] = True
    return mask


@given(STARTS, st.integers(1, 9), STARTS, st.integers(1, 9))
def test_a_cover_holds_the_samples_of_its_windows(starts, length, others, other_length):
    cover = Cover.of(starts, length)
    mask = mask_of(starts, length)
    assert cover.mask(60).tolist() == mask.tolist()
    assert cover[:].tolist() == np.flatnonzero(mask).tolist()
    assert cover.count(others, other_length).tolist() == [mask[n : n + other_length].sum() for n in others]
    both = cover | Cover.of(others, other_length)
    assert len(both) == (mask | mask_of(others, other_length)).sum()


@given(CODES, st.integers(0, 30), st.integers(0, 30), st.integers(1, 5))
def test_a_slice_of_ranges_is_that_of_their_rows(codes, start, stop, step):
    assert (
        Ranges.where(codes > 0)[start:stop:step].tolist()
        == np.flatnonzero(codes > 0)[start:stop:step].tolist()
    )


@given(CODES)
def test_rows_are_grouped_in_the_order_of_their_codes(codes):
    second = np.arange(len(codes)) // 7 % 2
    key = codes * 2 + second
    assert run_starts(codes, second).tolist() == np.flatnonzero(np.diff(key, prepend=-9)).tolist()
    grouped = [rows.tolist() for rows in Listed(rows_by_group(codes, second))]
    assert grouped == [np.flatnonzero(key == value).tolist() for value in np.unique(key)]


@given(st.lists(CODES, min_size=1, max_size=5))
def test_a_tally_knows_each_place_of_the_sorted_numbers(arrays):
    tally = Tally(arrays)
    assert tally.at(range(len(tally))).tolist() == np.sort(np.concatenate(arrays)).tolist()


def test_a_normalisation_is_fitted_on_the_covered_samples_alone(monkeypatch):
    monkeypatch.setattr("trueshift.trainers.task._CELLS", 8)
    values = np.random.default_rng(0).normal(3, 2, (60, 2)).astype(np.float32)
    starts = np.array([2, 5, 30])
    centre, scale = fit_normalisation(values, "standard", Cover.of(starts, 7))
    np.testing.assert_allclose(centre, values[mask_of(starts, 7)].mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(scale, values[mask_of(starts, 7)].std(axis=0), rtol=1e-6)
