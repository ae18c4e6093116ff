"""An xdist scheduler for workers that evaluate ahead of the item they are on."""

from typing import Any

from xdist.scheduler import LoadScheduling


class ToppedUpScheduling(LoadScheduling):  # type: ignore[misc]
    """The stock one sends less and less, and nothing to a slow worker, which starves the window."""

    depth = 2

    def schedule(self) -> None:
        if self.collection is None:
            if not self._check_nodes_have_same_collection():
                return
            self.collection: list[str] | None = next(iter(self.node2collection.values()))
            self.pending[:] = range(len(self.collection or []))
            # A short run is dealt out evenly, rather than all to the first worker.
            for dealt, node in enumerate(self.nodes):
                fair_share = -(-len(self.pending) // (len(self.nodes) - dealt))
                self._send_tests(node, min(self.depth, fair_share))
        for node in self.nodes:
            self.check_schedule(node)

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        if node.shutting_down or node not in self.node2collection:
            return
        room = self.depth - len(self.node2pending[node])
        if not self.pending:
            node.shutdown()
        elif room >= self.depth // 8:
            self._send_tests(node, room)
