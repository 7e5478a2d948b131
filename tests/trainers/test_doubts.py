"""Leaks that no check of the windows can see."""

import numpy as np
import pandas as pd
import pytest
from recordings import walks
from tables import samples_of

from trueshift.analysis.store import Finding
from trueshift.common.spellings import alike
from trueshift.trainers.data.checks.sides import fold_concerns
from trueshift.trainers.data.splits.campaigns import unseen_recordings
from trueshift.trainers.data.splits.design import design_stages


def blocking(made, of_rows=False, counted=False):
    found = fold_concerns(made.samples, made.stages[-1], of_rows, counted)
    return [one.text for one in found if Finding(one.code, one.text).blocks]


def doubts(frame, of_rows=False, **holdout):
    return " ".join(blocking(design_stages(samples_of(frame), holdout=holdout), of_rows))


def one_recording():
    return walks(subjects=1, devices=1, takes=1).assign(recording="r", time=np.arange(180) / 10)


def test_blocks_are_contiguous_in_time_whatever_the_order_of_the_rows():
    def times(frame):
        samples = samples_of(frame).in_blocks()
        return [sorted(samples.time[span]) for span in samples.spans()]

    assert times(one_recording().sample(frac=1, random_state=0)) == times(one_recording())


def test_blocks_follow_the_rows_across_a_reset_of_the_clock():
    frame = one_recording()
    reset = samples_of(frame.assign(time=frame["time"] % 3)).in_blocks()
    assert reset.rows.tolist() == samples_of(frame).in_blocks().rows.tolist()


def test_blocks_of_shuffled_rows_without_a_clock_are_a_random_split():
    frame = one_recording().drop(columns="time")
    assert not doubts(frame) and "random split" in doubts(frame.sample(frac=1, random_state=0))
    assert "random split" in doubts(frame.sample(frac=1, random_state=0).assign(time=5.0))
    counted = design_stages(samples_of(frame.sample(frac=1, random_state=0).assign(time=np.arange(180) / 10)))
    found = [blocking(counted, counted=one) for one in (False, True)]
    assert list(map(len, found)) == [0, 1]


@pytest.mark.parametrize(("other", "doubted"), [("S1", True), ("s_1", True), ("s01", True), ("s11", False)])
def test_one_subject_in_two_spellings_on_both_sides(other, doubted):
    frame = walks(devices=1).replace({"subject": {"s2": other}})
    assert ("look like one subject" in doubts(frame, subject=("s1",))) == doubted
    assert not doubts(frame, subject=("s3",))


def test_what_is_alike():
    assert alike(["s01", "s1", "s10", "1_11", "11_1", "7.0", "007"]) == [["s01", "s1"], ["7.0", "007"]]


def test_a_later_campaign_does_not_make_people_new_by_their_spelling():
    later = samples_of(walks().replace({"subject": {"s1": "S1"}}))
    unseen = unseen_recordings(later, {"subject": ("s1", "s2")})
    assert set(later.recordings.loc[unseen, "subject"]) == {"s3"}


def test_copied_rows_of_a_table_are_doubted_and_coarse_ones_are_not():
    frame = walks(devices=1).drop(columns="time")
    copies = frame.query("subject == 's2'").sample(40, random_state=0).assign(subject="s1")
    assert "10% of the held-out rows" in doubts(pd.concat([frame, copies]), of_rows=True)
    assert not doubts(frame, of_rows=True) and not doubts(frame.round(), of_rows=True)


@pytest.mark.parametrize("blank", [0.0, np.nan])
def test_blank_rows_are_no_copies(blank):
    frame = walks(devices=1).drop(columns="time")
    frame.loc[::20, ["x", "y", "z"]] = blank
    assert not doubts(frame, of_rows=True)


def test_the_name_of_a_lone_recording_is_no_part_of_the_data():
    first, second = (samples_of(one_recording().assign(recording=name)) for name in ("a.csv", "b.csv"))
    assert first.fingerprint == second.fingerprint
