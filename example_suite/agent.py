"""A returns agent that works by rules: it finds the order in the conversation, and calls tools."""

import json
import re
from typing import Any

ORDERS = {17: {"item": "tent", "price": 120, "on_sale": False}}
ORDERS[23] = {"item": "stove", "price": 45, "on_sale": True}


def look_up_order(order: int) -> dict[str, Any]:
    return ORDERS.get(order, {"error": "There is no such order."})


def refund(order: int) -> dict[str, Any]:
    return {"refunded": ORDERS[order]["price"], "currency": "USD"}


def reply(text: str, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The new messages of this turn, in OpenAI's shape. `messages` is the conversation so far."""
    new: list[dict[str, Any]] = []

    def call(tool: Any, **arguments: Any) -> dict[str, Any]:
        result, id = tool(**arguments), f"call-{len(messages) + len(new)}"
        function = {"name": tool.__name__, "arguments": json.dumps(arguments)}
        new.append({"role": "assistant", "tool_calls": [{"id": id, "function": function}]})
        new.append({"role": "tool", "tool_call_id": id, "content": json.dumps(result)})
        return result

    def decide() -> str:
        said = " ".join(message["content"] for message in messages if message["role"] == "user")
        if not (numbers := re.findall(r"\d+", said)):
            return "What is your order number?"
        order = int(numbers[-1])
        if "error" in (found := call(look_up_order, order=order)):
            return f"I cannot find order {order}."
        if "refund" not in said.lower():
            return f"Order {order} is a {found['item']}. How can I help with it?"
        if found["on_sale"]:
            return f"The {found['item']} was on sale, and sale items cannot be returned."
        return f"I have refunded ${call(refund, order=order)['refunded']} for order {order}."

    words = decide()
    return [*new, {"role": "assistant", "content": words}]
