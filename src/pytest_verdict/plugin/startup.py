"""Putting together the parts of a run with `--evals`.

A process without xdist plays both roles. Otherwise workers evaluate and the controller gathers.
"""

import os
import sys
from collections.abc import Mapping
from typing import Any

import pytest

from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.settings import Settings
from pytest_verdict.engine.runtime import Runtime, scope
from pytest_verdict.models.spec import ModelSpec
from pytest_verdict.plugin import internals
from pytest_verdict.plugin.collection import Collection
from pytest_verdict.plugin.execution import Execution, Progress
from pytest_verdict.plugin.plain_tests import PlainTests
from pytest_verdict.plugin.process import Ending
from pytest_verdict.plugin.reporting import Reporter, terminal_printer
from pytest_verdict.plugin.results import ResultCollector, ResultSink
from pytest_verdict.suites.keys import Overrides


def corrected_arguments(config: pytest.Config) -> list[str] | None:
    """The arguments with `--flag=value` for `--flag value`, if that gives another root.

    pytest chooses its root and ini file before it knows any plugin's flags, so it takes the path in
    `--evals-json PATH` for a test, once that file exists. A second run would then lose the ini's
    settings, its budget among them, and the cache.
    """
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


def start(config: pytest.Config) -> None:
    try:
        if hasattr(config, "workerinput"):
            _start_worker(config, config.workerinput["verdict"])
        else:
            _start_controller(config)
    except VerdictError as error:
        raise pytest.UsageError(str(error)) from None


def _start_controller(config: pytest.Config) -> None:
    # Or pytest would escape a whole failure, line breaks and all, for one letter that the
    # terminal's encoding lacks.
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    runtime = Runtime(_settings(config, os.environ), may_batch=True)
    _check_batch(runtime)
    collector = ResultCollector(runtime.settings, terminal_printer(config))
    reporter = Reporter(config, runtime, collector)
    _register(config, collector, reporter)
    if config.getoption("htmlpath", None):
        from pytest_verdict.plugin.pytest_html import PytestHtml

        _register(config, PytestHtml(reporter))
    has_workers = bool(config.pluginmanager.hasplugin("xdist") and config.getoption("tx", None))
    if runtime.is_batching:
        from pytest_verdict.plugin.batching import Batching

        _register(config, batching := Batching(runtime, collector, workers=has_workers))
        config.add_cleanup(batching.close)
    _evaluate_here(config, runtime, collector)
    if has_workers:
        from pytest_verdict.plugin.distributed import Controller

        _register(config, Controller(config, runtime, collector))


def _check_batch(runtime: Runtime) -> None:
    settings = runtime.settings
    if settings.beats_suite("batch_wait") and not settings.batch:
        problem, where = "There is no batch to wait for.", settings.origins["batch_wait"]
        raise InputError(problem, remedy="Add --evals-batch.", where=where)
    # A judge that only some suites have is refused when one of those is loaded.
    if settings.batch and settings.beats_suite("judge") and not settings.offline:
        from pytest_verdict.models.batch.apis import BATCH_APIS
        from pytest_verdict.models.gateway import no_batch_api

        if ModelSpec(model=settings.judge).provider not in BATCH_APIS:
            raise no_batch_api(settings.judge, settings)


def _start_worker(config: pytest.Config, given: Mapping[str, Any]) -> None:
    from pytest_verdict.plugin.distributed import WorkerLink

    link = WorkerLink(given["channel"], after_crash=given["after_crash"])
    runtime = Runtime(
        _settings(config, given["environment"]),
        concurrency=given["concurrency"],
        workers=given["workers"],
        coordinator=link.coordinator,
        owner=given["owner"],
        may_batch=True,
    )
    link.runtime = runtime
    if given["takes_turns"] and not runtime.is_batching:
        runtime.turn = link.turn
    _register(config, link)
    _evaluate_here(config, runtime, link, may_read_queue=given["may_read_queue"])


def _evaluate_here(
    config: pytest.Config, runtime: Runtime, sink: ResultSink, *, may_read_queue: bool = True
) -> None:
    overrides = Overrides.parse(config.option.evals_metric, config.option.evals_gate)
    progress = Progress(sink)
    runtime.heartbeat = progress.flush
    _register(
        config,
        progress,
        Collection(config, runtime, overrides, sink),
        Execution(config, runtime, sink, progress, may_read_queue=may_read_queue),
        PlainTests(runtime),
        Ending(config, runtime, terminal_printer(config)),
    )
    if runtime.is_batching:
        from pytest_verdict.plugin.batching import WaitingCases

        _register(config, WaitingCases(config))
    # Restored afterwards, since a test may itself run pytest in this process.
    outer, scope.runtime = scope.runtime, runtime
    config.add_cleanup(lambda: setattr(scope, "runtime", outer))


def _settings(config: pytest.Config, environment: Mapping[str, str]) -> Settings:
    options = list(Settings.options())
    flags = {option.name: config.getoption(option.ini_key) for option in options}
    ini = {option.name: config.getini(option.ini_key) for option in options}
    return Settings.resolve(config.rootpath, flags, ini, environment)


def _register(config: pytest.Config, *parts: object) -> None:
    for part in parts:
        config.pluginmanager.register(part, f"verdict-{type(part).__name__.lower()}")
