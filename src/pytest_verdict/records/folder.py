"""A folder of records: `drafts/`, `submitted/` and `exports/`.

There is no index, because git and other tools add files too, and an index would go stale.
"""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line
from pytest_verdict.records.documents import check_size, encoded, read_file, write_whole, writing_to
from pytest_verdict.records.entries import Entry, read_entry, read_export
from pytest_verdict.records.layout import SHELVES, Status
from pytest_verdict.records.shape import Record

_ID = re.compile(r"ev_[A-Za-z0-9_-]{10}")
_HASH = re.compile(rb'"content_hash"\s*:\s*"(sha256:[0-9a-f]{64})"')
_LOCK_SECONDS = 60


def new_id() -> str:
    return f"ev_{secrets.token_urlsafe(8)[:10]}"


def entries_at(path: Path) -> Iterator[Entry]:
    """The records of a folder, or of a jsonl export."""
    return RecordFolder(path).entries() if path.is_dir() else read_export(path)


class RecordFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Submitted records are frozen, so each file is read for its hash only once.
        self._hashes: dict[tuple[str, int], list[bytes]] = {}

    def file(self, id: str, status: Status) -> Path:
        if not isinstance(id, str) or not _ID.fullmatch(id):
            raise self._not_found(id)
        return self.path / SHELVES[status] / f"{id}.json"

    def is_shelved(self, path: Path) -> bool:
        """Whether `path` is in drafts/ or submitted/."""
        shelves = (os.path.realpath(self.path / shelf) for shelf in SHELVES.values())
        return any(map(Path(os.path.realpath(path)).is_relative_to, shelves))

    def find(self, id: str) -> Entry:
        # A submit writes the new file and then removes the draft, so this order misses neither.
        draft = read_entry(self.file(id, "draft"), "draft")
        for entry in (read_entry(self.file(id, "submitted"), "submitted"), draft):
            if not _is_gone(entry):
                return entry
        raise self._not_found(id)

    def files(self) -> list[tuple[Status, os.DirEntry[str]]]:
        """A draft that a crash left beside its submitted record is not among them."""
        shelves = [(status, self._shelf(status)) for status in SHELVES]
        by_name = {file.name: (status, file) for status, files in shelves for file in files}
        return [by_name[name] for name in sorted(by_name)]

    def entries(self) -> Iterator[Entry]:
        found = (read_entry(Path(file), status) for status, file in self.files())
        return (entry for entry in found if not _is_gone(entry))

    def submitted_with(self, content_hash: str) -> str | None:
        """The id of a submitted record that sets this same task."""
        wanted = content_hash.encode()
        for file in self._shelf("submitted"):
            key = file.name, file.inode()
            if not self._hashes.get(key):
                with suppress(InputError):
                    self._hashes[key] = _HASH.findall(read_file(file.path))
            # The text may only quote the hash, so a hit is read in full.
            if wanted in self._hashes.get(key, ()):
                entry = read_entry(Path(file), "submitted")
                if entry.record.get("content_hash") == content_hash:
                    return entry.id
        return None

    def write(self, record: Record) -> Path:
        path, content = self.file(record["id"], record["status"]), encoded(record, indent=2)
        check_size(len(content))
        write_whole(path, content)
        return path

    def remove_draft(self, id: str) -> None:
        with writing_to(path := self.file(id, "draft")):
            path.unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps out other threads and processes. The system frees it if this one dies."""
        from filelock import FileLock, Timeout

        with ExitStack() as stack:
            with writing_to(self.path):
                try:
                    stack.enter_context(FileLock(self.path / ".lock", timeout=_LOCK_SECONDS))
                except Timeout:
                    raise InputError(
                        f"Another process has held this folder for {_LOCK_SECONDS} s.",
                        remedy="Try again when it has finished.",
                        where=self.path,
                        reason="folder_busy",
                    ) from None
            yield

    def _shelf(self, status: Status) -> list[os.DirEntry[str]]:
        shelf = self.path / SHELVES[status]
        try:
            with os.scandir(shelf) as found:
                named = (f for f in found if f.name.endswith(".json") and f.name[0] != ".")
                return [file for file in named if file.is_file()]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise InputError(f"This cannot be read: {error.strerror}.", where=shelf) from None

    def _not_found(self, id: object) -> InputError:
        return InputError(
            f"There is no record {one_line(repr(id), 60)}.",
            remedy="List the records to see their ids.",
            where=self.path,
            reason="not_found",
        )


def _is_gone(entry: Entry) -> bool:
    return entry.fault is not None and entry.fault.reason == "not_found"
