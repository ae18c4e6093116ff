"""What to ask for next when a server turns down structured output."""

import json
import re

from pytest_verdict.models.faults import Fault

# Too large or too complex; or new, when the server has compiled its fill for this minute.
_ABOUT_THIS_SCHEMA = re.compile(
    r"grammar|invalid.(json.)?schema|format\.schema|compilations per"
    r"|schema.{0,80}(too (complex|large|many|deep)|exceed|maximum (allowed )?nesting)",
    re.IGNORECASE,
)
_ABOUT_THE_FORMAT = re.compile(
    r"(response|text|output).format|output.config|json.?(schema|object|mode)|structured.output"
    r"|response.?mime|requested parameters",
    re.IGNORECASE,
)
_REFUSALS = ("rejected", "parameter", "model", "server")


class Formats:
    """The formats, and the single schemas, that one server has refused in this run.

    The schema is then shown in the prompt. The reply is checked against it either way.
    """

    def __init__(self) -> None:
        self._formats: set[str] = set()
        self._schemas: set[str] = set()

    def takes(self, kind: str, schema: object = None) -> bool:
        if kind in self._formats:
            return False
        return not (self._schemas and json.dumps(schema) in self._schemas)

    def adapt(self, fault: Fault, kind: str, schema: object = None) -> Fault:
        """The fault to raise for a request that had a format of this `kind`, with `schema`."""
        if fault.kind not in (*_REFUSALS, "rate_limit"):
            return fault
        if schema is not None and _ABOUT_THIS_SCHEMA.search(fault.detail):
            self._schemas.add(json.dumps(schema))
        elif fault.kind in _REFUSALS and _ABOUT_THE_FORMAT.search(fault.detail):
            self._formats.add(kind)
        else:
            return fault
        return Fault("adapted", fault.detail)
