"""Things that look like evals and are not run. Each gets a note that says so."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_verdict.core.files import shown_path
from pytest_verdict.suites.suite import Suite

# `x-evals.yaml`, `x_eval.yaml` and `x.eval.toml`. The name of a golden set often ends in `_eval`.
_NAMED_LIKE_A_SUITE = re.compile(
    r"(?i)(^|[._-])evals?\.ya?ml$|\.evals?\.(jsonl?|[ct]sv|xlsx?|toml|ndjson|ya?ml\.txt)$"
)
_TOP_KEY = re.compile(rb"""(?m)^(?:\xef\xbb\xbf)?["']?(cases|metrics|candidates)["']? *:""")
_MOST_READ = 1 << 20


def may_be_a_suite(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") or bool(_NAMED_LIKE_A_SUITE.search(path.name))


def files_passed_over(paths: Iterable[Path]) -> Iterator[str]:
    for path in filter(_looks_like_a_suite, paths):
        yield (
            f"{shown_path(path)} looks like a suite, but was not run."
            " Call it NAME.eval.yaml, or name it on the command line."
        )


def _looks_like_a_suite(path: Path) -> bool:
    if path.suffix.lower() not in (".yaml", ".yml"):
        return not path.name.startswith(("~$", ".~lock"))
    try:
        with path.open("rb") as file:
            keys = set(_TOP_KEY.findall(file.read(_MOST_READ)))
    except OSError:
        keys = set()
    # A workflow may be called evals.yml, so its name alone is not enough.
    is_named = bool(_NAMED_LIKE_A_SUITE.search(path.name))
    return (b"cases" in keys and len(keys) > 1) or (
        is_named and (bool(keys) or ".eval" in path.name)
    )


def suite_passed_over(suite: Suite) -> str:
    return (
        f"The Suite at {shown_path(suite._path or Path())}:{suite._line} was not run."
        " Give it a name of its own, or a place in a list, at the top of a test module."
    )
