"""An xdist scheduler for workers that evaluate ahead of the item they are on."""

from typing import Any

from xdist.scheduler import LoadScheduling

from pytest_verdict.core.comparison import VERSUS


class ToppedUpScheduling(LoadScheduling):  # type: ignore[misc]
    """The stock one sends less and less, and nothing to a slow worker, which starves the window."""

    depth = 2

    def schedule(self) -> None:
        if self.collection is None:
            if not self._check_nodes_have_same_collection():
                return
            self.collection: list[str] | None = next(iter(self.node2collection.values()))
            self._leaders = _leaders(self.collection or [])
            self.pending[:] = sorted(range(len(self._leaders)), key=self._leaders.__getitem__)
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

    def _send_tests(self, node: Any, num: int) -> None:
        leaders, pending = self._leaders, self.pending
        while 0 < num < len(pending) and leaders[pending[num]] == leaders[pending[num - 1]]:
            num += 1
        super()._send_tests(node, num)


def _leaders(node_ids: list[str]) -> list[int]:
    """For each item, the first of those that must go to the same worker.

    A case's pairs and answers share each candidate's output, which only one process can hold.
    """
    parts = [node_id.rpartition("/") for node_id in node_ids]
    paired = {case for case, _, who in parts if "::" in case and VERSUS in who}
    first: dict[str, int] = {}
    return [
        first.setdefault(case, index) if case in paired else index
        for index, (case, _, _) in enumerate(parts)
    ]
