"""The GPUs of this machine. Each is tried before it counts, in a process of its own.

So a card that is full or that torch cannot use is set aside, and no context stays open on any.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..console import say

VISIBLE = "CUDA_VISIBLE_DEVICES"
_LEAST_FREE = 2**29  # bytes, beside the context
_SECONDS = 180  # torch's import from a busy network disk is slow
TRIAL = """
import json, torch
ones = torch.ones(8, 8, device="cuda")
assert (ones @ ones).sum().item() == 512, "it computes wrongly"
print(json.dumps([torch.cuda.get_device_name(), *torch.cuda.mem_get_info()]))
"""


@dataclass(frozen=True)
class Card:
    """One GPU, as its trial found it."""

    place: int  # among those that this process can see
    id: str  # as CUDA_VISIBLE_DEVICES names it
    name: str = ""
    free: int = 0  # bytes
    total: int = 0
    problem: str | None = None  # why it is set aside


@cache
def tried_cards() -> tuple[Card, ...]:
    """Every GPU that torch counts, with the result of its trial."""
    count = counted_gpus()
    named = os.environ.get(VISIBLE, "").split(",")
    ids = named[:count] if named[0] else map(str, range(count))
    with ThreadPoolExecutor(max(1, count)) as pool:
        return tuple(pool.map(_tried, range(count), ids))


@cache
def usable_cards() -> tuple[Card, ...]:
    """Those that passed their trial. It says once why the others are set aside."""
    for card in tried_cards():
        if card.problem:
            say(f"note: GPU {card.id} is set aside: {card.problem}")
    return tuple(card for card in tried_cards() if card.problem is None)


def first_gpus(count: int) -> tuple[str, ...]:
    """So many of the usable cards, as CUDA_VISIBLE_DEVICES names them."""
    return tuple(card.id for card in usable_cards()[:count]) if count else ()


def first_card() -> str:
    """Makes "cuda" mean the first usable card in this process, and gives that word."""
    import torch

    torch.cuda.set_device(usable_cards()[0].place)
    return "cuda"


def counted_gpus() -> int:
    """How many torch counts here, whether or not it can use them."""
    if not any(Path("/dev", name).exists() for name in ("nvidiactl", "kfd", "dxg")) and os.name != "nt":
        return 0  # without a driver there is no need to wait for torch's import
    import torch

    return torch.cuda.device_count()  # it honours CUDA_VISIBLE_DEVICES


def _tried(place: int, card_id: str) -> Card:
    command = [sys.executable, "-P", "-c", TRIAL]  # -P: no file of the user's stands in for a library
    try:
        done = subprocess.run(
            command, env=os.environ | {VISIBLE: card_id}, capture_output=True, text=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        return Card(place, card_id, problem=f"it did not answer within {_SECONDS} s.")
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "Error: " in line]
        return Card(place, card_id, problem=errors[-1][:300] if errors else "its trial crashed.")
    name, free, total = json.loads(done.stdout.splitlines()[-1])
    problem = f"only {free >> 20} of its {total >> 20} MiB are free." if free < _LEAST_FREE else None
    return Card(place, card_id, name, free, total, problem)
