"""The metadata that a comparison reads, however a table's columns spell it."""

import re

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets import cells

_PARAMS = "generation_params"
_KEYS = {key.replace("_", ""): key for key in ("task_type", "input_length_bucket", _PARAMS)}


def with_known_metadata(case: Case) -> Case:
    metadata = {
        _KEYS.get(re.sub(r"[\s_-]", "", key).casefold(), key): value
        for key, value in case.metadata.items()
    }
    if metadata.get(_PARAMS):
        try:
            metadata[_PARAMS] = cells.mapping(metadata[_PARAMS])
        except InputError as error:
            problem = f"In {_PARAMS}: {error.problem}"
            raise InputError(problem, remedy=error.remedy, where=case.origin) from None
    return case.model_copy(update={"metadata": metadata})
