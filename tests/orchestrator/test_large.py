"""Whole studies on data that lie in the cache."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from caching import as_large, files_read, write_each
from clusters import ACCESS, two_nodes
from drivers import Process
from recordings import tiny, walks

from trueshift.analysis import Study
from trueshift.orchestrator import run_study
from trueshift.orchestrator.config import StudyConfig, compose
from trueshift.orchestrator.errors import ConfigError

pytestmark = pytest.mark.slow

# Ray reads even these few files, and each is kept at once.
EAGER = """
import sys
from trueshift.orchestrator import cli
from trueshift.orchestrator.cluster import reading
from trueshift.trainers.data.reading import keeping
reading.WORTH_RAY = reading._TASK_SECONDS = keeping._HELD_BYTES = 0
sys.exit(cli.main())
"""


def predictions(folder):
    study = Study.open(folder)
    runs = study.snapshot().trainings
    return {key: study.scoring(run.run_id).arrays["predicted"].tolist() for key, run in runs.items()}


def test_a_study_in_the_cache_is_the_same_study(tmp_path, monkeypatch, cli):
    frame = pd.concat([walks(noise=2, campaign="2020"), walks(2, noise=2, seed=1, campaign="2021")])
    settings = [
        *tiny(tmp_path),
        f"data.path={write_each(frame, tmp_path / 'data')}",
        "model=forest",
        "model.trees=3",
    ]
    cached = [*settings, f"study={tmp_path / 'cached'}", f"data.cache={tmp_path / 'cache'}"]
    monkeypatch.setattr("secrets.randbits", lambda _: 7)
    expected = run_study(None, settings)
    as_large(monkeypatch)
    read = files_read(monkeypatch)
    study = run_study(None, cached)
    assert predictions(study.folder) == predictions(expected.folder)
    assert study.declaration.findings == expected.declaration.findings
    assert study.declaration.campaigns == expected.declaration.campaigns

    read.clear()
    assert cli("plan", *cached)[0] == 0
    assert cli("export", study.folder, tmp_path / "model", "--force")[0] == 0
    assert read == []
    described = (tmp_path / "model/data/model/model.json").read_text()
    assert "data.cache" not in json.loads(described)["config"]

    attempts = [stage.attempt for stage in study.verdict().stages]
    again = run_study(None, [*cached, "data.cache=false"])
    assert len(again.snapshot().trainings) == len(expected.snapshot().trainings)
    assert [stage.attempt for stage in again.verdict().stages] == attempts


def test_a_stored_config_names_no_cache_but_the_users_own(tmp_path):
    own = compose(None, [*tiny(tmp_path), f"data.cache={tmp_path / 'own'}"]).stored()
    assert StudyConfig.restore(own, {}).data.cache == tmp_path / "own"
    assert StudyConfig.restore(own | {"data.cache": str(tmp_path / "planted")}, {}).data.cache is True
    assert StudyConfig.restore(own | {"data.cache": False}, {}).data.cache is False


@pytest.mark.parametrize("place", ["study", "other"])
def test_the_cache_never_lies_in_a_study(tmp_path, place):
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "mlflow.db").touch()
    with pytest.raises(ConfigError, match="within a study or an export"):
        compose(None, [*tiny(tmp_path), f"data.cache={tmp_path / place / 'cache'}"])


@pytest.mark.parametrize("word", ["false", "none", "null", "0", "Off"])
def test_no_way_to_say_no_names_a_folder(tmp_path, word):
    assert compose(None, [*tiny(tmp_path), f"data.cache={word}"]).data.cache is False


def test_init_can_do_without_the_cache(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    as_large(monkeypatch)
    write_each(walks(takes=1), tmp_path / "data")
    assert cli("init", "data", "data.cache=false")[0] == 0
    assert compose("study.yaml").data.cache is False
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "study.yaml"]


def test_a_cache_that_cannot_be_written_is_named_once(tmp_path, monkeypatch, cli):
    as_large(monkeypatch)
    code, _, told = cli("plan", *tiny(tmp_path), "model=forest", f"data.cache={tmp_path / 'walks.parquet'}")
    assert code == 0
    assert told.count("the work goes on in memory") == 1


def test_a_node_without_the_files_gets_one_copy_and_a_kill_loses_only_time(tmp_path):
    work = tmp_path / "work"
    (work / "data").mkdir(parents=True)
    random = np.random.default_rng(0)
    for number in range(40):
        values = random.standard_normal((40_000, 3)) * (1 + number % 2)
        frame = pd.DataFrame(values, columns=["x", "y", "z"])
        frame.assign(subject=f"s{number // 10}", label="ab"[number % 2]).to_parquet(
            work / f"data/{number}.parquet"
        )
    sizes = ["window.length=500", "window.step=500", "model=mlp", "train.max_epochs=1", "protocol.repeats=4"]
    words = [*tiny(work), f"data.path={work / 'data'}", f"data.cache={work / 'cache'}", *sizes, "cluster=ray"]

    with two_nodes(tmp_path, hidden=work) as site:
        site.add_node("near", gpus=0)
        site.add_node("far", gpus=1)  # so that it trains everything
        site.head.until(lambda: "nodes: 3" in site.head.output)
        command = [*site.near, sys.executable, "-c", EAGER, "run", *words, f"cluster.address={site.address}"]
        with Process(command, tmp_path / "killed.log", ACCESS) as driver:
            driver.until(lambda: len(list(work.glob("cache/*/*.entry"))) >= 2)
            driver.popen.kill()
        kept = len(list(work.glob("cache/*/*.entry")))
        with Process(command, tmp_path / "driver.log", ACCESS) as driver:
            output = driver.ends_with(0)
        with Process([*site.far, "find", work, "-type", "f", "-size", "+0"], tmp_path / "far.log") as listing:
            on_far = listing.ends_with(0).split()

    assert f"files: {40 - kept}/{40 - kept}" in output
    assert [path.rpartition(".")[2] for path in on_far] == ["arrays"]
    assert (work / on_far[0]).exists()  # the driver's has the same name, and so the same content
    study = Study.open(work / "study")
    assert study.verify().ok
    assert len(study.snapshot().trainings) == 6
