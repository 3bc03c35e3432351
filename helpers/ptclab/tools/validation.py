"""Hold JSON to a schema, with no coercion."""

from collections.abc import Callable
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

from .schema import Schema
from .values import from_json

_FORMATS = {
    "date": date,
    "date-time": datetime,
    "time": time,
    "duration": timedelta,
    "uuid": UUID,
    "decimal": Decimal,
}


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


def read_arguments(text: str) -> Any:
    """Parse a call's arguments. Where there are none, some models send no text, or null."""
    return {} if text.strip() in ("", "null") else from_json(text)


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
