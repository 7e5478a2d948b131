"""Changes to this process that last for as long as a user's code runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def replaced(owner: object, name: str, stand_in: object) -> Iterator[None]:
    """Sets an attribute of a module or a class, and puts the original back. It must exist."""
    original = getattr(owner, name)
    setattr(owner, name, stand_in)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def own_environment(variables: dict[str, str]) -> Iterator[None]:
    """Sets these. Whatever else is set meanwhile, as by `load_dotenv`, joins them, and does not stay set."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        after = dict(os.environ)
        variables.update(after.items() - before.items())
        for name in after.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before.items() - after.items())
