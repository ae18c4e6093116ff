"""Replies in a sorted file that is meant to be committed."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

from pytest_verdict.core.errors import InputError

_FORMAT = 1


class Cassette:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._replies = self._load()
        self._new: dict[str, dict[str, Any]] = {}

    def get(self, key: str) -> dict[str, Any] | None:
        return self._new.get(key) or self._replies.get(key)

    def put(self, key: str, entry: dict[str, Any]) -> None:
        self._new[key] = entry

    def check_writable(self) -> None:
        """Raise now, before there are paid replies to lose."""
        folder = next(parent for parent in self._path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise self._error(f"Cannot write a cassette in {folder}.", "Choose another path.")

    def save(self) -> None:
        """Add the new replies to what the file holds now. With none, it is left untouched."""
        if not self._new:
            return
        content = {"format": _FORMAT, "replies": self._load() | self._new}
        text = json.dumps(content, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
        draft = self._path.with_name(f".{self._path.name}.{uuid.uuid4().hex}")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(text, encoding="utf-8", newline="\n")
            draft.replace(self._path)
        except OSError as error:
            raise self._error(
                f"Cannot write the cassette ({error.strerror}).",
                "Choose another path; the replies are in the cache, unless that is off.",
            ) from None
        self._replies |= self._new
        self._new = {}

    def _load(self) -> dict[str, dict[str, Any]]:
        remedy = "Resolve any merge conflict in it, or delete it and record again."
        try:
            text = self._path.read_text(encoding="utf-8-sig")
            content = json.loads(text) if text.strip() else {"format": _FORMAT, "replies": {}}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            problem = f"Cannot read the cassette ({error.strerror})."
            raise self._error(problem, "Choose another path.") from None
        except ValueError as error:
            raise self._error(f"The cassette is not UTF-8 JSON ({error}).", remedy) from None
        match content:
            case {"format": int(found), "replies": _} if found > _FORMAT:
                raise self._error("A newer pytest-verdict wrote this.", "Upgrade pytest-verdict.")
            case {"format": int(), "replies": dict(replies)}:
                return replies
        raise self._error("This file is not a cassette.", "Give --evals-cassette another path.")

    def _error(self, problem: str, remedy: str) -> InputError:
        return InputError(problem, remedy=remedy, where=self._path)
