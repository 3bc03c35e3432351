"""The exercises of lesson 3: the continuation loop."""

import copy
import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from random import Random
from typing import Any

from openai import OpenAI

from ...loop.run import run
from ...loop.trace import Item, Run, message_text
from ...simulator import Plan
from ...tools.record import AnyTool, Mode
from ...tools.tool import tool
from ...tools.toolset import definitions
from ..offline import scripted
from ..tools import get_demand, get_inventory
from .exercise import Case, Exercise, Facts, Mistake, Words, describe_arguments, listed, result_of
from .observers import (
    ACCEPTED,
    RecordingSimulator,
    brief,
    is_list_of_dicts,
    parsed,
    post,
    sent_to_simulator,
)

Results = dict[str, object]
Functions = Mapping[str, Callable[..., object]]
NextInput = Callable[[list[Item], list[Item], Results], list[Item]]

QUESTION = "What does my basket come to?"
CHATTY = ("commentary", "late_answer")


# The lesson's own functions have other names, so an answer that uses those cannot pass.
@tool
def get_price(sku: str) -> dict[str, Any]:
    """Return the price of a SKU."""
    return {"dollars": sum(map(ord, sku)) % 50, "on_offer": False}


@tool
def get_postage(sku: str, city: str) -> dict[str, Any]:
    """Return the price of sending a SKU to a city."""
    return {"dollars": len(sku) + 2 * len(city), "note": None}


TOOLS: list[AnyTool] = [get_price, get_postage]


def basket(rounds: list[int]) -> Plan:
    """A plan whose program pauses once for each round, with that many calls."""
    program = f"""
    let total = 0, made = 0;
    for (const size of {rounds}) {{
      const calls = Array.from({{ length: size }}, () => made++ % 2
        ? tools.get_postage({{ city: "Lyon", sku: `sku_${{total + made}}` }})
        : tools.get_price({{ sku: `sku_${{total + made}}` }}));
      for (const result of await Promise.all(calls)) total += result.dollars;
    }}
    text(`It comes to ${{total}} dollars.`);
    """
    return Plan(QUESTION, program)


def basket_run(rounds: list[int], mode: Mode, habits: tuple[str, ...] = ()) -> Run:
    return run(*scripted([basket(rounds)], habits=habits), QUESTION, TOOLS, mode=mode, threads=0)


def only(kind: str, items: list[Item]) -> list[Item]:
    return [item for item in items if item["type"] == kind]


def reply(call: Item, result: object) -> Item:
    output = {"type": "function_call_output", "call_id": call["call_id"]}
    output["output"] = json.dumps(result)
    return output | {"caller": call["caller"]} if "caller" in call else output


def next_input(
    history: list[Item],
    items: list[Item],
    results: Results,
    reply: Callable[[Item, object], Item] = reply,
    dropped: tuple[str, ...] = (),
) -> list[Item]:
    replies = [reply(call, results[call["call_id"]]) for call in only("function_call", items)]
    return history + [item for item in items if item["type"] not in dropped] + replies


def replying_without(key: str) -> NextInput:
    def partial_reply(call: Item, result: object) -> Item:
        return {name: value for name, value in reply(call, result).items() if name != key}

    return partial(next_input, reply=partial_reply)


def replying_with(change: Callable[[Item, object], Item]) -> NextInput:
    return partial(
        next_input, reply=lambda call, result: reply(call, result) | change(call, result)
    )


WRONG_INPUTS: list[tuple[str, NextInput]] = [
    ("Copy `caller` from each call onto its output.", replying_without("caller")),
    ('Each output needs "type": "function_call_output".', replying_without("type")),
    (
        "An `output` must be JSON text, not the value itself: use json.dumps.",
        replying_with(lambda call, result: {"output": result}),
    ),
    (
        "`str` writes a value as Python does, which is not JSON: use json.dumps.",
        replying_with(lambda call, result: {"output": str(result)}),
    ),
    (
        "A direct call has no `caller`. Copy it only where there is one.",
        replying_with(lambda call, result: {"caller": call["caller"]}),
    ),
    (
        "You copy the whole call into its output, which has no `name` or `arguments`.",
        partial(next_input, reply=lambda call, result: call | reply(call, result)),
    ),
    (
        "Of the response's items you keep only the calls. Every item goes back, in order.",
        partial(next_input, dropped=("reasoning", "program", "program_output", "message")),
    ),
    (
        "You leave out the response's items. They go back too, before your outputs.",
        lambda history, items, results: history + next_input([], items, results)[len(items) :],
    ),
]


def steps_of_runs(dice: Random) -> Iterator[Case]:
    runs = [
        basket_run([1, 2], "programmatic"),
        basket_run([1, 3], "parallel"),
        basket_run([dice.randint(3, 4), 1], "programmatic", ("two_programs", *CHATTY)),
        basket_run([2], "parallel", CHATTY),
    ]
    for done in runs:
        history: list[Item] = []
        for exchange in done.exchanges[:-1]:
            history = history + exchange.sent
            yield step(history, exchange.output, done.tools)
            history = history + exchange.output
    yield step_with_both_callers(runs[0], runs[1])


def step(history: list[Item], items: list[Item], tools: list[Item]) -> Case:
    ids = list(short_ids(items))
    values: list[object] = [{"dollars": 12, "on_offer": False}, {"dollars": 7, "note": None}]
    if len(ids) > 2:  # any value is a result, even one that Python counts as false
        values = [0, None, "in stock", []]
    results = dict(zip(ids[1:] + ids[:1], values, strict=False))  # not in the calls' order
    return {"history": history, "items": items, "results": results, "tools": tools}


def step_with_both_callers(programmatic: Run, parallel: Run) -> Case:
    """A response in which a direct call follows a program's call."""
    start = programmatic.exchanges[0]
    direct = only("function_call", parallel.exchanges[0].output)[0]
    direct = direct | {"id": "fc_direct", "call_id": "call_direct"}
    both = {"allowed_callers": ["direct", "programmatic"]}
    tools = [entry | both if "name" in entry else entry for entry in programmatic.tools]
    return step(start.sent, [*start.output, direct], tools)


def short_ids(items: list[Item]) -> dict[str, Words]:
    calls = enumerate(only("function_call", items), 1)
    return {call["call_id"]: Words(f"<id of call {number}>") for number, call in calls}


def with_short_ids(words: Words, items: list[Item]) -> Words:
    text = words.text
    for call_id, short in short_ids(items).items():
        text = text.replace(call_id, short.text)
    return Words(text)


def pairs_by_position(history: list[Item], items: list[Item], results: Results) -> list[Item]:
    return next_input(history, items, dict(zip(short_ids(items), results.values(), strict=True)))


def describe_step(history: list[Item], items: list[Item], results: Results, tools: object) -> str:
    briefly = {"history": list(map(brief, history)), "items": list(map(brief, items))}
    ids = short_ids(items)
    return describe_arguments(**briefly, results={ids[key]: results[key] for key in results})


def observe_next_input(
    attempt: NextInput, history: list[Item], items: list[Item], results: Results, tools: list[Item]
) -> Facts:
    yours: Any = listed(attempt(*copy.deepcopy((history, items, results))))
    if not is_list_of_dicts(yours):
        return {"result": yours}
    if (verdict := sent_to_simulator(input=yours, tools=tools)) != ACCEPTED:
        return {"result": with_short_ids(verdict, items)}
    outputs = [
        item
        for item in yours
        if item.get("type") == "function_call_output" and item["call_id"] in results
    ]
    return {
        "result": ACCEPTED,
        "the items that you send back": [
            brief(item) if item in history + items else Words(f"{brief(item)} (changed)")
            for item in yours
            if item not in outputs
        ],
        "the outputs, parsed": {
            short_ids(items)[item["call_id"]]: parsed(item["output"]) for item in outputs
        },
    }


def from_a_program(item: Item) -> bool:
    return "caller" in item or item["type"] == "program_output"


def model_turns(responses: list[list[Item]], free: Callable[[Item], bool] = from_a_program) -> int:
    return sum(not all(free(item) for item in items) for items in responses)


def without_reasoning(items: list[Item]) -> list[Item]:
    return [item for item in items if item["type"] != "reasoning"]


def conversations(dice: Random) -> Iterator[Case]:
    runs = [
        basket_run([1, 2, 1], "programmatic"),
        basket_run([1, 2], "parallel"),
        basket_run([1], "parallel", CHATTY),
        basket_run([2, 1], "programmatic", ("late_answer",)),
        basket_run([1, 1], "programmatic", ("two_programs", *CHATTY)),
    ]
    whole = [[exchange.output for exchange in done.exchanges] for done in runs]
    whole += [[without_reasoning(items) for items in responses] for responses in whole]
    for responses in whole:
        for length in range(1, len(responses) + 1):
            yield {"responses": responses[:length]}
        yield {"responses": responses + dice.choice(whole)}  # the user asks a second question


def describe_responses(responses: list[list[Item]]) -> str:
    return describe_arguments(responses=[list(map(brief, items)) for items in responses])


def final_words(items: list[Item], commentary_counts: bool = False) -> str | None:
    said = [m for m in only("message", items) if commentary_counts or m["phase"] != "commentary"]
    return message_text(said[-1]) if said and not only("function_call", items) else None


def run_call(functions: Functions, call: Item) -> object:
    return functions[call["name"]](**json.loads(call["arguments"]))


def ask_within(
    client: OpenAI,
    model: str,
    question: str,
    tools: list[Item],
    functions: Functions,
    max_calls: int,
    *,
    # Each known mistake replaces one of these parts.
    final_words: Callable[[list[Item]], str | None] = final_words,
    counted: Callable[[int, int], int] = lambda before, now: before + now,
    run_call: Callable[[Functions, Item], object] = run_call,
    next_input: NextInput = next_input,
    max_requests: int = 30,
) -> str:
    history: list[Item] = [{"type": "message", "role": "user", "content": question}]
    made = 0
    for _ in range(max_requests):
        items = post(client, model=model, input=history, tools=tools)["output"]
        if (words := final_words(items)) is not None:
            return words
        calls = only("function_call", items)
        if calls and counted(made, len(calls)) > max_calls:
            raise RuntimeError("Too many calls.")
        made += len(calls)
        history = next_input(history, items, {c["call_id"]: run_call(functions, c) for c in calls})
    raise RuntimeError("No answer.")


def sending(other_tools: list[Item]) -> Callable[..., str]:
    return lambda client, model, question, tools, functions, max_calls: ask_within(
        client, model, question, other_tools, functions, max_calls
    )


def budgets(dice: Random) -> Iterator[Case]:
    several = dice.randint(3, 5)
    for rounds, max_calls, mode, habits in [
        ([1], 1, "programmatic", ()),
        ([1], 0, "programmatic", ()),
        ([2], 5, "programmatic", CHATTY),
        ([2], 2, "parallel", CHATTY),
        ([several], several - 1, "parallel", ()),
        ([1, several], several, "programmatic", ()),
        ([2, 1, 2], 4, "programmatic", CHATTY),
        ([1, 1], 2, "programmatic", CHATTY),
        ([1] * 12, 12, "programmatic", ()),
    ]:
        yield {"rounds": rounds, "max_calls": max_calls, "mode": mode, "habits": habits}


def describe_budget(rounds: list[int], max_calls: int, mode: Mode, habits: tuple[str, ...]) -> str:
    caller = "a program" if mode == "programmatic" else "the model"
    return (
        f"max_calls = {max_calls}, and `functions` has get_price and get_postage.\n"
        f"The numbers of calls that {caller} makes, response by response, are {rounds}."
        + ("\nThe model makes commentary, and answers in a response of its own." if habits else "")
    )


def observe_loop(
    attempt: Callable[..., object],
    rounds: list[int],
    max_calls: int,
    mode: Mode,
    habits: tuple[str, ...],
) -> Facts:
    service, ran = RecordingSimulator([basket(rounds)], habits), []

    def price(sku: str) -> object:
        ran.append(f"get_price({sku!r})")
        return get_price(str(sku))

    def postage(sku: str, city: str) -> object:
        ran.append(f"get_postage({sku!r}, {city!r})")
        return get_postage(str(sku), str(city))

    functions = {"get_price": price, "get_postage": postage}
    tools = definitions(TOOLS, mode)
    result = result_of(attempt, service.client, "my-gpt", QUESTION, tools, functions, max_calls)
    if isinstance(result, Exception) and not isinstance(result, RuntimeError):
        return {"result": result}
    sent = {
        entry.get("name", entry["type"]) for b in service.bodies for entry in b.get("tools") or []
    }
    return {
        "result": result,
        "the calls that ran, sorted": [Words(call) for call in sorted(ran)],
        "the tools in your requests": sent,
        "the `model` in your requests": {body["model"] for body in service.bodies},
    }


EXERCISES = {
    "3.1": Exercise(
        next_input,
        steps_of_runs,
        observe=observe_next_input,
        describe=describe_step,
        mistakes=[
            *(Mistake(diagnosis, wrong) for diagnosis, wrong in WRONG_INPUTS),
            Mistake(
                "You leave out the history. The service remembers nothing, so it goes first.",
                lambda history, items, results: next_input([], items, results),
            ),
            Mistake(
                "A result that is a string needs json.dumps too, which puts quotes around it.",
                replying_with(lambda _, value: {"output": value} if isinstance(value, str) else {}),
            ),
            Mistake(
                "You pair results with calls by position. Look each one up by its `call_id`.",
                pairs_by_position,
            ),
        ],
    ),
    "3.2": Exercise(
        model_turns,
        conversations,
        describe=describe_responses,
        mistakes=[
            Mistake("You count every response, even one that only resumes a program.", len),
            Mistake(
                "A `program_output` has no `caller`, but it comes from the program too.",
                partial(model_turns, free=lambda item: "caller" in item),
            ),
            Mistake(
                "A call with no `caller` was made by the model, so its response is a model turn.",
                partial(
                    model_turns, free=lambda i: i["type"] in ("function_call", "program_output")
                ),
            ),
            Mistake(
                "The model writes the `program` item, so a response that has one is a model turn.",
                partial(model_turns, free=lambda i: from_a_program(i) or i["type"] == "program"),
            ),
            Mistake(
                "One item from the model makes a model turn, even beside items from a program.",
                lambda responses: sum(not any(map(from_a_program, items)) for items in responses),
            ),
        ],
    ),
    "3.3": Exercise(
        ask_within,
        budgets,
        observe=observe_loop,
        describe=describe_budget,
        raises=(RuntimeError,),
        mistakes=[
            *(
                Mistake(diagnosis, partial(ask_within, next_input=wrong))
                for diagnosis, wrong in WRONG_INPUTS
            ),
            Mistake("Your requests have no tools. Send `tools` with each one.", sending([])),
            Mistake(
                "You send the lesson's TOOLS. Pass `tools` to `send`, as its fourth argument.",
                sending(definitions([get_inventory, get_demand])),
            ),
            Mistake(
                "You look for the function somewhere other than in `functions`. The lesson's "
                "`reply_to` does that: it uses FUNCTIONS.",
                partial(ask_within, run_call=lambda functions, call: run_call({}, call)),
            ),
            Mistake(
                "`arguments` is JSON text. Parse it, and pass its keys by name with **.",
                partial(ask_within, run_call=lambda named, c: named[c["name"]](c["arguments"])),
            ),
            Mistake(
                'You stop at a message whose `phase` is "commentary". The answer comes later.',
                partial(ask_within, final_words=partial(final_words, commentary_counts=True)),
            ),
            Mistake(
                "You limit each response's calls. The limit is on the total of all responses.",
                partial(ask_within, counted=lambda before, now: now),
            ),
            Mistake(
                "A total of exactly `max_calls` is allowed.",
                partial(ask_within, counted=lambda before, now: before + now + 1),
            ),
            Mistake(
                "Twelve awaits take more than ten requests, and your loop gives up at ten.",
                partial(ask_within, max_requests=10),
            ),
        ],
    ),
}
