"""Check what the caller passes for a run's requests, before anything is sent."""

import json
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import openai
from openai import AsyncOpenAI

from ..common import Item
from .policy import POLICY_KEYWORDS

_SET_BY_RUN = {
    "store": "a run keeps its own history",
    "previous_response_id": "a run keeps its own history",
    "conversation": "a run keeps its own history",
    "background": "a run waits for each response",
    "stream": "a run waits for whole responses",
    "parallel_tool_calls": "mode= decides that",
    "input": "the prompt is the input",
    "tools": "the tools come from the fourth argument",
    "model": "the model comes from the second argument",
}
_MAY_BE_SWITCHED_OFF = ("store", "stream", "background")


def check_client(client: object) -> None:
    if isinstance(client, AsyncOpenAI):
        raise TypeError(
            "The client must be synchronous: pass OpenAI(...), not AsyncOpenAI(...). "
            "From async code, use `await asyncio.to_thread(run, client, ...)`."
        )
    if not hasattr(client, "with_options"):
        raise TypeError(
            f"The first argument must be an OpenAI client, not a {type(client).__name__}. "
            "`client, model = connect()` gives you one."
        )


def opening_items(prompt: str | Sequence[Item]) -> list[Item]:
    items = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
    if not prompt or not all(isinstance(item, dict) for item in items):
        raise ValueError("The prompt must be some text, or a list of input items as dicts.")
    items = [{"type": "message", **item} for item in items]  # a project endpoint insists on `type`
    answered = {item.get("call_id") for item in items if item["type"] == "function_call_output"}
    for item in items:
        if item["type"] == "function_call" and item.get("call_id") not in answered:
            raise ValueError(
                f"The prompt holds a call to {item.get('name')} that has no output, so the service "
                "would refuse it. Finish the stopped run first, with "
                "resume(client, stopped, tools), and then add your message to its items."
            )
    return items


def checked_options(keywords: Item, also: Sequence[str] = ()) -> Item:
    """Return the options to send, refusing a mistyped name and any that would break the loop.

    `also` names the caller's own keywords, to be suggested for a typo.
    """
    options = {name: value for name, value in keywords.items() if name not in POLICY_KEYWORDS}
    for name in options:
        if name not in _options():
            raise TypeError(_unknown_keyword(name, [*also, "mode", *POLICY_KEYWORDS, *_options()]))
    options |= options.pop("extra_body", None) or {}
    for name, value in options.items():
        switched_off = name in _MAY_BE_SWITCHED_OFF and not value
        if name in _SET_BY_RUN and not switched_off:
            raise ValueError(f"run() does not take {name}={value!r}: {_SET_BY_RUN[name]}.")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise TypeError(f"{name}= goes into the request, so its value must be JSON.") from None
    return options


def _unknown_keyword(name: str, known: list[str]) -> str:
    usable = {each for each in known if each != name and each not in _SET_BY_RUN}
    near = " or ".join(f"{each}=" for each in get_close_matches(name, usable, n=2))
    guess = f" Did you mean {near}?" if near else ""
    return (
        f"Unexpected keyword {name}=.{guess} "
        f"To send an option that the SDK does not know, use extra_body={{{name!r}: ...}}."
    )


def unforced(tool_choice: Any) -> Any:
    """Return a `tool_choice` that allows the same tools, and also allows an answer."""
    if isinstance(tool_choice, dict) and tool_choice.get("type") == "allowed_tools":
        return tool_choice | {"mode": "auto"}
    return "none" if tool_choice == "none" else "auto"


def _options() -> list[str]:
    parameters = openai.types.responses.response_create_params.ResponseCreateParamsNonStreaming
    return [*parameters.__annotations__, "extra_body"]
