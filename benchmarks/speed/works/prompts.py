"""How long an approval prompt takes to reach every admin while many turns stream."""

import asyncio
import time
from collections.abc import AsyncIterator
from itertools import pairwise

from benchmarks.speed.bench import Bench, Finding, check, median_ms, p99_ms
from benchmarks.speed.browsers import JsonBrowser, on_sayso
from benchmarks.speed.subject import sayso

PROMPTS, TURN_SECONDS = 50, 10
PAUSES_MS = (100, 20)


async def measure(bench: Bench) -> AsyncIterator[Finding]:
    for pause_ms in PAUSES_MS:
        yield await _with_tokens_every(bench, pause_ms)


async def _with_tokens_every(bench: Bench, pause_ms: int) -> Finding:
    async with sayso(bench) as subject:
        admins = [await on_sayso(subject, person) for person in subject.home.admins]
        streams = [await on_sayso(subject, person) for person in subject.home.members]
        requester = await on_sayso(subject, subject.home.members[0])
        await requester.stream(200, 1)
        measured = asyncio.Event()
        gaps: list[float] = []

        async def keep_streaming(browser: JsonBrowser, place: int) -> None:
            await asyncio.sleep(TURN_SECONDS * place / len(streams))
            while not measured.is_set():
                arrivals = (await browser.stream(TURN_SECONDS * 1000 // pause_ms, pause_ms)).arrivals
                gaps.extend(later - earlier for earlier, later in pairwise(arrivals))

        async with asyncio.TaskGroup() as tasks:
            for place, browser in enumerate(streams):
                tasks.create_task(keep_streaming(browser, place))
            await asyncio.sleep(TURN_SECONDS)
            waits = [wait for number in range(PROMPTS) for wait in await _prompt(requester, admins, number)]
            measured.set()
        await asyncio.gather(*(browser.close() for browser in (*admins, *streams, requester)))
    work = f"A prompt reaching {len(admins)} admins, with {len(streams)} turns streaming {pause_ms} ms apart"
    found = f"p99 {p99_ms(waits):.0f} ms, median {median_ms(waits):.0f} ms; text came every {median_ms(gaps):.0f} ms"
    return Finding(work, found, "p99 < 100 ms", p99_ms(waits) < 100)


async def _prompt(requester: JsonBrowser, admins: list[JsonBrowser], number: int) -> list[float]:
    """Each admin's wait, counted from when the requester sent the message."""

    async def hear(admin: JsonBrowser) -> tuple[float, str]:
        approval = (await admin.wait_for("tool_approval_request"))["approval"]
        check(approval["message"], question)
        return time.perf_counter() - sent_at, approval["id"]

    question = f"What is {number} * 3?"
    hearing = asyncio.gather(*map(hear, admins))
    await asyncio.sleep(0.1)
    sent_at = time.perf_counter()
    await requester.send(type="chat", text=question)
    heard = await hearing
    await admins[0].send(type="approve_tool", approval_id=heard[0][1], decision="approved")
    check((await requester.wait_for("turn_finished"))["status"], "completed")
    return [wait for wait, _ in heard]
