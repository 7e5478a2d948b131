"""The model card of an exported model, in Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...analysis import Verdict
from ...analysis.store import Declaration, finding_lines, note_texts
from ...analysis.verdict import by_kind
from ...trainers import Command, listed
from ..shipped import OUTPUT, SOURCE, Description
from .converting import ONNX, POOLED, Converted

CARD = "MODEL_CARD.md"
HOLDS_EXAMPLES = (
    "This model is its training data: its weights hold training examples, or their statistics, one by one. "
    "Give it only to those who may read the recordings."
)


@dataclass(frozen=True)
class Costs:
    """What it takes to run the model."""

    size: int  # bytes of weights
    seconds: float | None  # for one window
    onnx: Converted | None
    private: Sequence[str]  # libraries that no index has


def model_card(
    model: Description, declaration: Declaration, verdict: Verdict, costs: Costs, holds_examples: bool
) -> str:
    """The card as Markdown."""
    title, *lines = [*_lines(model, declaration, verdict), *_input(model), *_use(model, costs)]
    if holds_examples:
        lines.insert(0, f"**{HOLDS_EXAMPLES}**\n")
    return "\n".join([title, *lines]) + "\n"


def command_card(model: Description, declaration: Declaration, verdict: Verdict, command: Command) -> str:
    """The card of a command's last output, as Markdown."""
    lines = [
        *_lines(model, declaration, verdict),
        "\n## What is here\n",
        f"- `{OUTPUT}/` is all that the command wrote. trueshift cannot load it, and has not checked that a "
        "model in it is the one that made the predictions.",
        "- One in 50 of the examples that would have trained was its test side.",
        f"- `{SOURCE}/` has its source and config, as they were judged.",
        f"{_output(model)}\n",
        *_table(("setting", "value"), model.hyperparameters.items()),
        *_table(("file", "SHA-256"), command.files.items()),
    ]
    return "\n".join(lines)


def _lines(model: Description, declaration: Declaration, verdict: Verdict) -> Iterator[str]:
    yield f"# Model card: {_text(model.study)}\n"
    yield f"**Verdict: {verdict.status}.** {_text(verdict.headline)}\n"
    if verdict.status == "fail" or verdict.blocked:
        yield "The model was exported on explicit request.\n"
    if verdict.worst:
        yield f"Worst: {_text(verdict.worst)}.\n"
    if verdict.baselines:
        yield f"{verdict.comparison}\n"
    for line in finding_lines(verdict.findings):
        state = "**Blocks a pass**" if line.first.blocks else "**Accepted**"
        reason = f" The reason given: {_text(line.first.accepted)}" if line.first.accepted else ""
        yield f"- {state} ({_text(line.first.code)}): {_text(line.text)}{reason}\n"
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
    yield from _figures(verdict)
    yield from _limits(verdict)


def _output(model: Description) -> str:
    if model.target:
        return f"- It predicts {_text(model.target)}, in the units of the training data."
    return f"- Classes: {_text(', '.join(model.classes))}"


def _input(model: Description) -> Iterator[str]:
    yield "\n## Input and output\n"
    yield (
        f"- Channels, in this order and in the units of the training data: {_text(', '.join(model.channels))}"
    )
    if model.profile.rates:
        yield f"- The study's recordings had {model.profile.hertz}."
    yield _output(model)
    if model.support is not None:
        yield (
            f"- **It answers only once it is adapted to a person**, on {model.support.describe()} of theirs: "
            "`trueshift adapt THIS_FOLDER DATA -o OUT`."
        )
        if model.support.classes > 1:
            yield f"- That support must hold at least {model.support.classes} classes, as in the study."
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
            "- **The verdict is about whole recordings.** The answer is the mean of the outputs for a "
            f"window every {model.hyperparameters['window.step']} samples, and one at the end of each "
            "sequence. A recording that is shorter than a window is repeated to fill one."
        )
    yield "- Resampling, features and normalisation are part of the model.\n"
    yield from _table(("setting", "value"), model.hyperparameters.items())


def _figures(verdict: Verdict) -> Iterator[str]:
    for claims in by_kind(verdict.claims).values():
        header = ("stage", "measure", *(column.meaning.lower() for column in claims[0].columns()), "status")
        rows = [
            (claim.title, claim.measure, *(column.text for column in claim.columns()), claim.status)
            for claim in claims
        ]
        yield from _table(header, rows)
    if verdict.detailed and (classes := verdict.detailed.class_rows()):
        meanings = [column.meaning.lower() for column in classes[0].columns()]
        rows = [(row.label, *(column.text for column in row.columns())) for row in classes]
        yield from _table((f"class, in {verdict.detailed.title}", *meanings), rows)


def _limits(verdict: Verdict) -> Iterator[str]:
    yield "## Limits\n"
    for claim in verdict.claims:
        notes = [*verdict.reasons_of(claim), *note_texts(claim.findings)]
        if missed := [cell.title for cell in claim.cells if not all(cell.cleared)]:
            notes.append(f"Some trainings missed the rule on {listed(missed)}.")
        yield from (f"- {_text(claim.title)}: {_text(note)}" for note in notes)
    yield from (f"- Not run, {_text(stage)}: {_text(reason)}" for stage, reason in verdict.not_run.items())
    of_study = note_texts(finding for finding in verdict.findings if finding.stage is None)
    yield from (f"- {_text(note)}" for note in of_study)


def _use(model: Description, costs: Costs) -> Iterator[str]:
    yield "## Size and time\n"
    forms = [("weights", costs.size, costs.seconds)]
    if costs.onnx:
        forms.append((ONNX, len(costs.onnx.content), costs.onnx.seconds))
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
        output = "predicted" if model.target else "probabilities"
        shape = f"[n, {model.hyperparameters['window.length']}, {len(model.channels)}]"
        yield (
            f"- `{ONNX}` needs only onnxruntime. It takes `windows`, float32 `{shape}`"
            f"{f' at {model.rate:g} Hz' if model.rate else ''}, and gives `{output}`. It does not "
            f"resample, check units or decode records. On {onnx.same_answers} of {onnx.windows} windows it "
            "gave the judged model's answer, and no output differed by more than "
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
    if value is None:
        return "–"
    return f"{value:.4g}" if isinstance(value, float) else _text(str(value))


def _text(text: str) -> str:
    """Keeps a user's name from being read as Markdown or HTML."""
    return re.sub(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.splitlines()))
