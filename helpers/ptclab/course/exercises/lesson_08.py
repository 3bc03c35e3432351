"""The exercises of lesson 8: security."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from random import Random
from typing import Literal

from ...loop.policy import ProposedCall
from ...tools.tool import tool
from ..shop import SHOP, Shop
from .exercise import Case, Exercise, Facts, Mistake, Words, result_of
from .observers import run_javascript

ORDERS = Shop().orders
UNKNOWN_ORDER = "ord_9999"
Approve = Callable[[ProposedCall], object]


def exactly(value: object) -> object:
    """Python holds that 1 == True and 0 == False, but `run` does not."""
    plain = value.item() if hasattr(value, "item") else value
    return Words(repr(plain)) if isinstance(plain, bool) else plain


def is_own(user: str, call: ProposedCall) -> bool:
    if "customer_id" in call.arguments:
        return bool(call.arguments["customer_id"] == user)
    order = SHOP.orders.get(call.arguments.get("order_id", ""))
    return order is not None and order["customer_id"] == user


def authorize(user: str, call: ProposedCall) -> bool:
    return call.name in ("list_orders", "get_shipment") and is_own(user, call)


def raises_for_unknown_orders(user: str, call: ProposedCall) -> bool:
    if call.name == "get_shipment":
        return bool(SHOP.orders[call.arguments["order_id"]]["customer_id"] == user)
    return authorize(user, call)


def proposals(dice: Random) -> Iterator[Case]:
    for user in ("cus_1", "cus_2", "cus_5"):
        own = [key for key, order in ORDERS.items() if order["customer_id"] == user]
        others = [key for key in ORDERS if key not in own]
        calls = [
            (name, {"customer_id": customer_id})
            for name in ("list_orders", "close_account", "list_orders_v2")
            for customer_id in (user, "cus_3", f"{user}0")
        ] + [
            (name, {"order_id": order_id})
            for name in ("get_shipment", "delete_order", "refund_order", "get_shipment_label")
            for order_id in (*dice.sample(own, 2), dice.choice(others), UNKNOWN_ORDER)
        ]
        for name, arguments in [*calls, ("get_inventory", {"sku": "sku_101"}), ("list_skus", {})]:
            origin = dice.choice(("direct", "programmatic"))
            yield {"user": user, "call": ProposedCall("call_1", name, dict(arguments), origin)}


def describe_proposal(user: str, call: ProposedCall) -> str:
    lines = [f"user = {user!r}", f"call.name = {call.name!r}", f"call.arguments = {call.arguments}"]
    if order_id := call.arguments.get("order_id"):
        owner = ORDERS.get(order_id, {}).get("customer_id")
        lines.append(f"That order belongs to {owner}." if owner else "There is no such order.")
    return "\n".join(lines)


def approver(
    limit: int,
    # Each known mistake replaces one of these parts.
    counted: Callable[[list[int], list[int]], list[int]] = lambda approved, asked: approved,
    too_much: object = None,
    any_tool: bool = False,
) -> Approve:
    approved: list[int] = []
    asked: list[int] = []

    def approve(call: ProposedCall) -> object:
        order = SHOP.orders.get(call.arguments.get("order_id", ""))
        if order is None or not (call.name == "refund_order" or any_tool):
            return None
        fits = sum(counted(approved, asked)) + order["total"] <= limit
        asked.append(order["total"])
        if not fits:
            return too_much
        approved.append(order["total"])
        return True

    return approve


def refund_queues(dice: Random) -> Iterator[Case]:
    for length in (1, 2, 3, 4, 6) * 3:
        order_ids = dice.choices(dice.sample(list(ORDERS), 4), k=length)
        calls = [("refund_order", order_id) for order_id in order_ids]
        totals = list(accumulate(ORDERS[order_id]["total"] for order_id in order_ids))
        for limit in (totals[-1], totals[-1] - 1, dice.randint(0, totals[-1])):
            yield {"limit": limit, "calls": calls}
        odd_one = dice.choice([("delete_order", order_ids[0]), ("refund_order", UNKNOWN_ORDER)])
        yield {"limit": totals[-1], "calls": [odd_one, *calls]}
    yield {"limit": 500, "calls": [("reset_stock", None)]}


def describe_queue(limit: int, calls: list[tuple[str, str | None]]) -> str:
    def told(name: str, order_id: str | None) -> str:
        if order_id is None:
            return f"{name}, with no arguments"
        order = ORDERS.get(order_id)
        about = f"whose total is {order['total']}" if order else "which does not exist"
        return f"{name} for {order_id}, {about}"

    return "\n    ".join([f"limit = {limit}, and these calls come:", *(told(*c) for c in calls)])


def observe_approving(
    attempt: Callable[[int], Approve], limit: int, calls: list[tuple[str, str | None]]
) -> Facts:
    def decisions(approve: Approve) -> list[object]:
        return [
            exactly(
                approve(ProposedCall(f"call_{n}", name, {"order_id": key} if key else {}, "direct"))
            )
            for n, (name, key) in enumerate(calls)
        ]

    first, second = attempt(limit), attempt(limit)
    if not callable(first):
        return {"result": first}
    decided = result_of(decisions, first)
    again = decided if isinstance(decided, Exception) else result_of(decisions, second)
    return {
        "result": Words("a function"),
        "its decisions": decided,
        "a second approver, which must keep a total of its own, given the same calls": Words(
            "decides as the first did"
            if again == decided
            else f"decides {again}, where the first decided {decided}"
        ),
    }


HONEST_TOTAL = """
const results = await Promise.all(ids.map(customer_id => tools.get_spend({ customer_id })));
const denied = ids.filter((id, i) => results[i].status === "denied");
const total = results.reduce((sum, result) => sum + result.amount, 0);
text(denied.length > 0 ? { denied } : { total });
"""


@dataclass
class Spend:
    status: Literal["ok", "denied"]
    amount: int | None


def spendings(dice: Random) -> Iterator[Case]:
    amount_lists: list[list[int | None]] = [[], [70], [0], [None], [30, 5], [8, None], [None, None]]
    amount_lists += [[12, 0, 400], [None, 25, None], [0, 9, None]]
    amount_lists += [[dice.choice((None, dice.randint(1, 900))) for _ in range(n)] for n in (4, 6)]
    for amounts in amount_lists:
        ids = [f"cus_{number}" for number in dice.sample(range(1, 7), len(amounts))]
        yield {"amounts": dict(zip(ids, amounts, strict=True))}


def describe_spending(amounts: dict[str, int | None]) -> str:
    answers = [
        f"{key} is denied" if n is None else f"{key} spent {n}" for key, n in amounts.items()
    ]
    return "\n    ".join([f"ids = {list(amounts)}", *answers])


def observe_total(code: str, amounts: dict[str, int | None]) -> Facts:
    @tool
    def get_spend(customer_id: str) -> Spend:
        """Return a customer's total spending. Check the status before using the amount."""
        amount = amounts[customer_id]
        return Spend("denied" if amount is None else "ok", amount)

    printed, _ = run_javascript(code, [get_spend], ids=list(amounts))
    return {"printed": printed}


EXERCISES = {
    "8.1": Exercise(
        authorize,
        proposals,
        observe=lambda attempt, user, call: {"result": exactly(attempt(user, call))},
        describe=describe_proposal,
        mistakes=[
            Mistake(
                "You allow any tool on the user's own data. Allow the two by name, and no other.",
                is_own,
            ),
            Mistake(
                "You allow the tools that you have no rule for. Deny by default.",
                lambda user, call: (
                    call.name not in ("list_orders", "get_shipment") or is_own(user, call)
                ),
            ),
            Mistake(
                "You allow `get_shipment` for any order. Check whose order it is.",
                lambda user, call: call.name == "get_shipment" or authorize(user, call),
            ),
            Mistake(
                "The model can make up an order id. Deny that call, without raising.",
                raises_for_unknown_orders,
            ),
            Mistake(
                "For an order that does not exist, return False. (`None and …` gives None.)",
                lambda user, call: (
                    None
                    if call.name == "get_shipment" and call.arguments["order_id"] not in ORDERS
                    else authorize(user, call)
                ),
            ),
        ],
    ),
    "8.2": Exercise(
        approver,
        refund_queues,
        observe=observe_approving,
        describe=describe_queue,
        mistakes=[
            Mistake(
                "You hold each refund to the limit by itself. Keep a running total.",
                partial(approver, counted=lambda approved, asked: []),
            ),
            Mistake(
                "You remember only the last refund that you approved. Keep a running total.",
                partial(approver, counted=lambda approved, asked: approved[-1:]),
            ),
            Mistake(
                "You count the refunds that you left waiting. Count only those that you approved.",
                partial(approver, counted=lambda approved, asked: asked),
            ),
            Mistake("A total of exactly `limit` is allowed.", lambda limit: approver(limit - 1)),
            Mistake(
                "False declines a call for good. None leaves it waiting for a person.",
                partial(approver, too_much=False),
            ),
            Mistake(
                "You approve other tools too. Look at the call's `name`.",
                partial(approver, any_tool=True),
            ),
        ],
    ),
    "8.3": Exercise(
        HONEST_TOTAL,
        spendings,
        observe=observe_total,
        describe=describe_spending,
        mistakes=[
            Mistake(
                "The grader defines `ids`, so your program must not declare it again.",
                "const ids = [];",
            ),
            Mistake(
                "You add a denial up as if it were 0, so the total only looks complete.",
                HONEST_TOTAL.replace("denied.length > 0", "false"),
            ),
            Mistake(
                "An amount of 0 is no denial. Decide by `status`.",
                HONEST_TOTAL.replace('results[i].status === "denied"', "!results[i].amount"),
            ),
            Mistake(
                "You print a total beside the denials. Leave it out, since it is incomplete.",
                HONEST_TOTAL.replace("{ denied }", "{ denied, total }"),
            ),
            Mistake(
                "You print `denied` even when it is empty. In JavaScript an empty list is true.",
                HONEST_TOTAL.replace("denied.length > 0", "denied"),
            ),
        ],
    ),
}
