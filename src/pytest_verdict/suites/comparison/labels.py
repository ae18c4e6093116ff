"""People's choices between recorded answers."""

from collections.abc import Mapping, Sequence

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.suites.comparison.candidates import Candidate, ColumnTarget

_TIES = ("tie", "draw", "equal", "same", "both", "neither")


def read_preferences(
    cases: Sequence[Case], candidates: Mapping[str, Candidate]
) -> dict[str | None, str]:
    """By case, the candidate that its `label` prefers, or `tie`.

    There are none unless every candidate is a column, as people did not see a fresh answer.
    """
    columns = {
        n: c.target.column for n, c in candidates.items() if isinstance(c.target, ColumnTarget)
    }
    if len(columns) < len(candidates):
        return {}
    # Later spellings are the more explicit, and replace the earlier.
    meanings = dict(zip("abcdefgh", columns, strict=False)) | dict.fromkeys(_TIES, "tie")
    meanings |= {column.casefold()[-1]: n for n, column in columns.items() if _is_lettered(column)}
    meanings |= {column.casefold(): name for name, column in columns.items()}
    meanings |= {name.casefold(): name for name in columns}
    labels = {}
    for case in cases:
        if not (written := (case.label or "").strip().casefold()):
            continue
        if written not in meanings:
            raise InputError(
                f"The label {case.label!r:.60} of case {case.id} names no candidate.",
                remedy=f"Write {', '.join(columns)} or tie; or leave it empty.",
                where=case.origin,
            )
        labels[case.id] = meanings[written]
    return labels


def _is_lettered(column: str) -> bool:
    """As `output_a` and `Response 2` are."""
    return len(column) > 2 and not column[-2].isalnum()
