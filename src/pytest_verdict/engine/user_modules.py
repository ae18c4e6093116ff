"""Finding the user's functions, and giving each suite the modules of its own folder.

Python keeps one module for each name, so of two folders that each have a `bot/` or a `prompts.py`,
the second would get the first one's. While a suite is loaded or run, others' are set aside.
"""

import hashlib
import importlib.util
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, reduce
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.engine.threads import describe_exception

_INSTALLED = {"site-packages", "dist-packages"}


def import_function(reference: str, folder: Path, root: Path) -> Callable[..., Any]:
    """The callable that `module:function` names, looked for in `folder`, then in `root`."""
    module_name, _, attributes = reference.partition(":")
    module_name = module_name.removesuffix(".py").replace("/", ".")
    with folders.importing(folder, root):
        module = _import(module_name, reference, folder)
    try:
        function: object = reduce(getattr, attributes.split("."), module)
    except AttributeError:
        known = [name for name, value in vars(module).items() if callable(value)]
        raise InputError(
            f"{module_name} has no function {attributes!r}.", remedy=suggest(attributes, known)
        ) from None
    if not callable(function):
        raise InputError(f"{reference} is not a function.", remedy="Name one as module:function.")
    return function


def _import(module_name: str, reference: str, folder: Path) -> ModuleType:
    try:
        return _import_from(module_name, folder)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and module_name.startswith(error.name or " "):
            raise InputError(
                f"There is no module {module_name!r} for {reference!r}.",
                remedy="Put it beside the suite or in the root folder, or install it.",
            ) from None
        raise InputError(f"Importing {module_name} raised {describe_exception(error)}") from None


def _import_from(name: str, folder: Path) -> ModuleType:
    beside = folder.joinpath(*name.split(".")).with_suffix(".py")
    module = importlib.import_module(name)
    if not beside.is_file() or (module.__file__ and beside.samefile(module.__file__)):
        return module
    # Its name is that of an installed module, or of one of pytest's, which must stay as it is.
    alias = f"{name}_{hashlib.sha256(bytes(beside)).hexdigest()[:8]}"
    if alias not in sys.modules:
        spec = importlib.util.spec_from_file_location(alias, beside)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[alias] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[alias])
    return sys.modules[alias]


class _Folders:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """A process may hold several runs, between which the files may change."""
        self._current: Path | None = None
        self._roots: dict[Path, Path] = {}
        # Those that are on `sys.path` only because a suite is in them.
        self._added: set[Path] = set()
        # By folder: the project's modules that loading its suites brought in, and all that it had.
        self._brought: dict[Path, set[str]] = {}
        self._had: dict[Path, dict[str, ModuleType]] = {}
        # Those that were set aside and that no suite brought in: ordinary tests want them back.
        self._of_tests: dict[str, ModuleType] = {}

    @contextmanager
    def importing(self, folder: Path, root: Path) -> Iterator[None]:
        self._roots[folder] = root
        if folder != self._current or sys.path[0] != str(folder):
            self._enter(folder)
        before = set(sys.modules)
        yield
        self._brought.setdefault(folder, set()).update(set(sys.modules) - before)

    def use(self, folder: Path) -> None:
        """Functions may import when they are called, so this is done before a suite runs too."""
        if folder in self._roots and folder != self._current:
            self._enter(folder)
        elif folder not in self._roots and self._current and self._of_tests:
            self._leave()
            for name in _project_modules():
                if _top(name) in self._of_tests:
                    del sys.modules[name]
            sys.modules.update(self._of_tests)

    def _leave(self) -> None:
        if self._current is not None:
            strangers = self._strangers(self._current)
            modules = _project_modules().items()
            self._had[self._current] = {n: m for n, m in modules if _top(n) not in strangers}
        self._current = None

    def _enter(self, folder: Path) -> None:
        if self._current != folder:
            self._leave()
        if folder not in self._had:
            self.refuse_namesakes(folder)
        self._put_on_path(folder)
        if strangers := self._strangers(folder):
            # What came in with them may hold on to them, so it is imported afresh as well.
            brought = [names for other, names in self._brought.items() if other != folder]
            along = {name for names in brought if names & strangers for name in names}
            for name in _project_modules():
                if _top(name) in strangers or _top(name) in along:
                    module = sys.modules.pop(name)
                    if not any(_top(name) in names for names in self._brought.values()):
                        self._of_tests.setdefault(name, module)
        if folder != self._current:
            for name, module in self._had.get(folder, {}).items():
                sys.modules.setdefault(name, module)
        self._current = folder

    def _put_on_path(self, folder: Path) -> None:
        root = self._roots[folder]
        for other in [each for each in self._added if not folder.is_relative_to(each)]:
            self._added.remove(other)
            with suppress(ValueError):
                sys.path.remove(str(other))
        if str(root) not in sys.path:
            sys.path.insert(0, str(root))
        if str(folder) in sys.path:
            sys.path.remove(str(folder))
        else:
            self._added.add(folder)
        sys.path.insert(0, str(folder))

    def _strangers(self, folder: Path) -> set[str]:
        """The loaded modules that a run of this folder's suites alone would not have got."""
        places, found = [str(folder), str(self._roots.get(folder, folder))], set()
        for name, module in _project_modules().items():
            if "." in name or _is_pytests(name) or (home := _home(module)) is None:
                continue
            spec = PathFinder.find_spec(name, places)
            if spec is None:
                is_strange = home in self._roots and str(home) not in sys.path
            elif spec.origin is None:  # A folder with no `__init__.py`, which loses to any module.
                is_strange = home in self._roots and str(home) not in places
            else:
                is_strange = home != _home_of(spec.origin)
                is_strange &= home in self._roots or _home_of(spec.origin) == folder
            if is_strange:
                found.add(name)
        return found

    def refuse_namesakes(self, folder: Path) -> None:
        """What pytest has imported here is past mending, if it got another folder's module."""
        own = [_known(module).get("__file__") or "" for module in _project_modules().values()]
        files = [Path(file) for file in own if Path(file).parent == folder]
        files = [file for file in {*files, folder / "conftest.py"} if file.is_file()]
        if not files or (folder / "__init__.py").exists():
            return
        source = "\n".join(file.read_text("utf-8", "replace") for file in files)
        for name in sorted(self._strangers(folder)):
            is_here = PathFinder.find_spec(name, [str(folder)])
            if is_here and re.search(rf"^\s*(from|import)( +[\w.]+,)* +{name}\b", source, re.M):
                raise InputError(
                    f"Code in {folder} imports {name}, and was given the one in"
                    f" {_home(sys.modules[name])}: Python keeps one module for each name.",
                    remedy="Rename one, run the folders apart, or leave the importing to the"
                    " suite, with `target: module:function`.",
                )


def _top(name: str) -> str:
    return name.partition(".")[0]


def _is_pytests(name: str) -> bool:
    return name in ("conftest", "__main__") or name.startswith("test_") or name.endswith("_test")


@cache
def _home_of(file: str) -> Path:
    path = Path(file)
    return path.parent.parent if path.stem == "__init__" else path.parent


def _known(module: ModuleType) -> dict[str, Any]:
    # Not `vars`, which would wake a module that is loaded lazily.
    known: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return known


def _home(module: ModuleType) -> Path | None:
    """The folder from which a top-level module or package was imported."""
    known = _known(module)
    if isinstance(file := known.get("__file__"), str):
        return _home_of(file)
    # A namespace package's own path follows `sys.path`, so it is told by a module within it.
    prefix = f"{known.get('__name__')}."
    for name, inner in list(sys.modules.items() if "__path__" in known else ()):
        if name.startswith(prefix) and (file := getattr(inner, "__file__", None)):
            return _home_of(file).parents[name.count(".") - 1]
    return None


def _project_modules() -> dict[str, ModuleType]:
    """Those that are neither Python's, nor installed, nor ours."""
    loaded = {n: m for n, m in list(sys.modules.items()) if issubclass(type(m), ModuleType)}
    tops = {
        name
        for name, module in loaded.items()
        if "." not in name and name not in sys.stdlib_module_names and name != _top(__name__)
        if (home := _home(module)) and not _INSTALLED & set(home.parts)
    }
    return {name: module for name, module in loaded.items() if _top(name) in tops}


folders = _Folders()
