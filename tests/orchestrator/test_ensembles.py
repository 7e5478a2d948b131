"""No choice of n may pick the lucky part of what was seen."""

from dataclasses import replace

import pytest
from recordings import tiny
from stores import add_run, declaration, declare, scoring, unchosen

from trueshift.orchestrator.config import compose
from trueshift.orchestrator.planning import Outline, Plan
from trueshift.orchestrator.planning.ensembles import declare_ensemble
from trueshift.orchestrator.tracking.place import writing
from trueshift.orchestrator.work import load_table


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    with writing(tmp_path_factory.mktemp("ensembles")) as writer:
        yield writer


@pytest.fixture
def ask(writer, request):
    def ask(n, finish=0):
        declared = replace(unchosen(declaration(n)), candidate=request.node.name)
        random, stage = declared.stages
        ensemble = declare_ensemble(writer.study.snapshot(), declared, stage)
        declare(writer, replace(declared, stages=(random, replace(stage, ensemble=ensemble))))
        for key, seed in list(zip(ensemble.run_keys, ensemble.seeds, strict=True))[:finish]:
            add_run(writer, scoring(1), repeat=0, run_key=key, seed=seed)
        return ensemble

    return ask


def test_the_same_n_is_the_same_ensemble(ask):
    first = ask(59, finish=1)
    assert ask(59) == first and len(set(first.seeds)) == 59


def test_raising_a_small_n_tops_up(ask):
    small, large = ask(3, finish=3), ask(59)
    assert (large.run_keys[:3], large.seeds[:3], large.attempt) == (small.run_keys, small.seeds, 1)


def test_raising_a_guarded_n_starts_afresh(ask):
    seen, fresh = ask(59, finish=1), ask(93)
    assert (
        fresh.attempt == 2
        and not set(seen.run_keys) & set(fresh.run_keys)
        and not set(seen.seeds) & set(fresh.seeds)
    )


def test_lowering_n_keeps_a_whole_ensemble_and_replaces_a_part(ask):
    whole = ask(4, finish=4)
    assert ask(2) == whole
    assert not set(ask(299).run_keys) & set(ask(59).run_keys)


def test_an_early_stop_counts_in_index_order(tmp_path):
    config, declared = compose(None, tiny(tmp_path)), declaration()
    plan = Plan.of(Outline.of(config, load_table(config)), None)
    keys = declared.structural[0].ensemble.run_keys

    def stopped(low, high=()):
        ending = plan.early_stop(declared)
        for key in (*low, *high):
            ending.add(key, scoring(0.0 if key in low else 1.0))
        return dict(ending.stopped())

    assert stopped(keys[1:5]) == stopped(keys[:3]) == {}
    assert stopped(keys[1:5], keys[:1]) == {"cross_subject": list(keys[5:])}
