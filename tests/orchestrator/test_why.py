"""A stage that falls short says where its errors gather, and how its signals differ."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import FAULTS, expected, lopsided, named, planted, with_fault
from recordings import shared, tiny, walks
from sklearn.metrics import precision_recall_fscore_support

from trueshift.analysis import AnalysisError, Study
from trueshift.analysis.report import render
from trueshift.analysis.stats import Cause, GroupShift, describe_shifts
from trueshift.orchestrator import run_study
from trueshift.orchestrator.study import rescore
from trueshift.orchestrator.work import sample_signals
from trueshift.trainers import Configuration, SequenceRules, WindowSpec
from trueshift.trainers.data.reading import read_table
from trueshift.trainers.data.signals import Samples
from trueshift.trainers.data.spec import DataSpec

BAYES = ("model=naive_bayes", "protocol.stop_early=false")
ON_DEVICE = (*BAYES, "protocol.axes=[device]", "protocol.holdout.device=[d2]")
PHONES = ("acc_x", "acc_y", "acc_z", "gyr_x", "gyr_y", "gyr_z")


def study_of(folder, frame, *more):
    return run_study(overrides=tiny(folder, frame, *more))


@pytest.fixture(scope="module")
def swapped(tmp_path_factory):
    frame = lopsided()
    frame["<side>"] = np.where(frame["time"] < 3, "left", "right")
    frame["pressure"] = np.arange(len(frame)) / 7
    frame = with_fault(frame, frame["device"] == "d2", "swap")
    return study_of(tmp_path_factory.mktemp("swapped"), frame, *ON_DEVICE), frame


def test_predictions_give_each_window_with_its_place_and_probabilities(swapped):
    study, _ = swapped
    run_id = study.verdict().stages[0].run_ids[0]
    found = study.predictions(run_id)
    assert list(found) == [
        *("device", "subject", "recording", "side", "start", "end", "label", "predicted"),
        *("p(a)", "p(b)", "p(c)"),
    ]
    assert len(found) == 18 * 14 and set(found["device"]) == {"d2"} and found.attrs["notes"] == []
    np.testing.assert_allclose(found["start"], np.tile(np.arange(14) * 0.4, 18))
    np.testing.assert_allclose(found["end"] - found["start"], 0.7)
    assert (found["side"] == np.where(found["start"] + 0.4 < 3, "left", "right")).all()
    assert (found["recording"].str.split("_").str[2] == found["label"]).all()
    assert (found.filter(like="p(").idxmax(axis=1).str[2] == found["predicted"]).all()
    counted = pd.crosstab(found["label"], found["predicted"]).reindex(columns=list("abc"), fill_value=0)
    assert (counted.to_numpy() == study.confusion(run_id).to_numpy()).all()


def test_errors_are_counted_by_any_group_or_column(swapped):
    study, _ = swapped
    stage = study.verdict().stages[0]
    assert study.errors()["precision_present"].tolist() == pytest.approx([stage.median])
    answers = study.predictions(stage.run_ids[0])
    right = (answers["label"] == answers["predicted"]).groupby([answers["side"], answers["label"]]).mean()
    table = study.errors(by=["<side>", "label"])
    assert table.set_index(["<side>", "label"])["accuracy"].to_dict() == pytest.approx(right.to_dict())
    assert table["accuracy"].is_monotonic_increasing and table["windows"].sum() == len(answers)
    with pytest.raises(AnalysisError, match=r'no column "pressure".*side'):
        study.errors(by="pressure")


def test_a_class_is_given_its_own_precision_and_recall(swapped):
    study, _ = swapped
    answers = study.predictions(study.verdict().stages[0].run_ids[0])
    table = study.errors(by=["label"]).set_index("label").sort_index()
    precision, recall, f1, _ = precision_recall_fscore_support(
        answers["label"], answers["predicted"], zero_division=0
    )
    assert ((precision > 0) & (precision < 1)).any()
    assert table["precision_present"].tolist() == pytest.approx(precision)
    assert table["recall_macro"].tolist() == pytest.approx(recall)
    assert table["f1_macro"].tolist() == pytest.approx(f1)


def test_the_terminal_and_the_report_name_the_cause(swapped, cli):
    study, _ = swapped
    (found,) = study.why()
    assert named(found.shifts) == expected("swap")
    assert len(found.worst) and (found.worst["label"] != found.worst["predicted"]).all()
    out = " ".join(cli("verdict", study.folder)[1].split())
    assert "Why cross_device falls short" in out and "x and y are swapped" in out
    section = render(study).split('id="why"')[1].split('class="section"')[0]
    assert "x and y are swapped" in section and section.count("<img") == 1
    assert "The worst windows" not in section and "The worst windows" in render(study, windows=True)


def test_a_later_campaign_is_explained_without_the_training_data(tmp_path):
    study = study_of(tmp_path, walks(), *ON_DEVICE)
    assert study.why() == []
    (tmp_path / "walks.parquet").unlink()
    later = walks(seed=1)
    with_fault(later, later.index, "units").to_parquet(tmp_path / "2027.parquet")
    (found,) = rescore(study.folder, tmp_path / "2027.parquet", overrides=["cluster=debug"]).why()
    assert "2027" in found.title and named(found.shifts) == expected("units")
    assert study.errors().set_index("scored_on")["accuracy"].idxmin() == "2027"


def test_a_column_that_is_added_later_is_taken_in_without_training(tmp_path):
    frame = walks()
    runs = set(study_of(tmp_path, frame, *ON_DEVICE).runs["run_id"])
    study = study_of(tmp_path, frame.assign(**{"Trial No.": frame["recording"].str[-1]}), *ON_DEVICE)
    assert set(study.runs["run_id"]) == runs
    assert sorted(study.errors(by="Trial No.")["Trial No."]) == ["0", "1"]


def test_a_person_who_falls_short_is_explained(tmp_path):
    frame = walks(subjects=4, devices=1)
    frame = with_fault(frame, frame["subject"] == "s2", "offset")
    study = study_of(tmp_path, frame, *BAYES, "protocol.population=subject")
    (found,) = study.why()
    assert found.title == "subject s2" and named(found.shifts) == expected("offset")
    table = study.errors(by="subject")
    assert table["subject"].tolist()[0] == "s2" and table["accuracy"].tolist()[1:] == [1, 1, 1]


def test_wrong_labels_are_placed_and_not_blamed_on_a_sensor(tmp_path):
    frame = walks(subjects=5, length=100)
    wrong = (frame["device"] == "d2") & (frame["subject"] == "s3") & (frame["label"] == "a")
    frame.loc[wrong, ["x", "y", "z"]] += [2, -2, 2]  # they did b
    (found,) = study_of(tmp_path, frame, *ON_DEVICE, "protocol.floor=0.99").why()
    text = " ".join(found.sentences)
    assert "gather in subject s3: 100%" in text and "mistakes a for b" in text
    assert {cause.kind for cause in found.causes} <= {"other"}


def test_another_rate_is_named(tmp_path):
    frame = walks(noise=3)
    frame.loc[frame["device"] == "d2", "time"] /= 4
    (found,) = study_of(tmp_path, frame, *ON_DEVICE, "protocol.floor=0.99").why()
    assert {cause.text for cause in found.causes} == {"the rate is 40 Hz, against 10 Hz in training"}


def test_noise_gets_no_cause(tmp_path):
    (found,) = study_of(tmp_path, walks(noise=3), *ON_DEVICE, "protocol.floor=0.99").why()
    assert found.causes == () and "no more than those do among themselves" in found.sentences[-1]


def test_a_study_of_format_1_gives_what_it_has(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "format1.tar.xz", tmp_path)
    study = Study.open(tmp_path / "study")
    stage = study.verdict().stages[0]
    found = study.predictions(stage.run_ids[0])
    assert "start" not in found and "format 1" in found.attrs["notes"][0]
    assert (found["label"] == found["predicted"]).sum() == np.trace(study.confusion(stage.run_ids[0]))
    assert study.errors(by="subject")["windows"].sum() >= len(found)


def signals_of(spec, configuration, frame=None):
    return sample_signals(Samples.of(read_table(spec, (), frame)), configuration)


def sides(signals, axis, group, by_class):
    """A function that sets windows of this group against all others, and the group's own windows."""
    groups = signals.groups
    out = (groups[axis] == group).to_numpy()
    known, labels = signals.known(~out, by_class), signals.labels[out] if by_class else None
    return lambda windows: known.compare(
        windows, groups.loc[out], signals.rates[out], labels, explained=1
    ), signals.windows[out]


@pytest.mark.parametrize("by_class", [True, False])
def test_each_fault_is_named_in_made_up_signals(by_class):
    signals = signals_of(
        DataSpec(channels=("x", "y", "z")), Configuration(window=WindowSpec(8, 4)), lopsided()
    )
    compare, windows = sides(signals, "device", "d2", by_class)
    assert not any(shift.unlike for shift in compare(windows))
    for fault in FAULTS:
        assert named(compare(planted(windows, fault))) == expected(fault), fault


def test_two_unlike_devices_and_one_large_class_hide_no_fault():
    frame = lopsided(subjects=4)
    frame = frame.loc[(frame["label"] == "c") | (frame["time"] < 1.5)].copy()
    frame.loc[frame["device"] == "d2", ["x", "y", "z"]] *= -1
    frame["z"] += 20 * np.where(frame["device"] == "d2", -1, 1)
    signals = signals_of(DataSpec(channels=("x", "y", "z")), Configuration(window=WindowSpec(8, 2)), frame)
    compare, windows = sides(signals, "subject", "s1", False)
    assert not any(shift.unlike for shift in compare(windows))
    for fault in ("units", "gain"):
        shifts = compare(planted(windows, fault))
        assert shifts[0].distance < 1 and named(shifts) == expected(fault), fault


def test_a_sentence_tells_only_of_the_groups_that_have_its_cause():
    def shift(subject, *rates):
        causes = tuple(Cause("rate", (), f"the rate is {rate} Hz", rate / 10) for rate in rates)
        return GroupShift({"device": "d2", "subject": subject}, 50, 2, causes)

    assert describe_shifts([shift("s1", 40), shift("s2", 41)]) == ["In these signals, the rate is 40 Hz."]
    assert describe_shifts([shift("s1", 5), shift("s2", 40), shift("s3", 41), shift("s4")]) == [
        "In the signals of subject s2 and subject s3, the rate is 40 Hz.",
        "In the signals of subject s1, the rate is 5 Hz.",
        "The signals differ in 1 more of the groups, where no cause was looked for.",
    ]


@pytest.fixture(scope="module")
def phones():
    configuration = Configuration(rules=SequenceRules(rate=25), window=WindowSpec(25, 25))
    return signals_of(DataSpec(path=shared("tyrex_phones"), channels=PHONES), configuration)


@pytest.mark.parametrize("by_class", [True, False])
def test_each_fault_is_named_in_real_recordings(phones, by_class):
    compare, windows = sides(phones, "device", "iPhone5", by_class)
    for fault in FAULTS:
        assert named(compare(planted(windows, fault))) == expected(fault, PHONES), fault


def test_clean_real_recordings_get_no_cause(phones):
    for axis in ("device", "subject"):
        for group in phones.groups[axis].unique():
            compare, windows = sides(phones, axis, group, True)
            assert not any(shift.unlike for shift in compare(windows)), group


def test_a_way_of_wearing_that_training_had_too_is_no_cause():
    spec = DataSpec(path=shared("geotec_phone_watch"), channels=("acc_x", "acc_y", "acc_z"))
    signals = signals_of(spec, Configuration(rules=SequenceRules(rate=25), window=WindowSpec(25, 25)))
    for person in ("s10", "s18", "s21"):  # their phones lay in the pocket as few others did
        compare, windows = sides(signals, "subject", person, True)
        assert not any(shift.unlike for shift in compare(windows)), person


def test_a_clock_that_hides_the_rate_is_found_in_real_recordings(phones):
    frame = pd.read_parquet(shared("tyrex_phones"), filters=[("device", "==", "iPhone5")])
    frame["timestamp"] += frame["timestamp"] - frame["timestamp"].min()
    configuration = Configuration(rules=SequenceRules(rate=50), window=WindowSpec(25, 100))
    fast = signals_of(DataSpec(channels=PHONES), configuration, frame)
    shifts = phones.known((phones.groups["device"] != "iPhone5").to_numpy(), True).compare(
        fast.windows, fast.groups, 0 * fast.rates, fast.labels
    )
    assert {(cause.kind, cause.amount) for shift in shifts for cause in shift.causes} == {("rate", 4)}


def test_two_events_on_one_sample_are_explained(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(4 * 400, 3)), columns=list("xyz"))
    frame = frame.assign(
        subject=np.repeat(["s1", "s2", "s3", "s4"], 400), time=np.tile(np.arange(400) / 10, 4)
    )
    events = frame.loc[frame.index % 20 == 5, ["subject", "time"]].rename(columns={"time": "onset"})
    pd.concat([events.assign(label="a"), events.assign(label="b")]).to_csv(
        tmp_path / "events.csv", index=False
    )
    study = study_of(tmp_path, frame, *BAYES, f"data.events={tmp_path / 'events.csv'}")
    (found,) = study.why()
    assert len(found.worst) and (found.worst["label"] != found.worst["predicted"]).all()
