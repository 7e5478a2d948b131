"""The terminal: notes and progress go to standard error, as a bar or, in a log, a line now and then."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ..trainers import without_secrets

_LINE_SECONDS = 20
_LEAST_TIMED = 5  # runs that an estimate rests on
_LEAST_SECONDS = 5.0  # that those took together


def say(text: str) -> None:
    """A line on standard error."""
    console(stderr=True).print(without_secrets(text), soft_wrap=True)


class Bar:
    def __init__(self, progress: Progress, title: str, alike: bool) -> None:
        self.progress = progress
        self.title = title
        self.task = progress.add_task(title, total=0, left="")
        self.done = self.total = 0
        self.began = self.logged = time.monotonic()
        self._first: float | None = None  # when the first run ended
        self._untimed = 0
        self._groundless = not alike

    def change(self, done: int = 0, total: int = 0) -> None:
        now = time.monotonic()
        self.done += done
        self.total += total
        self._groundless |= total > 0 and self.done > 0
        if done and self._first is None:
            self._first = now
        if self._first is not None and now - self._first < 1:
            self._untimed = self.done
        left = self.left(now)
        self.progress.update(self.task, completed=self.done, total=self.total, left=left)
        if self.progress.disable and self.done < self.total and now - self.logged > _LINE_SECONDS:
            self.logged = now
            say(f"{self.title}: {self.done}/{self.total}" + (f", {left}" if left else ""))

    def left(self, now: float) -> str:
        """The first runs also pay for the start, so they are not timed. There is no estimate for runs that
        are not alike, or for a total that grows."""
        timed = self.done - self._untimed
        seconds = 0 if self._first is None else now - self._first
        if self._groundless or timed < _LEAST_TIMED or seconds < _LEAST_SECONDS or self.done >= self.total:
            return ""
        return f"{timedelta(seconds=round(seconds / timed * (self.total - self.done)))} left"


@contextmanager
def progress_bar(title: str, live: bool = True, alike: bool = True) -> Iterator[Bar]:
    output = console(stderr=True)
    name = TextColumn("{task.description:<10}")
    left = TextColumn("{task.fields[left]}")
    columns = (name, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), left)
    live = live and (output.is_terminal or output.is_jupyter)
    progress = Progress(
        *columns, console=output, disable=not live, refresh_per_second=2, redirect_stdout=False
    )
    bar = Bar(progress, title, alike)
    if live:
        with progress:
            yield bar
    else:
        yield bar
        say(f"{title}: {bar.done}/{bar.total} in {timedelta(seconds=round(time.monotonic() - bar.began))}")


def console(stderr: bool = False) -> Console:
    """Markup is off, so that a label such as `[bold]` stays text. Style with `rich.text.Text`."""
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = 110
    return made
