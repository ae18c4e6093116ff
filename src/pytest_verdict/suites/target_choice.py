"""Telling which kind of target a suite means."""

from collections.abc import Mapping

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.hooks import registered
from pytest_verdict.datasets.yaml import typed
from pytest_verdict.suites.runtime import Runtime
from pytest_verdict.suites.source import SuiteSource
from pytest_verdict.suites.spec import EndpointSpec, PromptedModel
from pytest_verdict.suites.targets import FunctionTarget, ModelTarget, Target
from pytest_verdict.suites.user_code import import_function


def choose_target(
    given: object,
    source: SuiteSource,
    *keys: object,
    runtime: Runtime,
    timeout: float | None,
    capped: bool,
) -> Target:
    """The target for `given`, which stands under `keys` in the suite."""
    with source.at(*keys):
        if callable(given):
            name = getattr(given, "__qualname__", type(given).__qualname__)
            return FunctionTarget(given, name, runtime, timeout)
        if isinstance(given, str):
            if given.startswith(("http://", "https://")):
                given = {"url": given}
            elif _names_a_provider(given):
                given = {"model": given}
            elif ":" in given:
                function = import_function(given, source.folder, runtime.settings.root)
                return FunctionTarget(function, str(given), runtime, timeout)
        if not isinstance(given, Mapping):
            raise InputError(
                f"{given!r} is not a target.",
                remedy="Give module:function, an http(s) URL or PROVIDER:MODEL.",
            )
        if "url" in given:
            from pytest_verdict.suites.endpoint import EndpointTarget

            return EndpointTarget(source.parse(EndpointSpec, given, *keys), runtime, timeout)
        spec = source.parse(PromptedModel, given, *keys, beside=["url"])
        spec = spec.model_copy(update={"params": typed(spec.params)})
        return ModelTarget(spec, runtime, capped=capped)


def _names_a_provider(text: str) -> bool:
    providers = registered("verdict_providers", "pytest_verdict.models.providers")
    return text.partition(":")[0].lower() in providers
