"""Arrays, a command and a table of predictions are judged alike, and as by a plain loop."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from recordings import SHARED
from sklearn.metrics import precision_score, recall_score
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.naive_bayes import GaussianNB

from trueshift.analysis import assess_predictions, compare
from trueshift.orchestrator import evaluate, run_study
from trueshift.orchestrator.config import compose
from trueshift.orchestrator.work import Dataset, load_table
from trueshift.trainers.data.signals import gather

SCRIPT = """
import sys
import numpy as np
import pandas as pd
from sklearn.naive_bayes import GaussianNB

beats, split = np.load("beats.npy"), pd.read_csv(sys.argv[1])
train, test = split[split.side != "test"], split[split.side == "test"]
model = GaussianNB().fit(beats[train.id], train.label)
test.assign(predicted=model.predict(beats[test.id])).to_csv(f"{sys.argv[2]}/predictions.csv", index=False)
"""


def heartbeats():
    """[beats, samples], and each one's subject and label."""
    config = compose(None, ["example=mitbih", f"data.path={SHARED}/mitbih/{{subject}}.hea"])
    examples = Dataset.of(config, load_table(config)).examples(config.configuration())
    beats = gather(examples.sequences.values, examples.labelled.starts, examples.spec.length)[:, :, 0]
    return beats, examples.table(examples.labelled)[["subject", "label"]].astype(str).reset_index(drop=True)


def scores_of(verdict):
    return {person.name: person.median for person in verdict.population.people}


@pytest.mark.slow
@pytest.mark.skipif(not (SHARED / "mitbih").exists(), reason="the public recordings mitbih are not at hand")
@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_every_door_gives_each_patient_the_score_of_a_plain_loop(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    beats, index = heartbeats()
    table = index.assign(predicted="", fold=0)
    expected = {}
    for fold, (train, test) in enumerate(LeaveOneGroupOut().split(beats, groups=index["subject"])):
        predicted = GaussianNB().fit(beats[train], index["label"][train]).predict(beats[test])
        table.loc[test, "predicted"] = predicted
        table.loc[test, "fold"] = fold
        truth = index["label"][test]
        measure = precision_score if truth.nunique() > 1 else recall_score  # of one class, any is precise
        score = measure(truth, predicted, labels=truth.unique(), average="macro", zero_division=0)
        expected[index["subject"][test[0]]] = score
    assert (len(table), len(expected)) == (16_537, 43)
    assert len(set(expected.values())) > 20

    whole = ["cluster=debug", "protocol.stop_early=false"]
    arrays = evaluate(GaussianNB(), beats, index["label"], index["subject"], "arrays", whole)
    table.to_csv("predictions.csv", index=False)
    assert cli("import", "predictions.csv", "table")[0] == 0
    np.save("beats.npy", beats)
    index.to_csv("beats.csv", index_label="id")
    Path("train.py").write_text(SCRIPT)
    config = {
        "study": "command",
        "data": {"examples": "beats.csv"},
        "model": {"command": f"'{sys.executable}' train.py {{split}} {{output}} {{seed}}"},
        "protocol": {"population": "subject", "rotate_repeats": 1},
    }
    verdicts = [arrays.verdict(), run_study(config, whole).verdict(), assess_predictions(table)]
    for verdict in verdicts:
        assert scores_of(verdict) == pytest.approx(expected, abs=1e-12)
        assert verdict.population.figures() == pytest.approx(verdicts[0].population.figures())
        assert verdict.status == "fail"
        pd.testing.assert_frame_equal(verdict.tables()["classes"], verdicts[0].tables()["classes"])
    assert compare("table", "arrays").scores == {
        name: pytest.approx((own, own)) for name, own in expected.items()
    }
