"""The one channel between the driver and its trials: an actor on the driver's node.

It imports nothing of ours and keeps what it passes on as it came, so that it starts at once.
"""

import asyncio
from collections import defaultdict
from typing import Any


class Mailbox:
    def __init__(self, capacity: int) -> None:
        # When it is full, trials wait: a slow store holds them back, and nothing piles up in memory.
        self.events: asyncio.Queue[tuple[int, Any]] = asyncio.Queue(capacity)
        self.jobs: dict[int, Any] = {}
        self.cancelled: set[str] = set()
        self.decisions: defaultdict[str, asyncio.Queue[bool]] = defaultdict(asyncio.Queue)

    async def post(self, number: int, job: Any) -> None:
        self.jobs[number] = job

    async def take(self, number: int) -> Any:
        while number not in self.jobs:
            await asyncio.sleep(0.002)
        return self.jobs.pop(number)

    async def send(self, number: int, event: Any, key: str | None = None) -> bool:
        """Whether the run with this key is still wanted."""
        await self.events.put((number, event))
        return key not in self.cancelled

    async def end(self, number: int, event: Any, untaken: Any) -> None:
        await self.events.put((number, event if self.jobs.pop(number, None) is None else untaken))

    async def receive(self, timeout: float) -> list[tuple[int, Any]]:
        try:
            async with asyncio.timeout(timeout):
                first = await self.events.get()
        except TimeoutError:
            return []
        return [first, *(self.events.get_nowait() for _ in range(self.events.qsize()))]

    async def cancel(self, keys: list[str]) -> None:
        self.cancelled.update(keys)

    async def decide(self, key: str, go_on: bool) -> None:
        self.decisions[key].put_nowait(go_on)

    async def forget(self, key: str) -> None:
        """A decision that a lost worker never read must not answer the next one's question."""
        self.decisions.pop(key, None)

    async def decision(self, key: str) -> bool:
        return await self.decisions[key].get()
