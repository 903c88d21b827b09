"""Installs each peer into an environment of its own, and starts it with update checks and telemetry off."""

import json
import shutil
import subprocess
import sys
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from benchmarks.speed import items
from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import PORT, Server, serving

PROGRAMS = Path(__file__).parent / "programs"
REQUIREMENTS = {
    "chainlit": ["chainlit==2.12.0", "openai"],
    "fastmcp": ["fastmcp==4.2.10"],
    "motherduck": ["mcp-server-motherduck==1.1.0"],
    "toolbox": ["toolbox-server==1.15.0"],
}

_QUIET_FASTMCP = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_SHOW_SERVER_BANNER": "false"}

Starting = AbstractAsyncContextManager[Server]


def installed(bench: Bench, peer: str) -> Path:
    """The folder of the peer's programs."""
    home, wanted = bench.cache / peer, REQUIREMENTS[peer]
    stamp = home / "installed.txt"
    if not stamp.is_file() or stamp.read_text().split() != wanted:
        print(f"Installing {' '.join(wanted)} into {home}...", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        python = home / "bin/python"
        install: list[str | Path] = [python, "-m", "pip", "install"]
        if uv := shutil.which("uv"):
            install = [uv, "pip", "install", "--compile-bytecode", "--python", python]
        subprocess.run([*install, "--quiet", *wanted], check=True)
        stamp.write_text("\n".join(wanted))
    return home / "bin"


def chainlit(bench: Bench, folder: Path | None = None) -> Starting:
    run = [installed(bench, "chainlit") / "chainlit", "run", PROGRAMS / "chainlit_chat.py"]
    command = [*run, "--headless", "--host", "127.0.0.1", "--port", PORT]
    return serving(command, folder or bench.folder(), bench.model_variables)


def floor(bench: Bench) -> Starting:
    return serving([sys.executable, PROGRAMS / "floor.py", PORT], bench.folder(), bench.model_variables)


def fastmcp(bench: Bench) -> Starting:
    return _lookup_server(bench, installed(bench, "fastmcp") / "python", "fastmcp")


def bare_sdk(bench: Bench) -> Starting:
    return _lookup_server(bench, Path(sys.executable), "sdk")


def motherduck(bench: Bench) -> Starting:
    programs, folder = installed(bench, "motherduck"), bench.folder()
    items.write_csv(folder / "items.csv")
    # Its own DuckDB writes the file, since it cannot open one of Sayso's newer version.
    load = "import duckdb; duckdb.connect('shop.duckdb').execute(\"CREATE TABLE items AS FROM 'items.csv'\").close()"
    subprocess.run([programs / "python", "-c", load], cwd=folder, check=True)
    flags = ["--transport", "http", "--host", "127.0.0.1", "--port", PORT, "--db-path", "shop.duckdb"]
    return serving([programs / "mcp-server-motherduck", *flags], folder, _QUIET_FASTMCP)


def toolbox(bench: Bench) -> Starting:
    folder = bench.folder()
    tool = {
        "kind": "sqlite-sql",
        "source": "shop",
        "description": "Finds an item.",
        "parameters": [{"name": "id", "type": "integer", "description": "The item's id."}],
        "statement": "SELECT id, name, price FROM items WHERE id = ?",
    }
    source = {"kind": "sqlite", "database": str(items.write_sqlite(folder / "shop.db"))}
    lines = (f"sources:\n  shop: {json.dumps(source)}", f"tools:\n  find_item: {json.dumps(tool)}")
    (folder / "tools.yaml").write_text("\n".join(lines))
    flags = ["--config", "tools.yaml", "--port", PORT, "--log-level", "WARN", "--disable-version-check"]
    return serving([installed(bench, "toolbox") / "toolbox-server", *flags], folder)


def _lookup_server(bench: Bench, python: Path, kind: str) -> Starting:
    folder = bench.folder()
    command = [python, PROGRAMS / "lookup_server.py", kind, items.write_sqlite(folder / "shop.db"), PORT]
    return serving(command, folder, _QUIET_FASTMCP)
