"""Every saved run."""

import logging
import zlib
from contextlib import suppress
from datetime import datetime
from typing import Any

from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.run import NewerFormat, Run
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import printable
from pytest_verdict.storage.database import StorageError
from pytest_verdict.storage.store import Store

_log = logging.getLogger(__name__)

_SCHEMA = [
    "CREATE TABLE runs (id TEXT PRIMARY KEY, started_at DOUBLE PRECISION NOT NULL, label TEXT,"
    " sound INTEGER NOT NULL, outline TEXT NOT NULL)",
    "CREATE INDEX runs_by_time ON runs (started_at)",
    # Apart from the outlines, so that listing never reads past whole runs.
    "CREATE TABLE run_bodies (id TEXT PRIMARY KEY, body BYTEA NOT NULL)",
]
# Spoilt copies of the answers are no part of what the system did.
_NOT_KEPT = {"suites": {"__all__": {"cases": {"__all__": {"planted"}}}}}
_NOT_IN_OUTLINE: dict[str, Any] = {
    "suites": {
        "__all__": {
            "cases": True,
            "missing": True,
            "baseline": True,
            "comparison": {
                "by_task",
                "by_length",
                "notable_failures",
                "split_cases",
                "label_agreement",
            },
            "plan": {"all_items", "selected_items", "conversations", "known"},
            "gates": {"__all__": {"details", "causes"}},
            "metrics": {"__all__": {"by_tag", "agreement"}},
        }
    }
}
_NEWEST_FIRST = "ORDER BY started_at DESC, id DESC"


def is_sound(run: Run) -> bool:
    """Whether a run may stand as a baseline.

    One that failed may not, unless it was accepted, or running the same change twice would pass.
    Nothing makes a baseline of a run that lacks results.
    """
    if not run.accepted:
        return run.is_green
    lacking = (
        suite.missing or any(metric.errors for metric in suite.metrics.values())
        for suite in run.suites
    )
    return run.is_whole and not run.dry_run and not run.interruptions and not any(lacking)


class History(Store):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "history", _SCHEMA)
        # By run id, why the last listing left a run out.
        self.unreadable: dict[str, VerdictError] = {}

    @property
    def exists(self) -> bool:
        return self._settings.store != "none" and super().exists

    @property
    def place(self) -> str:
        """Where it is kept, for a reader. A store's URL may hold a password."""
        if self._settings.store is None:
            return str(self._settings.home / "history.db")
        return "nowhere" if self._settings.store == "none" else "the shared PostgreSQL store"

    def save(self, run: Run) -> None:
        body = zlib.compress(run.model_dump_json(exclude=_NOT_KEPT).encode(), 1)
        outline = run.model_dump_json(exclude=_NOT_IN_OUTLINE)
        row = [run.run_id, run.started_at.timestamp(), run.label, int(is_sound(run)), outline]
        with self.database.transaction():
            self.database.insert("runs", [row])
            self.database.insert("run_bodies", [(run.run_id, body)])

    def runs(self, limit: int | None = None, *, label: str | None = None) -> list[Run]:
        """Outlines, the newest first: figures and gates, but no cases.

        One that is damaged, or in a newer format, is left out with a warning.
        """
        where, values = ("", []) if label is None else ("WHERE label = ?", [label])
        most = "" if limit is None else f"LIMIT {int(limit)}"
        chosen = f"FROM runs {where} {_NEWEST_FIRST} {most}"
        try:
            rows = self._read(f"SELECT id, outline {chosen}", values)
        except StorageError:
            # One damaged row fails the whole query, so each is read by itself.
            rows = self._read(f"SELECT id, NULL {chosen}", values)
        runs, unreadable = [], {}
        for run_id, outline in rows:
            try:
                if outline is None:
                    [(outline,)] = self._read("SELECT outline FROM runs WHERE id = ?", [run_id])
                runs.append(_parse(run_id, outline))
            except VerdictError as error:
                error.where = f"run {run_id}"
                unreadable[run_id] = error
                if run_id not in self.unreadable:
                    _log.warning("Left out: %s", printable(str(error)))
        self.unreadable = unreadable
        return runs

    def count(self) -> int:
        return sum(row[0] for row in self._read("SELECT COUNT(*) FROM runs"))

    def load(self, reference: str, *, as_baseline: bool = False) -> Run:
        """The run with this id, label or unique start of an id; or the `latest`."""
        run_id = self._identify(reference, "AND sound = 1" if as_baseline else "")
        for (body,) in self._read("SELECT body FROM run_bodies WHERE id = ?", [run_id]):
            with suppress(zlib.error, TypeError):
                return _parse(run_id, zlib.decompress(body))
        raise _damaged(run_id)

    def prune(self, *, keep: int = 0, before: datetime | None = None) -> int:
        """Delete all but the newest `keep` runs, if older than `before`. Baselines stay."""
        rows = self._read(f"SELECT id, started_at, label, sound FROM runs {_NEWEST_FIRST}")
        baselines = {label: run_id for run_id, _, label, sound in reversed(rows) if label and sound}
        doomed = [
            run_id
            for run_id, started_at, label, _ in rows[keep:]
            if baselines.get(label) != run_id and (not before or started_at < before.timestamp())
        ]
        if doomed:
            with self.database.transaction():
                self.database.execute_for("DELETE FROM runs WHERE id IN", doomed)
                self.database.execute_for("DELETE FROM run_bodies WHERE id IN", doomed)
            self.database.compact()
        return len(doomed)

    def _identify(self, reference: str, condition: str) -> str:
        if self._read("SELECT id FROM runs WHERE id = ?", [reference]):
            return reference
        newest = f"{condition} {_NEWEST_FIRST} LIMIT 1"
        if found := self._read(f"SELECT id FROM runs WHERE label = ? {newest}", [reference]):
            return str(found[0][0])
        if self._read("SELECT id FROM runs WHERE label = ? LIMIT 1", [reference]):
            raise InputError(
                f"No run labelled {reference!r} can be a baseline:"
                " each was partial, incomplete or failed.",
                remedy=f"Run all the evals with --evals-label {reference},"
                " and add --evals-accept-baseline if their failures are to stand.",
                reason="not_found",
            )
        if reference == "latest":
            found = self._read(f"SELECT id FROM runs WHERE 1 = 1 {newest}")
        elif reference:
            starting = "SELECT id FROM runs WHERE SUBSTR(id, 1, ?) = ? LIMIT 2"
            found = self._read(starting, [len(reference), reference])
        if len(found) > 1:
            problem = f"Several runs begin with {reference!r}."
            raise InputError(problem, remedy="Give more of the id.", reason="not_found")
        if not found and reference == "latest" and self.count():
            raise InputError(
                "No saved run can be a baseline: each was partial, incomplete or failed.",
                remedy="Name one by its id, or run all the evals with --evals-accept-baseline.",
                reason="not_found",
            )
        if not found:
            raise InputError(
                f"There is no run or label {reference!r}.",
                remedy="`verdict runs` lists the saved runs. A result file's name ends in .json.",
                reason="not_found",
            )
        return str(found[0][0])


def _parse(run_id: str, data: str | bytes) -> Run:
    try:
        return Run.parse(data, where=f"run {run_id}")
    except NewerFormat:
        raise
    except InputError:
        raise _damaged(run_id) from None


def _damaged(run_id: str) -> StorageError:
    return StorageError(
        "This saved run is damaged.",
        remedy="Name another, which `verdict runs` lists, or run the evals again.",
        where=f"run {run_id}",
    )
