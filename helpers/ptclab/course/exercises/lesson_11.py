"""The exercises of lesson 11: repairing a real model's program, and checking its runs."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from random import Random

from ...loop.trace import Item
from ..clearer_tools import CLEARER_TOOLS
from ..shop import SHOP
from .exercise import Case, Exercise, Facts, Mistake
from .observers import run_javascript

BEST_SELLER = """
const sales = await Promise.all(skus.map(sku => tools.get_sales({ sku, days: 120 })));
sales.sort((a, b) => b.units_sold - a.units_sold);
text(sales[0].sku);
"""


def sales(dice: Random) -> Iterator[Case]:
    for size in (1, 2, 2, 3, 3, 3, 4, 5):
        skus = [f"sku_{number}" for number in dice.sample(range(101, 131), size)]
        yield {
            "skus": skus,
            "sold_in_120_days": dice.sample((6, 8, 9, 35, 100, 470), size),
            "sold_on_the_last_day": dice.sample(range(6), size),
        }


def describe_sales(
    skus: list[str], sold_in_120_days: list[int], sold_on_the_last_day: list[int]
) -> str:
    rows = [
        f"{sku} sold {total} units in 120 days, {latest} of them on the last day."
        for sku, total, latest in zip(skus, sold_in_120_days, sold_on_the_last_day, strict=True)
    ]
    return "\n".join([f"skus = {skus}", *rows])


def observe_best_seller(
    code: str, skus: list[str], sold_in_120_days: list[int], sold_on_the_last_day: list[int]
) -> Facts:
    for sku, total, latest in zip(skus, sold_in_120_days, sold_on_the_last_day, strict=True):
        # The rest are sold on the first day, so that any shorter period misses them.
        SHOP.daily_sales[sku] = [total - latest, *[0] * 118, latest]
    printed, _ = run_javascript(code, CLEARER_TOOLS, skus=skus)
    return {"printed": printed}


def how_it_ended(items: list[Item], which: int = -1, sees_empty: bool = True) -> str:
    outputs = [item for item in items if item["type"] == "program_output"]
    if not outputs:
        return "no result"
    if outputs[which]["status"] != "completed":
        return "failed"
    return "printed nothing" if sees_empty and not outputs[which]["result"] else "printed"


def any_failure_counts(items: list[Item]) -> str:
    failed = any(item.get("status") == "incomplete" for item in items)
    return "failed" if failed else how_it_ended(items)


def empty_before_failed(items: list[Item]) -> str:
    results = [item["result"] for item in items if item["type"] == "program_output"]
    return "printed nothing" if results and not results[-1] else how_it_ended(items)


def runs(dice: Random) -> Iterator[Case]:
    endings = [
        ("completed", "73"),
        ("completed", "0"),
        ("completed", ""),
        ("completed", "Error rate: 2"),
        ("incomplete", ""),
        ("incomplete", "ReferenceError: console is not defined"),
        ("incomplete", "The program awaits a promise that will never settle."),
    ]
    for programs in (0, 1, 1, 1, 2, 2, 2, 3) * 8:
        items: list[Item] = [{"type": "message", "role": "user"}]
        for status, result in dice.choices(endings, k=programs):
            items.append({"type": "program"})
            items.append({"type": "program_output", "status": status, "result": result})
        answer = {"type": "message", "role": "assistant", "status": "completed"}
        yield {"items": items + dice.choice([[answer], [{"type": "program"}], []])}


def numbers_in(text: str) -> set[int]:
    return {int(digits) for digits in re.findall(r"\d+", text)}


def without_commas(text: str) -> str:
    return text.replace(",", "")


def invented_numbers(
    answer: str, sources: list[str], tidy: Callable[[str], str] = without_commas
) -> set[int]:
    return numbers_in(tidy(answer)) - numbers_in(" ".join(sources))


def not_a_substring(answer: str, sources: list[str]) -> set[int]:
    said = numbers_in(without_commas(answer))
    return {number for number in said if not any(str(number) in source for source in sources)}


def compared_as_text(answer: str, sources: list[str]) -> set[int]:
    known = re.findall(r"\d+", " ".join(sources))
    return {int(each) for each in re.findall(r"\d+", without_commas(answer)) if each not in known}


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


EXERCISES = {
    "11.1": Exercise(
        BEST_SELLER,
        sales,
        observe=observe_best_seller,
        describe=describe_sales,
        mistakes=[
            Mistake(
                "The grader defines `skus`, so your program must not declare it again.",
                "const skus = [];",
            ),
            Mistake(
                "You print the SKU that sold the least.",
                BEST_SELLER.replace("b.units_sold - a.units_sold", "a.units_sold - b.units_sold"),
            ),
            Mistake(
                "You always print the first SKU. That happens when the values that you compare "
                "are not numbers: `get_sales` returns an object, with the number in `units_sold`.",
                BEST_SELLER.replace("b.units_sold - a.units_sold", "b - a"),
            ),
            Mistake("You ask for fewer than 120 days.", BEST_SELLER.replace("120", "7")),
        ],
    ),
    "11.2": Exercise(
        how_it_ended,
        runs,
        mistakes=[
            Mistake(
                "You judge by the first `program_output`. The model may have tried again.",
                partial(how_it_ended, which=0),
            ),
            Mistake(
                "You report a failure even where a later program completed.", any_failure_counts
            ),
            Mistake(
                "A program can complete and print nothing: its `result` is then empty.",
                partial(how_it_ended, sees_empty=False),
            ),
            Mistake(
                "A failed program can have an empty `result` too. Look at the `status` first.",
                empty_before_failed,
            ),
        ],
    ),
    "11.3": Exercise(
        invented_numbers,
        answers,
        mistakes=[
            Mistake(
                "You read 1,484 in the answer as two numbers. Remove its commas first.",
                partial(invented_numbers, tidy=str),
            ),
            Mistake(
                "You accept a number that is only part of another, as 42 is of 142.",
                not_a_substring,
            ),
            Mistake("You compare digits as text, so 5 does not match 05.", compared_as_text),
            Mistake(
                "You remove the commas from the sources too, which makes one number of [42,31].",
                lambda answer, sources: invented_numbers(answer, [*map(without_commas, sources)]),
            ),
        ],
    ),
}
