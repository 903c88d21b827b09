"""How soon `sayso --help` ends, and how soon a server answers."""

import statistics
import time
from collections.abc import AsyncIterator, Awaitable

from benchmarks.speed import peers
from benchmarks.speed.bench import Bench, Finding, listed
from benchmarks.speed.browsers import Browser, on_chainlit, on_sayso
from benchmarks.speed.processes import Server
from benchmarks.speed.subject import new_home, run_sayso, sayso

HELPS, STARTS = 20, 4


async def measure(bench: Bench) -> AsyncIterator[Finding]:
    home, chainlit_folder = await new_home(bench), bench.folder()
    seconds = []
    for _ in range(HELPS):
        began = time.perf_counter()
        await run_sayso(home.folder, "--help")
        seconds.append(time.perf_counter() - began)
    median = statistics.median(seconds)
    yield Finding("sayso --help", f"{median:.2f} s", "< 0.3 s", median < 0.3)

    starts: dict[str, list[tuple[float, float]]] = {"Sayso": [], "Chainlit": []}
    for _ in range(1 + STARTS):
        async with sayso(bench, home) as subject:
            starts["Sayso"].append(await _timed(subject.server, on_sayso(subject, home.members[0])))
        async with peers.chainlit(bench, chainlit_folder) as chainlit:
            starts["Chainlit"].append(await _timed(chainlit, on_chainlit(bench.http, chainlit)))
    # The first start of each writes its bytecode and settings.
    ready, answered = (
        {name: statistics.median(pair[place] for pair in pairs[1:]) for name, pairs in starts.items()}
        for place in (0, 1)
    )
    ratio = ready["Sayso"] / ready["Chainlit"]
    measured = (
        f"{ratio:.2f}×: {listed(ready, '{:.2f} s')}; until a model's first answer: {listed(answered, '{:.2f} s')}"
    )
    yield Finding("From start until ready", measured, "≤ Chainlit", ratio <= 1)


async def _timed(server: Server, opening: Awaitable[Browser]) -> tuple[float, float]:
    """Both servers leave some of their loading until after they are ready."""
    began = time.perf_counter()
    browser = await opening
    await browser.stream(2, 0)
    answered = server.seconds_to_start + time.perf_counter() - began
    await browser.close()
    return server.seconds_to_start, answered
