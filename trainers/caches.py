"""A cache on the disk that is named by the data knows nothing of the code, and so outlives an edit."""

import os
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from .errors import UserCodeError, listed
from .files import Watch, content_hash
from .patching import replaced

Attempt = Callable[[Watch], object]  # runs the user's code on a little data


def without_joblib_memory() -> AbstractContextManager[None]:
    """Each cached function is computed anew, also a step of a `Pipeline(memory=...)`.

    joblib looks at the function's own text, but not at the constants, classes and functions that it uses.
    """
    from joblib.memory import MemorizedFunc

    return replaced(MemorizedFunc, "__call__", lambda self, /, *given, **named: self.func(*given, **named))


def refuse_stale_cache(name: str, seen: Watch, attempt: Attempt, on_other_data: Attempt) -> set[str]:
    """Refuses code that would now write something else than it reads from its cache, and gives those files.

    `seen` watched the `attempt`. What is read for any data, as pretrained weights are, is no such cache.
    """
    read = {path for path, (_, module) in seen.only_read.items() if not module and Path(path).is_file()}
    if not read:
        return set()
    on_other_data(other := Watch())
    cached = [path for path in read - other.read.keys() if os.access(Path(path).parent, os.W_OK)]
    if not cached:
        return set()
    made = _made_anew(cached, attempt)
    stale = [path for path in made if made[path] != content_hash(Path(path).read_bytes())]
    if stale and made == _made_anew(cached, attempt):  # a file with a date in it differs each time
        raise UserCodeError(
            f"{name} reads {listed(sorted(stale), 2)} from a cache, but would now write something else "
            "there. So an earlier version of it would be judged. Delete that whole cache."
        )
    return set(made)


def inputs_among(whole: Watch, again: Watch, cached: Collection[str]) -> Watch:
    """What the code reads, whether or not it has run before.

    `whole` watched it on all data, and `again` afterwards on a part, of which it has `cached` these files.
    A cache of the data is left out. One of constants counts, also if it was only just written.
    """
    kinds = set(map(_kind, cached))
    read = {path: named for watch in (whole, again) for path, named in watch.only_read.items()}
    constants = again.read.keys() - cached
    return Watch({path: read[path] for path in read if path in constants or _kind(path) not in kinds})


def _kind(path: str) -> tuple[Path, str]:
    return Path(path).parent, Path(path).suffix


def _made_anew(paths: Collection[str], attempt: Attempt) -> dict[str, str]:
    """The hash of what the code writes where it finds none of these files. They stay as they are."""
    with ExitStack() as stack:
        parents = {Path(path).parent for path in paths}  # a file cannot be renamed to another disk
        folders = {parent: stack.enter_context(TemporaryDirectory(dir=parent)) for parent in parents}
        moved = {path: Path(folders[Path(path).parent], Path(path).name) for path in paths}
        attempt(Watch(moved=moved))
        return {path: content_hash(new.read_bytes()) for path, new in moved.items() if new.is_file()}
