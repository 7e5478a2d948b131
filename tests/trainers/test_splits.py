from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from recordings import walks
from tables import samples_of, sides_of, small, task_of

from trueshift.trainers.configuration import WindowSpec
from trueshift.trainers.data.checks.copies import Stretches, content_hashes, refuse_excerpts, refuse_trained
from trueshift.trainers.data.checks.sides import fold_concerns
from trueshift.trainers.data.signals.features import prepare
from trueshift.trainers.data.splits.campaigns import require_known_first, split_campaigns, unseen_recordings
from trueshift.trainers.data.splits.design import design_stages
from trueshift.trainers.data.splits.folds import group_fold
from trueshift.trainers.errors import InputError


def design(frame, axes=None, **options):
    return design_stages(samples_of(frame, axes or ()), axes, **options)


def held_out(made):
    return {stage.name: dict(stage.held_out) for stage in made.stages[1:]}


@given(st.integers(1, 7), st.integers(1, 3), st.integers(1, 12), st.integers(1, 9), st.integers(0, 999))
def test_no_structural_split_shares_a_sample_or_a_group(subjects, devices, length, step, seed):
    frame = walks(subjects, devices, takes=1 + seed % 2, length=80, seed=seed)
    names = frame["recording"].unique()
    frame = frame[frame["recording"].isin(names[np.random.default_rng(seed).random(len(names)) < 0.8])]
    configuration = replace(small(), window=WindowSpec(length, step))
    try:
        made = design(frame)
        sequences = prepare(made.samples, configuration)
        stages = [
            (stage, sides_of(made.samples, sequences, stage, configuration)) for stage in made.stages[1:]
        ]
    except InputError:
        assume(False)
    for stage, sides in stages:
        parts = {"train": sides.train, "stopping": sides.stopping} | {
            k: v.windows for k, v in sides.scored.items()
        }
        rows = {
            name: {start + i for start in part.starts for i in range(length)} for name, part in parts.items()
        }
        assert all(not rows[a] & rows[b] for a, b in combinations(rows, 2))
        owner = made.samples.recordings.iloc[np.repeat(sequences.recording, np.diff(sequences.bounds))]
        learnt, judged = (
            owner.iloc[sorted(rows["train"] | rows["stopping"])],
            owner.iloc[sorted(rows["heldout"])],
        )
        for axis, groups in stage.held_out.items():
            assert set(judged[axis]) <= set(groups) and not set(learnt[axis]) & set(groups)
        for axis, groups in stage.selection.items():
            assert not (set(judged[axis]) | set(learnt[axis])) & set(groups)
        assert sides.measured_overlap == 0


def test_the_stages_are_cumulative_and_select_on_groups_of_their_own():
    made = design(walks(subjects=10, takes=1, length=10))
    assert held_out(made) == {
        "cross_device": {"device": ("d1",)},
        "cross_subject": {"device": ("d1",), "subject": ("s1", "s2")},
    }
    selecting = made.samples.recordings[made.stage("cross_subject").selecting]
    assert (set(selecting["subject"]), set(selecting["device"])) == ({"s3", "s4"}, {"d1"})
    assert made.stage("cross_device").selecting is None
    assert not design(walks(subjects=4, length=10)).stages[-1].selection


def test_other_selection_groups_make_another_split():
    samples = samples_of(walks(length=10))
    stages = [group_fold(samples, {"subject": ("s1",)}, {"subject": (name,)}, 0) for name in ("s2", "s3")]
    assert stages[0].split != stages[1].split


def test_any_columns_can_be_the_axes():
    made = design(walks(length=10).rename(columns={"device": "side"}), ["subject", "side"])
    assert held_out(made)["cross_side"] == {"subject": ("s1",), "side": ("d1",)}


def test_the_pick_keeps_the_most_classes_on_both_sides():
    assert held_out(design(walks(devices=1).query("not (subject == 's1' and label == 'a')"))) == {
        "cross_subject": {"subject": ("s2",)}
    }


def test_a_subject_who_never_carried_the_device_is_held_out_alone():
    frame = walks().query("not (subject == 's3' and device == 'd1')")
    made = design(frame, holdout={"device": ("d1",), "subject": ("s3",)})
    assert held_out(made)["cross_subject"] == {"subject": ("s3",)}
    assert "not device" in next(fold_concerns(made.samples, made.stages[-1], False)).text


def test_without_axes_recordings_are_held_out_and_then_blocks():
    made = design(walks(1, 1, takes=10))
    assert made.not_run == {"cross_device": "only one device", "cross_subject": "only one subject"}
    assert made.samples.class_counts[made.stage("cross_recording").scored].sum(axis=0).tolist() == [120] * 3
    assert {name[-1] for name in made.stage("cross_recording").held_out["recording"]} == {"0", "5"}
    assert list(held_out(design(walks(1, 1, takes=1)))) == ["cross_block"]


def test_couplings_are_declared():
    def notes(frame):
        made = design(frame)
        return " ".join(one.text for one in fold_concerns(made.samples, made.stage("cross_device"), False))

    assert notes(walks()) == ""
    assert "Each device belongs to one subject" in notes(
        walks().assign(device=lambda f: f["device"] + f["subject"])
    )
    assert "same time" in notes(walks().assign(time=lambda f: f["time"] + 1.7e9 + 60 * (f.index // 60 % 6)))
    namesakes = walks().assign(recording=lambda f: f["label"] + f["recording"].str[-1])
    assert "name and length" in notes(namesakes)
    assert (
        notes(namesakes.query("device == 'd1' or time < 4")) == notes(walks().drop(columns="recording")) == ""
    )


def test_the_random_split_measures_its_overlap():
    overlaps = []
    for step in (1, 8):
        task, sides = task_of(walks(), replace(small(), window=WindowSpec(8, step)), stage=0)
        windows = len(task.train) + len(task.stopping) + len(task.scored["heldout"])
        assert len(task.scored["heldout"]) == pytest.approx(windows / 5, abs=1)
        overlaps.append(sides.measured_overlap)
    assert overlaps[0] > 0.97 and overlaps[1] == 0


def test_the_stopping_set_is_whole_recordings_where_that_keeps_every_class():
    task, _ = task_of(walks(), small())
    assert set(task.stopping.labels) == set(task.train.labels) == {0, 1, 2}
    assert not set(task.stopping.starts // 60) & set(task.train.starts // 60)
    task, _ = task_of(walks(subjects=2, devices=1, takes=1), small())
    assert set(task.stopping.starts // 60) == set(task.train.starts // 60)


def test_a_window_too_long_for_a_class_does_not_shrink_the_inventory():
    frame = walks().query("label != 'c' or time < 1")
    task, sides = task_of(frame, small(length=20))
    assert (task.classes, sides.scored["heldout"].present) == (3, ("a", "b", "c"))
    assert sides.scored["heldout"].reach.coverage == pytest.approx(120 / 130)


def test_the_last_guard_sees_a_leak():
    made, configuration = design(walks()), small()
    leaking = replace(made.stages[-1], training=np.ones(len(made.samples.recordings), dtype=bool))
    with pytest.raises(InputError, match="two sides"):
        sides_of(made.samples, prepare(made.samples, configuration), leaking, configuration)


def test_copies_are_found_by_content():
    frame = walks(length=300)
    copy = frame.query("recording == 's2_d2_a_0'").assign(subject="s1", device="d1", recording="copy")
    twin = frame.query("recording == 's1_d1_a_0'").assign(recording="twin")
    advice = (
        r"(?s)identical.*different subjects[^-]*- copy[^-]*s2_d2_a_0.*copies=drop[^-]*- s1_d1_a_0[^-]*twin"
    )
    with pytest.raises(InputError, match=advice):
        content_hashes(samples_of(pd.concat([frame, copy, twin])))
    made = design(pd.concat([frame, copy[37:-11]]))
    with pytest.raises(InputError, match=r"s2_d2_a_0.*also stands in copy"):
        refuse_excerpts(made.samples, list(made.stages[1:]))


@pytest.mark.parametrize("length", [300, 6000], ids=["all stretches stored", "a sample stored"])
def test_an_excerpt_is_no_later_campaign(length):
    frame = walks(length=length)
    stored = Stretches.from_text(Stretches.of(samples_of(frame)).to_text())
    fresh = walks(length=length, seed=1)
    refuse_trained(samples_of(fresh), {}, stored)
    excerpt = frame.query("recording == 's2_d2_a_0'").assign(recording="copy")[1:]
    with pytest.raises(InputError, match=r"copy.*also stands"):
        refuse_trained(samples_of(pd.concat([fresh, excerpt])), {}, stored)


def test_resting_signals_are_no_copies():
    made = design(walks(length=300).assign(x=0.0, y=0.0, z=1.0))
    refuse_excerpts(made.samples, list(made.stages[1:]))
    assert content_hashes(made.samples) == {}


def test_a_later_campaign_trains_nothing_and_is_scored_on_unseen_groups():
    first = walks(campaign="2")
    training, later = split_campaigns(samples_of(pd.concat([walks(4, seed=1, campaign="10"), first])), None)
    assert list(later) == ["10"] and training.fingerprint == samples_of(first).fingerprint
    unseen = later["10"].recordings[
        unseen_recordings(later["10"], {"device": ("d2",), "subject": ("s2", "s3")})
    ]
    assert (set(unseen["subject"]), set(unseen["device"])) == ({"s1", "s4"}, {"d1"})


def test_each_class_is_held_out_and_selected_on_even_if_that_takes_more_than_a_fifth():
    samples = samples_of(walks(subjects=1, devices=1, classes=5, takes=4))
    (stage,) = design_stages(samples).stages[1:]
    assert stage.present == samples.inventory(stage.selecting) == stage.trained == samples.classes
    assert stage.scored.sum() == stage.selecting.sum() == 5

    def has_a_fifth(design):
        return design.stages[1].scored.sum() == 4

    assert has_a_fifth(design_stages(samples, is_declared=has_a_fifth))


@pytest.mark.parametrize("seed", range(20))
def test_selection_people_cover_every_class_that_three_people_have(seed):
    frame = walks(subjects=10, devices=1, classes=5, takes=1, length=4)
    random = np.random.default_rng(seed)
    having = {label: random.choice(frame["subject"].unique(), 4, replace=False) for label in "cde"}
    kept = [
        label not in having or name in having[label] for name, label in frame[["subject", "label"]].values
    ]
    samples = samples_of(frame[kept])
    stage = design_stages(samples).stage("cross_subject")
    assert stage.present == samples.inventory(stage.selecting) == samples.classes


def campaigns_of(names, days=None):
    frames = [walks(2, seed=number, campaign=name) for number, name in enumerate(names)]
    if days:
        frames = [
            own.assign(time=own["time"] + 1.7e9 + day * 86_400) for own, day in zip(frames, days, strict=True)
        ]
    return samples_of(pd.concat(frames))


@pytest.mark.parametrize(
    ("names", "days"),
    [
        (["2025_lab", "2026_field"], None),
        (["visit2", "Visit10"], None),
        (["6 weeks", "12 weeks"], None),
        (["site_a", "site_b"], None),
        (["April", "September"], None),
        (["20231215", "20240110"], None),
        (["15.12.23", "20.01.24"], None),
        (["days01-10", "days11-20"], None),
        (["baseline", "followup"], None),
        (["Dec 2025", "April 2026"], None),
        (["2025", "2026"], [0.1, 0]),
        (["home", "lab"], [0, 30]),
    ],
)
def test_the_first_campaign_trains_where_its_name_or_the_clock_tells(names, days):
    training, later = split_campaigns(campaigns_of(names, days), None)
    require_known_first(training, later)
    assert list(later) == names[1:]


@pytest.mark.parametrize(
    ("names", "days"),
    [
        (["before", "after"], None),
        (["baseline", "12months"], None),
        (["6weeks", "3months"], None),
        (["spring", "autumn"], None),
        (["train", "test"], None),
        (["previous", "present"], None),
        (["wk51", "wk01"], None),
        (["wk50_2023", "wk02_2024"], None),
        (["11-23", "02-24"], None),
        (["151223", "100124"], None),
        (["23-12-15", "24-01-10"], None),
        (["Nov", "December", "Jan"], None),
        (["lab", "home"], [0, 30]),
        (["v2", "v1"], [0, 30]),
    ],
)
def test_else_their_order_is_asked_for(names, days):
    with pytest.raises(InputError, match="campaign_order"):
        require_known_first(*split_campaigns(campaigns_of(names, days), None))
