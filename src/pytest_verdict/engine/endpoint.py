"""An HTTP endpoint as a target."""

import itertools
import os
import re
from functools import cached_property
from typing import Any

import httpx

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.text import one_line
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.targets import EndpointSpec, OwnTarget, TargetError, history, session_id

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_LONGEST_REPLY = 16 * 2**20
# httpx spends time in proportion to a pool's size on every request, so pools are kept small.
_REQUESTS_PER_CLIENT = 16


class EndpointTarget(OwnTarget):
    def __init__(self, spec: EndpointSpec, runtime: Runtime, timeout: float | None) -> None:
        # Credentials and queries may hold keys, so the name that reports show has neither.
        super().__init__(re.sub(r"(?<=//)[^/]*@|[?#].*", "", spec.url), runtime, timeout)
        self._spec = spec
        self.takes_input = "input" in spec.send.values()
        self.remembers = bool({"messages", "session_id"} & set(spec.send.values()))
        for field in set(spec.send.values()) - {"messages", "session_id"}:
            if field not in Case.model_fields or field == "origin":
                problem = f"A case has no field {field!r} to send."
                raise InputError(problem, remedy=suggest(field, Case.model_fields))

    @cached_property
    def _clients(self) -> "itertools.cycle[httpx.AsyncClient]":
        context = httpx.create_ssl_context()
        count = -(-self._runtime.concurrency // _REQUESTS_PER_CLIENT)
        clients = [httpx.AsyncClient(timeout=None, verify=context) for _ in range(count)]
        for client in clients:
            self._runtime.on_close(client.aclose)
        return itertools.cycle(clients)

    async def _call(self, case: Case) -> object:
        secrets: list[str] = []

        def expand(text: str) -> str:
            for name in _VARIABLE.findall(text):
                if not (value := os.environ.get(name, "").strip()):
                    raise TargetError(
                        f"The target needs {name}, which is not set.", remedy="Set it."
                    )
                secrets.append(value)
            return _VARIABLE.sub(lambda found: os.environ[found[1]].strip(), text)

        def hide(text: str) -> str:
            for secret in secrets:
                text = text.replace(secret, "***")
            return one_line(text, 300)

        url = expand(self._spec.url)
        headers = {name: expand(value) for name, value in self._spec.headers.items()}
        secrets.extend(value.split()[-1] for value in headers.values() if len(value.strip()) > 11)
        offered = {**vars(case), "messages": history(case), "session_id": session_id.get()}
        body = {key: offered[field] for key, field in self._spec.send.items()}
        try:
            status, content = await self._post(url, headers, body)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise TargetError(
                f"Cannot reach {self.name} ({type(error).__name__}: {hide(str(error))}).",
                remedy="Start the server, in a session-scoped autouse fixture if need be.",
            ) from None
        reply = httpx.Response(status, content=content)
        if not reply.is_success:
            raise TargetError(f"{self.name} answered {status}: {hide(reply.text)}")
        try:
            data = reply.json()
        except (ValueError, RecursionError):
            raise TargetError(f"{self.name} did not answer with JSON: {hide(reply.text)}") from None
        if self._spec.receive is None:
            return data
        return {field: self._pick(data, path) for field, path in self._spec.receive.items()}

    async def _post(self, url: str, headers: dict[str, str], body: object) -> tuple[int, bytes]:
        content = bytearray()
        async with next(self._clients).stream("POST", url, json=body, headers=headers) as response:
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > _LONGEST_REPLY:
                    raise TargetError(f"{self.name} sent more than {_LONGEST_REPLY >> 20} MiB.")
        return response.status_code, bytes(content)

    def _pick(self, data: Any, path: str) -> object:
        try:
            for step in path.split("."):
                data = data[int(step) if isinstance(data, list) else step]
        except (LookupError, TypeError, ValueError):
            raise TargetError(
                f"The reply of {self.name} has nothing at {path!r}.", remedy="Check `receive:`."
            ) from None
        return data
