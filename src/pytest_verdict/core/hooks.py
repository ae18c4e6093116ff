"""The hooks through which metrics, graders, judges, providers and exporters are added.

A package takes part by naming a module in the entry point group `pytest_verdict` and marking
functions there with `@hookimpl`. The built-in ones register in the same way.
"""

import threading
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import Any

import pluggy

_PROJECT = "pytest_verdict"
hookimpl = pluggy.HookimplMarker(_PROJECT)
_hookspec = pluggy.HookspecMarker(_PROJECT)
_registering = threading.RLock()


class _Hooks:
    @_hookspec
    def verdict_metrics(self) -> Iterable[Any] | None:
        """Return the metrics to add."""

    @_hookspec
    def verdict_graders(self) -> Iterable[Any] | None:
        """Return the graders to add."""

    @_hookspec
    def verdict_judges(self) -> Iterable[Any] | None:
        """Return the kinds of judge to add."""

    @_hookspec
    def verdict_providers(self) -> Iterable[Any] | None:
        """Return the model providers to add."""

    @_hookspec
    def verdict_exporters(self) -> Iterable[Any] | None:
        """Return the record exporters to add."""


@cache
def _manager() -> pluggy.PluginManager:
    # A manager of our own, so that the `verdict` command works without pytest.
    manager = pluggy.PluginManager(_PROJECT)
    manager.add_hookspecs(_Hooks)
    manager.load_setuptools_entrypoints(_PROJECT)
    return manager


@cache
def registered(hook: str, *built_in: str) -> dict[str, Any]:
    """All that `hook` yields, by `name`. Another package's replaces a built-in namesake."""
    return {entry.name: entry for entry in contributions(hook, *built_in)}


def contributions(hook: str, *built_in: str) -> list[Any]:
    """All that `hook` yields, ours first. The `built_in` modules are imported only now."""
    modules = [import_module(name) for name in built_in]
    with _registering:
        manager = _manager()
        for module in modules:
            if not manager.has_plugin(module.__name__):
                manager.register(module)
    return [entry for entries in getattr(manager.hook, hook)() for entry in entries]
