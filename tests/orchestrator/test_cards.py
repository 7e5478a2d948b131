"""Cards are tried before they count. Here a stand-in takes the place of their trial, in a real process."""

import json

import pytest
from recordings import tiny, walks

from trueshift.orchestrator import ConfigError, run_study
from trueshift.orchestrator.cluster import cards, local_resources
from trueshift.orchestrator.config import ClusterSpec

TRIAL = """
import json, os
card = os.environ["CUDA_VISIBLE_DEVICES"]
if card == "old":
    raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
print(json.dumps(["A card", 2**20 if card == "full" else 2**33, 2**33]))
"""


@pytest.fixture
def machine(monkeypatch):
    def with_cards(*names, trial=TRIAL):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(names))
        monkeypatch.setattr(cards, "counted_gpus", lambda: len(names))
        monkeypatch.setattr(cards, "TRIAL", trial)
        forget()

    def forget():
        cards.tried_cards.cache_clear()
        cards.usable_cards.cache_clear()

    yield with_cards
    forget()


def test_a_full_and_an_unusable_card_are_set_aside_once_with_their_reasons(machine, capsys):
    machine("full", "5", "old", "7")
    assert local_resources(ClusterSpec()).gpus == 2
    assert cards.first_gpus(4) == ("5", "7") and cards.usable_cards()[0].place == 1
    with pytest.raises(ConfigError, match="has 2 to use"):
        local_resources(ClusterSpec(gpus=3))
    assert capsys.readouterr().err.splitlines() == [
        "note: GPU full is set aside: only 1 of its 8192 MiB are free.",
        "note: GPU old is set aside: RuntimeError: CUDA error: no kernel image is available for execution on "
        "the device",
    ]


def test_without_gpus_no_card_is_touched(machine):
    machine("0")
    assert local_resources(ClusterSpec(gpus=0)).gpus == 0
    assert cards.tried_cards.cache_info().misses == 0


@pytest.mark.slow
def test_a_card_that_torch_counts_but_cannot_use_leaves_all_cores_to_the_study(machine, tmp_path, capsys):
    machine("no such card", trial=cards.TRIAL)
    study = run_study(None, tiny(tmp_path, walks(), "protocol.axes=[subject]"))
    resources = local_resources(ClusterSpec())
    assert (resources.gpus, resources.slots()) == (0, resources.cpus)
    assert set(study.runs["device"]) == {"cpu"} and "is set aside" in capsys.readouterr().err


@pytest.mark.slow
def test_ray_hands_out_only_the_cards_that_passed(machine, tmp_path, cli):
    machine("full", "5")
    words = tiny(tmp_path, walks(), "protocol.axes=[subject]", "cluster=local", "cluster.cpus=1")
    study = run_study(None, words)
    assert {tuple(study.record(run_id).environment["gpus"]) for run_id in study.runs["run_id"]} == {("5",)}


def test_the_doctor_checks_and_times_each_engine(cli):
    code, out, _ = cli("doctor", "cluster=debug", "--json")
    found = {line["subject"]: line for line in json.loads(out)}
    assert code == 0 and "torch" in found["versions"]["text"]
    for engine in ("fused", "batched", "planar"):
        assert "agrees with plain PyTorch" in found[f"{engine} on the CPU"]["text"]


def test_the_doctor_names_a_bad_card_a_wrong_engine_and_a_server_that_is_away(machine, cli, monkeypatch):
    from drivers import free_port

    machine("old")
    monkeypatch.setattr("trueshift.trainers.engines.choice.disagreement", lambda *_: "its steps differ")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    code, out, _ = cli("doctor", "cluster=debug", f"tracking.uri=http://127.0.0.1:{free_port()}", "--json")
    faults = {line["subject"]: line["text"] for line in json.loads(out) if not line["sound"]}
    assert code == 1 and "no kernel image" in faults["GPU old"]
    assert "its steps differ" in faults["fused on the CPU"] and "nothing listens" in faults["tracking"]
