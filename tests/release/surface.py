"""Everything that a user's program can depend on, one fact to a line.

After adding to it: `python tests/release/surface.py > tests/release/surface.txt`.
"""

import argparse
import dataclasses
import inspect

import pytest
from pydantic import BaseModel

import pytest_verdict
from pytest_verdict import extend, plugin
from pytest_verdict.cli.main import build_parser
from pytest_verdict.core.hooks import registered
from pytest_verdict.core.settings import Settings
from pytest_verdict.engine.find_metric import MetricSpec
from pytest_verdict.graders import grader_kinds
from pytest_verdict.metrics.registry import registered_metrics
from pytest_verdict.records.export import exporters
from pytest_verdict.suites.keys import SuiteSpec


def _parameters(name, function):
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name not in ("self", "cls"):
            is_placed = parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
            is_required = parameter.default is parameter.empty and "VAR" not in parameter.kind.name
            marks = [f"#{place}"] * is_placed + ["required"] * is_required
            yield " ".join([f"{name}({parameter.name})", *marks])


def _class(name, cls):
    yield name
    if issubclass(cls, BaseModel):
        yield from (f"{name}.{field}" for field in cls.model_fields)
    ours = [base for base in cls.__mro__ if base.__module__.startswith("pytest_verdict")]
    for member in {member for base in ours for member in vars(base)}:
        value = getattr(cls, member, None)
        if member.startswith(("_", "model_")) and member != "__init__":
            continue
        if member == "__init__":
            yield from _parameters(name, cls)
        elif inspect.isfunction(value) or inspect.ismethod(value):
            yield from _parameters(f"{name}.{member}", value)
        elif isinstance(value, property):
            yield f"{name}.{member}"
    if dataclasses.is_dataclass(cls):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(cls))
    yield from (f"{name}.{field}" for field in getattr(cls, "_fields", ()))


def _python():
    for module in (pytest_verdict, extend):
        for member in module.__all__:
            name, value = f"{module.__name__}.{member}", getattr(module, member)
            if inspect.isclass(value):
                yield from _class(name, value)
            else:
                yield from _parameters(name, value) if inspect.isfunction(value) else [name]


def _command(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield command.prog
                yield from _command(command)
        elif not isinstance(action, argparse._HelpAction):
            for flag in action.option_strings or [(action.metavar or action.dest).upper()]:
                yield f"{parser.prog} {flag}"


def _pytest():
    parser = pytest.Parser(_ispytest=True)
    plugin.pytest_addoption(parser, pytest.PytestPluginManager())
    for option in parser.getgroup("verdict").options:
        yield from (f"pytest {flag}" for flag in option.names())
    for option in Settings.options():
        yield f"ini {option.ini_key}"


def _suites():
    yield from (f"suite key {name}" for name in SuiteSpec.model_fields)
    yield from (f"metric key {name}" for name in MetricSpec.model_fields)
    for name, metric in registered_metrics().items():
        yield f"metric {name}"
        options = metric.options_model.model_fields if metric.options_model else {}
        yield from (f"metric {name} {field.alias or key}" for key, field in options.items())
    yield from (f"grader {name}" for name in grader_kinds())
    providers = registered("verdict_providers", "pytest_verdict.models.providers")
    yield from (f"provider {name}" for name in providers)
    yield from (f"exporter {name}" for name in exporters())


def surface():
    return sorted({*_python(), *_command(build_parser()), *_pytest(), *_suites()})


if __name__ == "__main__":
    print(*surface(), sep="\n")
