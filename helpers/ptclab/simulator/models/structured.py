"""The schema in a request's `text.format`, and the scripted model's answer under it."""

import json
from dataclasses import replace

import jsonschema_rs

from ...common import Item
from ..errors import ServiceError
from .conversation import is_json
from .plans import Say


def schema_of(wanted: Item) -> Item:
    schema: Item = wanted.get("schema", {"type": "object"})  # a `json_object` format has none
    return schema


def validator_for(schema: Item) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(schema, offline=True)  # no `$ref` is downloaded
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = str(error).partition("\n")[0]
        message = f"Invalid schema in text.format: {reason:.200}."
        raise ServiceError(message, "text.format.schema", "invalid_json_schema") from None


def in_format(answer: Say, wanted: Item) -> Say:
    if answer.refusal:
        return answer
    if answer.no_plan or answer.failed:
        # Under a format, a refusal is the only message that a client does not parse as JSON.
        return replace(answer, refusal=True)
    text = answer.text if answer.data is None else _as_json(answer.data)
    if not is_json(text):
        raise _plan_failed(
            f"The request asks for JSON, but the plan's answer is {text!r:.200}. Have its "
            "program print one JSON value, or end the plan with Say(text, data=...)."
        )
    try:
        validator_for(schema_of(wanted)).validate(json.loads(text))
    except jsonschema_rs.ValidationError as error:
        place = "".join(f"[{key!r}]" for key in error.instance_path)
        raise _plan_failed(
            f"The plan's answer does not fit the schema in text.format. In answer{place}: "
            f"{error.message:.200}. The answer was {text:.200}."
        ) from None
    except ValueError as error:  # such as half of a surrogate pair
        raise _plan_failed(f"The plan's answer is not valid JSON: {error}.") from None
    return replace(answer, text=text)


def _as_json(data: object) -> str:
    try:
        return json.dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise _plan_failed(f"The plan's data cannot be written as JSON: {error}.") from None


def _plan_failed(message: str) -> ServiceError:
    return ServiceError(message, "text.format", "plan_failed")
