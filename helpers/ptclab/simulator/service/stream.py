"""Replay a finished response as server-sent events, in the service's order."""

import json
import re
from collections.abc import Iterator

from ...common import Item

_AT_FIRST: dict[str, Item] = {
    "program": {"code": ""},
    "program_output": {"result": ""},
    "function_call": {"arguments": "", "status": "in_progress"},
    "message": {"content": [], "status": "in_progress"},
    "tool_search_call": {"arguments": {}, "status": "in_progress"},
    "tool_search_output": {"status": "in_progress"},
}


def server_sent_events(response: Item) -> Iterator[str]:
    for number, (kind, fields) in enumerate(_events(response)):
        event = {"type": kind, **fields, "sequence_number": number}
        yield f"event: {kind}\ndata: {json.dumps(event)}\n\n"


def _events(response: Item) -> Iterator[tuple[str, Item]]:
    blank: Item = {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "error": None,
        "incomplete_details": None,
    }
    yield "response.created", {"response": response | blank}
    yield "response.in_progress", {"response": response | blank}
    for index, item in enumerate(response["output"]):
        begun = item | _AT_FIRST.get(item["type"], {})
        yield "response.output_item.added", {"item": begun, "output_index": index}
        for kind, fields in _inside(item):
            yield f"response.{kind}", {**fields, "item_id": item["id"], "output_index": index}
        yield "response.output_item.done", {"item": item, "output_index": index}
    if response["error"]:
        yield "error", {"error": response["error"]}
    yield f"response.{response['status']}", {"response": response}


def _inside(item: Item) -> Iterator[tuple[str, Item]]:
    if item["type"] == "function_call":
        arguments = item["arguments"]
        # A program's call is not written token by token, so it arrives whole.
        deltas = [arguments] if "caller" in item else _pieces(arguments)
        for delta in deltas:
            yield "function_call_arguments.delta", {"delta": delta}
        yield "function_call_arguments.done", {"arguments": arguments}
    elif item["type"] == "message":
        (part,) = item["content"]
        key = "refusal" if part["type"] == "refusal" else "text"
        logprobs: Item = {"logprobs": []} if key == "text" else {}
        yield "content_part.added", {"part": part | {key: ""}, "content_index": 0}
        for delta in _pieces(part[key]):
            yield f"{part['type']}.delta", {"delta": delta, "content_index": 0, **logprobs}
        yield f"{part['type']}.done", {key: part[key], "content_index": 0, **logprobs}
        yield "content_part.done", {"part": part, "content_index": 0}


def _pieces(text: str) -> list[str]:
    return re.findall(r" ?\w+|\W", text)
