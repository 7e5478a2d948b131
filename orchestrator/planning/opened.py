"""The files that the user's code was seen to read: what they hold, whether they changed, who wrote them."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...analysis import CONTROL, Finding
from ...analysis.store import Snapshot, StoredRun
from ...analysis.store import format as fmt
from ...trainers import CarriedFile, Command, is_text, listed
from ...trainers.data.checks import recordings_in
from ...trainers.recipes import OPENED
from ...trainers.recipes.command import FITTED, changed_inputs, missing_inputs, read_inputs
from ..errors import ConfigError
from .scorings import Target


def refuse_stale_files(command: Command, snapshot: Snapshot, config_hash: str, data: str) -> None:
    """For work that gives no verdict, and so cannot be blocked."""
    if text := stale_files(command, snapshot, config_hash, data):
        raise ConfigError(text)


def opened_files(snapshot: Snapshot, config_hash: str, data: str) -> dict[str, str]:
    """The hash of each file that the command read in its controls, by its path from the command's folder."""
    runs = (run for run in snapshot.trainings.values() if run.role == CONTROL)
    own = (run for run in runs if (run.config_hash, run.data) == (config_hash, data))
    notes = b"\n".join(snapshot.source.artifact(run.run_id, OPENED) or b"" for run in own)
    return read_inputs(notes.decode(errors="replace"))


def stale_files(command: Command, snapshot: Snapshot, config_hash: str, data: str) -> str | None:
    """What to say if a file that it read has changed, which started no new runs."""
    opened = opened_files(snapshot, config_hash, data)
    if changed := changed_inputs(opened, command.folder):
        return (
            f"The command reads {listed(changed, 3)}, which changed after it was trained, so the scores are "
            "of the older version. List that in model.depends_on, which starts new runs."
        )
    if missing := missing_inputs(opened, command.folder):
        return (
            f"The command read {listed(missing, 3)}, which is gone, so it may now train another model. If "
            "that was a cache, let your script make it again. If not, edit the script to start new runs."
        )
    return None


def left_behind(command: Command, snapshot: Snapshot, config_hash: str, data: str) -> Iterator[Finding]:
    """About the files that it reads, and that were written while the study trained."""
    declared = [run.start_time for run in snapshot.document_runs(fmt.DECLARATION)]
    runs = [run for run in snapshot.trainings.values() if run.data == data]
    fitted = []
    outdated = []
    for name in opened_files(snapshot, config_hash, data):
        path = command.folder / name
        if not path.is_file():
            continue
        written = path.stat().st_mtime * 1000
        writers = [run for run in runs if _began(run, declared) < written < _ended(run)]
        versions = {run.hyperparameters.get("model._source_") for run in writers}
        if writers and FITTED.search(path.name) and not is_text(path):
            fitted.append(name)
        elif writers and command.digest not in versions and name not in command.files:
            outdated.append(name)
    if fitted:
        yield Finding(
            "inherits",
            f"The command reads {listed(fitted, 3)}, which a run of this study left behind. If that was "
            "fitted to a training side, other runs may know the people who judge them. Delete it, and "
            "keep it under {output}.",
        )
    if outdated:
        yield Finding(
            "stale_file",
            f"The command reads {listed(outdated, 3)}, which an earlier version of it wrote. If your edit "
            "changes what is cached there, delete that, and edit the script again to start new runs. If not, "
            "accept this.",
            case="cache",
        )


def opened_examples(files: Iterable[CarriedFile], at_hand: Sequence[Target]) -> Iterator[Finding]:
    """Files of the user's code that hold what it is scored on, as a bank of a rare class's examples may."""
    judged = [target for target in at_hand if target.fold.held_out and target.samples.channels]
    for file in files:
        held = {samples: recordings_in(file, samples) for samples in {one.samples for one in judged}}
        names = [
            target.samples.name(recording)
            for target in judged
            for recording in np.flatnonzero(held[target.samples] & target.recordings).tolist()
        ]
        if names:
            yield Finding(
                "inherits",
                f"The code reads {file.name}, which holds samples that judge it: those of "
                f"{listed(dict.fromkeys(names), 3)}. Take only what each training is given. If the model "
                "does not need the file, read it under `if __name__ == '__main__'`.",
                case=file.name,
            )


def _began(run: StoredRun, declared: Sequence[int]) -> int:
    """When its declaration was stored, in ms. A run's own start may be noted late."""
    return max((time for time in declared if time <= run.start_time), default=run.start_time)


def _ended(run: StoredRun) -> float:
    return run.start_time + 1000 * run.figures.get("train_seconds", 0.0)
