"""JSON Schema: reshape one to what the service accepts, and hold data to one with no coercion."""

import json
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from operator import getitem
from typing import Any
from uuid import UUID

from jsonschema_rs import (
    FancyRegexOptions,
    ValidationError,
    ValidationErrorKind,
    Validator,
    validator_for,
)
from pydantic import TypeAdapter

Schema = dict[str, Any]

MAX_PROPERTIES = 100
MAX_DEPTH = 5
_SHAPE = {
    "type",
    "enum",
    "anyOf",
    "items",
    "prefixItems",
    "properties",
    "required",
    "additionalProperties",
}
_JSON_TYPES = {str: "string", bool: "boolean", list: "array", dict: "object"}
_HOLDS_SCHEMAS = {
    "items",
    "prefixItems",
    "additionalProperties",
    "propertyNames",
    "anyOf",
    "oneOf",
    "allOf",
}
_HOLDS_NAMED_SCHEMAS = {"properties", "$defs", "definitions"}
_FORMATS = {
    "date": date,
    "date-time": datetime,
    "time": time,
    "duration": timedelta,
    "uuid": UUID,
    "decimal": Decimal,
}


def closed(root: Schema) -> Schema:
    """Inline references, and forbid other properties wherever an object lists its own."""

    def close(node: Schema, inside: tuple[str, ...]) -> Schema:
        node = {k: v for k, v in node.items() if k not in ("$defs", "title", "discriminator")}
        if reference := node.pop("$ref", None):
            name = reference.removeprefix("#/$defs/")
            if name in inside:
                raise TypeError(f"{name} contains itself, and a schema here has a fixed depth")
            return close(root["$defs"][name] | node, (*inside, name))
        if "oneOf" in node:
            node["anyOf"] = node.pop("oneOf")
        if "const" in node:
            node["enum"] = [node.pop("const")]
        if "properties" in node:
            node |= {"required": node.get("required", []), "additionalProperties": False}
        return map_children(node, lambda child: close(child, inside))

    return close(root, ())


def can_be_strict(node: Schema) -> bool:
    """Say whether every value has a type, every object known keys, and every array one kind."""
    unknown_keys = node.get("type") == "object" and "properties" not in node
    if is_untyped(node) or unknown_keys or "prefixItems" in node:
        return False
    return all(can_be_strict(child) for child in _children(node))


def is_untyped(node: Schema) -> bool:
    return not node.keys() & {"type", "anyOf", "enum"}


def json_type(value: object) -> str:
    """Name the type of JSON data other than null."""
    return next((name for kind, name in _JSON_TYPES.items() if isinstance(value, kind)), "number")


def allows_null(node: Schema) -> bool:
    return any(
        variant.get("type") == "null" or None in variant.get("enum", [])
        for variant in node.get("anyOf", [node])
    )


def without_text_defaults(node: Schema) -> Schema:
    """Keep a default only if it is a number, a boolean, null or a listed choice.

    Any other may hold free text, and so a password.
    """
    default = node.get("default")
    choices = [value for variant in node.get("anyOf", [node]) for value in variant.get("enum", [])]
    if not (default is None or isinstance(default, int | float) or default in choices):
        node = {key: value for key, value in node.items() if key != "default"}
    return map_children(node, without_text_defaults)


def with_optional_as_null(node: Schema, require_all: bool) -> Schema:
    """Let each optional property be null, since a strict schema cannot leave one out."""
    node = map_children(node, lambda child: with_optional_as_null(child, require_all))
    if "properties" not in node:
        return node
    properties = {
        name: child if name in node["required"] else _optional(child)
        for name, child in node["properties"].items()
    }
    required = list(properties) if require_all else node["required"]
    return node | {"properties": properties, "required": required}


def _optional(node: Schema) -> Schema:
    if "default" not in node:
        node = _with_note(node, "null for the default")
    if is_untyped(node) or allows_null(node):
        return node
    shape = {key: value for key, value in node.items() if key in _SHAPE}
    notes = {key: value for key, value in node.items() if key not in _SHAPE}
    return {"anyOf": [*shape.get("anyOf", [shape]), {"type": "null"}], **notes}


def with_items(node: Schema) -> Schema:
    """Give every array the `items` that the service demands. A tuple's are any of its parts."""
    node = map_children(node, with_items)
    if "array" in node.get("type", ()) and not isinstance(node.get("items"), dict):
        parts = node.get("prefixItems") or node.get("items")
        parts = parts if isinstance(parts, list) and parts else [{}]
        kinds = [part for index, part in enumerate(parts) if part not in parts[:index]]
        node["items"] = kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
    return node


def without_patterns(node: Schema) -> Schema:
    return map_children({k: v for k, v in node.items() if k != "pattern"}, without_patterns)


def types_at(node: Schema, path: Sequence[str | int]) -> set[str]:
    """Return the types and formats that a closed schema gives to one place in its data."""
    found = {kind for variant in node.get("anyOf", []) for kind in types_at(variant, path)}
    if not path:
        return found | {node[key] for key in ("type", "format") if key in node}
    step, *rest = path
    if isinstance(step, str):
        child = node.get("properties", {}).get(step, node.get("additionalProperties"))
    else:
        child = dict(enumerate(node.get("prefixItems", []))).get(step, node.get("items"))
    return found | types_at(child, rest) if isinstance(child, dict) else found


def for_the_wire(node: Schema) -> Schema:
    """Move the keywords that Azure refuses into the description, for the model to read."""
    kept = {key: value for key, value in node.items() if key in _SHAPE or key == "description"}
    notes = [f"{key}: {json.dumps(value)}" for key, value in node.items() if key not in kept]
    if notes:
        kept = _with_note(kept, ", ".join(notes))
    return map_children(kept, for_the_wire)


def _with_note(node: Schema, note: str) -> Schema:
    return node | {"description": f"{node.get('description', '')} ({note})".lstrip()}


def types_only(node: Schema) -> Schema:
    """Keep the types, and forbid null where it means the default, so that it is left out.

    In `limit: int | None = 10` null is a value of its own, and the model can see the default.
    """
    kept = map_children({key: node[key] for key in node if key in (*_SHAPE, "format")}, types_only)
    for name, child in node.get("properties", {}).items():
        if name not in node["required"] and not ("default" in child and allows_null(child)):
            kept["properties"][name]["not"] = {"type": "null"}
    return kept


def size(node: Schema) -> tuple[int, int]:
    """Count the properties in a schema, and its levels of nested objects."""
    sizes = [size(child) for child in _children(node)]
    properties = len(node.get("properties", {})) + sum(count for count, _ in sizes)
    deepest = max((depth for _, depth in sizes), default=0)
    levels = deepest + 1 if "properties" in node else deepest
    return properties, levels


def map_children(node: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Return a copy of a schema, with `change` applied to each schema directly inside it."""

    def changed(child: Any) -> Any:
        if isinstance(child, list):
            return [changed(each) for each in child]
        return change(child) if isinstance(child, dict) else child  # true and false are schemas

    copy = dict(node)
    for key, value in node.items():
        if key in _HOLDS_SCHEMAS:
            copy[key] = changed(value)
        elif key in _HOLDS_NAMED_SCHEMAS and isinstance(value, dict):
            copy[key] = {name: changed(child) for name, child in value.items()}
    return copy


def _children(node: Schema) -> Iterator[Schema]:
    yield from node.get("properties", {}).values()
    yield from node.get("anyOf", [])
    if "items" in node:
        yield node["items"]


def checker(schema: Schema, root: str) -> Callable[[Any], None]:
    """Return a function that raises ValueError, naming the place, unless its data fits."""
    validator = validator_of(schema)

    def check(data: Any) -> None:
        try:
            validator.validate(data)
        except ValidationError as error:
            problem = _deepest(error)
            place = ".".join(map(str, problem.instance_path)) or root
            raise ValueError(f"{place}: {_shortened(problem.message)}") from None

    return check


def validator_of(schema: Schema) -> Validator:
    try:
        return validator_for(
            schema,
            formats=_FORMAT_CHECKS,
            validate_formats=True,
            pattern_options=FancyRegexOptions(syntax="engine"),  # as pydantic reads a pattern
            offline=True,  # a `$ref` to a URL or a file is never fetched
        )
    except ValueError as error:
        raise TypeError(f"it is not JSON Schema: {str(error).splitlines()[0]}") from None


def _deepest(error: ValidationError) -> ValidationError:
    """Of a union's alternatives, report the one that the data came closest to."""
    if not isinstance(error.kind, ValidationErrorKind.AnyOf):
        return error
    problems = [_deepest(errors[0]) for errors in error.kind.context]
    return max(problems, key=lambda problem: len(problem.instance_path))


def _shortened(message: str) -> str:
    """Cut the middle: a message begins with the value, and ends with what is wrong with it."""
    return message if len(message) <= 200 else f"{message[:100]} … {message[-100:]}"


def argument_checker(schema: Schema) -> Callable[[Any], None]:
    """Return a check that first removes each null which the schema does not allow.

    A model sends null for "use the default", since a strict schema has no optional property.
    """
    validator = validator_of(schema)
    check = checker(schema | {"type": "object"}, "arguments")

    def check_arguments(data: Any) -> None:
        for error in list(validator.iter_errors(data)):
            for *steps, name in _unwanted_nulls(error):
                reduce(getitem, steps, data).pop(name, None)
        check(data)

    return check_arguments


def _unwanted_nulls(error: ValidationError) -> list[list[str | int]]:
    """Return the places of the properties whose null caused an error, if nothing else did."""
    path = error.instance_path
    if error.instance is None:
        return [path] if path and isinstance(path[-1], str) else []
    if isinstance(error.kind, ValidationErrorKind.AnyOf | ValidationErrorKind.OneOfNotValid):
        for errors in error.kind.context:
            nulls = [_unwanted_nulls(each) for each in errors]
            if all(nulls):
                return [place for places in nulls for place in places]
    return []


def _format_check(kind: type) -> Callable[[str], bool]:
    adapter: TypeAdapter[Any] = TypeAdapter(kind)

    def has_format(text: str) -> bool:
        try:
            adapter.validate_strings(text, strict=True)
        except ValueError:
            return False
        # pydantic would also take "2020" as a date, in seconds since 1970.
        return text[4:5] == "-" if kind in (date, datetime) else True

    return has_format


_FORMAT_CHECKS = {name: _format_check(kind) for name, kind in _FORMATS.items()}
