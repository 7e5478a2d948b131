"""Does each run by starting the user's command, and follows it to its end."""

import re
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from ...command import Command
from ...configuration import ModelSpec
from ...errors import CommandFailed, InputError
from ...task import Epoch, Listener, Member, Result, Task
from ..runner import Place, Runner
from .inputs import describe_inputs, named_inputs
from .process import Scratch, read_log, reseeding, scratch_folder, started, variables_for
from .tables import CURVES, read_curves, read_predictions, write_split

LOG = "log.txt"  # this and the next three are among a run's files
FIXED_SEEDS = "fixed_seeds.txt"  # of the control that changes them: a line for each place, empty for {seed}
INHERITED = "inherited.txt"  # of the same control: the files that it took over from another run
OPENED = "opened.txt"  # of the same control: the hash and the path of each file that it only read
_SEEDS = 2**31 - 1  # R takes no larger one
_LOOK_SECONDS = 0.5
_LOG_SECONDS = 10.0
_KILLED = 128  # an exit code above it is that of a signal
_SHOWN_LINES = 15
_NOTHING_HASHED = (
    "model.command names no source or config file, so an edit would start no new runs. List its files in "
    "model.depends_on."
)


class CommandRunner(Runner):
    """It leaves no model, and none of the `train` or `window` keys bear on it."""

    kind = "command"

    @classmethod
    def takes(cls, model: ModelSpec) -> bool:
        return model.command is not None

    @property
    def command(self) -> Command:
        """The command that its configuration names."""
        assert self.configuration.model.command is not None
        return self.configuration.model.command

    def run(
        self, members: Sequence[Member], place: Place, listener: Listener
    ) -> Iterator[tuple[Member, Result]]:
        for member in members:
            if not listener.started(member.key):
                continue
            with scratch_folder() as scratch:
                result = _Run(self.command, member, place, listener, scratch).result()
            if result is not None:
                yield member, result

    def check(self, task: Task) -> list[str]:
        return [] if self.command.files else [_NOTHING_HASHED]

    def repeats_its_bits(self, engine: str, device: str) -> bool:
        return False

    def hyperparameters(self) -> dict[str, Any]:
        model = self.configuration.model
        values = {"name": model.name, "command": self.command.text, **model.params}
        values["_source_"] = self.command.digest
        if model.variables:
            values["_variables_"] = model.variables
        if self.command.depends_on:
            values["depends_on"] = list(self.command.depends_on)
        target = {"data.columns.target": self.configuration.target} if self.configuration.target else {}
        return {f"model.{key}": value for key, value in values.items()} | target


class _Run:
    """One run, with its retries. Each try has a fresh folder for its output, and all share one log."""

    def __init__(
        self, command: Command, member: Member, place: Place, listener: Listener, scratch: Scratch
    ) -> None:
        self.command = command
        self.key = member.key
        self.task = member.task
        self.seed = member.seed % _SEEDS
        self.place = place
        self.listener = listener
        self.scratch = scratch
        self.log = scratch.folder / LOG
        self.fixed_seeds = scratch.folder / FIXED_SEEDS
        self.output = scratch.folder / "output"
        self.epochs: list[Epoch] = []
        self.variables = variables_for(place, self.seed)
        if self.task.control == "fixed_seeds":
            self.variables |= reseeding(command, self.seed, scratch.folder / "reseeding", self.fixed_seeds)

    def result(self) -> Result | None:
        """None if it was stopped for taking too long, which the listener has heard."""
        began = time.perf_counter()
        ending = self._try()
        for _ in range(self.place.retries):
            if ending in (0, "stopped", "stuck"):
                break
            if not self.task.control:
                self.listener.note(f"the command ended with code {ending}; trying again with the same seed.")
            began = time.perf_counter()
            ending = self._try()
        seconds = {"train": time.perf_counter() - began}
        result = Result("ok", epochs=len(self.epochs), engine="command", seconds=seconds, files=self._files())
        if ending == "stuck":
            self.listener.log(self.key, result.files)
            self.listener.stuck(self.key, f"it added no row to {CURVES} for {self.place.seconds:g} s")
            return None
        if ending == "stopped":
            return replace(result, outcome="pruned")
        try:
            if ending:
                raise InputError(_ended(ending, self.place.retries))
            result = replace(result, predictions=read_predictions(self.task, self.output))
        except InputError as error:
            if self.task.control and ending <= _KILLED:
                return replace(result, outcome="failed")
            self.listener.log(self.key, result.files, failed=True)
            raise CommandFailed(self._failure(error)) from None
        if self.command.keeps is not None:
            shutil.move(self.output, self.command.keeps)
        return result

    def _try(self) -> int | Literal["stopped", "stuck"]:
        """Gives the exit code, unless the command was ended."""
        split = self.scratch.folder / "split.csv"
        write_split(self.task, split)
        shutil.rmtree(self.output, ignore_errors=True)
        self.output.mkdir()
        self.epochs = []
        values = {"split": str(split), "output": str(self.output), "seed": self.seed}
        arguments = self.command.arguments({**self.task.configuration.model.params, **values})
        self.command.require_unchanged()
        is_watched = self.task.control == "fixed_seeds"
        named = named_inputs(self.command, arguments) if is_watched else {}
        with started(arguments, self.command.folder, self.variables, self.scratch, self.log) as process:
            ending = self._follow(process)
        self.command.require_unchanged()
        if is_watched:
            began = split.stat().st_mtime_ns  # by the disk's own clock
            inputs = describe_inputs(self.command.folder, self.scratch.folder, began, named)
            (self.scratch.folder / OPENED).write_text(inputs, "utf-8", "replace")
        return ending

    def _follow(self, process: subprocess.Popen[bytes]) -> int | Literal["stopped", "stuck"]:
        progressed = logged = time.monotonic()
        size = 0
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(min(_LOOK_SECONDS, self.place.seconds / 10))
            for epoch in read_curves(self.output, len(self.epochs), process.returncode is not None):
                self.epochs.append(epoch)
                progressed = time.monotonic()
                if not self.listener.epoch(self.key, epoch):
                    return "stopped"
            if process.returncode is not None:
                return process.returncode if process.returncode >= 0 else _KILLED - process.returncode
            now = time.monotonic()
            if now - progressed > self.place.seconds:
                return "stuck"
            files = {}
            if now - logged > _LOG_SECONDS and self.log.stat().st_size > size:
                logged = now
                size = self.log.stat().st_size
                files = self._files()
            if not self.listener.log(self.key, files):
                return "stopped"

    def _files(self) -> dict[str, bytes]:
        paths = (self.log, self.fixed_seeds, self.scratch.folder / INHERITED, self.scratch.folder / OPENED)
        return {path.name: read_log(path) for path in paths if path.exists()}

    def _failure(self, error: InputError) -> str:
        text = re.sub(r"[^\n]*\r(?!\n)", "", read_log(self.log).decode(errors="replace"))  # progress bars
        last_try = f"\n{text}".rpartition("\n$ ")[2].splitlines()
        shown = [f"$ {last_try[0]}", *last_try[1:][-_SHOWN_LINES:]]
        lines = "".join(f"\n  {''.join(filter(str.isprintable, line))[:500]}" for line in shown)
        return (
            f"The command failed on {socket.gethostname()}, so the run has no score. {error} Its output "
            f"is the run's {LOG} in MLflow, and ends:{lines}"
        )


def _ended(code: int, retries: int) -> str:
    tries = f" in each of {retries + 1} tries (cluster.retries)" if retries else ""
    if code > _KILLED:
        return f"It was killed by signal {code - _KILLED}{tries}, perhaps for want of memory."
    return f"It ended with code {code}{tries}."
