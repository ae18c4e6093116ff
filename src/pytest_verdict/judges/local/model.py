"""Running the model: a prompt in, the probability of "yes" out."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, wait
from typing import Any

from pytest_verdict.core.errors import FatalError
from pytest_verdict.judges.local.checkpoint import Checkpoint

REPLIES = ("▁yes", "▁no")
Ask = Callable[[Sequence[str]], list[float]]


class Model:
    """Loads at the first prompt, and may be asked from several threads at once.

    Each prompt runs alone on one core. A padded batch is no faster on a CPU, and its sums would
    depend on the other prompts and the number of threads.
    """

    def __init__(self, checkpoint: Checkpoint, cores: int) -> None:
        self._checkpoint = checkpoint
        self._cores = cores
        self._closed = False
        self._lock = threading.Lock()
        self._loaded: Future[tuple[Any, Any]] | None = None

    def ask(self, prompts: Sequence[str]) -> list[float]:
        """For each prompt, how likely the reply is "yes" rather than "no"."""
        probabilities = []
        for start in range(0, len(prompts), self._cores):
            tokenizer, translator = self._wait_for_model()
            results = translator.translate_batch(
                [
                    tokenizer.tokenize(prompt, encode_special_tokens=True)
                    for prompt in prompts[start : start + self._cores]
                ],
                max_batch_size=1,
                max_input_length=0,
                max_decoding_length=1,
                beam_size=1,
                return_logits_vocab=True,
            )
            probabilities += [_probability(result.logits[0][0]) for result in results]
        return probabilities

    def close(self) -> None:
        """Make every `ask` give up after its current prompts, and let go of the model."""
        with self._lock:
            self._closed = True
            self._loaded = None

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


def _probability(logits: Any) -> float:
    import numpy as np

    yes, no = np.asarray(logits).ravel()[-len(REPLIES) :].tolist()
    return round(1 / (1 + math.exp(no - yes)), 3)
