"""The model card of an exported model, in Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...analysis import Verdict
from ...analysis.store import Declaration, describe_groups
from ...trainers import listed
from ..shipped import Description
from .converting import ONNX, POOLED, Converted


@dataclass(frozen=True)
class Costs:
    """What it takes to run the model."""

    size: int  # bytes of weights
    seconds: float | None  # for one window
    onnx: Converted | None
    private: Sequence[str]  # libraries that no index has


def model_card(model: Description, declaration: Declaration, verdict: Verdict, costs: Costs) -> str:
    """The card as Markdown."""
    return "\n".join([*_lines(model, declaration, verdict), *_use(model, costs)]) + "\n"


def _lines(model: Description, declaration: Declaration, verdict: Verdict) -> Iterator[str]:
    yield f"# Model card: {_text(model.study)}\n"
    yield f"**Verdict: {verdict.status}.** {_text(verdict.headline)}\n"
    if verdict.status == "fail" or verdict.blocked:
        yield "The model was exported on explicit request.\n"
    for one in verdict.findings:
        if one.blocks or one.accepted:
            state = "**Blocks a pass**" if one.blocks else "**Accepted**"
            reason = f" The reason given: {_text(one.accepted)}" if one.accepted else ""
            yield f"- {state} ({_text(one.code)}): {_text(one.text)}{reason}\n"
    origin = (
        f"the first sound member of the {_text(model.stage)} ensemble. It was picked without looking at "
        "held-out scores"
    )
    if declaration.stage(model.stage) is None:
        origin = (
            "a fresh training on everyone. The verdict is about such a training; it has no held-out "
            "score of its own"
        )
    yield (
        f"The model is {_text(declaration.candidate_name)}. "
        f"This is run {model.run_id}, {origin}. Data: {_text(declaration.source)}, fingerprint "
        f"{declaration.data}.\n"
    )
    people = [
        (one.title, one.counted, one.attempt, one.mean, one.bound, one.share, one.status)
        for one in verdict.populations
    ]
    if people:
        yield from _table(
            ("held out", "counted", "attempt", "share that cleared", "lower bound", "claim", "status"), people
        )
    rows = [
        (
            one.title,
            describe_groups(one.held_out),
            one.n,
            one.measure,
            one.median,
            one.q05,
            one.q05_lower_bound,
            one.threshold,
            one.status,
        )
        for one in verdict.stages
    ]
    if rows:
        yield from _table(
            ("stage", "held out", "n", "measure", "median", "q05", "lower bound", "threshold", "status"), rows
        )
    yield "## Limits\n"
    for one in verdict.populations:
        notes = dict.fromkeys([*one.reasons, *(finding.text for finding in one.findings)])
        yield from (f"- {_text(one.title)}: {_text(note)}" for note in notes)
        if one.missed:
            yield f"- {_text(one.title)}: some trainings missed the rule on {_text(listed(one.missed))}."
    yield from (f"- {_text(one.title)}: {_text(note)}" for one in verdict.stages for note in one.notes)
    yield from (f"- Not run, {_text(stage)}: {_text(reason)}" for stage, reason in verdict.not_run.items())
    yield from (f"- {_text(note)}" for note in verdict.notes)
    yield "\n## Input and output\n"
    yield (
        f"- Channels, in this order and in the units of the training data: {_text(', '.join(model.channels))}"
    )
    if model.profile.rates:
        yield f"- The study's recordings had {model.profile.hertz}."
    yield f"- Classes: {_text(', '.join(model.classes))}"
    if (sets := model.conformal) is not None:
        yield (
            f"- Prediction sets at confidence {sets['confidence']}, calibrated on {sets['n']} windows: "
            f"{_text(sets['calibrated_on'])}. The level holds only for data like those."
        )
    if (decoder := model.decoder) is not None:
        yield (
            "- **The verdict is about activity records, which `trueshift predict --records` gives**, and not "
            f"about single windows. The decoder averages over {decoder.smoothing:g} s, joins gaps of up to "
            f"{decoder.max_gap:g} s, and drops records under {decoder.min_length:g} s."
        )
    if (before := model.hyperparameters.get("window.before")) is not None:
        yield (
            f"- **It answers events, and does not find them.** Each one's window begins {before} samples "
            "before it. An event without room for its window gets no answer, and was scored as missed."
        )
    if model.hyperparameters.get("window.pool"):
        yield (
            "- **The verdict is about whole recordings.** The answer is the mean of the probabilities of a "
            f"window every {model.hyperparameters['window.step']} samples, and one at the end of each "
            "sequence. A recording that is shorter than a window is repeated to fill one."
        )
    yield "- Resampling, features and normalisation are part of the model.\n"
    yield from _table(("setting", "value"), model.hyperparameters.items())


def _use(model: Description, costs: Costs) -> Iterator[str]:
    yield "## Size and time\n"
    forms = [("weights", costs.size, costs.seconds)]
    forms += [(ONNX, len(costs.onnx.content), costs.onnx.seconds)] if costs.onnx else []
    rows = [
        (name, f"{size / 1000:,.1f} kB", seconds and f"{1000 * seconds:.3g} ms")
        for name, size, seconds in forms
    ]
    yield from _table(("form", "size", "time for one window"), rows)
    yield "The time is a median on one core of the exporting machine, without reading or features.\n"
    yield "## Use\n"
    yield "- `trueshift predict THIS_FOLDER DATA`, or `mlflow.pyfunc.load_model`."
    yield "- `trueshift drift THIS_FOLDER DATA` says whether recordings are like those that were judged."
    yield "- In this folder, `pip install -r requirements.txt` installs what it needs, trueshift included."
    if costs.private:
        yield f"- Also install {_text(listed(costs.private))}, which came from no package index."
    if onnx := costs.onnx:
        shape = f"[n, {model.hyperparameters['window.length']}, {len(model.channels)}]"
        yield (
            f"- `{ONNX}` needs only onnxruntime. It takes `windows`, float32 `{shape}`"
            f"{f' at {model.rate:g} Hz' if model.rate else ''}, and gives `probabilities`. It does not "
            f"resample, check units or decode records. On {onnx.same_answers} of {onnx.windows} windows it "
            "gave the judged model's answer, and no probability differed by more than "
            f"{onnx.largest_difference:.1g}."
        )
        if model.hyperparameters.get("window.pool"):
            yield f"- Give it all the windows of one recording at once. Its output `{POOLED}` is the answer."


def _table(header: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> Iterator[str]:
    for row in (header, None, *rows):
        cells = ["---"] * len(header) if row is None else map(_cell, row)
        yield f"| {' | '.join(cells)} |"
    yield ""


def _cell(value: object) -> str:
    return "–" if value is None else f"{value:.4g}" if isinstance(value, float) else _text(str(value))


def _text(text: str) -> str:
    """Keeps a user's name from being read as Markdown or HTML."""
    return re.sub(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.splitlines()))
