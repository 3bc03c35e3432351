"""Stand-ins and shortcuts that several test files share."""

import json
from pathlib import Path

import httpx2
import pytest
from openai import OpenAI

from ptclab.course import get_demand, get_inventory

ROOT = Path(__file__).parents[1]
RECORDINGS = ROOT.parent / "shared" / "recordings"
QUESTION = "Compare inventory with demand for sku_123."
STOCK_TOOLS = [get_inventory, get_demand]
PROGRAM = {"type": "program", "caller_id": "call_program"}


def recorded(case, name):
    path = RECORDINGS / case / name
    if not path.exists():
        pytest.skip("the recorded traffic is not beside this checkout")
    text = path.read_text(encoding="utf-8")
    if name.endswith(".jsonl"):
        return [json.loads(line) for line in text.splitlines() if line.strip()]
    return json.loads(text)


def recorded_responses(case, count):
    if case.endswith("stream"):
        return [recorded(case, f"0{n}-events.jsonl")[-1]["response"] for n in range(1, count + 1)]
    return [recorded(case, f"0{n}-response.json") for n in range(1, count + 1)]


def scripted(*replies, key="unused"):
    """A client that gets these replies in turn, and the list of bodies that it sends."""
    waiting, bodies = iter(replies), []

    def handle(request):
        bodies.append(json.loads(request.content))
        reply = next(waiting)
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, list):
            reply = {"status": "completed", "output": reply}
        return reply if isinstance(reply, httpx2.Response) else httpx2.Response(200, json=reply)

    http = httpx2.Client(transport=httpx2.MockTransport(handle))
    return OpenAI(base_url="http://127.0.0.1/v1/", api_key=key, http_client=http), bodies


def call(name, call_id="c1", caller=PROGRAM, **arguments):
    item = {
        "type": "function_call",
        "call_id": call_id,
        "name": name,
        "arguments": json.dumps(arguments),
    }
    return item | {"caller": caller} if caller else item


def says(text, phase="final_answer"):
    item = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
    }
    return item | {"phase": phase} if phase else item


def replayed(response):
    return [item.to_dict(mode="json", exclude_none=True) for item in response.output]


def reply_to(item, output):
    reply = {"type": "function_call_output", "call_id": item["call_id"], "output": output}
    return reply | {"caller": item["caller"]} if "caller" in item else reply
