"""Opens a project's published generation."""

import threading

import msgspec
from sqlalchemy import Connection, bindparam, select

from mcp_servers.common.caller import Caller
from mcp_servers.graph.reading.view import View
from mcp_servers.graph.registry import Registry
from mcp_servers.graph.tables import graphs, registries

_EMPTY = Registry()
_HEAD = select(*graphs.c["number", "generation", "settled"]).where(graphs.c.project_id == bindparam("project_id"))


class Generations:
    """Every read checks which generation is published, so none works with an outdated list of what is sensitive."""

    def __init__(self) -> None:
        self._registries: dict[str, Registry] = {}
        self._keeping = threading.Lock()

    def view(self, connection: Connection, caller: Caller) -> View:
        return View(connection, caller, *self.open(connection, caller.project_id))

    def open(self, connection: Connection, project_id: str) -> tuple[int, Registry, int, bool]:
        """The graph's number, its registry, its generation, and whether it is settled. Needs a snapshot."""
        number, generation, settled = connection.execute(_HEAD, {"project_id": project_id}).first() or (0, 0, True)
        registry = self._registries.get(project_id, _EMPTY)
        if registry.generation != generation:
            stored = connection.scalar(select(registries.c.registry).where(registries.c.graph == number))
            registry = self._keep(project_id, msgspec.json.decode(stored, type=Registry) if stored else _EMPTY)
        return number, registry, generation, settled

    def _keep(self, project_id: str, loaded: Registry) -> Registry:
        """Reads that load one generation at the same time end up with one object."""
        with self._keeping:
            kept = self._registries.get(project_id, _EMPTY)
            if loaded.generation > kept.generation:
                self._registries[project_id] = loaded
        return kept if kept.generation == loaded.generation else loaded
