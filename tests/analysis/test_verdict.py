"""The verdict on real stores: above all, the ways in which it must not pass."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from stores import add_run, declaration, declare, scoring, unchosen

from trueshift.analysis import StoreError, Study
from trueshift.analysis.stats.rule import decision_rule
from trueshift.analysis.store import format as fmt
from trueshift.analysis.store.declaration import DeclaredCampaign
from trueshift.analysis.store.scoring import Scoring
from trueshift.orchestrator.tracking.place import writing


@pytest.fixture(scope="module")
def passing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verdict") / "José's study (1) 100%"
    with writing(folder) as writer:
        declare(writer, declaration())
        add_run(
            writer, scoring(1.0), stage="random", seed=2**63 - 1, values={"a": "7", "b": 7, "c[@]": [1e-3]}
        )
        for index in range(59):
            add_run(writer, scoring(0.9, index), repeat=index)
    return folder


@pytest.fixture
def study(passing, tmp_path):
    return Study.open(shutil.copytree(passing, tmp_path / "copy"))


def sql(study, statement, *values):
    with closing(sqlite3.connect(study.folder / fmt.DATABASE)) as connection, connection:
        connection.execute(statement, values)


def member(study, index):
    return study.runs.query("repeat == @index")["run_id"].item()


def replace_member(study, index, scored, **fields):
    sql(study, "UPDATE runs SET lifecycle_stage = 'deleted' WHERE run_uuid = ?", member(study, index))
    with writing(study.folder) as writer:
        add_run(writer, scored, repeat=index, **fields)
    return study.verdict().stages[0]


def redeclare(study, declared):
    with writing(study.folder) as writer:
        declare(writer, declared)
    return study.verdict()


def test_a_whole_good_ensemble_passes(study):
    verdict = study.verdict()
    (stage,) = verdict.stages
    assert (verdict.status, stage.n, verdict.not_run) == ("pass", 59, {"cross_time": "no later campaign"})
    assert stage.q05_lower_bound == study.runs.query("role == 'repeat'")["precision_present"].min()
    assert (verdict.upper_bound.precision, verdict.upper_bound.overlap) == (1, 0.8)
    assert any("luck of training on subject x" in note for note in stage.notes)


def test_values_keep_their_types(study):
    row = study.runs.query("stage == 'random'").iloc[0]
    assert (row["seed"], row["a"], row["b"], row["c[@]"]) == (2**63 - 1, "7", 7, [0.001])


@pytest.mark.parametrize("change", ["lifecycle_stage = 'deleted'", "status = 'RUNNING'", "status = 'FAILED'"])
def test_a_missing_member_stops_the_pass_at_once(study, change):
    assert study.verdict().status == "pass"
    sql(study, f"UPDATE runs SET {change} WHERE run_uuid = ?", member(study, 7))
    (stage,) = study.verdict().stages
    assert (stage.status, stage.n, stage.q05_lower_bound) == ("provisional", 58, None)


def test_a_run_with_another_seed_is_no_member(study):
    assert replace_member(study, 3, scoring(1.0), seed=12345).n == 58


def test_a_diverged_run_stays_in_its_ensemble(study):
    good = scoring(1.0)
    silent = Scoring.count(good.about, {**good.arrays, "predicted": np.full(200, -1)})
    stage = replace_member(study, 3, silent, outcome="diverged")
    assert (stage.status, stage.n, stage.scores[3], stage.q05_lower_bound) == ("provisional", 59, 0, 0)
    assert any("1 of 59 trainings diverged" in note for note in stage.notes)
    assert any("low mode" in note for note in stage.notes)


def test_high_precision_without_recall_does_not_pass(study):
    good = scoring(1.0)
    timid = np.where(np.arange(200) % 50 == 0, good.arrays["truth"], 0)
    stage = replace_member(study, 3, Scoring.count(good.about, {**good.arrays, "predicted": timid}))
    assert stage.q05_lower_bound > stage.threshold and stage.status == "provisional"


def test_a_second_run_of_one_key_cannot_replace_the_first(study):
    replace_member(study, 3, scoring(0.0))
    with writing(study.folder) as writer:
        add_run(writer, scoring(1.0), repeat=3)
    (stage,) = study.verdict().stages
    assert (stage.status, stage.n) == ("provisional", 59)


def test_an_edited_metric_does_not_pass(study):
    replace_member(study, 3, scoring(0.0))
    sql(study, "UPDATE latest_metrics SET value = 0.9 WHERE run_uuid = ? AND key != 'oops'", member(study, 3))
    (stage,) = study.verdict().stages
    assert stage.status == "provisional" and "verify" in stage.reasons[0]


def test_lost_predictions_do_not_pass(study):
    shutil.rmtree(study.folder / fmt.ARTIFACTS / member(study, 0))
    assert study.verdict().status == "provisional"


def test_59_of_299_never_look_whole(study):
    (stage,) = redeclare(study, declaration(299)).stages
    assert (stage.status, stage.n, stage.planned) == ("provisional", 59, 299)


def test_a_new_screening_hides_the_old_pass(study):
    assert redeclare(study, unchosen(declaration())).status == "provisional"


def test_the_worst_stage_decides(study):
    verdict = redeclare(study, declaration(stages=("cross_device", "cross_subject")))
    assert [verdict.status, *(stage.status for stage in verdict.stages)] == [
        "provisional",
        "provisional",
        "pass",
    ]


def test_stopping_on_held_out_data_does_not_pass(study):
    verdict = redeclare(study, replace(declaration(), candidate_values={"train.stop_on": "heldout"}))
    assert verdict.status == "provisional" and "stop_on" in verdict.stages[0].reasons[0]


def test_deleting_a_declaration_takes_back_no_verdict(study):
    (stage,) = declaration().structural
    stricter = replace(declaration(), stages=(replace(stage, rule=decision_rule(4, floor=0.99)),))
    assert redeclare(study, stricter).status == "fail"
    latest = study.snapshot().document_runs(fmt.DECLARATION)[-1].run_id
    sql(study, "UPDATE runs SET lifecycle_stage = 'deleted' WHERE run_uuid = ?", latest)
    assert study.verdict().status == "fail"


def test_an_unscored_campaign_does_not_pass(study):
    names = {
        "campaign": "2030",
        "trained_under": "cross_subject",
        "split": "cross_subject",
        "fingerprint": "f",
    }
    later = DeclaredCampaign(**names, key="later-2030", present=("a", "b"), rule=decision_rule(2, trained=4))
    verdict = redeclare(study, replace(declaration(), campaigns=(later,)))
    assert (verdict.status, verdict.stages[1].stage, verdict.stages[1].n) == ("provisional", "cross_time", 0)


def test_a_changed_threshold_and_earlier_attempts_are_told(study):
    assert redeclare(study, declaration(floor=0.99)).status == "fail"
    assert any("changed after a verdict" in note for note in study.verdict().stages[0].notes)
    notes = redeclare(study, declaration(candidate="c1")).stages[0].notes
    assert any("2 times" in note and "c0 with n = 59, fail" in note for note in notes)


def test_a_failed_stage_that_was_dropped_or_given_other_groups_is_told(study):
    redeclare(study, declaration(floor=0.99))
    notes = redeclare(study, declaration(stages=("cross_device",))).notes
    assert any("cross_subject is no longer" in note and "fail" in note for note in notes)
    other = replace(declaration().structural[0], held_out={"subject": ("y",)})
    verdict = redeclare(study, replace(declaration(), stages=(other,)))
    assert any("they were subject x (fail)" in note for note in verdict.stages[0].notes)
    assert not any("cross_subject is no longer" in note for note in verdict.notes)


def test_reading_changes_nothing(study):
    def contents():
        return {path: path.read_bytes() for path in study.folder.rglob("*") if path.is_file()}

    before = contents()
    assert study.confusion(member(study, 0)).to_numpy().sum() == 200
    assert Study.open(f"sqlite:///{study.folder / fmt.DATABASE}").verdict().status == "pass"
    assert contents() == before


def test_a_store_that_died_in_a_write_still_opens(study, tmp_path):
    with closing(sqlite3.connect(study.folder / fmt.DATABASE)) as connection:
        connection.execute("PRAGMA cache_size = 1")  # so that the half-done change reaches the file
        connection.execute("UPDATE tags SET value = 'half'")
        crashed = shutil.copytree(study.folder, tmp_path / "crashed")
    assert (crashed / f"{fmt.DATABASE}-journal").exists()
    assert Study.open(crashed).verdict().status == "pass"


def test_missing_foreign_and_newer_stores_are_refused(study, tmp_path):
    with pytest.raises(StoreError, match="no study"):
        Study.open(tmp_path / "mistyped")
    assert not (tmp_path / "mistyped").exists()
    (tmp_path / fmt.DATABASE).write_text("not a database")
    with pytest.raises(StoreError, match="cannot be read"):
        Study.open(tmp_path)
    sql(study, "UPDATE experiment_tags SET value = '99' WHERE key = ?", fmt.VERSION_TAG)
    with pytest.raises(StoreError, match="format 99"):
        Study.open(study.folder)
    sql(study, "DELETE FROM experiment_tags")
    with pytest.raises(StoreError, match="not a trueshift study"):
        Study.open(study.folder)
