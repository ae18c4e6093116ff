"""Metrics and gates given on the command line."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.plan import GateRule

_GATE = re.compile(r"(?P<metric>.+?)\.(?P<kind>mean|pass_rate|agreement)(?:@(?P<tag>.+))?")


@dataclass
class Overrides:
    thresholds: dict[str, float | None] = field(default_factory=dict)
    gates: list[GateRule] = field(default_factory=list)
    max_not_applicable: float | None = None
    # The gates that some suite has taken up. One that none takes up would hold nothing back.
    applied: set[GateRule] = field(default_factory=set)

    @classmethod
    def parse(cls, metrics: Iterable[str], gates: Iterable[str]) -> Self:
        overrides = cls()
        for text in metrics:
            name, equals, value = text.partition("=")
            threshold = _fraction(value, "--evals-metric", text) if equals else None
            overrides.thresholds[name.strip()] = threshold
        for text in gates:
            name, _, value = (part.strip() for part in text.partition("="))
            bar = _fraction(value, "--evals-gate", text)
            if name == "max_not_applicable":
                overrides.max_not_applicable = bar
            elif found := _GATE.fullmatch(name):
                overrides.gates.append(GateRule(**found.groupdict(), value=bar))
            else:
                overrides.gates.append(GateRule(metric=name, kind="mean", value=bar))
        return overrides


def _fraction(value: str, flag: str, text: str) -> float:
    try:
        if 0 <= (number := float(value)) <= 1:
            return number
    except ValueError:
        pass
    remedy = "Give NAME=VALUE with a value from 0 to 1, as in faithfulness=0.8."
    raise InputError(f"{text!r} is not valid.", remedy=remedy, where=flag)
