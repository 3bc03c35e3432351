"""Refuse a request as the service would.

`checked_body` checks the fields of the request, of its tools and of its items. `check_rules` then
checks what must hold between them, once the stored history has been added.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any, Literal, Required

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic_core import ErrorDetails
from typing_extensions import TypedDict

from ...common import Item
from .. import limits
from ..errors import ServiceError, unsupported
from ..models.conversation import Conversation, caller_id, is_json, namespace_of, text_of
from .items import fingerprint, reasoning_id

Status = Literal["in_progress", "completed", "incomplete"] | None
Name = Annotated[str, Field(pattern=r"^[a-zA-Z0-9_-]+$", max_length=128)]
Callers = Annotated[list[Literal["direct", "programmatic"]], Field(min_length=1)]
Shapes = dict[str, TypeAdapter[Any]]


@with_config(ConfigDict(strict=True, extra="forbid"))
class Closed(TypedDict):
    pass


class PlainFormat(Closed):
    type: Literal["text", "json_object"]


class SchemaFormat(Closed, total=False):
    type: Required[Literal["json_schema"]]
    name: Required[Name]
    schema: Required[Item]
    description: str | None
    strict: bool | None


class Text(Closed, total=False):
    format: Annotated[PlainFormat | SchemaFormat, Field(discriminator="type")] | None
    verbosity: str | None


class Body(Closed, total=False):
    model: Required[str]
    input: Required[Annotated[list[Item], Field(max_length=limits.INPUT_ITEMS)]]
    tools: Annotated[list[Item], Field(max_length=limits.TOOLS)] | None
    tool_choice: Literal["auto", "none", "required"] | Item | None
    instructions: str | None
    include: list[str] | None
    max_output_tokens: Annotated[int, Field(ge=16)] | None
    parallel_tool_calls: bool | None
    previous_response_id: str | None
    store: bool | None
    stream: bool | None
    text: Text | None
    # These steer or label a real model's work. The scripted model ignores them.
    access_programs: Item | None
    background_options: Item | None
    context_management: list[Item] | None
    image: Item | None
    max_tool_calls: int | None
    metadata: Item | None
    moderation: Item | None
    prompt_cache_key: str | None
    prompt_cache_options: Item | None
    prompt_cache_retention: str | None
    reasoning: Item | None
    safety_identifier: str | None
    service_tier: str | None
    storage_routing: Item | None
    stream_options: Item | None
    temperature: float | None
    top_logprobs: int | None
    top_p: float | None
    truncation: str | None
    user: str | None


class Typed(Closed):
    type: str


Async = TypedDict("Async", {"async": bool | None}, total=False)


class FunctionTool(Typed, Async, total=False):
    name: Required[Name]
    description: str | None
    parameters: Item | None
    output_schema: Item | None
    strict: bool | None
    allowed_callers: Callers | None
    defer_loading: bool | None


class Namespace(Typed):
    name: Name
    description: str
    tools: Annotated[list[Item], Field(min_length=1)]


class SearchTool(Typed, total=False):
    execution: Literal["server"]
    description: None
    parameters: None


class Part(Typed, total=False):
    text: str
    refusal: str
    annotations: list[Any]
    logprobs: list[Any] | None
    prompt_cache_breakpoint: Item | None
    # An image or a file, which only a real model reads.
    detail: str | None
    file_data: str | None
    file_id: str | None
    file_url: str | None
    filename: str | None
    image_url: str | None


class Caller(Closed, total=False):
    type: Required[Literal["direct", "program"]]
    caller_id: str


class Replayed(Closed, total=False):
    id: str | None
    status: Status


class Reference(Closed):
    type: Literal["item_reference"]
    id: str


class Message(Replayed, total=False):
    type: Required[Literal["message"]]
    role: Required[Literal["user", "assistant", "system", "developer"]]
    content: Required[str | list[Part]]
    phase: Literal["commentary", "final_answer"] | None


class Reasoning(Closed, total=False):
    type: Required[Literal["reasoning"]]
    id: Required[str]
    summary: Required[list[Item]]
    content: list[Item] | None
    encrypted_content: str | None
    status: Status


class Program(Closed):
    type: Literal["program"]
    id: str
    call_id: str
    code: str
    fingerprint: str


class ProgramOutput(Closed):
    type: Literal["program_output"]
    id: str
    call_id: str
    result: str
    status: Literal["completed", "incomplete"]


class FunctionCall(Replayed, Async, total=False):
    type: Required[Literal["function_call"]]
    call_id: Required[str]
    name: Required[str]
    arguments: Required[str]
    caller: Caller | None
    namespace: str | None


class FunctionOutput(Replayed, total=False):
    type: Required[Literal["function_call_output"]]
    call_id: Required[str]
    output: Required[Annotated[str, Field(max_length=limits.OUTPUT_CHARACTERS)] | list[Part]]
    caller: Caller | None
    name: str | None
    namespace: str | None


class Search(Replayed, total=False):
    call_id: str | None
    execution: str


class SearchCall(Search):
    type: Literal["tool_search_call"]
    arguments: Item


class SearchOutput(Search):
    type: Literal["tool_search_output"]
    tools: list[Item]


def _adapters(**shapes: Any) -> Shapes:
    return {kind: TypeAdapter(shape) for kind, shape in shapes.items()}


_BODY = TypeAdapter(Body)
_GROUPED_TOOLS = _adapters(function=FunctionTool)
_LOADED_TOOLS = _GROUPED_TOOLS | _adapters(namespace=Namespace)
_TOOLS = _LOADED_TOOLS | _adapters(programmatic_tool_calling=Typed, tool_search=SearchTool)
_InputItem = Annotated[
    Reference
    | Message
    | Reasoning
    | Program
    | ProgramOutput
    | FunctionCall
    | FunctionOutput
    | SearchCall
    | SearchOutput,
    Field(discriminator="type"),
]
# Checked in one call, because every request repeats a history that may have thousands of items.
_INPUT: TypeAdapter[Any] = TypeAdapter(Annotated[list[_InputItem], Field(fail_fast=True)])
_TEXT_PARTS = ("input_text", "output_text", "refusal")
MEDIA_PARTS = ("input_image", "input_file")
REFUSED_OPTIONS = ("background", "conversation", "prompt")
"""Each needs an endpoint that the simulator lacks: polling, conversations or saved prompts."""


def checked_body(body: object, *, typed_messages: bool, extra_fields: bool) -> Item:
    """Return the body with `input` as a list of typed items, or raise the service's error.

    `extra_fields` lets an item keep what a real model's endpoint added, such as a signature.
    """
    if not isinstance(body, dict):
        raise ServiceError("The request body must be a JSON object.")
    for name in REFUSED_OPTIONS:
        if body.get(name):
            raise unsupported(f"'{name}'", name)
    body = {name: value for name, value in body.items() if name not in REFUSED_OPTIONS}
    if body.get("previous_response_id"):
        body.setdefault("input", [])
    if isinstance(body.get("input"), str):
        body["input"] = [{"type": "message", "role": "user", "content": body["input"]}]
    _check(_BODY, body, "")
    if (body.get("prompt_cache_options") or {}).get("prewarm"):
        raise unsupported("warming the prompt cache", "prompt_cache_options.prewarm")
    _check_tools(body.get("tools") or [], _TOOLS, "tools")
    _check_input(body["input"], typed_messages, extra_fields)
    return body


def _check_tools(entries: list[Item], shapes: Shapes, place: str) -> None:
    for position, entry in enumerate(entries):
        here = f"{place}[{position}]"
        if str(entry.get("type")) not in shapes:
            raise _unknown_type(entry, here)
        _check(shapes[entry["type"]], entry, here)
        if entry.get("async"):
            raise unsupported("asynchronous tools", f"{here}.async")
        if entry["type"] == "namespace":
            _check_tools(entry["tools"], _GROUPED_TOOLS, f"{here}.tools")


def _check_input(items: list[Item], typed_messages: bool, extra_fields: bool) -> None:
    for position, item in enumerate(items):
        if "type" not in item:
            if "role" in item and not typed_messages:
                item["type"] = "message"
            elif item.keys() == {"id"}:
                item["type"] = "item_reference"
        parts = item.get("content") or item.get("output")
        if isinstance(parts, list) and item.get("type") != "reasoning":
            _check_parts(parts, item.get("type") == "message", f"input[{position}]")
    try:
        _INPUT.validate_python(items, extra="allow" if extra_fields else "forbid")
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        position = int(problem["loc"][0])
        if problem["type"] in ("union_tag_not_found", "union_tag_invalid"):
            raise _unknown_type(items[position], f"input[{position}]") from None
        problem["loc"] = problem["loc"][2:]  # what follows the item's position and its type
        raise _refusal(problem, f"input[{position}]") from None
    for position, item in enumerate(items):
        if item["type"] == "tool_search_output":
            _check_tools(item["tools"], _LOADED_TOOLS, f"input[{position}].tools")


def _check_parts(parts: list[object], in_message: bool, place: str) -> None:
    known = _TEXT_PARTS + MEDIA_PARTS if in_message else _TEXT_PARTS
    for part in parts:
        if isinstance(part, dict) and part.get("type") not in known:
            raise unsupported(f"content of type {part.get('type')!r:.80} at '{place}'", place)


def _check(adapter: TypeAdapter[Any], value: Item, place: str) -> None:
    try:
        adapter.validate_python(value)
    except ValidationError as error:
        raise _refusal(error.errors(include_input=False)[0], place) from None


def _refusal(problem: ErrorDetails, place: str) -> ServiceError:
    field, *deeper = problem["loc"]
    param = f"{place}.{field}" if place else str(field)
    if problem["type"] == "missing" and not deeper:
        return _missing(param)
    if problem["type"] == "extra_forbidden" and not deeper:
        return ServiceError(f"Unknown parameter: '{param}'.", param, "unknown_parameter")
    reason = problem["msg"]
    if problem["type"] in ("missing", "extra_forbidden"):
        reason += f": '{deeper[-1]}'"
    return ServiceError(f"Invalid '{param}': {reason}.", param, "invalid_value")


def _unknown_type(entry: Item, place: str) -> ServiceError:
    if "type" not in entry:
        return _missing(f"{place}.type")
    return unsupported(f"the type {entry['type']!r:.80} at '{place}'", f"{place}.type")


def _missing(param: str) -> ServiceError:
    return ServiceError(
        f"Missing required parameter: '{param}'.", param, "missing_required_parameter"
    )


def check_rules(conversation: Conversation) -> None:
    _check_names(conversation)
    _check_functions(conversation)
    _check_format(conversation)
    ids = Counter(item["id"] for item in conversation.history if item.get("id"))
    if repeated := [item_id for item_id, count in ids.items() if count > 1]:
        advice = "Remove duplicate items from your input and try again."
        raise ServiceError(f"Duplicate item found with id {repeated[0]}. {advice}", "input")
    _check_calls(conversation)
    _check_reasoning(conversation)
    _check_programs(conversation, set(ids))


def _placed_functions(conversation: Conversation) -> Iterator[tuple[str, Item]]:
    """Each function of the request, after the place where an error says that it is."""
    for position, entry in enumerate(conversation.body.get("tools") or []):
        if entry["type"] == "function":
            yield f"tools[{position}]", entry
        elif entry["type"] == "namespace":
            for inner, tool in enumerate(entry["tools"]):
                yield f"tools[{position}].tools[{inner}]", tool


def _check_names(conversation: Conversation) -> None:
    entries = conversation.body.get("tools") or []
    top_level = Counter(entry["name"] for entry in entries if "name" in entry)
    if repeated := [name for name, count in top_level.items() if count > 1]:
        raise ServiceError(f"Two tools are named '{repeated[0]}'.", "tools")
    # A program calls `tools.NAME`, which cannot tell two groups apart.
    everywhere = Counter(tool["name"] for _, tool in _placed_functions(conversation))
    if repeated := [name for name, count in everywhere.items() if count > 1]:
        raise unsupported(f"two functions named '{repeated[0]}', even in namespaces", "tools")
    if len(everywhere) > limits.TOOLS:
        raise unsupported(f"more than {limits.TOOLS} functions", "tools")


def _check_functions(conversation: Conversation) -> None:
    can_search = conversation.offers("tool_search")
    for place, tool in _placed_functions(conversation):
        if tool.get("defer_loading") and not can_search:
            raise ServiceError(
                "A deferred tool needs the 'tool_search' tool.", f"{place}.defer_loading"
            )
        if tool.get("strict") and (problem := _not_strict(tool.get("parameters"))):
            message = f"Invalid schema for function '{tool['name']}': {problem}."
            raise ServiceError(message, f"{place}.parameters", "invalid_function_parameters")


def _check_format(conversation: Conversation) -> None:
    answer = conversation.answer_format
    if answer.get("strict") and (problem := _not_strict(answer["schema"])):
        message = f"Invalid schema for response_format '{answer['name']}': {problem}."
        raise ServiceError(message, "text.format.schema", "invalid_json_schema")


def _not_strict(schema: object) -> str | None:
    if not isinstance(schema, dict):
        return None
    properties = schema.get("properties", {})
    named = schema.get("$defs", {})
    required = schema.get("required", [])
    variants = schema.get("anyOf", [])
    are_objects = isinstance(properties, dict) and isinstance(named, dict)
    are_lists = isinstance(required, list) and isinstance(variants, list)
    if not (are_objects and are_lists):
        return "it is not valid JSON Schema"
    if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
        return "'additionalProperties' is required to be supplied and to be false"
    if optional := [name for name in properties if name not in required]:
        return f"'required' must list every key in properties. Missing '{optional[0]}'"
    for child in [*properties.values(), *named.values(), *variants, schema.get("items")]:
        if problem := _not_strict(child):
            return problem
    return None


def _check_calls(conversation: Conversation) -> None:
    calls: dict[str, Item] = {}
    answered: set[str] = set()
    stored_items = len(conversation.history) - len(conversation.body["input"])
    for index, item in enumerate(conversation.history):
        call_id, position = item.get("call_id", ""), index - stored_items
        if item["type"] == "function_call":
            if call_id in calls:
                raise ServiceError(f"Duplicate function call with call_id {call_id}.", "input")
            calls[call_id] = item
            _check_namespace(conversation, item, position)
        elif item["type"] == "function_call_output":
            if call_id not in calls:
                message = f"No tool call found for function call output with call_id {call_id}."
                raise ServiceError(message, "input")
            if call_id in answered:
                raise ServiceError(f"Duplicate output for function call {call_id}.", "input")
            answered.add(call_id)
            _check_output(conversation, item, calls[call_id], position)
    if unanswered := [call_id for call_id in calls if call_id not in answered]:
        raise ServiceError(f"No tool output found for function call {unanswered[0]}.", "input")


def _check_namespace(conversation: Conversation, call: Item, position: int) -> None:
    tool = conversation.functions.get(call["name"])
    if tool and namespace_of(tool) and not call.get("namespace"):
        raise ServiceError(
            f"Missing namespace for function_call '{call['name']}'. It does not exist in "
            "the default namespace. Round-trip the model's function_call item with its "
            "namespace field included.",
            f"input[{position}].namespace",
        )


def _check_output(conversation: Conversation, output: Item, call: Item, position: int) -> None:
    if caller_id(output) != caller_id(call):
        message = f"The output for {call['call_id']} must carry the same 'caller' as its call."
        raise ServiceError(message, f"input[{position}].caller", "invalid_value")
    declared = conversation.functions.get(call["name"], {}).get("output_schema")
    if declared is not None and not is_json(text_of(output["output"])):
        raise ServiceError(
            "Invalid function_call_output.output: expected a JSON string because the function "
            "declares output_schema.",
            "input",
            "invalid_value",
        )


def _check_reasoning(conversation: Conversation) -> None:
    stateless = not conversation.stored and not conversation.body.get("previous_response_id")
    for item, following in pairwise([*conversation.history, {}]):
        if item["type"] != "reasoning":
            continue
        # Vercel's AI SDK sends a function call back without its id.
        if not following.get("id") and following.get("type") != "function_call":
            raise ServiceError(
                f"Item '{item['id']}' of type 'reasoning' was provided without its required "
                "following item.",
                "input",
            )
        if stateless and not item.get("encrypted_content"):
            raise ServiceError(
                f"Item with id '{item['id']}' not found. Nothing is stored when 'store' is false: "
                "ask for it with include=['reasoning.encrypted_content'].",
                "input",
                status=404,
            )


def _check_programs(conversation: Conversation, ids: set[str]) -> None:
    programs = {program["call_id"]: program for program in conversation.of("program")}
    for call_id, program in programs.items():
        if program["fingerprint"] != fingerprint(call_id, program["code"]):
            message = f"The fingerprint of '{program['id']}' does not match. Replay it unchanged."
            raise ServiceError(message, "input", "invalid_value")
        if (reasoning := reasoning_id(call_id)) not in ids:
            raise ServiceError(
                f"Item '{program['id']}' of type 'program' was provided without its required "
                f"'reasoning' item: '{reasoning}'.",
                "input",
            )
    for output in conversation.of("program_output"):
        if output["call_id"] not in programs:
            raise ServiceError(
                f"No program found for output with call_id {output['call_id']}.", "input"
            )
