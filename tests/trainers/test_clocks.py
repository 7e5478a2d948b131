"""Trials that were joined into one recording, each with a clock that starts at 0."""

import numpy as np
import pandas as pd
import pytest
from recordings import walks
from tables import samples_of

from trueshift.trainers.configuration import SequenceRules
from trueshift.trainers.data.clocks import as_recorded, clock_steps
from trueshift.trainers.data.profile import Profile
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.sequences import cut_sequences
from trueshift.trainers.data.spec import DataSpec
from trueshift.trainers.data.warnings import device_rates


def joined(hertz):
    frame = walks(devices=1).drop(columns="recording")
    jitter = np.random.default_rng(0).uniform(0, 0.01, len(frame))
    return frame.assign(time=(frame["time"] * 10 + jitter) / hertz)


def test_the_rate_is_that_of_one_trial():
    assert Profile.of(samples_of(joined(50))).rates == pytest.approx([50] * 3, rel=0.01)
    table = read_table(DataSpec(channels=("x", "y", "z")), (), joined(50))
    assert device_rates(table) == {"d1": pytest.approx(50, rel=0.01)}


def test_slow_trials_are_not_shredded():
    assert np.diff(cut_sequences(samples_of(joined(2)), SequenceRules()).bounds).tolist() == [60] * 18


def test_init_sees_windows_in_them(tmp_path, cli):
    joined(10).to_csv(tmp_path / "trials.csv", index=False)
    assert cli("init", tmp_path / "trials.csv", "-o", tmp_path / "study.yaml")[0] == 0
    written = (tmp_path / "study.yaml").read_text(encoding="utf-8")
    assert "length: 20" in written and "\n  rate:" not in written


@pytest.mark.parametrize("order", [np.arange(99, -1, -1), np.random.default_rng(0).permutation(100)])
def test_rows_out_of_order_are_sorted(order):
    assert order[as_recorded(order.astype(float))].tolist() == list(range(100))


def test_a_missing_time_hides_no_reset():
    times = pd.Series([*range(50), None, *range(50)], dtype=float).to_numpy()
    assert clock_steps(times).tolist() == [1] * 98
