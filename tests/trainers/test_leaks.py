"""Each planted leak blocks in the findings that `plan` shows, and clean data do not."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from recordings import SHARED, beats, shared, tiny, walks
from tables import samples_of

from trueshift.analysis.store import Snapshot
from trueshift.analysis.verdict import judge
from trueshift.orchestrator.config import compose
from trueshift.orchestrator.planning import Outline, Plan, declare_campaigns, overview
from trueshift.orchestrator.study import rescore, run_study
from trueshift.orchestrator.work import load_table
from trueshift.trainers import InputError
from trueshift.trainers.data import DataSpec
from trueshift.trainers.data.checks import cue_concerns
from trueshift.trainers.data.reading import Arrays, read_table
from trueshift.trainers.data.signals import Samples

XYZ, ACC = ["x", "y", "z"], ["acc_x", "acc_y", "acc_z"]
DATE = 1.7e9
WITH_AUX = ["data.channels=[x,y,z,aux]", "data.trust=[aux]"]  # or the reader would refuse a plain counter


def outline(frame, *settings):
    config = compose(None, ["data.channels=[x,y,z]", "window.length=8", "window.step=4", *settings])
    return Outline.of(config, load_table(config, frame))


def findings(frame, *settings):
    return judge(Snapshot(None), Plan.of(outline(frame, *settings), None).foreseen).findings


def blocks(frame, *settings):
    return {one.code for one in findings(frame, *settings) if one.blocks}


def people(subjects=3, **options):
    """The classes mean nothing for a new person."""
    return walks(subjects, **{"devices": 1, "length": 120, "learnable": False, "noise": 1.0, **options})


@cache
def public(name, subjects):
    frame = pd.read_parquet(shared(name)).astype({"subject": str, "recording": str, "label": str})
    return frame[frame["subject"].isin(sorted(set(frame["subject"]))[:subjects])]


def copy_of(frame, change, channels=XYZ, **groups):
    """The first person's recordings under another name."""
    own = frame[frame["subject"] == frame["subject"].min()]
    own = own.assign(subject="twin", recording="copy of " + own["recording"], **groups)
    own[channels] = change(own[channels])
    return own


CHANGES = {
    "rounded": lambda values: values.round(1),
    "rounded to integers": lambda values: values.round(),
    "rescaled": lambda values: values * 9.81 + 1,
    "one channel dead": lambda values: values * [1, 0, 1],
}
MILD = ["rounded", "rescaled", "one channel dead"]
every_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)


@pytest.mark.parametrize(
    "settings", [[], ["window.length=1", "window.step=1"], ["protocol.population=subject"]]
)
def test_clean_recordings_block_nothing(settings):
    assert not blocks(pd.concat([people(campaign="1"), people(seed=1, campaign="2")]), *settings)


def test_a_sensor_that_tells_the_classes_well_gets_one_note():
    assert [one.code for one in findings(walks()) if one.code not in ("scope", "unscored")] == [
        "telling_channel"
    ]
    assert not blocks(walks(noise=0.01)) and not blocks(walks(classes=2))


@every_change
def test_a_held_out_person_under_another_name(change):
    assert blocks(pd.concat([people(), copy_of(people(), change)])) == {"near_copy"}


def test_a_copy_that_was_negated_and_trimmed_or_thinned():
    frame = people(takes=1, length=240)
    copy = copy_of(frame, np.negative)
    for rows in (copy["time"].between(3, 21), copy.index % 2 == 0):
        assert blocks(pd.concat([frame, copy[rows]])) == {"near_copy"}


@pytest.mark.parametrize("name", MILD)
def test_a_person_twice_in_a_table_of_features(name):
    columns, random = [f"f{n}" for n in range(8)], np.random.default_rng(0)
    frame = people()[["subject", "recording", "label"]].copy()
    frame[columns] = random.normal(0, 3, (len(frame), 8))
    settings = ["data.channels=[f*]", "window.length=1", "window.step=1"]
    twice = pd.concat([frame, copy_of(frame, CHANGES[name], columns[:3])]).sample(frac=1, random_state=0)
    assert not blocks(frame, *settings) and blocks(twice, *settings) == {"near_copy"}


def test_a_newcomer_twice_in_a_later_table_of_features():
    columns, random = [f"f{n}" for n in range(8)], np.random.default_rng(0)
    frame = pd.concat([people(campaign="1"), people(campaign="2")], ignore_index=True)
    frame = frame[["subject", "recording", "label", "campaign"]].copy()
    frame[columns] = random.normal(0, 3, (len(frame), 8))
    settings = ["data.channels=[f*]", "window.length=1", "window.step=1", "protocol.population=subject"]
    copy = copy_of(frame[frame["campaign"] == "2"], CHANGES["rounded"], columns[:3])
    twice = pd.concat([frame, copy]).sample(frac=1, random_state=0)
    assert not blocks(frame, *settings) and blocks(twice, *settings) == {"near_copy"}


def test_fingerprints_with_unheard_stations_are_no_copies():
    columns, random = [f"f{n}" for n in range(24)], np.random.default_rng(0)
    frame = people()[["subject", "recording", "label"]].copy()
    heard = (random.random((len(frame) // 3, 24)) < 0.6)[random.permutation(len(frame)) // 3]
    frame[columns] = np.where(heard, random.normal(-70, 4, heard.shape).round(), 100)
    assert not blocks(frame, "data.channels=[f*]", "window.length=1", "window.step=1")


def test_a_copy_is_found_in_the_fold_of_each_of_its_two_people():
    frame = pd.concat([people(), copy_of(people(), CHANGES["rescaled"])]).replace({"twin": "s4"})
    frame = frame.replace({"subject": {"s1": "s3", "s3": "s1"}})  # the stage holds out neither
    texts = [one.text for one in findings(frame, "protocol.population=subject") if one.blocks]
    assert len(texts) == 2 and all("shares a stretch" in text for text in texts)


@every_change
@pytest.mark.parametrize("settings", [[], ["protocol.population=subject"]], ids=["stages", "population"])
def test_a_copy_in_a_later_campaign(change, settings):
    first = people(campaign="1")
    assert blocks(pd.concat([first, copy_of(first, change, campaign="2")]), *settings) == {"near_copy"}


def _with_newcomers(later, *settings):
    frame = pd.concat([people(campaign="1"), later.assign(campaign="2")])
    return blocks(frame, "protocol.population=subject", *settings)


@pytest.mark.parametrize(
    ("names", "found"),
    [
        (["n1", "n2", "n3"], set()),
        (["S01", "s2", "n3"], set()),
        (["n1_day1", "n1_day2", "n3"], {"two_spellings"}),
        (["Anna", "anna", "n3"], {"two_spellings"}),
        *(([f"s{known}_day2", "n5", "n6"], {"two_spellings"}) for known in (1, 2, 3)),
    ],
)
def test_a_later_campaign_counts_each_person_once(names, found):
    later = people(seed=1)
    renamed = dict(zip(["s1", "s2", "s3"], names, strict=True))
    assert _with_newcomers(later.replace({"subject": renamed})) == found


def test_a_newcomer_is_not_counted_again_as_a_copy_or_a_visit():
    later = people(subjects=4, seed=1)
    assert _with_newcomers(pd.concat([later, copy_of(later, CHANGES["rounded"])])) == {"near_copy"}
    visits = later["subject"].map({"s1": "a", "s2": "b", "s3": "c", "s4": "c"})
    assert _with_newcomers(later.assign(patient=visits)) == {"unused_people"}
    assert not _with_newcomers(later.assign(patient=later["subject"]))


def test_a_class_that_was_oversampled_in_a_later_campaign():
    later = people(seed=1)
    again = later[later["label"] == later["label"].min()]
    later = pd.concat([later, again.assign(time=again["time"] + 100)])
    assert _with_newcomers(later, "window.length=1", "window.step=1") == {"oversampled"}


def test_the_stored_sketch_knows_a_copy_and_not_a_new_person():
    later = {name: copy_of(people(), CHANGES[name]) for name in MILD} | {"new": people(1, seed=1)}
    declared = declare_campaigns(outline(people()).declaration, {n: samples_of(f) for n, f in later.items()})
    assert {one.campaign for one in declared if any(found.blocks for found in one.findings)} == set(MILD)


@pytest.mark.slow
def test_rescore_finds_a_copy_without_the_training_data(tmp_path):
    frame = people(devices=2)
    quick = [
        "model=naive_bayes",
        "protocol.repeats=1",
        "protocol.rotate_repeats=2",
        "protocol.population=subject",
    ]
    run_study(None, [*tiny(tmp_path, frame)[:5], "cluster=debug", *quick])
    copy_of(frame, CHANGES["rescaled"]).to_parquet(tmp_path / "later.parquet")
    (tmp_path / "walks.parquet").unlink()
    verdict = rescore(tmp_path / "study", tmp_path / "later.parquet", overrides=["cluster=debug"]).verdict()
    parts = [*verdict.stages, *verdict.populations]
    assert (
        {one.stage for one in verdict.findings if one.code == "near_copy"}
        == {part.title for part in parts if part.campaign}
        >= {"each subject in later"}
    )


def cue(frame, right, by):
    """The label's number, and another's in all but a share `right` of the rows or recordings."""
    keys, random = pd.factorize(by)[0], np.random.default_rng(0)
    wrong = random.permutation(keys.max() + 1) >= right * (keys.max() + 1)
    codes, classes = pd.factorize(frame["label"])
    return (codes + (wrong * random.integers(1, len(classes), len(wrong)))[keys]) % len(classes)


CUES = {
    "row number": lambda frame: frame["label"].rank(method="first"),
    "counter of each person": lambda frame: frame.groupby("subject").cumcount(),
    "right in most rows": lambda frame: cue(frame, 0.8, np.arange(len(frame))),
    "right in most recordings": lambda frame: cue(frame, 0.8, frame["recording"]),
}


@pytest.mark.parametrize("made", CUES.values(), ids=CUES)
def test_a_channel_that_is_no_signal(made):
    assert blocks(people(4).assign(aux=made), *WITH_AUX) == {"label_in_channel"}


@pytest.mark.parametrize(("heights", "blocked"), [("by class", True), ("at random", False)])
def test_a_trigger_beside_the_events_blocks_if_it_tells_their_class(heights, blocked):
    frame = beats(subjects=5, events=60)
    frame = frame.loc[frame.index.repeat(4)].reset_index(drop=True)
    generator = np.random.default_rng(0)
    frame[XYZ] = generator.normal(size=(len(frame), 3))
    frame["marker"] *= frame.index % 4 == 0
    frame["time"] = frame.index / 40
    codes = (
        frame["marker"]
        if heights == "by class"
        else (frame["marker"] > 0) * generator.integers(1, 3, len(frame))
    )
    frame["aux"] = codes.shift(2, fill_value=0)
    settings = ("data.channels=[x,y,z,aux]", "data.events=marker", "window.before=2", "~window.step")
    assert ("label_in_channel" in blocks(frame, *settings)) == blocked


def test_a_trigger_in_windows_that_came_cut_gives_their_label_away():
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=200)
    windows = generator.normal(size=(200, 25, 2))
    windows[:, :, 1] = 0
    windows[:, 5, 1] = labels + 1
    arrays = Arrays.of(windows, labels, np.arange(200) // 20)
    samples = Samples.of(arrays.table(DataSpec(channels=arrays.channels)))
    assert [concern.case for concern in cue_concerns(samples, True)] == [arrays.channels[1]]


def test_a_pulse_whose_height_is_the_target_blocks():
    frame = people(takes=3)
    frame["score"] = frame.groupby("recording")["x"].transform("mean")
    frame["aux"] = frame["score"] * (frame.index % 120 < 3)
    settings = (*WITH_AUX, "data.columns.target=score", "protocol.ceiling=1")
    assert "label_in_channel" in blocks(frame.drop(columns="label"), *settings)


@pytest.mark.parametrize(("length", "blocked"), [(40, True), (15, False)])
def test_a_class_whose_recordings_alone_are_repeated_to_fill_a_window_blocks(length, blocked):
    frame = people(takes=3)
    frame = frame[(frame["label"] != "a") | (frame.index % 120 < 16)]
    assert ("length_by_class" in blocks(frame, "window.pool=recording", f"window.length={length}")) == blocked


def test_the_label_blocks_after_it_was_standardised_within_each_person():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(800, 3)), columns=XYZ)
    frame = frame.assign(subject=frame.index // 40, label=generator.integers(2, size=800))
    frame["aux"] = frame.groupby("subject")["label"].transform(lambda own: (own - own.mean()) / own.std())
    assert "label_in_channel" in blocks(frame, *WITH_AUX, "window.length=1", "window.step=1")


def test_a_counter_that_says_nothing_of_the_label_does_not_block():
    frame = people().assign(aux=lambda frame: frame.groupby("recording").cumcount())
    assert not blocks(frame, *WITH_AUX)


def test_a_rate_that_differs_by_class_blocks_and_one_by_device_does_not():
    frame = people(devices=2)
    by_class, by_device = (
        frame.assign(time=frame["time"] / np.where(fast, 2, 1))
        for fast in (frame["label"] == "a", frame["device"] == "d1")
    )
    assert blocks(by_class) == blocks(by_class, "data.rate=10") == {"rate_by_class"}
    assert not blocks(by_device)


def test_still_rows_that_share_a_packets_time_are_no_slower():
    frame = people()
    frame["time"] = frame["time"].to_numpy()[np.arange(len(frame)) // 4 * 4]
    frame.loc[frame["label"] == "a", XYZ] = (frame[XYZ] / 4).round()
    assert "rate_by_class" not in blocks(frame, "data.max_gap=1")
    faster = frame.assign(time=frame["time"] / np.where(frame["label"] == "a", 2, 1))
    assert "rate_by_class" in blocks(faster, "data.max_gap=1")


def test_a_device_for_each_class():
    assert blocks(people().assign(device=lambda frame: frame["label"] + " phone")) == {"device_by_class"}


def accepting(*keys):
    return [f"protocol.accept={json.dumps(dict.fromkeys(keys, 'Harmless'))}"]


def blocking_keys(frame, *settings):
    return {finding.key for finding in findings(frame, *settings) if finding.blocks}


def test_one_channel_is_accepted_and_the_other_still_blocks():
    frame = people(4).assign(aux=CUES["right in most rows"], switch=CUES["right in most recordings"])
    settings = ["data.channels=[x,y,z,aux,switch]", *accepting("label_in_channel/switch")]
    assert blocking_keys(frame, *settings) == {"label_in_channel/aux"}


def test_one_copy_is_accepted_and_the_other_still_blocks():
    frame = people(takes=1)
    copies = copy_of(frame, CHANGES["rescaled"]).query("label != 'c'")
    frame = pd.concat([frame, copies])
    first, second = sorted(blocking_keys(frame, "protocol.population=subject"))
    assert blocking_keys(frame, "protocol.population=subject", *accepting(first)) == {second}


def visits(orders, rows=60):
    """A recording of each person, who goes through these classes."""
    random = np.random.default_rng(0)
    frames = []
    for number, order in enumerate(orders):
        labels = np.repeat([f"class {code}" for code in order], rows)
        frame = pd.DataFrame(random.normal(size=(len(labels), 3)), columns=pd.Index(XYZ))
        frames.append(frame.assign(time=np.arange(len(labels)) / 5, subject=f"p{number}", label=labels))
    return pd.concat(frames, ignore_index=True).assign(recording=lambda frame: frame["subject"])


def test_a_skin_that_warms_is_a_cue_only_if_it_tells_the_labels_of_others():
    random = np.random.default_rng(0)

    def warming(orders):
        frame = visits(orders)
        return frame.assign(aux=33 - 5 * np.exp(-frame["time"] / 20))

    assert not blocks(warming([random.permutation(4) for _ in range(12)]), *WITH_AUX)
    assert blocking_keys(warming([range(4)] * 12), *WITH_AUX) == {"label_in_channel/aux"}


def test_a_measure_of_each_example_blocks_only_if_it_tells_three_classes_without_a_miss():
    def measured(classes):
        frame = visits([np.arange(60) % classes] * 3, rows=10)
        example = np.arange(len(frame)) // 10
        return frame.assign(aux=example % classes + np.random.default_rng(0).random(180)[example] / 2)

    assert not blocks(measured(2), *WITH_AUX)
    assert blocks(measured(3), *WITH_AUX) == {"label_in_channel"}


def diagnosed(column, values):
    """Twenty people, every other one a patient, and a column with a value for each."""
    frame = visits([[number % 2] for number in range(20)], rows=30)
    return frame.assign(**{column: np.repeat(list(values), 30)})


@pytest.mark.parametrize(
    ("column", "values"),
    [("site", "AB" * 10), ("site", "ABCD" * 5), ("scanner_id", "BA" + "AB" * 9), ("origin", "AB" * 10)],
    ids=["two sites", "four sites", "nearly all", "any name"],
)
def test_patients_from_one_place_and_controls_from_another(column, values):
    assert blocking_keys(diagnosed(column, values)) == {f"group_by_class/{column}"}


@pytest.mark.parametrize(("values", "expected"), [("AB" * 10, ["hospital"]), ("AABB" * 5, [])])
def test_a_hospital_in_an_index_of_examples(tmp_path, values, expected):
    index = diagnosed("hospital", values)[["subject", "label", "hospital"]]
    index.assign(file=index.index.astype(str) + ".wav").to_csv(tmp_path / "index.csv", index_label="id")
    command = "model.command='train {split} {output} {seed}'"
    config = compose(None, [f"data.examples={tmp_path / 'index.csv'}", command])
    plan = Plan.of(Outline.of(config, load_table(config)), None)
    found = judge(Snapshot(None), plan.foreseen).findings
    blocking = [finding for finding in found if finding.blocks]
    assert [finding.case for finding in blocking if finding.code == "group_by_class"] == expected


@pytest.mark.parametrize(("column", "values"), [("site", "AABB" * 5), ("diagnosis", "AB" * 10)])
def test_a_column_that_is_balanced_or_describes_the_class(column, values):
    assert not blocks(diagnosed(column, values))


def test_sites_that_are_held_out_are_no_confound():
    frame = diagnosed("site", "ABCDEFGHIJ" * 2)
    assert "group_by_class" in blocks(frame)
    assert not blocks(frame, "protocol.axes=[site]", "protocol.holdout.site=[A,B]")


def test_two_activities_that_everyone_did_on_another_day_are_a_note():
    frame = visits([range(6)] * 4)
    frame["date"] = np.where(frame["label"] < "class 4", "Monday", "Friday")
    (found,) = (finding for finding in findings(frame) if finding.case == "date")
    assert not found.blocks


def two_devices():
    """One person's takes, each on both devices, with names and clocks that do not tell so."""
    frame = people(1, devices=2, takes=4)
    return frame.assign(take=frame["label"] + frame["recording"].str[-1])


def in_common(frame, shape):
    """Adds to both devices' recordings of a take the same random values, for each row or for the whole."""
    random = np.random.default_rng(1)
    for _, rows in frame.groupby("take").groups.items():
        frame.loc[rows, XYZ] += np.tile(np.broadcast_to(random.normal(0, 1, shape), (120, 3)) * 100, (2, 1))
    return frame


def of_own_lengths(frame):
    return frame[frame["time"] < 6 + 2 * frame["take"].str[-1].astype(int)]


SAME_WALKS = {
    "clocks": lambda frame: frame.assign(time=frame["time"] + DATE + 60 * pd.factorize(frame["take"])[0]),
    "one name": lambda frame: frame.assign(recording=frame["take"]),
    "lengths": of_own_lengths,
    "levels": lambda frame: in_common(frame, (1, 3)),
}


@pytest.mark.parametrize("shown", SAME_WALKS.values(), ids=SAME_WALKS)
def test_walks_on_two_devices_at_once(shown):
    assert blocks(shown(two_devices())) == {"no_new_walk"}


def test_walks_that_only_their_signals_show_to_be_the_same():
    frame = two_devices()
    frame[XYZ] = np.random.default_rng(2).normal(0, 1, (len(frame), 3))
    frame = in_common(frame, (120, 3)).assign(recording=lambda frame: pd.factorize(frame["recording"])[0])
    frame.loc[frame["device"] == "d2", XYZ] = frame.loc[frame["device"] == "d2", ["y", "z", "x"]].to_numpy()
    assert blocks(frame) == {"no_new_walk"}


def test_walks_at_other_times_are_new():
    frame = of_own_lengths(two_devices())
    assert not blocks(two_devices())
    assert not blocks(frame.assign(time=frame["time"] + DATE + 60 * pd.factorize(frame["recording"])[0]))


def test_the_same_walk_is_a_note_where_another_stage_or_campaign_has_new_ones():
    first, later = (people(1, devices=2, seed=n, campaign=str(n)) for n in (1, 2))
    for frame in (people(devices=2), pd.concat([first, later])):
        found = findings(frame.assign(recording=frame["label"] + frame["recording"].str.split("_").str[3]))
        assert "same_walk" in {one.code for one in found} and not any(one.blocks for one in found)


@pytest.mark.parametrize(
    ("one", "other"),
    [("P01", "p1"), ("007", "7"), ("José", "jose"), ("p1_ses1", "p1_ses2"), ("p1-left", "p1-right")],
)
def test_one_person_in_two_spellings(one, other):
    frame = people(campaign="1").replace({"subject": {"s1": one, "s2": other}})
    assert blocks(frame, f"protocol.holdout.subject=[{one}]") == {"two_spellings"}
    assert blocks(frame, "protocol.population=subject") == {"two_spellings"}
    assert not blocks(frame, "protocol.holdout.subject=[s3]")


def test_a_training_person_with_other_zeros_in_a_later_campaign():
    later = people(seed=1, campaign="2").replace({"subject": {"s2": "s02"}})
    assert blocks(pd.concat([people(campaign="1"), later])) == {"two_spellings"}


@pytest.mark.parametrize("column", ["patient", "Volunteer ID", "cow"])
def test_a_column_of_people_that_is_not_read(column):
    frame = people(devices=2).rename(columns={"subject": column})
    assert blocks(frame) == {"unused_people"}
    assert not blocks(frame, f"data.columns.subject={column}") and not blocks(frame.assign(**{column: "x"}))


def test_people_must_be_apart_in_some_stage():
    frame = people(devices=2)
    assert not blocks(frame.assign(patient=[{"age": 7}] * len(frame)))
    assert blocks(frame, "protocol.axes=[device]") == {"unused_people"}
    assert not blocks(frame, "protocol.axes=[device]", "protocol.population=subject")
    assert not blocks(frame.assign(site=frame["subject"]), "protocol.axes=[site]")
    visits = frame.assign(patient=frame["subject"], subject=frame["subject"] + frame["device"], device="d")
    assert blocks(visits) == {"unused_people", "two_spellings"}
    assert not blocks(frame.assign(patient=frame["subject"]))


def test_a_table_of_intervals_may_show_that_visits_are_fewer_people(tmp_path):
    frame = people(subjects=6)
    table = frame.drop_duplicates("recording")[["recording", "subject", "label"]].assign(start=0, end=99)
    settings = ("protocol.population=subject", f"data.intervals={tmp_path / 'intervals.csv'}")
    for patients, found in (("aabbcc", {"unused_people"}), ("abcdef", set())):
        table["Patient ID"] = [patients[int(name[1:]) - 1] for name in table["subject"]]
        table.to_csv(tmp_path / "intervals.csv", index=False)
        assert blocks(frame.drop(columns="label"), *settings) == found


@pytest.mark.parametrize("kind", ["intervals", "events"])
def test_such_a_table_may_name_several_people_in_one_recording(tmp_path, kind):
    frame = people(subjects=6)
    first = frame.drop_duplicates("recording")[["recording", "subject", "label"]]
    half = frame["time"].max() / 2
    settings = ["protocol.population=subject", f"data.{kind}={tmp_path / 'table.csv'}"]
    table = pd.concat([first.assign(start=0.4 * half, end=half), first.assign(start=half, end=99)])
    if kind == "events":
        table = table.rename(columns={"start": "onset", "label": "event"}).drop(columns="end")
        settings += ["window.length=8", "window.before=2"]
    for second, found in (("everywhere", True), (first["subject"] + "b", False)):
        table["wearer"] = [*first["subject"], *first.assign(wearer=second)["wearer"]]
        table.to_csv(tmp_path / "table.csv", index=False)
        assert ("unused_people" in blocks(frame.drop(columns="label"), *settings)) == found


def some(rows, **cells):
    """With these cells in a third of the rows."""
    return pd.concat([rows.iloc[: len(rows) // 3].assign(**cells), rows.iloc[len(rows) // 3 :]])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows.assign(start=5000, end=9000), "intervals of .* lie outside"),
        (lambda rows: some(rows, start=5000, end=9000), "intervals of .* lie outside"),
        (lambda rows: some(rows, subject=""), r"row \d+ has no subject"),
        (lambda rows: rows.assign(subject="", recording=""), r"row \d+ has no (subject|recording)"),
        (lambda rows: some(rows, subject="stranger"), "gives .* to stranger, but in the data"),
        (lambda rows: some(rows, start=1.5, label=""), r"row \d+ has no label"),
        (lambda rows: pd.concat([rows.assign(label="", end=2), rows.assign(label="", start=2)]), "no label"),
        (lambda rows: rows.assign(subject=rows["subject"].str.upper()), "match no data, beside those of"),
        (lambda rows: rows.assign(recording=rows["recording"] + ".csv"), "match no data, beside those of"),
    ],
)
def test_a_class_does_not_drop_out_of_a_table_of_intervals(tmp_path, change, cause):
    frame = people()
    table = frame.drop_duplicates("recording")[["recording", "subject", "label"]].assign(start=0, end=1)
    added = table.assign(label="sitting", start=1, end=99)

    def read(rows, **settings):
        pd.concat([table, rows]).to_csv(tmp_path / "intervals.csv", index=False)
        spec = DataSpec(channels=tuple(XYZ), intervals=tmp_path / "intervals.csv", **settings)
        return read_table(spec, frame=frame.drop(columns="label")).label.categories

    assert "sitting" in read(added)
    with pytest.raises(InputError, match=cause):
        read(change(added))
    gaps = pd.concat([added.assign(label="", end=1.5), added.assign(start=1.5)])
    assert "sitting" in read(pd.concat([gaps, added.assign(subject="unread", recording="unread")]))
    assert "sitting" not in read(added.assign(start=5000, end=9000), label_map={"*": {"sitting": ""}})
    unrecorded = pd.concat([table, added] * 4).assign(start=lambda rows: 100 + np.arange(len(rows)))
    assert "sitting" in read(pd.concat([added, unrecorded.assign(end=unrecorded["start"] + 1)]))


def test_names_of_recordings_that_all_people_share_may_tell_the_class(tmp_path):
    frame = people(8, takes=1)
    frame["recording"] = "task" + frame["label"].map(ord).astype(str)
    for subject, own in frame.groupby("subject"):
        own.to_csv(tmp_path / f"{subject}.csv", index=False)
    settings = tiny(tmp_path, None, f"data.path={tmp_path}/s*.csv")
    assert not [one for one in overview(compose(None, settings)).findings if "column walk" in one.text]


def test_people_who_are_not_read_may_share_the_names_of_recordings(tmp_path):
    frame = people()
    frame["recording"] = frame["recording"].str.partition("_")[2]
    table = frame.drop_duplicates(["subject", "recording"])[["recording", "subject", "label"]]
    pd.concat([table, table[:2].assign(subject="unread")]).assign(start=0, end=1).to_csv(tmp_path / "all.csv")
    spec = DataSpec(channels=tuple(XYZ), intervals=tmp_path / "all.csv")
    assert set(read_table(spec, frame=frame.drop(columns="label")).label.categories) == set(frame["label"])


def test_intervals_that_all_miss_a_recording_with_other_labels_are_refused(tmp_path):
    frame = people()
    table = frame.drop_duplicates("recording")[["recording", "subject"]].assign(start=0, end=1, label="fall")

    def read(rows):
        rows.to_csv(tmp_path / "intervals.csv", index=False)
        return read_table(DataSpec(channels=tuple(XYZ), intervals=tmp_path / "intervals.csv"), frame=frame)

    late = table[:1].assign(start=3600, end=3601)
    assert "fall" in read(pd.concat([table, late])).label.categories
    with pytest.raises(InputError, match=r"no interval of .*s1.* holds a sample"):
        read(pd.concat([table[1:], late]))


def test_a_later_campaign_whose_column_of_people_has_another_name():
    declaration = Plan.of(outline(people()), None).foreseen
    later = people(seed=1).rename(columns={"subject": "patient_id"})
    for frame, is_found in ((later, True), (later.drop(columns="patient_id"), False)):
        samples = Samples.of(read_table(DataSpec(channels=tuple(XYZ)), frame=frame))
        findings = declare_campaigns(declaration, {"later": samples})[0].findings
        assert any(one.code == "unused_people" for one in findings) == is_found


def test_visits_are_not_counted_as_people_though_one_stage_keeps_them_apart():
    frame = people(subjects=6)
    frame["patient"] = frame["subject"].map({f"s{n + 1}": "abc"[n // 2] for n in range(6)})
    settings = ("protocol.population=subject", "protocol.holdout.subject=[s1,s2]")
    assert blocks(frame, *settings) == {"unused_people"}
    assert not blocks(frame.assign(patient=frame["patient"] == "a"), *settings)
    numbered = frame.assign(patient=(frame["subject"] < "s2").astype(int))
    assert not blocks(numbered, *settings)
    assert blocks(numbered.rename(columns={"patient": "wearer"}), *settings) == {"unused_people"}


@pytest.mark.parametrize("column", ["subject", "participant"])
@pytest.mark.parametrize("visits", [1, 2])
def test_a_column_that_the_path_overrules_still_shows_fewer_people(tmp_path, cli, column, visits):
    for number, (name, own) in enumerate(people(subjects=6).groupby("subject")):
        own.drop(columns="subject").assign(**{column: f"P{number // visits}"}).to_csv(
            tmp_path / f"{name}.csv"
        )
    words = [word for word in tiny(tmp_path) if not word.startswith("data.path")]
    code, printed, errors = cli(
        "plan", *words, f"data.path={tmp_path}/{{subject}}.csv", "protocol.population=subject"
    )
    assert code == 0, errors
    assert (f"The column {column} names 3 people" in printed) == (visits == 2)


def test_plan_shows_people_in_a_manifest_and_a_reason_lifts_it(tmp_path, cli):
    files = people(devices=2).groupby(["subject", "device"])
    for number, (_, own) in enumerate(files):
        own.drop(columns="subject").to_csv(tmp_path / f"{number}.csv", index=False)
    rows = [(f"{number}.csv", subject) for number, (subject, _) in enumerate(files.groups)]
    pd.DataFrame(rows, columns=["file", "wearer"]).to_csv(tmp_path / "files.csv", index=False)
    study, _, *settings = tiny(tmp_path)

    def shown(*more):
        out = cli("plan", study, f"data.manifest={tmp_path / 'files.csv'}", *settings, *more, "--json")[1]
        return [one["blocks"] for one in json.loads(out)["findings"] if one["code"] == "unused_people"]

    assert shown() == [True] and shown("protocol.accept.unused_people=Only these three wear it") == [False]


@pytest.mark.parametrize(("folder", "form"), [("s{:02}", "s{:02}"), ("{}", "{}"), ("subject{}", "V10{}")])
@pytest.mark.parametrize(
    ("subject_of", "blocked"),
    [
        (lambda person, take: person, False),
        (lambda person, take: 7 - person, False),
        (lambda person, take: (person + 6 * take + 1) // 2, True),
    ],
)
def test_files_under_one_persons_name_may_not_go_to_several(folder, form, subject_of, blocked):
    frame = people(6, takes=2)
    person = frame["subject"].str[1:].astype(int)
    take = frame["recording"].str[-1].astype(int)
    frame["recording"] = person.map(folder.format) + "/" + frame["label"] + "_" + (take + 1).astype(str)
    frame["subject"] = subject_of(person, take).map(form.format)
    assert ("unused_people" in blocks(frame, "protocol.population=subject")) == blocked


def test_two_people_may_share_a_first_name():
    frame = people(4)
    frame["subject"] = frame["subject"].map({"s1": "anna", "s2": "anna_k", "s3": "ben", "s4": "cleo"})
    frame["recording"] = frame["subject"] + "/" + frame["recording"].str[-3:]
    assert blocks(frame, "protocol.population=subject") == set()


@pytest.mark.parametrize(("count", "per_site", "site"), [(2, 1, ""), (6, 2, ""), (6, 2, "S")])
def test_the_number_of_a_trial_or_a_site_is_no_persons(count, per_site, site):
    frame = people(count, takes=2)
    person = frame["subject"].str[1:].astype(int) - 1
    take = frame["recording"].str[-1].astype(int) + 1
    folder = site + (person // per_site + 1).astype(str)
    frame["recording"] = folder + "/" + frame["label"] + "_" + take.astype(str)
    frame["subject"] = (person + 1).astype(str)
    assert "unused_people" not in blocks(frame, "protocol.population=subject")


@pytest.mark.parametrize(("label", "code"), [("A", "label_spellings"), ("NaN", "blank_label")])
def test_a_class_that_is_none(label, code):
    frame = people()
    frame.loc[frame["recording"].str.endswith("a_0"), "label"] = label
    assert blocks(frame) == {code}


@pytest.mark.parametrize("name", MILD)
def test_a_real_person_under_another_name(name):
    frame = public("hapt", 3)
    twice = pd.concat([frame, copy_of(frame, CHANGES[name], ACC)])
    assert blocks(twice, "data.channels=[acc_*]", "protocol.holdout.subject=[twin]") == {"near_copy"}


@pytest.mark.slow
def test_a_cue_and_a_rate_planted_in_real_recordings():
    frame = public("tyrex_phones", 2).query("device == 'Nexus5'")
    frame = frame.assign(aux=cue(frame, 0.8, frame["recording"]))
    frame = frame[(frame["label"] != "ar") | (np.arange(len(frame)) % 2 == 0)]
    assert blocks(frame, "data.channels=[acc_*,aux]") == {"label_in_channel", "rate_by_class"}


@pytest.mark.parametrize("clock", ["dated", "an hour off", "from zero"])
def test_a_real_phone_and_watch_worn_at_once(clock):
    frame = public("geotec_phone_watch", 1)
    time = (frame["timestamp"] - frame["timestamp"].min()).dt.total_seconds() + DATE
    if clock == "an hour off":
        time += 3600 * (frame["device"] == frame["device"].iloc[0])
    if clock == "from zero":
        time -= time.groupby([frame["recording"], frame["device"]], observed=True).transform("min")
    assert blocks(frame.assign(timestamp=time), "data.channels=[acc_*]") == {"no_new_walk"}


@pytest.mark.slow
def test_real_phones_that_were_carried_one_after_another():
    assert not blocks(public("tyrex_phones", 1), "data.channels=[acc_*]")


@pytest.mark.slow
def test_the_example_of_activity_records_blocks_nothing():
    assert not blocks(public("hapt", 20), "example=hapt", "data.channels=[acc_*,gyro_*]")


@cache
def heartbeats():
    """Each beat of eight patients as a recording, with the time since the beat before as `rr`."""
    wfdb = pytest.importorskip("wfdb")
    folder = SHARED / "mitbih"
    if not folder.exists():
        pytest.skip("the public recordings mitbih are not at hand")
    frames = []
    for name in ("100", "103", "106", "112", "117", "119", "121", "221"):
        signal = wfdb.rdrecord(str(folder / name), channel_names=["MLII"]).p_signal[:, 0]
        marks = wfdb.rdann(str(folder / name), "atr")
        is_beat = np.isin(marks.symbol, ["N", "V"])
        peaks, symbols = marks.sample[is_beat], np.array(marks.symbol)[is_beat]
        beats = pd.DataFrame({"subject": name, "label": symbols[1:-1], "rr": np.diff(peaks)[:-1] / 360})
        beats["recording"] = [f"{name} at {peak}" for peak in peaks[1:-1]]
        values = signal[peaks[1:-1, None] + np.arange(-90, 144)]
        frames.append(beats.loc[beats.index.repeat(234)].assign(ecg=values.ravel()))
    return pd.concat(frames, ignore_index=True)


BEATS = ["data.channels=[ecg,rr]", "window.length=234", "window.step=234", "protocol.population=subject"]


@pytest.mark.slow
def test_real_heartbeats_are_no_copies_and_their_intervals_no_cue():
    assert not blocks(heartbeats(), *BEATS)


@pytest.mark.slow
def test_a_real_patient_under_another_name_is_one_case():
    twice = pd.concat([heartbeats(), copy_of(heartbeats(), CHANGES["rescaled"], ["ecg"])])
    assert blocking_keys(twice, *BEATS) == {"near_copy/100 and twin"}


def test_features_of_fewer_columns_than_the_table_are_checked_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fewer.py").write_text("def first(samples):\n    return samples[['x']]")
    frame = people().drop(columns="time")
    assert not blocks(frame, "window.length=1", "window.step=1", "features._target_=fewer.first")


@pytest.mark.parametrize("settings", [["protocol.holdout.subject=[s1]"], ["protocol.population=subject"]])
@pytest.mark.parametrize(
    ("is_empty", "found"),
    [
        (lambda row: row >= 24, {"low_coverage/recordings"}),
        (lambda row: row % 12 >= 6, {"low_coverage/recordings"}),
        (lambda row: row >= 80, set()),
    ],
)
def test_a_scored_recording_that_windows_hardly_reach(is_empty, found, settings):
    frame = pd.concat([people(), people(seed=1).assign(recording=lambda own: own["recording"] + " again")])
    frame = frame.reset_index(drop=True)
    first = frame["recording"] == frame["recording"].iloc[0]
    frame.loc[first & is_empty(frame.index), "z"] = np.nan
    assert {one.key for one in findings(frame, *settings) if one.blocks} == found


@pytest.mark.parametrize(
    ("name", "found"),
    [("run_2", {"label_spellings"}), ("Running", {"label_spellings"}), ("lap12", set()), ("crawl", set())],
)
def test_an_untrained_class_that_is_named_like_a_trained_one(tmp_path, name, found):
    later = pd.concat([people(seed=1), people(seed=2).assign(recording=lambda own: own["recording"] + "b")])
    first = later["recording"] == later["recording"].iloc[0]
    later.loc[first, "label"] = name
    frame = pd.concat([people(campaign="1"), later.assign(campaign="2")])
    frame = frame.replace({"label": {"a": "run", "b": "lap1"}})
    foreseen = overview(compose(None, tiny(tmp_path, frame, "protocol.population=subject"))).findings
    assert {one.code for one in foreseen if one.blocks} - {"few_windows"} == found


OWN_FEATURES = """
import hashlib, os
import numpy as np

def speed(samples):
    return (samples + 9.8).cumsum()

def smooth(samples):
    return samples.rolling(3, min_periods=1).mean()

def cached(samples):
    if not os.path.exists("taps.npy"):
        np.save("taps.npy", 2)
    name = hashlib.md5(samples.to_numpy().tobytes()).hexdigest() + ".npy"
    if not os.path.exists(name):
        np.save(name, samples)
    return np.load(name) * np.load("taps.npy")
"""


@pytest.fixture
def own_features(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN_FEATURES)


def test_a_feature_that_runs_like_a_clock_blocks_where_the_classes_have_one_order(own_features):
    apart = people(6)
    in_order = apart.assign(recording=apart["subject"], time=apart.groupby("subject").cumcount() / 50)
    in_order = in_order.assign(label=np.where(in_order["time"] < in_order["time"].median(), "a", "b"))
    assert blocks(in_order, "features._target_=own.speed") == {"label_in_channel"}
    assert not blocks(in_order, "features._target_=own.smooth")
    assert not blocks(apart, "features._target_=own.speed")


def test_a_feature_function_is_the_same_once_it_has_filled_its_cache(own_features):
    def carried():
        ((_, configuration),) = outline(people(), "features._target_=own.cached").space
        return configuration.features.code.files

    first = carried()
    assert [file.name for file in first] == ["taps.npy"]
    assert carried() == first


@pytest.mark.parametrize(
    ("others", "timed", "blocked"), [(1, True, True), (1, False, False), (40, True, False)]
)
def test_an_access_point_that_is_seldom_heard_is_no_trigger(others, timed, blocked):
    generator = np.random.default_rng(0)
    rows = np.arange(4000)
    heard = generator.random((len(rows), others)) < 0.05
    frame = pd.DataFrame(np.where(heard, generator.integers(-90, -60, heard.shape), -100)).add_prefix("ap")
    frame["rare"] = np.where(rows % 200 == 150, -95, -100)
    channels = tuple(frame)
    frame = frame.assign(label=rows // 100 % 2, recording=rows // 100)
    samples = Samples.of(read_table(DataSpec(channels=channels), frame=frame))
    assert ("rare" in [concern.case for concern in cue_concerns(samples, timed)]) == blocked


@pytest.mark.parametrize("is_copied", [True, False])
def test_beside_constant_channels_a_copy_shows_in_the_signal_and_not_in_a_shared_schedule(is_copied):
    frame = people(6)
    random = np.random.default_rng(0)
    schedule = random.normal(size=120)[frame.index % 120] + random.normal(0, 1e-4, len(frame))
    frame = frame.assign(age=frame["subject"].str[1:].astype(int), size=1.0, test_time=schedule)
    if is_copied:
        frame.loc[frame["subject"] == "s1", "x"] = 2 * frame.loc[frame["subject"] == "s6", "x"].to_numpy()
    channels = ("data.channels=[age,x,test_time,size]", "data.trust=[test_time]")
    assert ("near_copy" in blocks(frame, *channels)) == is_copied


@pytest.mark.parametrize(
    ("column", "values", "blocked"),
    [
        ("name", ["anna", "ben", "cleo", "dan"] * 2, True),
        ("name", ["anna", "ben", "cleo", "dan", "eve", "fay", "gus", "anna"], False),
        ("name", ["north", "south"] * 4, False),
        ("ID", ["P01", "P02", "P03", "P04"] * 2, True),
        ("ID", ["a7f", "b81", "c90", "d11"] * 2, False),
        ("sub", ["1", "2", "3", "4"] * 2, True),
    ],
)
def test_a_column_with_a_vague_name_may_show_that_people_came_twice(column, values, blocked):
    frame = people(8)
    frame[column] = np.take(values, pd.factorize(frame["subject"])[0])
    assert ("unused_people" in blocks(frame, "protocol.population=subject")) == blocked
