"""A function's parameters as a schema, and a call's JSON as its keyword arguments."""

import inspect
import json
import math
from collections.abc import Callable, Collection, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from typing import Annotated, Any, NotRequired, get_args, get_origin

from pydantic import Field, PydanticSchemaGenerationError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from . import schema as schemas
from .functions import (
    SchemaWriter,
    explaining,
    introduce_typed_dicts,
    is_app_user,
    layers,
    resolved,
)
from .schema import MAX_DEPTH, MAX_PROPERTIES, Schema, argument_checker
from .values import LARGEST_SAFE_INTEGER, Origin, from_json, place_of

_DATA = (str, int, float, Decimal, Enum, date, time, timedelta, list, tuple, set, dict)


class Arguments:
    """The arguments that a model may give to a function."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        descriptions: Mapping[str, str],
        written: Schema | None,
    ) -> None:
        """Hold arguments to the annotations, and first to any schema that is already `written`."""
        with explaining(name, "the definition"):
            self._checks = [argument_checker(written)] if written else []
        fields, self.user_parameters = (
            _matched_parameters(function, name, written)
            if written
            else _read_parameters(function, name, _open_parameters(function))
        )
        self._adapter = _adapter(fields)
        derived = self._adapter.json_schema(schema_generator=SchemaWriter)
        for key, node in derived["properties"].items():
            if description := _text_in(fields.get(key)) or descriptions.get(key):
                node.setdefault("description", description)
        self._schema = schemas.without_text_defaults(schemas.closed(derived))
        # Types are checked here, since pydantic alone would turn "7" into 7.
        self._checks.append(argument_checker(schemas.types_only(self._schema)))
        self.strict = schemas.can_be_strict(self._schema)
        nullable = schemas.with_optional_as_null(self._schema, require_all=self.strict)
        self.parameters = schemas.with_items(written or schemas.for_the_wire(nullable))

    def parse(self, text: str, origin: Origin = "programmatic") -> dict[str, Any]:
        data = exact_arguments(text, origin, self._schema)
        for check in self._checks:
            check(data)
        try:
            return self._adapter.validate_json(json.dumps(data))
        except ValidationError as error:
            problem = error.errors()[0]
            raise ValueError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None


def _matched_parameters(
    function: Callable[..., Any], name: str, schema: Schema
) -> tuple[dict[str, Any], list[str]]:
    """Read the function's side of a definition's arguments. A model can set no other parameter."""
    listed = schema.get("properties", {})
    parameters = _open_parameters(function)
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    used = []
    for parameter in named:
        with explaining(name, f"parameter {parameter.name!r}"):
            takes_the_user = is_app_user(resolved(parameter.annotation, function))
            if takes_the_user and parameter.name in listed:
                raise TypeError("the definition lists it, but a model may never set an AppUser")
            if takes_the_user or parameter.name in listed:
                used.append(parameter)
            elif parameter.default is parameter.empty:
                raise TypeError("it has no default, and the definition does not list it")
    fields, user_parameters = _read_parameters(function, name, used)

    takes_any_keyword = any(p.kind is p.VAR_KEYWORD for p in parameters)
    not_for_a_model = _bound_keywords(function) | {p.name for p in named}
    for extra in listed.keys() - fields.keys():
        with explaining(name, f"parameter {extra!r}"):
            if not takes_any_keyword or extra in not_for_a_model:
                raise TypeError("the definition lists it, but the function does not take it")
        fields[extra] = Any if extra in schema.get("required", []) else NotRequired[Any]
    return fields, user_parameters


def _open_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    bound = _bound_keywords(function)
    return [p for p in inspect.signature(function).parameters.values() if p.name not in bound]


def _bound_keywords(function: Callable[..., Any]) -> set[str]:
    """Return what a partial has bound. That is the application's business, and may be secret."""
    return {key for each in layers(function) if isinstance(each, partial) for key in each.keywords}


def _read_parameters(
    function: Callable[..., Any], name: str, parameters: Collection[inspect.Parameter]
) -> tuple[dict[str, Any], list[str]]:
    """Return the type of each parameter that a model gives, and the names that take the user."""
    fields: dict[str, Any] = {}
    user_parameters = []
    properties = 0
    for parameter in parameters:
        with explaining(name, f"parameter {parameter.name!r}"):
            _require_a_name(parameter)
            annotation = resolved(parameter.annotation, function)
            if is_app_user(annotation):
                user_parameters.append(parameter.name)
                continue
            introduce_typed_dicts(annotation)
            if _is_a_resource(annotation, parameter.default):
                continue
            fields[parameter.name] = _with_default(annotation, parameter.default)
            # Each parameter's schema is built alone so that a refusal can name it.
            alone = _adapter({parameter.name: fields[parameter.name]})
            count, depth = schemas.size(
                schemas.closed(alone.json_schema(schema_generator=SchemaWriter))
            )
            properties += count
            if properties > MAX_PROPERTIES or depth > MAX_DEPTH:
                raise TypeError(f"Azure allows {MAX_PROPERTIES} properties and {MAX_DEPTH} levels")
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


def _adapter(fields: dict[str, Any]) -> TypeAdapter[dict[str, Any]]:
    return TypeAdapter(TypedDict("Arguments", fields))  # type: ignore[operator]


def _text_in(annotation: Any) -> str | None:
    """Find the words in `Annotated[str, "words"]`, also where that is optional."""
    parts = get_args(annotation)
    if get_origin(annotation) is Annotated:
        for note in parts[1:]:
            if isinstance(note, str):
                return note
    return _text_in(parts[0]) if parts else None


def read_arguments(text: str) -> Any:
    """Parse a call's arguments. Where there are none, some models send no text, or null."""
    return {} if text.strip() in ("", "null") else from_json(text)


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
            raise ValueError(f"{place_of('', *path)}: JSON has no infinity and no NaN")
        is_safe = -LARGEST_SAFE_INTEGER <= value <= LARGEST_SAFE_INTEGER
        may_be_rounded = origin == "programmatic" and not is_safe
        if not (may_be_rounded or isinstance(value, Decimal)):
            return value
        declared = schemas.types_at(annotated, path) - {"null"}
        if declared == {"number"}:  # a parameter that is a float asks for the nearest one
            return float(value)
        if "decimal" in declared and not may_be_rounded:
            return str(value)
        problem = "JavaScript may have rounded" if may_be_rounded else "a float would round"
        raise ValueError(f"{place_of('', *path)}: {problem} this number, so take it as a string")

    return exact(read_arguments(text))
