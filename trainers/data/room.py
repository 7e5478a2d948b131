"""Refuses data that cannot fit, before the work that would run out. Each estimate is a lower bound."""

import shutil
import sys

import psutil

from .cache import Cache
from .table import OverLimit

_WORTH_ASKING = 2**27  # bytes
_COPIES = 3  # as each file gave them, joined, and cut into sequences


def memory_left() -> int:
    """Bytes that this process can still take, by the machine and by its own limits."""
    left = [psutil.virtual_memory().available + psutil.swap_memory().free]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for limit, counted in ((psutil.RLIMIT_DATA, used.data), (psutil.RLIMIT_AS, used.vms)):
            if (most := process.rlimit(limit)[0]) != psutil.RLIM_INFINITY:
                left.append(most - counted)
    return max(0, min(left))


def require_room_for_file(name: str, rows: int, channels: int) -> None:
    """A file is read whole: its channels as float32, and one column at a time as float64."""
    needed = rows * (4 * channels + 16)
    if needed > _WORTH_ASKING and needed > (left := memory_left()):
        raise OverLimit(
            f"Reading {name} takes at least {_gigabytes(needed)} of memory, but {_gigabytes(left)} are left. "
            "Save each recording in a file of its own: they are then read one by one."
        )


def require_room_for_data(name: str, size: float, cache: Cache | None, held: int) -> None:
    """`size` is that of the samples as arrays, in bytes. So many of them are `held` already."""
    if size < _WORTH_ASKING:
        return
    left = memory_left()
    if cache is None:
        left += held
        if 2 * size > left:
            raise OverLimit(
                f"Without a cache, {name} takes at least {_gigabytes(2 * size)} of memory, but "
                f"{_gigabytes(left)} are left. Leave data.cache=false out, or name a folder there."
            )
        return
    free = shutil.disk_usage(
        next(place for place in (cache.folder, *cache.folder.parents) if place.exists())
    ).free
    if _COPIES * size > free + left + cache.size():
        raise OverLimit(
            f"Preparing {name} takes at least {_gigabytes(_COPIES * size)}, but {cache.folder} has "
            f"{_gigabytes(free)} free, and the memory {_gigabytes(left)}. Name a larger disk in data.cache."
        )


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
