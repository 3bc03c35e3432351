"""The rules that hold between the items and tools of a request."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from ...common import Item
from .. import limits
from ..errors import ServiceError, unsupported
from ..models.conversation import Conversation, caller_id, is_json, namespace_of, text_of
from . import items


def enforce(conversation: Conversation) -> None:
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
        if program["fingerprint"] != items.fingerprint(call_id, program["code"]):
            message = f"The fingerprint of '{program['id']}' does not match. Replay it unchanged."
            raise ServiceError(message, "input", "invalid_value")
        if (reasoning := items.reasoning_id(call_id)) not in ids:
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
