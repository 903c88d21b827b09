"""Idle sockets: the memory that each takes, and whether one process holds 10,000."""

import asyncio
from collections.abc import AsyncIterator

from benchmarks.speed.bench import Bench, Finding, listed
from benchmarks.speed.browsers import Browser
from benchmarks.speed.chats import CHAINLIT, SAYSO, Chat, chat_servers

COMPARED, HELD, AT_ONCE = 2_000, 10_000, 20


async def measure(bench: Bench) -> AsyncIterator[Finding]:
    async with chat_servers(bench) as chats:
        sizes = {}
        for name, chat in chats.items():
            # The first ones pay for what all share.
            browsers = await _open(chat, 200)
            before = chat.server.resident_bytes()
            browsers += await _open(chat, COMPARED)
            sizes[name] = (chat.server.resident_bytes() - before) / COMPARED / 1000
            await _close(browsers)
        ratio = sizes[SAYSO] / sizes[CHAINLIT]
        measured = f"{ratio:.2f}×: {listed(sizes, '{:.1f} kB')}"
        yield Finding("Memory per idle socket", measured, "≤ 0.7× Chainlit", ratio <= 0.7)

        browsers = await _open(chats[SAYSO], HELD)
        resident = chats[SAYSO].server.resident_bytes()
        held = sum(await asyncio.gather(*map(_is_held, browsers)))
        await _close(browsers)
        yield Finding("Sockets in one process", f"{held:,} in {resident / 1e6:.0f} MB", f"{HELD:,}", held == HELD)


async def _open(chat: Chat, count: int) -> list[Browser]:
    browsers: list[Browser] = []
    while len(browsers) < count:
        browsers += await asyncio.gather(*(chat.open() for _ in range(AT_ONCE)))
    return browsers


async def _is_held(browser: Browser) -> bool:
    """Whether it still answers, if only to refuse an empty frame."""
    await browser.socket.send_str("{}")
    return '"error"' in str((await browser.socket.receive()).data)


async def _close(browsers: list[Browser]) -> None:
    await asyncio.gather(*(browser.close() for browser in browsers))
