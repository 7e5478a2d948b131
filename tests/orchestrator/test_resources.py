"""What a study may use, and each trial's share."""

import os
import queue

import pytest

from trueshift.orchestrator import ConfigError
from trueshift.orchestrator.cluster import watchdog
from trueshift.orchestrator.cluster.resources import Machine, allowed_cpus, allowed_memory, limited
from trueshift.orchestrator.config.sections import ClusterSpec, TrackingSpec


@pytest.mark.parametrize(
    ("files", "slurm", "expected"),
    [
        ({}, {}, 16),
        ({"cpu.max": "max 100000"}, {}, 16),
        ({"cpu.max": "350000 100000"}, {}, 3),
        ({"cpu.max": "50000 100000"}, {}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, {}, 16),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, {}, 4),
        ({}, {"SLURM_CPUS_ON_NODE": "8"}, 8),
        ({}, {"SLURM_CPUS_ON_NODE": "8", "SLURM_CPUS_PER_TASK": "2"}, 2),
        ({}, {"SLURM_CPUS_ON_NODE": "64"}, 16),
    ],
)
def test_the_cores_are_the_least_that_anything_allows(tmp_path, monkeypatch, files, slurm, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    for name in ("SLURM_CPUS_ON_NODE", "SLURM_CPUS_PER_TASK"):
        monkeypatch.setenv(name, slurm.get(name, ""))
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert allowed_cpus(tmp_path) == expected


@pytest.mark.parametrize(
    ("files", "slurm"),
    [
        ({"memory.max": f"{600 * 2**20}\n"}, {"SLURM_MEM_PER_NODE": "0"}),
        ({"memory/memory.limit_in_bytes": f"{600 * 2**20}\n"}, {}),
        ({"memory.max": "max"}, {"SLURM_MEM_PER_NODE": "600"}),
        ({}, {"SLURM_MEM_PER_CPU": "600", "SLURM_CPUS_PER_TASK": "1"}),
    ],
)
def test_the_memory_is_the_least_that_anything_allows(tmp_path, monkeypatch, files, slurm):
    for name in ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_PER_TASK"):
        monkeypatch.setenv(name, slurm.get(name, ""))
    (tmp_path / "memory").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert allowed_memory(tmp_path) == 600 * 2**20


def test_the_workers_of_a_card_claim_all_of_it():
    for trials in range(1, 65):
        resources = limited(ClusterSpec(trials_per_gpu=trials), [Machine(4, 3)], "here")
        claims = resources.claims(resources.share(True, False), 3 * trials)
        assert sum(count for _, count in claims) == 3 * trials
        assert 2.98 < sum(claim["GPU"] * count for claim, count in claims) <= 3 + 1e-9


def test_workers_beyond_the_cluster_wait_for_whole_new_cards():
    resources = limited(ClusterSpec(name="ray"), [Machine(8, 2)], "here")
    claims = resources.claims(resources.share(True, False), 16)
    assert {16 * claim["GPU"]: count for claim, count in claims} == {9: 4, 4: 2, 2: 2, 1: 2}


def test_exactly_the_asked_number_of_trials_fits_on_a_gpu():
    for trials in range(1, 65):
        share = limited(ClusterSpec(trials_per_gpu=trials), [Machine(4, 1)], "here").share(True, False)
        assert 10_000 // int(share["GPU"] * 10_000) == trials  # Ray truncates to ten-thousandths


def test_a_gpu_does_not_wait_for_cores_that_are_on_another_machine():
    resources = limited(ClusterSpec(name="ray", trials_per_gpu=2), [Machine(2, 4), Machine(64, 0)], "here")
    assert (resources.slots(), resources.share(True, False)) == (8, {"CPU": 0, "GPU": 0.5})
    assert resources.share(True, True)["GPU"] == 1
    assert (resources.slots(gpu=False), resources.share(False, False)) == (66, {"CPU": 1})


@pytest.mark.parametrize(("cores", "threads", "trials"), [(64, 1, 4), (6, 1, 3), (8, 2, 2), (1, 1, 1)])
def test_trials_share_a_gpu_as_far_as_there_are_cores_to_drive_them(cores, threads, trials):
    assert limited(ClusterSpec(threads=threads), [Machine(cores, 2)], "here").slots() == 2 * trials


def test_limits_on_a_joined_cluster_count_resources_and_not_trials():
    resources = limited(ClusterSpec(name="ray", cpus=32, gpus=1), [Machine(64, 8)], "here")
    kinds = [(True, False), (True, True), (False, False), (False, True)]
    assert [resources.portion(resources.share(*kind)) for kind in kinds] == [1 / 4, 1, 1 / 32, 1]


def test_a_worker_is_held_back_until_its_portion_is_free():
    from trueshift.orchestrator.cluster.tuning import Hiring

    hiring, half, whole = Hiring(), {"portion": 0.5}, {"portion": 1}
    for config, count in ((half, 2), (half, 2), (whole, 1)):  # asking again hires no more
        hiring.hire(config, count)
    assert [hiring.suggest(name) for name in "abc"] == [half, half, None]
    hiring.on_trial_complete("a")
    assert hiring.suggest("d") is None
    hiring.on_trial_complete("b")
    assert hiring.suggest("e") == whole


def test_a_silent_job_is_found_in_the_users_own_lines(monkeypatch):
    monkeypatch.setattr(watchdog, "_TOLD_AFTER", 0.05)
    told = queue.Queue()
    with watchdog.Watchdog(3600, told.put):
        silent = told.get()
    assert silent.where.startswith(f"{__file__}, line ") and not silent.ended


def test_a_cluster_without_a_worker_is_named_as_such():
    with pytest.raises(ConfigError, match="Start a worker"):
        limited(ClusterSpec(name="ray"), [Machine(0, 0)], "here")


@pytest.mark.parametrize("asked", [{"gpus": 1}, {"cpus": 9}, {"threads": 5}])
def test_asking_for_what_is_not_there_is_refused(asked):
    with pytest.raises(ConfigError, match=f"cluster.{next(iter(asked))} is"):
        limited(ClusterSpec(**asked), [Machine(4, 0), Machine(4, 0)], "here")


@pytest.mark.parametrize("uri", ["http://me:hush@host", "http://me:hu/sh@host", "https://host/?token=hush"])
def test_credentials_in_the_address_are_refused_and_not_repeated(uri):
    with pytest.raises(ConfigError, match="MLFLOW_TRACKING_PASSWORD") as raised:
        TrackingSpec(uri)
    assert "hu" not in str(raised.value)
