"""The fields that a request, its tools and its items may have, checked by pydantic."""

from typing import Annotated, Any, Literal, Required

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic_core import ErrorDetails
from typing_extensions import TypedDict

from ...common import Item
from .. import limits
from ..errors import ServiceError, unsupported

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
