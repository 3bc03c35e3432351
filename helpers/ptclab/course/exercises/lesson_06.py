"""The exercises of lesson 6: when programs pay."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from random import Random
from textwrap import indent

import pandas as pd

from ...tools.record import MODES
from ...tools.tool import tool
from ..shop import SHOP, Shop
from .exercise import Case, Exercise, Mistake, describe_arguments
from .observers import call_as_tool

Costs = Callable[[pd.DataFrame], "pd.Series[float]"]


def describe_frame(frame: pd.DataFrame, **others: object) -> str:
    rows = indent(frame.to_string(index=False), "    ")
    return f"frame =\n{rows}\n{describe_arguments(**others)}".strip()


def comparisons(dice: Random) -> Iterator[pd.DataFrame]:
    """Yield repeats of one task, with costs in whole cents and no tie between two modes."""
    for size in (1, 2, 2, 2, 3, 3, 3, 3, 3, 3) * 6:
        costs = {
            mode: [dice.randint(1, 40) for _ in range(dice.randint(1, 3))]
            for mode in dice.sample(MODES, size)
        }
        if len({sum(cents) / len(cents) for cents in costs.values()}) == size:
            rows = [(m, dice.random() < 0.8, cents / 100) for m in costs for cents in costs[m]]
            yield pd.DataFrame(dice.sample(rows, len(rows)), columns=["mode", "correct", "cost"])


def always_right(frame: pd.DataFrame, statistic: str = "mean") -> "pd.Series[float]":
    modes = frame.groupby("mode")
    return modes["cost"].agg(statistic)[modes["correct"].all()]


WRONG_COSTS: list[tuple[str, Costs]] = [
    (
        "You drop the wrong runs and keep the rest. A mode that was wrong even once is out.",
        lambda frame: always_right(frame[frame["correct"]]),
    ),
    (
        "You keep a mode that was right at least once. It must be right every time.",
        lambda frame: always_right(
            frame[frame.groupby("mode")["correct"].transform("any")].assign(correct=True)
        ),
    ),
    (
        "You do not look at `correct`. A mode that was ever wrong is out.",
        lambda frame: always_right(frame.assign(correct=True)),
    ),
    (
        "You add up each mode's costs, but modes can have different numbers of runs. Use the mean.",
        partial(always_right, statistic="sum"),
    ),
    ("You use each mode's cheapest run. Use its mean.", partial(always_right, statistic="min")),
    ("You use each mode's median cost. Use its mean.", partial(always_right, statistic="median")),
]


def cheapest_right(frame: pd.DataFrame, costs_of: Costs = always_right) -> object:
    costs = costs_of(frame)
    return None if costs.empty else costs.idxmin()


def repeats(dice: Random) -> Iterator[Case]:
    yield from ({"frame": frame} for frame in comparisons(dice))
    # The mean and the median seldom disagree by chance.
    modes, costs = ["plain"] * 3 + ["parallel"] * 3, [0.03, 0.03, 0.03, 0.01, 0.01, 0.1]
    yield {"frame": pd.DataFrame({"mode": modes, "correct": True, "cost": costs})}


def crossing(frame: pd.DataFrame, rival: str = "parallel", margin: float = 0) -> int | None:
    cost = frame.pivot(index="calls", columns="mode", values="cost")
    cheaper = cost[cost["programmatic"] < cost[rival] + margin]
    return None if cheaper.empty else int(cheaper.index.min())


def curves(dice: Random) -> Iterator[Case]:
    for size in (1, 2, 3, 4, 6) * 6:
        rows = []
        for calls in sorted(dice.sample((1, 2, 4, 8, 16, 32), size)):
            parallel = 3 + calls
            program = parallel + dice.choice((-2, -1, 0, 1, 3))
            cents = {"plain": parallel + calls - 1, "parallel": parallel, "programmatic": program}
            rows += [(mode, calls, cents[mode] / 100, dice.randint(3, 9)) for mode in MODES]
        yield {"frame": pd.DataFrame(rows, columns=["mode", "calls", "cost", "seconds"])}


@dataclass
class BestSeller:
    sku: str
    units: int


def find_best_seller(skus: list[str]) -> BestSeller:
    """Return which of these SKUs sold the most units, and how many."""
    totals = {sku: sum(SHOP.daily_sales[sku]) for sku in skus}
    best = max(totals, key=totals.__getitem__)
    return BestSeller(best, totals[best])


@tool
def last_in_the_alphabet(skus: list[str]) -> BestSeller:
    return find_best_seller([max(skus)])


@tool
def best_in_the_shop(skus: list[str]) -> BestSeller:
    return find_best_seller(list(SHOP.products))


def sku_lists(dice: Random) -> Iterator[Case]:
    # One SKU for each total, since the task leaves a tie open.
    untied = list({sum(days): sku for sku, days in Shop().daily_sales.items()}.values())
    return ({"skus": dice.sample(untied, size)} for size in (1, 2, 3, 5, 9) * 5)


EXERCISES = {
    "6.1": Exercise(
        cheapest_right,
        repeats,
        describe=describe_frame,
        mistakes=[
            Mistake(diagnosis, partial(cheapest_right, costs_of=wrong))
            for diagnosis, wrong in WRONG_COSTS
        ],
    ),
    "6.2": Exercise(
        crossing,
        curves,
        describe=describe_frame,
        mistakes=[
            Mistake(
                "You compare the program with plain calls. Its rival is parallel calls.",
                partial(crossing, rival="plain"),
            ),
            Mistake(
                "A program that costs the same is not cheaper.", partial(crossing, margin=1e-9)
            ),
            Mistake(
                "You compare `seconds`. Cheaper is about `cost`.",
                lambda frame: crossing(frame.assign(cost=frame["seconds"])),
            ),
        ],
    ),
    "6.3": Exercise(
        tool(find_best_seller),
        sku_lists,
        stub_lines=2,
        observe=lambda attempt, skus: {"result": call_as_tool(attempt, skus=skus)},
        mistakes=[
            Mistake("Decorate the function with @tool.", find_best_seller),
            Mistake(
                "You choose the SKU that sorts last, as `max(totals)` does. Give `max` a key.",
                last_in_the_alphabet,
            ),
            Mistake("You look at every product. Look only at `skus`.", best_in_the_shop),
        ],
    ),
}
