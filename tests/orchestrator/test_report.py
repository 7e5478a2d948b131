"""The library, the report and `verify` on one real store."""

import base64
import csv
import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from html import escape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import reported
import stores

from trueshift.analysis import AnalysisError, Study, assess, plots, side_by_side
from trueshift.analysis.report import render
from trueshift.analysis.report.formats import picture
from trueshift.analysis.report.page import SECTIONS
from trueshift.analysis.store.local import artifact_folder
from trueshift.orchestrator.cli import main
from trueshift.orchestrator.study.reporting import publish_report
from trueshift.orchestrator.tracking.place import writing


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return reported.build(tmp_path_factory.mktemp("reported") / "walks <b>")


@pytest.fixture(scope="module")
def study(folder):
    return Study.open(folder)


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


@pytest.fixture(scope="module")
def page(folder):
    store = (folder / "mlflow.db").read_bytes(), sorted(folder.glob("artifacts/**/*"))
    assert main(["report", str(folder), "--beside", str(folder), "--csv", str(folder.parent / "csv")]) == 0
    assert store == ((folder / "mlflow.db").read_bytes(), sorted(folder.glob("artifacts/**/*")))
    return (folder / "report.html").read_text(encoding="utf-8")


def edit(folder, statement, *values):
    with closing(sqlite3.connect(folder / "mlflow.db")) as connection, connection:
        assert connection.execute(statement, values).rowcount


def run_id(study, key="c0-cross_subject-None"):
    return study.snapshot().trainings[key].run_id


def test_only_the_declared_data_splits_and_roles_are_compared(study):
    heldout = study.runs.query(
        "scored_on == 'heldout' and run_key.str.startswith('c') and role != 'conformal'"
    )
    medians = heldout.pivot_table("precision_present", "config_hash", "stage", "median")
    gaps = study.optimism_gaps().set_index("stage")
    for stage in reported.STAGES:
        assert gaps.loc[stage, "median"] == pytest.approx((medians["random"] - medians[stage]).median())
    assert study.scores()["cross_subject"].to_dict() == medians["cross_subject"].to_dict()


def test_other_runs_do_not_move_a_configurations_score(copy):
    before = Study.open(copy).scores()
    for key in ("older data", "older split", "conformal", "rotation s2 0", "rotation s2 1"):
        edit(copy, "UPDATE latest_metrics SET value = 0 WHERE run_uuid = ?", run_id(Study.open(copy), key))
    assert Study.open(copy).scores().equals(before)


def test_figures_are_never_stale_unless_frozen(copy):
    study = Study.open(copy)
    frozen = study.frozen()
    assert study.optimism_gaps()["pairs"].tolist() == [6, 6]
    edit(copy, "UPDATE runs SET status = 'RUNNING' WHERE run_uuid = ?", run_id(study))
    assert study.optimism_gaps()["pairs"].tolist() == [6, 5]
    assert frozen.optimism_gaps()["pairs"].tolist() == [6, 6]


def test_ageing_uses_the_declared_adjacency_and_says_where_all_rows_were_scored(study):
    members = study.verdict().stages[1].run_ids
    early, late = ([study.decomposition(one, name) for one in members] for name in reported.CAMPAIGNS)
    (key,) = study.runs.query("run_id == @members[0] and scored_on == '2'")["scoring"]
    stored = study.snapshot().scoring(members[0], key)
    assert stored.about.tolerated is None and early[0].boundary != 0
    assert study.scoring(members[0], "2").about.tolerated == study.declaration.tolerated
    assert not early[0].notes and "known groups" in late[0].notes[0]
    row = study.ageing().query("trained_under == 'cross_subject'").iloc[0]
    assert row["boundary"] == pytest.approx(np.mean([one.boundary for one in early]))
    assert row[["inventory", "composition", "boundary", "residual"]].sum() == pytest.approx(row["loss"])
    assert study.ageing(most=2)["models"].max() == 2
    assert list(study.descent()["campaign"].dropna().unique()) == list(reported.CAMPAIGNS)


def test_ageing_is_compared_on_matched_configurations(study):
    later = study.runs.query("scored_on == '2' and run_key.str.startswith('c') and role != 'conformal'")
    medians = later.pivot_table("precision_present", "config_hash", "trained_under", "median")
    first = study.ageing_by_stage("2").iloc[0]
    assert (first["quantity"], first["stage_a"], first["stage_b"]) == ("score", "random", "cross_device")
    assert first["median"] == pytest.approx((medians["random"] - medians["cross_device"]).median())


def test_the_budget(study):
    assert study.rotation()["group"].tolist() == list(reported.ROTATED)
    budget = study.uncertainty_budget().fillna({"stage": "all"}).set_index(["stage", "source"])
    assert budget["kind"]["cross_subject"].to_dict() == {
        "training randomness": "quantified",
        "class composition": "quantified",
        "choice of scored recordings": "quantified",
        "choice of held-out group": "quantified",
        "real change over time": "bounded",
    }
    assert budget["low"]["cross_subject", "training randomness"] == study.verdict().stages[1].q05
    assert budget["kind"]["cross_device", "choice of held-out group"] == "declared"
    assert budget["note"]["cross_device", "coupling"] == "Each subject has their own devices."
    assert "<em>rust</em>" in budget.loc["all"].index


def test_two_studies_and_two_ensembles(study):
    both = side_by_side(study, study)
    assert both["study"].unique().tolist() == ["walks <b> (1)", "walks <b> (2)"]
    assert both["gap"].dropna().tolist() == 2 * study.optimism_gaps()["median"].tolist()
    assert study.compare_ensembles("c5", "c5", "cross_subject").probability == 0.5
    with pytest.raises(AnalysisError, match=r"These have: lstm \(c5\)\.$"):
        study.compare_ensembles("c5", "c0", "cross_subject")


def test_the_page_has_every_section_and_needs_nothing_else(page):
    opt_in = {
        "people",
        "classes",
        "ranking",
        "learning",
        "support",
        "activity",
        "agreement",
        "sets",
        "conformal",
    }
    always = [section.name for section in SECTIONS if section.name not in opt_in]
    assert re.findall(r'class="section" id="(\w+)"', page) == [*always, "words"]
    assert "simulated data" in page and "no legal assessment" in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    words = re.sub(r'src="[^"]*"', "", page)
    assert not re.search(r"\b(nan|None|NaN)\b|url\(|@import|secret", words)


def test_names_stay_text_in_the_page_and_its_plots(page):
    assert not re.search("<(script|marquee|em|i|u|s)>", page)
    pictures = [base64.b64decode(data) for data in re.findall(r'base64,([^"]*)"', page)]
    drawn = {node.text for picture in pictures for node in ElementTree.fromstring(picture).iter()}
    assert {*reported.FEATURES, *reported.CAMPAIGNS} <= drawn
    assert all(escape(name) in page for name in (*reported.CLASSES, *reported.FEATURES))


def test_names_stay_text_in_the_tables(page, folder):
    cells = {
        cell
        for path in (folder.parent / "csv").iterdir()
        for row in csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
        for cell in row
    }
    assert {"'=world", "'=Steel doors were replaced."} <= cells
    assert not any(cell.startswith("=") for cell in cells)


def test_a_matrix_of_95_classes_is_labelled_sparsely():
    matrix = stores.scoring(0.7, classes=tuple(f"$ {n} \\" for n in range(95))).confusion
    figure = plots.confusion(matrix)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert len(figure.axes[0].get_xticklabels()) == 32


def test_names_stay_text_in_a_drawn_matrix():
    figure = plots.confusion(stores.scoring(0.7, classes=reported.CLASSES).confusion)
    svg = base64.b64decode(picture(figure)["source"].partition(",")[2])
    assert {"$x_{1$", "=1+1", "_d", "Büro 走廊"} <= {node.text for node in ElementTree.fromstring(svg).iter()}


def test_long_names_stay_distinct_in_a_plot():
    names = [f"participant of the northern site {number} with the sensor on the left" for number in range(12)]
    with plots.narrow():
        figure = plots.confusion(stores.scoring(0.7, classes=tuple(names)).confusion)
    assert len({label.get_text() for label in figure.axes[0].get_yticklabels()}) == 12


@pytest.mark.parametrize(("score", "how"), [(0.999, "is better than"), (0.01, "is no better than")])
def test_the_random_split_is_called_better_only_where_it_is(study, score, how):
    verdict = study.verdict()
    verdict = replace(verdict, upper_bound=replace(verdict.upper_bound, precision=score))
    same_data = next(stage for stage in verdict.stages if stage.name == verdict.deciding.name)
    assert same_data.campaign is None
    assert f"which {how} the held-out median of {same_data.median:.3f}" in verdict.random_split


def test_the_claim_that_decided_comes_first_in_each_section(study, page):
    title = escape(study.verdict().deciding.title)
    assert f"The claim that decided: {title}." in page
    for name, start in {"why": "<h3>", "confusion": "<h3>", "risk": '<th scope="row">'}.items():
        assert page.partition(f'id="{name}"')[2].partition(start)[2].startswith(title)


def test_plots_that_the_page_does_not_use():
    scores = [0.7, 0.8, 0.9]
    (axes,) = plots.ensemble(scores, assess(scores, classes=5), "$").axes
    assert axes.collections[0].get_offsets()[:, 0].tolist() == scores
    (axes,) = plots.curves(pd.DataFrame({"train_loss": [2, 1], "stopping_loss": [3, 2]})).axes
    assert [list(line.get_ydata()) for line in axes.lines] == [[2, 1], [3, 2]]


def test_importance_is_drawn():
    table = pd.DataFrame({"stage": "cross_device", "key": ["$a", "b"], "importance": [0.25, 0.75]})
    (axes,) = plots.importance(table).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["b", "$a"]
    assert [(bar.get_y() > 0, bar.get_width()) for bar in axes.patches] == [(True, 0.25), (False, 0.75)]


def test_the_library_imports_little_and_the_plots_no_pyplot():
    code = (
        "import sys, trueshift.analysis\n"
        "assert not {'matplotlib', 'scipy.stats', 'sklearn', 'mlflow'} & set(sys.modules)\n"
        "import trueshift.analysis.report\n"
        "assert not {'matplotlib.pyplot', 'torch', 'ray'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_study_without_runs_is_published_with_reasons(copy):
    with writing(copy) as writer:
        stores.declare(writer, replace(stores.unchosen(stores.declaration()), data="new"))
        page = publish_report(writer).read_text(encoding="utf-8")
        declaration = writer.study.snapshot().document_runs("declaration")[-1].run_id
    assert "report.html" in [item.path for item in stores.client_of(copy).list_artifacts(declaration)]
    assert not {"descent", "ensembles", "confusion", "ageing", "gaps"} & set(re.findall(r'id="(\w+)"', page))
    assert "has not yet chosen a candidate" in page and "no later campaign" in page


def test_the_report_names_missing_files(copy):
    for path in copy.glob("artifacts/*/artifacts/scorings"):
        shutil.rmtree(path)
    assert "has no scorings/heldout.npz" in render(Study.open(copy))


def test_a_report_is_not_written_over_another_kind_of_file(folder, capsys):
    assert main(["report", str(folder), "--out", str(folder / "mlflow.db")]) == 2
    assert "does not end in .html" in capsys.readouterr().err


def test_an_untouched_study_verifies(folder, capsys):
    assert main(["verify", str(folder), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["ok"] and found["runs"] == len(Study.open(folder).snapshot().trainings)


def test_a_column_multiplied_by_four_fifths_is_caught_in_every_run(copy, capsys):
    edit(copy, "UPDATE latest_metrics SET value = 0.8 * value WHERE key = 'precision_macro'")
    assert main(["verify", str(copy)]) == 1
    printed, runs = capsys.readouterr().out, Study.open(copy).runs.query("outcome != 'pruned'")["run_id"]
    assert all(one in printed for one in runs) and printed.count("(×0.8)") == runs.nunique()


@pytest.mark.parametrize(
    ("statement", "what"),
    [
        ("UPDATE latest_metrics SET value = 0 WHERE key = 'later-0-cross_subject/oops'", "oops"),
        ("DELETE FROM latest_metrics WHERE key = 'recall_macro'", "recall_macro"),
        ("UPDATE latest_metrics SET value = 0 WHERE key = 'overlap'", "overlap"),
        ("UPDATE tags SET value = replace(value, ': 5', ': 6') WHERE key LIKE '%scoring.heldout'", "classes"),
        ("DELETE FROM tags WHERE key LIKE '%scoring.heldout'", "summary"),
        ("UPDATE tags SET value = 'c5' WHERE key = 'config_hash'", "config_hash"),
        ("UPDATE params SET value = '7' WHERE key = 'window.step'", "window.step"),
        ("UPDATE tags SET value = 'c0-random-None' WHERE key = 'run_key'", "run key"),
    ],
)
def test_an_edit_of_one_run_is_named(copy, study, statement, what):
    edit(copy, f"{statement} AND run_uuid = ?", run_id(study))
    differences = Study.open(copy).verify().differences
    assert {one.run_id for one in differences} == {run_id(study)}
    assert what in {one.what for one in differences}


@pytest.mark.parametrize("damage", ["missing", "cut", "matrix", "out of range"])
def test_a_damaged_scoring_is_named(copy, study, damage):
    path, scoring = (
        artifact_folder(copy, run_id(study)) / "scorings/heldout.npz",
        study.snapshot().scoring(run_id(study), "heldout"),
    )
    strange = {**scoring.arrays, "predicted": scoring.arrays["predicted"] + 50}
    path.unlink()
    if damage != "missing":
        damaged = {
            "matrix": replace(scoring, counts=scoring.counts.T),
            "out of range": replace(scoring, arrays=strange),
        }
        path.write_bytes(damaged[damage].to_bytes() if damage in damaged else scoring.to_bytes()[:300])
    (difference,) = Study.open(copy).verify().differences
    assert (difference.run_id, difference.scoring) == (run_id(study), "heldout")
