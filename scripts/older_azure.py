"""A stand-in for an older Azure deployment, which refuses programs and `include`.

Its refusals are the ones reported in ecryptoguru/lyrashield-engine and microsoft/amplifier#199.
Behind them is the scripted model, which writes its programs by calling `run_javascript`.
"""

import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Thread
from uuid import uuid4

from werkzeug import Request, Response
from werkzeug.serving import make_server

from ptclab.common import PROGRAMS, Item
from ptclab.course.plans import PLANS
from ptclab.simulator import Plan, ScriptedModel
from ptclab.simulator.models.conversation import Conversation
from ptclab.simulator.models.plans import Action, FunctionCall, Program, Say, Search
from ptclab.simulator.models.tokens import count


def older_deployment(plans: Sequence[Plan] = ()) -> Callable[[Request], Response]:
    model = ScriptedModel([*plans, *PLANS])

    def respond(request: Request) -> Response:
        body = request.get_json()
        if refusal := _refusal(body):
            error = {"type": "invalid_request_error", "code": None, **refusal}
            return Response(json.dumps({"error": error}), 400, mimetype="application/json")
        output = [_item(action) for action in model.turn(_with_programs_restored(body))]
        read, written = count(json.dumps(body)), count(json.dumps(output))
        usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        reply = {"status": "completed", "output": output, "usage": usage}
        return Response(json.dumps(reply), mimetype="application/json")

    return respond


@contextmanager
def older_deployment_at_a_url(plans: Sequence[Plan]) -> Iterator[str]:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, Request.application(older_deployment(plans)), True)
    Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}/openai/v1/"
    finally:
        server.shutdown()


def _refusal(body: Item) -> Item | None:
    if PROGRAMS in body.get("tools", []):
        name = "tools.programmatic_tool_calling"
        return {"message": f"Unknown parameter: '{name}'.", "param": name}
    if body.get("include"):
        return {
            "message": "Encrypted content is not supported with this model.",
            "param": "include",
        }
    return None


def _with_programs_restored(body: Item) -> Conversation:
    """Undo the local runtime's translation, as far as the scripted model needs."""
    items = body["input"]
    if isinstance(items, str):
        items = [{"type": "message", "role": "user", "content": items}]
    tools = {tool["name"]: tool for tool in body.get("tools", [])}
    programs = [PROGRAMS] if tools.pop("run_javascript", None) else []
    listing = tools.pop("load_tools", {}).get("description", "")
    for name in re.findall(r"(?m)^([\w-]+): ", listing):
        tools[name] = {"type": "function", "name": name, "defer_loading": True}
    for name in re.findall(r"(?m)^await tools\.(\w+)", str(items[0].get("content"))):
        callers = ["direct", "programmatic"] if name in tools else ["programmatic"]
        tools[name] = {"type": "function", "name": name, "allowed_callers": callers}
    restored = body | {"tools": [*tools.values(), *programs]}
    if body.get("tool_choice") == {"type": "function", "name": "run_javascript"}:
        restored |= {"tool_choice": PROGRAMS, "text": None}

    called = {item["call_id"]: item["name"] for item in items if item["type"] == "function_call"}
    history = []
    for item in items:
        name = called.get(item.get("call_id"))
        if name == "run_javascript":
            history.append(_program_item(item))
        elif name != "load_tools":
            history.append(item)
    return Conversation(restored, history)


def _program_item(item: Item) -> Item:
    if item["type"] == "function_call":
        return item | {"type": "program", "code": json.loads(item["arguments"])["code"]}
    result, failed, _ = item["output"].partition("\nThe program failed")
    status = "incomplete" if failed else "completed"
    return item | {"type": "program_output", "result": result, "status": status}


def _item(action: Action) -> Item:
    match action:
        case Say(text=text):
            content = [{"type": "output_text", "text": text}]
            return {"type": "message", "role": "assistant", "content": content}
        case Program(code=code):
            return _item(FunctionCall("run_javascript", json.dumps({"code": code})))
        case Search(names=names):
            return _item(FunctionCall("load_tools", json.dumps({"names": names})))
        case FunctionCall(name, arguments):
            call_id = f"call_{uuid4().hex}"
            return {
                "type": "function_call",
                "call_id": call_id,
                "name": name,
                "arguments": arguments,
            }
    raise TypeError(f"The scripted model does not make {action}.")
