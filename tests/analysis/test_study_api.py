"""Methods of `Study`, on stores with made-up runs."""

from dataclasses import replace

import numpy as np
import pytest
from stores import add_run, declaration, declare, record

from trueshift.analysis import AnalysisError, Study
from trueshift.analysis.stats import Requirement, Rule
from trueshift.analysis.store import ScoredData, Scoring, TargetRange
from trueshift.orchestrator.tracking import writing


def off_by(error):
    targets = np.arange(20.0)
    about = ScoredData(scored_on="heldout", trained=("t",), present=("t",), targets=TargetRange.of(targets))
    codes = dict.fromkeys(("truth", "predicted", "recording"), np.zeros(20, dtype=int))
    return Scoring.count(about, codes | {"target": targets, "estimate": targets + error})


def test_the_ensemble_with_the_smaller_error_wins(tmp_path):
    declared = declaration(5)
    random, stage = declared.stages
    stage = replace(stage, rule=Rule(1, 0.0, (Requirement("mae", 4.0, ceiling=True),)))
    with writing(tmp_path / "study") as writer:
        declare(writer, replace(declared, stages=(random, stage), config={"protocol.measure": "mae"}))
        for repeat in range(5):
            add_run(writer, off_by(1 + repeat / 10), config="c0", repeat=repeat)
            add_run(writer, off_by(9 + repeat / 10), config="c1", repeat=repeat)

    comparison = Study.open(tmp_path / "study").compare_ensembles("c0", "c1", "cross_subject")
    assert comparison.probability == 1
    assert comparison.winner == "a"


def test_the_start_of_an_id_finds_the_curves(tmp_path):
    with writing(tmp_path / "study") as writer:
        declare(writer, declaration(5))
        run_id = writer.start(record(repeat=0))
        writer.add_points(record(repeat=0).run_key, [("train_loss", 0.5, 0), ("train_loss", 0.25, 1)])

        assert writer.study.curves(run_id[:12])["train_loss"].tolist() == [0.5, 0.25]
        with pytest.raises(AnalysisError, match="no finished run"):
            writer.study.curves("mistyped")
