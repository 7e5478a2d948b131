"""The examples of the README and of the short guides run as they are written, and say what the pages do."""

import ast
import io
import json
import re
import shlex
from pathlib import Path

import commands
import numpy as np
import pandas as pd
import pytest
import yaml
from recordings import pockets, pulses
from sklearn.naive_bayes import GaussianNB

from trueshift.analysis import Study

ROOT = Path(__file__).parents[1]
PEOPLE = 17


def blocks(page, kind):
    return re.findall(rf"^```{kind}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.S | re.M)


def command_with(page, text):
    """The words after `trueshift` in the page's one line that has this text."""
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    (line,) = (line for line in lines if text in line)
    return shlex.split(line, comments=True)[1:]


def run_block(cli, block):
    """What each command of the block printed."""
    printed = []
    for line in block.splitlines():
        code, out, err = cli(*shlex.split(line, comments=True)[1:])
        assert code == 0, (line, out, err)
        printed.append(out)
    return printed


def values_of(block, names):
    """Runs the block, and gives the value of each line that is an expression."""
    values = []
    for statement in ast.parse(block).body:
        if isinstance(statement, ast.Expr):
            values.append(eval(ast.unparse(statement), names))
        else:
            exec(ast.unparse(statement), names)
    return values


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def examples():
    return commands.examples(people=PEOPLE, apart=6.0)


@pytest.mark.slow
def test_files_get_a_verdict_that_opens_with_five_words(cli):
    pockets("walks", [[1, 2, 3]] * PEOPLE)
    assert cli(*command_with("README.md", "trueshift init"))[0] == 0
    quick = ["cluster=debug", "protocol.rotate_repeats=1", "train.batch_size=32", "train.max_epochs=15"]
    assert cli(*command_with("README.md", "run walks.yaml"), *quick)[0] == 0
    code, out, _ = cli(*command_with("README.md", "trueshift verdict"))
    assert code == 0
    opening = out.strip().split("\n\n")[0]
    assert opening.startswith("Verdict: PASS.")
    assert "Rule: precision_present above 0.8 and recall_macro above 0.8" in opening
    assert not re.findall("stage|candidate|member|ensemble|repeat|claim|bound|screening|attempt", opening)


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/guides/arrays.md"])
def test_arrays_get_a_verdict(page, examples, cluster):
    index, points = examples
    people = index["subject"]
    names = {"model": GaussianNB(), "X": points, "y": index["label"], "people": people, "groups": people}
    (verdict,) = values_of(blocks(page, "python")[0], names)
    assert verdict.status == "pass"
    assert verdict.rule == ("precision_present above 0.8", "recall_macro above 0.8")


@pytest.mark.slow
def test_a_command_gets_a_verdict(cli, tmp_path):
    commands.write_study(tmp_path, commands.examples(apart=6.0))
    words = command_with("README.md", "model.command")
    code, out, err = cli(*words, "cluster=debug", "protocol.repeats=2", "study=study")
    assert code == 0, err
    assert "Verdict: PROVISIONAL" in out
    (stage,) = Study.open("study").verdict().stages
    assert stage.median > 0.95


def test_a_table_of_predictions_gets_a_verdict(cli, examples):
    index, points = examples
    table = index.assign(fold=index["subject"], predicted=np.array([*"abc"])[points.argmax(axis=1)])
    table.loc[::50, "predicted"] = "a"
    columns = blocks("docs/guides/predictions.md", "csv")[0].splitlines()[0].split(",")
    table[columns].to_csv("predictions.csv", index=False)
    assert cli(*command_with("README.md", "trueshift import"))[0] == 0
    assert cli("verdict", "studies/mine")[0] == 0

    names = {"frame": pd.read_csv("predictions.csv")}
    (verdict,) = values_of(blocks("docs/guides/predictions.md", "python")[0], names)
    assert verdict.headline == Study.open("studies/mine").verdict().headline


@pytest.mark.slow
def test_the_demo_prints_what_the_page_shows(cli):
    """With one configuration of its eight, and five trainings of its 59."""
    small = ["cluster=debug", "~search.space", "window.step=12", "protocol.repeats=5"]
    code, out, err = cli("run", "example=watch", *small)
    assert code == 0, err
    shown = blocks("README.md", "text")[0].splitlines()
    assert [line for line in shown if line not in (*out.splitlines(), "…")] == []


@pytest.fixture
def walks_config(cli):
    """Writes `walks.yaml` for six people, with what a page adds to it."""

    def write(page=None, **protocol):
        pockets("walks", [[1, 2, 3]] * 6)
        assert cli(*command_with("README.md", "trueshift init"))[0] == 0
        config = yaml.safe_load(Path("walks.yaml").read_text())
        config["cluster"] = {"name": "debug"}
        config["protocol"] = {"population": "subject", "share": 0.3, "rotate_repeats": 1}
        config["train"] |= {"max_epochs": 10, "batch_size": 32}
        for section, keys in yaml.safe_load(blocks(page, "yaml")[0]).items() if page else ():
            config[section] |= keys
        config["protocol"] |= protocol
        Path("walks.yaml").write_text(yaml.safe_dump(config))

    return write


@pytest.mark.slow
def test_a_study_is_developed_questioned_and_shipped(cli, walks_config):
    walks_config("docs/guides/develop.md", develop_on=["p01", "p02"])
    _, ideas, verdict = run_block(cli, blocks("docs/guides/develop.md", "sh")[0])
    assert "forest" in ideas
    assert "gru" in ideas
    assert "judged on 4 of them" in verdict

    errors, answers, _ = values_of(blocks("docs/guides/why.md", "python")[0], {})
    assert len(errors) >= 4 * 3
    assert answers["subject"].nunique() == 1
    verdict, *_ = values_of(blocks("docs/reference/python.md", "python")[0], {})
    assert verdict.status == "pass"
    assert Path("gaps.pdf").stat().st_size

    pockets("new", [[1, 2, 3]], first=31)
    Path("new/p31").rename("new-recordings")
    run_block(cli, blocks("docs/guides/shipping.md", "sh")[0])
    assert set(pd.read_csv("predictions.csv")["predicted"]) == {"sitting", "walking", "running"}
    samples = pd.read_csv("new-recordings/walking_1.csv")
    names = {"samples": samples, "windows": samples.filter(like="acc").to_numpy()[None, :20]}
    for predicted in values_of(blocks("docs/guides/shipping.md", "python")[0], names):
        assert set(predicted["predicted"]) == {"walking"}


@pytest.mark.slow
def test_a_model_is_judged_after_a_support_and_adapted(cli, walks_config):
    walks_config("docs/guides/support.md", support={"per_class": 3})
    assert "adapted" in run_block(cli, "trueshift run walks.yaml")[0]
    pockets("new", [[1, 2, 3]], first=31)
    Path("new/p31").rename("anna")
    Path("anna/walking_2.csv").rename("anna-later.csv")
    *_, predicted = run_block(cli, blocks("docs/guides/support.md", "sh")[0])
    assert set(pd.read_csv(io.StringIO(predicted))["predicted"]) == {"walking"}


def test_the_page_on_targets_plans(cli):
    columns = {"x": "ppg", "y": "acc_x", "z": "acc_y", "pulse": "heart_rate"}
    frame = pulses().rename(columns=columns)
    frame.assign(acc_z=frame["acc_x"] * frame["acc_y"]).to_csv("pulse.csv", index=False)
    Path("pulse.yaml").write_text(blocks("docs/guides/targets.md", "yaml")[0])
    plan = json.loads(cli("plan", "pulse.yaml", "--json")[1])
    assert plan["target"] == "heart_rate"
    assert plan["population"]["counted"] == 5
