"""Keeps what was worked out from large data, so that the next command need not do it again.

A result is found by a key that says all that went into it: the content of the files, the settings, this
package's own source, and each step since. Data that were changed in any other way have no key.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from functools import cache, wraps
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from ... import common
from .cache import Cache

Data = TypeVar("Data")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
_LIBRARIES = ("numpy", "pandas", "pyarrow", "scipy", "chardet", "openpyxl", "h5py", "wfdb", "edfio", "tzdata")


class Origin(NamedTuple):
    """Where some data are kept, and how a long step on them is announced."""

    cache: Cache
    key: str
    announce: Callable[[str], None]


class Traced:
    """Data from which further results are kept. A changed copy of them has no origin."""


_origins: WeakKeyDictionary[Any, Origin] = WeakKeyDictionary()
_troubled: set[Cache] = set()  # the user has heard of these


def key_of(*parts: Any) -> str:
    """Of things whose `repr` says all about them, and of the code that works on them."""
    return hashlib.sha256(repr((release(), parts)).encode()).hexdigest()


@cache
def release() -> str:
    """A version number would not show an edit of the source."""
    digest = hashlib.sha256(sys.version.encode())
    for folder in (Path(__file__).parents[1], Path(common.__file__).parent):
        for path in sorted(folder.rglob("*.py")):
            digest.update(path.read_bytes())
    for library in _LIBRARIES:
        try:
            digest.update(version(library).encode())
        except PackageNotFoundError:
            digest.update(b"none")
    return digest.hexdigest()


def recalled(
    origin: Origin, work: Callable[[], Result], is_kept: Callable[[Result], bool] = lambda _: True
) -> Result:
    """What is kept under the origin's key, or else what `work` gives, which is then kept."""
    try:
        result = origin.cache.load(origin.key)
    except KeyError:
        result = work()
        if not is_kept(result):
            return result
        (result,) = origin.cache.store([result], [origin.key])
        if origin.cache.troubles and origin.cache not in _troubled:
            _troubled.add(origin.cache)
            origin.announce(
                f"note: the cache {origin.cache.folder} cannot be written to ({origin.cache.troubles[0]}), "
                "so the work goes on in memory. data.cache can name another folder"
            )
    _trace(result, origin)
    return result


def _trace(result: object, origin: Origin) -> None:
    if isinstance(result, Traced):
        _origins[result] = origin


def remembered(
    step: str = "",
) -> Callable[
    [Callable[Concatenate[Data, Arguments], Result]], Callable[Concatenate[Data, Arguments], Result]
]:
    """For a function whose result follows from its arguments alone. `step` says what takes so long."""

    def decorate(
        work: Callable[Concatenate[Data, Arguments], Result],
    ) -> Callable[Concatenate[Data, Arguments], Result]:
        @wraps(work)
        def kept(data: Data, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
            origin = _origins.get(data)
            if origin is None:
                return work(data, *arguments, **named)

            def announced() -> Result:
                if step:
                    origin.announce(step)
                return work(data, *arguments, **named)

            key = key_of(origin.key, work.__module__, work.__qualname__, pickle.dumps((arguments, named)))
            return recalled(origin._replace(key=key), announced, lambda result: result is not data)

        return kept

    return decorate
