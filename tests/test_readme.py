"""The examples of the README and of the short guides run as they are written, and say what the pages do."""

import re
import shlex
from pathlib import Path

import commands
import numpy as np
import pandas as pd
import pytest
from recordings import pockets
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
    *steps, shown = blocks(page, "python")[0].splitlines()
    exec("\n".join(steps), names)
    verdict = eval(shown, names)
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
    columns = blocks("docs/guides/predictions.md", "csv")[0].splitlines()[0].split(",")
    table[columns].to_csv("predictions.csv", index=False)
    assert cli(*command_with("README.md", "trueshift import"))[0] == 0
    assert cli("verdict", "studies/mine")[0] == 0

    *steps, shown = blocks("docs/guides/predictions.md", "python")[0].splitlines()
    names = {"frame": pd.read_csv("predictions.csv")}
    exec("\n".join(steps), names)
    assert eval(shown, names).headline == Study.open("studies/mine").verdict().headline


@pytest.mark.slow
def test_the_demo_prints_what_the_page_shows(cli):
    """With one configuration of its eight, and five trainings of its 59."""
    small = ["cluster=debug", "~search.space", "window.step=12", "protocol.repeats=5"]
    code, out, err = cli("run", "example=watch", *small)
    assert code == 0, err
    shown = blocks("README.md", "text")[0].splitlines()
    assert [line for line in shown if line not in (*out.splitlines(), "…")] == []
