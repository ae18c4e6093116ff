"""Running the model: a prompt in, the first word of its reply out."""

import math
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, TypeVar

from pytest_verdict.core.errors import FatalError
from pytest_verdict.judges.local.checkpoint import REPLIES, Checkpoint

T = TypeVar("T")
R = TypeVar("R")


class Logits(NamedTuple):
    """The logit of each of `REPLIES`. The difference of two is their log-odds."""

    yes: float
    no: float
    cannot_tell: float


def probability(log_odds: float) -> float:
    return round((1 + math.tanh(log_odds / 2)) / 2, 3)


class T5Model:
    """Loads at the first prompt, and may be asked from several threads at once.

    Each prompt runs alone on one core. A padded batch is no faster on a CPU, and its sums would
    depend on the other prompts and the number of threads.
    """

    def __init__(self, checkpoint: Checkpoint, cores: int) -> None:
        self._checkpoint = checkpoint
        self._cores = cores
        self._threads = ThreadPoolExecutor(cores, "verdict-model")
        self._closed = False
        self._lock = threading.Lock()
        self._loaded: Future[tuple[Any, Any]] | None = None

    def ask(self, prompt: str) -> Logits:
        tokenizer, translator = self._wait_for_model()
        import numpy as np

        (result,) = translator.translate_batch(
            [tokenizer.tokenize(prompt, encode_special_tokens=True)],
            max_input_length=0,  # Never cut short.
            max_decoding_length=1,
            beam_size=1,
            return_logits_vocab=True,
        )
        return Logits(*np.asarray(result.logits[0][0]).ravel()[-len(REPLIES) :].tolist())

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Do `work` that asks the model on each item, on all of its cores."""
        return list(self._threads.map(work, items))

    def close(self) -> None:
        """Finish the prompts being read, refuse any more, and free the model's memory."""
        with self._lock:
            self._closed = True
            self._loaded = None
        self._threads.shutdown(cancel_futures=True)

    def _wait_for_model(self) -> tuple[Any, Any]:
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

    def _load(self, loaded: Future[tuple[Any, Any]]) -> None:
        try:
            loaded.set_result(self._open())
        except Exception as error:
            loaded.set_exception(error)

    def _open(self) -> tuple[Any, Any]:
        folder = self._checkpoint.prepare()
        from ctranslate2 import Translator
        from tokenizers import Tokenizer

        try:
            return (
                Tokenizer.from_file(folder / "tokenizer.json").compile(),
                Translator(str(folder), inter_threads=self._cores, intra_threads=1),
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise FatalError(
                f"Cannot load the embedded judge's model ({error}).",
                remedy="Delete this folder, and the next run makes it again.",
                where=folder,
            ) from error
