"""TypeSafe's Jev, which answers questions about a text with probabilities and writes nothing."""

import json
from typing import Any

from pytest_verdict.models.faults import Fault
from pytest_verdict.models.http import JsonConnection
from pytest_verdict.models.provider import Provider, Reply, Request, Tokens


class Jev(JsonConnection):
    @property
    def url(self) -> str:
        return self.access.url.removesuffix("/v1") + "/v1/systemone"

    def body(self, request: Request) -> dict[str, Any]:
        if request.questions is None:
            raise Fault("parameter", "Jev is a judge, and cannot write text")
        asked = {"state": request.messages[0]["content"], "questions": request.questions}
        return {**self.access.params, "model": self.access.model, **asked}

    def read(self, data: Any, request: Request) -> Reply:
        usage = data["usage"]
        return Reply(
            json.dumps(data["answers"], ensure_ascii=False),
            Tokens(int(usage["input_tokens"]), int(usage["output_tokens"])),
            served_by=data["model"],
        )


PROVIDER = Provider(
    "jev",
    Jev,
    url="https://api.typesafe.ai",
    url_variable="TYPESAFE_BASE_URL",
    key_variables=("TYPESAFE_API_KEY",),
    default_model="jev-latest",
    priced_as="typesafe",
    may_reason=lambda model, params: False,
)
