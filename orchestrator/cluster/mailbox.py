"""The one channel between the driver and its workers: a Ray actor on the driver's node.

It travels by value, imports nothing of ours and passes on what it gets as it came, so it starts at once.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress
from typing import Any

NO_JOB = 0  # the number under which a worker is reported that died without a job


class Mailbox:
    def __init__(self, capacity: int) -> None:
        # When it is full, workers wait: a slow store holds them back, and nothing piles up in memory.
        self.events: asyncio.Queue[tuple[int, Any]] = asyncio.Queue(capacity)
        self.waiting: dict[int, tuple[Any, Any]] = {}  # by number: the share that a job needs, and the job
        self.offered: dict[str, tuple[int, tuple[Any, Any]]] = {}  # by worker, which may have died meanwhile
        self.begun: dict[str, int] = {}
        self.gone: set[str] = set()
        self.used: set[str] = set()  # workers that have done a job
        self.fresh: set[int] = set()  # jobs that none of those may take
        self.cancelled: set[str] = set()
        self.decisions: defaultdict[tuple[int, str], asyncio.Queue[Any]] = defaultdict(asyncio.Queue)
        self.posted = asyncio.Event()

    async def post(self, number: int, share: Any, job: Any, fresh: bool = False) -> None:
        if fresh:
            self.fresh.add(number)
        self.waiting[number] = (share, job)
        self.posted.set()
        self.posted.clear()

    async def take(self, worker: str, share: Any, idle_seconds: float) -> tuple[int, Any] | None:
        """The oldest job with this share. None lets the worker go: it is idle, or in another's way."""
        with suppress(TimeoutError):
            async with asyncio.timeout(idle_seconds):
                while not self.waiting:
                    await self.posted.wait()
        number = min((number for number, (needs, _) in self.waiting.items() if needs == share), default=None)
        if number is None or worker in self.gone or (number in self.fresh and worker in self.used):
            return None
        self.offered[worker] = (number, self.waiting.pop(number))
        return number, self.offered[worker][1][1]

    async def begin(self, worker: str) -> None:
        self.used.add(worker)
        self.begun[worker] = self.offered.pop(worker)[0]

    async def send(self, number: int, event: Any, key: str | None = None) -> bool:
        """Whether the run with this key is still wanted."""
        await self.events.put((number, event))
        return key not in self.cancelled

    async def end(self, worker: str, event: Any, died: bool = False) -> None:
        """Ends the worker's job. One that it was offered and never began goes to another."""
        if died:
            self.gone.add(worker)
        if worker in self.offered:
            number, (share, job) = self.offered.pop(worker)
            await self.post(number, share, job)
        await self.events.put((self.begun.pop(worker, NO_JOB), event))

    async def receive(self, timeout: float) -> list[tuple[int, Any]]:
        try:
            async with asyncio.timeout(timeout):
                first = await self.events.get()
        except TimeoutError:
            return []
        return [first, *(self.events.get_nowait() for _ in range(self.events.qsize()))]

    async def cancel(self, keys: list[str]) -> None:
        self.cancelled.update(keys)

    async def decide(self, number: int, key: str, answer: Any) -> None:
        self.decisions[number, key].put_nowait(answer)

    async def decision(self, number: int, key: str) -> Any:
        return await self.decisions[number, key].get()
