"""JSON Schemas, as the scripted model server sees them."""

import math


def instance(schema, tag="0", root=None, depth=0):
    """A value that fits `schema`: the first of each enum, three of each list, 1 for a number."""
    if not isinstance(schema, dict):
        return None
    root = root or schema
    deep = depth > 12  # From here on, a recursive schema takes its smallest form.

    def inner(part, suffix=""):
        return instance(part, tag + suffix, root, depth + 1)

    if "$ref" in schema:
        target = root
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        return inner(target)
    if "const" in schema or "enum" in schema:
        return schema["const"] if "const" in schema else schema["enum"][0]
    if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return inner(min(options, key=lambda option: (option.get("type") == "null") != deep))
    kind = schema.get("type", "object" if "properties" in schema else "string")
    if isinstance(kind, list):
        kind = min(kind, key=lambda name: (name == "null") != deep)
    if kind == "object":
        fields = schema.get("properties", {}).items()
        return {name: inner(f) for name, f in fields if not deep or name in schema["required"]}
    if kind == "array":
        size = max(min(0 if deep else 3, schema.get("maxItems", 3)), schema.get("minItems", 0))
        return [inner(schema.get("items", {}), f".{index}") for index in range(size)]
    if kind in ("integer", "number"):
        number = min(max(1, schema.get("minimum", -math.inf)), schema.get("maximum", math.inf))
        return int(number) if kind == "integer" else float(number)
    if kind == "string":
        text = f"Statement {tag} is a placeholder sentence of ordinary length."
        return text.ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")]
    return True if kind == "boolean" else None


def subschemas(schema):
    """`schema` and every schema inside it."""
    yield schema
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    listed = [part for word in ("anyOf", "oneOf", "allOf") for part in schema.get(word, ())]
    for part in [*named, *listed, *filter(None, [schema.get("items")])]:
        yield from subschemas(part)


def refusal(schema, banned, *, closed=False, all_required=False):
    """Why an API that has these rules would refuse `schema`, or `None`."""
    for part in subschemas(schema):
        for keyword in sorted(part.keys() & set(banned)):
            return f"'{keyword}' is not permitted in a schema"
        if part.get("type") == "object":
            if closed and part.get("additionalProperties") is not False:
                return "'additionalProperties' must be false"
            if all_required and set(part.get("required", ())) != set(part.get("properties", ())):
                return "'required' must list every property"
    return None
