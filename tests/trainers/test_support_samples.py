"""Which recorded samples the leak checks take for a support's own."""

import numpy as np
import pandas as pd
import pytest
from tables import samples_of

from trueshift.trainers import Configuration, SequenceRules, WindowSpec
from trueshift.trainers.data.signals import examples_of, prepare
from trueshift.trainers.data.splits import recorded_within, timelines


def support_rows(time, window, count, rate=None):
    frame = pd.DataFrame({"time": time, "x": np.sin(np.arange(len(time))), "label": "a"})
    samples = samples_of(frame, channels="x")
    configuration = Configuration(SequenceRules(rate=rate), window=window)
    examples = examples_of(samples, prepare(samples, configuration), configuration.window)
    support = timelines(examples, [])[()].first("examples", count)
    return np.flatnonzero(recorded_within(examples, support)).tolist()


TWO_TRIALS = np.tile(np.arange(100) / 10, 2)


@pytest.mark.parametrize(("rate", "length", "rows"), [(None, 10, 19), (5, 5, 17)])
def test_a_later_trial_on_the_same_clock_is_no_part_of_the_support(rate, length, rows):
    assert support_rows(TWO_TRIALS, WindowSpec(length, length - 1), 2, rate) == list(range(rows))


def test_later_rows_with_the_same_time_are_no_part_of_the_support():
    assert support_rows(np.arange(40) // 10 * 1.0, WindowSpec(1, 1), 3) == [0, 1, 2]


def test_a_pooled_recording_is_in_the_support_whole():
    time = np.r_[TWO_TRIALS, 60, 60.1]  # the last two are too few for a window
    assert support_rows(time, WindowSpec(10, 10, pool="recording"), 1) == list(range(len(time)))
