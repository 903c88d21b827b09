"""How soon `sayso --help` ends, and how soon a server answers."""

import statistics
import time
from collections.abc import AsyncIterator

from benchmarks.speed import peers
from benchmarks.speed.bench import Bench, Finding, listed
from benchmarks.speed.subject import new_home, run_sayso, sayso

HELPS, STARTS = 20, 5


async def measure(bench: Bench) -> AsyncIterator[Finding]:
    home, chainlit_folder = await new_home(bench), bench.folder()
    seconds = []
    for _ in range(HELPS):
        began = time.perf_counter()
        await run_sayso(home.folder, "--help")
        seconds.append(time.perf_counter() - began)
    median = statistics.median(seconds)
    yield Finding("sayso --help", f"{median:.2f} s", "< 0.3 s", median < 0.3)

    starts: dict[str, list[float]] = {"Sayso": [], "Chainlit": []}
    for _ in range(1 + STARTS):
        async with sayso(bench, home) as subject:
            starts["Sayso"].append(subject.server.seconds_to_start)
        async with peers.chainlit(bench, chainlit_folder) as chainlit:
            starts["Chainlit"].append(chainlit.seconds_to_start)
    # The first start of each writes its bytecode and settings.
    medians = {name: statistics.median(times[1:]) for name, times in starts.items()}
    ratio = medians["Sayso"] / medians["Chainlit"]
    yield Finding("From start until ready", f"{ratio:.2f}×: {listed(medians, '{:.2f} s')}", "≤ Chainlit", ratio <= 1)
