"""Relaying a model's stream: what it costs, and how long it holds the first token up."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator

from benchmarks.speed.bench import Bench, Finding, listed, median_ms
from benchmarks.speed.browsers import Answer, Browser
from benchmarks.speed.chats import CHAINLIT, SAYSO, Chat, chat_servers
from benchmarks.speed.programs.paced_model import request_for

STREAMS, PAUSE_MS, TOKENS, ROUNDS = 32, 20, 300, 3
FIRST_TOKENS = 100


async def measure(bench: Bench) -> AsyncIterator[Finding]:
    async with chat_servers(bench) as chats:
        rounds = [{name: await _tokens_per_cpu_second(chat) for name, chat in chats.items()} for _ in range(ROUNDS)]
        rates = {name: statistics.median(each[name] for each in rounds) for name in chats}
        ratio = rates[SAYSO] / rates[CHAINLIT]
        yield Finding("Tokens per CPU-second", f"{ratio:.2f}×: {listed(rates, '{:,.0f}')}", "≥ 2× Chainlit", ratio >= 2)

        added = await _added_before_first_token(bench, chats)
        ratio = added[SAYSO] / added[CHAINLIT]
        measured = f"{ratio:.2f}×: {listed(added, '{:.1f} ms')}"
        yield Finding("Time added before the first token", measured, "≤ 0.8× Chainlit", ratio <= 0.8)


async def _tokens_per_cpu_second(chat: Chat) -> float:
    async def stream(browser: Browser, place: int) -> Answer:
        # Streams that ran in step would share their wake-ups, as real ones do not.
        await asyncio.sleep(place * 1.3 * PAUSE_MS / 1000)
        return await browser.stream(TOKENS, PAUSE_MS)

    browsers = [await chat.open() for _ in range(STREAMS)]
    before = chat.server.cpu_seconds()
    await asyncio.gather(*(stream(browser, place) for place, browser in enumerate(browsers)))
    used = chat.server.cpu_seconds() - before
    await asyncio.gather(*(browser.close() for browser in browsers))
    return STREAMS * TOKENS / used


async def _added_before_first_token(bench: Bench, chats: dict[str, Chat]) -> dict[str, float]:
    """The servers take turns, and so does a request straight to the model, whose median is taken off."""
    browsers = {name: await chat.open() for name, chat in chats.items()}
    waits: dict[str, list[float]] = {name: [] for name in chats}
    direct = []
    for _ in range(FIRST_TOKENS):
        direct.append(await _direct_wait(bench))
        for name, browser in browsers.items():
            await asyncio.sleep(0.005)
            waits[name].append((await browser.stream(2, PAUSE_MS)).arrivals[0])
    await asyncio.gather(*(browser.close() for browser in browsers.values()))
    return {name: median_ms(seconds) - median_ms(direct) for name, seconds in waits.items()}


async def _direct_wait(bench: Bench) -> float:
    body = {"messages": [{"role": "user", "content": request_for(2, PAUSE_MS)}]}
    began = time.perf_counter()
    async with bench.http.post(f"{bench.model_url}/v1/chat/completions", json=body) as response:
        await response.content.readline()
        waited = time.perf_counter() - began
        await response.read()
    return waited
