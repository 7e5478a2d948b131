"""Studies that earlier releases stored. Each format has an archive, which is never made again."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from trueshift.analysis import Study
from trueshift.analysis.store import Declaration
from trueshift.analysis.store import format as fmt
from trueshift.analysis.store.upgrade import upgraded

STORED = Path(__file__).parents[1] / "stored"
ARCHIVES = sorted(STORED.glob("format*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def folder(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def test_it_opens_whole_with_its_verdict(folder, cli):
    def figures(verdict):
        return [(one["stage"], one["status"], one["scores"]) for one in verdict["stages"]]

    now = json.loads(cli("verdict", folder / "study", "--json")[1])
    assert figures(now) == figures(json.loads((folder / "verdict.json").read_text()))
    checked = Study.open(folder / "study").verify()
    assert checked.ok and checked.scorings == 17


def test_its_config_asks_for_no_new_run(folder, cli):
    assert json.loads(cli("plan", folder / "walks.yaml", "--json")[1])["runs"] == 0


def test_it_still_knows_an_excerpt_of_its_training_data(folder, cli):
    recordings = pd.read_csv(folder / "walks.csv").query("campaign == 1 and time > 0")
    recordings.drop(columns="campaign").to_csv(folder / "excerpt.csv", index=False)
    assert "also stands in" in cli("rescore", folder / "study", folder / "excerpt.csv")[2]


def test_its_weights_still_load(folder, cli):
    assert cli("export", folder / "study", folder / "model", "--allow-failed")[0] == 0
    code, table, _ = cli("predict", folder / "model", folder / "walks.csv")
    assert code == 0 and table.count("\n") == 1 + 60 * 11


@pytest.fixture
def kinds(tmp_path, monkeypatch):
    """Format 1: `svm` with a search and a rotation, `own` with a user's code, and `conformal`.

    The first two have a later campaign and an exported model. Beside each stands what that release printed.
    """
    shutil.unpack_archive(STORED / "kinds1.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_as_before(verdict, before):
    """Every field that the release gave, but for the wording of notes."""
    for name in ("status", "candidate", "candidate_values", "upper_bound", "not_run"):
        assert verdict[name] == before[name]
    for now, then in zip(verdict["stages"], before["stages"], strict=True):
        for name in then.keys() - {"notes", "reasons"}:
            assert now[name] == (pytest.approx(then[name]) if isinstance(then[name], float) else then[name])


def marked(study):
    """The format that a reader of the study must know."""
    with closing(sqlite3.connect(Path(study) / fmt.DATABASE)) as store:
        query = "SELECT value FROM experiment_tags WHERE key = ?"
        return int(store.execute(query, [fmt.VERSION_TAG]).fetchone()[0])


def artifacts(study):
    return {path: path.read_bytes() for path in (Path(study) / fmt.ARTIFACTS).rglob("*") if path.is_file()}


def test_a_declaration_of_format_1_keeps_its_rule_its_members_and_its_doubts(kinds):
    trees = (json.loads(path.read_bytes()) for path in Path("svm").rglob(fmt.DOCUMENT))
    old = next(tree for tree in trees if tree.get("ensembles"))
    stage, ensemble = old["stages"][-1], old["ensembles"][-1]
    stage |= {"doubts": ["P1 and p1 stand on both sides, and look like one.", "?"], "notes": ["?!"]}
    new = fmt.from_json(Declaration, json.dumps(old), upgraded)
    now = new.stage(ensemble["stage"])
    assert [(one.code, one.blocks) for one in now.findings] == [
        ("two_spellings", True),
        ("incomplete_import", True),  # a doubt in unknown words still blocks
        ("note", False),
    ]
    assert [now.rule.limit(name) for name in ("precision_present", "recall_macro", "oops")] == [
        stage["rule"][name] for name in ("threshold", "recall_threshold", "oops_ceiling")
    ]
    assert (
        list(now.ensemble.run_keys) == ensemble["run_keys"] and list(now.ensemble.seeds) == ensemble["seeds"]
    )
    assert [key for fold in new.rotations for key in fold.ensemble.run_keys] == old["rotations"] != []
    assert fmt.from_json(Declaration, fmt.to_json(new), upgraded) == new


@pytest.mark.parametrize("name", ["svm", "own"])
class TestEachKind:
    def test_it_opens_verifies_and_reports(self, kinds, cli, name):
        before = json.loads((kinds / f"{name}.verdict.json").read_text())
        assert_as_before(json.loads(cli("verdict", name, "--json")[1]), before)
        assert cli("verify", name)[0] == cli("report", name)[0] == 0
        assert len(Study.open(name).rotation()) == {"svm": 5, "own": 0}[name]
        assert marked(name) == Study.open(name).declaration.format == 1

    def test_it_resumes_with_nothing_to_train(self, kinds, cli, name):
        runs, files = set(Study.open(name).runs["run_id"]), artifacts(name)
        code, out, _ = cli("run", f"{name}.yaml", "--json")
        assert code == 0 and set(Study.open(name).runs["run_id"]) == runs
        assert_as_before(json.loads(out), json.loads((kinds / f"{name}.verdict.json").read_text()))
        # It is marked, so that the release which made it refuses it, and its own files stay as they were.
        formats = [one.format for one in Study.open(name).snapshot().declarations.values()]
        assert (marked(name), formats[0], formats[-1]) == (fmt.VERSION, 1, fmt.VERSION)
        assert files.items() < artifacts(name).items()
        snapshot = Study.open(name).snapshot()  # it gains the runs by which a study is watched
        (own,) = (run for run in snapshot.views if run.kind == fmt.STUDY)
        assert own.tags["candidate"] == Study.open(name).describe(json.loads(out)["candidate"])
        parents = {run.tags["mlflow.parentRunId"] for run in snapshot.stored if run.role == "repeat"}
        assert parents and parents <= {run.run_id for run in snapshot.views}

    def test_it_rescores_as_before(self, kinds, cli, name):
        out = cli("rescore", name, "later.csv", "--campaign", "3", "cluster=debug", "--json")[1]
        assert_as_before(json.loads(out), json.loads((kinds / f"{name}.rescored.json").read_text()))

    def test_its_export_and_a_new_one_predict_as_before(self, kinds, cli, name):
        assert cli("export", name, "again")[0] == 0
        before = pd.read_csv(f"{name}.predictions.csv")
        for number, model in enumerate([f"{name}.model", "again"]):
            assert cli("predict", model, "later.csv", "-o", f"{number}.csv")[0] == 0
            pd.testing.assert_frame_equal(pd.read_csv(f"{number}.csv"), before, atol=1e-5)


def test_a_conformal_study_resumes_with_its_results(kinds, cli):
    runs = set(Study.open("conformal").runs["run_id"])
    now = json.loads(cli("conformal", "conformal.yaml", "--json")[1])
    assert now["results"] == json.loads((kinds / "conformal.results.json").read_text())["results"]
    assert set(Study.open("conformal").runs["run_id"]) == runs


@pytest.fixture
def people(tmp_path, monkeypatch):
    """Format 2: a verdict over people, with a search, a user's network and loss, and a later campaign.

    Beside it stand its export, less the wheel of trueshift, and what that release printed.
    """
    shutil.unpack_archive(STORED / "people2.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)


def test_a_verdict_over_people_opens_and_resumes_with_nothing_to_train(people, cli):
    def figures(verdict):
        return [
            (one["status"], round(one["bound"], 9), {own["name"]: own["scores"] for own in one["people"]})
            for one in (verdict["population"], *verdict["later_populations"])
        ]

    before, runs = json.loads(Path("verdict.json").read_text()), set(Study.open("people").runs["run_id"])
    for command in (["verdict", "people"], ["run", "people.yaml"]):
        now = json.loads(cli(*command, "--json")[1])
        assert (now["status"], figures(now)) == ("pass", figures(before))
    study = Study.open("people")
    assert set(study.runs["run_id"]) == runs and study.verify().ok and cli("report", "people")[0] == 0
    assert len(study.predictions(before["population"]["people"][0]["run_ids"][0]).dropna()) == 30


def test_an_export_of_format_2_predicts_and_watches_as_before(people, cli):
    assert cli("predict", "model", "later.csv", "-o", "now.csv")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv("predictions.csv"), atol=1e-5)
    now, before = (
        {one["group"]["subject"]: one["distance"] for one in json.loads(text)["groups"]}
        for text in (cli("drift", "model", "later.csv", "--json")[1], Path("drift.json").read_text())
    )
    assert now == pytest.approx(before, abs=0.002) and len(now) == 6


def assert_predicts(cli, model, before):
    assert cli("predict", model, "new.csv", "--any-units", "-o", "now.csv")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv(before), atol=1e-5)


def test_a_second_attempt_with_accepted_findings_and_newcomers_stands_as_before(tmp_path, monkeypatch, cli):
    """Format 2. Its first candidate missed a higher floor, and two people are new in the later campaign."""
    shutil.unpack_archive(STORED / "attempts2.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)

    def figures(verdict):
        populations = [verdict["population"], *verdict["later_populations"]]
        return {
            "status": verdict["status"],
            "accepted": {one["code"]: one["accepted"] for one in verdict["findings"] if one["accepted"]},
            "attempts": [(one["attempt"], one["counted"], round(one["bound"], 9)) for one in populations],
            "scores": [{person["name"]: person["scores"] for person in one["people"]} for one in populations],
        }

    before = figures(json.loads(Path("verdict.json").read_text()))
    assert before["accepted"] == {"rule_relaxed": "The first floor was a slip."}
    runs = set(Study.open("people").runs["run_id"])
    assert figures(json.loads(cli("verdict", "people", "--json")[1])) == before
    assert Study.open("people").verify().ok
    assert figures(json.loads(cli("run", "people.yaml", "--json")[1])) == before
    assert set(Study.open("people").runs["run_id"]) == runs
    assert_predicts(cli, "model", "predictions.csv")


@pytest.mark.parametrize("name", ["recipe", "lit", "records"])
def test_own_training_and_activity_records_resume_and_predict_as_before(tmp_path, monkeypatch, cli, name):
    """Format 2: a `Recipe`, a Lightning module and a verdict on segment F1, each with its export."""
    shutil.unpack_archive(STORED / "training2.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)
    before = json.loads(Path(f"{name}.verdict.json").read_text())
    for stage in before["stages"]:
        del stage["findings"], stage["checks"]
    runs = set(Study.open(name).runs["run_id"])
    assert Study.open(name).verify().ok
    assert_as_before(json.loads(cli("run", f"{name}.yaml", "--json")[1]), before)
    assert set(Study.open(name).runs["run_id"]) == runs
    assert_predicts(cli, f"{name}.model", f"{name}.predictions.csv")


def test_a_study_whose_recipe_imports_trueshift_is_topped_up_by_a_later_release(tmp_path, monkeypatch, cli):
    shutil.unpack_archive(STORED / "training2.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)
    before = set(Study.open("recipe").verdict().stages[0].run_ids)
    assert cli("run", "recipe.yaml", "protocol.repeats=3")[0] == 0
    now = set(Study.open("recipe").verdict().stages[0].run_ids)
    assert before < now
    assert len(now) == 3


@pytest.fixture
def supported(tmp_path, monkeypatch):
    """Format 3: a target over people, with a search and a support. Beside it stand its export, a copy that is
    adapted to s1, and what that release printed."""
    shutil.unpack_archive(STORED / "support3.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)


def test_a_study_of_a_target_with_a_support_opens_and_resumes_with_nothing_to_train(supported, cli):
    def figures(verdict):
        people = {person["name"]: person["scores"] for person in verdict["population"]["people"]}
        return verdict["status"], verdict["baselines"], people

    before = json.loads(Path("verdict.json").read_text())
    runs = set(Study.open("pulse").runs["run_id"])
    for command in (["verdict", "pulse"], ["run", "pulse.yaml"]):
        assert figures(json.loads(cli(*command, "--json")[1])) == figures(before)
    study = Study.open("pulse")
    assert set(study.runs["run_id"]) == runs
    assert study.verify().ok
    assert study.declaration.choice.ranking[0][0] == before["candidate"]


def test_an_export_of_format_3_adapts_and_predicts_as_before(supported, cli):
    assert cli("adapt", "model", "s1.csv", "-o", "again")[0] == 0
    for model in ("model-s1", "again"):
        assert cli("predict", model, "s1.csv", "-o", f"{model}.csv")[0] == 0
        pd.testing.assert_frame_equal(pd.read_csv(f"{model}.csv"), pd.read_csv("predictions.csv"), atol=1e-3)
