"""What the caller asks of a run: its policy, prompt and options, checked before any is sent."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from inspect import Parameter, iscoroutinefunction, signature
from typing import Any, TypeVar

import openai
from openai import NOT_GIVEN, AsyncOpenAI

from ..common import Item


@dataclass(frozen=True)
class ProposedCall:
    """What `authorize` and `approve` judge: the very arguments that the function would get."""

    call_id: str
    name: str
    arguments: dict[str, Any]
    origin: str


StopIf = Callable[[Any], str | None]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Policy:
    """The settings that `run` and `resume` take by keyword. `run` says what each one means."""

    max_turns: int = 20
    max_calls: int = 500
    stop_if: StopIf | None = None
    threads: int = 1
    tool_timeout: float | None = None
    retry_budget: float = 120.0
    on_wait: Callable[[str], object] = print
    show_errors: bool = False
    user: Any = field(default=None, repr=False)
    authorize: Callable[[Any, ProposedCall], bool] | None = None
    approve: Callable[[ProposedCall], bool | None] | None = None
    timeout: float | None = None
    extra_headers: Mapping[str, str] | None = field(default=None, repr=False)
    extra_query: Mapping[str, str] | None = field(default=None, repr=False)

    @property
    def uses_threads(self) -> bool:
        """False where calls run one at a time, in the thread that called `run`."""
        return self.threads > 1 or (self.threads > 0 and self.tool_timeout is not None)

    @property
    def secrets(self) -> list[str]:
        """Values that must not appear in an error's text."""
        return [*(self.extra_headers or {}).values(), *(self.extra_query or {}).values()]

    def __post_init__(self) -> None:
        for name in ("max_turns", "max_calls", "threads", "tool_timeout", "retry_budget"):
            value = getattr(self, name)
            left_out = value is None and name == "tool_timeout"
            if not left_out and not (isinstance(value, int | float) and value >= 0):
                raise ValueError(f"{name} must be a number, zero or more, not {value!r}.")
        if not isinstance(self.show_errors, bool):
            raise TypeError(f"show_errors must be True or False, not {self.show_errors!r}.")
        for name in ("on_wait", "stop_if", "authorize", "approve"):
            value = getattr(self, name)
            left_out = value is None and name != "on_wait"
            if not left_out and (not callable(value) or iscoroutinefunction(value)):
                raise TypeError(f"{name} must be an ordinary function, not {value!r}.")


POLICY_KEYWORDS = [field.name for field in fields(Policy)]


def policy_settings(keywords: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in keywords.items() if value is not NOT_GIVEN}
    return {name: value for name, value in given.items() if name in POLICY_KEYWORDS}


def lists_policy_keywords(*, with_defaults: bool = True) -> Callable[[Function], Function]:
    """Show `Policy`'s fields in Shift+Tab and `help`, for a function that takes them in `**`."""

    def decorate(function: Function) -> Function:
        own = signature(function)
        *named, the_rest = own.parameters.values()
        defaults = {each.name: each.default for each in fields(Policy)}
        added = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=value if with_defaults else NOT_GIVEN)
            for name, value in defaults.items()
            if name not in own.parameters
        ]
        vars(function)["__signature__"] = own.replace(parameters=[*named, *added, the_rest])
        return function

    return decorate


def check_client(client: object) -> None:
    if isinstance(client, AsyncOpenAI) or not hasattr(client, "with_options"):
        raise TypeError(
            f"The client must be synchronous, such as OpenAI(...), not a {type(client).__name__}. "
            "`client, model = connect()` gives you one. In async code, use asyncio.to_thread."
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


_SET_BY_RUN = ("model", "input", "tools", "parallel_tool_calls")
_MUST_BE_OFF = ("store", "previous_response_id", "conversation", "stream", "background")


def checked_options(keywords: Item, also: Sequence[str] = ()) -> Item:
    """Return the options to send, refusing a mistyped name and any that would break the loop.

    `also` names the caller's own keywords, to be suggested for a typo.
    """
    parameters = openai.types.responses.response_create_params.ResponseCreateParamsNonStreaming
    known = [*parameters.__annotations__, "extra_body"]
    options = {name: value for name, value in keywords.items() if name not in POLICY_KEYWORDS}
    for name in options:
        if name not in known:
            raise TypeError(_unknown_keyword(name, {*also, "mode", *POLICY_KEYWORDS, *known}))
    options |= options.pop("extra_body", None) or {}
    for name, value in options.items():
        if name in _SET_BY_RUN or (name in _MUST_BE_OFF and value):
            raise ValueError(
                f"run() does not take {name}={value!r}. It keeps its own history, waits for whole "
                "responses, and makes each request from its model, prompt, tools and mode."
            )
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise TypeError(f"{name}= goes into the request, so its value must be JSON.") from None
    return options


def _unknown_keyword(name: str, known: set[str]) -> str:
    usable = known - {name, *_SET_BY_RUN, *_MUST_BE_OFF}
    near = " or ".join(f"{each}=" for each in get_close_matches(name, usable, n=2))
    guess = f" Did you mean {near}?" if near else ""
    return (
        f"Unexpected keyword {name}=.{guess} "
        f"To send an option that the SDK does not know, use extra_body={{{name!r}: ...}}."
    )
