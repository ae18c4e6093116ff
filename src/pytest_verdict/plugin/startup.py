"""Putting together the parts of a run with `--evals`.

A process without xdist plays both roles. Otherwise workers evaluate and the controller gathers.
"""

import os
import sys
from collections.abc import Mapping
from typing import Any

import pytest

from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.settings import Settings
from pytest_verdict.plugin.collection import Collection
from pytest_verdict.plugin.execution import Execution
from pytest_verdict.plugin.garbage import Garbage
from pytest_verdict.plugin.gathering import Gathering
from pytest_verdict.plugin.plain_tests import PlainTests
from pytest_verdict.plugin.progress import Progress, terminal_printer
from pytest_verdict.plugin.publishing import Publishing
from pytest_verdict.plugin.uplink import Uplink
from pytest_verdict.suites.overrides import Overrides
from pytest_verdict.suites.runtime import Runtime
from pytest_verdict.suites.scope import scope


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
    runtime = Runtime(_settings(config, os.environ))
    gathering = Gathering(runtime.settings, terminal_printer(config))
    publishing = Publishing(config, runtime, gathering)
    _register(config, gathering, publishing)
    if config.getoption("htmlpath", None):
        from pytest_verdict.plugin.pytest_html import PytestHtml

        _register(config, PytestHtml(publishing))
    _evaluate_here(config, runtime, gathering)
    if config.pluginmanager.hasplugin("xdist") and config.getoption("tx", None):
        from pytest_verdict.plugin.controller import Controller

        _register(config, Controller(config, runtime, gathering))


def _start_worker(config: pytest.Config, given: Mapping[str, Any]) -> None:
    from pytest_verdict.plugin.worker import WorkerLink

    link = WorkerLink(given["channel"], after_crash=given["after_crash"])
    runtime = Runtime(
        _settings(config, given["environment"]),
        concurrency=given["concurrency"],
        workers=given["workers"],
        bursar=link.bursar,
        owner=given["owner"],
    )
    if given["takes_turns"]:
        runtime.turn = link.turn
    _register(config, link)
    _evaluate_here(config, runtime, link, may_read_queue=given["may_read_queue"])


def _evaluate_here(
    config: pytest.Config, runtime: Runtime, uplink: Uplink, *, may_read_queue: bool = True
) -> None:
    overrides = Overrides.parse(config.option.evals_metric, config.option.evals_gate)
    progress = Progress(uplink)
    runtime.heartbeat = progress.flush
    _register(
        config,
        progress,
        Collection(config, runtime, overrides, uplink),
        Execution(config, runtime, uplink, progress, may_read_queue=may_read_queue),
        PlainTests(runtime),
        Garbage(config),
    )
    # Restored afterwards, since a test may itself run pytest in this process.
    outer, scope.runtime = scope.runtime, runtime
    config.add_cleanup(lambda: setattr(scope, "runtime", outer))
    config.add_cleanup(runtime.close)


def _settings(config: pytest.Config, environment: Mapping[str, str]) -> Settings:
    options = list(Settings.options())
    flags = {option.name: config.getoption(option.ini_key) for option in options}
    ini = {option.name: config.getini(option.ini_key) for option in options}
    return Settings.resolve(config.rootpath, flags, ini, environment)


def _register(config: pytest.Config, *parts: object) -> None:
    for part in parts:
        config.pluginmanager.register(part, f"verdict-{type(part).__name__.lower()}")
