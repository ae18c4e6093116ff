"""A model: where it comes from, the converted copy that projects share, and its threads."""

import ctypes
import json
import logging
import math
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

from pytest_verdict.core.errors import FatalError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import one_line
from pytest_verdict.core.trust import certificate_remedy
from pytest_verdict.storage.cache import cache_key

DEFAULT_MODEL = "google/flan-t5-base"
MULTILINGUAL_MODEL = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"
LARGE_MODEL = "google/flan-t5-large"
_SHORT_NAMES = {"": DEFAULT_MODEL, "multilingual": MULTILINGUAL_MODEL, "large": LARGE_MODEL}
_FILES = ("config.json", "tokenizer.json", "model.safetensors")
# Raise this whenever a `convert` writes something else.
_FORMAT = "v1"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")

_log = logging.getLogger("pytest_verdict")

T = TypeVar("T")
R = TypeVar("R")


class Checkpoint:
    """A model, named by a folder, or else by a short name or its id on the Hugging Face hub."""

    def __init__(self, model: str, settings: Settings) -> None:
        self._offline = settings.offline
        folder = settings.root / os.path.expanduser(model)  # noqa: PTH111 (never raises)
        hub_id = _SHORT_NAMES.get(model, model)
        on_hub = not model or (_HUB_ID.fullmatch(hub_id) and not folder.is_dir())
        self.name = hub_id if on_hub else model
        self._folder = None if on_hub else folder

    @property
    def is_multilingual(self) -> bool:
        if self._folder is None:
            return self.name == MULTILINGUAL_MODEL
        try:
            config = json.loads((self._folder / "config.json").read_bytes())
            return bool(config["model_type"] == "deberta-v2")
        except (OSError, ValueError, LookupError, TypeError):
            return False  # What is wrong is said when the model is needed.

    @property
    def architecture(self) -> ModuleType:
        """The module, slow to import, with the `convert` and the `Network` for this model."""
        return import_module(f"{__package__}.{'deberta' if self.is_multilingual else 't5'}")

    @property
    def identity(self) -> str:
        """Changes when other weights are put in the folder."""
        if self._folder is None:
            return self.name
        if missing := [name for name in _FILES if not (self._folder / name).is_file()]:
            raise FatalError(
                f"The embedded judge finds no {', '.join(missing)} here.",
                remedy=f"Name a folder with a Flan-T5 model, or a hub id such as {DEFAULT_MODEL}.",
                where=self._folder,
            )
        files = [(self._folder / name).stat() for name in _FILES]
        stamp = cache_key([(file.st_size, file.st_mtime_ns) for file in files])
        return f"{self._folder.name}-{stamp[:16]}"

    def prepare(self) -> Path:
        """The folder of the converted model. One process makes it while the others wait."""
        from filelock import FileLock
        from huggingface_hub import cached_assets_path

        try:
            shelf = cached_assets_path("pytest-verdict", self.identity)
            if not (ready := shelf / _FORMAT).is_dir():
                with FileLock(shelf / "lock"):
                    if not ready.is_dir():
                        self._convert(self._folder or self._download(), ready)
        except OSError as error:
            raise FatalError(
                f"Cannot store the embedded judge's model ({error}).",
                remedy="Set HF_HOME to a writable folder with 2 GB free, or 6 for local:large.",
            ) from error
        return ready

    def _download(self) -> Path:
        from huggingface_hub import try_to_load_from_cache

        from pytest_verdict.judges.local.download import download

        paths = [try_to_load_from_cache(self.name, name) for name in _FILES]
        if all(isinstance(path, str) for path in paths):
            return Path(str(paths[0])).parent
        if self._offline:
            raise self._not_fetched("the run is offline")
        try:
            return download(self.name, _FILES)
        except Exception as error:  # The hub's client has no common base for its errors.
            raise self._not_fetched(one_line(str(error), 150), certificate_remedy(error)) from error

    def _not_fetched(self, why: str, remedy: str | None = None) -> FatalError:
        if self.is_multilingual:
            place = "multilingual`, and put that folder in pytest's rootdir"
        else:
            place = "FOLDER` and pass --evals-judge local:FOLDER"
        return FatalError(
            f"The embedded judge needs the model {self.name} and cannot download it ({why}).",
            remedy=remedy
            or f"Run once with a connection, or fetch it elsewhere with `hf download "
            f"{self.name} {' '.join(_FILES)} --local-dir {place}.",
        )

    def _convert(self, source: Path, ready: Path) -> None:
        _log.info("Preparing %s for the embedded judge, once", self.name)
        partial = ready.with_suffix(".partial")
        partial.mkdir(exist_ok=True)
        try:
            self.architecture.convert(source, partial)
            partial.rename(ready)
        except OSError:
            raise
        except Exception as error:  # Each of the three files has its own reader and errors.
            raise FatalError(
                f"The embedded judge cannot use {self.name} ({one_line(repr(error))}).",
                remedy=f"Name an undamaged copy of {DEFAULT_MODEL}, of another Flan-T5 model or of "
                f"{MULTILINGUAL_MODEL}.",
                where=source,
            ) from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)


class Logits(NamedTuple):
    """The logit of each reply. The difference of two is their log-odds."""

    yes: float
    no: float
    cannot_tell: float


def probability(log_odds: float) -> float:
    return round((1 + math.tanh(log_odds / 2)) / 2, 3)


class Model:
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
        self._loaded: Future[Any] | None = None

    def entails(self, evidence: str, claim: str) -> Logits:
        """Whether `claim` follows from `evidence`."""
        return Logits(*self.load().entails(evidence, claim))

    def ask(self, prompt: str) -> Logits:
        """Any question of yes or no. Only Flan-T5 takes one."""
        return Logits(*self.load().ask(prompt))

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Do `work` that asks the model on each item, on all of its cores."""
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

    def load(self) -> Any:
        """The `Network` of the checkpoint's architecture."""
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

    def _load(self, loaded: Future[Any]) -> None:
        try:
            loaded.set_result(self._open())
        except Exception as error:
            loaded.set_exception(error)

    def _open(self) -> Any:
        folder = self._checkpoint.prepare()
        _return_freed_memory()
        try:
            return self._checkpoint.architecture.Network(folder, self._cores)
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
