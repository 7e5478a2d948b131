"""In one control, this is the `sitecustomize` of a command's Python. It changes every seed that was typed.

A script whose answers are the same under any `{seed}` either draws nothing or has a seed of its own. Only
the second answers otherwise under this module. It needs no library, since any Python may import it.
"""

import importlib
import importlib.util
import json
import os
import random
import sys
import sysconfig
from collections.abc import Callable
from numbers import Integral
from pathlib import Path
from typing import Any

_SMALL = 100_000  # a run's own seed is drawn from 2**31, and so is any that a library derives from another
_SHIFT = 100_003
_NEAR = 10_000  # as in `seed + rank`
_ARGUMENTS = ("seed", "a", "x", "entropy")
_HERE = Path(__file__).parent
_LIBRARIES = (sysconfig.get_path("stdlib"), str(_HERE), "<")


class _Seeds:
    """Changes the fixed seeds, and notes each in a file. The run's own is noted as an empty place."""

    def __init__(self) -> None:
        order = json.loads((_HERE / "order.json").read_text())
        self.given = order["seed"]
        self.typed = set(order["typed"])
        self.notes = Path(order["notes"])
        self.noted: set[str] = set()
        self.notes.touch()

    def changed(self, seed: Any) -> Any:
        """The seed that is used in place of this one."""
        numbers = seed if isinstance(seed, (list, tuple)) else [seed]
        numbers = [int(number) for number in numbers if isinstance(number, Integral)]
        if any(abs(number - self.given) < _NEAR for number in numbers):
            self._note("")
            return seed
        if not numbers or not all(0 <= number < _SMALL or number in self.typed for number in numbers):
            return seed
        place = _users_line()
        if place is None:
            return seed
        self._note(place)
        shifted = [(number + _SHIFT) % 2**31 for number in numbers]
        return shifted if isinstance(seed, (list, tuple)) else shifted[0]

    def called(self, function: Callable[..., Any], given: Any, named: Any) -> Any:
        """What the function gives, with its seed changed."""
        given = [*map(self.changed, given[:1]), *given[1:]]
        named = {key: self.changed(value) if key in _ARGUMENTS else value for key, value in named.items()}
        return function(*given, **named)

    def wrap(self, owner: Any, name: str) -> None:
        """Replaces a function or a class that takes a seed first."""
        original = getattr(owner, name)
        seeds = self

        class StandIn(type(original) if isinstance(original, type) else type):  # pyright: ignore[reportGeneralTypeIssues]
            def __call__(cls, *given: Any, **named: Any) -> Any:
                if cls is not getattr(owner, name):  # a subclass
                    return super().__call__(*given, **named)
                return seeds.called(original, given, named)

            def __instancecheck__(cls, value: Any) -> bool:
                return isinstance(value, original)

        def function(*given: Any, **named: Any) -> Any:
            return seeds.called(original, given, named)

        setattr(owner, name, StandIn(name, (original,), {}) if isinstance(original, type) else function)

    def wrap_all(self, module: Any) -> None:
        """Replaces what `_SEEDING` lists of it."""
        for name in _SEEDING[module.__name__]:
            self.wrap(module, name)

    def _note(self, place: str) -> None:
        if place not in self.noted:
            self.noted.add(place)
            with self.notes.open("a", encoding="utf-8", errors="replace") as file:
                file.write(place + "\n")


def _users_line() -> "str | None":
    """The user's line that led here. None while a library is imported, which may seed what it likes."""
    frame: Any = sys._getframe()
    while frame is not None:
        name = frame.f_code.co_filename
        if "-packages" not in name and not name.startswith(_LIBRARIES):
            return f"{Path(name).name}, line {frame.f_lineno}"
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__":
            return None
        frame = frame.f_back
    return "an installed program"


_SEEDING = {
    "numpy.random": ("seed", "default_rng", "RandomState"),
    "torch.random": ("manual_seed",),
    "jax.random": ("PRNGKey", "key"),
}


class _AfterImport:
    """Changes each of these modules, by its function, as soon as it is there."""

    def __init__(self, changes: "dict[str, Callable[[Any], None]]") -> None:
        self.waiting = changes

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        change = self.waiting.pop(name, None)
        spec: Any = importlib.util.find_spec(name) if change else None
        if change is None or spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_change(module: Any) -> None:
            execute(module)
            change(module)

        spec.loader.exec_module = execute_and_change
        return spec


def _start() -> None:
    seeds = _Seeds()
    seed = random.Random.seed

    def seed_of_instance(self: Any, *given: Any, **named: Any) -> Any:
        return seeds.called(seed.__get__(self), given, named)

    random.Random.seed = seed_of_instance
    seeds.wrap(random, "seed")
    inheriting = importlib.import_module("trueshift_inheriting")
    inheriting.watch(_HERE.parent / "inherited.txt", _HERE.parent)
    opening = importlib.import_module("trueshift_opening")
    opening.watch(_HERE.parent / "paths")
    opening.watch_saving(_HERE.parent / "saved")
    opening.watch_links(_HERE.parent / "links")
    opening.announce_dates()
    changes = dict.fromkeys(_SEEDING, seeds.wrap_all)
    changes.update(dict.fromkeys(opening.COMPILED_READERS, opening.announce_reads))
    sys.meta_path.insert(0, _AfterImport(changes))
    # The environment may have a module of this name too.
    sys.path[:] = [entry for entry in sys.path if entry != os.fspath(_HERE)]
    own = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    _start()
