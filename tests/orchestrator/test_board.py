"""What MLflow's own client finds of a study, while it runs and after."""

import json
import math
import re
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from recordings import tiny, walks

from trueshift.analysis import Study
from trueshift.analysis.store import confusion_page, mlflow_client
from trueshift.orchestrator import console, develop, run_study
from trueshift.orchestrator.cluster import worker
from trueshift.orchestrator.shipping import export
from trueshift.orchestrator.study import report_run, reporting
from trueshift.orchestrator.tracking import Writer, database_uri, rehome

SEARCH = ("protocol.axes=[subject]", "search.space.model.hidden=[4,6]", "train.max_epochs=2")


def found(folder, condition):
    experiment = Study.open(folder).source.experiment_id
    return mlflow_client(database_uri(folder)).search_runs([experiment], condition)


def of_kind(folder, kind):
    return found(folder, f"tags.`trueshift.kind` = '{kind}'")


def interrupt_at(patch, count, look=lambda: None):
    finish, calls = Writer.finish, iter(range(count - 1))

    def counted(self, *arguments, **more):
        if next(calls, None) is None:
            look()
            raise KeyboardInterrupt
        return finish(self, *arguments, **more)

    patch.setattr(Writer, "finish", counted)


@pytest.fixture(scope="module")
def watched(tmp_path_factory, drawing):
    """A study that was interrupted in its ensemble and resumed, with what stood in the store meanwhile."""
    folder, seen = tmp_path_factory.mktemp("watched"), {}
    settings = tiny(folder, walks(5), *SEARCH)

    def look():
        study = Study.open(folder / "study")
        seen.update({kind: of_kind(study.folder, kind) for kind in ("study", "ensemble")})
        seen["report"] = study.source.artifact(report_run(study), "report.html")

    with drawing(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(reporting, "render", lambda study: "the report")
        patch.setattr("trueshift.orchestrator.tracking.board._REFRESH_SECONDS", 0)
        patch.setattr(worker, "_REPORT_SECONDS", 0)
        with pytest.MonkeyPatch.context() as inner, pytest.raises(KeyboardInterrupt):
            interrupt_at(inner, 6, look)
            run_study(None, settings)
        seen["killed"] = {run.status for run in Study.open(folder / "study").snapshot().views}
        return run_study(None, settings), seen


def test_a_running_study_shows_its_progress_and_no_verdict(watched):
    (own,), (parent,) = watched[1]["study"], watched[1]["ensemble"]
    assert (own.info.status, own.data.tags["verdict"]) == ("RUNNING", "pending")
    assert (own.data.metrics["done"], own.data.metrics["planned"]) == (5, 7)
    assert (parent.data.metrics["done"], parent.data.metrics["planned"]) == (1, 3)
    assert b"has not finished" in watched[1]["report"] and watched[1]["killed"] == {"KILLED"}


def test_one_run_stands_for_a_resumed_study(watched):
    study, seen = watched
    (own,), verdict = of_kind(study.folder, "study"), study.verdict()
    assert (own.info.run_id, own.info.status) == (seen["study"][0].info.run_id, "FINISHED")
    assert own.data.metrics["done"] == own.data.metrics["planned"] == len(study.snapshot().trainings) == 7
    assert (own.data.tags["verdict"], own.data.tags["headline"]) == (verdict.status, verdict.headline)
    assert own.data.metrics["cross_subject/median"] == verdict.stages[0].median
    assert own.data.metrics["system/system_memory_usage_megabytes"] > 0
    assert study.source.artifact(report_run(study), "report.html") == b"the report"
    (data,) = own.inputs.dataset_inputs
    assert (data.dataset.digest, data.tags[0].value) == (study.declaration.data, "training")
    assert own.info.run_id not in {run.run_id for run in study.snapshot().stored} and study.verify().ok


def test_an_ensemble_is_the_parent_of_its_members(watched):
    study = watched[0]
    (parent,), (stage,) = of_kind(study.folder, "ensemble"), study.verdict().stages
    members = found(study.folder, f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    assert {run.info.run_id for run in members} == set(stage.run_ids) and len(members) == 3
    assert parent.data.metrics["q25"] == np.quantile(stage.scores, 0.25)
    assert parent.data.tags["result"] == stage.status
    name = study.describe(study.verdict().candidate)
    assert {run.data.tags["ensemble"] for run in members} == {f"cross_subject {name} attempt 1"}
    assert all(run.data.metrics["system/worker_memory_megabytes"] > 0 for run in members)
    assert study.source.artifact(parent.info.run_id, "scores.png").startswith(b"\x89PNG")
    total = sum(study.confusion(run_id) for run_id in stage.run_ids).to_numpy()
    expected = confusion_page("cross_subject: the sum over 3 trainings", "abc", total)
    assert study.source.artifact(parent.info.run_id, "confusion.html") == expected


def test_the_linked_table_has_the_score_and_can_nest(watched):
    study = watched[0]
    tags = mlflow_client(database_uri(study.folder)).get_experiment(study.source.experiment_id).tags
    view = json.loads(tags["mlflow.sharedViewState.trueshift"])
    wanted = {"params.`model.name`", "params.`model.hidden`", "tags.`stage`", "metrics.`precision_present`"}
    assert wanted <= set(view["selectedColumns"])
    assert view["orderByKey"] == "attributes.start_time"  # in any other order, MLflow's table is flat
    stages = [run.data.tags["stage"] for run in found(study.folder, view["searchFilter"])]
    assert sorted(stages) == ["all", *["cross_subject"] * (2 + 3 + 1)]  # and none of the random split


def test_the_first_link_ranks_the_runs_that_chose_and_marks_the_winner(watched):
    study = watched[0]
    client = mlflow_client(database_uri(study.folder))
    experiment = client.get_experiment(study.source.experiment_id)
    view = json.loads(experiment.tags["mlflow.sharedViewState.trueshift-choice"])
    order = f"{view['orderByKey']} {'ASC' if view['orderByAsc'] else 'DESC'}"
    runs = client.search_runs([experiment.experiment_id], view["searchFilter"], order_by=[order])
    ranking = dict(study.declaration.choice.ranking)
    scores = [run.data.metrics["selection/precision_present"] for run in runs]
    assert scores == list(ranking.values()) and len(runs) == 2
    marked = [run.data.tags["config_hash"] for run in runs if run.data.tags.get("search") == "winner"]
    assert marked == [study.verdict().candidate] == list(ranking)[:1]


def test_each_repeat_has_its_own_matrix(watched):
    study = watched[0]
    for number, run_id in enumerate(study.verdict().stages[0].run_ids):
        name = f"#{number:03d} cross_subject {study.declaration.candidate_name} repeat"
        expected = confusion_page(name, "abc", study.confusion(run_id).to_numpy())
        assert study.source.artifact(run_id, "confusion.html") == expected


@pytest.mark.slow
def test_a_registered_version_follows_the_verdict_on_its_own_model(tmp_path, cli, monkeypatch):
    words = tiny(tmp_path, walks(devices=1, campaign="1"), "model=naive_bayes", "protocol.repeats=59")
    study = run_study(None, words)
    assert cli("export", study.folder, tmp_path / "model", "--register", "walks")[0] == 0
    client = mlflow_client(database_uri(study.folder))

    def shown():
        (model,) = client.search_logged_models([study.source.experiment_id])
        version = client.get_model_version("walks", "1")
        assert json.loads(model.tags["mlflow.modelVersions"]) == [{"name": "walks", "version": 1}]
        assert model.name == "pass at export"
        assert str(model.status) == ("FAILED" if version.tags["verdict"] == "fail" else "READY")
        assert (model.tags["verdict"], model.tags["verdict_at_export"]) == (version.tags["verdict"], "pass")
        assert version.tags["verdict_at_export"] == "pass"
        return version.tags["verdict"], version.description

    assert shown()[0] == "pass"
    later = walks(devices=1, seed=1, campaign="2")
    later.assign(label=later["label"].replace({"a": "b", "b": "a"})).to_csv(tmp_path / "2.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr("trueshift.orchestrator.study.ageing.score_gaps", Mock(side_effect=KeyboardInterrupt))
        assert cli("rescore", study.folder, tmp_path / "2.csv", "cluster=debug")[0] == 130
    assert shown()[0] == study.verdict().status == "provisional"
    assert cli("rescore", study.folder, tmp_path / "2.csv", "cluster=debug")[0] == 0
    status, description = shown()
    assert status == "fail" and re.search("Verdict: fail.*At export the verdict was pass", description, re.S)
    other = run_study(None, [*words, "model=knn", "protocol.repeats=1"])
    assert other.verdict().status == "provisional"
    assert shown() == (status, description)


def test_a_screening_run_has_a_name_that_the_api_takes_and_a_matrix(watched):
    study = watched[0]
    for run in (runs := found(study.folder, "tags.role = 'screening'")):
        name = f"lstm hidden={run.data.params['model.hidden']} ({run.data.tags['config_hash'][:8]})"
        assert name in run.info.run_name and study.describe(name[-9:-1]) == name
        assert b"<th>precision" in study.source.artifact(run.info.run_id, "confusion.html")
        assert study.record(run.data.tags["run_key"]).config_hash == run.data.tags["config_hash"]
    short = study.verdict().candidate[:8]
    assert len(runs) == 4 and study.compare_ensembles(short, short, "cross_subject").n_a == 3


def test_a_new_attempt_takes_the_old_verdict_back(watched, tmp_path, monkeypatch):
    shutil.copytree(watched[0].folder.parent, tmp_path, dirs_exist_ok=True)
    interrupt_at(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        run_study(None, tiny(tmp_path, None, *SEARCH, "model=gru"))
    (own,) = of_kind(tmp_path / "study", "study")
    assert own.data.tags["verdict"] == "pending" and math.isnan(own.data.metrics["cross_subject/median"])
    assert "The study has not finished" in (tmp_path / "study/report.html").read_text()


def test_an_idea_that_is_tried_after_the_verdict_leaves_it_shown(tmp_path, drawing):
    over_people = (
        "protocol.population=subject",
        "protocol.develop_on=[s1,s2,s3]",
        "protocol.rotate_repeats=1",
    )
    words = tiny(tmp_path, walks(subjects=7, devices=1, takes=1, length=40), *over_people)
    study = run_study(None, [*words, "model=naive_bayes"])
    with drawing():
        develop(None, [*words, "model=knn"])
    (own,) = of_kind(study.folder, "study")
    assert own.data.tags["verdict"] == study.verdict().status


def test_the_folds_of_a_population_are_one_ensemble(tmp_path, drawing, monkeypatch):
    monkeypatch.setattr(reporting, "render", lambda study: "")
    people = ("protocol.population=subject", "protocol.rotate_repeats=2", "protocol.rotate=[device]")
    with drawing():
        study = run_study(None, tiny(tmp_path, None, *people, "protocol.axes=[subject]", "model=naive_bayes"))
    parents = {run.data.tags["stage"]: run for run in of_kind(study.folder, "ensemble")}
    assert {name: run.data.metrics["done"] for name, run in parents.items()} == {
        "population": 6,
        "rotation": 4,
    }
    (own,) = of_kind(study.folder, "study")  # an estimator has no epochs at which to report
    assert own.data.metrics["system/worker_memory_megabytes"] > 0
    figures = parents["population"].data.metrics
    claim = study.verdict().population
    assert [figures[name] for name in ("measured_share", "bound", "claimed_share")] == [
        claim.mean,
        claim.bound,
        0.8,
    ]
    members = found(study.folder, f"tags.mlflow.parentRunId = '{parents['population'].info.run_id}'")
    assert {run.info.run_name[:7] for run in members} == {f"s{n} #00{k}" for n in (1, 2, 3) for k in (0, 1)}
    assert all(study.source.artifact(run.info.run_id, "confusion.html") for run in members)
    for run in parents.values():
        assert all(study.source.artifact(run.info.run_id, name) for name in ("scores.png", "confusion.html"))


def test_an_export_is_logged_once_and_moves_with_the_study(watched, tmp_path):
    shutil.copytree(watched[0].folder, tmp_path / "first")
    shipped = [export(tmp_path / "first", tmp_path / name, allow_failed=True) for name in "ab"]
    folder = (tmp_path / "first").rename(tmp_path / "second")
    rehome(folder)
    client = mlflow_client(database_uri(folder))
    (model,) = client.search_logged_models([Study.open(folder).source.experiment_id])
    assert model.source_run_id == shipped[0].run_id
    assert watched[0].declaration.candidate_name in (tmp_path / "a/MODEL_CARD.md").read_text()
    place = Path(model.artifact_location.removeprefix("file://"))
    assert place.is_relative_to(folder) and (place / "MLmodel").is_file()


def test_the_matrix_gives_precision_and_recall_and_keeps_names_as_text():
    page = confusion_page("<i>", ["<b>", "b", "new"], np.array([[3, 1], [0, 4], [2, 0]])).decode()
    assert "<b>" not in page and "<i>" not in page
    assert "1<th>0.750<tr>" in page and "2<td><th>0.000<tr><th>precision<th>0.600<th>0.800</table>" in page


@pytest.mark.parametrize(("alike", "left"), [(True, "0:00:30 left"), (False, "")])
def test_no_time_is_estimated_without_grounds(monkeypatch, alike, left):
    clock = [0.0]
    monkeypatch.setattr(console.time, "monotonic", lambda: clock[0])
    with console.progress_bar("runs", live=False, alike=alike) as bar:
        bar.change(total=30)
        clock[0] = 600  # the start was slow, and then a bundle ended at once
        for _ in range(10):
            bar.change(done=1)
        assert bar.left(610) == ""
        for clock[0] in range(602, 612, 2):
            bar.change(done=1)
        assert bar.left(610) == left
        bar.change(total=1)
        assert bar.left(610) == ""
