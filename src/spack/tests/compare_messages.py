"""Compares the JSON schemas of the Rust messages with the types of the same names in messages.py.

Usage: python3 compare_messages.py TEXT_OF_MESSAGES_PY SCHEMAS
Prints one line for each difference. It evaluates annotations, and so needs Python 3.10.
"""

from __future__ import annotations

import json
import sys
import typing
from typing import Any, Iterator

PLAIN = {str: "string", int: "integer", bool: "boolean", type(None): "null", object: "any"}
CONTAINERS = {list: "array", dict: "map"}


def python_shape(hint: Any, seen: list[set[str]]) -> dict[str, Any]:
    """Maps each kind of value that a type allows to its parts. Fields end in `?` if optional."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint in PLAIN:
        return {PLAIN[hint]: {}}
    if origin is typing.Literal:
        return {repr(value): {} for value in arguments}
    if origin in CONTAINERS:
        return {CONTAINERS[origin]: python_shape(arguments[-1], seen)}
    if origin:
        return {kind: parts for it in arguments for kind, parts in python_shape(it, seen).items()}
    fields = typing.get_type_hints(hint)
    seen.append(set(fields))
    optional = {name: "?" for name in hint.__optional_keys__}
    return {f".{it}{optional.get(it, '')}": python_shape(fields[it], seen) for it in fields}


def rust_shape(schema: Any) -> dict[str, Any]:
    """The same, for a schema without references. Only a field that Rust needs lacks the `?`."""
    if schema is True or set(schema) <= {"description", "default"}:
        return {"any": {}}
    if "const" in schema or "enum" in schema:
        return {repr(value): {} for value in schema.get("enum") or [schema["const"]]}
    shape: dict[str, Any] = {}
    for alternative in schema.get("anyOf", []) + schema.get("oneOf", []):
        shape.update(rust_shape(alternative))
    kinds = schema.get("type", [])
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        if kind == "array":
            shape["array"] = rust_shape(schema["items"])
        elif kind != "object":
            shape[kind] = {}
        elif "properties" not in schema:
            shape["map"] = rust_shape(schema["additionalProperties"])
        else:
            for name, field in schema["properties"].items():
                mark = "" if name in schema.get("required", []) else "?"
                shape[f".{name}{mark}"] = rust_shape(field)
    return shape


def differences(path: str, python: dict[str, Any], rust: dict[str, Any]) -> Iterator[str]:
    # Python may always write what Rust could do without.
    rust = {(key if key in python else key.rstrip("?")): parts for key, parts in rust.items()}
    for key in sorted({*python, *rust}):
        inner = path + key if key.startswith(".") else f"{path}: {key}"
        if key in python and key in rust:
            yield from differences(inner, python[key], rust[key])
        else:
            yield f"{inner} is only in {'Python' if key in python else 'Rust'}"


def main(source: str, schemas: dict[str, Any]) -> None:
    # `get_type_hints` looks names up in a class's module.
    module = sys.modules["messages"] = type(sys)("messages")
    exec(source, vars(module))
    seen: list[set[str]] = []
    for name, schema in schemas.items():
        shape = python_shape(getattr(module, name), seen)
        for difference in differences(name, shape, rust_shape(schema)):
            print(difference)
    for name, hint in vars(module).items():
        # A base class has been compared as a part of another.
        is_message = hasattr(hint, "__optional_keys__")
        if is_message and not any(set(hint.__annotations__) <= it for it in seen):
            print(f"{name} is not compared with anything")


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
