"""Authoring records: create, revise, submit, list and export."""

import os
import secrets
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.graders import grade, needs_chat_judge, parse_grader
from pytest_verdict.records import SHELVES, drafts, responses, verify
from pytest_verdict.records.encoding import as_data, checksum, content_hash, digest
from pytest_verdict.records.folder import RecordFolder, Selection
from pytest_verdict.records.schema import Record, task_type_named

if TYPE_CHECKING:
    from pytest_verdict.engine.judge import Judge

StrPath = str | os.PathLike[str]


class RecordStore:
    """A folder of eval records, by default `EVALS_DATA_DIR` or `./evals-data`.

    Threads and processes may share one. A refusal is a `VerdictError` with a `reason` for
    programs and a `remedy` for people, and it leaves the folder as it was.
    """

    def __init__(self, folder: StrPath | None = None) -> None:
        self.folder = _path(folder or os.environ.get("EVALS_DATA_DIR") or "evals-data")
        confirming = os.environ.get("EVALS_REQUIRE_CONFIRMATION", "").strip().lower()
        # A value that we do not know errs on the side of asking.
        self.requires_confirmation = confirming not in ("", "0", "false", "no", "off")
        captures = os.environ.get("EVALS_CAPTURE_DIR")
        self._captures = _path(captures) if captures else None
        self._files = RecordFolder(self.folder)

    def __repr__(self) -> str:
        return f"RecordStore({str(self.folder)!r})"

    def schema(self, task_type: str) -> responses.Schema:
        """What a draft of this type needs, with an example."""
        return drafts.describe(task_type)

    def check(
        self,
        grader: Mapping[str, Any],
        candidates: Iterable[Any],
        *,
        gold: Any = None,
        choices: Sequence[str] | None = None,
    ) -> responses.CheckResults:
        """Try a grader on answers as they stand. Only exact_match reads `gold`."""
        if needs_chat_judge(grader):
            raise InputError(
                "A check cannot run a rubric.",
                remedy="Submit the draft with a chat judge, which tries the rubric on its cases.",
                reason="grader_unexecutable",
            )
        answers = [] if isinstance(candidates, str) else as_data([*candidates])
        if not answers:
            raise InputError("There is nothing to check.", remedy="Give a list of answers.")
        parsed, checked = parse_grader(grader), []
        for answer in answers:
            found = grade(parsed, answer, gold=gold, choices=choices, extract=False)
            fields = {"candidate": answer, "detail": str(found), "resolved": found.resolved}
            checked.append(responses.Checked.model_validate(fields | {"pass": found.passed}))
        return responses.CheckResults(results=checked, pass_count=sum(c.passed for c in checked))

    def create(self, /, **fields: Any) -> responses.Created:
        """Save a draft, even one whose gold fails its grader. `schema` lists the fields."""
        record = drafts.new_draft(fields)
        feedback = self._review(record).feedback()
        self._files.write(record)
        return responses.Created(**feedback, draft_id=record["id"], normalized_record=record)

    def get(self, id: str) -> responses.Found:
        entry = self._files.find(id)
        record = entry.record or entry.intact()
        return responses.Found(record=record, problem=str(entry.fault) if entry.fault else None)

    def revise(
        self,
        draft_id: str,
        *,
        set: Mapping[str, Any] | None = None,
        append: Mapping[str, Sequence[Any]] | None = None,
        unset: Sequence[str] | None = None,
    ) -> responses.Revised:
        """Change fields by dotted path: all of them or, if one is refused, none."""
        while True:
            draft = self._draft(draft_id)
            record, changes = drafts.patched(draft, set or {}, append or {}, unset or [])
            record["content_hash"] = content_hash(record)
            # Graders run outside the lock. If the draft changes meanwhile, we start again.
            feedback = self._review(record).feedback()
            with self._files.locked():
                if digest(self._draft(draft_id)) == digest(draft):
                    self._files.write(record)
                    return responses.Revised(**feedback, record=record, changed=changes)

    def discard(self, draft_id: str) -> responses.Discarded:
        self._files.find(draft_id)  # Taking the lock would create a folder that is not there.
        with self._files.locked():
            if self._files.find(draft_id).status == "submitted":
                raise _frozen(draft_id)
            self._files.remove_draft(draft_id)
        return responses.Discarded(id=draft_id)

    def prepare(self, draft_id: str, *, judge: "Judge | str | None" = None) -> responses.Prepared:
        """Run the submit gate and change nothing, to show someone what would be frozen."""
        return self._review(self._draft(draft_id), judge).pass_gate()

    def submit(
        self, draft_id: str, *, judge: "Judge | str | None" = None, confirmed: str | None = None
    ) -> responses.Submitted:
        """Freeze a draft that passes the gate. A rubric is run if `judge` can chat.

        `confirmed` is the `draft_hash` from `prepare`, once someone has agreed to it.
        """
        while True:
            draft = self._draft(draft_id)
            prepared = self._review(draft, judge).pass_gate()
            self._check_confirmation(prepared, confirmed)
            record = prepared.record | {"status": "submitted", "submitted_at": drafts.now()}
            record["checksum"] = checksum(record)
            with self._files.locked():
                if digest(self._draft(draft_id)) != digest(draft):
                    continue
                for refusal in self._duplicates(record):
                    raise refusal
                # In this order, a crash leaves both files, and the submitted one counts.
                path = self._files.write(record)
                self._files.remove_draft(draft_id)
            return responses.Submitted(
                id=draft_id,
                path=str(path),
                checksum=record["checksum"],
                grader_run=prepared.grader_run,
                verification=prepared.verification,
                warnings=drafts.warnings(record),
            )

    def export(
        self,
        format: str,
        *,
        domain: str | None = None,
        task_type: str | None = None,
        tag: str | None = None,
        path: StrPath | None = None,
    ) -> responses.Exported:
        """Write the submitted records as jsonl, csv, inspect or lm-eval, by default to exports/."""
        from pytest_verdict.records.export import export, exporter_named, require_something

        exporter, selection = exporter_named(format), _selection(domain, task_type, tag)
        entries = [
            entry
            for entry in self._files.entries()
            if entry.status == "submitted" and (entry.fault or selection.takes(entry.record))
        ]
        name = f"records-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}{exporter.suffix}"
        target = _path(path or self.folder / "exports" / name)
        if self._files.is_shelved(target):
            problem = "An export cannot go among the records."
            raise InputError(problem, remedy="Choose another path.", where=target)
        require_something(entries, exporter)
        return export(entries, exporter, target)

    def _draft(self, id: str) -> Record:
        entry = self._files.find(id)
        if entry.status == "submitted":
            raise _frozen(id)
        return entry.intact()

    def _review(self, draft: Record, judge: "Judge | str | None" = None) -> drafts.Review:
        verify.check_task(draft)
        if judge is not None and verify.needs_judge(draft):
            from pytest_verdict.engine.judge import Judge, with_backend

            judge = Judge(judge) if isinstance(judge, str) else judge
            trials = with_backend(judge, partial(verify.judge_trials, draft))
        else:
            trials = verify.run_trials(draft)
        # A draft may be edited by hand.
        draft = draft | {"content_hash": content_hash(draft)}
        record, unresolved = drafts.with_captures(draft, self._captures)
        refusals = [*verify.objections(record, trials), *unresolved, *self._duplicates(record)]
        return drafts.Review(record, trials, refusals)

    def _duplicates(self, record: Record) -> list[InputError]:
        other = self._files.submitted_with(record["content_hash"])
        if other == record["id"]:
            raise _frozen(record["id"])
        return [verify.duplicate_of(other)] if other else []

    def _check_confirmation(self, prepared: responses.Prepared, confirmed: str | None) -> None:
        if confirmed is None and self.requires_confirmation:
            problem = "EVALS_REQUIRE_CONFIRMATION is set, and nobody has confirmed this draft."
        elif confirmed not in (None, prepared.draft_hash):
            problem = "The draft has changed since it was confirmed."
        else:
            return
        remedy = "Have someone confirm the draft as it now stands."
        raise InputError(problem, remedy=remedy, reason="submit_declined")

    # Last, because below this line `list` would mean the method.
    def list(
        self,
        *,
        status: str | None = None,
        domain: str | None = None,
        task_type: str | None = None,
        tag: str | None = None,
        limit: int = 50,
    ) -> responses.Listing:
        """The newest records first. Files that cannot be read are named in `unreadable`."""
        selection = _selection(domain, task_type, tag)
        if status and status not in SHELVES:
            raise InputError(f"Unknown status {status!r}.", remedy=suggest(status, SHELVES))
        if limit < 1:
            raise InputError(f"The limit is {limit}.", remedy="Give a whole number, 1 or more.")
        rows, unreadable = self._files.rows(selection, status)
        return responses.Listing(
            records=[responses.Row.model_validate(row) for row in rows[:limit]],
            totalCount=len(rows),
            truncated=len(rows) > limit,
            shown=min(len(rows), limit),
            cap=limit,
            unreadable=unreadable,
        )


def _path(given: StrPath) -> Path:
    # Unlike the method of Path, this leaves an unknown ~name as it is.
    return Path(os.path.expanduser(given)).absolute()  # noqa: PTH111


def _selection(domain: str | None, task_type: str | None, tag: str | None) -> Selection:
    if task_type:
        task_type_named(task_type.lower())
    return Selection(domain, task_type, tag)


def _frozen(id: str) -> InputError:
    return InputError(
        f"The record {id} is submitted, and so frozen.",
        remedy="To change its task, create a new draft.",
        reason="record_frozen",
    )
