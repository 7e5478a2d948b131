"""One example for each event, or for each recording."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from recordings import beats, takes, walks

from trueshift.trainers.configuration import Configuration, SequenceRules, WindowSpec
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.signals import Samples, examples_of, gather, prepare
from trueshift.trainers.data.spec import DataSpec
from trueshift.trainers.data.splits.design import design_stages
from trueshift.trainers.data.splits.partition import partition
from trueshift.trainers.data.table import Flaw
from trueshift.trainers.errors import InputError

AROUND = WindowSpec(8, before=3)
POOLED = WindowSpec(8, 4, pool="recording")


def samples_of(frame, **settings):
    return Samples.of(read_table(DataSpec(channels=("x", "y", "z"), **settings), frame=frame))


def cut(samples, window, **rules):
    return examples_of(
        samples, prepare(samples, Configuration(SequenceRules(**rules), window=window)), window
    )


def held(windows, length):
    return set((windows.starts[:, None] + np.arange(length)).ravel())


@pytest.mark.parametrize("order", ["as recorded", "newest first", "by time"])
def test_each_event_has_one_window_at_its_place(order):
    frame = beats()
    rows = {"as recorded": frame, "newest first": frame[::-1], "by time": frame.sort_values("time")}[order]
    examples = cut(samples_of(rows, events="marker"), AROUND)
    marked = np.flatnonzero(frame["marker"])
    expected = gather(frame[["x", "y", "z"]].to_numpy(np.float32), marked - 3, 8)
    np.testing.assert_array_equal(gather(examples.sequences.values, examples.every.starts, 8), expected)
    assert (examples.every.labels + 1).tolist() == frame["marker"][marked].tolist()


@pytest.mark.parametrize("rate", [5, 30])
def test_resampling_neither_drops_nor_repeats_an_event(rate):
    frame = beats()
    examples = cut(samples_of(frame, events="marker"), WindowSpec(2, before=1), rate=rate)
    times = examples.sequences.time[examples.every.starts + 1]
    np.testing.assert_allclose(times, frame.query("marker > 0")["time"], atol=0.5 / rate + 1e-9)


@pytest.mark.parametrize(("every", "rows", "lost"), [(10, 120, ("b",)), (10, 50, ()), (100, 200, ())])
def test_a_recording_without_events_is_lost_if_the_persons_others_have_many(every, rows, lost):
    def recording(subject, name, rows, every):
        marker = (np.arange(rows) % every == 5) * (1 + np.arange(rows) // every % 2)
        frame = pd.DataFrame({"time": np.arange(rows) / 10, "marker": marker, "x": 1, "y": 2, "z": 3})
        return frame.assign(subject=subject, recording=name)

    parts = [recording("s1", "a", 200, every), recording("s1", "b", rows, 1), recording("s2", "c", 200, 10)]
    frame = pd.concat(parts).sort_values("time", kind="stable")
    assert (
        read_table(DataSpec(channels=("x", "y", "z"), events="marker"), frame=frame).having(Flaw.UNLABELLED)
        == lost
    )


def test_events_without_a_window_are_counted_and_listed():
    marker = np.zeros(40, int)
    marker[[1, 10, 18, 30, 38]] = [1, 1, 2, 2, 2]
    frame = pd.DataFrame({"time": np.arange(40) / 10 + (np.arange(40) > 20), "marker": marker})
    examples = cut(samples_of(frame.assign(x=1, y=2, z=3), events="marker"), AROUND)
    assert examples.counts["events of class 1 without a window"] == 1
    assert examples.counts["events of class 2 without a window"] == 2
    assert examples.reach(examples.labelled, np.ones(1, bool)).missed.tolist() == [[1, 2]]
    listing = examples.listing(pd.DataFrame({"predicted": ["p", "q"]}))
    assert listing["event"].round(6).tolist() == [0.1, 1, 1.8, 4, 4.8]
    assert listing["predicted"].fillna("-").tolist() == [*"-p-q-"]


@pytest.mark.parametrize("subjects", [1, 3], ids=["blocks", "people"])
def test_no_structural_split_shares_a_sample_between_events(subjects):
    design = design_stages(samples_of(beats(subjects, events=200), events="marker"))
    examples = cut(design.samples, AROUND)
    assert np.diff(examples.every.starts).min() < 8
    random, structural = (partition(examples, fold, "stopping") for fold in design.stages)
    sides = [
        held(side, 8)
        for side in (structural.train, structural.stopping, structural.scored["heldout"].windows)
    ]
    assert all(sides)
    assert len(set.union(*sides)) == sum(map(len, sides))
    assert random.measured_overlap > 0.1


def test_the_fingerprint_knows_the_events():
    frame = beats()
    moved = frame.assign(
        marker=frame["marker"].where(frame.index > 0, frame["marker"][frame["marker"] > 0].iloc[0])
    )
    assert samples_of(frame, events="marker").fingerprint != samples_of(moved, events="marker").fingerprint


def test_a_recording_of_any_length_is_one_example():
    frame = takes()
    examples = cut(samples_of(frame), POOLED)
    every, sizes = examples.every, frame.groupby("recording").size()
    assert sizes.min() < 8
    assert len(examples.heads(every)) == len(sizes)
    assert held(every, 8) == set(range(len(examples.sequences.values)))
    short = frame[frame["recording"] == sizes.idxmin()][["x", "y", "z"]].to_numpy(np.float32)
    window = examples.within(every, examples.samples.having("recording", [sizes.idxmin()]))
    np.testing.assert_array_equal(
        gather(examples.sequences.values, window.starts, 8)[0], np.resize(short, (8, 3))
    )

    chances = np.random.default_rng(0).dirichlet([1, 1, 1], len(every))
    predicted, means = examples.combined(every, chances.argmax(axis=1), chances)
    np.testing.assert_allclose(means, pd.DataFrame(chances).groupby(examples.recording(every)).mean())
    assert predicted.tolist() == means.argmax(axis=1).tolist()


def test_the_random_split_keeps_a_pooled_recording_whole():
    design = design_stages(samples_of(takes()))
    examples = cut(design.samples, POOLED)
    sides = partition(examples, design.stages[0], "stopping")
    recordings = [
        set(examples.recording(side))
        for side in (sides.train, sides.stopping, sides.scored["heldout"].windows)
    ]
    assert len(set.union(*recordings)) == sum(map(len, recordings)) == 36


def test_what_cannot_be_pooled_is_refused():
    design = design_stages(samples_of(walks().assign(recording=lambda frame: frame["subject"])))
    with pytest.raises(InputError, match="hold several labels"):
        partition(cut(design.samples, POOLED), design.stages[-1], None)
    design = design_stages(samples_of(takes()))
    with pytest.raises(InputError, match="segment_f1"):
        partition(cut(design.samples, POOLED), replace(design.stages[-1], continuous=True), None)


@pytest.mark.parametrize("order", ["by time", "appended"])
@pytest.mark.parametrize("rate", [None, 5])
def test_an_event_on_a_row_of_its_own_takes_the_nearest_sample_but_not_in_a_gap(order, rate):
    signals = pd.DataFrame({"time": np.r_[0:40, 60:80] / 10, "x": 1, "y": 2, "z": 3})
    log = pd.DataFrame({"time": [1.04, 2.16, 5.0, 7.0], "marker": [1, 2, 1, 2]})
    frame = pd.concat([signals, log])
    frame = frame.sort_values("time") if order == "by time" else frame
    examples = cut(samples_of(frame, events="marker"), WindowSpec(2, before=0), rate=rate)
    np.testing.assert_allclose(examples.times(examples.every)[0], [1.0, 2.2, 7.0])
    assert examples.counts["events of class 1 without a window"] == 1


def test_nor_does_it_go_to_another_trial_whose_clock_began_again():
    trial = pd.DataFrame({"time": np.arange(40) / 10, "x": 1, "y": 2, "z": 3})
    marked = pd.concat([trial, pd.DataFrame({"time": [1.04, 2.16], "marker": [1, 2]})]).sort_values("time")
    examples = cut(samples_of(pd.concat([marked, trial]), events="marker"), WindowSpec(2, before=0))
    assert examples.every.starts.tolist() == [10, 22]
