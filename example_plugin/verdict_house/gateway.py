"""A provider: a company's gateway, which speaks chat completions and wants to know the team."""

from typing import Any

from pytest_verdict.extend import JsonConnection, Provider, Reply, Request, Tokens, hookimpl


class Gateway(JsonConnection):
    @property
    def url(self) -> str:
        return f"{self.access.url}/chat/completions"

    @property
    def headers(self) -> dict[str, str]:
        return super().headers | {"x-team": "support"}

    def body(self, request: Request) -> dict[str, Any]:
        return {
            **self.access.params,
            "model": self.access.model,
            "messages": request.with_schema_shown().messages,
            "max_completion_tokens": request.output_limit,
        }

    def read(self, data: Any, request: Request) -> Reply:
        choice, usage = data["choices"][0], data["usage"]
        return Reply(
            choice["message"]["content"],
            Tokens(usage["prompt_tokens"], usage["completion_tokens"]),
            ending="cut_off" if choice["finish_reason"] == "length" else "complete",
        )


@hookimpl
def verdict_providers() -> list[Provider]:
    return [Provider("house", Gateway, url_variable="HOUSE_URL", key_variables=("HOUSE_KEY",))]
