"""One contract for every kind of model: it is judged, and then replayed, rescored, exported and used."""

import io
import json
import re
import shutil
import signal
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from drivers import Process
from recordings import tiny, walks

from trueshift.analysis import Study
from trueshift.orchestrator.cli import main

DOC = (Path(__file__).parents[2] / "docs/guides/training.md").read_text(encoding="utf-8")
OWN = """
import os
from pathlib import Path
import numpy as np, torch
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from my_lightning import Lit
from my_recipe import EachAlike

def pipeline(trees=5):
    return make_pipeline(StandardScaler(), ExtraTreesClassifier(trees, random_state=0))

class Pretrained(torch.nn.Module):
    def __init__(self, channels, classes):
        super().__init__()
        self.gain = float(np.loadtxt(Path(__file__).parent / "gain.txt"))
        self.head = torch.nn.Linear(channels, classes)

    def forward(self, windows):
        return self.head(self.gain * windows.mean(1)) * float(os.environ.get("SIGN", 1))
"""
KINDS = {
    "parts": [
        "model=cnn",
        "train.loss._target_=my_parts.hinge",
        "train.augment=[jitter,my_parts.drop_channels]",
        "train.sampler=balanced",
        "train.schedule=onecycle",
        "train.optimiser=torch.optim.RMSprop",
    ],
    "by_subject": ["train.normalisation=subject"],
    "files": ["model._target_=own.Pretrained"],
    "lightning": ["model._target_=my_lightning.Lit"],
    "recipe": ["model._target_=my_recipe.EachAlike"],
    "groupdro": ["model=groupdro", "model.hidden=8"],
    "rocket": ["model=rocket", "model.kernels=84"],
    "pipeline": ["model._target_=own.pipeline", "train.class_weights=balanced"],
}


def project(folder, kind):
    """Writes the files, and gives the settings of a study of three runs."""
    for name, text in [*re.findall(r"```python\n# (\w+\.py)\n(.*?)```", DOC, re.S), ("own.py", OWN)]:
        (folder / name).write_text(text)
    (folder / "gain.txt").write_text("2")
    frame = walks(devices=1, takes=1, length=120)
    return tiny(folder, frame, "protocol.axes=[subject]", "protocol.repeats=1", *KINDS[kind])


def command(*words):
    with redirect_stdout(io.StringIO()) as out:
        return main([str(word) for word in words]), out.getvalue()


@pytest.fixture(scope="module", params=KINDS)
def judged(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with chdir(folder):
        settings = project(folder, request.param)
        code, out = command("run", *settings, "--json")
        assert code == 0 and json.loads(out)["stages"][-1]["median"] > 0.9
    study = Study.open(folder / "study")
    return folder, study, study.runs.query("role == 'repeat'")["run_id"].iloc[0], settings


def test_it_resumes_with_nothing_to_train(judged, monkeypatch):
    monkeypatch.chdir(judged[0])
    assert json.loads(command("plan", *judged[3], "--json")[1])["runs"] == 0


def test_it_replays_to_the_same_answers(judged):
    found = json.loads(command("replay", judged[0] / "study", judged[2], "--json")[1])
    assert (found["expected"], found["agrees"], found["same_predictions"]) == ("same bits", True, True)


def test_its_export_alone_predicts_what_was_judged_and_rescored(judged, tmp_path):
    folder, study, run, _ = judged
    later = walks(subjects=1, devices=1, takes=1, length=120, seed=1, noise=2, campaign="2")
    later.to_csv(tmp_path / "later.csv", index=False)
    pd.read_parquet(folder / "walks.parquet").query("subject == 's1'").to_csv(
        tmp_path / "s1.csv", index=False
    )
    copy = shutil.copytree(folder / "study", tmp_path / "study")
    assert study.record(run).probe is not None
    assert command("rescore", copy, tmp_path / "later.csv", "cluster=debug")[0] in (0, 1)
    assert command("export", copy, tmp_path / "model", "--allow-failed")[0] == 0
    rescored = Study.open(copy)
    stored = {"s1": rescored.scoring(run), "later": rescored.scoring(run, "2")}
    moved = folder.rename(folder.with_name("away"))
    try:
        for name, scoring in stored.items():
            words = (
                tmp_path / "model",
                tmp_path / f"{name}.csv",
                "--code",
                tmp_path / "model/data/model/source",
            )
            predicted = pd.read_csv(io.StringIO(command("predict", *words)[1]))["predicted"]
            assert predicted.tolist() == np.array(scoring.about.trained)[scoring.arrays["predicted"]].tolist()
    finally:
        moved.rename(folder)


@pytest.mark.parametrize("judged", ["files"], indirect=True)
def test_a_model_that_answers_otherwise_is_not_exported(judged, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SIGN", "-1")
    code, _, err = cli("export", judged[0] / "study", tmp_path / "model", "--allow-failed")
    assert code == 2 and "no longer answers" in err


KILLER = f"""
import os, sys
from trueshift.orchestrator.cli import main
from trueshift.orchestrator.tracking import Writer

def killing(method):
    def call(writer, *given, **named):
        method(writer, *given)  # which waits until it is stored
        os.kill(os.getpid(), {signal.SIGKILL})
    return call

Writer.save_checkpoint, Writer.finish = killing(Writer.save_checkpoint), killing(Writer.finish)
main(sys.argv[1:])
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_it_goes_on_after_a_kill_as_if_there_had_been_none(kind, tmp_path, monkeypatch):
    """The kill comes after the first checkpoint, or after the first run of a kind that has none."""
    monkeypatch.chdir(tmp_path)
    settings = [*project(tmp_path, kind), "cluster.checkpoint_seconds=0.000001"]
    with Process([sys.executable, "-c", KILLER, "run", *settings], tmp_path / "log") as driver:
        driver.ends_with(-signal.SIGKILL)
    checkpoints = list((tmp_path / "study").rglob("checkpoint.safetensors"))
    assert len(checkpoints) == (kind not in ("recipe", "rocket", "pipeline"))
    assert command("run", *settings)[0] == 0
    study = Study.open(tmp_path / "study")
    assert study.verify().ok and len(study.runs) == 3
    for run in study.runs["run_id"]:
        found = json.loads(command("replay", tmp_path / "study", run, "--json")[1])
        assert (found["expected"], found["agrees"]) == ("same bits", True)
