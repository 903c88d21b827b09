"""One tool that looks a row up in SQLite, served by FastMCP or by the bare MCP SDK."""

import sqlite3
import sys
from importlib import import_module
from typing import Any

kind, file, port = sys.argv[1:]
database = sqlite3.connect(file)
database.row_factory = sqlite3.Row


async def find_item(id: int) -> dict[str, Any]:
    return dict(database.execute("SELECT id, name, price FROM items WHERE id = ?", (id,)).fetchone())


if kind == "fastmcp":
    server = import_module("fastmcp").FastMCP("items")
    server.tool(find_item)
    server.run("http", port=int(port), show_banner=False, log_level="warning")
else:
    server = import_module("mcp.server").MCPServer("items", log_level="WARNING")
    server.tool()(find_item)
    server.run("streamable-http", port=int(port))
