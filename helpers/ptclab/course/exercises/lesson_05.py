"""The exercises of lesson 5: plain, parallel and programmatic calling."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

from ...loop.trace import Item
from ...tools.record import MODES
from .exercise import Case, Exercise, Facts, Mistake, describe_arguments, listed
from .trial import stop

Functions = Mapping[str, Callable[..., object]]
MOST_CALLS = 5  # the fewest threads that a ThreadPoolExecutor has by default


def run_one(call: Item, functions: Functions) -> object:
    return functions[call["name"]](**json.loads(call["arguments"]))


def run_all(calls: list[Item], functions: Functions) -> list[object]:
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: run_one(call, functions), calls))


def batches(dice: Random) -> Iterator[Case]:
    for size in (1, 2, 2, 3, 4, MOST_CALLS):
        calls = []
        for number in dice.sample(range(101, 131), size):
            name = dice.choice(("get_price", "get_postage"))
            city = {"city": "Lyon"} if name == "get_postage" else {}
            calls.append(
                {
                    "type": "function_call",
                    "call_id": f"call_{dice.randrange(1000)}",
                    "name": name,
                    "arguments": json.dumps(city | {"sku": f"sku_{number}"}),
                }
            )
        yield {"calls": calls}


def describe_batch(calls: list[Item]) -> str:
    return f"{describe_arguments(calls=calls)}\nThe later a call is listed, the sooner it ends."


def get_price(sku: str) -> object:
    return {"price of": sku}


def get_postage(sku: str, city: str) -> object:
    return {"postage of": sku, "to": city}


def observe_batch(attempt: Callable[..., object], calls: list[Item]) -> Facts:
    last_first = [json.loads(call["arguments"]) for call in reversed(calls)]
    started: list[object] = []
    all_started = threading.Event()

    def together(function: Callable[..., object], /, *values: object, **named: object) -> object:
        """Wait until every call has started, which only calls that run together can do."""
        started.append(function)
        if len(started) == len(calls):
            all_started.set()
        # Many short waits, not one long one, so that a busy machine is given more time.
        if not any(all_started.wait(0.01) for _ in range(150)):
            stop(
                "the calls do not all run at the same time. A call waited for the others to start, "
                f"and only {len(started)} of the {len(calls)} did"
            )
            all_started.set()
        if named in last_first:
            threading.Event().wait(0.01 * last_first.index(named))
        return function(*values, **named)

    functions = {each.__name__: partial(together, each) for each in (get_price, get_postage)}
    result = listed(attempt(calls, functions))
    return {"result": result, "the number of calls that ran": len(started)}


def traffic(rounds: list[int], mode: str) -> tuple[int, int]:
    requests = (sum(rounds) if mode == "plain" else len(rounds)) + 1
    return requests, 2 if mode == "programmatic" else requests


def jobs(dice: Random) -> Iterator[Case]:
    for length in (1, 2, 3, 4, 6):
        for rounds in ([1] * length, *([dice.randint(1, 9) for _ in range(length)] for _ in "ab")):
            yield from ({"rounds": rounds, "mode": mode} for mode in MODES)


def observe_traffic(attempt: Callable[..., object], rounds: list[int], mode: str) -> Facts:
    pair = listed(attempt(rounds, mode))
    return {"result": tuple(pair) if isinstance(pair, list) else pair}


def with_turns(program_turns: Callable[[int], int]) -> Callable[[list[int], str], tuple[int, int]]:
    def wrong(rounds: list[int], mode: str) -> tuple[int, int]:
        requests, turns = traffic(rounds, mode)
        return requests, program_turns(requests) if mode == "programmatic" else turns

    return wrong


EXERCISES = {
    "5.1": Exercise(
        run_all,
        batches,
        observe=observe_batch,
        describe=describe_batch,
        mistakes=[
            Mistake(
                "Your values are in the order that the calls end, not in the calls' order.",
                lambda calls, functions: run_all(calls, functions)[::-1],
            ),
            Mistake(
                "You return JSON text. Return the functions' values as they are.",
                lambda calls, functions: [json.dumps(each) for each in run_all(calls, functions)],
            ),
            Mistake(
                "`arguments` is JSON text. Parse it, and pass its keys by name with **.",
                lambda calls, named: run_all(
                    [c | {"arguments": json.dumps({"sku": c["arguments"]})} for c in calls], named
                ),
            ),
        ],
    ),
    "5.2": Exercise(
        traffic,
        jobs,
        observe=observe_traffic,
        mistakes=[
            Mistake(
                "You leave out the last request, which fetches the answer and is a model turn.",
                lambda rounds, mode: tuple(count - 1 for count in traffic(rounds, mode)),
            ),
            Mistake(
                "A request that only resumes a program is no model turn.",
                with_turns(lambda requests: requests),
            ),
            Mistake(
                "The model takes a turn to write the program, and another to read what it printed.",
                with_turns(lambda requests: 1),
            ),
            Mistake(
                "A program pauses in every round, and each pause takes a request.",
                lambda rounds, mode: (2, 2) if mode == "programmatic" else traffic(rounds, mode),
            ),
            Mistake(
                "Plain calling makes one call in each response, however many are ready.",
                lambda rounds, mode: traffic(rounds, mode.replace("plain", "parallel")),
            ),
        ],
    ),
}
