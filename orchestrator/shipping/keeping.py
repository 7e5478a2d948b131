"""Exports a command: the output of its last training, with its card, its log and its source."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from ...analysis import Study, Verdict
from ...analysis.store import Declaration
from ...trainers import is_text
from ...trainers.data.signals import Profile
from ...trainers.recipes import LOG
from ..planning import opened_files
from ..shipped import OUTPUT, SOURCE, VERSION, Description
from ..study import train_last
from .folders import building
from .model_card import CARD, command_card


def keep_output(
    study: Study, declaration: Declaration, verdict: Verdict, out: Path, data: Path | None, code: Path | None
) -> Description:
    """Trains the command once more, and writes what it left into the new folder `out`."""
    with building(out) as made:
        made.mkdir()
        run, command = train_last(study, declaration, data, code, made / OUTPUT)
        record = study.record(run.run_id)
        description = Description(
            version=VERSION,
            study=study.name,
            run_id=run.run_id,
            stage=record.stage,
            status=verdict.status,
            weights="",
            hyperparameters=record.hyperparameters,
            channels=(),
            classes=record.classes,
            axes=(),
            config={},
            profile=Profile((), {}),
        )
        (made / CARD).write_text(command_card(description, declaration, verdict, command), "utf-8")
        (made / LOG).write_bytes(study.snapshot().artifact(run.run_id, LOG))
        opened = opened_files(study.snapshot(), record.config_hash, record.data)
        _copy_source(command.folder, [*command.files, *opened], made / SOURCE)
    return description


def _copy_source(home: Path, names: Iterable[str], folder: Path) -> None:
    """Of the files within the command's `home`. It leaves out data, and hidden files with their secrets."""
    for name in map(Path, names):
        is_shown = not name.is_absolute() and not any(part.startswith(".") for part in name.parts)
        if is_text(name) and is_shown and (home / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(home / name, folder / name)
