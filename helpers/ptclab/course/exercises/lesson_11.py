"""The exercises of lesson 11: repairing a real model's program, and checking its runs."""

import re
from collections.abc import Iterator
from random import Random

from ...common import Item
from ..clearer_tools import CLEARER_TOOLS
from ..shop import SHOP
from .exercise import Case, Exercise, Facts
from .observers import only, run_javascript

Sales = dict[str, tuple[int, int]]
"""The units of each SKU that were sold in 120 days, and those sold on the last day."""

EXERCISES: dict[str, Exercise] = {}

BEST_SELLER = """
const sales = await Promise.all(skus.map(sku => tools.get_sales({ sku, days: 120 })));
sales.sort((a, b) => b.units_sold - a.units_sold);
text(sales[0].sku);
"""


def seasons(dice: Random) -> Iterator[Case]:
    for size in (1, 2, 2, 3, 3, 3, 4, 5):
        skus = [f"sku_{number}" for number in dice.sample(range(101, 131), size)]
        totals = dice.sample((6, 8, 9, 35, 100, 470), size)
        units = zip(totals, dice.sample(range(6), size), strict=True)
        yield {"sales": dict(zip(skus, units, strict=True))}


def describe_sales(sales: Sales) -> str:
    rows = [
        f"{sku} sold {total} units in 120 days, {latest} of them on the last day."
        for sku, (total, latest) in sales.items()
    ]
    return "\n".join([f"skus = {list(sales)}", *rows])


def observe_best_seller(code: str, sales: Sales) -> Facts:
    for sku, (total, latest) in sales.items():
        # The rest are sold on the first day, so that any shorter period misses them.
        SHOP.daily_sales[sku] = [total - latest, *[0] * 118, latest]
    return {"printed": run_javascript(code, CLEARER_TOOLS, skus=list(sales))[0]}


EXERCISES["11.1"] = Exercise(
    BEST_SELLER,
    seasons,
    observe=observe_best_seller,
    describe=describe_sales,
    mistakes="""
    You print the SKU that sold the least.
        b.units_sold - a.units_sold ==> a.units_sold - b.units_sold
    You always print the first SKU, whatever was sold. `get_sales` returns an object, with the
    number in `units_sold`.
        b.units_sold - a.units_sold ==> b - a
    You print the best seller of a shorter period than 120 days.
        120 ==> 7
    """,
)


def how_it_ended(items: list[Item]) -> str:
    outputs = only("program_output", items)
    if not outputs:
        return "no result"
    last = outputs[-1]
    if last["status"] != "completed":
        return "failed"
    return "printed" if last["result"] else "printed nothing"


def runs(dice: Random) -> Iterator[Case]:
    failures = ("", "ReferenceError: console is not defined", "The program exceeded a limit.")
    endings = [("completed", result) for result in ("73", "0", "", "Error rate: 2")]
    endings += [("incomplete", result) for result in failures]
    for programs in (0, 1, 1, 1, 2, 2, 2, 3) * 8:
        items: list[Item] = [{"type": "message", "role": "user"}]
        for status, result in dice.choices(endings, k=programs):
            items.append({"type": "program"})
            items.append({"type": "program_output", "status": status, "result": result})
        answer = {"type": "message", "role": "assistant", "status": "completed"}
        yield {"items": items + dice.choice([[answer], [{"type": "program"}], []])}


EXERCISES["11.2"] = Exercise(
    how_it_ended,
    runs,
    mistakes="""
    You judge by the first `program_output`. The model may have tried again.
        [-1] ==> [0]
    You report a failure even where a later program completed.
        last["status"] != "completed" ==> any(each["status"] != "completed" for each in outputs)
    A program can complete and print nothing: its `result` is then empty.
        "printed nothing" ==> "printed"
    A failed program can have an empty `result` too. Look at the `status` first.
        != "completed" ==> != "completed" and last["result"]
    """,
)


def invented_numbers(answer: str, sources: list[str]) -> set[int]:
    said = re.findall(r"\d+", answer.replace(",", ""))
    text = " ".join(sources)
    known = {int(digits) for digits in re.findall(r"\d+", text)}
    return {int(number) for number in said if int(number) not in known}


def answers(dice: Random) -> Iterator[Case]:
    numbers = (0, 4, 31, 42, 142, 1484, 4231)
    yield {"answer": "I cannot tell.", "sources": ["42"]}
    yield {"answer": "It has 42 units.", "sources": []}
    yield {"answer": "It has 42, and needs 31.", "sources": ["[42,31]"]}
    yield {"answer": "It has 4,231 units.", "sources": ["42", "31"]}
    yield {"answer": "It was due on 5 March.", "sources": ['{"due":"2026-03-05"}']}
    for _ in range(40):
        has, needs, *printed = dice.choices(numbers, k=dice.randint(3, 5))
        yield {
            "answer": f"sku_123 has {has:,} units, and needs {needs:,}.",
            "sources": [f"Check sku_{dice.choice((123, 123, 124))}.", *map(str, printed)],
        }


EXERCISES["11.3"] = Exercise(
    invented_numbers,
    answers,
    mistakes="""
    You read 1,484 in the answer as two numbers. Remove its commas first.
        .replace(",", "") ==>
    You accept a number that is only part of another, as 42 is of 142.
        int(number) not in known ==> number not in text
    You take 5 and 05 for different numbers. Compare them as numbers, not as text.
        int(digits) ==> digits
        int(number) not in ==> number not in
    You read [42,31] in a source as one number. There, a comma separates numbers.
        .join(sources) ==> .join(sources).replace(",", "")
    """,
)
