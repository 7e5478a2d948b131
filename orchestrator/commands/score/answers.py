"""`trueshift score answers`: reads the answers, asks the judge if there is one, and shows the scores."""

import argparse
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import track

from ....analysis import AnalysisError, write_csv
from ....analysis.answers import (
    Answer,
    AnswerScores,
    Claim,
    Endpoint,
    Judgement,
    Rating,
    Rules,
    Signal,
    as_number,
    checked_facts,
    estimate_facts,
    extract_claims,
    judge_answers,
    parse_answer,
    score_answers,
)
from ....trainers import InputError, UserCode, listed
from ....trainers.data import DataSpec, Table, require_one_clock
from ....trainers.data.reading import Journal, SideTable, read_table, read_text
from ...console import console
from ...errors import ConfigError
from ...process import output_to_stderr
from ..output import estimate, plain, print_json, print_remarks, print_table

_GROUPS = {"name": "recording", "subject": "subject", "device": "device", "campaign": "campaign"}
_KEYS = ("path", *_GROUPS, "start", "end")
# The figures of a system, each with its format.
_SHARES = {"faithfulness": ".2f", "coverage": ".2f", "strict_faithfulness": ".2f"}
_OPTIONAL = {"calibration_error": ".2f", "latency": ".4g", "cost": ".3g"}
_BETWEEN = re.compile(r"(?:[\s,\[\]\ufeff\x00\x1a]|```\w*|(?:#|//).*)*")


def score(arguments: argparse.Namespace, spec: DataSpec, journal: Journal) -> None:
    def rows(path: Path | None, key: str, *columns: str) -> list[list[str]]:
        return SideTable.read(path, key, spec, journal).frame(columns).to_numpy().tolist() if path else []

    endpoint = _endpoint(arguments)
    rules = _rules(arguments, rows(arguments.taxonomy, "--taxonomy", "class", "parent"))
    ratings = [Rating(*row) for row in rows(arguments.ratings, "--ratings", "id", "a", "b", "winner")]
    with output_to_stderr():
        estimator = _own(arguments.estimator, _as_facts) if arguments.estimator else estimate_facts
        extractor = _own(arguments.extractor, _as_claims) if arguments.extractor else extract_claims
        answers = _read_answers(arguments.file, spec, estimator, journal)
    answers = [replace(answer, split=answer.split or arguments.split) for answer in answers]

    with output_to_stderr():
        scores = score_answers(answers, rules, extractor)
    for name in sorted(set(rules.tolerances) - set(scores.claims["name"])):
        journal.note(f'--tolerance names "{name}", but no claim has that name.')
    if arguments.claims:
        write_csv(scores.claims, arguments.claims)
    if arguments.plot:
        from ....analysis.plots import frontier, write_plot  # matplotlib is slow to import

        write_plot(frontier(scores), arguments.plot)
    judgement = _judge(answers, endpoint, ratings, journal) if endpoint else None
    scores = replace(scores, notes=(*scores.notes, *journal.remarks))
    if arguments.json:
        print_json({**{k: v for k, v in vars(scores).items() if k != "claims"}, "judge": judgement})
        return
    _show(scores)
    if judgement:
        _show_judgement(judgement)
    print_remarks(scores.notes)


def _rules(arguments: argparse.Namespace, links: list[list[str]]) -> Rules:
    tolerances = {}
    for text in arguments.tolerance:
        name, _, share = text.rpartition("=")
        try:
            tolerances[name] = float(share.removesuffix("%")) / (100 if share.endswith("%") else 1)
        except ValueError:
            raise ConfigError(f'--tolerance is "{text}", but must be like 0.1 or peak_hr=0.05.') from None
        if tolerances[name] > 1 and not share.endswith("%"):
            raise ConfigError(f'--tolerance is "{text}", but is a share: write 0.1 or 10% for a tenth.')
    taxonomy = {}
    for child, parent in links:
        if taxonomy.setdefault(child, parent) != parent:
            raise ConfigError(f'{arguments.taxonomy} gives "{child}" two parents. Keep one.')
    return Rules(tolerances.pop("", Rules.tolerance), tolerances, taxonomy)


def _own(target: str, checked: Callable[[Any], Any]) -> Callable[..., Any]:
    code = UserCode.find(target, Path.cwd())
    function = code.load()

    def call(*given: Any) -> Any:
        with code.running():
            return checked(function(*given))

    return call


def _as_facts(result: Any) -> dict[str, Any]:
    if not isinstance(result, Mapping):
        raise TypeError(f"it must return a dict of facts, not {result!r}")
    return plain(result)


def _as_claims(result: Any) -> list[Claim]:
    claims = [Claim(*item) for item in plain(result).items()] if isinstance(result, Mapping) else list(result)
    if not all(isinstance(claim, Claim) for claim in claims):
        raise TypeError(f"it must return a dict of names and values, or Claims, not {result!r}")
    return claims


def _endpoint(arguments: argparse.Namespace) -> Endpoint | None:
    if not (arguments.judge_url or arguments.judge_model or arguments.ratings):
        return None
    if not (arguments.judge_url and arguments.judge_model):
        raise ConfigError("the judge needs both --judge-url and --judge-model.")
    key = os.environ.get("TRUESHIFT_JUDGE_KEY", "").strip()
    return Endpoint(
        arguments.judge_url, arguments.judge_model, key, arguments.judge_timeout, arguments.judge_retries
    )


def _judge(answers: list[Answer], endpoint: Endpoint, ratings: list[Rating], journal: Journal) -> Judgement:
    if unnamed := sorted({answer.system for answer in answers if not answer.model}):
        journal.note(f'Without a "model", the family was read from the name: {", ".join(unnamed)}.')
    errors = console(stderr=True)
    progress = partial(track, description="judging", console=errors, disable=not errors.is_terminal)
    return judge_answers(answers, endpoint, ratings, progress)


def _show(scores: AnswerScores) -> None:
    systems = scores.systems

    def estimates(system: Any, styles: Mapping[str, str]) -> Iterator[str]:
        return (estimate(getattr(system, name), system.intervals[name], styles[name]) for name in styles)

    print_table(
        ["system", "split", "checked", *(name.replace("_", " ") for name in _SHARES)],
        [
            (row.system, row.split, f"{row.checked_answers} of {row.answers}", *estimates(row, _SHARES))
            for row in systems
        ],
    )
    given = {
        name: style
        for name, style in _OPTIONAL.items()
        if any(getattr(system, name) is not None for system in systems)
    }
    if given:
        print_table(
            ["system", "split", *(name.replace("_", " ") for name in given)],
            [(row.system, row.split, *estimates(row, given)) for row in systems],
        )
    out = console()
    out.print(f"95% intervals resample {' or '.join(sorted({s.resampled for s in scores.systems}))}.")
    out.print(f"{f'Winner: {scores.winner};' if scores.winner else 'No winner:'} {scores.reason}.")
    if len(scores.systems) > 1 and scores.frontier:
        axes = ", ".join(scores.frontier_axes).replace("_", " ")
        out.print(f"Pareto frontier over {axes}: {', '.join(scores.frontier)}.")


def _show_judgement(judged: Judgement) -> None:
    console().print(
        f"\nThe judge {judged.model} {'counts' if judged.counts else 'does not count'}: {judged.reason}.\n"
    )
    longer = f"{estimate(judged.longer_wins)} (in the ratings {estimate(judged.longer_wins_in_ratings)})"
    if judged.length_biased:
        longer += ": biased to length"
    rows = [
        ("pairs, rated, unreadable", f"{judged.pairs}, {judged.rated}, {judged.unreadable}"),
        ("κ against the ratings", estimate(judged.kappa, judged.kappa_interval)),
        ("same verdict in both orders", estimate(judged.order_consistency)),
        ("the longer answer wins", longer),
    ]
    intervals = judged.win_rate_intervals or {}
    rows += [
        (f"win rate of {s}", estimate(rate, intervals[s])) for s, rate in (judged.win_rates or {}).items()
    ]
    print_table(["judge", "value"], rows)


def _read_answers(
    path: Path, spec: DataSpec, estimator: Callable[[Signal], Mapping[str, Any]], journal: Journal
) -> list[Answer]:
    read: set[str] = set()

    @lru_cache(maxsize=4)
    def table(name: str) -> Table:
        notes = Journal() if name in read else journal  # a file that is read again is not counted again
        read.add(name)
        return read_table(replace(spec, path=path.parent / name), labelled=False, journal=notes)

    answers = []
    estimates = {}
    for number, line in _objects(path, spec.encoding, journal):
        try:
            answer = parse_answer(line)
            if line.get("facts") is None:
                where = _reference(line["recording"])
                if (key := repr(where)) not in estimates:
                    estimates[key] = checked_facts(estimator(_signal(table(where["path"]), where)))
                answer = replace(answer, facts=estimates[key], estimated=True)
        except (AnalysisError, InputError) as error:
            raise InputError(f"{path.name}, line {number}: ", *error.args) from None
        answers.append(answer)
    return answers


def _objects(path: Path, encoding: str | None, journal: Journal) -> Iterator[tuple[int, Any]]:
    """Each object with its line. Indented objects, and an array of them, are read too."""
    text = read_text(path, encoding, journal)
    decoder = json.JSONDecoder(strict=False)
    number = 1  # of the line
    place = counted = 0  # how far the text is decoded, and how far its lines are counted
    while (gap := _BETWEEN.match(text, place)) and gap.end() < len(text):
        number += text.count("\n", counted, gap.end())
        counted = gap.end()
        try:
            line, place = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path.name}, line {number}: this is not JSON ({error}). Write one JSON object per line."
            ) from None
        yield number, line


def _reference(given: Any) -> dict[str, Any]:
    where = (
        {key: value for key, value in given.items() if value is not None}
        if isinstance(given, dict)
        else {"path": given}
    )
    times = [as_number(where[key]) for key in ("start", "end") if key in where]
    if not isinstance(where.get("path"), str) or set(where) - set(_KEYS) or None in times:
        raise InputError(
            f'"recording" is {given!r}. Give a path, or an object with {listed(_KEYS)}; '
            "only the path is required, and start and end are seconds."
        )
    return where


def _signal(table: Table, where: dict[str, Any]) -> Signal:
    if table.time is None:
        raise InputError(f"{table.source} has no time column. Set --row-rate to its rate in Hz.")
    chosen = np.isfinite(table.time)
    for key, role in _GROUPS.items():
        if key in where and role not in table.groups:
            raise InputError(f'{table.source} has no {role} column. Remove "{key}" from "recording".')
        if key in where:
            chosen &= (table.groups[role] == str(where[key])).to_numpy()
    if not chosen.any():
        raise InputError(f"{table.source} has no timed sample of {where}. Check the names.")
    for key, role in _GROUPS.items():
        if role in table.groups and len(names := table.groups.loc[chosen, role].unique()) > 1:
            raise InputError(f'{table.source} holds the {role}s {listed(names, 4)}. Choose one with "{key}".')
    require_one_clock(table.time[chosen], table.source, "a reference to a recording")
    rows = np.flatnonzero(chosen)[np.argsort(table.time[chosen], kind="stable")]
    time = table.time[rows] - table.time[rows[0]]
    start, end = float(where.get("start", 0)), float(where.get("end", time[-1] + 1))
    if not 0 <= start < end <= time[-1] + 1 + np.diff(time).max(initial=0):
        raise InputError(
            f"start and end are {start:g} and {end:g}, but {table.source} runs from 0 to {time[-1]:g}. "
            "Give seconds from the recording's first sample."
        )
    inside = (time >= start - 1e-6) & (time < end - 1e-6)
    return Signal(time[inside], table.values[rows[inside]], table.channels)
