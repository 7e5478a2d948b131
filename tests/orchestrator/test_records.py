"""A study whose verdict binds activity records."""

import numpy as np
import pandas as pd
from recordings import tiny
from tables import small

from trueshift.orchestrator import run_study
from trueshift.orchestrator.config.composing import compose
from trueshift.orchestrator.planning import Outline
from trueshift.orchestrator.work import load_table, prepare_fold
from trueshift.trainers.recipes.kinds import train_bundle
from trueshift.trainers.task import Member

RECORDS = ["protocol.measure=segment_f1", "protocol.background=rest", "protocol.floor=0.6", "window.step=2"]


def sessions(campaign, seed, noise=0.3):
    """Each has four bouts of 6 s between rests of 4 s."""
    random, frames = np.random.default_rng(seed), []
    labels = np.concatenate([["rest"] * 40 + [bout] * 60 for bout in "abab"] + [["rest"] * 40])
    level = np.column_stack([labels == name for name in ("a", "b", "rest")]).astype(float)
    for subject, take in np.ndindex(4, 2):
        frame = pd.DataFrame(level + random.normal(0, noise, level.shape), columns=list("xyz"))
        names = {"subject": f"s{subject + 1}", "recording": f"take{take}", "campaign": campaign}
        frames.append(frame.assign(time=np.arange(len(labels)) / 10, label=labels, **names))
    return pd.concat(frames, ignore_index=True)


def test_the_verdict_binds_segment_f1_and_development_stands_apart(tmp_path, cli, drawing):
    frame = pd.concat([sessions("1", 0), sessions("2", 1).assign(x=0.0, y=0.0, z=lambda f: f["z"] + 5)])
    with drawing():
        study = run_study(None, tiny(tmp_path, frame, *RECORDS, "model=naive_bayes", "window.label=majority"))
    now, later = study.verdict().stages
    assert (now.measure, now.threshold, now.status, now.median) == ("segment_f1", 0.6, "provisional", 1)
    assert (later.status, later.median, study.verdict().upper_bound) == ("fail", 0, None)
    assert set(study.runs.dropna(subset="segment_f1")["scored_on"]) == {"heldout", "development", "2"}
    assert study.scoring(now.run_ids[0], "development").about.recordings["subject"][0] != "s1"
    scores = study.segments(now.run_ids[0])
    assert (scores.tp, scores.fp, scores.fn, scores.false_alarms_per_hour) == (8, 0, 0, 0)
    assert cli("verify", study.folder)[0] == cli("replay", study.folder, now.run_ids[0])[0] == 0
    assert "Which events are found?" in (study.folder / "report.html").read_text()


def test_a_person_who_only_rested_is_judged_by_records_later(tmp_path):
    first = sessions("1", 0).query("recording == 'take0' and (subject != 's4' or label == 'rest')")
    frame = pd.concat([first, sessions("2", 1).query("recording == 'take0'")])
    over_people = ("protocol.population=subject", "protocol.rotate_repeats=2", "model=naive_bayes")
    (later,) = run_study(None, tiny(tmp_path, frame, *RECORDS, *over_people)).verdict().later_populations
    assert (later.counted, later.mean) == (4, 1)


def test_held_out_data_do_not_tune_the_decoder(tmp_path):
    def decoder(frame):
        config = compose(None, tiny(tmp_path, frame, *RECORDS))
        outline = Outline.of(config, load_table(config))
        prepared = prepare_fold(outline.dataset, small("naive_bayes", length=2), outline.design.stages[-1])
        ((_, result),) = train_bundle([Member("run", 0, prepared.task)])
        return prepared.score(result.predictions)["heldout"].about.decoder

    noisy, clean = sessions("1", 0, noise=0.9), sessions("1", 0, noise=0.01)
    assert decoder(noisy) == decoder(noisy.where(noisy["subject"] != "s1", clean)) != decoder(clean)
