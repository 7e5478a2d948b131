"""Whole studies, in a real MLflow store."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from recordings import tiny, walks

from trueshift.analysis import Study
from trueshift.analysis.store.server import mlflow_client
from trueshift.orchestrator import run_study
from trueshift.orchestrator.shipped import Model
from trueshift.orchestrator.tracking.database import database_uri

SETTINGS = [
    "search.space.model.hidden=[8,16]",
    "protocol.repeats=59",
    "protocol.axes=[subject]",
    "train.max_epochs=3",
]


def recordings():
    return walks(subjects=5, campaign="2025")


@pytest.fixture(scope="module")
def finished(tmp_path_factory, drawing):
    folder = tmp_path_factory.mktemp("first")
    with drawing():
        run_study(None, tiny(folder, recordings(), *SETTINGS))
    return folder


@pytest.fixture
def moved(finished, tmp_path):
    """A copy of the finished study and its data, with the settings that made it."""
    folder = shutil.copytree(finished, tmp_path / "José's copy (1)")
    return folder, tiny(folder, None, *SETTINGS)


def left(cli, *settings):
    return json.loads(cli("plan", *settings, "--json")[1])["runs"]


def test_a_learnable_study_passes(finished, cli):
    code, out, _ = cli("verdict", finished / "study", "--json")
    verdict = json.loads(out)
    (stage,) = verdict["stages"]
    assert (code, verdict["status"], stage["n"], stage["held_out"]) == (0, "pass", 59, {"subject": ["s1"]})
    assert verdict["upper_bound"]["overlap"] == 0.5 < verdict["upper_bound"]["measured_overlap"]
    assert "Verdict: PASS" in cli("verdict", finished / "study")[1]
    assert cli("verify", finished / "study")[0] == 0 and (finished / "study/report.html").exists()


def test_all_is_recorded_where_mlflow_finds_it(finished, tmp_path):
    study = Study.open(finished / "study")
    counts = study.runs.groupby(["role", "stage", "scored_on"]).size().to_dict()
    assert counts == {
        ("repeat", "cross_subject", "heldout"): 59,
        ("repeat", "cross_subject", "selection"): 59,
        ("screening", "cross_subject", "heldout"): 2,
        ("screening", "cross_subject", "selection"): 2,
        ("screening", "random", "heldout"): 2,
    }
    members = study.runs.query("role == 'repeat' and scored_on == 'heldout'").sort_values("repeat")
    assert members["seed"].tolist() == list(study.declaration.stage("cross_subject").ensemble.seeds)
    assert len({study.record(run_id).initial_weights for run_id in members["run_id"]}) == 59
    run_id, client = members["run_id"].iloc[0], mlflow_client(database_uri(finished / "study"))
    record, run = study.record(run_id), client.get_run(run_id)
    assert record.selection == {"subject": ("s2",)} and record.environment["versions"]["torch"]
    assert (run.data.params["train.optimiser"], run.data.tags["stage"]) == ("adam", "cross_subject")
    assert [point.step for point in client.get_metric_history(run_id, "train_loss")] == [1, 2, 3]
    assert client.download_artifacts(run_id, "weights.safetensors", str(tmp_path))
    assert {run.status for run in study.snapshot().stored} == {"FINISHED"}


def test_the_same_command_trains_only_what_is_missing(moved, cli):
    folder, settings = moved
    study = Study.open(folder / "study")
    before = study.runs
    assert left(cli, *settings) == 0
    gone = before.query("repeat == 5").iloc[0]
    mlflow_client(database_uri(folder / "study")).delete_run(gone["run_id"])
    assert (left(cli, *settings), cli("verdict", folder / "study")[0]) == (1, 3)
    code, out, _ = cli("run", *settings, "--json")
    new = study.runs.loc[~study.runs["run_id"].isin(before["run_id"])]
    assert (code, json.loads(out)["status"]) == (0, "pass")
    assert set(zip(new["run_key"], new["seed"], strict=True)) == {(gone["run_key"], gone["seed"])}


def test_a_changed_model_data_file_or_split_reuses_nothing(moved, cli):
    folder, settings = moved
    assert left(cli, *settings, "search.space.model.hidden=[8,16,24]") == 2 + 59
    assert left(cli, *settings, "model=gru") == 4 + 59
    assert left(cli, *settings, "protocol.holdout.subject=[s3]") == 2 + 59  # `random` is as it was
    assert left(cli, *settings, "protocol.floor=0.9") == 0
    changed = recordings()
    changed.loc[0, "x"] += 1e-3
    changed.to_parquet(folder / "walks.parquet")
    assert left(cli, *settings) == 4 + 59


def test_replay_gives_the_same_bits(moved, cli):
    folder, _ = moved
    runs = Study.open(folder / "study").runs.query("scored_on == 'heldout'")
    for run_id in runs.groupby(["stage", "role"])["run_id"].first():
        code, out, _ = cli(
            "replay", folder / "study", run_id[:12], "--data", folder / "walks.parquet", "--json"
        )
        assert (code, json.loads(out)["expected"], json.loads(out)["same_weights"]) == (0, "same bits", True)
    first, second = (
        folder / "study/artifacts" / name / "artifacts/weights.safetensors"
        for name in (run_id, runs["run_id"].iloc[-1])
    )
    shutil.copyfile(second, first)
    assert cli("replay", folder / "study", run_id)[0] == 1
    walks(5, seed=1, campaign="2025").to_parquet(folder / "other.parquet")
    assert cli("replay", folder / "study", run_id, "--data", folder / "other.parquet")[0] == 2


def test_rescore_ages_the_frozen_models_without_their_data(moved, cli):
    folder, settings = moved
    study, later = folder / "study", folder / "2027 spring.csv"
    (folder / "walks.parquet").rename(folder / "away")
    drifted = walks(subjects=6, seed=3).replace({"label": {"a": "b", "b": "A"}})
    drifted.to_csv(later, index=False, sep=";")
    trainings = set(Study.open(study).runs["run_id"])

    code, out, _ = cli("rescore", study, later, "--json", "cluster=debug", "data.label_map.2027 spring={A:a}")
    aged = json.loads(out)["stages"][1]
    assert (code, aged["stage"], aged["campaign"], aged["n"], aged["status"]) == (
        0,
        "cross_time",
        "2027 spring",
        59,
        "fail",
    )
    assert aged["held_out"] == {"subject": ["s1", "s6"]} and aged["median"] == pytest.approx(1 / 3, abs=0.05)
    assert set(Study.open(study).runs.query("stage == 'cross_time'")["run_id"]) == trainings
    assert cli("verify", study)[0] == 0

    (folder / "away").rename(folder / "walks.parquet")
    assert json.loads(cli("run", *settings, "--json")[1])["status"] == "fail"  # the campaign is not forgotten
    assert cli("verdict", study)[0] == 4
    assert "--allow-failed" in cli("export", study, folder / "model")[2] and not (folder / "model").exists()
    assert cli("export", study, folder / "model", "--allow-failed")[0] == 0
    assert "Verdict: fail" in (folder / "model/MODEL_CARD.md").read_text()


@pytest.mark.slow
def test_a_failed_campaign_is_not_shaken_off(moved, cli):
    folder, settings = moved
    study, later = folder / "study", folder / "data.csv"
    walks(seed=3).replace({"label": {"a": "b", "b": "a"}}).to_csv(later, index=False)
    cli("rescore", study, later, "cluster=debug")
    assert cli("verdict", study)[0] == 4

    walks(seed=4).to_csv(later, index=False)
    code, _, message = cli("rescore", study, later, "cluster=debug")
    assert code == 2 and "--replace" in message and cli("verdict", study)[0] == 4
    assert cli("rescore", study, later, "--replace", "cluster=debug")[0] == 0
    verdict = Study.open(study).verdict()
    assert (verdict.status, [one.code for one in verdict.findings if one.blocks]) == (
        "provisional",
        ["campaign_replaced"],
    )
    assert any("other data or labels: fail" in note for note in verdict.notes)
    settings += ["protocol.accept.campaign_replaced=Two labels were swapped."]
    assert json.loads(cli("run", *settings, "--json")[1])["status"] == "pass"

    cli("run", *settings, "protocol.seed=1", "protocol.repeats=94")  # a second try on s1 takes that many
    assert [(one.campaign, one.status) for one in Study.open(study).verdict().stages] == [
        (None, "pass"),
        ("data", "provisional"),
    ]
    assert cli("rescore", study, later, "cluster=debug")[0] == cli("verdict", study)[0] == 0


def test_the_training_data_are_no_later_campaign(moved, cli):
    folder, _ = moved
    assert "trained on campaign 2025" in cli("rescore", folder / "study", folder / "walks.parquet")[2]
    recordings().drop(columns="campaign").to_parquet(folder / "renamed.parquet")
    assert "identical" in cli("rescore", folder / "study", folder / "renamed.parquet")[2]
    recordings().drop(columns="campaign").query("time > 0").to_parquet(folder / "trimmed.parquet")
    assert "also stands in" in cli("rescore", folder / "study", folder / "trimmed.parquet")[2]
    walks(seed=1, length=5).to_parquet(folder / "short.parquet")
    assert "has 5 samples" in cli("rescore", folder / "study", folder / "short.parquet")[2]


def test_the_exported_model_reproduces_its_stored_predictions(finished, cli, tmp_path):
    import mlflow.pyfunc

    study, heldout = Study.open(finished / "study"), recordings().query("subject == 's1'")
    code, out, _ = cli("export", finished / "study", tmp_path / "model", "--json")
    assert code == 0 and study.record(json.loads(out)["run_id"]).repeat == 0
    stored = study.scoring(json.loads(out)["run_id"])
    expected = np.array(stored.about.trained)[stored.arrays["predicted"]].tolist()
    heldout.drop(columns="label").to_csv(tmp_path / "new.csv", index=False)
    assert cli("predict", tmp_path / "model", tmp_path / "new.csv", "-o", tmp_path / "out.csv")[0] == 0
    assert pd.read_csv(tmp_path / "out.csv")["predicted"].tolist() == expected
    codes = [
        cli("predict", tmp_path / "model", tmp_path / "new.csv", "-o", tmp_path / name)[0]
        for name in ("p.parquet", "p.xlsx")
    ]
    assert codes == [0, 2] and pd.read_parquet(tmp_path / "p.parquet")["predicted"].tolist() == expected
    assert (
        mlflow.pyfunc.load_model(str(tmp_path / "model")).predict(heldout)["predicted"].tolist() == expected
    )
    assert cli("export", finished / "study", tmp_path / "model")[0] == 2


def test_weights_that_were_not_judged_are_not_used(moved, cli):
    folder, _ = moved
    run_id = json.loads(cli("export", folder / "study", folder / "model", "--json")[1])["run_id"]
    stored = folder / "study/artifacts" / run_id / "artifacts/weights.safetensors"
    for path in (stored, *(folder / "model").rglob("weights.safetensors")):
        data = path.read_bytes()
        path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    code, _, message = cli("predict", folder / "model", folder / "walks.parquet")
    assert code == 2 and "not those that its verdict is about" in message
    code, _, message = cli("export", folder / "study", folder / "again")
    assert code == 2 and "damaged or replaced" in message and not (folder / "again").exists()
    stored.unlink()
    code, out, _ = cli("verify", folder / "study")
    assert code == 1 and f"weights of run {run_id} are missing" in out


def test_the_exported_model_minds_the_rate_and_the_units(finished, cli, tmp_path):
    assert cli("export", finished / "study", tmp_path / "model")[0] == 0
    assert "recordings had 10 Hz" in (tmp_path / "model/MODEL_CARD.md").read_text(encoding="utf-8")
    model, new = Model(tmp_path / "model"), walks(subjects=1, devices=1, seed=9, length=600)
    assert model.predict(new).attrs["notes"] == []
    fast = model.predict(new.assign(time=new["time"] / 10))
    assert "have 100 Hz" in fast.attrs["notes"][0]
    assert (fast["end"] - fast["start"]).tolist() == pytest.approx([0.7] * len(fast))
    new.assign(x=new["x"] * 9.8, y=new["y"] * 9.8, z=new["z"] * 9.8).to_csv(tmp_path / "g.csv", index=False)
    assert "If the units differ" in cli("predict", tmp_path / "model", tmp_path / "g.csv")[2]
    code, _, message = cli("predict", tmp_path / "model", tmp_path / "g.csv", "-o", tmp_path / "no/p.csv")
    assert code == 2 and "does not exist" in message


def test_an_exported_model_can_give_prediction_sets(moved, cli):
    folder, settings = moved
    export = ["export", folder / "study", folder / "model", "--confidence", "0.9"]
    assert "conformal.staged=true" in cli(*export)[2]
    code, out, _ = cli("run", *settings, "conformal.staged=true")
    assert code == cli(*export)[0] == 0 and "Prediction sets at 95%" in out
    assert cli("verdict", folder / "study")[0] == 0
    recordings().query("subject == 's1'").to_parquet(folder / "new.parquet")
    rows = json.loads(cli("predict", folder / "model", folder / "new.parquet", "--json")[1])["predictions"]
    assert np.mean([row["set"] == [row["label"]] for row in rows]) > 0.8


def test_labels_that_only_the_recording_gives_away_fail_and_stop_early(tmp_path):
    frame = walks(subjects=4, classes=4, length=80, learnable=False)
    settings = ["model=knn", "window.step=1", "protocol.repeats=59"]
    study = run_study(
        {"data": {"channels": ["x", "y", "z"]}}, [*tiny(tmp_path, frame), *settings], data=frame
    )
    verdict = study.verdict()
    assert verdict.upper_bound.precision > 0.9
    assert [(stage.status, stage.median < 0.5, stage.n < 59) for stage in verdict.stages] == [
        ("fail", True, True)
    ] * 2
    assert "RUNNING" not in {run.status for run in study.snapshot().stored}
