"""What the judge needs of a model, and the loading and threads that all of them share."""

import ctypes
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar

from pytest_verdict.core.errors import FatalError
from pytest_verdict.judges.local.checkpoint import Checkpoint

T = TypeVar("T")
R = TypeVar("R")
Loaded = TypeVar("Loaded")


class Logits(NamedTuple):
    """The logit of each reply. The difference of two is their log-odds."""

    yes: float
    no: float
    cannot_tell: float


class EntailmentModel(Protocol):
    def entails(self, evidence: str, claim: str) -> Logits:
        """Whether `claim` follows from `evidence`."""

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Do `work` that asks the model on each item, on all of its cores."""


def probability(log_odds: float) -> float:
    return round((1 + math.tanh(log_odds / 2)) / 2, 3)


class LazyModel(ABC, Generic[Loaded]):
    """Loads at the first question, and may be asked from several threads at once.

    Each question runs alone on one core. A padded batch is no faster on a CPU, and its sums would
    depend on the other questions and the number of threads.
    """

    def __init__(self, checkpoint: Checkpoint, cores: int) -> None:
        self._checkpoint = checkpoint
        self._cores = cores
        self._threads = ThreadPoolExecutor(cores, "verdict-model")
        self._closed = False
        self._lock = threading.Lock()
        self._loaded: Future[Loaded] | None = None

    def load(self) -> None:
        self._wait_for_model()

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return list(self._threads.map(work, items))

    @property
    def has_failed(self) -> bool:
        loaded = self._loaded
        return bool(loaded and loaded.done() and loaded.exception())

    def close(self) -> None:
        """Finish the questions being read, refuse any more, and free the model's memory."""
        with self._lock:
            self._closed = True
            self._loaded = None
        self._threads.shutdown(cancel_futures=True)

    @abstractmethod
    def _read(self, folder: Path) -> Loaded:
        """Load the model that `Checkpoint.prepare` left in `folder`."""

    def _wait_for_model(self) -> Loaded:
        while True:
            with self._lock:
                if self._closed:
                    raise CancelledError
                if self._loaded is None:
                    self._loaded = Future()
                    # A daemon, since a download cannot be cancelled and must not hold up Ctrl-C.
                    threading.Thread(target=self._load, args=[self._loaded], daemon=True).start()
                loaded = self._loaded
            if wait([loaded], timeout=0.1).done:
                return loaded.result()

    def _load(self, loaded: Future[Loaded]) -> None:
        try:
            loaded.set_result(self._open())
        except Exception as error:
            loaded.set_exception(error)

    def _open(self) -> Loaded:
        folder = self._checkpoint.prepare()
        _return_freed_memory()
        try:
            return self._read(folder)
        except Exception as error:  # Each file has its own reader and errors.
            raise FatalError(
                f"Cannot load the embedded judge's model ({error}).",
                remedy="Delete this folder, and the next run makes it again.",
                where=folder,
            ) from error
        finally:
            _return_freed_memory()


def _return_freed_memory() -> None:
    """glibc would keep what converting and loading have freed, which is as much as a model."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
