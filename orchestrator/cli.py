"""The command line: finds the command, and turns errors into messages and exit codes.

Each command is a module of `commands` with `add_arguments(parser)` and `main(arguments) -> int`.
Only the chosen one is imported, so `--help` answers at once.
"""

import argparse
import atexit
import errno
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from .process import stop_if_asked, stopping_on

COMMANDS = {
    "init": "look at the recordings and write a commented config",
    "run": "train the model and score it on people whom it never saw; goes on where it stopped",
    "verdict": "the verdict; exits 0 for pass, 3 for provisional, 4 for fail",
    "plan": "show what was read, the findings, the rule and the trainings to do; writes nothing",
    "develop": "try a model on the people set aside for that, and list all tried so far",
    "compare": "two models on the same people: better, not worse, or not shown",
    "report": "write STUDY/report.html",
    "ui": "the MLflow UI, on loopback",
    "rescore": "score the frozen models on a later campaign",
    "verify": "derive every stored metric again from the stored predictions",
    "replay": "train one run again from its record, and compare",
    "import": "judge predictions or scores that were made elsewhere",
    "export": "write the model to ship",
    "adapt": "adapt an exported model to one person, as it was judged",
    "predict": "use an exported model on recordings",
    "drift": "whether new recordings are like those that a model was judged on; exits 3 if not",
    "conformal": "prediction sets under the multi-user strategies",
    "score": "score activity records, or a sensor-language system's answers",
    "doctor": "check this machine: versions, the kernel, each GPU and engine, Ray, Slurm and the server",
}
_RESUMED = ("run", "develop", "rescore", "conformal")
_WRONG_PATH = (PermissionError, FileNotFoundError, IsADirectoryError, NotADirectoryError, FileExistsError)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _collect_rarely()
        # Arrow's own allocator claims a gigabyte at once, which counts against a limit on memory.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    words = list(sys.argv[1:] if argv is None else argv)
    name = _top_parser().parse_args(words[:1]).command
    for stream in (sys.stdout, sys.stderr):
        # A name that the locale cannot spell must not end the command.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with stopping_on(signal.SIGINT, signal.SIGTERM):
            return _run(name, words[1:])
    except KeyboardInterrupt:
        text = "interrupted."
        if name in _RESUMED:
            text += " What finished is stored; the same command goes on from there."
        print(text, file=sys.stderr)
        return 130
    except BrokenPipeError:  # as under `| head`
        _flush_or_drop_output()
        return 141


def _collect_rarely() -> None:
    """The libraries make a million lasting objects, which Python would search for garbage again and again."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # and once more as it ends


def _top_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="trueshift",
        description="Tells whether a sensor model will work for another person, device or year.",
        epilog="Try `trueshift run example=watch`, or `trueshift COMMAND --help`.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        from importlib.metadata import version

        print(f"trueshift {version('trueshift')}")
        parser.exit()


def _run(name: str, words: list[str]) -> int:
    if name == "run" and "torch" not in sys.modules and not {"-h", "--help", "--cfg"} & set(words):
        print("Loading the libraries.", file=sys.stderr, flush=True)
    command = importlib.import_module(f".commands.{name.replace('import', 'import_')}", __package__)
    parser = argparse.ArgumentParser(prog=f"trueshift {name}", description=COMMANDS[name], allow_abbrev=False)
    command.add_arguments(parser)
    # Flags may stand between the overrides, which argparse allows only where there are no subcommands.
    arguments = parser.parse_args(words) if name == "score" else parser.parse_intermixed_args(words)

    from ..analysis import AnalysisError
    from ..trainers import InputError, without_secrets
    from .errors import ConfigError, RunsLost

    try:
        code = command.main(arguments)
        sys.stdout.flush()  # or a full disk would show only once the exit code is settled
        return code
    except (ConfigError, InputError, AnalysisError, RunsLost) as error:
        print(f"error: {without_secrets(str(error))}", file=sys.stderr)
        stop_if_asked()
        return 1 if isinstance(error, RunsLost) else 2
    except MemoryError as error:
        cause = f" ({error})" if str(error) else ""
        remedy = "Take fewer recordings or channels, a lower data.rate, or a machine with more."
        print(f"error: this machine's memory ran out{cause}. {remedy}", file=sys.stderr)
        return 1
    except OSError as error:
        wrong_path = isinstance(error, _WRONG_PATH) or error.errno == errno.EROFS
        if not (wrong_path or error.filename or error.errno in _NO_ROOM):
            raise
        print(f"error: {_cause(error)}", file=sys.stderr)
        _flush_or_drop_output()
        return 2 if wrong_path else 1


def _flush_or_drop_output() -> None:
    """Python would try again at its exit, and end in a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _cause(error: OSError) -> str:
    if error.filename:
        return f"{error.filename}: {error.strerror}."
    try:
        Path.cwd()
    except FileNotFoundError:
        return "the current folder no longer exists."
    return error.strerror or str(error)  # pyarrow has the file's name in its text
