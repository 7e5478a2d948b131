"""Real stores with made-up predictions, written by the product's own writer. Nothing is trained."""

from dataclasses import replace

import numpy as np

from trueshift.analysis.stats.rule import decision_rule
from trueshift.analysis.store import format as fmt
from trueshift.analysis.store.declaration import Declaration, DeclaredFold, Ensemble, RunRecord
from trueshift.analysis.store.scoring import ScoredData, Scoring
from trueshift.analysis.store.server import mlflow_client
from trueshift.orchestrator.tracking.database import database_uri

CLASSES = ("a", "b", "c", "d")


def scoring(accuracy, seed=0, classes=CLASSES, present=None, scored_on="heldout", each=50, recordings=5):
    """Right with this probability, and otherwise a guess."""
    present = classes if present is None else present
    random = np.random.default_rng(seed)
    truth = np.repeat([classes.index(name) for name in present], each)
    predicted = np.where(
        random.random(len(truth)) < accuracy, truth, random.integers(len(classes), size=len(truth))
    )
    table = {"recording": tuple(f"r{n}" for n in range(recordings))}
    about = ScoredData(scored_on=scored_on, trained=classes, present=present, recordings=table)
    return Scoring.count(
        about, {"truth": truth, "predicted": predicted, "recording": np.arange(len(truth)) % recordings}
    )


def declaration(n=59, classes=CLASSES, stages=("cross_subject",), candidate="c0", **threshold):
    """With `random`, and an ensemble of n in each of the stages."""
    inventory = {"trained": classes, "present": classes, "recordings": 5}
    rule = decision_rule(len(classes), **threshold)
    structural = [
        DeclaredFold(
            name=name,
            split=name,
            held_out={name.removeprefix("cross_"): ("x",)},
            rule=rule,
            ensemble=Ensemble(
                run_keys=tuple(f"{candidate}-{name}-{i}" for i in range(n)), seeds=tuple(range(n))
            ),
            **inventory,
        )
        for name in stages
    ]
    return Declaration(
        data="data",
        stages=(DeclaredFold(name="random", split="random", **inventory), *structural),
        select_on=stages[-1],
        repeats=n,
        candidate=candidate,
        configurations=(candidate,),
    )


def unchosen(declared):
    """As it is declared before the screening: with no candidate, and so with no ensemble."""
    return replace(
        declared, candidate=None, stages=tuple(replace(stage, ensemble=None) for stage in declared.stages)
    )


def client_of(folder):
    """MLflow's own client on a study's store, as its UI or a user would have it."""
    return mlflow_client(database_uri(folder))


def declare(writer, declared):
    return writer.add_document(fmt.DECLARATION, declared, "study")


def record(stage="cross_subject", config="c0", repeat=None, values=None):
    """Of a screening run, or of member `repeat` of `declaration`'s ensemble."""
    return RunRecord(
        run_key=f"{config}-{stage}-{repeat}",
        config_hash=config,
        stage=stage,
        role="screening" if repeat is None else "repeat",
        repeat=repeat,
        seed=repeat,
        data="data",
        split=stage,
        declaration=1,
        hyperparameters=values or {"model.name": "lstm", "model.hidden": 8},
        overlap=0.8,
        measured_overlap=1.0 if stage == "random" else 0.0,
        outcome="ok",
    )


def add_run(writer, scorings, stage="cross_subject", config="c0", repeat=None, values=None, **fields):
    """`scorings`: one, or a dict by key."""
    scorings = scorings if isinstance(scorings, dict) else {"heldout": scorings}
    fields = {"classes": next(iter(scorings.values())).about.trained if scorings else ()} | fields
    whole = replace(record(stage, config, repeat, values), **fields)
    return writer.finish(whole, {"epochs": 3, "train_seconds": 1.5}, scorings, {})
