"""Events and pooled recordings, from the config to the shipped model."""

import json

import numpy as np
import pandas as pd
import pytest
from recordings import SHARED, beats, takes, tiny

from trueshift.analysis.store import added
from trueshift.analysis.store.scoring import ranking
from trueshift.orchestrator import run_study
from trueshift.orchestrator.shipped import Model
from trueshift.orchestrator.shipping import export
from trueshift.trainers.errors import InputError

FOREST = ["model=forest", "model.trees=5", "protocol.repeats=2"]
EVENTS = [*FOREST, "model.statistics=samples", "data.events=marker", "window.before=1", "window.length=6"]
EVENTS.append("data.max_gap=0.15")  # one sample less is a gap


def with_holes(frame, subject, label, count):
    """So many of the person's events of that class fall into a gap: first those in no other's window."""
    events = frame.query("subject == @subject and marker > 0")
    events = events.assign(is_close=np.diff(events.index, prepend=0) < 5)
    rows = events.query("marker == @label").sort_values("is_close", kind="stable").index[:count]
    return frame.assign(x=frame["x"].mask(frame.index.isin(rows)))


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    frame = pd.concat([with_holes(beats(campaign="1"), "s3", 2, 4), beats(seed=1, campaign="2")])
    overrides = tiny(folder, frame, *EVENTS, "protocol.holdout.subject=[s3]")
    study = run_study(None, overrides)
    export(folder / "study", folder / "model", allow_failed=True)
    return frame, overrides, study, Model(folder / "model")


def test_plan_counts_the_events_without_a_window(events, cli):
    counts = json.loads(cli("plan", *events[1], "--json")[1])["counts"]
    assert counts["events"] == 240
    assert counts["events of class 2 without a window"] == 4


def test_an_event_without_a_window_counts_as_missed(events):
    frame, _, study, model = events
    held_out = frame.query("subject == 's3' and campaign == '1'")
    scoring = study.scoring(model.description.run_id)
    answers = model.predict(held_out)
    assert answers["event"].tolist() == held_out.query("marker > 0")["time"].tolist()
    assert answers["predicted"].isna().sum() == 4
    right = answers["predicted"] == answers["label"]
    assert right.sum() > 30
    assert scoring.measures()["accuracy"] == pytest.approx(right.mean())
    assert scoring.measures()["recall_macro"] == pytest.approx(right.groupby(answers["label"]).mean().mean())
    assert added([scoring, scoring]).window_measures()["accuracy"] == pytest.approx(right.mean())
    assert ranking([scoring], "auroc", "2") <= 1 - 4 / (answers["label"] == "2").sum()
    taken_for_1 = ((answers["predicted"] == "1") & ~right).sum()
    assert scoring.against_the_rest("1")[2] == taken_for_1
    assert scoring.hours == pytest.approx((np.ptp(held_out["time"]) - 4 * 0.2) / 3600)

    apart, end = 0, -1
    for start, last in answers.query("label == '1'")[["start", "end"]].to_numpy():
        if start > end:
            apart, end = apart + 1, last
    assert scoring.examples()["1"] == apart < (answers["label"] == "1").sum()


def test_the_explanation_names_the_events_without_a_window(tmp_path):
    words = (*EVENTS, "protocol.holdout.subject=[s3]", "protocol.floor=0.99")
    (explanation,) = run_study(None, tiny(tmp_path, with_holes(beats(), "s3", 2, 4), *words)).why()
    assert explanation.sentences[1].startswith("4 of them are examples without a whole window")


def test_a_class_that_mostly_has_no_window_blocks_a_pass(tmp_path, cli):
    overrides = tiny(tmp_path, with_holes(beats(), "s3", 2, 14), *EVENTS, "protocol.holdout.subject=[s3]")
    findings = json.loads(cli("plan", *overrides, "--json")[1])["findings"]
    assert "low_coverage" in [finding["code"] for finding in findings if finding["blocks"]]


def test_a_second_marker_among_the_channels_blocks_a_pass(tmp_path, cli):
    overrides = tiny(tmp_path, beats().assign(z=lambda frame: 10 * frame["marker"]), *EVENTS)
    findings = json.loads(cli("plan", *overrides, "--json")[1])["findings"]
    assert "label_in_channel" in [finding["code"] for finding in findings if finding["blocks"]]


def test_a_later_campaign_is_judged_on_its_events(events):
    _, _, study, model = events
    later = next(stage for stage in study.verdict().stages if stage.campaign == "2")
    assert later.median > 0.8
    assert not model.drift(beats(seed=2)).unlike
    assert model.drift(beats(seed=2).assign(y=0.0)).unlike


def test_an_array_is_the_windows_of_events(events):
    frame, _, _, model = events
    values, first = frame[["x", "y", "z"]].to_numpy(), np.flatnonzero(frame["marker"])[:5]
    windows = np.stack([values[row - 1 : row + 5] for row in first])
    assert (
        model.predict(windows)["predicted"].tolist() == model.predict(frame[:200])["predicted"][:5].tolist()
    )
    with pytest.raises(InputError, match="answers events"):
        model.predict(values[:50])


@pytest.mark.slow
def test_a_pooled_recording_is_judged_and_shipped_alike(tmp_path):
    import onnxruntime

    frame = takes(noise=3)
    study = run_study(
        None, tiny(tmp_path, frame, *FOREST, "window.pool=recording", "protocol.holdout.subject=[s3]")
    )
    export(tmp_path / "study", tmp_path / "model", allow_failed=True, onnx=True)
    model, held_out = Model(tmp_path / "model"), frame.query("subject == 's3'")
    answers = model.predict(held_out)
    chances = answers.filter(like="p(").to_numpy()
    assert answers["recording"].tolist() == sorted(held_out["recording"].unique())
    np.testing.assert_allclose(chances, study.scoring(model.description.run_id).probabilities, atol=2e-4)

    longest = held_out.groupby("recording").size().argmax()
    values = held_out[held_out["recording"] == answers["recording"][longest]][["x", "y", "z"]].to_numpy(
        np.float32
    )
    np.testing.assert_allclose(model.predict(values).filter(like="p(").iloc[0], chances[longest], atol=1e-6)
    assert len(model.predict(values[:3])) == 1
    starts = sorted({*range(0, len(values) - 7, 4), len(values) - 8})
    session = onnxruntime.InferenceSession(tmp_path / "model" / "model.onnx")
    (mean,) = session.run(["recording"], {"windows": np.stack([values[row : row + 8] for row in starts])})
    np.testing.assert_allclose(mean, chances[longest], atol=1e-5)


@pytest.mark.slow
@pytest.mark.skipif(not (SHARED / "mitbih").exists(), reason="the public recordings mitbih are not at hand")
@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_the_beats_of_mitbih():
    from trueshift.orchestrator.config import compose
    from trueshift.orchestrator.work import Dataset, load_table

    config = compose(None, ["example=mitbih", f"data.path={SHARED}/mitbih/{{subject}}.hea"])
    examples = Dataset.of(config, load_table(config)).examples(config.configuration())
    table = examples.table(examples.labelled)
    assert table["subject"].nunique() == 43
    assert table["label"].value_counts().to_dict() == {"N": 15_154, "V": 1_106, "S": 277}
    assert table.groupby("label")["subject"].nunique().to_dict() == {"N": 43, "V": 24, "S": 18}


def listed_events(folder, change):
    """Overrides for events from a table, which `change` may spoil."""
    frame = beats()
    marked = frame[frame["marker"] > 0]
    table = marked.drop(columns=["x", "y", "z"]).rename(columns={"marker": "label", "time": "onset"})
    change(table).to_csv(folder / "events.csv", index=False)
    return tiny(folder, frame, *EVENTS, f"data.events={folder / 'events.csv'}")


def test_an_event_that_is_listed_twice_counts_once(tmp_path, cli):
    overrides = listed_events(tmp_path, lambda table: pd.concat([table, table]))
    counts = json.loads(cli("plan", *overrides, "--json")[1])["counts"]
    assert counts["events"] == counts["repeated events dropped"] == (beats()["marker"] > 0).sum()


def test_a_held_out_person_without_events_is_refused_for_that(tmp_path, cli):
    overrides = listed_events(tmp_path, lambda table: table[table["subject"] != "s3"])
    code, _, err = cli("plan", *overrides, "protocol.holdout.subject=[s3]")
    assert code == 2
    assert "Shorten" not in err


def test_a_recording_that_the_table_names_otherwise_is_refused(tmp_path, cli):
    overrides = listed_events(tmp_path, lambda table: table.replace({"recording": {"s2": "run2"}}))
    code, _, err = cli("plan", *overrides)
    assert code == 2
    assert "run2/s2, which match no data, and none of the recording s2/s2" in err


def test_a_table_may_name_people_who_are_not_read(tmp_path, cli):
    unread = {"subject": "s9", "recording": "s9"}
    overrides = listed_events(tmp_path, lambda table: pd.concat([table, table[:7].assign(**unread)]))
    assert (
        json.loads(cli("plan", *overrides, "--json")[1])["counts"]["events of recordings that were not read"]
        == 7
    )


def test_a_target_may_stand_in_the_table_of_events(tmp_path, cli):
    overrides = listed_events(tmp_path, lambda table: table.assign(height=6 * table["label"] + 0.5))
    study = run_study(None, [*overrides, "data.columns.target=height", "protocol.ceiling=2"])
    (stage,) = study.verdict().stages
    assert set(study.predictions(stage.run_ids[0])["target"]) == {6.5, 12.5}
    assert stage.median < 2
    code, _, err = cli("plan", *overrides, "data.columns.target=weight", "protocol.ceiling=2")
    assert code == 2
    assert 'has a number in "weight"' in err


def test_a_misnamed_recording_is_known_by_its_number_where_the_table_names_no_people(tmp_path, cli):
    overrides = listed_events(tmp_path, lambda table: table.drop(columns="subject").replace("s2", "run02"))
    assert "run02, which match no data, and none of the recording s2" in cli("plan", *overrides)[2]
