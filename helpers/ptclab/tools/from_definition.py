"""A tool from a JSON definition, in Chat Completions or Responses form, and its function."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NotRequired

from .annotations import explaining, resolved
from .arguments import Arguments, bound_keywords, open_parameters, read_parameters
from .from_function import results_of
from .record import AnyTool, Tool
from .results import Results
from .schema import Schema, with_items
from .signature import Signature, is_app_user
from .validation import validator_of


def from_definition(
    function: Callable[..., Any], definition: Mapping[str, Any], name: str | None, example: object
) -> AnyTool:
    entry = _function_entry(definition)
    name = name or entry["name"]
    parameters = entry.get("parameters") or {
        "type": "object",
        "properties": {},
        "additionalProperties": False,
    }
    with explaining(name, "the definition"):
        validator_of(parameters)
    arguments, user_parameters = _matched_arguments(function, name, parameters)
    if entry.get("output_schema") and example is None:
        with explaining(name, "the output_schema"):
            results = Results(schema=entry["output_schema"])
    else:
        results = results_of(function, name, example, str_may_be_json=True)

    return Tool(
        name=name,
        description=entry.get("description") or "",
        parameters=with_items(parameters),
        strict=bool(entry.get("strict")),
        output_schema=results.output_schema,
        function=function,
        signature=Signature(arguments.parse, results.serialise, user_parameters),
        chosen_callers=entry.get("allowed_callers"),
        defer_loading=bool(entry.get("defer_loading")),
    )


def _function_entry(definition: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of the part that has the name. Chat Completions nests it under `function`."""
    if not isinstance(definition, Mapping):
        raise TypeError(f"definition= takes one dict, not a {type(definition).__name__}.")
    if definition.get("type", "function") != "function":
        raise TypeError(f"definition= takes a function tool, not a {definition['type']!r} tool.")
    entry = definition.get("function", definition)
    if not isinstance(entry, Mapping) or not isinstance(entry.get("name"), str):
        raise TypeError("definition= needs a 'name', at its top level or under 'function'.")
    if other_form := {"input_schema", "inputSchema"} & entry.keys():
        raise TypeError(f"definition= calls its schema 'parameters', not {other_form.pop()!r}.")
    copy: dict[str, Any] = json.loads(json.dumps(dict(entry)))
    return copy


def _matched_arguments(
    function: Callable[..., Any], name: str, schema: Schema
) -> tuple[Arguments, list[str]]:
    """Read the function's side of the listed arguments. A model can set no other parameter."""
    listed = schema.get("properties", {})
    parameters = open_parameters(function)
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
    fields, user_parameters = read_parameters(function, name, used)

    takes_any_keyword = any(p.kind is p.VAR_KEYWORD for p in parameters)
    not_for_a_model = bound_keywords(function) | {p.name for p in named}
    for extra in listed.keys() - fields.keys():
        with explaining(name, f"parameter {extra!r}"):
            if not takes_any_keyword or extra in not_for_a_model:
                raise TypeError("the definition lists it, but the function does not take it")
        fields[extra] = Any if extra in schema.get("required", []) else NotRequired[Any]
    return Arguments(fields, {}, schema), user_parameters
