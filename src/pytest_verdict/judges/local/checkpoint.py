"""Where the model comes from, and the converted copy that all of a user's projects share."""

import json
import logging
import os
import re
import shutil
from pathlib import Path

from pytest_verdict.core.errors import FatalError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import one_line
from pytest_verdict.core.trust import certificate_remedy
from pytest_verdict.storage.cache import cache_key

DEFAULT_MODEL = "google/flan-t5-base"
MULTILINGUAL_MODEL = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"
LARGE_MODEL = "google/flan-t5-large"
_SHORT_NAMES = {"": DEFAULT_MODEL, "multilingual": MULTILINGUAL_MODEL, "large": LARGE_MODEL}
# All that a converted Flan-T5 can say. The last begins "it is not possible to tell".
REPLIES = ("▁yes", "▁no", "▁it")
_FILES = ("config.json", "tokenizer.json", "model.safetensors")
# Raise this whenever `convert` writes something else.
_FORMAT = "v1"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")

_log = logging.getLogger("pytest_verdict")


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
        from pytest_verdict.judges.local.convert import convert
        from pytest_verdict.judges.local.deberta_network import read_config

        _log.info("Preparing %s for the embedded judge, once", self.name)
        partial = ready.with_suffix(".partial")
        partial.mkdir(exist_ok=True)
        try:
            if self.is_multilingual:
                read_config(source)
                for name in _FILES:
                    shutil.copyfile(source / name, partial / name)
            else:
                convert(source, partial, REPLIES)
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
