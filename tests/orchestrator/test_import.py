import json
import shutil

import pandas as pd
import pytest
import stores

from trueshift.analysis import Study
from trueshift.orchestrator.cli import main
from trueshift.orchestrator.importing import open_table, runs_of
from trueshift.orchestrator.tracking.place import writing
from trueshift.trainers.data.reading import Journal
from trueshift.trainers.data.spec import DataSpec

HEADER = "stage,precision_macro,classes,repeat"


def archive():
    """Four configurations. The last is repeated 59 times, and all its repeats score the same."""
    rows = [
        {"stage": stage, "precision_macro": top - n / 50, "role": "screening", "lr": lr, "feature_set": name}
        for n, (lr, name) in enumerate(
            [(0.001, "magnitude"), (0.01, "magnitude"), (0.001, "007"), (0.01, "=$x$")]
        )
        for stage, top in (("random", 0.99), ("cross_subject", 0.5))
    ]
    rows += [rows[-1] | {"role": "repeat", "precision_macro": 0.25}] * 59
    return pd.DataFrame(rows).assign(classes=95, run_id=[f"r{n}" for n in range(len(rows))])


def read_runs(path, spec, journal, ignore=()):
    return runs_of(open_table(path, spec, journal), journal, ignore)


def run_import(table, study, *flags):
    path = study.with_name("table.csv")
    path.write_text(table if isinstance(table, str) else table.to_csv(index=False), encoding="utf-8")
    return main(["import", str(path), str(study), *flags])


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported") / "archive"
    assert run_import(archive(), folder, "--k", "10") == 0
    return folder


@pytest.fixture
def copy(imported, tmp_path):
    return shutil.copytree(imported, tmp_path / "copy")


@pytest.fixture
def no_report(monkeypatch):
    """Drawing the page takes longer than all else here."""
    monkeypatch.setattr("trueshift.orchestrator.study.reporting.render", lambda study: "")


def test_runs_are_judged_as_they_stand_and_equal_scores_all_count(imported, capsys):
    study = Study.open(imported)
    verdict = study.verdict()
    (stage,) = verdict.stages
    assert (verdict.status, verdict.verifiable, stage.n, stage.threshold) == ("pass", False, 59, 10 / 95)
    assert verdict.candidate_values == {"feature_set": "=$x$", "lr": 0.01}
    assert study.optimism_gaps()["median"].tolist() == pytest.approx([0.49])
    assert study.distributions()["group"].unique().tolist() == ["007", "=$x$", "magnitude"]
    assert "imported, not verifiable" in (imported / "report.html").read_text(encoding="utf-8")
    assert main(["verify", str(imported)]) == 0
    assert capsys.readouterr().out == "67 imported runs are not verifiable: they have no predictions.\n"


def test_a_second_import_adds_nothing_and_keeps_the_threshold(copy, capsys, no_report):
    assert run_import(archive(), copy, "--json") == 0
    assert json.loads(capsys.readouterr().out)["added"] == 0
    assert len(Study.open(copy).snapshot().stored) == 68


def test_a_raised_threshold_is_declared_and_said(copy, no_report):
    assert run_import(archive(), copy, "--floor", "0.3") == 0
    (stage,) = Study.open(copy).verdict().stages
    assert stage.status == "fail" and any("changed after a verdict" in note for note in stage.notes)


def test_bad_runs_stay_when_a_later_table_leaves_them_out(copy, no_report):
    bad = archive().tail(4).assign(precision_macro=0.0, repeat=range(4))
    assert run_import(bad, copy) == run_import(archive(), copy) == 0
    (stage,) = Study.open(copy).verdict().stages
    assert (stage.status, stage.n) == ("fail", 63)


def test_a_named_candidate_without_repeats_cannot_pass(copy, no_report, capsys):
    assert run_import(archive(), copy, "--candidate", "feature_set=magnitude") == 2
    assert "fits 2 configurations" in capsys.readouterr().err
    assert run_import(archive(), copy, "--candidate", "feature_set=magnitude", "--candidate", "lr=1e-3") == 0
    verdict = Study.open(copy).verdict()
    assert (verdict.status, verdict.candidate_values["lr"]) == ("provisional", 0.001)


def test_oops_and_recall_guard_an_imported_stage(copy, no_report):
    later = (
        archive()
        .tail(3)
        .assign(stage="Cross-Time", classes=42, trained_classes=95, oops=0.3, recall_macro=0.2)
    )
    assert run_import(later.assign(precision_macro=0.9), copy) == 0
    stage = Study.open(copy).verdict().stages[-1]
    assert (stage.stage, stage.status, round(stage.oops_ceiling, 3)) == ("cross_time", "fail", 0.279)
    assert stage.recall_threshold == 10 / 42


def test_a_stored_run_is_never_changed(copy, capsys):
    assert run_import(archive().assign(precision_macro=0.9), copy) == 2
    assert "never changed" in capsys.readouterr().err


def test_a_trained_study_is_refused(copy, capsys):
    with writing(copy) as writer:
        stores.declare(writer, stores.declaration())
    assert run_import(archive(), copy) == 2
    assert "--beside" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("stage,classes\ncross_a,5", "no column precision_macro"),
        (HEADER, "no row of a run"),
        (f"{HEADER}\ncross_a,85,5,", 'row 2: "85" must be a share'),
        (f"{HEADER}\ncross_a,0.5,5,0\ncross_a,,5,1", "row 3 has no score"),
        (f"{HEADER}\ncross_a,0.5,5,0\ncross_a,low,5,1", '"low" is not a number'),
        (f"{HEADER}\nrandom 80/20,0.5,5,", "must be random or cross_"),
        (f"{HEADER}\nrandom,0.5,5,", "random split alone"),
        (f"{HEADER}\ncross_a,0.5,1,", "classes is 1"),
        (f"{HEADER}\ncross_a,0.5,5,0\ncross_a,0.5,6,1", "differ in their number of classes"),
        (f"{HEADER}\ncross_a,0.5,5,0\ncross_a,0.6,5,0", "both repeat 0"),
        (f"{HEADER},recall_macro\ncross_a,0.9,5,0,0.1\ncross_a,0.9,5,1,", "row 3 has no recall_macro"),
        (f"{HEADER},run_id\ncross_a,0.5,5,0,x\ncross_a,0.6,5,1,x", "both the run x"),
        (f"{HEADER},oops\ncross_a,0.9,5,0,0.4", "trained_classes"),
    ],
)
def test_a_bad_table_leaves_no_study(tmp_path, capsys, table, message):
    assert run_import(table, tmp_path / "study") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "study").exists()


def test_every_way_of_saving_gives_the_same_runs(tmp_path):
    table = archive()
    table.to_csv(tmp_path / "plain.csv")
    table.to_parquet(tmp_path / "a.parquet")
    table.to_csv(tmp_path / "german.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    shown = table.assign(
        precision_macro=table["precision_macro"].map("{:.0%}".format), lr=table["lr"].map("{:.0e}".format)
    )
    shown.rename(columns={"stage": "Stage"}).to_csv(
        tmp_path / "a.tsv", sep="\t", index=False, encoding="utf-16"
    )
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Read me": ["From the cluster"]}).to_excel(book, sheet_name="notes", index=False)
        table.to_excel(book, sheet_name="runs", index=False, startrow=2)
        for (cell,) in book.sheets["runs"].iter_rows(min_col=5, max_col=5):
            cell.data_type = "s"  # or `=$x$` would be saved as a formula

    def read(path):
        runs = read_runs(path, DataSpec(), Journal())
        return [(run.run_key, run.values, round(run.figures["precision_present"], 9)) for run in runs]

    expected = read(tmp_path / "plain.csv")
    assert len(expected) == 67
    assert {path.name: read(path) == expected for path in tmp_path.iterdir()} == dict.fromkeys(
        ["plain.csv", "a.parquet", "german.csv", "a.tsv", "a.xlsx"], True
    )


def test_a_numbered_run_counts_once_and_ignored_columns_split_no_ensemble(tmp_path):
    (tmp_path / "a.csv").write_text(
        f"{HEADER},loss\ncross_a,0.5,5,0,1.1\ncross_a,0.5,5,0,1.1\ncross_a,0.5,5,1,1.2"
    )
    runs = read_runs(tmp_path / "a.csv", DataSpec(), journal := Journal(), ignore=["loss"])
    assert [(run.role, run.repeat, run.values) for run in runs] == [("repeat", 0, {}), ("repeat", 1, {})]
    assert journal.counts == {"rows that repeat a numbered run, counted once": 1}


def repeats(n, **columns):
    scores = [0.8 + index / 1000 for index in range(n)]
    return pd.DataFrame({"stage": "cross_a", "precision_macro": scores, "classes": 8, **columns})


@pytest.mark.parametrize("split", ["train", "TrainVal", "random"])
def test_scores_on_the_training_side_are_refused(tmp_path, capsys, split):
    assert run_import(repeats(59, split=split), tmp_path / "study") != 0
    assert f'split is "{split}"' in capsys.readouterr().err


def test_the_random_stage_may_say_that_its_split_is_random(tmp_path):
    table = archive().assign(split=lambda rows: rows["stage"])
    assert run_import(table, tmp_path / "study", "--ignore", "split") == 0
    assert run_import(table, tmp_path / "other") == 0


def test_further_scores_are_no_hyperparameters(tmp_path):
    table = repeats(59, recall_macro=0.8).eval("mcc = precision_macro - 0.1")
    table = table.eval("balanced_accuracy = precision_macro")
    assert run_import(table, tmp_path / "study") == 0
    assert Study.open(tmp_path / "study").runs["config_hash"].nunique() == 1


def judged(table, study):
    assert run_import(table, study) == 0
    return Study.open(study).verdict().stages[0]


@pytest.mark.parametrize(
    ("table", "status", "words"),
    [
        (repeats(59, repeat=range(0, 590, 10)), "pass", ""),
        (repeats(59, seed=42), "provisional", "58 repeats have the seed"),
        (pd.concat([repeats(30, run_id=range(30))] * 2), "provisional", "59"),
        (pd.concat([repeats(30, seed=range(30))] * 2), "provisional", "30 repeats have the seed"),
        (repeats(62, outcome=["ok"] * 59 + ["pruned"] * 3), "provisional", "3 repeats were pruned"),
        (repeats(59, repeat=[*range(58), 60]), "provisional", "skip 2"),
        (repeats(59, repeat=range(5, 64)), "provisional", "skip 4"),
        (repeats(59, seed=[*range(42, 70), *range(73, 104)]), "provisional", "seeds count up, but skip 3"),
        (repeats(59, seed=[n**3 for n in range(59)]), "pass", ""),
        (pd.concat([repeats(59), repeats(64).assign(stage="cross_b")]), "provisional", "59 in cross_a, 64"),
        (
            pd.concat([repeats(59, lr=1), repeats(59, lr=2).assign(precision_macro=0.7)]),
            "provisional",
            "best of 2",
        ),
        (repeats(60, repeat=range(60), crash=[""] * 59 + ["NaN loss"]), "provisional", '"crash"'),
        (pd.concat([repeats(20), repeats(45)]), "provisional", "stand twice"),
        (repeats(59, seed=range(59)).assign(precision_macro=0.9), "provisional", "very same scores"),
        (repeats(59, seed=range(59)).assign(precision_macro=1.0), "pass", ""),
        (repeats(60).assign(precision_macro=[0.9, 0.95] * 30), "pass", ""),
        (repeats(59, epochs=range(1, 60)), "provisional", "one training's log"),
        (repeats(59, stop_on="heldout"), "provisional", "stopped on the held-out"),
        (repeats(59, **{"train.stop_on": "Held-out"}), "provisional", "stopped on the held-out"),
    ],
    ids=[
        "whole",
        "one seed",
        "listed twice",
        "same seeds",
        "pruned",
        "gaps",
        "late start",
        "seeds skip",
        "drawn seeds",
        "unequal",
        "best by score",
        "set apart",
        "exported twice",
        "equal scores",
        "perfect",
        "coarse",
        "epochs",
        "stopped",
        "spelt otherwise",
    ],
)
def test_only_a_whole_and_independent_ensemble_passes(tmp_path, no_report, table, status, words):
    stage = judged(table, tmp_path / "study")
    assert stage.status == status and words in " ".join(stage.reasons)


def test_a_finding_is_lifted_only_by_a_reason_which_later_imports_keep(tmp_path, no_report, capsys):
    table, study = repeats(59, repeat=range(5, 64)), tmp_path / "study"
    assert run_import(table, study, "--accept", "incomplete_import") == 2
    assert run_import(table, study, "--accept", "incomplete_import=0 to 4 were a pilot") == 0
    assert "Reason: 0 to 4 were a pilot" in " ".join(capsys.readouterr().out.split())
    assert judged(table, study).status == "pass"


def test_a_run_with_an_error_stays_in_its_ensemble(tmp_path, no_report):
    crashed = repeats(5, error="loss is NaN").assign(precision_macro=0.0)
    stage = judged(pd.concat([repeats(59), crashed]), tmp_path / "study")
    assert (stage.status, stage.n) == ("fail", 64)


def test_topping_up_an_ensemble_that_did_not_pass_gains_nothing(tmp_path, no_report):
    table = repeats(93, repeat=range(93))
    table.loc[0, "precision_macro"] = 0.05
    assert judged(table, tmp_path / "whole").status == "pass"
    assert judged(table[:59], tmp_path / "study").status == "provisional"
    stage = judged(table[59:], tmp_path / "study")
    assert (stage.status, stage.n) == ("provisional", 93) and "topped up" in stage.reasons[0]
    assert not any("first time" in note for note in stage.notes)


def test_errors_and_notes_name_the_flags(tmp_path, no_report, capsys):
    table = tmp_path / "data.decimal.csv"  # the file's name is no key, and stays as it is
    table.write_text('stage,precision_macro,classes\ncross_a,1,"1,000"\n')
    assert main(["import", str(table), str(tmp_path / "study")]) == 2
    error = capsys.readouterr().err
    assert error.startswith("error: data.decimal.csv, column") and 'Set --decimal to "," or "."' in error
    table.write_text(f"My runs\n{HEADER}\ncross_a,0.5,5,0\ncross_a,0.6,5,1\n")
    assert main(["import", str(table), str(tmp_path / "study")]) == 0
    assert "took row 2 as the header (--header-row)." in capsys.readouterr().err


def test_a_column_that_keeps_the_stages_apart_is_named(tmp_path, capsys, no_report):
    table = archive().assign(held_out=lambda runs: runs["stage"].map({"random": "-", "cross_subject": "s1"}))
    assert run_import(table, tmp_path / "study") == 0
    said = capsys.readouterr().err
    assert "--ignore held_out" in said and "--ignore lr" not in said


def test_balanced_accuracy_is_not_passed_over_where_it_is_the_only_recall(tmp_path, capsys):
    table = repeats(59, balanced_accuracy=0.35)
    assert run_import(table, tmp_path / "study") == 2
    assert "call it recall_macro" in capsys.readouterr().err


@pytest.mark.parametrize("column", ["test_subject", "left_out_patient", "held_out", "test_group"])
def test_the_people_may_be_named_as_the_tested_ones(tmp_path, no_report, column):
    table = repeats(20, fold=range(20), **{column: list("abcdefghijklmnopqrst")}).assign(
        stage="cross_subject"
    )
    assert run_import(table, tmp_path / "study") == 0
    verdict = Study.open(tmp_path / "study").verdict()
    assert verdict.status == "pass"
    assert verdict.population is not None


@pytest.mark.parametrize("form", ["s{},s{}", "['s{}', 's{}']", "[{} {}]", "s{} s{}", "s{}+s{}"])
def test_a_pair_of_people_is_not_counted_as_one(tmp_path, capsys, form):
    pairs = [form.format(number, number + 1) for number in range(20)]
    table = repeats(20, fold=range(20), held_out=pairs).assign(stage="cross_subject")
    assert run_import(table, tmp_path / "study") == 2
    assert "seems to name several people" in capsys.readouterr().err


@pytest.mark.parametrize("column", ["gpu", "hostname", "slurm_job_id"])
def test_where_a_run_trained_is_no_hyperparameter(tmp_path, column):
    table = archive()
    table.assign(**{column: table.index % 2}).to_csv(tmp_path / "runs.csv", index=False)
    runs = read_runs(tmp_path / "runs.csv", DataSpec(), Journal())
    assert len({run.config_hash for run in runs}) == 4


@pytest.mark.parametrize("has_recall", [True, False])
def test_a_candidate_without_the_recall_on_which_the_last_one_missed_does_not_pass(
    tmp_path, no_report, has_recall
):
    first = repeats(30, fold=range(30), subject=range(30), recall_macro=0.3, lr=0.01)
    first = first.assign(stage="cross_subject")
    assert run_import(first, tmp_path / "study") == 0
    second = first.assign(lr=0.02, recall_macro=0.8).eval("precision_macro = precision_macro - 0.01")
    second = second if has_recall else second.drop(columns="recall_macro")
    assert run_import(second, tmp_path / "study", "--candidate", "lr=0.02") == 0
    blocking = {one.key for one in Study.open(tmp_path / "study").verdict().findings if one.blocks}
    assert blocking == (set() if has_recall else {"rule_relaxed/recall_macro"})
