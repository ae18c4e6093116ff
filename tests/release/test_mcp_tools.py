"""The tools as they were released. A later version may add to them, but never remove or narrow.

To pin what has been added: `python tests/release/test_mcp_tools.py`.
"""

import asyncio
import json
import operator
import sys
from copy import deepcopy
from functools import reduce
from pathlib import Path

import pytest
from mcp import Client

from pytest_verdict.core.settings import Settings
from pytest_verdict.mcp.config import Config
from pytest_verdict.mcp.server import build_server
from pytest_verdict.mcp.workspace import Workspace

FILE = Path(__file__).with_name("mcp_tools.json")
PINNED = json.loads(FILE.read_bytes())
GONE = object()


def offered():
    async def listed():
        async with Client(build_server(Workspace(Settings(), Config()))) as client:
            return (await client.list_tools()).tools

    return {
        tool.name: {"arguments": outline(tool.input_schema), "result": outline(tool.output_schema)}
        for tool in asyncio.run(listed())
    }


def outline(schema, definitions=None, within=()):
    """Without prose or references, and without the refusal that any tool may give."""
    if not isinstance(schema, dict):
        return schema
    definitions = definitions or schema.get("$defs")
    kept = {k: v for k, v in schema.items() if k not in ("$defs", "title", "description")}
    if reference := kept.pop("$ref", None):
        if reference in within:
            return {"type": "object"}
        named = definitions[reference.rpartition("/")[2]]
        return outline(named | kept, definitions, (*within, reference))
    if {"required": ["error"]} in kept.get("anyOf", []):
        kept |= kept.pop("anyOf")[0]
    for key, inner in kept.items():
        if key == "properties":
            kept[key] = {name: outline(field, definitions, within) for name, field in inner.items()}
        elif key in ("anyOf", "prefixItems"):
            kept[key] = [outline(one, definitions, within) for one in inner]
        elif key in ("items", "additionalProperties"):
            kept[key] = outline(inner, definitions, within)
    return kept


def by_type(schema):
    forms = {}
    for form in (schema.get("anyOf") or [schema]) if isinstance(schema, dict) else [{}]:
        types = form.get("type", "any")
        forms |= dict.fromkeys([types] if isinstance(types, str) else types, form)
    return forms


def values(form):
    return [form["const"]] if "const" in form else form.get("enum")


def breaks(old, new, path):
    """Each way in which a client written for `old` could fail. `path` starts with the side."""
    is_result, before, after = path.startswith("result"), by_type(old), by_type(new)
    if isinstance(old, dict) and "default" in old and new.get("default", GONE) != old["default"]:
        yield f"{path} has another default"
    if is_result and "any" not in before:
        yield from (f"{path} may now be {kind}" for kind in after.keys() - before.keys())
    for kind, was in before.items():
        if (now := after.get(kind, after.get("any"))) is None:
            yield f"{path} is no longer {kind}"
            continue
        if values(now) and not set(values(was) or [GONE]) <= set(values(now)):
            yield f"{path} has lost values"
        for bound in (key for key in now if key.lower().startswith(("min", "max", "exclusive"))):
            tighter = operator.gt if "min" in bound.lower() else operator.lt
            if not is_result and (bound not in was or tighter(now[bound], was[bound])):
                yield f"{path} has a tighter {bound}"
        needed, needs = set(was.get("required", [])), set(now.get("required", []))
        if is_result:
            yield from (f"{path}.{name} may now be absent" for name in needed - needs)
        else:
            yield from (f"{path}.{name} is now required" for name in needs - needed)
        for name, field in was.get("properties", {}).items():
            if name in now.get("properties", {}):
                yield from breaks(field, now["properties"][name], f"{path}.{name}")
            else:
                yield f"{path}.{name} is gone"
        for key in {"items", "additionalProperties"} & {*was, *now}:
            yield from breaks(was.get(key), now.get(key), f"{path}[]")


def tool_breaks(old, new):
    return [fault for side in old if old[side] for fault in breaks(old[side], new[side], side)]


@pytest.fixture(scope="module")
def tools():
    return offered()


@pytest.mark.parametrize("name", PINNED)
def test_a_released_tool_keeps_its_promises(tools, name):
    assert tool_breaks(PINNED[name], tools[name]) == []


@pytest.mark.parametrize(
    ("place", "value", "said"),
    [
        ("arguments properties label", GONE, "label is gone"),
        ("arguments properties label anyOf", [{"type": "string"}], "no longer null"),
        ("arguments properties limit maximum", 100, "tighter maximum"),
        ("arguments properties limit default", 5, "another default"),
        ("arguments properties limit enum", [3], "lost values"),
        ("arguments required", ["metrics", "label"], "label is now required"),
        ("result properties cases items properties outcome", GONE, "cases[].outcome is gone"),
        ("result properties run_id type", ["string", "null"], "may now be null"),
        ("result properties verdict enum", ["passed"], "lost values"),
        ("result required", [], "verdict may now be absent"),
        ("arguments properties limit maximum", 1000, None),
        ("arguments properties more", {"type": "string"}, None),
        ("result properties more", {"type": "string"}, None),
    ],
)
def test_narrowing_is_told_from_adding(place, value, said):
    changed = deepcopy(PINNED["run_eval"])
    *parents, key = place.split()
    parent = reduce(operator.getitem, parents, changed)
    parent[key] = value
    if value is GONE:
        del parent[key]
    faults = tool_breaks(PINNED["run_eval"], changed)
    assert any(said in fault for fault in faults) if said else faults == []


def as_text(data, indent=""):
    """JSON with a line for each field."""
    if not isinstance(data, dict) or (indent and '"properties"' not in json.dumps(data)):
        return json.dumps(data)

    def member(key, value, indent):
        if key == "properties" and value:
            fields = ",\n".join(member(*item, indent + " ") for item in value.items())
            return f'{indent}"properties": {{\n{fields}\n{indent}}}'
        return f"{indent}{json.dumps(key)}: {as_text(value, indent)}"

    members = ",\n".join(member(*item, indent + " ") for item in data.items())
    return f"{{\n{members}\n{indent}}}"


if __name__ == "__main__":
    current = offered()
    if broken := [name for name in PINNED if tool_breaks(PINNED[name], current[name])]:
        sys.exit(f"Not pinned, since these would break their clients: {', '.join(broken)}")
    FILE.write_text(as_text(current) + "\n", encoding="utf-8")
