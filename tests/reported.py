"""A small study with a search, ensembles, later campaigns and awkward names. Nothing is trained."""

from dataclasses import replace

import stores

from trueshift.analysis.stats.rule import decision_rule
from trueshift.analysis.store import DeclaredCampaign, DeclaredFold, Ensemble, Finding
from trueshift.orchestrator.tracking.place import writing

CLASSES = ("$x_{1$", "<script>alert(1)</script>", "=1+1", "_d", "Büro 走廊")
FEATURES = ("magnitude", "$\\nosuch$ <b>", "=world")
CAMPAIGNS = ("2", "10 <i>$a$")
STAGES = ("cross_device", "cross_subject")
ROTATED = {"<s>$1$": 0.3, "s2": 0.9}
CANDIDATE, REPEATS = "c5", 5


def build(folder, classes=CLASSES, campaigns=CAMPAIGNS, repeats=REPEATS):
    present = classes[: -max(1, len(classes) // 5)]
    rule = decision_rule(len(present), trained=len(classes))
    later = tuple(
        DeclaredCampaign(
            campaign=name,
            trained_under=stage,
            split=stage,
            key=f"later-{n}-{stage}",
            fingerprint=str(n),
            present=present,
            recordings=5,
            all_rows=n == 1,
            rule=None if stage == "random" else rule,
        )
        for n, name in enumerate(campaigns)
        for stage in ("random", *STAGES)
    )
    declared = stores.declaration(repeats, classes, STAGES, CANDIDATE)
    coupling = Finding("coupling", "Each subject has their own devices.", STAGES[0])
    coupled = replace(declared.stages[1], findings=(coupling,))
    declared = replace(
        declared,
        stages=(declared.stages[0], coupled, declared.stages[2]),
        source="walks <u>.csv",
        simulated=True,
        campaigns=later,
        configurations=tuple(f"c{n}" for n in range(6)),
        candidate_values=values(5),
        tolerated={name: classes[max(0, n - 1) : n + 2] for n, name in enumerate(classes)},
        uncertainties={"<em>rust</em>": "=Steel doors were replaced."},
        rotations=tuple(
            DeclaredFold(
                name="cross_subject",
                split=f"rotation {group}",
                held_out={"subject": (group,)},
                ensemble=Ensemble(
                    run_keys=(f"rotation {group} 0", f"rotation {group} 1"), seeds=(None, None)
                ),
            )
            for group in ROTATED
        ),
        config={"tracking.uri": "https://me:secret@localhost", "window.length": 50, "data.path": "<marquee>"},
    )

    def add(stage, n, repeat=None, **fields):
        quality = {"random": 0.99 - 0.01 * n, "cross_device": 0.6 + 0.06 * n}.get(stage, 0.5 + 0.07 * n)
        seed = 1000 * n + 10 * len(stage) + (0 if repeat is None else 10_000 * (repeat + 1))
        scorings = {"heldout": stores.scoring(quality, seed, classes)}
        for age, one in enumerate(one for one in later if one.trained_under == stage):
            aged = min(quality, 0.85) * (0.9 - 0.3 * age / len(campaigns))
            scorings[one.key] = stores.scoring(aged, seed + age + 1, classes, present, one.campaign)
        overlap = 1 - values(n)["window.step"] / 50
        stores.add_run(writer, scorings, stage, f"c{n}", repeat, values(n), overlap=overlap, **fields)

    with writing(folder) as writer:
        stores.declare(writer, declared)
        for stage in ("random", *STAGES):
            for n in range(6):
                add(stage, n)
        for stage in STAGES:
            for repeat in range(repeats):
                add(stage, 5, repeat)
        for group, quality in {**ROTATED, "undeclared": 0.0}.items():
            for n in range(2):
                fields = {
                    "run_key": f"rotation {group} {n}",
                    "role": "rotation",
                    "held_out": {"subject": (group,)},
                }
                stores.add_run(writer, stores.scoring(quality, n, classes), config=CANDIDATE, **fields)
        # None of these may enter a figure across configurations.
        add("cross_subject", 0, run_key="older data", data="older")
        add("cross_subject", 0, run_key="older split", split="older")
        add("cross_subject", 0, run_key="conformal", role="conformal")
        stores.add_run(writer, {}, "cross_subject", "c9", outcome="pruned")
    return folder


def values(n):
    return {"features.name": FEATURES[n // 2], "window.step": (5, 25)[n % 2], "model.name": "lstm"}
