import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import walks
from tables import samples_of

from trueshift.trainers.configuration import SequenceRules, WindowSpec
from trueshift.trainers.data.names import in_time_order
from trueshift.trainers.data.signals.sequences import cut_sequences, resample
from trueshift.trainers.data.signals.windows import cut_windows
from trueshift.trainers.errors import InputError


def cut(time, x=None, timed=True, **rules):
    frame = pd.DataFrame({"time": time, "x": np.arange(len(time)) if x is None else x, "label": "a"})
    return cut_sequences(samples_of(frame, channels="x"), SequenceRules(**rules), timed)


def sizes(sequences):
    return np.diff(sequences.bounds).tolist()


def test_gaps_end_sequences_but_bursts_do_not():
    time = np.r_[np.arange(10), np.arange(10) + 20, np.arange(10) + 60] / 50  # pauses of 0.22 and 0.62 s
    assert sizes(cut(time)) == [20, 10]
    assert sizes(cut(time, max_gap=0.05)) == [10, 10, 10]
    assert sizes(cut([0, 1, 2, 3, 5, 6, 9, 10])) == [6, 2]  # a slow sensor: 2.5 spacings


def test_what_is_dropped_or_mended_is_counted():
    time = np.r_[0, 0.2, 0.1, 0.3, 0.3, np.arange(4, 50) / 10, 0, 0.1, 30]
    sequences = cut(time, np.where(np.arange(54) == 20, np.nan, np.arange(54)), min_length=2)
    assert sizes(sequences) == [50, 2] and sequences.values[:5, 0].tolist() == [0, 2, 1, 3, 4]
    assert sequences.counts == {
        "rows dropped for a missing value": 1,
        "backward timestamps, sorted": 1,
        "repeated timestamps, kept": 1,
        "clock resets, each starting a sequence": 1,
        "sequences dropped as too short": 1,
        "samples in them": 1,
    }


def test_shuffled_rows_are_sorted():
    order = np.random.default_rng(0).permutation(100)
    assert cut(order / 10, order).values[:, 0].tolist() == list(range(100))


def test_time_plays_no_part_in_a_feature_table():
    assert sizes(cut([0, 1, 2, 500, 3], timed=False)) == [5]


def test_without_a_clock_a_missing_row_ends_the_sequence():
    samples = samples_of(pd.DataFrame({"x": [1, 2, 3, None, 5, 6], "label": "a"}), channels="x")
    assert sizes(cut_sequences(samples, SequenceRules())) == [3, 2]
    with pytest.raises(InputError, match="no time column"):
        cut_sequences(samples, SequenceRules(rate=5))


def test_resampling_keeps_slow_waves_and_does_not_alias_fast_ones():
    time = np.arange(2000) / 100
    grid, values, _ = resample(time, np.sin(2 * np.pi * np.outer(time, [1, 9])), rate=10)
    assert np.allclose(np.diff(grid), 0.1) and len(grid) == 200
    assert np.abs(values[:, 0] - np.sin(2 * np.pi * grid))[10:-10].max() < 0.01
    assert np.abs(values[10:-10, 1]).max() < 0.01  # unfiltered, 9 Hz would come back as 1 Hz


def test_angles_are_resampled_across_their_wrap():
    time = np.arange(400) / 100
    grid, values, _ = resample(time, ((time[:, None] * 90 + 185) % 360) - 180, 10, [(0, 360.0)])
    assert np.abs(values[:, 0] - (((grid * 90 + 185) % 360) - 180)).max() < 0.5


@given(
    st.lists(st.lists(st.integers(-1, 2), min_size=1, max_size=20), min_size=1, max_size=4),
    st.integers(1, 6),
    st.integers(1, 7),
    st.sampled_from(["pure", "last", "majority"]),
)
def test_windows_are_those_of_a_naive_loop(sequences, length, step, rule):
    bounds, expected = np.cumsum([0, *map(len, sequences)]), []
    for offset, labels in zip(bounds, sequences, strict=False):
        for start in range(0, len(labels) - length + 1, step):
            seen = labels[start : start + length]
            by_rule = {"pure": seen[0] if len(set(seen)) == 1 else -1, "last": seen[-1]}
            expected.append((offset + start, by_rule.get(rule, max(sorted(set(seen)), key=seen.count))))
    windows = cut_windows(bounds, np.concatenate(sequences), WindowSpec(length, step, rule))
    assert list(zip(windows.starts, windows.labels, strict=True)) == expected


def test_overlap():
    assert (round(WindowSpec(700, 1).overlap, 4), WindowSpec(50, 100).overlap) == (0.9986, 0)


def test_the_fingerprint_follows_content_alone():
    frame = walks()
    same = frame.sort_values("recording", ascending=False, kind="stable").assign(
        time=lambda f: f["time"] + 1.7e9
    )
    assert samples_of(same).fingerprint == samples_of(frame).fingerprint
    for column, value in {"x": 9.0, "label": "b", "subject": "s2", "time": 0.51}.items():
        changed = frame.copy()
        changed.loc[5, column] = value
        assert samples_of(changed).fingerprint != samples_of(frame).fingerprint


@pytest.mark.parametrize(
    "ordered",
    [
        ["1", "2", "10"],
        ["2014.9", "2014.10"],
        ["days01-10", "days11-20"],
        ["2025-12-01", "2026-01-12"],
        ["12/2025", "03/2026"],
        ["25.12.2025", "02.01.2026"],
        ["Dec 2025", "April 2026"],
        ["January", "February", "April"],
        ["Q4 2025", "Q1 2026"],
    ],
)
def test_campaigns_sort_as_people_mean_them(ordered):
    assert in_time_order(reversed(ordered)) == ordered


def test_ambiguous_campaign_dates_ask_for_an_order():
    with pytest.raises(InputError, match=r"protocol\.campaign_order"):
        in_time_order(["01/02/2026", "02/01/2026"])
    assert in_time_order(["after", "before"], declared=["before", "after"]) == ["before", "after"]
