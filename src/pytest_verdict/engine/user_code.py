"""Finding the user's functions, and saying what went wrong inside them."""

import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_verdict.core.errors import InputError, VerdictError, suggest
from pytest_verdict.engine.user_modules import folders

_OUR_FOLDER = str(Path(__file__).parents[1])
_LAST_FRAMES = 6


class UserCodeError(VerdictError):
    """A target or a custom metric raised."""

    def __init__(self, what: str, original: BaseException, *, reason: str) -> None:
        super().__init__(f"{what} raised {describe_exception(original)}", reason=reason)


def describe_exception(error: BaseException) -> str:
    """The exception, then its traceback without our frames or the import system's."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((_OUR_FOLDER, "<frozen", importlib.__path__[0]))
    ]
    # The first frame is the user's own function, however deep the library that raised.
    shown = frames[:1] + frames[1:][-_LAST_FRAMES:]
    summary = "".join(traceback.format_exception_only(error))
    return (summary + "".join(traceback.format_list(shown))).rstrip()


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
