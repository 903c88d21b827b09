"""Idle sockets: the memory that each takes, and whether one process holds 10,000."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.speed.bench import Bench, Finding, listed
from benchmarks.speed.browsers import Browser
from benchmarks.speed.chats import CHAINLIT, SAYSO, Chat, chat_servers

COMPARED, HELD, AT_ONCE = 2_000, 10_000, 20


async def measure(bench: Bench) -> AsyncIterator[Finding]:
    async with chat_servers(bench) as chats:
        sizes = {}
        for name, chat in chats.items():
            # The first ones pay for what all share.
            async with _idle(chat, 200):
                before = chat.server.resident_bytes()
                async with _idle(chat, COMPARED):
                    sizes[name] = (chat.server.resident_bytes() - before) / COMPARED / 1000
        ratio = sizes[SAYSO] / sizes[CHAINLIT]
        measured = f"{ratio:.2f}×: {listed(sizes, '{:.1f} kB')}"
        yield Finding("Memory per idle socket", measured, "≤ 0.7× Chainlit", ratio <= 0.7)

        async with _idle(chats[SAYSO], HELD) as listening:
            resident = chats[SAYSO].server.resident_bytes()
            # A socket is held if it still answers, if only to refuse an empty frame.
            for browser in listening:
                await browser.socket.send_str("{}")
            held = sum('"error"' in frame for frame in await asyncio.gather(*listening.values()))
        yield Finding("Sockets in one process", f"{held:,} in {resident / 1e6:.0f} MB", f"{HELD:,}", held == HELD)


@asynccontextmanager
async def _idle(chat: Chat, count: int) -> AsyncIterator[dict[Browser, asyncio.Task[str]]]:
    """Each with the task that answers its pings until another frame comes."""
    listening: dict[Browser, asyncio.Task[str]] = {}
    while len(listening) < count:
        for browser in await asyncio.gather(*(chat.open() for _ in range(AT_ONCE))):
            listening[browser] = asyncio.create_task(browser.next_frame())
    yield listening
    for task in listening.values():
        task.cancel()
    await asyncio.wait(listening.values())
    await asyncio.gather(*(browser.close() for browser in listening))
