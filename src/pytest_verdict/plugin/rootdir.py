"""Keeping a report's path from moving the root folder.

pytest chooses its root and ini file before it knows any plugin's flags, so it takes the path in
`--evals-json PATH` for a test, once that file exists. A second run would then lose the ini's
settings, its budget among them, and the cache.
"""

import pytest

from pytest_verdict.core.settings import Settings
from pytest_verdict.plugin import internals


def corrected_arguments(config: pytest.Config) -> list[str] | None:
    """The arguments with `--flag=value` for `--flag value`, if that gives another root."""
    flags = {option.flag for option in Settings.options() if option.metavar}
    given = [str(argument) for argument in config.invocation_params.args]
    joined: list[str] = []
    for argument in given:
        if joined and joined[-1] in flags:
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    if joined == given or internals.intended_setup(config) == (config.rootpath, config.inipath):
        return None
    return joined
