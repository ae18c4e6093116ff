"""The plugin's entry point. Every pytest run loads it, so all else waits for `--evals`."""

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_verdict.engine.judge import Judge
    from pytest_verdict.engine.runtime import Budget

_NEEDS_FLAG = "an eval: run it with --evals"
_INI_TYPES: dict[bool, Any] = {True: "args", False: "string"}


def _forgo_assertion_rewriting(pluginmanager: pytest.PytestPluginManager) -> None:
    """pytest rewrites every module of a plugin, and checks each later import against their names.

    Ours gain nothing by it, and where bytecode cannot be saved it takes seconds on every run.
    """
    marked: set[str] = getattr(pluginmanager.rewrite_hook, "_must_rewrite", set())
    marked -= {name for name in marked if name.partition(".")[0] == "pytest_verdict"}


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    _forgo_assertion_rewriting(pluginmanager)
    from pytest_verdict.core.settings import Settings

    group = parser.getgroup("verdict", "LLM evals (pytest-verdict)")
    group.addoption("--evals", action="store_true", help="collect and run evals")
    for flag, metavar, help in (
        ("--evals-metric", "NAME[=THRESHOLD]", "add a metric to every suite, or set its threshold"),
        ("--evals-gate", "NAME[.KIND]=VALUE", "gate on a metric's mean, pass_rate or agreement"),
    ):
        group.addoption(flag, action="append", default=[], metavar=metavar, help=help)
    for option in Settings.options():
        if not option.metavar:
            group.addoption(option.flag, action="store_const", const="true", help=option.help)
        else:
            action = "append" if option.repeatable else "store"
            group.addoption(option.flag, action=action, metavar=option.metavar, help=option.help)
        parser.addini(option.ini_key, option.help, _INI_TYPES[option.repeatable])


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if getattr(early_config.known_args_namespace, "evals", False):
        from pytest_verdict.plugin.process import Garbage

        # Before the rest is imported, which would set off many passes.
        early_config.pluginmanager.register(Garbage(early_config), "verdict-garbage")
        from pytest_verdict.plugin.reporting import withdraw_early

        withdraw_early(early_config)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if config.option.evals and not hasattr(config, "workerinput"):
        from pytest_verdict.plugin.startup import corrected_arguments

        if arguments := corrected_arguments(config):
            return pytest.main(arguments, config.invocation_params.plugins)
    return None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "evals(judge=None, budget=None): an eval, which runs only with --evals"
    )
    if config.option.evals and not config.option.help:
        from pytest_verdict.plugin.startup import start

        start(config)


def pytest_itemcollected(item: pytest.Item) -> None:
    if not item.config.option.evals and item.get_closest_marker("evals"):
        item.add_marker(pytest.mark.skip(reason=_NEEDS_FLAG))


@pytest.fixture
def judge(request: pytest.FixtureRequest) -> "Judge":
    """The run's judge, or that of the test's `evals` mark."""
    if not request.config.option.evals:
        pytest.skip(_NEEDS_FLAG)
    from pytest_verdict.plugin.plain_tests import judge_for

    return judge_for(request.node)


@pytest.fixture
def budget(request: pytest.FixtureRequest) -> "Budget":
    """What this test has spent on judges."""
    if not request.config.option.evals:
        pytest.skip(_NEEDS_FLAG)
    from pytest_verdict.plugin.plain_tests import budget_for

    return budget_for(request.node)
