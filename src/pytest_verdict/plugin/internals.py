"""Every use of pytest's and xdist's private parts, so that a change there breaks one file."""

import inspect
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pytest
from _pytest.config.findpaths import determine_setup
from _pytest.skipping import evaluate_skip_marks, evaluate_xfail_marks


def intended_setup(config: pytest.Config) -> tuple[Path, Path | None]:
    """The root and ini file that pytest would choose, now that it knows every flag."""
    option = config.option
    root, ini, *_ = determine_setup(
        inifile=option.inifilename,
        override_ini=option.override_ini,
        args=option.file_or_dir,
        rootdir_cmd_arg=option.rootdir or None,
        invocation_dir=config.invocation_params.dir,
    )
    return root, ini


def will_be_skipped(item: pytest.Item) -> bool:
    if not any(mark.name in ("skip", "skipif", "xfail") for mark in item.iter_markers()):
        return False
    try:
        xfail = evaluate_xfail_marks(item)
        return bool(evaluate_skip_marks(item) or (xfail and not xfail.run))
    except (Exception, pytest.fail.Exception):
        # pytest reports a broken condition when it reaches the item, and does not run it.
        return True


def fixture_info(item: pytest.Function) -> Any:
    """Which fixtures `item` needs. Siblings can share it, as parametrized tests do."""
    return item._fixtureinfo


def _fixtures(item: pytest.Item) -> Iterator[Any]:
    """For each fixture name, the definition that wins."""
    if isinstance(item, pytest.Function):
        yield from (found[-1] for found in fixture_info(item).name2fixturedefs.values() if found)


def find_fixture(node: pytest.Collector, name: str) -> Any:
    """The definition that an item under `node` would get, or `None`."""
    found = node.session._fixturemanager.getfixturedefs(name, node)
    return found[-1] if found else None


def parametrized_fixture(item: pytest.Item) -> str | None:
    return next((each.argname for each in _fixtures(item) if each.params is not None), None)


def asked_fixtures(item: pytest.Function) -> dict[str, object]:
    """By name, the values of the fixtures that `item` has as parameters, once it is set up."""
    return {name: item.funcargs[name] for name in fixture_info(item).argnames}


def uses_our_fixtures(item: pytest.Item) -> bool:
    return any(fixture.func.__module__ == __package__ for fixture in _fixtures(item))


def own_function_fixture(item: pytest.Item) -> str | None:
    """The name of a function-scoped fixture that `item` asks for, or gets from the project."""
    asked = fixture_info(item).argnames if isinstance(item, pytest.Function) else ()
    if "request" in asked:
        return "request"
    for fixture in _fixtures(item):
        # Outside a class, one of class scope lasts for a single item too.
        is_brief = fixture.scope == "class" and not item.getparent(pytest.Class)
        if fixture.argname in asked and (is_brief or fixture.scope == "function"):
            return str(fixture.argname)
        if fixture.scope == "function":
            path = Path(inspect.getfile(inspect.unwrap(fixture.func)))
            if not {"site-packages", "dist-packages"} & set(path.parts):
                return str(fixture.argname)
    return None


def last_failed(config: pytest.Config) -> dict[Any, bool]:
    """What `--lf` goes by, open to change. `str(key)` is a node id."""
    plugin = config.pluginmanager.getplugin("lfplugin")
    return getattr(plugin, "lastfailed", {})


def last_failed_key(item: pytest.Item) -> object:
    # Node ids became objects in pytest 9.2.
    return getattr(item, "id", item.nodeid)


def find_worker_queue(config: pytest.Config) -> Any:
    """The xdist worker's interactor, or `None` if it is no longer as we know it."""
    for plugin in config.pluginmanager.get_plugins():
        if type(plugin).__name__ == "WorkerInteractor":
            return plugin if hasattr(getattr(plugin, "torun", None), "lock") else None
    return None


def queued_indexes(interactor: Any, most: int) -> list[int]:
    """Positions in `session.items` of what this worker will run after `nextitem`."""
    with interactor.torun.lock() as queue:
        return [index for index in islice(queue, most) if isinstance(index, int)]
