"""The exercises of lesson 10: your own tools."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from random import Random

import pandas as pd

from ...comparison.grading import mentions
from .exercise import Case, Exercise, Facts, Mistake, Words, describe_arguments, result_of
from .lesson_06 import WRONG_COSTS, Costs, always_right, comparisons, describe_frame

Figures = dict[str, int]
DEPOTS = ("Leipzig", "Lyon", "Porto", "Graz", "Turin", "Bilbao")
LAYOUTS: list[Callable[[Figures], str]] = [
    lambda said: ", ".join(f"{depot}: {over}" for depot, over in said.items()),
    lambda said: " and ".join(f"**{depot}** is over by {over:,}" for depot, over in said.items()),
    lambda said: "\n".join(f"- {depot} ({over} pallets)" for depot, over in said.items()),
    lambda said: "\n".join(f"| {depot} | {over} |" for depot, over in said.items()),
    lambda said: "; ".join(f"{over} too many at {depot}" for depot, over in said.items()) + ".",
    json.dumps,
]


def make_check(expected: Figures, depots: list[str]) -> Callable[[str], bool]:
    return mentions(expected, but_not=[depot for depot in depots if depot not in expected])


def answers(dice: Random) -> Iterator[Case]:
    # The shortest case is in the plainest layout, lest a learner blame the layout for a failure.
    yield {"expected": {"Lyon": 7}, "depots": ["Graz", "Lyon"], "answer": "Lyon: 7"}
    for layout in LAYOUTS:
        for size in (1, 2, 3):
            depots = dice.sample(DEPOTS, size + dice.randint(1, 2))
            numbers = dice.sample((14, 35, 86, 270, 1200, 4075), size)
            expected = dict(zip(depots, numbers, strict=False))
            first, *_, spare = depots
            for said in (
                expected,
                dict(reversed(expected.items())),
                dict(zip(expected, numbers[1:] + numbers[:1], strict=True)),
                {depot: over for depot, over in expected.items() if depot != first},
                expected | {first: expected[first] * 10},
                expected | {spare: 9},
            ):
                answer = layout(said) if said else "No depot is over capacity."
                yield {"expected": expected, "depots": sorted(depots), "answer": answer}


def describe_answer(expected: Figures, depots: list[str], answer: str) -> str:
    given = describe_arguments(expected=expected, depots=depots)
    return f"{given}\nYour check is given the answer {answer!r}."


def observe_check(
    attempt: Callable[..., object], expected: Figures, depots: list[str], answer: str
) -> Facts:
    check = attempt(expected, depots)
    if not callable(check):
        return {"result": check}

    def decide() -> Words:
        first, second = ("accepts it" if check(answer) else "rejects it" for _ in range(2))
        # `compare` uses one check for all the runs of a task.
        return Words(first if first == second else f"{first}, but {second} when called again")

    return {"result": Words("a function"), "your check": result_of(decide)}


def monthly_saving(
    frame: pd.DataFrame, runs_per_day: float, costs_of: Costs = always_right, rival: str = "min"
) -> float | None:
    costs = costs_of(frame)
    if "programmatic" not in costs or len(costs) < 2:
        return None
    direct = costs.drop("programmatic").agg(rival)
    return float((direct - costs["programmatic"]) * runs_per_day * 30)


def workloads(dice: Random) -> Iterator[Case]:
    tie = pd.DataFrame({"mode": ["parallel", "programmatic"], "correct": True, "cost": 0.05})
    for frame in (tie, *comparisons(dice)):
        yield {"frame": frame, "runs_per_day": 30 * dice.randint(1, 9)}


def observe_saving(attempt: Callable[..., object], frame: pd.DataFrame, runs_per_day: int) -> Facts:
    dollars = attempt(frame, runs_per_day)
    return {"result": round(dollars, 2) if isinstance(dollars, float) else dollars}


EXERCISES = {
    "10.1": Exercise(
        make_check,
        answers,
        observe=observe_check,
        describe=describe_answer,
        mistakes=[
            Mistake(
                "You accept an answer that names a depot too many. `mentions` takes `but_not`.",
                lambda expected, depots: mentions(expected),
            ),
            Mistake(
                "Your check rejects every answer, even a right one. With `mentions`, that happens "
                "when `but_not` holds a depot that is expected.",
                lambda expected, depots: lambda answer: False,
            ),
            Mistake(
                "You look for the names and the numbers, but not for which belongs to which.",
                lambda expected, depots: mentions(
                    [*expected, *expected.values()], but_not=set(depots) - set(expected)
                ),
            ),
            Mistake(
                "You look for the depots' names, but not for their numbers.",
                lambda expected, depots: mentions(
                    list(expected), but_not=set(depots) - set(expected)
                ),
            ),
        ],
    ),
    "10.2": Exercise(
        monthly_saving,
        workloads,
        observe=observe_saving,
        describe=describe_frame,
        mistakes=[
            *(
                Mistake(diagnosis, partial(monthly_saving, costs_of=wrong))
                for diagnosis, wrong in WRONG_COSTS
            ),
            Mistake(
                "You compare with the dearest direct mode. Use the cheapest.",
                partial(monthly_saving, rival="max"),
            ),
            Mistake(
                "That is the saving in one day, not in 30.",
                lambda frame, runs_per_day: monthly_saving(frame, runs_per_day / 30),
            ),
            Mistake(
                "Your saving is a hundredth of the right one. `cost` is already in dollars.",
                lambda frame, runs_per_day: monthly_saving(frame, runs_per_day / 100),
            ),
            Mistake(
                "The sign is the wrong way round: a saving is positive, and a loss negative.",
                lambda frame, runs_per_day: monthly_saving(frame, -runs_per_day),
            ),
        ],
    ),
}
