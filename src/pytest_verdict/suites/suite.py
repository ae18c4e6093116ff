"""A suite written in Python. Tests import this without `--evals`, so it imports nothing."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar


class Suite:
    """A suite that `pytest --evals` collects from a test module.

    It takes the keys of a suite file. `target` and the keys of `metrics` may also be functions.
    Nothing is read or checked until the suite is collected.
    """

    # Under `--evals`, every suite that has been made, so that none is passed over in silence.
    _made: ClassVar["list[Suite] | None"] = None

    def __init__(
        self,
        cases: str | PathLike[str] | Iterable[Any],
        *,
        target: Callable[..., Any] | str | Mapping[str, Any] | None = None,
        metrics: Mapping[Any, Any] | Iterable[Any] = (),
        **keys: Any,
    ) -> None:
        self._keys = {"cases": cases, "target": target, "metrics": metrics, **keys}
        frame = inspect.currentframe()
        caller = frame.f_back if frame else None
        self._path = Path(caller.f_code.co_filename) if caller else None
        self._line = caller.f_lineno if caller else None
        if Suite._made is not None:
            Suite._made.append(self)
