"""The exercises of lesson 7: tool search."""

import copy
import json
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

from ...loop.trace import Item
from ..tools import SHOP_TOOLS
from .exercise import Case, Exercise, Facts, Mistake, Words, describe_arguments, listed
from .observers import ACCEPTED, is_list_of_dicts, sent_to_simulator

PROGRAMS: Item = {"type": "programmatic_tool_calling"}
SEARCH: Item = {"type": "tool_search"}
NAMES = [each.name for each in SHOP_TOOLS]


def name_of(entry: Item) -> str:
    return str(entry.get("name", entry["type"]))


def functions_in(entries: list[Item]) -> list[Item]:
    return [entry for entry in entries if entry["type"] == "function"]


def outline(entry: Item) -> Words:
    if entry["type"] != "function":
        return Words(str(entry))
    flag = f" with defer_loading={entry['defer_loading']}" if "defer_loading" in entry else ""
    return Words(f"the function {entry['name']}{flag}")


def defer_all_but(entries: list[Item], keep: set[str]) -> list[Item]:
    waiting = [entry for entry in functions_in(entries) if entry["name"] not in keep]
    return [*(e | {"defer_loading": True} if e in waiting else e for e in entries), SEARCH]


def defers_in_place(entries: list[Item], keep: set[str]) -> list[Item]:
    for entry in functions_in(entries):
        if entry["name"] not in keep:
            entry["defer_loading"] = True
    return [*entries, SEARCH]


def flags_every_entry(entries: list[Item], keep: set[str]) -> list[Item]:
    return [
        *(entry | {"defer_loading": entry.get("name") not in keep} for entry in entries),
        SEARCH,
    ]


def tool_lists(dice: Random) -> Iterator[Case]:
    for size in (1, 2, 3, 4, 6):
        for with_programs in (False, True):
            chosen = dice.sample(SHOP_TOOLS, size)
            entries = [
                e.definition("programmatic" if with_programs else "parallel") for e in chosen
            ]
            if size > 3:
                entries = [entry | {"defer_loading": False} for entry in entries]
            if with_programs:
                entries.insert(dice.randint(0, size), dict(PROGRAMS))
            for kept in {0, size // 2, size}:
                yield {
                    "entries": entries,
                    "keep": {each.name for each in dice.sample(chosen, kept)},
                }


def describe_tool_list(entries: list[Item], keep: set[str]) -> str:
    return describe_arguments(entries=list(map(outline, entries)), keep=keep)


def observe_deferring(attempt: Callable[..., object], entries: list[Item], keep: set[str]) -> Facts:
    given = copy.deepcopy(entries)
    yours: Any = listed(attempt(given, keep))
    if not is_list_of_dicts(yours):
        return {"result": yours}
    if (verdict := sent_to_simulator(input="Hello", tools=yours)) != ACCEPTED:
        return {"result": verdict}
    unflagged = [entry | {"defer_loading": None} for entry in entries]
    functions = functions_in(json.loads(json.dumps(yours)))
    return {
        "result": ACCEPTED,
        "the entries in your list": sorted(map(name_of, yours)),
        "the deferred ones": sorted(name_of(e) for e in yours if e.get("defer_loading")),
        "the functions changed in other ways": [
            entry["name"] for entry in functions if entry | {"defer_loading": None} not in unflagged
        ],
        "the list that you were given": Words("unchanged" if given == entries else "changed"),
    }


def never_deferred(entries: list[Item]) -> set[str]:
    return {entry["name"] for entry in functions_in(entries) if not entry.get("defer_loading")}


def found_by(searches: list[Item]) -> set[str]:
    return {loaded["name"] for search in searches for loaded in search["tools"]}


def of_type(kind: str, history: list[Item]) -> list[Item]:
    return [item for item in history if item["type"] == kind]


def loaded_names(entries: list[Item], history: list[Item]) -> set[str]:
    return never_deferred(entries) | found_by(of_type("tool_search_output", history))


def histories(dice: Random) -> Iterator[Case]:
    flags: list[Item] = [{}, {"defer_loading": False}, *[{"defer_loading": True}] * 4]
    for size in (1, 2, 3, 4, 6) * 8:
        functions = [e.definition() | dice.choice(flags) for e in dice.sample(SHOP_TOOLS, size)]
        deferred = [entry for entry in functions if entry.get("defer_loading")]
        history: list[Item] = [{"type": "message", "role": "user", "content": "What is late?"}]
        for number in range(dice.randint(0, 3) if deferred else 0):
            found = dice.sample(deferred, min(dice.randint(0, 2), len(deferred)))
            sought = {"paths": [entry["name"] for entry in found] or [deferred[0]["name"]]}
            history.append({"type": "tool_search_call", "execution": "server", "arguments": sought})
            history.append({"type": "tool_search_output", "execution": "server", "tools": found})
            for entry in found[: dice.randint(0, 1)]:
                ids, name = {"call_id": f"call_{number}"}, entry["name"]
                call = {"type": "function_call", "name": name, "namespace": name, "arguments": "{}"}
                history += [call | ids, {"type": "function_call_output", "output": "{}"} | ids]
        yield {"entries": [*functions, SEARCH, PROGRAMS], "history": history}


def describe_history(entries: list[Item], history: list[Item]) -> str:
    def told(item: Item) -> Words:
        if item["type"] == "tool_search_output":
            return Words(f"tool_search_output that loads {list(map(name_of, item['tools']))}")
        return Words(f"{item['type']} to {item['name']}" if "name" in item else item["type"])

    return describe_arguments(entries=list(map(outline, entries)), history=list(map(told, history)))


EXERCISES = {
    "7.1": Exercise(
        defer_all_but,
        tool_lists,
        observe=observe_deferring,
        describe=describe_tool_list,
        mistakes=[
            Mistake(
                "Search is on only if the list has a `tool_search` entry.",
                lambda entries, keep: defer_all_but(entries, keep)[:-1],
            ),
            Mistake(
                "You change the dicts in `entries`. Copy a dict before you mark it.",
                defers_in_place,
            ),
            Mistake("Only a function's entry may have `defer_loading`.", flags_every_entry),
            Mistake(
                "You leave out the entries that are not functions, which switches programs off.",
                lambda entries, keep: defer_all_but(functions_in(entries), keep),
            ),
            Mistake(
                "You defer the functions in `keep`. Defer the others.",
                lambda entries, keep: defer_all_but(entries, set(NAMES) - keep),
            ),
        ],
    ),
    "7.2": Exercise(
        loaded_names,
        histories,
        describe=describe_history,
        mistakes=[
            Mistake(
                "You count the functions that were called. A search can load one that is never "
                "called: read the `tools` of each `tool_search_output`.",
                lambda entries, history: (
                    never_deferred(entries)
                    | {call["name"] for call in of_type("function_call", history)}
                ),
            ),
            Mistake(
                "The names are right. Return them as a set, not as a list.",
                lambda entries, history: sorted(loaded_names(entries, history)),
            ),
            Mistake(
                "A function that was never deferred is loaded from the start.",
                lambda entries, history: loaded_names([], history),
            ),
            Mistake(
                "You leave out the functions that a search has loaded.",
                lambda entries, history: never_deferred(entries),
            ),
            Mistake(
                "You read only the last search. Every search in the history counts.",
                lambda entries, history: loaded_names(
                    entries, of_type("tool_search_output", history)[-1:]
                ),
            ),
            Mistake(
                "You read only the first search. Every search in the history counts.",
                lambda entries, history: loaded_names(
                    entries, of_type("tool_search_output", history)[:1]
                ),
            ),
        ],
    ),
}
