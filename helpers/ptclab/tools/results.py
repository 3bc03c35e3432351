"""A function's result as a schema, and as the JSON that its caller gets."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from . import schema as schemas
from .functions import SchemaWriter, classes_within, introduce_typed_dicts
from .schema import Checker, Schema, json_type, rewritten
from .values import (
    Converter,
    Labelled,
    Origin,
    is_from_pandas,
    json_text,
    key_text,
    parsed_if_json,
    to_data,
)

MAX_OUTPUT_CHARACTERS = 10_485_760
MOST_FIELDS = 100
MOST_FIELDS_OF_ONE_TYPE = 20
_NAME = re.compile(r"[A-Za-z_]*[A-Za-z]\d{0,2}|[A-Za-z_]+\d{1,4}_[a-z_]+", re.ASCII)

# Only a tool with an output schema has its result parsed for the program.
ANY_JSON: Schema = {"description": "Any JSON value."}


class Results:
    """The results that a function may give."""

    def __init__(self, annotation: Any = Any, schema: Schema | None = None) -> None:
        """Hold results to `schema` if there is one, and otherwise to the annotation."""
        introduce_typed_dicts(annotation)
        self._declared = frozenset(classes_within(annotation))
        self._is_annotated = annotation is not Any
        # In a list, since pydantic takes no settings for a bare dataclass or TypedDict.
        self._adapter: TypeAdapter[list[Any]] = TypeAdapter(
            list[annotation], config=ConfigDict(arbitrary_types_allowed=True)
        )
        if schema is None:
            derived = self._adapter.json_schema(mode="serialization", schema_generator=_Writer)
            schema = rewritten(schemas.closed(derived)["items"], _spell_keys)
            self._checker = Checker(schema, patterns="engine")
            schema = rewritten(schema, schemas.describe_limits)
            schema = ANY_JSON if schemas.is_untyped(schema) else schema
        else:
            self._checker = Checker(schema)
        self._reads_json_text = schema.get("type") != "string"
        self.output_schema: Schema = rewritten(schema, schemas.give_items)

    def serialise(self, result: object, origin: Origin = "programmatic") -> str:
        """Return a result as JSON. The schema binds only a program, which relies on it."""
        for_program = origin == "programmatic"
        if self._is_annotated:
            converter = Converter(for_program, self._declared)
            [result] = self._adapter.dump_python(
                [converter.to_data(result, "result")],
                mode="json",
                by_alias=True,
                warnings=False,
                fallback=converter.from_pandas,
            )
        elif isinstance(result, str) and self._reads_json_text:
            result = parsed_if_json(result)
        data = to_data(result, for_program=for_program)
        if for_program:
            self._checker.check(data, "result")
        text = json_text(data)
        if len(text) > MAX_OUTPUT_CHARACTERS:
            raise ValueError(f"it is over the service's {MAX_OUTPUT_CHARACTERS:,} characters")
        return text


def _spell_keys(node: Schema) -> Schema:
    """A key is text in JSON, even where it is an `IntEnum` in Python."""
    if "propertyNames" not in node:
        return node
    keys = schemas.without(node["propertyNames"], "type")
    if "enum" in keys:
        keys["enum"] = [key_text(choice) for choice in keys["enum"]]
    return node | {"propertyNames": keys}


def results_like(example: object) -> Results:
    """Describe a sample's fields and types. One sample cannot show what may be null or absent."""
    sample = parsed_if_json(example) if isinstance(example, str) else example
    schema = _described([to_data(sample, for_program=False)])
    results = Results(schema=schema)
    if schema:  # the service may want a plain "object" at the root
        results.output_schema = schema | {"type": schema["type"][0]}
    return results


def _described(samples: list[Any]) -> Schema:
    """Describe the values that stand in one place of a sample, and give none of them."""
    kinds = dict.fromkeys(json_type(sample) for sample in samples if sample is not None)
    if not kinds:
        return {}
    schema: Schema = {"type": [*kinds, "null"]}
    if "array" in kinds:
        lists = [sample for sample in samples if isinstance(sample, list)]
        schema["items"] = _described([item for each in lists for item in each])
    by_field: dict[str, list[Any]] = defaultdict(list)
    by_other_keys: list[Any] = []
    for sample in samples:
        if isinstance(sample, dict):
            names = field_names(sample)
            for key, value in sample.items():
                (by_field[key] if key in names else by_other_keys).append(value)
    if by_field:
        schema["properties"] = {name: _described(values) for name, values in by_field.items()}
    if by_other_keys:
        schema["additionalProperties"] = _described(by_other_keys)
    return schema


def field_names(record: Mapping[str, Any]) -> list[str]:
    """Return the keys that may be shown to a model as fields. Any other may be data.

    No test can tell whether `alice` is a field or a customer, so this one errs towards data.
    """
    names = [key for key in record if _NAME.fullmatch(key)]  # pm25 and OrderID, but not sku_101
    values = [value for value in record.values() if value is not None]
    if len({float if type(value) is int else type(value) for value in values}) > 1:
        return names if len(record) <= MOST_FIELDS else []
    # Values of one type suggest a map, and then any other sign of one decides.
    objects = [frozenset(value) for value in values if isinstance(value, dict)]
    is_a_map = (
        isinstance(record, Labelled)
        or len(names) < len(record)
        or len(record) > MOST_FIELDS_OF_ONE_TYPE
        or any(name.istitle() or name.isupper() for name in names)  # Lyon, JFK
        or len(set(objects)) < len(objects)  # the same fields under two keys
    )
    return [] if is_a_map else names


class _Writer(SchemaWriter):
    def default_schema(self, schema: Any) -> Schema:
        """Leave out defaults, which say nothing about a result and may be secret."""
        return self.generate_inner(schema["schema"])

    def field_is_required(self, field: Any, total: bool) -> bool:
        """Require a field with a default too: only a TypedDict can lack a key."""
        return field["type"] != "typed-dict-field" or super().field_is_required(field, total)

    def is_instance_schema(self, schema: Any) -> Schema:
        """Describe what the converter makes of a class that pydantic does not know."""
        kind = schema["cls"]
        if is_from_pandas(kind) and hasattr(kind, "columns"):  # a DataFrame
            return {"type": "array", "items": {"type": "object"}}
        if is_from_pandas(kind) or issubclass(kind, Iterator):
            return {}
        if issubclass(kind, sqlite3.Row | Mapping) or hasattr(kind, "_asdict"):
            return {"type": "object"}
        raise TypeError(f"{kind.__name__} is not JSON: return a dict, a list or a dataclass")
