"""`trueshift score segments` and `trueshift score answers`."""

import argparse
from pathlib import Path

from ....trainers import InputError
from ....trainers.data import DataSpec
from ....trainers.data.reading import Journal
from ...errors import ConfigError
from ..arguments import add_json_flag, flags_for

_READING = ("decimal", "encoding", "time_unit", "time_format", "day_first", "channels", "row_rate")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the two kinds of scoring, each with its arguments, to the command's parser."""
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="KIND")
    summaries = {
        "segments": "predicted activity records against a reference",
        "answers": "a sensor-language system's answers against the facts",
    }
    for (name, summary), add_own in zip(summaries.items(), (_add_segments, _add_answers), strict=True):
        kind = kinds.add_parser(name, help=summary, description=f"Score {summary}.", allow_abbrev=False)
        add_json_flag(kind)
        add_own(kind)
        reading = kind.add_argument_group("where a table is ambiguous")
        reading.add_argument("--decimal", choices=[".", ","], default="auto", metavar="MARK", help=". or ,")
        reading.add_argument("--encoding", help="such as cp1252")
        reading.add_argument("--time-unit", choices=["s", "ms", "us", "ns", "min", "h"], default="auto")
        reading.add_argument("--time-format", metavar="FORMAT", help="as for strptime")
        reading.add_argument(
            "--day-first", action=argparse.BooleanOptionalAction, help="how to read 01/02/2026"
        )


def _add_segments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("predicted", type=Path, help="a table of recording, subject, label, start, end")
    add("reference", type=Path, help="the same, with the true records")
    add("--lengths", type=Path, metavar="TABLE", help="recording, seconds; for false alarms per hour")
    add("--background", metavar="LABEL", help="leave out the records of this class")
    add("--plot", type=Path, metavar="FILE", help="write the timeline as PNG, SVG or PDF")
    add("--records", type=Path, metavar="CSV", help="write every record with its outcome")


def _add_answers(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="JSON Lines: system, id, claims or text, facts or recording")
    add("--tolerance", action="append", default=[], metavar="[NAME=]SHARE", help="default 0.1; may repeat")
    add("--taxonomy", type=Path, metavar="TABLE", help="class, parent")
    add("--split", metavar="POLICY", help="how the test data was split off, for answers that do not say")
    add("--extractor", metavar="FILE.FUNCTION", help="your own extractor of claims")
    add("--plot", type=Path, metavar="FILE", help="write the Pareto frontier as PNG, SVG or PDF")
    add("--claims", type=Path, metavar="CSV", help="write every claim with its outcome")
    add = parser.add_argument_group("facts from recordings").add_argument
    add("--channels", type=_names, default="*", metavar="A,B*", help="names or patterns; default: all")
    add("--row-rate", type=float, metavar="HZ", help="for recordings without a time column")
    add("--estimator", metavar="FILE.FUNCTION", help="your own estimator of facts")
    add = parser.add_argument_group(
        "the judge", "Its key, if any, is read from TRUESHIFT_JUDGE_KEY."
    ).add_argument
    add("--judge-url", metavar="URL", help="an OpenAI-compatible endpoint; it is sent the answers and facts")
    add("--judge-model", metavar="NAME")
    add("--judge-timeout", type=float, default=60, metavar="SECONDS", help="default 60")
    add("--judge-retries", type=int, default=3, metavar="N", help="default 3")
    add("--ratings", type=Path, metavar="TABLE", help="id, a, b, winner: your own verdicts on some pairs")


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def main(arguments: argparse.Namespace) -> int:
    """Scores and prints, and gives the exit code."""
    _check_outputs(arguments)
    if arguments.kind == "segments":
        from .segments import score
    else:
        from .answers import score
    settings = {name: value for name, value in vars(arguments).items() if name in _READING}
    flags = flags_for(settings) | {"data.path": '"recording"'}
    try:
        score(arguments, DataSpec(**settings), Journal(flags))
    except InputError as error:
        error.naming(flags)
        raise
    return 0


def _check_outputs(arguments: argparse.Namespace) -> None:
    """Before the work, since a judge's costs money."""
    paths = {name: path for name, path in vars(arguments).items() if isinstance(path, Path)}
    for name in {"plot", "records", "claims"} & set(paths):
        path = paths[name]
        if any(path.resolve() == other.resolve() for key, other in paths.items() if key != name):
            raise ConfigError(f"--{name} would overwrite {path}. Name another file.")
        if path.is_dir() or not path.parent.is_dir():
            raise ConfigError(f"--{name} names {path}, which is no file in an existing folder.")
        if name == "plot" and path.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise ConfigError(f"--plot names {path}, but must end in .png, .svg or .pdf.")
