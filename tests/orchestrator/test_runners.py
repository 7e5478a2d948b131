"""The seams of running: a runner that leaves no model is one class, and so is an engine."""

import numpy as np
import pytest
from recordings import tiny

from trueshift.orchestrator import run_study
from trueshift.orchestrator.config import compose
from trueshift.trainers import InputError, Predictions, Result
from trueshift.trainers.engines import ENGINES
from trueshift.trainers.engines.batched import BatchedEngine
from trueshift.trainers.recipes import Runner, kinds


class NearestMean(Runner):
    """It gives predictions and nothing else, as a command would."""

    kind = "nearest"
    by_epochs = False

    @classmethod
    def takes(cls, model):
        return True

    def run(self, members, place, listener):
        for member in members:
            if listener.started(member.key):
                yield member, Result("ok", predictions=self.answers(member.task), seconds={"train": 0.0})

    def answers(self, task):
        inputs = task.values[task.train.starts]
        means = np.array([inputs[task.train.labels == code].mean(axis=0) for code in range(task.classes)])
        return {
            name: Predictions(np.linalg.norm(task.values[starts, None] - means, axis=2).argmin(axis=1))
            for name, starts in task.scored.items()
        }


def test_a_runner_that_leaves_no_model_is_judged_verified_and_replayed(tmp_path, monkeypatch, cli):
    monkeypatch.setattr(kinds, "RUNNERS", (NearestMean,))
    study = run_study(None, tiny(tmp_path, None, "protocol.axes=[subject]"))
    (stage,) = study.verdict().stages
    assert (stage.n, stage.median) == (3, 1)
    assert study.verify().ok
    assert cli("replay", study.folder, stage.run_ids[0])[0] == 0
    code, _, message = cli("export", study.folder, tmp_path / "model", "--allow-failed")
    assert code == 2
    assert "leaves no model" in message


def test_an_engine_that_is_listed_can_be_named_and_is_recorded(tmp_path, monkeypatch):
    class Another(BatchedEngine):
        name = "another"

    monkeypatch.setitem(ENGINES, Another.name, Another)
    settings = ("protocol.axes=[subject]", "protocol.repeats=1", "train.max_epochs=1")
    study = run_study(None, tiny(tmp_path, None, *settings, "cluster.engine=another"))
    assert {run.engine for run in study.snapshot().trainings.values()} == {"another"}
    with pytest.raises(InputError, match=r"must be one of .*another"):
        compose(None, ["cluster.engine=unknown"])
