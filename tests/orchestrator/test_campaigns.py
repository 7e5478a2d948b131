"""Which later campaigns a new declaration inherits, and under which rule."""

import pandas as pd
import pytest
from recordings import tiny, walks
from rich.console import Console

from trueshift.orchestrator import run_study
from trueshift.orchestrator.commands.verdict import print_verdict
from trueshift.orchestrator.config.composing import compose
from trueshift.orchestrator.planning import Outline
from trueshift.orchestrator.planning.campaigns import with_campaigns
from trueshift.orchestrator.work.dataset import load_table


@pytest.fixture
def declare(tmp_path):
    """Declares once more, with these later recordings at hand. Gives the campaigns that have a rule."""
    history = []

    def declare(later, *settings, training=None):
        config = compose(
            None,
            tiny(
                tmp_path, pd.concat([walks(campaign="1") if training is None else training, later]), *settings
            ),
        )
        declared = Outline.of(config, load_table(config)).declaration
        history.append(with_campaigns(declared, config.protocol, history))
        return [one for one in history[-1].campaigns if one.rule]

    return declare


def test_a_new_split_with_an_unreachable_threshold_excuses_no_campaign(declare):
    before = declare(walks(seed=1, campaign="2", classes=2))
    after = declare(None, "protocol.seed=1", "protocol.k=2.5")
    assert len(before) == 2 and [one.rule for one in after] == [one.rule for one in before]


def test_a_campaign_that_only_one_stage_could_judge_is_still_awaited(declare):
    later = walks(seed=1, campaign="2").query("subject != 's1' or label == 'a'")
    assert [one.trained_under for one in declare(later)] == ["cross_device"]
    assert "cross_device" in [one.trained_under for one in declare(None, "protocol.seed=1")]


def test_going_back_to_an_old_split_revives_no_replaced_recordings(declare):
    declare(walks(seed=1, campaign="2"))
    replaced = declare(walks(seed=2, campaign="2"), "protocol.seed=1")
    assert {one.key for one in declare(None)} == {replaced[0].key}


def test_other_training_data_excuse_no_campaign_until_it_is_trained_on(declare):
    later = walks(seed=1, campaign="2")
    before = declare(later)
    assert (
        [one.key for one in declare(None, training=walks(campaign="1", seed=5))]
        == [one.key for one in before]
        != []
    )
    both = pd.concat([later, walks(seed=2, campaign="3")])
    assert {one.campaign for one in declare(both, "protocol.holdout.campaign=[3]")} == {"3"}


def test_renamed_classes_excuse_no_campaign(declare):
    before, renamed = declare(walks(seed=1, campaign="2")), walks(campaign="1").replace({"a": "A", "b": "B"})
    assert [one.rule for one in declare(None, training=renamed)] == [one.rule for one in before] != []
    assert declare(None, training=walks(campaign="1", seed=5))[0].present == ("a", "b", "c")


def test_a_campaign_is_known_to_be_trained_on_by_its_content_and_not_its_name(declare):
    later = walks(seed=1, campaign="2")
    declare(later)
    assert {one.campaign for one in declare(None, training=walks(campaign="2"))} == {"2"}
    assert declare(None, training=pd.concat([walks(campaign="1"), later]).drop(columns="campaign")) == []


@pytest.mark.parametrize("width", [80, 110])
def test_no_row_of_the_verdict_breaks(tmp_path, capsys, monkeypatch, width):
    frame = pd.concat([walks(campaign="2025"), walks(campaign="2026-autumn", seed=1)])
    frame["subject"] += "-of-the-first-cohort"
    verdict = run_study(None, tiny(tmp_path, frame, "model=naive_bayes", "protocol.repeats=2")).verdict()
    monkeypatch.setattr("trueshift.orchestrator.commands.verdict.console", lambda: Console(width=width))
    capsys.readouterr()
    print_verdict(verdict, [])
    rows = capsys.readouterr().out.partition("──\n")[2].partition("\n\n")[0].splitlines()
    assert [row.split()[0] for row in rows] == ["cross_device", "cross_time", "cross_subject", "cross_time"]
    assert all(len(row) <= width and row.split()[-1] in ("provisional", "fail") for row in rows)
    assert "2026-autumn" in rows[1]


@pytest.mark.parametrize("told", ["protocol.campaign_order=[before]", "protocol.holdout.campaign=[after]"])
def test_no_study_is_planned_on_a_guess_at_the_first_campaign(tmp_path, cli, told):
    words = tiny(tmp_path, pd.concat([walks(campaign="before"), walks(seed=1, campaign="after")]))
    code, _, message = cli("plan", *words)
    assert code == 2 and "protocol.campaign_order" in message
    code, printed, _ = cli("plan", *words, told)
    assert code == 0 and "later campaigns (1): after" in " ".join(printed.split())
