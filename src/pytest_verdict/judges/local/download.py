"""Downloading from the Hugging Face hub, with log lines in place of its own output."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.utils.tqdm import tqdm

_SECONDS_BETWEEN_LINES = 2

_log = logging.getLogger("pytest_verdict")


def download(model: str, files: Sequence[str]) -> Path:
    """The folder in the hub's cache that now holds `files`."""
    hub_log = logging.getLogger("huggingface_hub")
    level = hub_log.level
    hub_log.setLevel(logging.ERROR)
    try:
        # With no network this fails at once, where a download would retry for half a minute.
        get_hf_file_metadata(hf_hub_url(model, files[-1]))
        _log.info("Downloading %s for the embedded judge, once", model)
        paths = [hf_hub_download(model, name, tqdm_class=LoggedProgress) for name in files]
    finally:
        hub_log.setLevel(level)
    return Path(paths[0]).parent


class LoggedProgress(tqdm):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]
        # Some downloads have a second bar, with a total that is only a guess.
        self._is_shown = not options.get("desc", "").endswith("downloading bytes")
        self._shown_at = time.monotonic()

    def update(self, n: float | None = 1) -> None:
        self.n += n or 0
        now = time.monotonic()
        if self._is_shown and self.total and now - self._shown_at >= _SECONDS_BETWEEN_LINES:
            self._shown_at = now
            _log.info("Downloading the embedded judge: %d of %d MB", self.n / 1e6, self.total / 1e6)
