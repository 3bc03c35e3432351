"""The continuation loop: send the history, answer the calls, repeat until the model answers."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from openai import OpenAI

from .calls import answer_calls
from .policy import Policy, audit, check_budgets
from .request import checked_options, next_body, opening_items
from .retries import describe, post, without_secrets
from .tools import AnyTool, Mode, by_name, definitions
from .trace import Call, Exchange, Item, Run, RunError, RunInterrupted, Usage, message_text


def run(
    client: OpenAI,
    model: str,
    prompt: str | Sequence[Item],
    tools: Sequence[AnyTool] = (),
    *,
    mode: Mode = "programmatic",
    **options: Any,
) -> Run:
    """Ask the model, and run the calls it makes until it answers or refuses.

    Keywords that name a field of `Policy` (`max_turns`, `max_calls`, `threads`, `user`,
    `authorize`, `approve`, ...) govern the run. All others (`instructions`, `reasoning`, ...)
    go into each request. A failure raises `RunError`, which carries the run so far.
    """
    policy = Policy(**{f.name: options.pop(f.name) for f in fields(Policy) if f.name in options})
    opening, entries = opening_items(prompt), definitions(tools, mode)
    started = Run(model, mode, opening, entries, checked_options(options), policy)
    return _continue(client, started, by_name(tools))


def resume(
    client: OpenAI,
    stopped: Run,
    tools: Sequence[AnyTool],
    *,
    results: Mapping[str, object] | None = None,
    **settings: Any,
) -> Run:
    """Continue a stopped run in place, repeating no finished call.

    The run keeps its policy except for the `settings` given. `results` answers calls by their
    `call_id` without running them.
    """
    named = by_name(tools)
    stopped.policy = replace(stopped.policy, **settings)
    calls = {call.call_id: call for call in stopped.calls}
    for call_id, result in (results or {}).items():
        if call_id not in calls or calls[call_id].name not in named:
            raise ValueError(f"This run has no call {call_id!r} to any of these tools.")
        call = calls[call_id]
        if call.status != "done":
            call.output = named[call.name].signature.serialise(result)
            call.status, call.decision, call.error = "done", "supplied", None
            audit(call, named[call.name])
    return _continue(client, stopped, named)


def _continue(client: OpenAI, run: Run, tools: dict[str, AnyTool]) -> Run:
    run.stopped = None
    try:
        while not run.finished:
            check_budgets(run)
            if unanswered := [call for call in run.calls if call.status != "done"]:
                answer_calls(run, unanswered, tools)
            _exchange(client, run)
    except RunError as error:
        run.stopped = str(error)
        raise
    except KeyboardInterrupt:
        run.stopped = "Interrupted."
        raise RunInterrupted(run) from None
    return run


def _exchange(client: OpenAI, run: Run) -> None:
    started = time.perf_counter()
    retries: list[str] = []
    try:
        response = post(client, next_body(run), run.policy, retries)
    except Exception as error:
        gave_up = f" Gave up after {len(retries) + 1} attempts." if retries else ""
        # Not chained: the SDK's error holds the request's headers.
        raise RunError("service", describe(error, client) + gave_up, run) from None
    try:
        exchange = _read(response, run.unsent)
        ending = _ending(exchange)
    except (AttributeError, KeyError, TypeError):
        raise RunError("service", "The reply is not from the Responses API.", run) from None
    exchange.seconds, exchange.retries = time.perf_counter() - started, retries

    ids = [call.call_id for call in (*run.calls, *exchange.calls)]
    if len(set(ids)) < len(ids):
        exchange.status, exchange.calls = "a repeat of an earlier call_id", []
    run.exchanges.append(exchange)
    if exchange.status != "completed":
        why = response.get("error") or response.get("incomplete_details") or {}
        reason = ": ".join(str(why[key]) for key in ("reason", "code", "message") if why.get(key))
        message = f"The response ended as {exchange.status}" + (f" ({reason})." if reason else ".")
        raise RunError("response", without_secrets(message, client), run)
    run.answer, run.refusal = ending


def _read(response: Item, sent: list[Item]) -> Exchange:
    usage = response.get("usage") or {}
    cached = (usage.get("input_tokens_details") or {}).get("cached_tokens") or 0
    output = response.get("output") or []
    calls = [
        Call(item["call_id"], item["name"], item["arguments"], item.get("caller"))
        for item in output
        if response["status"] == "completed" and item["type"] == "function_call"
    ]
    used = Usage(usage.get("input_tokens") or 0, cached, usage.get("output_tokens") or 0)
    return Exchange(
        sent, output, response["status"], used, bool(response.get("simulated")), calls=calls
    )


def _ending(exchange: Exchange) -> tuple[str | None, str | None]:
    """Return the answer and the refusal in a response. Commentary is neither."""
    messages = [item for item in exchange.output if item["type"] == "message"]
    if refusal := "".join(message_text(message, "refusal") for message in messages):
        return None, refusal
    final = [message for message in messages if message.get("phase") == "final_answer"]
    # A model that labels no phases has answered when a message is its last word.
    if not final and messages and messages[-1] is exchange.output[-1]:
        final = [message for message in messages if not message.get("phase")]
    if exchange.calls or not final:
        return None, None
    return "\n".join(map(message_text, final)), None
