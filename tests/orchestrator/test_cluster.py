"""Studies on a running Ray cluster of real nodes."""

import os
import socket
import sys
from collections import Counter
from pathlib import Path

import pytest
from clusters import ACCESS, two_nodes
from commands import manuals_change, starts, write_manuals_example, write_study
from drivers import TRUESHIFT, Process, Rig, until
from recordings import tiny

from trueshift.analysis import Study


@pytest.fixture
def site(tmp_path):
    rig = Rig(tmp_path, "cluster=ray", "cluster.trials_per_gpu=2", "cluster.engine=plain")
    with two_nodes(rig.control, hidden=rig.work) as nodes, rig:
        rig.words.append(f"cluster.address={nodes.address}")
        yield rig, nodes.near, nodes.head, nodes.add_node


@pytest.mark.slow
def test_trials_are_placed_by_gpu_and_outlive_their_nodes(site):
    rig, inside, head, add_node = site
    nodes = {"near": add_node("near")}
    head.until(lambda: "nodes: 2" in head.output)
    more = ["search.space.model.ballast=[1,2,3]", "cluster.wait_seconds=5"]
    rig.hold(1)
    driver = rig.start(*more, prefix=inside, env=ACCESS)
    driver.until(lambda: len(rig.epochs()) >= 2 and "waiting: 1" in head.output)  # what an autoscaler sees
    nodes["far"] = add_node("far")
    driver.until(lambda: len(rig.runs("RUNNING")) >= 4 and len(rig.epochs()) >= 4)
    places = Counter((entry["node"], *entry["gpus"], entry["sees_data"]) for entry in rig.epochs())
    assert sorted((sees_data, trials) for (_, _, sees_data), trials in places.items()) == [
        (False, 2),
        (True, 2),
    ]

    nodes["near"].end()
    driver.until(lambda: "a trial was lost; trying again" in driver.output)
    rig.hold(22)
    driver.until(lambda: len(rig.epochs()) >= 22 and rig.runs("FINISHED"))
    assert not any(entry["sees_data"] for entry in rig.epochs()[4:])

    nodes["far"].end()
    message = driver.ends_with(1)
    assert "error: The cluster has had no machine with" in message
    assert rig.runs("RUNNING") == []
    finished = rig.finished()

    rig.hold(None)
    add_node("far")
    until(lambda: head.output.endswith("nodes: 2\n"))
    rig.start(*more, prefix=inside, env=ACCESS).ends_with(0)
    rig.assert_whole(finished, planned=3 * 3 + 4)
    study = Study.open(rig.study)
    assert all(study.record(run.run_id).environment["gpus"] == ["0"] for run in rig.runs())


@pytest.mark.slow
def test_an_ensemble_of_lstms_takes_a_whole_card_from_the_trials_that_shared_it(site, tmp_path):
    rig, inside, head, add_node = site
    add_node("near", gpus=3)
    head.until(lambda: "nodes: 2" in head.output)
    rig.hold(1)
    with rig.start(
        "search.space.model.ballast=[1]", "cluster.trials_per_gpu=4", prefix=inside, env=ACCESS
    ) as spread:
        spread.until(lambda: len(rig.epochs()) >= 2)
        assert len({entry["gpus"][0] for entry in rig.epochs()}) == 2  # a card each, while there are cards
        spread.popen.terminate()
        spread.ends_with(130)
    (folder := tmp_path / "lstm").mkdir()
    cluster = [word for word in rig.words if word.startswith("cluster") and "engine" not in word]
    cluster.append("cluster.trials_per_gpu=4")  # so that two screening runs do not fill a card
    settings = tiny(folder, None, *cluster, "protocol.axes=[subject]", "protocol.repeats=6", "cluster.gpus=1")
    with Process(
        [*inside, *TRUESHIFT, "run", *settings],
        folder / "log",
        ACCESS,
    ) as driver:
        driver.ends_with(0)
    study = Study.open(folder / "study")
    records = [study.record(run_id) for run_id in study.runs["run_id"].unique()]
    assert {(one.role, one.environment["gpu_share"]) for one in records} == {
        ("screening", 0.25),
        ("repeat", 1),
    }


def test_the_manuals_script_is_changed_in_under_ten_lines():
    assert 0 < sum(line[0] in "+-" for line in manuals_change()) < 10


@pytest.mark.slow
def test_the_manuals_script_is_judged_on_two_nodes(site, tmp_path, monkeypatch, cli):
    rig, inside, head, add_node = site
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    add_node("near")
    add_node("far")
    head.until(lambda: "nodes: 3" in head.output)
    (folder := tmp_path / "shared").mkdir()
    words = [*write_manuals_example(folder), "cluster=ray", rig.words[-1], "protocol.rotate_repeats=1"]
    with Process([*inside, *TRUESHIFT, "run", *words], tmp_path / "log", ACCESS) as driver:
        driver.ends_with(0)
    study = Study.open(folder / "study")
    verdict = study.verdict()
    assert (verdict.status, verdict.blocked) == ("provisional", False)
    assert min(row.recall for row in verdict.population.classes) > 0.8
    assert len({study.record(run_id).environment["node"] for run_id in study.runs["run_id"]}) == 2
    assert cli("export", study.folder, tmp_path / "model", "--allow-failed", "--code", folder)[0] == 0
    assert (tmp_path / "model" / "output" / "model.joblib").is_file()


@pytest.mark.slow
def test_each_run_of_a_command_sees_only_its_own_cards(site, tmp_path):
    rig, inside, head, add_node = site
    add_node("near", gpus=5)
    head.until(lambda: "nodes: 2" in head.output)
    (folder := tmp_path / "shared").mkdir()
    together = 'while len(open("starts").readlines()) < 2: time.sleep(0.1)'
    words = [*write_study(folder, begin=together)[:1], "cluster=ray", rig.words[-1], "cluster.gpus_per_run=2"]
    with Process([*inside, *TRUESHIFT, "run", *words], tmp_path / "log", ACCESS) as driver:
        driver.ends_with(0)
    cards = [set(start["env"]["CUDA_VISIBLE_DEVICES"].split(",")) for start in starts(folder)]
    assert {len(own) for own in cards} == {2}
    assert not cards[0] & cards[1]
    assert not any(name.startswith("RAY_AUTH") for start in starts(folder) for name in start["env"])


def test_an_address_where_nothing_listens_is_refused_before_a_study_is_made(tmp_path, cli):
    rig = Rig(tmp_path, "cluster=ray")
    with socket.socket() as ours:  # bound and not listening, so it refuses
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        code, _, message = cli("run", *rig.words, f"cluster.address={address}")
    assert code == 2
    assert f"cluster.address is {address}, but no Ray cluster there" in message
    assert not rig.study.exists()
