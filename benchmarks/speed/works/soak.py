"""Mixed load for 20 minutes, watching the server's memory, tasks and file handles."""

import asyncio
import re
import statistics
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from itertools import count

from benchmarks.speed.bench import Bench, Finding, check
from benchmarks.speed.browsers import on_sayso
from benchmarks.speed.callers import McpCaller
from benchmarks.speed.items import ITEMS, item
from benchmarks.speed.programs.paced_model import request_for
from benchmarks.speed.subject import Person, Sayso, sayso
from benchmarks.speed.works.lookups import in_sayso

MINUTES, SAMPLE_SECONDS = 20, 5
USERS = 5
# Between the second quarter, when the caches have filled, and the last.
ALLOWED_GROWTH = 1.05

Visit = Callable[[Sayso, Person, int], Awaitable[None]]


async def measure(bench: Bench) -> AsyncIterator[Finding]:
    async with sayso(bench) as subject:
        query_id = await subject.approve_lookup()
        visits: list[Visit] = [partial(_chat, query_id), _leave_early, _decide, partial(_call, query_id)]
        numbers, over = count(), asyncio.Event()

        async def keep_visiting(visit: Visit, person: Person) -> None:
            while not over.is_set():
                await visit(subject, person, next(numbers))
                await asyncio.sleep(0.5)

        async with asyncio.TaskGroup() as tasks:
            for visit, person in zip(visits * USERS, subject.home.members, strict=False):
                tasks.create_task(keep_visiting(visit, person))
            samples = [await _sample(subject) for _ in range(MINUTES * 60 // SAMPLE_SECONDS)]
            over.set()
    print(f"The soak had {next(numbers):,} visits.", file=sys.stderr)
    quarter = len(samples) // 4
    for name in samples[0]:
        values = [sample[name] for sample in samples]
        means = [statistics.mean(values[start : start + quarter]) for start in range(0, 4 * quarter, quarter)]
        measured = ", ".join(f"{mean:.0f}" for mean in means)
        yield Finding(f"Soak: {name}, by quarter", measured, "flat", means[3] <= ALLOWED_GROWTH * means[1])


async def _sample(subject: Sayso) -> dict[str, float]:
    await asyncio.sleep(SAMPLE_SECONDS)
    server = subject.server
    async with subject.http.get(f"{server.url}/metrics", headers=subject.home.admins[0].bearer) as response:
        tasks = re.findall(r"^sayso_tasks (\S+)", await response.text(), re.MULTILINE)[0]
    return {"MB": server.resident_bytes() / 1e6, "tasks": float(tasks), "file handles": server.process.num_fds()}


async def _chat(query_id: str, subject: Sayso, person: Person, number: int) -> None:
    browser, wanted = await on_sayso(subject, person), number % ITEMS
    here = {"conversation_id": (await browser.stream(50, 20)).finish["conversation_id"]}
    for text in (
        request_for(50, 20, ("execute_query", {"id": query_id, "params": {"id": wanted}})),
        f"Price of item {wanted}",
    ):
        check([result["rows"] for result in (await browser.say(text, **here)).results], [[item(wanted)]])
    await browser.close()


async def _leave_early(subject: Sayso, person: Person, number: int) -> None:
    """Closes the socket in mid-stream, every other time after stopping the turn."""
    browser = await on_sayso(subject, person)
    await browser.send(type="chat", text=request_for(50, 20))
    delta = await browser.wait_for("text_delta")
    if number % 2:
        await browser.send(type="cancel", conversation_id=delta["conversation_id"])
        await browser.wait_for("turn_finished")
    await browser.close()


async def _decide(subject: Sayso, person: Person, number: int) -> None:
    browser = await on_sayso(subject, person)
    await browser.send(type="chat", text=f"What is {number} * 3?")
    approval = (await browser.wait_for("tool_approval_request"))["approval"]
    decision = {"decision": "approved" if number % 2 else "rejected"}
    await subject.ask_as_admin("POST", f"/approvals/{approval['id']}/decision", json=decision)
    check((await browser.wait_for("turn_finished"))["status"], "completed")
    await browser.close()


async def _call(query_id: str, subject: Sayso, person: Person, number: int) -> None:
    caller = await McpCaller(subject.http, f"{subject.server.url}/mcp", person.bearer).initialize()
    for wanted in ((20 * number + step) % ITEMS for step in range(20)):
        check(await in_sayso(query_id, caller, wanted), item(wanted))
