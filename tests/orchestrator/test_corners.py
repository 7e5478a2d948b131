"""Ordinary settings that seldom meet."""

import numpy as np
import pandas as pd
import pytest
from recordings import pulses, tiny, walks

from trueshift.analysis import HELDOUT, Study
from trueshift.orchestrator import ConfigError, run_study
from trueshift.orchestrator.config import compose
from trueshift.orchestrator.planning import Outline
from trueshift.orchestrator.work import load_table, prepare_fold
from trueshift.trainers import Predictions

SEARCHING = {"search": {"space": {"model.name": ["lstm", "gru"], "train.lr": [0.1, 0.2]}}}


@pytest.mark.parametrize("nothing", ["null", "", "{}", "[]"])
def test_an_empty_space_ends_the_search_of_a_file(nothing):
    config = compose(SEARCHING, [f"search.space={nothing}", "train.lr=0.3"])
    assert config.space == {}
    assert config.configuration().train.lr == 0.3


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["search.space=[lr]"], "search.space must map keys"),
        (["search.space=lr"], "search.space must map keys"),
        (["protocol.holdout=s1", "protocol.holdout.subject=s1"], 'protocol.holdout is "s1"'),
        (["protocol.holdout=s1", "~protocol.holdout.subject"], 'protocol.holdout is "s1"'),
    ],
)
def test_a_mapping_that_is_none_is_refused_in_words(overrides, words):
    with pytest.raises(ConfigError, match=words):
        compose(SEARCHING, overrides)


@pytest.mark.parametrize(("written", "value"), [("'a,b'", "a,b"), ("'a','b'", ["a", "b"])])
def test_a_comma_in_quotes_makes_no_list_of_an_argument(written, value):
    config = compose(None, ["model._target_=own.Model", f"model.names={written}"])
    assert config.values["model.names"] == value


def test_a_ranking_beside_activity_records_has_exact_probabilities(tmp_path):
    rule = ("protocol.measure=segment_f1", "protocol.floor=0.6", "protocol.require=[{measure:auroc,min:0.7}]")
    config = compose(None, tiny(tmp_path, walks(), *rule))
    outline = Outline.of(config, load_table(config))
    prepared = prepare_fold(outline.dataset, config.configuration(), outline.design.stages[-1])
    scorer = prepared.scorers[HELDOUT]
    labels = scorer.data.windows.labels
    classes = len(scorer.data.trained)
    # Each window leans to its own class, by less than rounding would keep.
    probabilities = 1 / classes + 1e-6 * (np.eye(classes)[labels] - 1 / classes)
    scoring = scorer.score(Predictions(labels, probabilities.astype(np.float32)))
    assert scoring.measures().get("auroc") == 1


def test_a_later_import_of_numbers_keeps_the_ceiling(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("trueshift.orchestrator.importing.predictions.publish_report", lambda writer: None)
    random = np.random.default_rng(0)
    table = pd.DataFrame({"subject": np.repeat(list("abcde"), 30), "target": random.uniform(50, 90, 150)})
    for flags in (["--ceiling", 4], []):
        table["predicted"] = table["target"] + random.normal(0, 1, 150)
        table.to_csv(tmp_path / "table.csv", index=False)
        code, _, errors = cli("import", tmp_path / "table.csv", tmp_path / "study", *flags)
        assert code == 0, errors
    assert Study.open(tmp_path / "study").declaration.config["ceiling"] == 4


class Proposing:
    """A searcher that proposes these window lengths, and keeps what it is told."""

    def __init__(self, *lengths):
        self.proposals = enumerate({"window.length": length} for length in lengths)
        self.told = {}

    def ask(self):
        return next(self.proposals, None)

    def tell(self, proposal, score, failed=False):
        self.told[proposal] = None if failed else score


def test_a_searcher_is_not_told_that_what_cannot_train_has_no_error(tmp_path, monkeypatch):
    searcher = Proposing(5000, 8)
    monkeypatch.setattr("trueshift.orchestrator.study.screening.open_searcher", lambda *_: searcher)
    target = ("data.columns.target=pulse", "protocol.ceiling=4", "model=knn", "protocol.repeats=0")
    search = ("search=tpe", "search.budget=1", "search.space.window.length={low:8,high:12}")
    run_study(overrides=tiny(tmp_path, pulses(), *target, *search))
    assert searcher.told[1] < 0
    assert searcher.told[0] is None
