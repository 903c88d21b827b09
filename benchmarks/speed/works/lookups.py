"""A one-row lookup over MCP, by 16 callers at once."""

import asyncio
import random
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from functools import partial
from itertools import cycle
from typing import Any

from benchmarks.speed import peers
from benchmarks.speed.bench import Bench, Finding, check, listed
from benchmarks.speed.callers import McpCaller
from benchmarks.speed.items import COLUMNS, ITEMS, item
from benchmarks.speed.subject import sayso

CALLERS, SECONDS, ROUNDS = 16, 3, 3
REPEATED = 100

LookUp = Callable[[McpCaller, int], Awaitable[Any]]


async def measure(bench: Bench) -> AsyncIterator[Finding]:
    async with AsyncExitStack() as stack:
        subject = await stack.enter_async_context(sayso(bench))
        url, people = f"{subject.server.url}/mcp/queries", subject.home.members[:CALLERS]
        callers = [await McpCaller(bench.http, url, person.bearer).initialize() for person in people]
        rate_of = {"Sayso": partial(_rate, callers, partial(in_sayso, await subject.approve_lookup()))}
        for name, start, look_up in (
            ("MotherDuck", peers.motherduck, _in_motherduck),
            ("FastMCP", peers.fastmcp, _by_tool),
            ("Toolbox", peers.toolbox, _by_tool),
            ("bare SDK", peers.bare_sdk, _by_tool),
        ):
            server = await stack.enter_async_context(start(bench))
            callers = [await McpCaller(bench.http, f"{server.url}/mcp").initialize() for _ in range(CALLERS)]
            rate_of[name] = partial(_rate, callers, look_up)

        async def compare(names: tuple[str, ...], numbers: Iterator[int]) -> dict[str, float]:
            # The first round starts workers and fills caches.
            rounds = [{name: await rate_of[name](numbers) for name in names} for _ in range(1 + ROUNDS)][1:]
            return {name: statistics.median(each[name] for each in rounds) for name in names}

        rates = await compare(("Sayso", "MotherDuck"), iter(random.Random(1).sample(range(ITEMS), ITEMS)))
        ratio = rates["Sayso"] / rates["MotherDuck"]
        measured = f"{ratio:.2f}×: {listed(rates, '{:,.0f}')}"
        yield Finding("Lookups a second, never repeated", measured, "≥ 3× MotherDuck", ratio >= 3)

        rates = await compare(("Sayso", "FastMCP", "Toolbox", "bare SDK"), cycle(range(REPEATED)))
        ratio = rates["Sayso"] / rates["FastMCP"]
        measured = f"{ratio:.2f}×, and {rates['Sayso'] / rates['Toolbox']:.2f}× Toolbox: {listed(rates, '{:,.0f}')}"
        yield Finding("Lookups a second, repeated (Sayso caches)", measured, "≥ 1.5× FastMCP", ratio >= 1.5)


async def _rate(callers: list[McpCaller], look_up: LookUp, numbers: Iterator[int]) -> float:
    async def keep_calling(caller: McpCaller) -> int:
        done = 0
        while time.perf_counter() < began + SECONDS:
            number = next(numbers)
            check(await look_up(caller, number), item(number))
            done += 1
        return done

    began = time.perf_counter()
    return sum(await asyncio.gather(*map(keep_calling, callers))) / (time.perf_counter() - began)


async def in_sayso(query_id: str, caller: McpCaller, number: int) -> Any:
    [row] = (await caller.call("execute_query", {"id": query_id, "params": {"id": number}}))["rows"]
    return row


async def _in_motherduck(caller: McpCaller, number: int) -> Any:
    sql = f"SELECT id, name, price FROM items WHERE id = {number}"
    [row] = (await caller.call("execute_query", {"sql": sql}))["rows"]
    return dict(zip(COLUMNS, row, strict=True))


async def _by_tool(caller: McpCaller, number: int) -> Any:
    return await caller.call("find_item", {"id": number})
