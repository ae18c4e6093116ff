"""`verdict schema`."""

import argparse
import json
from typing import Any

from pytest_verdict.core.settings import Settings


def add_parser(commands: Any) -> None:
    commands.add_parser("schema", help="print the JSON Schema of suite files").set_defaults(
        run=_run
    )


def _run(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.suites.spec import SuiteSpec

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    print(json.dumps({**dialect, **SuiteSpec.model_json_schema()}, indent=2))
    return 0
