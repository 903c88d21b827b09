"""The three chat servers, each with the way to open a socket on it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import cycle

from benchmarks.speed import peers
from benchmarks.speed.bench import Bench
from benchmarks.speed.browsers import Browser, on_chainlit, on_floor, on_sayso
from benchmarks.speed.processes import Server
from benchmarks.speed.subject import sayso

SAYSO, CHAINLIT, FLOOR = "Sayso", "Chainlit", "bare Starlette"


@dataclass(frozen=True)
class Chat:
    server: Server
    open: Callable[[], Awaitable[Browser]]


@asynccontextmanager
async def chat_servers(bench: Bench) -> AsyncIterator[dict[str, Chat]]:
    """Each has answered once, so that nothing is left to load."""
    async with sayso(bench) as subject, peers.chainlit(bench) as chainlit, peers.floor(bench) as floor:
        await subject.approve_lookup()
        people = cycle(subject.home.members)
        chats = {
            SAYSO: Chat(subject.server, lambda: on_sayso(subject, next(people))),
            CHAINLIT: Chat(chainlit, lambda: on_chainlit(bench.http, chainlit)),
            FLOOR: Chat(floor, lambda: on_floor(bench.http, floor)),
        }
        for chat in chats.values():
            browser = await chat.open()
            await browser.stream(200, 1)
            await browser.close()
        yield chats
