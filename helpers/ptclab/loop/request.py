"""Send a run's request, and add what came back to its trace."""

import time
from typing import Any

from openai import APIConnectionError, APIStatusError, OpenAI

from .failures import advice_on_programs
from .policy import check_client as check_client
from .policy import checked_options as checked_options
from .policy import opening_items as opening_items
from .retries import Status, describe, may_be_billed, name_of, post
from .trace import Call, Exchange, Item, Run, RunError, Usage, message_text

_NOT_THE_API = "The reply is not from the Responses API"


class _NotAResponse(Exception):
    pass


def send(client: OpenAI, run: Run, body: Item) -> list[Item]:
    """Return the items of a completed response, or raise RunError."""
    started = time.perf_counter()
    failures: list[Status] = []
    try:
        response = post(client, body, run.policy, failures)
        exchange = _read(response, run.unsent)
    except KeyboardInterrupt:
        run.lost_requests += 1
        raise
    except _NotAResponse as error:
        has_items = isinstance(response, dict) and "output" in response
        advice = advice_on_programs(run) if has_items else ""
        raise RunError("service", f"{error}{advice}", run) from None
    except Exception as error:
        # Not chained: the SDK's error holds the request's headers.
        raise _service_error(error, client, run, attempts=len(failures)) from None
    finally:
        run.lost_requests += sum(may_be_billed(status) for status in failures)
    exchange.seconds = time.perf_counter() - started
    exchange.retries = [name_of(status) for status in failures]

    call_ids = [call.call_id for call in run.calls + exchange.calls]
    if len(set(call_ids)) < len(call_ids):
        exchange.status, exchange.calls = "a repeat of an earlier call_id", []
    run.exchanges.append(exchange)
    if exchange.status != "completed":
        raise RunError("response", f"The response ended as {exchange.status}{_why(response)}.", run)
    run.unsent = []
    return exchange.output


def _service_error(error: Exception, client: OpenAI, run: Run, attempts: int) -> RunError:
    text = describe(error, client, run.policy.secrets)
    gave_up = f" Gave up after {attempts} attempts." if attempts > 1 else ""
    if isinstance(error, APIStatusError):
        if "output_schema" in f"{error.param} {text}":
            text += _advice_on_output_schemas(run.tools)
        return RunError("service", text + gave_up, run, code=error.code)
    # The words are from this side: the HTTP library, or the function that fetches a token.
    message, _, words = text.partition(": ")
    if not isinstance(error, APIConnectionError):
        message = f"Sending the request raised {message}"
    return RunError("service", message, run, quote=words + gave_up)


def _advice_on_output_schemas(entries: list[Item]) -> str:
    tools = [tool for entry in entries for tool in entry.get("tools", [entry])]
    names = [
        tool["name"]
        for tool in tools
        if "output_schema" in tool and tool["output_schema"].get("type") != "object"
    ]
    if not names:
        return ""
    return (
        f" The service may accept only tools that return an object. Have {', '.join(names)} "
        'return a dict such as {"rows": rows}, and say so with `-> dict` or example=.'
    )


def _read(response: Any, sent: list[Item]) -> Exchange:
    try:
        output = response.get("output") or []
        exchange = Exchange(
            sent,
            output,
            response["status"],
            _usage(response.get("usage") or {}),
            simulated=bool(response.get("simulated")),
            local_runtime=response.get("runtime") == "local",
            no_plan=bool(response.get("no_plan")),
        )
        for item in output:
            if item["type"] == "message":
                message_text(item)  # raises here, and not later, if it is malformed
            elif item["type"] == "function_call" and exchange.status == "completed":
                # A server may leave out a field that is empty. The call is checked before it runs.
                name, arguments = item.get("name") or "", item.get("arguments") or ""
                if not isinstance(name, str) or not isinstance(arguments, str):
                    raise _NotAResponse(
                        f"{_NOT_THE_API}: a call's name and arguments must be text."
                    )
                exchange.calls.append(Call(item["call_id"], name, arguments, item.get("caller")))
    except (AttributeError, KeyError, TypeError):
        reason = _why(response) if isinstance(response, dict) else ""
        raise _NotAResponse(f"{_NOT_THE_API}{reason}.") from None
    return exchange


def _why(response: Item) -> str:
    why = response.get("error") or response.get("incomplete_details")
    if isinstance(why, dict):
        why = ": ".join(str(why[key]) for key in ("reason", "code", "message") if why.get(key))
    return f" ({why})" if why else ""


def _usage(usage: Item) -> Usage:
    details = usage.get("input_tokens_details") or {}
    return Usage(
        input_tokens=usage.get("input_tokens") or 0,
        cached_tokens=details.get("cached_tokens") or 0,
        output_tokens=usage.get("output_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
    )
