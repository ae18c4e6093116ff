"""The script behind `isolated`: one job a line on standard input, one reply a line.

It imports nothing of this package, so that it starts quickly.
"""

import faulthandler
import json
import sys
from functools import lru_cache
from importlib import import_module
from typing import Any


def search(regress: Any, pattern: str, flags: str, texts: list[str]) -> list[bool]:
    """Whether a JavaScript regular expression is found in each text."""
    regex = regress.Regex(pattern, flags)
    matches = [regex.find(text) for text in texts]
    sticky = "y" in flags
    return [match is not None and not (sticky and match.range().start) for match in matches]


def validate(jsonschema: Any, schema: str, values: list[Any]) -> list[str]:
    """The first way in which each value breaks a JSON Schema, for those that do."""
    validator = _validator(jsonschema, schema)
    faults = [next(validator.iter_errors(value), None) for value in values]
    return [
        f"at /{'/'.join(map(str, fault.instance_path))}: {fault.message}"
        for fault in faults
        if fault is not None
    ]


@lru_cache(maxsize=64)
def _validator(jsonschema: Any, text: str) -> Any:
    schema = json.loads(text)
    try:
        return jsonschema.validator_for(schema, offline=True)
    except jsonschema.ValidationError:
        if "$schema" in schema:
            raise
        # Records written by evals-mcp-server hold draft 7 schemas, and do not say so.
        return jsonschema.Draft7Validator(schema, offline=True)


_JOBS: dict[str, tuple[Any, str]] = {
    "search": (search, "regress"),
    "validate": (validate, "jsonschema_rs"),
}


def main() -> None:
    sys.path[:] = json.loads(sys.stdin.readline())
    for line in sys.stdin:
        name, seconds, arguments = json.loads(line)
        job, library = _JOBS[name]
        module = import_module(library)
        print("started", flush=True)
        # This watchdog is a C thread: it needs no signal and no GIL, and outlives a killed parent.
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            reply = {"result": job(module, *arguments)}
        except Exception as error:
            reply = {"error": getattr(error, "message", str(error))}
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
