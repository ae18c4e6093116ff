"""The providers' APIs, as the scripted model server speaks them.

Each rejects what its documentation, or its maker's SDK, says that the real service rejects.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote

from support.wire_schemas import refusal, subschemas


@dataclass
class Call:
    """One request. `prompt` is the text of all its messages; a token is four characters."""

    api: str
    path: str
    headers: dict
    body: dict
    model: str = ""
    prompt: str = ""
    schema: dict | None = None
    output_limit: int | None = None
    key: str | None = None
    input_tokens: int = 0
    tool: str | None = None
    query: str = ""


@dataclass
class Say:
    """A reply. `ending` is complete, cut_off or refused; `cached` is part of the input tokens."""

    text: str
    ending: str = "complete"
    thinking: str = ""
    output_tokens: int | None = None
    cached: int = 0
    reasoning_tokens: int = 0


@dataclass
class Respond(Exception):
    """Any HTTP response. A `body` that is text goes in an error's usual envelope."""

    status: int
    body: str | dict | bytes = "Scripted failure."
    headers: dict = field(default_factory=dict)


def _require(holds, message, status=400):
    if not holds:
        raise Respond(status, message)


def _text(node):
    if isinstance(node, list):
        return "\n".join(filter(None, map(_text, node)))
    if isinstance(node, dict):
        return _text(node.get("content") or node.get("parts") or node.get("text"))
    return node if isinstance(node, str) else ""


def _only(body, names):
    for name in sorted(body.keys() - set(names.split())):
        raise Respond(400, f"Unknown parameter: '{name}'.")


def _count(call, *beside):
    """Schemas that are sent beside the prompt count as input too."""
    sizes = [len(json.dumps(extra)) for extra in beside if extra]
    call.input_tokens = (len(call.prompt) + sum(sizes)) // 4


def _shown_schema(prompt):
    for brace in re.finditer(r'\{\s*"', prompt):
        with suppress(ValueError):
            found, _ = json.JSONDecoder().raw_decode(prompt, brace.start())
            if "properties" in found:
                return found
    return None


class OpenAI:
    """Azure, Groq, OpenRouter and LM Studio too, told apart by their paths."""

    @staticmethod
    def read(call):
        body = call.body
        wanted, tools = body.get("response_format") or {}, body.get("tools")
        call.model, call.prompt = body["model"], _text(body["messages"])
        call.key = call.headers.get("api-key") or call.key
        call.output_limit = body.get("max_completion_tokens") or body.get("max_tokens")
        if tools:
            call.tool, call.schema = (tools[0]["function"][name] for name in ("name", "parameters"))
        else:
            call.schema = wanted.get("json_schema", {}).get("schema") or _shown_schema(call.prompt)
        _count(call, wanted, tools)

    @staticmethod
    def check(call):
        body = call.body
        if "/deployments/" in call.path:
            _require("api-version=" in call.query, "Resource not found", 404)
        elsewhere = "This model is only supported in v1/responses and not in v1/chat/completions."
        _require(not re.match(r"gpt-.*-(pro|codex)", call.model), elsewhere, 404)
        routing = "provider" if call.path.startswith("/api/") else ""
        _only(
            body,
            "model messages response_format max_tokens max_completion_tokens temperature top_p"
            f" seed stop reasoning_effort frequency_penalty presence_penalty user service_tier"
            f" stream {routing}",
        )
        _require(not body.get("stream"), "The real server would stream this reply.")
        if re.match(r"gpt-[5-9]|o\d", call.model) and not routing:
            advice = "Use 'max_completion_tokens' instead."
            _require("max_tokens" not in body, f"Unsupported parameter: 'max_tokens'. {advice}")
            sampled = "temperature" in body and body.get("reasoning_effort") != "none"
            _require(not sampled, "Unsupported parameter: 'temperature'.")
        if wanted := body.get("response_format", {}).get("json_schema"):
            OpenAI.check_schema(wanted)

    @staticmethod
    def check_schema(wanted):
        schema = wanted["schema"]
        _require(re.fullmatch(r"[\w-]{1,64}", wanted["name"]), "Invalid schema name.")
        _require(schema.get("type") == "object", "Invalid schema: the root is no object.")
        problem = refusal(schema, ("allOf", "oneOf", "not", "if"), closed=True, all_required=True)
        _require(not problem, f"Invalid schema: {problem}.")
        size = sum(len(part.get("properties", ())) for part in subschemas(schema))
        _require(size <= 100, "Invalid schema: more than 100 properties.")  # Azure's limit.

    @staticmethod
    def write(call, say):
        message = {"role": "assistant", "content": say.text, "reasoning": say.thinking or None}
        finish = "length" if say.ending == "cut_off" else "stop"
        if say.ending == "refused":
            message.update(content=None, refusal=say.text)
        elif call.tool:
            function = {"name": call.tool, "arguments": say.text}
            use = {"id": "call_1", "type": "function", "function": function}
            message.update(content=None, tool_calls=[use])
            finish = "tool_calls"
        output = say.output_tokens + say.reasoning_tokens
        usage = {
            "prompt_tokens": call.input_tokens,
            "completion_tokens": output,
            "total_tokens": call.input_tokens + output,
            "prompt_tokens_details": {"cached_tokens": say.cached} if say.cached else None,
            "completion_tokens_details": {"reasoning_tokens": say.reasoning_tokens},
        }
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        head = {"id": "chat_1", "object": "chat.completion", "created": 0, "model": call.model}
        return {**head, "choices": choices, "usage": usage}


class Responses:
    @staticmethod
    def read(call):
        body = call.body
        call.model, call.prompt = body["model"], _text([body.get("instructions"), body["input"]])
        call.key = call.headers.get("api-key") or call.key
        call.output_limit = body.get("max_output_tokens")
        wanted = body.get("text", {}).get("format", {})
        call.schema = wanted.get("schema") or _shown_schema(call.prompt)
        _count(call, wanted)

    @staticmethod
    def check(call):
        names = "model input instructions text max_output_tokens store reasoning service_tier"
        _only(call.body, names)
        if (wanted := call.body.get("text", {}).get("format", {})).get("type") == "json_schema":
            _only(wanted, "type name schema strict description")
            OpenAI.check_schema(wanted)

    @staticmethod
    def write(call, say):
        part = {"type": "output_text", "text": say.text, "annotations": []}
        if say.ending == "refused":
            part = {"type": "refusal", "refusal": say.text}
        reasons = {"complete": None, "refused": None, "cut_off": "max_output_tokens"}
        reason = reasons.get(say.ending, say.ending)
        status = "incomplete" if reason else "completed"
        summary = [{"type": "summary_text", "text": say.thinking}] if say.thinking else []
        message = {"role": "assistant", "status": status, "content": [part]}
        output = say.output_tokens + say.reasoning_tokens
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 0,
            "model": call.model,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "error": None,
            "status": status,
            "incomplete_details": reason and {"reason": reason},
            "output": [
                {"id": "rs_1", "type": "reasoning", "summary": summary},
                {"id": "msg_1", "type": "message", **message},
            ],
            "usage": {
                "input_tokens": call.input_tokens,
                "input_tokens_details": {"cached_tokens": say.cached, "cache_write_tokens": 0},
                "output_tokens": output,
                "output_tokens_details": {"reasoning_tokens": say.reasoning_tokens},
                "total_tokens": call.input_tokens + output,
            },
        }


class Anthropic:
    """Bedrock and Vertex too, which have the model in the path and the version in the body."""

    @staticmethod
    def read(call):
        body = call.body
        in_path = re.search(r"/models?/(.+)(/invoke|:rawPredict)", call.path)
        call.model = unquote(in_path[1]) if in_path else body["model"]
        call.prompt = _text([body.get("system"), body["messages"]])
        call.key = call.headers.get("x-api-key") or call.key
        call.output_limit = body["max_tokens"]
        wanted = body.get("output_config", {}).get("format", {})
        call.schema = wanted.get("schema") or _shown_schema(call.prompt)
        _count(call, wanted)

    @staticmethod
    def check(call):
        if call.path == "/v1/messages":
            own = "model"
            _require("anthropic-version" in call.headers, "anthropic-version: header is required")
        else:
            own = "anthropic_version"
            _require(own in call.body, "anthropic_version: Field required")
            if call.path.endswith("/invoke") and re.search(r"-4-[56]", call.model):
                _require(call.body[own] == "bedrock-2023-05-31", "Invalid API version")
        _only(call.body, f"{own} messages max_tokens system output_config thinking stop_sequences")
        roles = [turn["role"] for turn in call.body["messages"]]
        _require(set(roles) <= {"user", "assistant"}, "messages: unexpected role")
        _require(roles[-1:] == ["user"], "This model does not support assistant prefill.")
        if "format" in call.body.get("output_config", {}):
            banned = "oneOf not minimum maximum multipleOf minLength maxLength maxItems"
            problem = refusal(call.schema, banned.split(), closed=True)
            _require(not problem, f"Invalid schema: {problem}.")

    @staticmethod
    def write(call, say):
        block = {"type": "thinking", "thinking": say.thinking, "signature": "scripted"}
        thought = [block] if say.thinking else []
        stops = {"complete": "end_turn", "cut_off": "max_tokens", "refused": "refusal"}
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": call.model,
            "content": [*thought, {"type": "text", "text": say.text}],
            "stop_reason": stops.get(say.ending, say.ending),
            "usage": {
                "input_tokens": call.input_tokens - say.cached,
                "cache_read_input_tokens": say.cached or None,
                "cache_creation_input_tokens": None,
                "output_tokens": say.output_tokens + say.reasoning_tokens,
            },
        }


class Gemini:
    @staticmethod
    def read(call):
        body, config = call.body, call.body.get("generationConfig", {})
        call.model = re.search(r"/models/(.*):", call.path)[1]
        call.prompt = _text([body.get("systemInstruction"), body["contents"]])
        call.key = call.headers.get("x-goog-api-key")
        call.schema = config.get("responseJsonSchema") or _shown_schema(call.prompt)
        call.output_limit = config.get("maxOutputTokens")
        _count(call, config.get("responseJsonSchema"))

    @staticmethod
    def check(call):
        config = call.body.get("generationConfig", {})
        _only(
            call.body,
            "contents systemInstruction generationConfig safetySettings serviceTier labels",
        )
        _only(
            config,
            "maxOutputTokens responseMimeType responseJsonSchema thinkingConfig temperature topP"
            " topK seed stopSequences",
        )
        roles = {turn["role"] for turn in call.body["contents"]}
        _require(roles <= {"user", "model"}, "Please use a valid role: user, model.")
        if "responseJsonSchema" in config:
            _require(config.get("responseMimeType") == "application/json", "Wrong mime type.")
            problem = refusal(call.schema, ("pattern", "const"))
            _require(not problem, f"Invalid schema: {problem}.")

    @staticmethod
    def write(call, say):
        thought = [{"text": say.thinking, "thought": True}] if say.thinking else []
        reasons = {"complete": "STOP", "cut_off": "MAX_TOKENS", "refused": "SAFETY"}
        content = {"role": "model", "parts": [*thought, {"text": say.text}]}
        finish = reasons.get(say.ending, say.ending)
        return {
            "candidates": [{"content": content, "finishReason": finish}],
            "modelVersion": call.model,
            "usageMetadata": {
                "promptTokenCount": call.input_tokens,
                "cachedContentTokenCount": say.cached,
                "candidatesTokenCount": say.output_tokens,
                "thoughtsTokenCount": say.reasoning_tokens,
            },
        }


class Ollama:
    @staticmethod
    def read(call):
        body = call.body
        call.model, call.prompt = body["model"], _text(body["messages"])
        call.schema = body.get("format") or _shown_schema(call.prompt)
        call.output_limit = body.get("options", {}).get("num_predict")
        _count(call)

    @staticmethod
    def check(call):
        _require(call.body.get("stream") is False, "The real server would stream this reply.")

    @staticmethod
    def write(call, say):
        return {
            "model": call.model,
            "message": {"role": "assistant", "content": say.text, "thinking": say.thinking},
            "done": True,
            "done_reason": "length" if say.ending == "cut_off" else "stop",
            "prompt_eval_count": call.input_tokens,
            "eval_count": say.output_tokens + say.reasoning_tokens,
        }


class Jev:
    """Its `schema` is that of the answers, and by default they are the most favourable."""

    @staticmethod
    def read(call):
        body = call.body
        call.model = body["model"]
        call.prompt = json.dumps([body["state"], body["questions"]], ensure_ascii=False)
        answers = {name: {"const": Jev.answer(asked)} for name, asked in body["questions"].items()}
        call.schema = {"type": "object", "properties": answers}
        _count(call)

    @staticmethod
    def answer(question):
        kind, criteria = question["type"], question.get("criteria", ())
        if kind == "noul":
            return {"type": kind, kind: 0.95}
        best = next(iter(criteria)) if kind == "choice" else len(criteria) - 1
        return {"type": kind, kind: best, "confidence": 1.0, "probabilities": {str(best): 1.0}}

    @staticmethod
    def check(call):
        _only(call.body, "model state questions")
        _require(call.body["questions"], "questions: at least one is needed", 422)
        for question in call.body["questions"].values():
            _only(question, "type instructions criteria")
            most = {"noul": 2, "choice": 255, "score": 10}[question["type"]]
            _require(len(question.get("criteria", ())) <= most, "Too many criteria.")
        if call.input_tokens > 32_000:
            raise Respond(400, {"detail": {"error_type": "max_tokens_exceeded"}})

    @staticmethod
    def write(call, say):
        usage = {"input_tokens": call.input_tokens, "output_tokens": say.output_tokens}
        with suppress(ValueError):
            return {"model": "jev-1.14.0", "answers": json.loads(say.text), "usage": usage}
        return say.text.encode()


class Embeddings:
    """Only the peers in the benchmark use this."""

    @staticmethod
    def read(call):
        call.model, call.prompt = call.body["model"], _text(call.body["input"])
        _count(call)

    @staticmethod
    def check(call):
        pass

    @staticmethod
    def write(call, say):
        count = len(call.body["input"]) if isinstance(call.body["input"], list) else 1
        data = [{"object": "embedding", "index": n, "embedding": [0.25] * 16} for n in range(count)]
        usage = {"prompt_tokens": call.input_tokens, "total_tokens": call.input_tokens}
        return {"object": "list", "model": call.model, "data": data, "usage": usage}


ROUTES = {
    r"(/openai|/api)?/v1/chat/completions|/openai/deployments/[^/]+/chat/completions": OpenAI,
    r"(/openai)?/v1/responses|/openai/responses": Responses,
    r"/v1/messages|/model/[^/]+/invoke": Anthropic,
    r"/v1/projects/[^/]+/locations/[^/]+/publishers/anthropic/models/[^/]+:rawPredict": Anthropic,
    r"/v1(beta)?/models/[^/]+:generateContent": Gemini,
    r"/api/chat": Ollama,
    r"/v1/systemone": Jev,
    r"/v1/embeddings": Embeddings,
}
