"""Where keys and base URLs are read from."""

import os
from functools import cached_property
from pathlib import Path

from pytest_verdict.core.errors import InputError


class Environment:
    """The process's variables, then those of `--evals-env-file`. It changes neither."""

    def __init__(self, file: Path | None) -> None:
        self.file = file

    def get(self, variable: str | None) -> str | None:
        if variable is None:
            return None
        return (os.environ.get(variable) or self._from_file.get(variable) or "").strip() or None

    @cached_property
    def _from_file(self) -> dict[str, str | None]:
        if self.file is None:
            return {}
        from dotenv import dotenv_values

        try:
            with self.file.open(encoding="utf-8-sig") as stream:
                return dotenv_values(stream=stream)
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
            raise InputError(
                f"Cannot read this file ({cause}).",
                remedy="Give --evals-env-file a UTF-8 file of NAME=VALUE lines.",
                where=self.file,
            ) from None
