"""Make output items. Every id is a hash of what came before, so equal scripted runs look equal.

Items that differ never share an `id`, since an `item_reference` finds an item by that alone.
"""

import hashlib
import json
import re
import time
from collections.abc import Sequence
from functools import lru_cache

from ...common import Item
from .. import limits
from ..models.conversation import namespace_of
from ..sandbox.runtime import Start


def identifier(prefix: str, *origin: object) -> str:
    return f"{prefix}_{hashlib.sha256(json.dumps([prefix, *origin]).encode()).hexdigest()[:24]}"


def fingerprint(call_id: str, code: str) -> str:
    return identifier("local" if start_of(call_id) else "simulated", call_id, code)


def start_of(program_call_id: str) -> Start | None:
    """Read a real model's program's seed and time from its id, which the fingerprint protects."""
    found = re.fullmatch(r"call_([0-9a-f]{24})([0-9a-f]{11})", program_call_id)
    return Start(now_ms=int(found[2], 16), seed=int(found[1], 16)) if found else None


def reasoning_id(program_call_id: str) -> str:
    return identifier("rs", program_call_id)


def program(seed: str, code: str, encrypted: bool, starts_now: bool = False) -> list[Item]:
    """Return a program, after the reasoning item that always comes with one."""
    call_id = identifier("call", seed, code)
    if starts_now:
        call_id += f"{time.time_ns() // 1_000_000:011x}"
    thought = {"id": reasoning_id(call_id), "type": "reasoning", "content": [], "summary": []}
    stand_in = identifier("local" if starts_now else "simulated", call_id)
    return [
        thought | ({"encrypted_content": stand_in} if encrypted else {}),
        {
            "id": identifier("cm", call_id),
            "type": "program",
            "call_id": call_id,
            "code": code,
            "fingerprint": fingerprint(call_id, code),
        },
    ]


def reasoning(seed: str, fields: Item) -> Item:
    return {"id": identifier("rs", seed), "type": "reasoning", **fields}


@lru_cache(limits.CALLS)  # every resume asks again for the ids of all the calls so far
def nth_call_id(origin: str, position: int) -> str:
    return f"call_{hashlib.sha256(f'{origin}/{position}'.encode()).hexdigest()[:24]}"


def function_call(
    call_id: str, definition: Item, arguments: str, program_id: str | None = None
) -> Item:
    item = {
        "id": identifier("fc", call_id, definition["name"], arguments),
        "type": "function_call",
        "status": "in_progress" if program_id else "completed",
        "arguments": arguments,
        "call_id": call_id,
        "name": definition["name"],
    }
    if program_id:
        item["caller"] = {"type": "program", "caller_id": program_id}
    if namespace := namespace_of(definition):
        item["namespace"] = namespace
    return item


def program_output(call_id: str, status: str, result: str) -> Item:
    return {
        "id": identifier("cmo", call_id, status, result),
        "type": "program_output",
        "status": status,
        "call_id": call_id,
        "result": result,
    }


def tool_search(seed: str, paths: Sequence[str], found: list[Item]) -> list[Item]:
    by_the_server = {"status": "completed", "call_id": None, "execution": "server"}
    arguments = {"paths": list(paths)}
    call = {"id": identifier("tsc", seed), "type": "tool_search_call", "arguments": arguments}
    output = {"id": identifier("tso", seed), "type": "tool_search_output", "tools": found}
    return [{**call, **by_the_server}, {**output, **by_the_server}]


def message(seed: str, text: str, phase: str, refusal: bool) -> Item:
    part: Item = {"type": "output_text", "annotations": [], "logprobs": [], "text": text}
    return {
        "id": identifier("msg", seed),
        "type": "message",
        "status": "completed",
        "content": [{"type": "refusal", "refusal": text} if refusal else part],
        "phase": phase,
        "role": "assistant",
    }
