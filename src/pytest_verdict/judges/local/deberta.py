"""The multilingual model, which was trained to tell whether one text follows from another."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_verdict.judges.local.checkpoint import Checkpoint
from pytest_verdict.judges.local.model import LazyModel, Logits

if TYPE_CHECKING:
    from pytest_verdict.judges.local.deberta_network import Network


class DebertaModel(LazyModel[tuple[Any, "Network"]]):
    def __init__(self, checkpoint: Checkpoint, cores: int) -> None:
        super().__init__(checkpoint, cores)
        self._running = 0
        self._limit = ExitStack()
        self._limit_lock = threading.Lock()

    def entails(self, evidence: str, claim: str) -> Logits:
        tokenizer, network = self._wait_for_model()
        tokens = tokenizer.encode((evidence, claim), encode_special_tokens=True, truncation=None)
        with self._one_core_each():
            return Logits(*network.logits(tokens.ids))

    def _read(self, folder: Path) -> tuple[Any, "Network"]:
        from tokenizers import Tokenizer

        from pytest_verdict.judges.local.deberta_network import Network

        with self._one_core_each():
            return Tokenizer.from_file(folder / "tokenizer.json").compile(), Network(folder)

    @contextmanager
    def _one_core_each(self) -> Iterator[None]:
        """NumPy has one limit for the whole process, so the user gets it back between questions."""
        from threadpoolctl import threadpool_limits

        with self._limit_lock:
            if not self._running:
                self._limit.enter_context(threadpool_limits(1, "blas"))
            self._running += 1
        try:
            yield
        finally:
            with self._limit_lock:
                self._running -= 1
                if not self._running:
                    self._limit.close()
