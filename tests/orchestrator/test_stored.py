"""Studies that earlier releases stored. Each format has an archive, which is never made again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from trueshift.analysis import Study

ARCHIVES = sorted((Path(__file__).parents[1] / "stored").glob("format*.tar.xz"))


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
