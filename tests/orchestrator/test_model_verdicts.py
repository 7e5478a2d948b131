"""An exported model in MLflow never shows a pass that its study has taken back."""

from unittest.mock import Mock

import pytest
from recordings import tiny, walks
from stores import client_of

from trueshift.orchestrator import run_study


@pytest.mark.parametrize("shared_disk", [False, True])
@pytest.mark.slow
def test_a_driver_that_cannot_tidy_up_leaves_no_pass_on_the_models(tmp_path, cli, monkeypatch, shared_disk):
    monkeypatch.setattr("trueshift.orchestrator.tracking.place.on_shared_disk", lambda _: shared_disk)
    words = tiny(tmp_path, walks(devices=1, campaign="1"), "model=naive_bayes", "protocol.repeats=59")
    study = run_study(None, words)
    assert cli("export", study.folder, tmp_path / "model", "--register", "walks")[0] == 0
    walks(devices=1, seed=1, campaign="2").to_csv(tmp_path / "2.csv", index=False)
    rescore = ("rescore", study.folder, tmp_path / "2.csv", "cluster=debug")

    def shown():
        """Read from a copy, as the client would hold on to a database that has been replaced."""
        copy = tmp_path / f"copy-{len(list(tmp_path.glob('copy-*')))}"
        copy.mkdir()
        study.source.copy_to(copy / "mlflow.db")
        client = client_of(copy)
        (model,) = client.search_logged_models([study.source.experiment_id])
        version = client.get_model_version("walks", "1")
        assert model.tags["verdict_at_export"] == version.tags["verdict_at_export"] == "pass"
        assert f"Verdict: {version.tags['verdict']}." in version.description
        assert model.tags["verdict"] == version.tags["verdict"]
        return version.tags["verdict"]

    at_the_kill = []

    def kill(*_):
        at_the_kill.extend([shown(), study.verdict().status])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("trueshift.orchestrator.study.ageing.score_gaps", Mock(side_effect=kill))
        assert cli(*rescore)[0] == 130
    assert at_the_kill == ["provisional", "provisional"]

    assert cli(*rescore)[0] == 0
    assert shown() == study.verdict().status == "pass"

    run_study(None, [*words, "model=knn", "protocol.repeats=1"])
    assert shown() == "pass"  # the last verdict on its own candidate
