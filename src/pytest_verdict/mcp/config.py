"""How the operator has set the server up. Every `verdict` command imports this, so it is light."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.web import is_loopback

T = TypeVar("T")

MAX_REQUEST_BYTES = 4 * 1024 * 1024
CONFIRMATION_SECONDS = 600
_SHORTEST_KEY, _SHORTEST_TOKEN = 32, 16

_SWITCH = dict.fromkeys(("false", "0", "no", "off"), False)
_SWITCH |= dict.fromkeys(("true", "1", "yes", "on"), True)
_TRANSPORTS = {"stdio": False, "http": True, "streamable-http": True}
_AUTH_MODES = {"none": "none", "token": "token", "bearer": "token", "jwt": "jwt", "oauth": "oauth"}
# Python's names and RFC 5424's, which other MCP servers use.
_LEVELS = {"info": logging.INFO, "debug": logging.DEBUG, "notice": logging.INFO}
_LEVELS |= dict.fromkeys(("warning", "warn"), logging.WARNING) | {"error": logging.ERROR}
_LEVELS |= dict.fromkeys(("critical", "crit", "alert", "emerg", "emergency"), logging.CRITICAL)
_CREDENTIALS = ("MCP_AUTH_TOKEN", "MCP_AUTH_SECRET_KEY", "OAUTH_ISSUER_URL")


class Flag(NamedTuple):
    """One with no `metavar` is a switch. Secrets have no flag, as others can see a command line."""

    name: str
    variable: str
    metavar: str
    help: str


FLAGS = (
    Flag("--transport", "MCP_TRANSPORT_TYPE", "KIND", "stdio (default) or http"),
    Flag("--host", "MCP_HTTP_HOST", "HOST", "where to listen (default: 127.0.0.1)"),
    Flag("--port", "MCP_HTTP_PORT", "PORT", "default: 3010"),
    Flag("--public-url", "MCP_PUBLIC_URL", "URL", "the address that clients use, behind a proxy"),
    Flag("--auth", "MCP_AUTH_MODE", "MODE", "none (default), token, jwt or oauth"),
    Flag("--log-level", "MCP_LOG_LEVEL", "LEVEL", "debug, info (default), warning or error"),
    Flag("--offer-judge", "MCP_JUDGES", "[NAME=]SPEC", "another judge to choose from; repeatable"),
    Flag("--allow-budget-reset", "MCP_ALLOW_BUDGET_RESET", "", "let HTTP clients reset the spend"),
    Flag("--allow-network", "MCP_ALLOWED_NETWORKS", "CIDR", "a private network to fetch from"),
    Flag("--allow-origin", "MCP_ALLOWED_ORIGINS", "URL", "a web origin that may send requests"),
)


@dataclass(frozen=True)
class Auth:
    mode: str = "none"
    secret: str = field(default="", repr=False)
    issuer: str | None = None
    audience: str | None = None
    keys_url: str | None = None


@dataclass(frozen=True)
class Config:
    http: bool = False
    host: str = "127.0.0.1"
    port: int = 3010
    public_url: str | None = None
    auth: Auth = Auth()
    state_key: str | None = field(default=None, repr=False)
    log_level: int = logging.INFO
    tracing: bool = False
    judges: tuple[str, ...] = ()
    allow_budget_reset: bool = False
    networks: tuple[IPv4Network | IPv6Network, ...] = ()
    origins: tuple[str, ...] = ()


def read_config(flags: Mapping[str, Any], environment: Mapping[str, str]) -> Config:
    """`flags` holds, by variable, the list of what each flag was given. A flag beats a variable."""
    given = _Given(flags, _with_retrieval_token(environment))
    http = given.choice("MCP_TRANSPORT_TYPE", _TRANSPORTS)
    config = Config(
        http=http,
        host=(given.text("MCP_HTTP_HOST") or Config.host).strip("[]"),
        port=given.port() if http else Config.port,
        public_url=(given.url("MCP_PUBLIC_URL") or "").rstrip("/").removesuffix("/mcp") or None,
        auth=_read_auth(given) if http else Auth(),
        state_key=given.secret("MCP_REQUEST_STATE_KEY", _SHORTEST_KEY),
        log_level=given.choice("MCP_LOG_LEVEL", _LEVELS),
        tracing=given.choice("OTEL_ENABLED", _SWITCH),
        judges=given.texts("MCP_JUDGES"),
        allow_budget_reset=given.choice("MCP_ALLOW_BUDGET_RESET", _SWITCH),
        networks=given.networks("MCP_ALLOWED_NETWORKS"),
        origins=tuple(origin.rstrip("/") for origin in given.texts("MCP_ALLOWED_ORIGINS")),
    )
    if http and config.auth.mode == "none" and not is_loopback(config.host):
        raise InputError(
            f"Without authentication the server listens only on loopback, not on {config.host}.",
            remedy="Set MCP_AUTH_MODE to token, jwt or oauth, or listen on 127.0.0.1.",
            where=given.place("MCP_HTTP_HOST"),
        )
    return config


def _with_retrieval_token(environment: Mapping[str, str]) -> Mapping[str, str]:
    """retriEVAL's token stands in for ours, and turns authentication on as it does there."""
    if not (token := environment.get("RETRIEVAL_TOKEN", "").strip()):
        return environment
    theirs = {"MCP_AUTH_MODE": "token", "MCP_AUTH_TOKEN": token}
    return {**environment, **{name: environment.get(name) or theirs[name] for name in theirs}}


def with_retrieval_settings(settings: Settings, environment: Mapping[str, str]) -> Settings:
    """Fill what our own settings leave open from the variables of retriEVAL's server."""

    def given(name: str) -> str:
        return environment.get(f"RETRIEVAL_{name}", "").strip()

    def parsed(name: str, variable: str, text: str) -> Any:
        try:
            return getattr(Settings.resolve(settings.root, {name: text}, environment={}), name)
        except InputError as error:
            error.where = variable
            raise

    found: dict[str, Any] = {}
    # There, 0 means that there is no cap.
    if (text := given("BUDGET_USD")) and (
        cap := parsed("total_budget", "RETRIEVAL_BUDGET_USD", text)
    ):
        found["total_budget"] = cap
    backend, model = given("JUDGE_BACKEND").lower(), given("JUDGE_MODEL")
    decomposer = given("DECOMPOSER_BACKEND").lower()
    chat = backend or "anthropic"
    if backend or model or decomposer:
        from pytest_verdict.judges.registry import judge_kind

        # The model is always the chat model's, which for some backends is the decomposer.
        judge = backend or (settings.judge if "judge" in settings.origins else chat)
        splits = judge_kind(judge).takes_decomposer
        chat = f"{(decomposer or 'anthropic') if splits else chat}:{model}".removesuffix(":")
        found |= {"judge": judge, "decomposer": chat} if splits else {"judge": chat}
    if given("PRICE_IN") or given("PRICE_OUT"):
        # For that model alone. Were one of our settings to choose another, it might seem free.
        text = f"{chat}={given('PRICE_IN')},{given('PRICE_OUT')}"
        found["price"] = parsed("price", "RETRIEVAL_PRICE_IN and RETRIEVAL_PRICE_OUT", text)
    return replace(settings, **{k: v for k, v in found.items() if k not in settings.origins})


def is_tamper_proof(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))


def _read_auth(given: "_Given") -> Auth:
    mode = given.choice("MCP_AUTH_MODE", _AUTH_MODES)
    needed = {
        "token": ["MCP_AUTH_TOKEN"],
        "jwt": ["MCP_AUTH_SECRET_KEY"],
        "oauth": ["OAUTH_ISSUER_URL", "OAUTH_AUDIENCE"],
    }
    for variable in needed.get(mode, []):
        if not given.text(variable):
            raise InputError(f"Authentication by {mode} needs {variable}.", remedy="Set it.")
    if mode == "token":
        return Auth(mode, given.secret("MCP_AUTH_TOKEN", _SHORTEST_TOKEN) or "")
    if mode == "jwt":
        secret = given.secret("MCP_AUTH_SECRET_KEY", _SHORTEST_KEY) or ""
        issuer, audience = map(given.text, ("MCP_JWT_EXPECTED_ISSUER", "MCP_JWT_EXPECTED_AUDIENCE"))
        return Auth(mode, secret, issuer, audience)
    if mode == "oauth":
        for variable in ("OAUTH_ISSUER_URL", "OAUTH_JWKS_URI"):
            if (url := given.url(variable)) and not is_tamper_proof(url):
                raise InputError("Keys must come over TLS.", remedy="Use https.", where=variable)
        issuer, keys_url = given.url("OAUTH_ISSUER_URL"), given.url("OAUTH_JWKS_URI")
        return Auth(mode, "", issuer, given.text("OAUTH_AUDIENCE"), keys_url)
    if not given.text("MCP_AUTH_MODE"):
        for variable in filter(given.text, _CREDENTIALS):
            raise InputError(
                f"{variable} is set, but nothing would check it.",
                remedy="Set MCP_AUTH_MODE to token, jwt or oauth, or to none.",
            )
    return Auth()


@dataclass(frozen=True)
class _Given:
    flags: Mapping[str, Any]
    environment: Mapping[str, str]

    def place(self, variable: str) -> str:
        flagged = (flag.name for flag in FLAGS if flag.variable == variable)
        return next(flagged) if self.flags.get(variable) else variable

    def text(self, variable: str) -> str | None:
        return self._values(variable)[-1].strip() or None

    def texts(self, variable: str) -> tuple[str, ...]:
        return tuple(" ".join(self._values(variable)).replace(",", " ").split())

    def choice(self, variable: str, choices: Mapping[str, T]) -> T:
        """The first of `choices` is the default."""
        text = (self.text(variable) or next(iter(choices))).lower()
        if text not in choices:
            raise self._invalid(variable, f"one of {', '.join(choices)}")
        return choices[text]

    def port(self) -> int:
        variable = "MCP_HTTP_PORT" if self.text("MCP_HTTP_PORT") else "PORT"
        text = self.text(variable) or str(Config.port)
        if not text.isdecimal() or int(text) >= 2**16:
            raise self._invalid(variable, "a port from 0 to 65535")
        return int(text)

    def url(self, variable: str) -> str | None:
        text = self.text(variable)
        try:
            parts = urlsplit(text or "")
            if text is None or (parts.scheme in ("http", "https") and parts.hostname):
                return text
        except ValueError:
            pass
        raise self._invalid(variable, "an http or https URL")

    def networks(self, variable: str) -> tuple[IPv4Network | IPv6Network, ...]:
        try:
            return tuple(ip_network(text, strict=False) for text in self.texts(variable))
        except ValueError:
            raise self._invalid(variable, "addresses or networks, such as 10.1.0.0/16") from None

    def secret(self, variable: str, shortest: int) -> str | None:
        if (text := self.text(variable)) and len(text) < shortest:
            remedy = f"Give {shortest} characters or more, as from `openssl rand -hex 32`."
            raise InputError("This secret is too short.", remedy=remedy, where=variable)
        return text

    def _values(self, variable: str) -> list[str]:
        return self.flags.get(variable) or [self.environment.get(variable, "")]

    def _invalid(self, variable: str, wanted: str) -> InputError:
        problem = f"{self.text(variable)!r} is not valid."
        return InputError(problem, remedy=f"Give {wanted}.", where=self.place(variable))
