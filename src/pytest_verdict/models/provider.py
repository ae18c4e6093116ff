"""What a provider is, and what passes between one and the gateway."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from pytest_verdict.core.text import one_line


@dataclass(frozen=True)
class Request:
    """`output_limit` covers reasoning too. `questions` are for a decision model, such as Jev."""

    messages: Sequence[Mapping[str, Any]]
    output_limit: int
    schema: Mapping[str, Any] | None = None
    questions: Mapping[str, Any] | None = None

    @property
    def size(self) -> int:
        """The bytes of input. A token is at least one byte, and about four in English."""
        parts = [self.messages, self.schema, self.questions]
        return len(json.dumps(parts, ensure_ascii=False).encode())

    def with_note(self, note: str) -> Self:
        """With `note` after the last message. Some chat templates refuse a second user turn."""
        *earlier, last = self.messages
        noted = {**last, "content": f"{last['content']}\n\n{note}"}
        return replace(self, messages=[*earlier, noted])

    def with_schema_shown(self) -> Self:
        """For servers that hold the model to the schema without showing it, or that ignore it."""
        if self.schema is None:
            return self
        shown = json.dumps(self.schema, ensure_ascii=False, separators=(",", ":"))
        return self.with_note(f"Reply with only JSON that fits: {shown}")


class Tokens(NamedTuple):
    """`input` includes the two cached kinds, and `output` includes reasoning."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0


Ending = Literal["complete", "cut_off", "refused", "invalid"]


@dataclass(frozen=True)
class Reply:
    """`tokens` and `cost_usd` are `None` unless the server reported them."""

    text: str
    tokens: Tokens | None = None
    _: KW_ONLY
    ending: Ending = "complete"
    # The server's own words for an ending that is not "complete".
    detail: str = ""
    thinking: str = ""
    # The exact version that answered, where the name asked for is an alias.
    served_by: str = ""
    cost_usd: float | None = None
    latency: float = 0.0


@dataclass(frozen=True)
class Access:
    """How to reach one model. `params` are the user's, less the limit on output.

    `variable` reads the environment, and then `--evals-env-file`.
    """

    model: str
    url: str
    params: Mapping[str, Any]
    key: str | None = field(repr=False)
    key_variable: str | None = None
    variable: Callable[[str], str | None] = field(default=lambda name: None, repr=False)

    def quote(self, text: str) -> str:
        """A server's words, fit to print."""
        return one_line(without_secrets(text, self.key), 300)


class Connection(ABC):
    """Sends requests to one model, many at a time. Retries and deadlines are the gateway's job."""

    def __init__(self, access: Access) -> None:
        self.access = access

    @abstractmethod
    async def send(self, request: Request) -> Reply:
        """Make one attempt. Raise `Fault` when there is no reply."""

    async def aclose(self) -> None:  # noqa: B027
        """Release whatever `send` opened."""


@dataclass(frozen=True)
class Provider:
    """The word before the colon in a model's name. Return these from `verdict_providers`.

    `connect` is called at the first request that is not in the cache, so import an SDK there.
    """

    name: str
    connect: Callable[[Access], Connection]
    _: KW_ONLY
    url: str = ""
    url_variable: str | None = None
    # The first that is set is used.
    key_variables: tuple[str, ...] = ()
    needs_key: bool = True
    default_model: str = ""
    # Its id in the genai-prices table, when that is not its name.
    priced_as: str = ""
    # Given the URL and the model, whether it runs on the user's own machines, and so is free.
    self_hosted: Callable[[str, str], bool] = lambda url, model: False
    # Given the model and its parameters, whether it may spend output tokens on reasoning.
    may_reason: Callable[[str, Mapping[str, Any]], bool] = lambda model, params: True


def without_secrets(text: str, *secrets: str | None) -> str:
    """Some servers repeat the key in an error."""
    for secret in secrets:
        # A placeholder such as "x" is no secret, and hiding it would garble the message.
        if secret and len(secret) >= 8:
            text = text.replace(secret, "[key]").replace(secret.replace("/", r"\/"), "[key]")
    return text
