"""A model as the user names it, and that name resolved against its provider and the environment."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, model_validator

from pytest_verdict.core.errors import FatalError, InputError, suggest
from pytest_verdict.core.hooks import registered
from pytest_verdict.core.text import plain
from pytest_verdict.models.provider import Access, Provider

_LIMIT_NAMES = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "num_predict",
)
# These would replace the request, or multiply what it costs.
_RESERVED = ("model", "messages", "stream", "n", "candidate_count", "candidateCount")
# Providers add fields of their own to these.
_MAPPINGS = ("options", "output_config", "provider")
_LIKE_A_KEY = re.compile(r"^(?=.*\d).*[^_]{24}")
_REASONING_TOKENS = 4096
# Limits that we choose stop here.
MOST_OUTPUT_TOKENS = 16_384


class ModelSpec(BaseModel):
    """`PROVIDER[:MODEL]`, alone or as the `model` of a mapping that says how to call it."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    model: str = Field(min_length=1)
    """PROVIDER:MODEL, such as anthropic:claude-sonnet-4-6."""
    endpoint: str | None = None
    """The base URL, in place of the provider's own."""
    key_variable: str | None = None
    """The environment variable that holds the key, in place of the provider's own."""
    params: dict[str, Any] = Field(default_factory=dict)
    """Generation parameters, such as temperature. Only those given are sent."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: object) -> object:
        return {"model": given} if isinstance(given, str) else given

    @property
    def provider(self) -> str:
        return self.model.partition(":")[0].strip().lower()

    @property
    def name(self) -> str:
        """The part after the provider; empty when the provider's default is meant."""
        return self.model.partition(":")[2].strip()


class Environment:
    """The process's variables, then those of `--evals-env-file`. It changes neither."""

    def __init__(self, file: Path | None) -> None:
        self.file = file

    def get(self, variable: str | None) -> str | None:
        if variable is None:
            return None
        return (os.environ.get(variable) or self._from_file.get(variable) or "").strip() or None

    @cached_property
    def _from_file(self) -> dict[str, str | None]:
        if self.file is None:
            return {}
        from dotenv import dotenv_values

        try:
            with self.file.open(encoding="utf-8-sig") as stream:
                return dotenv_values(stream=stream)
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
            raise InputError(
                f"Cannot read this file ({cause}).",
                remedy="Give --evals-env-file a UTF-8 file of NAME=VALUE lines.",
                where=self.file,
            ) from None


@dataclass(frozen=True)
class Model:
    """A `ModelSpec` that has been checked, with its provider and address."""

    spec: ModelSpec
    environment: Environment
    provider: Provider
    id: str
    url: str
    params: dict[str, Any]
    # The limit on output tokens, when the user set one.
    output_limit: int | None

    @classmethod
    def resolve(cls, spec: ModelSpec, environment: Environment) -> Self:
        providers = _providers()
        if spec.provider not in providers:
            raise InputError(
                f"{spec.model!r} names no provider that is known.",
                remedy=f"Write PROVIDER:MODEL. {suggest(spec.provider, providers)}",
            )
        provider = providers[spec.provider]
        if not (model_id := spec.name or provider.default_model):
            raise InputError(
                f"{provider.name} has no default model.", remedy=f"Write {provider.name}:MODEL."
            )
        _check_key_variable(spec)
        url = spec.endpoint or environment.get(provider.url_variable) or provider.url
        url = url and _base_url(url, provider, "endpoint" if spec.endpoint else None)
        return cls(spec, environment, provider, model_id, url, *_parameters(spec))

    @property
    def name(self) -> str:
        return f"{self.provider.name}:{self.id}"

    @property
    def host(self) -> str:
        """The server, without any password or query, for messages."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def self_hosted(self) -> bool:
        return self.provider.self_hosted(self.url, self.id)

    @property
    def key_variables(self) -> tuple[str, ...]:
        return (self.spec.key_variable,) if self.spec.key_variable else self.provider.key_variables

    def limit_for(self, answer_tokens: int) -> int:
        """The limit on output for an answer of this size, with room to reason first."""
        if self.output_limit:
            return self.output_limit
        match self.params:
            case {"thinking": {"budget_tokens": int(asked)}}:
                return min(answer_tokens, MOST_OUTPUT_TOKENS) + asked
        room = _REASONING_TOKENS if self.provider.may_reason(self.id, self.params) else 0
        return min(answer_tokens + room, MOST_OUTPUT_TOKENS)

    def access(self) -> Access:
        """What a connection needs. Only now must there be a key."""
        if not self.url and self.provider.url_variable:
            raise FatalError(
                f"{self.name} has no endpoint.",
                remedy=f"Set {self.provider.url_variable}, or give the model an `endpoint`.",
            )
        for variable in self.key_variables:
            if key := self.environment.get(variable):
                if not (key.isascii() and key.isprintable()):
                    raise FatalError(
                        f"{variable} holds characters that no key has.", remedy="Copy it again."
                    )
                return Access(self.id, self.url, self.params, key, variable, self.environment.get)
        # A server of the user's own choosing may need no key. If it does, it will say so.
        expected = self.provider.needs_key and not self.spec.endpoint
        if self.key_variables and (expected or self.spec.key_variable):
            raise FatalError(f"{self.name} needs a key.", remedy=self.key_remedy)
        return Access(self.id, self.url, self.params, None, None, self.environment.get)

    @property
    def key_remedy(self) -> str:
        variable = " or ".join(self.key_variables) or "the model's key_variable"
        if file := self.environment.file:
            return f"Set {variable}, or add it to {file} (--evals-env-file)."
        return f"Set {variable}, or name a file that holds it with --evals-env-file."


def _check_key_variable(spec: ModelSpec) -> None:
    """Messages show this name, so it must not be the key itself."""
    name = spec.key_variable
    if name and (not name.isidentifier() or _LIKE_A_KEY.search(name)):
        raise InputError(
            f"The key_variable of {spec.model} is not the name of a variable.",
            remedy="Put the key in an environment variable, and give only its name, as in MY_KEY.",
        )


def _base_url(given: str, provider: Provider, where: str | None) -> str:
    try:
        parts = urlsplit(given if "://" in given else f"//{given}")
        if parts.netloc.startswith(":") and urlsplit(provider.url).hostname == "localhost":
            # A port alone, as in OLLAMA_HOST=:11435, is on this machine.
            parts = parts._replace(netloc=f"127.0.0.1{parts.netloc}")
        if not parts.scheme:
            # A bare host, as OLLAMA_HOST often is, keeps the provider's scheme and port.
            usual = urlsplit(provider.url)
            port = f":{usual.port}" if usual.port and not parts.port else ""
            scheme = "http" if parts.port not in (None, 443) else usual.scheme or "https"
            parts = parts._replace(scheme=scheme, netloc=parts.netloc + port)
        if re.fullmatch(r"\d+(\.\d+){3}", parts.hostname or ""):
            IPv4Address(parts.hostname)
        is_http = parts.scheme in ("http", "https")
        if is_http and parts.hostname and parts.port != 0 and parts.geturl().isprintable():
            return parts.geturl().rstrip("/")
    except ValueError:
        pass
    raise InputError(
        f"The address for {provider.name} is not a URL.",
        remedy="Write it like https://host/path.",
        where=where or provider.url_variable,
    )


def _parameters(spec: ModelSpec) -> tuple[dict[str, Any], int | None]:
    params = {name: value for name, value in plain(spec.params).items() if value is not None}
    for name in _RESERVED:
        # One reply, unstreamed, is what is asked for anyway.
        if params.pop(name, False) not in ((False,) if name == "stream" else (False, 1)):
            raise InputError(f"{spec.model} cannot take {name!r} in params.", remedy="Remove it.")
    for name in _MAPPINGS:
        if not isinstance(params.get(name, {}), dict):
            problem = f"{spec.model} has {params[name]!r} as {name} in params."
            raise InputError(problem, remedy="Give a mapping there.")
    limits = [params.pop(name) for name in _LIMIT_NAMES if name in params]
    if not all(type(limit) is int and limit > 0 for limit in limits):
        raise InputError(
            f"{spec.model} has {limits[0]!r} as its limit on output tokens.",
            remedy="Give a whole number above 0.",
        )
    return params, min(limits, default=None)


def _providers() -> dict[str, Provider]:
    return registered("verdict_providers", "pytest_verdict.models.providers")


def provider_names() -> set[str]:
    return set(_providers())
