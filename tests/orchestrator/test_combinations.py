"""Tiny studies over every pair of options. Most faults lie where two features meet.

In each, all outputs must give the same status, worst group and figures, and the export the stored
predictions. A new feature adds its option to `OPTIONS`, and to `CLASHES` the pairs that are refused.
"""

import html
import json
import random
import re
from dataclasses import dataclass, field
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import COMMAND, NO_CHANCES, write_points, write_script
from recordings import walks
from sklearn.naive_bayes import GaussianNB
from stores import client_of

from trueshift.analysis import Study
from trueshift.analysis.store import format as fmt
from trueshift.orchestrator import ConfigError, evaluate
from trueshift.orchestrator.shipped import Model
from trueshift.orchestrator.shipping import adapt
from trueshift.orchestrator.tracking import Writer

OWN = """
import torch
from trueshift.trainers import Recipe

class Means(Recipe):
    def __init__(self, channels, classes):
        self.network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(4 * channels, classes))

    def fit(self, train, stopping, run):
        run.fit(self.network)

    def predict_proba(self, windows):
        return self.network(torch.tensor(windows.array())).softmax(1)

    def predict(self, windows):
        return self.network(torch.tensor(windows.array()))[:, 0]

    def adapt(self, support, run):
        self.network[1].weight.data *= 0.9

    def state_dict(self):
        return self.network.state_dict()

    def load_state_dict(self, state):
        self.network.load_state_dict(state)
"""
NETWORK = ("train.max_epochs=3", "train.lr=0.1", "train.batch_size=32")
PEOPLE = ("protocol.population=subject", "protocol.share=0.3", "protocol.rotate_repeats=2")
SCRIPT_FOR_A_TARGET = {
    "train": 'train = {row["id"]: row["target"] for row in rows if row["side"] != "test"}',
    "answers": NO_CHANCES,
}


@dataclass
class Setting:
    """What the options of one study make: its recordings and its overrides."""

    people: int = 5
    devices: int = 1
    later: list = field(default_factory=list)  # each changes the recordings of the later campaign
    changes: list = field(default_factory=list)  # each changes all recordings
    words: list = field(default_factory=list)
    searches: bool = False
    scripted: bool = False  # a command trains, on an index of the rows
    develops: bool = False
    interrupted: bool = False
    estimates: bool = False
    target: bool = False
    supported: bool = False
    adapts: list = field(default_factory=list)  # the overrides that say how the model adapts

    def frame(self):
        sizes = {"subjects": self.people, "devices": self.devices, "takes": 1, "length": 48, "noise": 0.8}
        frame = walks(**sizes, campaign="2025")
        for change in self.later:
            frame = pd.concat([frame, change(walks(**sizes, seed=1, campaign="2026"))], ignore_index=True)
        for change in self.changes:
            frame = change(frame)
        return frame

    def write(self, frame):
        """Writes the data and the code, and gives the overrides that name them."""
        if self.scripted:
            index = frame.assign(id=np.arange(len(frame)).astype(str))
            index.to_csv("index.csv", index=False)
            write_points(Path(), index, frame[["x", "y", "z"]].to_numpy())
            write_script(Path(), **(SCRIPT_FOR_A_TARGET if self.target else {}))
            values = "search.space.model.idle=[1,2]" if self.searches else "model.idle=1"
            return ["data.examples=index.csv", f"model.command={COMMAND} {{idle}}", values]
        frame.to_parquet("walks.parquet")
        Path("own.py").write_text(OWN)
        words = ["data.path=walks.parquet", "data.channels=[x,y,z]", "window.length=4", "window.step=4"]
        if self.estimates:
            words.append("model=knn" if self.target else "model=naive_bayes")
        if self.supported:
            words += ["protocol.support={examples:4}" if self.target else "protocol.support={per_class:3}"]
            words += self.adapts
        if self.searches:
            words.append("search.space.train.normalisation=[standard,minmax]")
        return words


def option(*words, **fields):
    def apply(setting):
        setting.words += words
        for name, value in fields.items():
            setattr(setting, name, getattr(setting, name) + value if isinstance(value, list) else value)

    return apply


def confused(frame):
    """All but the last person have the classes a and b the other way round."""
    swapped = frame["label"].replace({"a": "b", "b": "a"})
    return frame.assign(label=swapped.where(frame["subject"] != frame["subject"].iloc[-1], frame["label"]))


def with_pulse(frame):
    pulse = frame["label"].map({"a": 60.0, "b": 80.0, "c": 100.0})
    return frame.assign(pulse=pulse)


def blocked(frame):
    """The target has nothing to do with the signals, or a class is misspelt."""
    if "pulse" in frame:
        return frame.assign(pulse=np.random.default_rng(0).permutation(frame["pulse"]))
    return frame.assign(label=frame["label"].replace({"c": "A"}))


OPTIONS = {
    "claim": {
        "stage": option(),
        "people": option(*PEOPLE),
        "dealt": option(*PEOPLE, "protocol.folds=4", people=8),
        "developed": option(*PEOPLE, "protocol.develop_on=[s1,s2]", people=7, develops=True),
        "both": option(*PEOPLE, devices=2),
    },
    "later": {
        "none": option(),
        "alike": option(later=[lambda frame: frame]),
        "failing": option(later=[confused]),
    },
    "search": {"no": option(), "grid": option(searches=True)},
    "model": {
        "estimator": option("protocol.repeats=59", estimates=True, adapts=["train.adapt=refit"]),
        "network": option("model=mlp", *NETWORK, adapts=["train.adapt={name:head,steps:5}"]),
        "recipe": option("model._target_=own.Means", *NETWORK),
        "command": option(scripted=True),
    },
    "rule": {
        "default": option(),
        "of a class": option("protocol.require=[{measure:recall,class:b,min:0.6}]"),
        "ranking": option("protocol.measure=auroc"),
        "each group": option("protocol.each_group=true", "protocol.measure=f1_macro"),
        "target": option(
            "data.columns.target=pulse", "protocol.ceiling=9", changes=[with_pulse], target=True
        ),
    },
    "support": {"none": option(), "support": option(supported=True)},
    "findings": {"clean": option(), "blocked": option(changes=[blocked])},
    "course": {"whole": option(), "interrupted": option(interrupted=True)},
}
CLASHES = {
    frozenset({("model", "command"), other})
    for other in (("later", "alike"), ("later", "failing"), ("support", "support"))
}


def covering():
    """Few combinations that hold every pair of options between them. They are the same every time."""
    choices = product(*([(name, value) for value in values] for name, values in OPTIONS.items()))
    pairs = {choice: set(map(frozenset, combinations(choice, 2))) for choice in choices}
    allowed = [choice for choice in pairs if not pairs[choice] & CLASHES]
    allowed = random.Random(0).sample(allowed, min(len(allowed), 3000))
    uncovered = set().union(*(pairs[choice] for choice in allowed))
    while uncovered:
        best = max(allowed, key=lambda choice: len(pairs[choice] & uncovered))
        uncovered -= pairs[best]
        yield dict(best)


def interrupt_once(patch):
    finish, calls = Writer.finish, iter(range(4))

    def counted(self, *arguments, **more):
        if next(calls, None) is None:
            patch.setattr(Writer, "finish", finish)
            raise KeyboardInterrupt
        return finish(self, *arguments, **more)

    patch.setattr(Writer, "finish", counted)


def flat(text):
    return " ".join(text.split())


def rows_of(verdict):
    """Each claim's figures and status, as a pattern that any layout of its row must match."""
    for claim in verdict.claims:
        figures = [column.text for column in claim.columns() if not column.words and not column.spare]
        yield claim, r"(?: \S+){0,2}? ".join(map(re.escape, figures))


def assert_same_in_json(printed, verdict):
    assert (printed["status"], printed["headline"], printed["worst"]) == (
        verdict.status,
        verdict.headline,
        verdict.worst,
    )
    parts = [printed["population"], *printed["later_populations"], *printed["stages"]]
    for part, claim in zip(filter(None, parts), verdict.claims, strict=True):
        assert part["status"] == claim.status
        fields = {"measured_share": "mean", "claimed_share": "share"}
        assert {name: part[fields.get(name, name)] for name in claim.figures()} == claim.figures()


def assert_same_in_text(text, verdict, opening):
    assert opening in text
    assert verdict.headline in text
    assert re.search(f"Worst:? {re.escape(verdict.worst)}", text)
    for claim, row in rows_of(verdict):
        assert re.search(rf"{claim.status}[^.]{{0,40}}? {row}|{row}(?: \S+)? {claim.status}", text), (
            claim.title,
            row,
        )
    for code in {finding.code for finding in verdict.findings if finding.blocks}:
        assert code in text


def assert_same_in_mlflow(study, verdict):
    (view,) = (run for run in study.snapshot().views if run.kind == fmt.STUDY)
    shown = client_of(study.folder).get_run(view.run_id).data
    assert [shown.tags[name] for name in ("verdict", "headline", "worst")] == [
        verdict.status,
        verdict.headline,
        verdict.worst,
    ]
    for claim in verdict.claims:
        place = claim.name if claim.campaign is None else f"{claim.name}/later-{claim.campaign}"
        known = {name: value for name, value in claim.figures().items() if value is not None}
        assert {name: shown.metrics[f"{place}/{name}"] for name in known} == known


def assert_ships_what_was_scored(study, frame, setting):
    model = Model("model")
    run_id = model.description.run_id
    scored_on = study.runs.query("run_id == @run_id and stage != 'cross_time'")["scored_on"].iloc[0]
    stored = study.predictions(run_id, scored_on)
    if setting.supported:
        with pytest.raises(ConfigError, match="Adapt it to those first"):
            model.predict(frame)
        own = frame[frame["recording"] == stored["recording"].iloc[0]].iloc[0]
        frame = frame[(frame["subject"] == own["subject"]) & (frame["device"] == own["device"])]
        stored = stored[stored["recording"].isin(frame["recording"])]
        adapt("model", frame[frame["campaign"] == "2025"], "adapted")
        model = Model("adapted")
    both = stored.merge(model.predict(frame), on=["recording", "start"], suffixes=("", " shipped"))
    assert len(both) == len(stored) > 0
    if setting.supported and scored_on == "training":  # the study adapts the training on everyone to nobody
        return
    if setting.target:
        np.testing.assert_allclose(both["predicted"], both["predicted shipped"], rtol=1e-4)
        return
    assert (both["predicted"] == both["predicted shipped"]).all()
    for label in model.description.classes:
        np.testing.assert_allclose(both[f"p({label})"], both[f"p({label}) shipped"], atol=3e-4)


@pytest.mark.slow
@pytest.mark.parametrize("chosen", list(covering()), ids=lambda chosen: ", ".join(chosen.values()))
def test_every_output_tells_the_same(chosen, tmp_path, monkeypatch, cli, drawing):
    monkeypatch.chdir(tmp_path)
    # Pictures take most of a tiny study's time, and hold no figure that is compared here.
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, file, **__: blank(file))
    setting = Setting()
    for name, value in chosen.items():
        OPTIONS[name][value](setting)
    frame = setting.frame()
    run = ["run", "study=study", *setting.write(frame), "cluster=debug", "protocol.repeats=3", *setting.words]
    if setting.develops:
        assert cli("develop", *run[1:])[0] == 0
    if setting.interrupted:
        interrupt_once(monkeypatch)
        assert cli(*run)[0] == 130
        assert Study.open("study").verdict().status != "pass"
    with drawing():
        code, terminal, errors = cli(*run)
    assert code == 0, errors

    study = Study.open("study")
    verdict = study.verdict()
    assert verdict.blocked or chosen["findings"] == "clean"
    assert verdict.status != "pass" or (chosen["findings"], chosen["later"] == "failing") == ("clean", False)
    assert verdict.status == "fail" or chosen["later"] != "failing"
    code, printed, _ = cli("verdict", "study", "--json")
    assert code == {"pass": 0, "provisional": 3, "fail": 4}[verdict.status]
    assert_same_in_json(json.loads(printed), verdict)
    assert_same_in_text(flat(terminal), verdict, f"Verdict: {verdict.status.upper()}")
    page = flat(html.unescape(re.sub(r"<[^>]*>", " ", Path("study/report.html").read_text())))
    assert_same_in_text(page, verdict, f"study: {verdict.status}")
    assert_same_in_mlflow(study, verdict)

    code_folder = ["--code", "."] if setting.scripted else []
    assert cli("export", "study", "model", "--allow-failed", *code_folder)[0] == 0
    card = flat(re.sub(r"\\(.)", r"\1", Path("model/MODEL_CARD.md").read_text()).replace("|", " "))
    assert_same_in_text(card, verdict, f"Verdict: {verdict.status}")
    if setting.scripted:
        assert Path("model/output/predictions.csv").is_file()
    else:
        assert_ships_what_was_scored(study, frame, setting)
    assert study.verify().ok


@pytest.mark.slow
@pytest.mark.parametrize("door", ["arrays", "own folds", "dealt folds", "one model", "scores"])
def test_every_output_tells_the_same_through_the_other_doors(door, tmp_path, monkeypatch, cli, drawing):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, file, **__: blank(file))
    frame = walks(subjects=8, devices=1, takes=1, length=48, noise=0.8)
    signals = frame[["x", "y", "z"]]
    if door == "arrays":
        with drawing():
            evaluate(
                GaussianNB(), signals, frame["label"], frame["subject"], "study", ["cluster=debug", *PEOPLE]
            )
    else:
        table = frame[["subject", "label"]].assign(
            predicted=GaussianNB().fit(signals, frame["label"]).predict(signals)
        )
        table["fold"] = pd.factorize(table["subject"])[0] % {"dealt folds": 4, "one model": 1}.get(door, 8)
        if door == "scores":
            table = table[["subject", "fold"]].drop_duplicates()
            table = table.assign(stage="cross_subject", classes=3, precision_macro=np.linspace(0.6, 0.9, 8))
        table.to_csv("table.csv", index=False)
        assert cli("import", "table.csv", "study", "--share", "0.3")[0] == 0

    study = Study.open("study")
    verdict = study.verdict()
    assert (verdict.population.counted, verdict.population.given_models) == (8, door == "one model")
    assert_same_in_json(json.loads(cli("verdict", "study", "--json")[1]), verdict)
    assert_same_in_text(flat(cli("verdict", "study")[1]), verdict, f"Verdict: {verdict.status.upper()}")
    page = flat(html.unescape(re.sub(r"<[^>]*>", " ", Path("study/report.html").read_text())))
    assert_same_in_text(page, verdict, f"study: {verdict.status}")
    assert_same_in_mlflow(study, verdict)
    assert study.verify().ok


def blank(file):
    file.write("<svg/>" if file.getvalue() == "" else b"")
