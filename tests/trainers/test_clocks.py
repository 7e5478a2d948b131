"""Trials that were joined into one recording, each with a clock that starts at 0."""

import numpy as np
import pandas as pd
import pytest
from recordings import tiny, walks
from tables import samples_of

from trueshift.trainers.configuration import SequenceRules
from trueshift.trainers.data.checks.channels import device_rates
from trueshift.trainers.data.clocks import as_recorded, clock_steps, require_one_clock
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.signals.profile import Profile
from trueshift.trainers.data.signals.sequences import cut_sequences
from trueshift.trainers.data.spec import DataSpec
from trueshift.trainers.errors import InputError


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


@pytest.mark.parametrize(
    "change", [lambda rows: rows[::-1], lambda rows: rows.query("time < 1.55")], ids=["newest first", "short"]
)
def test_other_joined_trials_keep_their_rate_and_their_sequences(change):
    samples = samples_of(change(joined(10)))
    assert Profile.of(samples).rates == pytest.approx([10] * 3, rel=0.01)
    assert len(cut_sequences(samples, SequenceRules())) == 18


def test_whole_seconds_newest_first_are_one_stretch():
    assert as_recorded(np.arange(2999, -1, -1) // 50 * 1.0).tolist() == list(range(2999, -1, -1))


def test_a_corrected_clock_still_names_its_samples_and_a_restarted_one_does_not():
    require_one_clock(np.r_[np.arange(100), np.arange(95, 200)] / 10, "corrected", "a test")
    require_one_clock(np.r_[np.arange(100, 200), np.arange(100)] / 10, "swapped", "a test")
    with pytest.raises(InputError, match="starts again"):
        require_one_clock(np.r_[np.arange(100), np.arange(100)] / 10, "joined", "a test")


def test_labels_are_not_given_by_a_time_that_several_trials_have(tmp_path):
    frame = walks(subjects=1).drop(columns="recording")
    unlabelled = frame.assign(label=frame["label"].where(frame["device"] == "d1"))
    with pytest.raises(InputError, match=r"starts again.*data\.primary_device"):
        read_table(DataSpec(channels=("x",), primary_device="d1"), (), unlabelled)
    (tmp_path / "labels.csv").write_text("start,end,label\n0,6,a\n6,12,b\n")
    one = frame.query("device == 'd1'").drop(columns="label")
    with pytest.raises(InputError, match=r"starts again.*data\.intervals"):
        read_table(DataSpec(channels=("x",), intervals=tmp_path / "labels.csv"), (), one)


def test_activity_records_are_not_matched_across_trials(tmp_path, cli):
    settings = tiny(tmp_path, joined(10), "protocol.measure=segment_f1", "protocol.floor=0.5")
    code, _, message = cli("plan", *settings)
    assert code == 2 and "starts again" in message
