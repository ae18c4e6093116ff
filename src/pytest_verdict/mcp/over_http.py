"""The server over HTTP, with the dashboard beside it, and who may use them.

A client's token is checked against a fixed one, a shared secret, or an issuer's keys.
"""

import hmac
import logging
import threading
import time
from typing import Any
from urllib.parse import urlsplit

import anyio.to_thread
import httpx2
import jwt
import uvicorn
from mcp.server.auth.provider import AccessToken, TokenVerifier
from mcp.server.auth.settings import AuthSettings
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from pytest_verdict.core.trust import system_trust
from pytest_verdict.mcp.config import MAX_REQUEST_BYTES, Auth, Config, is_tamper_proof
from pytest_verdict.mcp.server import build_server, log
from pytest_verdict.mcp.workspace import Workspace
from pytest_verdict.web import listen, url_of
from pytest_verdict.web.dashboard import ask_for_token, dashboard_app, offered_token

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
# A client's open stream would otherwise keep a stopping server alive for good.
_GRACE_SECONDS = 3

_SHARED = ["HS256", "HS384", "HS512"]
_PUBLIC = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_ISSUER_SECONDS = 5


def serve_http(workspace: Workspace) -> None:
    config, root = workspace.config, workspace.settings.root
    with listen(config.host, config.port) as listener:
        # Its URL from this machine. With port 0, that is known only once it is bound.
        host, port = listener.getsockname()[:2]
        address = url_of({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port)
        workspace.url = config.public_url or address
        options = uvicorn.Config(
            _app(workspace, workspace.url),
            log_config=None,
            access_log=False,
            ws="none",
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        mode = config.auth.mode
        log(logging.INFO, "serving", transport="http", address=address, auth=mode, project=root)
        uvicorn.Server(options).run([listener])


def _app(workspace: Workspace, url: str) -> Starlette:
    """`url` is the server's address as clients see it."""
    auth, security = workspace.config.auth, _security(workspace.config, url)
    verifier = None if auth.mode == "none" else verifier_for(auth)

    async def guard(request: Request) -> Response | None:
        if refusal := await TransportSecurityMiddleware(security).validate_request(request):
            return refusal
        token = offered_token(request)
        admitted = verifier is None or (token and await verifier.verify_token(token))
        return None if admitted else ask_for_token()

    async def healthy(request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    sign_in = _sign_in(auth, url) if verifier else None
    app = build_server(workspace, auth=sign_in, token_verifier=verifier).streamable_http_app(
        transport_security=security, max_request_body_size=MAX_REQUEST_BYTES
    )
    app.add_route("/healthz", healthy)
    app.mount("", dashboard_app(workspace.settings, guard))
    return app


def _sign_in(auth: Auth, url: str) -> AuthSettings:
    """Only OAuth tells clients where to get a token. The SDK wants an issuer all the same."""
    urls: dict[str, Any] = {"issuer_url": "http://localhost", "resource_server_url": None}
    if auth.mode == "oauth":
        urls = {"issuer_url": auth.issuer, "resource_server_url": f"{url}/mcp"}
    # The verifier checks a token's audience itself.
    return AuthSettings(**urls, validate_token_resource=False)


def _security(config: Config, url: str) -> TransportSecuritySettings:
    public = urlsplit(url)
    return TransportSecuritySettings(
        # A page that rebinds its own name to this address has no token to send.
        validate_host=config.auth.mode == "none",
        allowed_hosts=[public.netloc, *_LOOPBACK, *(f"{host}:*" for host in _LOOPBACK)],
        allowed_origins=[
            f"{public.scheme}://{public.netloc}",
            *(f"http://{host}:*" for host in _LOOPBACK),
            *config.origins,
        ],
    )


def verifier_for(auth: Auth) -> TokenVerifier:
    if auth.mode == "token":
        return _FixedToken(auth)
    return _SharedSecret(auth) if auth.mode == "jwt" else _Issuer(auth)


class _FixedToken(TokenVerifier):
    def __init__(self, auth: Auth) -> None:
        self._token = auth.secret.encode()

    async def verify_token(self, token: str) -> AccessToken | None:
        if not hmac.compare_digest(token.encode(), self._token):
            return None
        return AccessToken(token=token, client_id="token", scopes=[])


class _SharedSecret(TokenVerifier):
    def __init__(self, auth: Auth) -> None:
        self._auth = auth

    async def verify_token(self, token: str) -> AccessToken | None:
        try:
            key, algorithms = await self._key_for(token)
            claims = jwt.decode(
                token,
                key,
                algorithms,
                options={"require": ["exp"], "verify_iat": False},
                audience=self._auth.audience,
                issuer=self._auth.issuer,
            )
        except jwt.PyJWTError as error:
            log(logging.INFO, "token refused", cause=type(error).__name__)
            return None
        client = claims.get("client_id") or claims.get("azp") or claims.get("cid") or ""
        return AccessToken(
            token=token, client_id=str(client), scopes=[], subject=claims.get("sub"), claims=claims
        )

    async def _key_for(self, token: str) -> tuple[Any, list[str]]:
        return self._auth.secret, _SHARED


class _Issuer(_SharedSecret):
    """Reaches the issuer at the first request, so that the server starts while it is down."""

    def __init__(self, auth: Auth) -> None:
        super().__init__(auth)
        self._keys: jwt.PyJWKClient | None = None
        self._lock = threading.Lock()
        self._next_try = 0.0

    async def _key_for(self, token: str) -> tuple[Any, list[str]]:
        jwt.get_unverified_header(token)  # What is no JWT at all is not worth a thread.
        key = await anyio.to_thread.run_sync(self._signing_key, token)
        if isinstance(key.key, bytes):
            raise jwt.InvalidKeyError("A published key that is symmetric is no secret.")
        # A key that does not name its algorithm serves any of its own family.
        family = ("RS", "PS") if key.key_type == "RSA" else key.algorithm_name
        return key.key, [name for name in (*_PUBLIC, "EdDSA") if name.startswith(family)]

    def _signing_key(self, token: str) -> jwt.PyJWK:
        with self._lock:
            if time.monotonic() < self._next_try:
                raise jwt.PyJWKClientError("The issuer was out of reach a moment ago.")
            try:
                if self._keys is None:
                    url = self._auth.keys_url or _discover_keys(self._auth.issuer or "")
                    self._keys = jwt.PyJWKClient(
                        url, timeout=_ISSUER_SECONDS, ssl_context=system_trust()
                    )
                return self._keys.get_signing_key_from_jwt(token)
            except (httpx2.HTTPError, ValueError, jwt.PyJWKClientConnectionError) as error:
                # Or every request would wait out the time-out in turn.
                self._next_try = time.monotonic() + _ISSUER_SECONDS
                log(logging.ERROR, "the issuer's keys cannot be read", cause=str(error))
                raise jwt.PyJWKClientError("The issuer is out of reach.") from None


def _discover_keys(issuer: str) -> str:
    parts = urlsplit(issuer.rstrip("/"))
    for url in (
        f"{parts.geturl()}/.well-known/openid-configuration",
        parts._replace(path=f"/.well-known/oauth-authorization-server{parts.path}").geturl(),
    ):
        response = httpx2.get(url, timeout=_ISSUER_SECONDS, verify=system_trust())
        if response.is_success and isinstance(metadata := response.json(), dict):
            keys_url = str(metadata.get("jwks_uri"))
            if metadata.get("issuer") == issuer and is_tamper_proof(keys_url):
                return keys_url
    raise ValueError(
        "No metadata names this issuer and an https jwks_uri."
        " Check OAUTH_ISSUER_URL to its last slash, or set OAUTH_JWKS_URI."
    )
