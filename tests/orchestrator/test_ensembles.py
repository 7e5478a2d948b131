"""No choice of n may pick the lucky part of what was seen."""

from dataclasses import replace

import pytest
from stores import add_run, declaration, declare, scoring, unchosen

from trueshift.orchestrator.planning.declaring import certain_to_fail, declare_ensemble
from trueshift.orchestrator.tracking.place import writing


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


def test_an_early_stop_counts_in_index_order():
    (stage,) = declaration().structural
    keys = stage.ensemble.run_keys
    low, high = ({"precision_present": score, "recall_macro": score} for score in (0.1, 0.9))
    assert not certain_to_fail(stage, dict.fromkeys(keys[1:5], low))
    assert certain_to_fail(stage, dict.fromkeys(keys[1:5], low) | {keys[0]: high})
    assert not certain_to_fail(stage, dict.fromkeys(keys[:3], low))
