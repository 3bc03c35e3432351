"""The exercises of lesson 9: production."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from random import Random
from typing import Any

from openai import OpenAI

from ...loop.run import resume, run
from ...loop.trace import Item, Run, RunError
from ...simulator import Plan
from ...tools.record import AnyTool, Mode
from ...tools.tool import tool
from ...tools.toolset import definitions
from ..offline import scripted
from ..tools import get_demand, get_inventory
from .exercise import Case, Exercise, Facts, Mistake, Words, describe_arguments, listed, result_of
from .observers import RecordingSimulator, brief, call_as_tool, is_list_of_dicts, sent_to_simulator
from .trial import stop

Bank = Callable[[int], str]
Payment = tuple[str, int, type[Exception] | None]
"""A key, an amount, and what `send_money` raises if it is called."""


def pay_once_only(ledger: dict[object, Any], key: object, amount: int, send_money: Bank) -> str:
    if key not in ledger:
        ledger[key] = {"amount": amount}
        ledger[key]["receipt"] = send_money(amount)
    if amount != ledger[key]["amount"]:
        raise ValueError("The key was used for another amount.")
    if "receipt" not in ledger[key]:
        raise RuntimeError("The money may have gone.")
    return str(ledger[key]["receipt"])


def forgets_failures(ledger: dict[object, Any], key: str, amount: int, send_money: Bank) -> str:
    if key not in ledger:
        ledger[key] = {"amount": amount, "receipt": send_money(amount)}
    return pay_once_only(ledger, key, amount, send_money)


def ignores_the_amount(ledger: dict[object, Any], key: str, amount: int, send_money: Bank) -> str:
    return pay_once_only(ledger, key, ledger.get(key, {}).get("amount", amount), send_money)


def payment_series(dice: Random) -> Iterator[Case]:
    errors = (None, None, None, None, TimeoutError, ConnectionError, KeyError)
    for length in (1, 2, 2, 3, 3, 4, 5, 7) * 8:
        payments: list[Payment] = []
        for _ in range(length):
            key = dice.choice("aab")
            seen = any(key == earlier[0] for earlier in payments)
            payments.append(
                (key, dice.choice((50, 50, 50, 70)), None if seen else dice.choice(errors))
            )
        yield {"payments": payments}


def describe_payments(payments: list[Payment]) -> str:
    lines = [
        f"call {number}: key {key!r}, amount {amount}"
        + (f", and send_money raises {error.__name__}" if error else "")
        for number, (key, amount, error) in enumerate(payments, 1)
    ]
    return "\n".join(["The ledger starts empty.", *lines])


def observe_paying(attempt: Callable[..., object], payments: list[Payment]) -> Facts:
    ledger: dict[object, Any] = {}
    sent: list[int] = []
    in_doubt: dict[str, int] = {}
    facts: Facts = {}

    def send_money(amount: int, error: type[Exception] | None) -> str:
        sent.append(amount)
        if error:
            raise error("the bank did not reply")
        return f"receipt {len(sent)}"

    for number, (key, amount, error) in enumerate(payments, 1):
        result = result_of(attempt, ledger, key, amount, partial(send_money, error=error))
        # The task allows either exception for a new amount after a payment that raised.
        if in_doubt.get(key, amount) != amount and isinstance(result, ValueError | RuntimeError):
            result = Words("raises ValueError or RuntimeError")
        if error:
            in_doubt[key] = amount
        facts[f"call {number}"] = result
    return facts | {"the amounts sent": sent}


STEPS_QUESTION = "Take every step."
ALWAYS = 1_000
MAX_TRIES = 12


def persevere(
    client: OpenAI,
    model: str,
    question: str,
    tools: Sequence[AnyTool],
    tries: int = 3,
    afresh: bool = False,
) -> Run:
    stopped = None
    for tried in count(1):
        try:
            if stopped is None or afresh:
                return run(client, model, question, tools)
            return resume(client, stopped, tools)
        except RunError as error:
            if tried == tries:
                raise
            stopped = error.run
    raise AssertionError


def hides_the_error(*arguments: Any) -> Run | None:
    result = result_of(persevere, *arguments)
    return result if isinstance(result, Run) else None


def flaky_runs(dice: Random) -> Iterator[Case]:
    for failures in ([0], [1], [2], [ALWAYS], [0, 1], [0, 2], [1, 1], [2, 1], [0, ALWAYS]):
        yield {"failures": failures, "cut_off": False}
    yield {"failures": [0, dice.randint(0, 1)], "cut_off": True}


def describe_flaky_run(failures: list[int], cut_off: bool) -> str:
    habits = {0: "works", 1: "fails once, then works", 2: "fails twice, then works"}
    steps = [
        f"step({n}) {habits.get(times, 'fails every time it is called')}"
        for n, times in enumerate(failures, 1)
    ]
    ending = "\nThe second response is cut off, which stops the run too." if cut_off else ""
    return "\n    ".join(["A program calls the tool `step`:", *steps]) + ending


def observe_persevering(
    attempt: Callable[..., object], failures: list[int], cut_off: bool
) -> Facts:
    ran: Counter[int] = Counter()
    failed = count(1)

    @tool
    def step(number: int) -> int:
        """Take one step."""
        ran[number] += 1
        if ran[number] == MAX_TRIES:
            stop(f"it tried step({number}) {MAX_TRIES} times, and did not give up")
        if ran[number] <= failures[number - 1]:
            raise ConnectionError(f"failure {next(failed)}")
        return number

    def edit(response: Item) -> Item:
        cut = cut_off and len(service.bodies) == 2
        return response | {"status": "incomplete", "output": []} if cut else response

    program = f"for (let n = 1; n <= {len(failures)}; n++) await tools.step({{ number: n }});"
    service = RecordingSimulator([Plan(STEPS_QUESTION, f"{program} text('Done.');")], edit=edit)
    result = result_of(attempt, service.client, "my-gpt", STEPS_QUESTION, [step])
    if isinstance(result, Run):
        result = Words("the finished run" if result.answer == "Done." else "an unfinished run")
    elif isinstance(result, RunError) and (failure := re.search(r"failure \d+", str(result))):
        result = Words(f"raises the RunError for {failure[0]}")
    elif isinstance(result, Exception):
        return {"result": result}
    return {
        "result": result,
        "times that each step ran": [ran[n + 1] for n in range(len(failures))],
    }


STREAM_QUESTION = "Compare inventory with demand for sku_123."
STREAM_TOOLS: list[AnyTool] = [get_inventory, get_demand]


class Events(list[Any]):
    """A list, as in the lesson, that `next` can also read, as it can the SDK's stream."""

    def __next__(self) -> Any:
        if not self:
            raise StopIteration
        return self.pop(0)


def collect(
    events: list[Any],
    # Each known mistake replaces one of these parts.
    moment: str = "done",
    as_dict: Callable[[Any], object] = lambda item: item.to_dict(mode="json", exclude_none=True),
    is_whole: Callable[[str], bool] = lambda last: last == "response.completed",
) -> list[object]:
    if not is_whole(events[-1].type):
        raise RuntimeError("The stream did not complete.")
    return [as_dict(e.item) for e in events if e.type == f"response.output_item.{moment}"]


def streams(dice: Random) -> Iterator[Case]:
    def stream(mode: Mode, faults: Sequence[str] = (), habits: Sequence[str] = ()) -> list[Any]:
        client, model = scripted(faults=faults, habits=habits)
        body = {"input": STREAM_QUESTION, "tools": definitions(STREAM_TOOLS, mode), "store": False}
        return list(client.responses.create(model=model, stream=True, extra_body=body))

    whole: list[tuple[Mode, list[Any]]] = [
        ("programmatic", stream("programmatic")),
        ("programmatic", stream("programmatic", ["async_field"], ["commentary"])),
        ("parallel", stream("parallel")),
    ]
    incomplete = stream("parallel", ["cut_off"])[-1]
    failed = incomplete.model_copy(deep=True, update={"type": "response.failed"})
    failed.response.status = "failed"
    for mode, events in whole:
        cuts = (len(events) - 1, dice.randrange(3, len(events) - 1), 1)
        endings = [[*events[:-1], ending] for ending in (incomplete, failed)]
        for each in (events, *(events[:cut] for cut in cuts), *endings):
            yield {"events": each, "mode": mode}


def describe_stream(events: list[Any], mode: Mode) -> str:
    told = [
        Words(f"{e.type} ({e.item.type})" if hasattr(e, "item") else e.type)
        for e in events
        if not e.type.endswith(".delta")
    ]
    return f"{describe_arguments(events=told)}\n(Events that end in .delta are not shown.)"


def observe_collecting(attempt: Callable[..., object], events: list[Any], mode: Mode) -> Facts:
    finished = [
        e.item.to_dict(mode="json") for e in events if e.type == "response.output_item.done"
    ]
    completed = events[-1].type == "response.completed"
    yours: Any = listed(attempt(Events(events)))
    if not is_list_of_dicts(yours):
        return {"result": yours}
    if not completed:
        return {"result": Words("a list")}
    outputs = [
        {
            "type": "function_call_output",
            "call_id": item["call_id"],
            "output": output_of(item),
            "caller": item.get("caller"),
        }
        for item in finished
        if item["type"] == "function_call"
    ]
    question = {"type": "message", "role": "user", "content": STREAM_QUESTION}
    tools = definitions(STREAM_TOOLS, mode)
    originals = without_nulls(finished)
    return {
        "result": [compared(item, originals) for item in without_nulls(yours)],
        "sent back, it is": sent_to_simulator(input=[question, *yours, *outputs], tools=tools),
    }


def output_of(call: Item) -> str:
    called = next(each for each in STREAM_TOOLS if each.name == call["name"])
    return json.dumps(call_as_tool(called, **json.loads(call["arguments"])))


def compared(item: Item, originals: list[Item]) -> Words:
    """Name an item, and any fields in which it differs from the finished item with its id."""
    original = next((each for each in originals if each["id"] == item.get("id")), None)
    if original is None:
        return Words(f"{brief(item)} (without the `id` of a finished item)")
    fields = sorted(f"`{key}`" for key in item | original if item.get(key) != original.get(key))
    return Words(f"{brief(item)} (differs in {', '.join(fields)})") if fields else brief(item)


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


EXERCISES = {
    "9.1": Exercise(
        pay_once_only,
        payment_series,
        observe=observe_paying,
        describe=describe_payments,
        raises=(ValueError, RuntimeError),
        mistakes=[
            Mistake(
                "After a payment that raised, you pay again. Write to the ledger before you pay.",
                forgets_failures,
            ),
            Mistake("You do not compare a known key's amount with the first.", ignores_the_amount),
            Mistake(
                "You treat a known key with a new amount as a new payment. Raise ValueError.",
                lambda ledger, key, amount, pay: pay_once_only(ledger, (key, amount), amount, pay),
            ),
            Mistake(
                "You pay again for a key that has been paid. Each call must look in the `ledger` "
                "that it is given, and record its payment in that same dict.",
                lambda ledger, key, amount, pay: pay(amount),
            ),
        ],
    ),
    "9.2": Exercise(
        persevere,
        flaky_runs,
        observe=observe_persevering,
        describe=describe_flaky_run,
        mistakes=[
            Mistake(
                "You start a new run each time, so finished calls run again. Use `resume`.",
                partial(persevere, afresh=True),
            ),
            Mistake("You give up after two tries. Make three.", partial(persevere, tries=2)),
            Mistake(
                "You make four tries. The first `run` is one of the three.",
                partial(persevere, tries=4),
            ),
            Mistake("After the third try, let the RunError out.", hides_the_error),
            Mistake(
                "You return the run's answer. Return the run itself.",
                lambda *arguments: persevere(*arguments).answer,
            ),
        ],
    ),
    "9.3": Exercise(
        collect,
        streams,
        observe=observe_collecting,
        describe=describe_stream,
        raises=(RuntimeError,),
        mistakes=[
            Mistake(
                "An item in an `added` event is not finished. Take it from its `done` event.",
                partial(collect, moment="added"),
            ),
            Mistake(
                "`model_dump` writes `async` as `async_`, which is refused. Use `to_dict`.",
                partial(collect, as_dict=lambda item: item.model_dump(exclude_none=True)),
            ),
            Mistake(
                "You return the SDK's objects. Turn each into a dict with `to_dict`.",
                partial(collect, as_dict=lambda item: item),
            ),
            Mistake(
                "You never check that a `response.completed` event came.",
                partial(collect, is_whole=lambda last: True),
            ),
            Mistake(
                "A stream can break off with no error event. Insist on `response.completed`.",
                partial(
                    collect,
                    is_whole=lambda last: last not in ("response.failed", "response.incomplete"),
                ),
            ),
        ],
    ),
}
