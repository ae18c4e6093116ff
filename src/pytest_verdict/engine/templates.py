"""Filling the `{column}` placeholders of a prompt, or of a request's body, from a row."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pytest_verdict.core.case import Case
from pytest_verdict.datasets.fields import ALIASES, fold_name

# Not `${NAME}`, nor `{{name}}`, nor the braces of JSON.
PLACEHOLDER = re.compile(r"(?<![{$])\{([^\W\d][\w -]*)\}")
# The answers are left out: a prompt that happens to hold `{answer}` must not give it away.
_FIELDS = ("id", "input", "tags")


def columns_of(case: Case) -> dict[str, Any]:
    """The row's values, by the folded name of each column."""
    values = {name: getattr(case, field) for field in _FIELDS for name in (field, *ALIASES[field])}
    own = case.origin.columns if case.origin else ()
    found = {fold_name(name): values.get(name.strip().lower()) for name in own}
    nested = case.input if isinstance(case.input, dict) else {}
    found |= {fold_name(name): value for name, value in {**nested, **case.metadata}.items()}
    return {name: value for name, value in found.items() if value is not None}


def placeholders(template: str) -> list[str]:
    return PLACEHOLDER.findall(template)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def fill(template: str, parts: Mapping[str, str], columns: Mapping[str, Any]) -> str:
    """In one pass, so that braces in the row's own text stay as they are, as do unknown names."""

    def value(found: re.Match[str]) -> str:
        name = found[0][1:-1]
        return parts[name] if name in parts else as_text(columns.get(fold_name(name), found[0]))

    own = [re.escape(f"{{{name}}}") for name in parts]
    return re.sub("|".join([*own, PLACEHOLDER.pattern]), value, template)
