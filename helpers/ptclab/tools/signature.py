"""A tool's arguments and results: their schemas, and the checks on each side of a call."""

import inspect
import json
import math
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from typing import Annotated, Any, NotRequired, get_args, get_origin

from pydantic import ConfigDict, Field, PydanticSchemaGenerationError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict

from ..common import Item
from . import schema as schemas
from . import values
from .functions import adapt_typed_dicts, classes_within, explaining, is_app_user, layers, resolved
from .schema import Checker, Schema, json_type, rewritten
from .values import Origin

# The service's limits.
MAX_PROPERTIES = 100
MAX_DEPTH = 5
MAX_OUTPUT_CHARACTERS = 10_485_760

_DATA = (str, int, float, Decimal, Enum, date, time, timedelta, list, tuple, set, dict)
MOST_FIELDS = 100
MOST_FIELDS_OF_ONE_TYPE = 20
_NAME = re.compile(r"[A-Za-z_]*[A-Za-z]\d{0,2}|[A-Za-z_]+\d{1,4}_[a-z_]+|[a-z]+\d{3}", re.ASCII)

# Only a tool with an output schema has its result parsed for the program.
ANY_JSON: Schema = {"description": "Any JSON value."}
_SERIES_ADVICE = ". For a Series' values use .reset_index(drop=True), and for an object .to_dict()"


@dataclass(frozen=True)
class Signature:
    """The checks on each side of a call. Both take the call's `origin`, and raise ValueError."""

    parse: Callable[..., Item]
    """Turn a call's JSON into keyword arguments."""
    serialise: Callable[..., str]
    """Turn a result into JSON that its caller reads without loss."""
    user_parameters: Sequence[str] = ()


class Arguments:
    """The arguments that a model may give to a function."""

    def __init__(
        self, function: Any, name: str, descriptions: Mapping[str, str], written: Schema | None
    ) -> None:
        """Hold arguments to the annotations, and first to any schema that is already `written`."""
        with explaining(name, "the definition"):
            self._checkers = [Checker(written)] if written else []
        fields, self.user_parameters = _read_parameters(function, name, written)
        self._adapter = _adapter(fields)
        derived = self._adapter.json_schema(schema_generator=_Writer)
        for key, node in derived["properties"].items():
            if description := _text_in(fields.get(key)) or descriptions.get(key):
                node.setdefault("description", description)
        self._schema = rewritten(schemas.closed(derived), schemas.hide_text_default)
        # Types are checked here, since pydantic alone would turn "7" into 7.
        self._checkers.append(Checker(rewritten(self._schema, schemas.keep_types)))
        self.strict = schemas.can_be_strict(self._schema)
        offer_null = partial(schemas.offer_null, strict=self.strict)
        sent = written or rewritten(self._schema, offer_null, schemas.describe_limits)
        self.parameters: Schema = rewritten(sent, schemas.give_items)

    def parse(self, text: str, origin: Origin = "programmatic") -> Item:
        data = exact_arguments(text, origin, self._schema)
        for checker in self._checkers:
            checker.check_arguments(data)
        try:
            return self._adapter.validate_json(json.dumps(data))
        except ValidationError as error:
            problem = error.errors()[0]
            raise ValueError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None


def _read_parameters(function: Any, name: str, written: Schema | None) -> tuple[Item, list[str]]:
    """Return the type of each parameter that a model gives, and the names that take the user."""
    # What a partial has bound is the application's business, and may be secret.
    bound = {key for each in layers(function) if isinstance(each, partial) for key in each.keywords}
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in bound]
    takes_any_keyword = any(p.kind is p.VAR_KEYWORD for p in parameters)
    if written:  # the definition says which keywords there are
        parameters = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    listed = (written or {}).get("properties", {})
    fields: Item = {}
    user_parameters = []
    properties = 0
    for parameter in parameters:
        with explaining(name, f"parameter {parameter.name!r}"):
            annotation = resolved(parameter.annotation, function)
            if written and parameter.name not in listed and not is_app_user(annotation):
                if parameter.default is parameter.empty:
                    raise TypeError("it has no default, and the definition does not list it")
                continue
            _require_a_name(parameter)
            if is_app_user(annotation):
                if parameter.name in listed:
                    raise TypeError("the definition lists it, but a model may never set an AppUser")
                user_parameters.append(parameter.name)
                continue
            adapt_typed_dicts(annotation)
            if _is_a_resource(annotation, parameter.default):
                continue
            fields[parameter.name] = _with_default(annotation, parameter.default)
            # Each parameter's schema is built alone so that a refusal can name it.
            alone = _adapter({parameter.name: fields[parameter.name]})
            schema = schemas.closed(alone.json_schema(schema_generator=_Writer))
            count, depth = schemas.size(schema)
            properties += count
            if properties > MAX_PROPERTIES or depth > MAX_DEPTH:
                raise TypeError(f"Azure allows {MAX_PROPERTIES} properties and {MAX_DEPTH} levels")

    for extra in listed.keys() - fields.keys():
        with explaining(name, f"parameter {extra!r}"):
            if not takes_any_keyword or extra in bound or extra in (p.name for p in parameters):
                raise TypeError("the definition lists it, but the function does not take it")
        fields[extra] = NotRequired[Any]  # the definition checks it
    return fields, user_parameters


def _require_a_name(parameter: inspect.Parameter) -> None:
    if parameter.kind is parameter.VAR_KEYWORD:
        raise TypeError("its keywords are unknown: name them, or list them in definition=")
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError("a model passes each argument under a name of its own")
    if parameter.name in ("self", "cls") and parameter.annotation is parameter.empty:
        raise TypeError("make the tool from an object's method, as in tool(database.find)")


def _is_a_resource(annotation: Any, default: Any) -> bool:
    """Recognise the likes of `connection=DB`, which no JSON could give and which has a default."""
    if default is inspect.Parameter.empty or isinstance(default, FieldInfo):
        return False
    is_data = isinstance(default, _DATA)
    if annotation is Any:
        return default is not None and not is_data
    try:
        TypeAdapter(annotation)
    except PydanticSchemaGenerationError:
        return not is_data
    return False


def _with_default(annotation: Any, default: Any) -> Any:
    if default is inspect.Parameter.empty:
        return annotation
    field: Any
    if isinstance(default, FieldInfo):
        field = default
    elif default is None or isinstance(default, str | int | float | Enum):
        field = Field(default=default)
    else:  # pydantic would pass a copy, and what the function wrote to it would be lost
        field = Field(default_factory=lambda: default)
    described = Annotated[annotation, field]
    return described if field.is_required() else NotRequired[described]


def _adapter(fields: Item) -> TypeAdapter[Item]:
    return TypeAdapter(TypedDict("Arguments", fields))  # type: ignore[operator]


def _text_in(annotation: Any) -> str | None:
    """Find the words in `Annotated[str, "words"]`, also where that is optional."""
    parts = get_args(annotation)
    notes = [part for part in parts[1:] if isinstance(part, str)]
    if notes and get_origin(annotation) is Annotated:
        return notes[0]
    return _text_in(parts[0]) if parts else None


def read_arguments(text: str) -> Any:
    """Parse a call's arguments. Where there are none, some models send no text, or null."""
    return {} if text.strip() in ("", "null") else values.from_json(text)


def exact_arguments(text: str, origin: Origin, annotated: Schema) -> Any:
    """Parse a call's arguments, and refuse a number that its function would not get exactly."""

    def exact(value: Any, *path: str | int) -> Any:
        if isinstance(value, dict):
            return {name: exact(each, *path, name) for name, each in value.items()}
        if isinstance(value, list):
            return [exact(each, *path, index) for index, each in enumerate(value)]
        if not isinstance(value, int | float | Decimal):
            return value
        if not isinstance(value, int) and not math.isfinite(value):
            raise ValueError(f"{values.place_of('', *path)}: JSON has no infinity and no NaN")
        is_safe = -values.LARGEST_SAFE_INTEGER <= value <= values.LARGEST_SAFE_INTEGER
        may_be_rounded = origin == "programmatic" and not is_safe
        if not (may_be_rounded or isinstance(value, Decimal)):
            return value
        declared = schemas.types_at(annotated, path) - {"null"}
        if declared == {"number"}:  # a parameter that is a float asks for the nearest one
            return float(value)
        if "decimal" in declared and not may_be_rounded:
            return str(value)
        problem = "JavaScript may have rounded" if may_be_rounded else "a float would round"
        place = values.place_of("", *path)
        raise ValueError(f"{place}: {problem} this number, so take it as a string")

    return exact(read_arguments(text))


class Results:
    """The results that a function may give."""

    def __init__(self, annotation: Any = Any, schema: Schema | None = None) -> None:
        """Hold results to `schema` if there is one, and otherwise to the annotation."""
        adapt_typed_dicts(annotation)
        self._is_annotated = annotation is not Any
        self._declared = frozenset(classes_within(annotation) if self._is_annotated else ())
        # In a list, since pydantic takes no settings for a bare dataclass or TypedDict.
        self._adapter: TypeAdapter[list[Any]] = TypeAdapter(
            list[annotation], config=ConfigDict(arbitrary_types_allowed=True)
        )
        if schema is None:
            derived = self._adapter.json_schema(
                mode="serialization", schema_generator=_ResultWriter
            )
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
        converter = values.Converter(for_program, self._declared)
        if self._is_annotated:
            [result] = self._adapter.dump_python(
                [converter.to_data(result, "result")],
                mode="json",
                by_alias=True,
                warnings=False,
                fallback=converter.for_pydantic,
            )
        elif isinstance(result, str) and self._reads_json_text:
            result = values.parsed_if_json(result)
        last = values.Converter(for_program)
        data = last.to_data(result, "result")
        if for_program:
            advice = _SERIES_ADVICE if converter.met_a_series or last.met_a_series else ""
            self._checker.check(data, "result", advice)
        # In a direct call, a number that is too long for a float keeps its digits, as a string.
        text = json.dumps(data, separators=(",", ":"), ensure_ascii=False, default=str)
        text.encode()  # half of a surrogate pair could never be sent
        if len(text) > MAX_OUTPUT_CHARACTERS:
            raise ValueError(f"it is over the service's {MAX_OUTPUT_CHARACTERS:,} characters")
        return text


def _spell_keys(node: Schema) -> Schema:
    """A key is text in JSON, even where it is an `IntEnum` in Python."""
    if "propertyNames" not in node:
        return node
    keys = schemas.without(node["propertyNames"], "type")
    if "enum" in keys:
        keys["enum"] = [values.key_text(choice) for choice in keys["enum"]]
    return node | {"propertyNames": keys}


def results_like(example: object) -> Results:
    """Describe a sample's fields and types. One sample cannot show what may be null or absent."""
    sample = values.parsed_if_json(example) if isinstance(example, str) else example
    schema = _described([values.to_data(sample, for_program=False)])
    results = Results(schema=schema)
    if schema:  # the service may want a plain "object" at the root
        results.output_schema = schema | {"type": schema["type"][0]}
    return results


def _described(samples: list[Any], in_a_list: bool = False) -> Schema:
    """Describe the values that stand in one place of a sample, and give none of them."""
    kinds = dict.fromkeys(json_type(sample) for sample in samples if sample is not None)
    if not kinds:
        return {}
    schema: Schema = {"type": [*kinds, "null"]}
    if "array" in kinds:
        lists = [sample for sample in samples if isinstance(sample, list)]
        schema["items"] = _described([item for each in lists for item in each], in_a_list=True)
    by_field: dict[str, list[Any]] = defaultdict(list)
    by_other_keys: list[Any] = []
    records = [sample for sample in samples if isinstance(sample, dict)]
    columns = set.intersection(*map(set, records)) if in_a_list and records else set()
    for record in records:
        names = field_names(record, columns)
        for key, value in record.items():
            (by_field[key] if key in names else by_other_keys).append(value)
    if by_field:
        schema["properties"] = {name: _described(seen) for name, seen in by_field.items()}
    if by_other_keys:
        schema["additionalProperties"] = _described(by_other_keys)
    return schema


def field_names(record: Mapping[str, Any], columns: Collection[str] = ()) -> list[str]:
    """Return the keys that may be shown to a model as fields. Every row of a list has `columns`.

    No test can tell whether `alice` is a field or a customer, so this one errs towards data.
    """
    names = [key for key in record if _NAME.fullmatch(key)]  # pm25 and OrderID, but not sku_101
    if isinstance(record, values.Labelled):
        return [name for name in names if name in record.fields]
    fields = {name for name in names if not (name.istitle() or name.isupper())}  # not Lyon or JFK
    kinds = {json_type(value) for value in record.values() if value is not None}
    if len(kinds) > 1 and any(name[0].isupper() for name in fields):
        fields = set(names)  # beside OrderID, a capital is only this record's way to spell a field
    # Keys whose values are of one type may be a look-up table, whatever stands beside them.
    for kind in kinds:
        keys = {key for key, value in record.items() if value is None or json_type(value) == kind}
        objects = [frozenset(record[key]) for key in keys if isinstance(record[key], dict)]
        if (
            len(keys) > MOST_FIELDS_OF_ONE_TYPE
            or len(keys - fields) >= len(keys) / 2
            or len(set(objects)) < len(objects)  # the same fields under two keys
            or len({re.sub(r"\d{3}", "", key) for key in keys}) < len(keys)  # sku101, sku102
        ):
            fields -= keys
    return [n for n in names if n in fields or n in columns] if len(record) <= MOST_FIELDS else []


class _Writer(GenerateJsonSchema):
    # A default that is not JSON is left out, which is what we want.
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def decimal_schema(self, schema: Any) -> Schema:
        """Mark a decimal, which pydantic describes as just any string."""
        return super().decimal_schema(schema) | {"format": "decimal"}


class _ResultWriter(_Writer):
    def default_schema(self, schema: Any) -> Schema:
        """Leave out defaults, which say nothing about a result and may be secret."""
        return self.generate_inner(schema["schema"])

    def field_is_required(self, field: Any, total: bool) -> bool:
        """Require a field with a default too: only a TypedDict can lack a key."""
        return field["type"] != "typed-dict-field" or super().field_is_required(field, total)

    def is_instance_schema(self, schema: Any) -> Schema:
        """Describe what the converter makes of a class that pydantic does not know."""
        kind = schema["cls"]
        if values.is_from_pandas(kind) and hasattr(kind, "columns"):  # a DataFrame
            return {"type": "array", "items": {"type": "object"}}
        if values.is_from_pandas(kind) or issubclass(kind, Iterator):
            return {}
        if issubclass(kind, sqlite3.Row | Mapping) or hasattr(kind, "_asdict"):
            return {"type": "object"}
        raise TypeError(f"{kind.__name__} is not JSON: return a dict, a list or a dataclass")
